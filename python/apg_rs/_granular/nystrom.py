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
from apg_rs._base.resources import one_blas_thread
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._granular.goals import Goal
from apg_rs._granular.options import Options
from apg_rs._numerics.basis import Basis
from apg_rs._numerics.expansion import KernelModel
from apg_rs._numerics.lbfgs import minimise
from apg_rs._numerics.sampling import weight_cap
from apg_rs._numerics.training_set import TrainingSet
from apg_rs._rows.backend import Backend


def fit_nystrom(
    goal: Goal,
    model: KernelModel,
    rows: Backend,
    sample: TrainingSet,
    tolerance: float,
    rng: np.random.Generator,
    job: _core.Job,
    passes: int = Options.MAX_PASSES,
) -> tuple[KernelModel, Status]:
    """`model` with the coefficients that fit `rows`, and whether they came within `tolerance`.

    At the job's deadline this is the best so far, or a `DeadlineError` if no pass had begun.
    """
    basis = Basis.pack(model.kernel, model.vectors, sample.X, job)
    values = sample.evaluate(model, job)
    width, evaluate = goal.huber_width(sample, values), rows.loss_and_gradient(basis)
    coupling = goal.coupling(sample, values)

    def objective(parameters: Floats) -> tuple[float, Floats]:
        loss, gradient = evaluate(job, width, parameters)
        with one_blas_thread:
            penalty = basis.packed.penalty_gradient(job, coupling @ parameters)
        return loss + float((parameters * penalty).sum()) / 2, gradient + penalty

    curvatures = goal.curvatures(sample, values, width) * sample.weights[:, None]
    precondition = _preconditioner(basis, sample, curvatures, len(rows), rng, job)
    # Where all rows are on one side the minimum is 0, which no relative test finds.
    negligible = 1e-9 * width * min(width, float(sample.weights.mean()))
    start = _centred(np.column_stack([model.coefficients, model.intercepts]))
    found, status = minimise(objective, start, precondition, tolerance, passes, negligible)
    return replace(model, coefficients=found[:, :-1].copy(), intercepts=found[:, -1].copy()), status


def _preconditioner(
    basis: Basis,
    sample: TrainingSet,
    curvatures: Floats,
    rows: int,
    rng: np.random.Generator,
    job: _core.Job,
) -> Callable[[Floats], Floats]:
    """The inverse of the Hessian, without the terms between two outputs."""
    size, outputs = basis.centres.shape[0], curvatures.shape[1]
    affordable = (
        min(
            Options.MAX_HESSIAN_BYTES / 8,
            Options.MAX_HESSIAN_PASSES * rows * outputs / Options.HESSIAN_ROWS_PER_CENTRE,
        )
        / size**2
    )
    groups, hessians = np.array_split(np.arange(outputs), int(np.clip(affordable, 1, outputs))), []
    count = max(Options.HESSIAN_ROWS_PER_CENTRE * size, Options.MIN_HESSIAN_ROWS // len(groups))
    for group in groups:
        weights = curvatures[:, group].mean(axis=1)
        chosen, weights = _spread_over_granules(sample, weights, basis.centres, count, rng, job)
        hessians.append(basis.packed.hessian(job, sample.core_rows, chosen, weights))
    # The inverse of a sampled Hessian is too large, so a whole first step can waste a costly pass.
    # This is the best length for normal rows, by the first two moments of the inverse Wishart law.
    damping = (1 - size / count) ** 2 if size * rows > Options.COSTLY_PASS_VALUES else 1.0

    def precondition(gradient: Floats) -> Floats:
        gradient, untimed = damping * _centred(gradient), job.without_deadline()
        pairs = zip(hessians, groups, strict=True)
        return _centred(
            np.vstack([hessian.solve(untimed, gradient[group]) for hessian, group in pairs])
        )

    return precondition


def _centred(parameters: Floats) -> Floats:
    """The loss sees only the classes' differences, so at the optimum they sum to zero."""
    return parameters - parameters.mean(axis=0) if len(parameters) > 1 else parameters


def _spread_over_granules(
    sample: TrainingSet,
    weights: Floats,
    centres: Rows,
    size: int,
    rng: np.random.Generator,
    job: _core.Job,
) -> tuple[Indices, Floats]:
    """About `size` rows, as many from each granule, and weights with which they stand for all.

    With none of its rows in the Hessian, a centre's steps would be far too long.
    """
    pool, weights = _thin(weights, Options.HESSIAN_POOL_FACTOR * size, rng)
    membership = sample.take(pool).assign(centres, job).membership
    order = np.argsort(membership, kind="stable")
    counts = np.bincount(membership)[membership[order]]
    chosen, shares = _thin(weights[order] / counts, size, rng)
    return pool[order[chosen]], shares * counts[chosen]


def _thin(weights: Floats, size: int, rng: np.random.Generator) -> tuple[Indices, Floats]:
    """About `size` rows, drawn in proportion to `weights`, and weights with the same sum."""
    step = weight_cap(weights, size)
    shares = np.minimum(weights / step, 1.0)
    chosen = np.flatnonzero(np.diff(np.floor(np.cumsum(shares) + rng.random()), prepend=0.0))
    return chosen.astype(np.uint32), np.maximum(weights[chosen], step)
