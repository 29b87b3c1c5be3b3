"""Solving with a whole matrix, by Cholesky's factorisation."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from apg_rs._base.inputs import dense
from apg_rs._base.resources import one_blas_thread
from apg_rs._base.slices import row_slices
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Rows
from apg_rs._core import Job, solve_definite
from apg_rs._ridge.options import Options
from apg_rs._ridge.system import RidgeSolution, RidgeSystem


def solve_dual(matrix: Callable[[], Floats], system: RidgeSystem, job: Job) -> RidgeSolution:
    """Each call of `matrix` makes K anew, since the factorisation overwrites it."""
    roots = np.sqrt(system.weights)

    def weighted() -> Floats:
        values = matrix()
        if (roots != 1).any():
            values *= roots
            values *= roots[:, None]
        return values

    fitted = _solve(weighted, replace(system, targets=system.targets * roots), job)
    return fitted._replace(coefficients=fitted.coefficients * roots)


def solve_primal(X: Rows, system: RidgeSystem, job: Job) -> RidgeSolution:
    """Under the linear kernel, by the normal equations (XᵀWX + alpha) w = XᵀW y."""
    weights, (n_rows, n_columns) = system.weights, X.shape
    step = (
        n_rows if sp.issparse(X) else max(n_columns, Options.WEIGHTED_VALUES_AT_ONCE // n_columns)
    )
    normal, sides = np.zeros((n_columns, n_columns)), np.zeros((len(system.alphas), n_columns))
    parts = row_slices(n_rows, step)
    with one_blas_thread:
        for part in parts:
            roots = np.sqrt(weights[part])
            rows = sp.diags(roots) @ X[part] if sp.issparse(X) else X[part] * roots[:, None]
            normal += (rows.T @ rows).toarray() if sp.issparse(X) else rows.T @ rows
            sides += (system.targets[:, part] * roots) @ rows
        if not system.alphas.min() < Options.ILL_CONDITIONED * np.trace(normal) < np.inf:
            directions, status, *_ = _solve(normal.copy, replace(system, targets=sides), job)
        else:
            directions, status, *_ = _solve_by_qr(X, system)

        def outputs(directions: Floats) -> Floats:
            return np.hstack([directions @ X[part].T for part in parts])

        is_free = system.alphas == 0
        coefficients = system.targets - outputs(directions)
        coefficients[~is_free] /= system.alphas[~is_free, None]
        if is_free.any():
            # Of all the coefficients with this direction, the least.
            free = RidgeSystem(directions[is_free], system.alphas[is_free], weights)
            coefficients[is_free] = outputs(_solve(normal.copy, free, job).coefficients)
    return RidgeSolution(coefficients * weights, status, directions=directions)


def _solve_by_qr(X: Rows, system: RidgeSystem) -> RidgeSolution:
    """The directions from a QR factorisation of [X y], which does not square X's condition."""
    width = X.shape[1]
    triangle: Any = np.empty((0, width + len(system.alphas)))
    for part in row_slices(X.shape[0], max(width, Options.WEIGHTED_VALUES_AT_ONCE // width)):
        rows = np.hstack([dense(X[part]), system.targets[:, part].T])
        rows *= np.sqrt(system.weights[part, None])
        triangle = np.linalg.qr(np.vstack([triangle, rows]), mode="r")
    factor, sides = triangle[:, :width], triangle[:, width:]
    directions, status = np.empty((len(system.alphas), width)), Status.CONVERGED
    for alpha in np.unique(system.alphas):
        is_group = system.alphas == alpha
        if alpha > 0:
            # Unlike singular values, this is accurate for each column at its own scale.
            basis, damped = np.linalg.qr(np.vstack([factor, np.sqrt(alpha) * np.eye(width)]))
            solved = scipy.linalg.solve_triangular(
                damped, basis[: len(sides)].T @ sides[:, is_group]
            )
        else:
            cutoff = width * np.finfo(float).eps
            solved, _, rank, _ = np.linalg.lstsq(factor, sides[:, is_group], cutoff)
            status = status if rank == min(factor.shape) else Status.SINGULAR
        directions[is_group] = solved.T
    return RidgeSolution(directions, status)


def _solve(matrix: Callable[[], Floats], system: RidgeSystem, job: Job) -> RidgeSolution:
    groups = system.groups(1.0)
    return RidgeSolution.joined(
        [
            (outputs, _solve_alike(matrix, group.alphas[0], group.targets, job))
            for outputs, group in groups
        ]
    )


def _solve_alike(
    matrix: Callable[[], Floats], alpha: float, sides: Floats, job: Job
) -> RidgeSolution:
    """(A + alpha) x = b for each of `sides`."""

    def shifted(shift: float) -> Floats:
        values = matrix()
        values.flat[:: len(values) + 1] += alpha + shift
        return values

    if (solutions := solve_definite(job, shifted(0.0), sides)) is not None:
        return RidgeSolution(solutions, Status.CONVERGED)
    # (A + δ)⁻¹ A (A + δ)⁻¹ tends to the pseudo-inverse, and is far quicker than eigenvalues.
    shift = Options.NEGLIGIBLE_EIGENVALUE * abs(np.trace(shifted(0.0))) or 1.0
    if (first := solve_definite(job, shifted(shift), sides)) is not None:
        image = np.einsum("ij,kj->ki", shifted(0.0), first)
        if (solutions := solve_definite(job, shifted(shift), image)) is not None:
            return RidgeSolution(solutions, Status.SINGULAR)
    with one_blas_thread:
        solutions = scipy.linalg.lstsq(shifted(0.0), sides.T, 1e-13, lapack_driver="gelsy")[0].T
    return RidgeSolution(solutions, Status.SINGULAR)
