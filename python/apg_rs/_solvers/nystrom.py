"""The Nyström, or reduced-set, SVM: a model over given centres, fitted to the rows in the primal.

Each output minimises ½ βᵀKβ + Σ Cᵢ loss(f(xᵢ)), where the loss is the Huberised hinge. L-BFGS does
it in a few passes, because it is preconditioned by the Hessian over a sample of the rows near the
hinge.

Keerthi, Chapelle and DeCoste, "Building support vector machines with reduced classifier
complexity", JMLR 7, 2006. The loss is from Chapelle, "Training a support vector machine in the
primal", Neural Computation 19(5), 2007, and the preconditioner follows Rudi, Carratino and
Rosasco, "FALKON: an optimal large scale kernel method", NeurIPS 2017.
"""

from dataclasses import dataclass, replace

import numpy as np

from apg_rs import _core
from apg_rs._base.model import KernelModel
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Rows
from apg_rs._core import DeadlineError
from apg_rs._solvers.goals import Goal
from apg_rs._solvers.lbfgs import Lbfgs
from apg_rs._solvers.rows import Backend, Basis, InMemory, Pass

#: Rows in the Hessian, for each centre.
HESSIAN_ROWS = 4
#: The most passes over the rows for one fit. After more, its Hessian is out of date.
_MAX_PASSES = 40
#: Outputs are fitted in groups whose Hessians take at most this much memory.
_HESSIAN_BYTES = 1 << 29


@dataclass(frozen=True)
class Start:
    """A model to start from, a sample of the rows, and the model's values on them."""

    model: KernelModel
    sample: InMemory
    values: Floats


def fit_nystrom(
    goal: Goal,
    centres: Rows,
    rows: Backend,
    start: Start,
    tolerance: float,
    rng: np.random.Generator,
    job: _core.Job,
) -> tuple[KernelModel, Status]:
    """The model over `centres` that fits `rows`, and whether it came within `tolerance`.

    At the job's deadline this is the best so far, or a `DeadlineError` if there is none yet.
    """
    old, sample = start.model, start.sample
    basis = Basis.pack(old.kernel, centres, sample.X, job)
    size = centres.shape[0]
    width = goal.huber_width(sample, start.values)
    curvatures = (
        _curvatures(goal.from_hinge(sample, start.values) / width)
        * (sample.bounds / width)[:, None]
    )
    at_centres = old.evaluate(centres, job) - old.intercepts
    # Where all rows of an output are on one side its minimum is 0, which no relative test finds.
    negligible = 1e-9 * width * min(width, float(sample.bounds.mean()))
    evaluate = rows.loss_and_gradient(basis)

    def begin(output: int) -> Lbfgs:
        chosen, curvature = _thin(curvatures[:, output], HESSIAN_ROWS * size, rng)
        responses = curvature * start.values[chosen, output]
        hessian, right_side = basis.packed.hessian(
            job, sample.core_rows, chosen, curvature, responses
        )
        if centres is old.vectors:
            parameters = np.append(old.coefficients[output], old.intercepts[output])
        else:
            # The function over the new centres that is nearest the old, by the Hessian's measure.
            parameters = hessian.solve(right_side + np.append(at_centres[:, output], 0.0))
        return Lbfgs(parameters, hessian.solve, tolerance, negligible)

    outputs = np.arange(len(goal.signs))
    group_size = max(1, _HESSIAN_BYTES // (8 * (size + 1) ** 2))
    found, status = [], Status.CONVERGED
    for group in np.split(outputs, range(group_size, len(outputs), group_size)):
        descents = {int(output): begin(output) for output in group}
        try:
            _descend(descents, goal, basis.packed, evaluate, width, job)
        except DeadlineError:
            status = Status.OUT_OF_TIME
        found += [descent.best for descent in descents.values()]
        if status is Status.CONVERGED and {each.status for each in descents.values()} != {status}:
            status = Status.OUT_OF_PASSES
    parameters = np.array(found)
    model = replace(
        old,
        vectors=centres,
        coefficients=parameters[:, :-1].copy(),
        intercepts=parameters[:, -1].copy(),
    )
    return model, status


def _curvatures(distances: Floats) -> Floats:
    """The loss's second derivative, ½ within a distance of 1, smoothed since values will change."""
    return np.asarray(0.5 / (1 + np.minimum(distances, 1e6) ** 3))


def _thin(weights: Floats, size: int, rng: np.random.Generator) -> tuple[np.ndarray, Floats]:
    """About `size` rows, drawn in proportion to `weights`, and weights with the same sum."""
    step = weights.sum() / size
    counts = np.diff(np.floor(np.cumsum(weights / step) + rng.random()), prepend=0.0)
    chosen = np.flatnonzero(counts)
    return chosen.astype(np.uint32), np.maximum(weights[chosen], step)


def _descend(
    descents: dict[int, Lbfgs],
    goal: Goal,
    basis: _core.Basis,
    evaluate: Pass,
    width: float,
    job: _core.Job,
) -> None:
    """Run the outputs' descents side by side."""
    for _ in range(_MAX_PASSES):
        active = {output: descent for output, descent in descents.items() if not descent.status}
        if not active:
            break
        trials = np.array([descent.trial for descent in active.values()])
        losses, gradients = evaluate(job, width, goal.signs[list(active)], trials)
        penalties = basis.penalty_gradient(job, trials)
        for descent, loss, gradient, penalty in zip(
            active.values(), losses, gradients, penalties, strict=True
        ):
            descent.observe(loss + descent.trial @ penalty / 2, gradient + penalty)
