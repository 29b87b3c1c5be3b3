"""Solving by preconditioned conjugate gradients, with products in place of the matrix.

Each output has its own steps, but all share each product. `src/ridge` has the preconditioner.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms

from apg_rs._base.budget import OnProgress, TimeBudget
from apg_rs._base.inputs import to_core
from apg_rs._base.kernels import Kernel
from apg_rs._base.resources import one_blas_thread
from apg_rs._base.slices import row_slices
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._core import Gram, Job, kernel_matrix
from apg_rs._numerics.conjugate_gradients import Iterate, conjugate_gradients, root_mean_squares
from apg_rs._ridge.options import Options
from apg_rs._ridge.system import RidgeSolution, RidgeSystem

#: Maps a row for each output to another.
Operator = Callable[[Floats], Floats]


def solve_by_products(
    X: Rows, kernel: Kernel, system: RidgeSystem, budget: TimeBudget
) -> RidgeSolution:
    solve = _linear if kernel.is_linear else _any_kernel
    groups, parts = list(system.groups(Options.SHARED_ALPHA_RATIO)), []
    for i, (outputs, group) in enumerate(groups):
        # With targets of the size of 1, products stay within float32's range.
        sizes = np.abs(group.targets).max(axis=1, keepdims=True).clip(np.finfo(float).tiny)
        group = replace(group, targets=group.targets / sizes)
        share_budget = budget.within(i / len(groups), (i + 1) / len(groups))
        found = solve(X, kernel, group, share_budget)
        safe = Options.SAFE_NOISE * np.median(group.weights)
        if found.status is Status.IMPRECISE and group.alphas.min() < safe:
            # Conjugate gradients diverge on a singular system. Some noise leads near least squares.
            raised = replace(group, alphas=group.alphas.clip(safe))
            other = solve(X, kernel, raised, share_budget)
            added = (raised.alphas - group.alphas)[:, None] / group.weights * other.solutions
            is_closer = root_mean_squares(other.residuals + added) < root_mean_squares(
                found.residuals
            )
            found.solutions[is_closer] = other.solutions[is_closer]
            found = found._replace(iterations=found.iterations + other.iterations)
        parts.append(
            (outputs, RidgeSolution(found.solutions * sizes, found.status, found.iterations))
        )
    return RidgeSolution.joined(parts)


def _any_kernel(X: Rows, kernel: Kernel, system: RidgeSystem, budget: TimeBudget) -> Iterate:
    """In float32 where that may be enough, and then in float64 if it was not."""
    job, rows, noise = budget.untimed(), to_core(X), _typical_noise(system)
    may_be_single = len(noise) < Options.MAX_FLOAT32_CONDITION * np.median(noise)
    gram = Gram(job, kernel, rows, may_be_single=bool(may_be_single))
    memory = max(Options.PRECONDITIONER_BYTES, 8 * X.size)
    precondition = partial(
        gram.preconditioner(
            budget.part(0.0, Options.PRECONDITIONER_PROGRESS_SHARE), noise, memory
        ).solve,
        job,
    )
    iterate = partial(
        _conjugate_gradients,
        system,
        precondition,
        budget.within(Options.PRECONDITIONER_PROGRESS_SHARE, 1).report,
    )

    found, limits = Iterate(0 * system.targets, system.targets), _limits(system)
    if gram.is_single:
        attainable = np.maximum(
            Options.RESIDUAL_SHARE * limits,
            Options.MIN_FLOAT32_TOL * root_mean_squares(system.targets),
        )
        found = iterate(partial(gram.multiply, job), found, attainable)
        is_exact = (
            _rounding_errors(X, kernel, system, found, job) <= Options.ROUNDING_SHARE * limits
        )
        is_close = root_mean_squares(found.residuals) <= Options.RESIDUAL_SHARE * limits
        if (is_exact & is_close).all() or found.status is Status.OUT_OF_STEPS:
            return found
        del gram
        gram = Gram(job, kernel, rows, may_be_single=False)
    return _verified(iterate, partial(gram.multiply, job), system, found)


def _linear(X: Rows, kernel: Kernel, system: RidgeSystem, budget: TimeBudget) -> Iterate:
    """K = XXᵀ is two products with the rows, and its diagonal is the preconditioner."""
    if sp.issparse(X):
        used, indices = np.unique(X.indices, return_inverse=True)
        X = sp.csr_array((X.data, indices, X.indptr), (X.shape[0], max(len(used), 1)))
    X = X.astype(np.float64, copy=False)
    diagonal = row_norms(X, squared=True) + _typical_noise(system)
    diagonal[diagonal == 0] = 1.0
    iterate = partial(_conjugate_gradients, system, lambda rows: rows / diagonal, budget.report)
    start = Iterate(0 * system.targets, system.targets)
    with one_blas_thread:
        return _verified(iterate, lambda rows: (X @ (X.T @ rows.T)).T, system, start)


def _verified(
    iterate: Callable[[Operator, Iterate, Floats], Iterate],
    multiply: Operator,
    system: RidgeSystem,
    found: Iterate,
) -> Iterate:
    """Goes on from `found`. The updated residuals drift, so the true ones decide."""

    def afresh(found: Iterate) -> Iterate:
        noise = found.solutions * system.alphas[:, None] / system.weights
        return found._replace(residuals=system.targets - multiply(found.solutions) - noise)

    limits = _limits(system)
    found = iterate(
        multiply, afresh(found) if found.iterations else found, Options.RESIDUAL_SHARE * limits
    )
    if (
        found.status is Status.CONVERGED
        and (root_mean_squares(afresh(found).residuals) > limits).any()
    ):
        return found._replace(status=Status.IMPRECISE)
    return found


def _conjugate_gradients(
    system: RidgeSystem,
    precondition: Operator,
    on_progress: OnProgress,
    multiply: Operator,
    start: Iterate,
    limits: Floats,
) -> Iterate:
    def with_noise(vectors: Floats, outputs: Indices) -> Floats:
        return multiply(vectors) + vectors * system.alphas[outputs, None] / system.weights

    return conjugate_gradients(
        with_noise, lambda rows, _: precondition(rows), start, limits, system.max_iter, on_progress
    )


def _rounding_errors(
    X: Rows, kernel: Kernel, system: RidgeSystem, found: Iterate, job: Job
) -> Floats:
    """How far each output's residuals are from those of float64, on a sample of the rows."""
    rows = np.random.default_rng(0).permutation(X.shape[0])[: Options.CHECKED_ROWS]
    noise = system.alphas[:, None] / system.weights[rows] * found.solutions[:, rows]
    errors, sample = system.targets[:, rows] - found.residuals[:, rows] - noise, to_core(X[rows])
    for part in row_slices(X.shape[0], Options.CHUNK_ROWS):
        values = kernel_matrix(job, kernel, to_core(X[part]), sample)
        errors -= np.einsum("ki,ij->kj", found.solutions[:, part], values)
    return root_mean_squares(errors)


def _typical_noise(system: RidgeSystem) -> Floats:
    return math.sqrt(system.alphas.min()) * math.sqrt(system.alphas.max()) / system.weights


def _limits(system: RidgeSystem) -> Floats:
    """`tol` times each output's spread. The targets are at most 1, and may be constant."""
    # Outliers that were given little weight must not loosen the limit for the other rows.
    influence = np.minimum(system.weights / np.median(system.weights), 1.0) ** 2
    means = np.average(system.targets, 1, influence, keepdims=True)
    spreads = np.sqrt(np.average((system.targets - means) ** 2, 1, influence))
    spreads = np.minimum(spreads, system.targets.std(axis=1))
    return np.asarray(min(system.tol, 0.5) * np.where(spreads > 1e-12, spreads, 1.0))
