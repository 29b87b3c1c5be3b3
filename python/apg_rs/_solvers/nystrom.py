"""The Nyström, or reduced-set, SVM: a model over given centres, fitted to the rows in the primal.

It minimises Σ ½ βᵀKβ + Σ Cᵢ loss(f(xᵢ)), where the loss is the Huberised hinge. L-BFGS does
it in a few passes, because it is preconditioned by the Hessian over a sample of the rows near the
hinge.

Keerthi, Chapelle and DeCoste, "Building support vector machines with reduced classifier
complexity", JMLR 7, 2006. The loss is from Chapelle, "Training a support vector machine in the
primal", Neural Computation 19(5), 2007, and the preconditioner follows Rudi, Carratino and
Rosasco, "FALKON: an optimal large scale kernel method", NeurIPS 2017.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from apg_rs import _core
from apg_rs._base.model import KernelModel
from apg_rs._base.resources import one_blas_thread
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Indices
from apg_rs._solvers.goals import Goal
from apg_rs._solvers.lbfgs import minimise
from apg_rs._solvers.rows import Backend, Basis, InMemory
from apg_rs._solvers.rows.sampling import ceiling

#: Rows in a Hessian, for each centre, and the fewest in all Hessians together.
_HESSIAN_ROWS, _LEAST_HESSIAN_ROWS = 4, 4096
#: The most passes over the rows for one fit. After more, its Hessian is out of date.
MAX_PASSES = 40
#: Outputs share Hessians, so that those take at most this much memory, and the work of so many
#: passes.
_HESSIAN_BYTES, _HESSIAN_PASSES = 1 << 29, 10


def fit_nystrom(
    goal: Goal,
    model: KernelModel,
    rows: Backend,
    sample: InMemory,
    tolerance: float,
    rng: np.random.Generator,
    job: _core.Job,
    passes: int = MAX_PASSES,
) -> tuple[KernelModel, Status]:
    """`model` with the coefficients that fit `rows`, and whether they came within `tolerance`.

    At the job's deadline this is the best so far, or a `DeadlineError` if no pass had begun.
    """
    basis, values = (
        Basis.pack(model.kernel, model.vectors, sample.X, job),
        sample.evaluate(model, job),
    )
    width, evaluate = goal.huber_width(sample, values), rows.loss_and_gradient(basis)
    coupling = goal.coupling(sample, values)

    def objective(parameters: Floats) -> tuple[float, Floats]:
        loss, gradient = evaluate(job, width, parameters)
        with one_blas_thread:
            penalty = basis.packed.penalty_gradient(job, coupling @ parameters)
        return loss + float((parameters * penalty).sum()) / 2, gradient + penalty

    curvatures = goal.curvatures(sample, values, width) * sample.bounds[:, None]
    precondition = _preconditioner(basis, sample, curvatures, len(rows), rng, job)
    # Where all rows are on one side the minimum is 0, which no relative test finds.
    negligible = 1e-9 * width * min(width, float(sample.bounds.mean()))
    start = np.column_stack([model.coefficients, model.intercepts])
    found, status = minimise(
        objective, _centred(start), precondition, tolerance, passes, negligible
    )
    return replace(model, coefficients=found[:, :-1].copy(), intercepts=found[:, -1].copy()), status


def _preconditioner(
    basis: Basis,
    sample: InMemory,
    curvatures: Floats,
    rows: int,
    rng: np.random.Generator,
    job: _core.Job,
) -> Callable[[Floats], Floats]:
    """The inverse of the Hessian, without the terms between two outputs."""
    size, outputs = basis.centres.shape[0], curvatures.shape[1]
    affordable = min(_HESSIAN_BYTES / 8, _HESSIAN_PASSES * rows * outputs / _HESSIAN_ROWS) / size**2
    groups, hessians = np.array_split(np.arange(outputs), int(np.clip(affordable, 1, outputs))), []
    count = max(_HESSIAN_ROWS * size, _LEAST_HESSIAN_ROWS // len(groups))
    for group in groups:
        chosen, weights = _thin(curvatures[:, group].mean(axis=1), count, rng)
        hessians.append(basis.packed.hessian(job, sample.core_rows, chosen, weights))

    def precondition(gradient: Floats) -> Floats:
        gradient, untimed = _centred(gradient), job.without_deadline()
        pairs = zip(hessians, groups, strict=True)
        return _centred(np.vstack([each.solve(untimed, gradient[group]) for each, group in pairs]))

    return precondition


def _centred(parameters: Floats) -> Floats:
    """The loss sees only the classes' differences, so at the optimum they sum to zero."""
    return parameters - parameters.mean(axis=0) if len(parameters) > 1 else parameters


def _thin(weights: Floats, size: int, rng: np.random.Generator) -> tuple[Indices, Floats]:
    """About `size` rows, drawn in proportion to `weights`, and weights with the same sum."""
    step = ceiling(weights, size)
    shares = np.minimum(weights / step, 1.0)
    chosen = np.flatnonzero(np.diff(np.floor(np.cumsum(shares) + rng.random()), prepend=0.0))
    return chosen.astype(np.uint32), np.maximum(weights[chosen], step)
