"""Preconditioned conjugate gradients, on several systems that share each product.

Hestenes and Stiefel, "Methods of conjugate gradients for solving linear systems", J. Res. NBS
49(6), 1952.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from apg_rs._base.budget import OnProgress
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Indices

#: The iterations in which a system's residual must halve, or it is given up.
PATIENCE = 100

#: Maps a row for each of some systems, and the numbers of those, to other rows.
Operator = Callable[[Floats, Indices], Floats]


class Iterate(NamedTuple):
    """A row for each system."""

    solutions: Floats
    residuals: Floats
    status: Status = Status.CONVERGED
    iterations: int = 0


def conjugate_gradients(
    multiply: Operator,
    precondition: Operator,
    start: Iterate,
    limits: Floats,
    max_iter: int,
    on_progress: OnProgress | None = None,
    *,
    keeps_last: bool = False,
) -> Iterate:
    """Each system's iterate with the least residual, which is to be within its limit.

    With `keeps_last` it is the last one, whose quadratic form is the lowest, as a descent needs.
    """
    solutions, residuals, _, iterations = start
    best, best_residuals, least = solutions.copy(), residuals.copy(), root_mean_squares(residuals)
    active = np.flatnonzero(least > limits)
    solutions, residuals = solutions[active], residuals[active]
    directions, energies = np.zeros_like(residuals), np.ones((len(active), 1))
    milestones, reached = least.copy(), np.full(len(least), iterations)
    while len(active) and iterations < max_iter:
        preconditioned, earlier = precondition(residuals, active), energies
        energies = _dots(residuals, preconditioned)
        directions = preconditioned + energies / earlier * directions
        images = multiply(directions, active)
        curvatures, iterations = _dots(directions, images), iterations + 1
        is_sound = (energies > 0) & (curvatures > 0) & np.isfinite(curvatures)
        steps = np.divide(energies, curvatures, np.zeros_like(energies), where=is_sound)
        solutions, residuals = solutions + steps * directions, residuals - steps * images

        is_better = ((sizes := root_mean_squares(residuals)) < least[active]) | keeps_last
        improved = active[is_better]
        best[improved], best_residuals[improved] = solutions[is_better], residuals[is_better]
        least[improved] = sizes[is_better]
        has_halved = least <= milestones / 2
        milestones[has_halved], reached[has_halved] = least[has_halved], iterations
        if on_progress:
            on_progress(
                min(1.0, math.log(min(1.0, max(least.max(), 1e-300))) / math.log(limits.min()))
            )

        goes_on = (
            is_sound[:, 0] & (sizes > limits[active]) & (iterations < reached[active] + PATIENCE)
        )
        active, solutions, residuals, directions, energies = (
            array[goes_on] for array in (active, solutions, residuals, directions, energies)
        )
    status = Status.OUT_OF_STEPS if len(active) else Status.IMPRECISE
    return Iterate(
        best, best_residuals, status if (least > limits).any() else Status.CONVERGED, iterations
    )


def _dots(a: Floats, b: Floats) -> Floats:
    """Not by BLAS, whose bits depend on its threads."""
    return np.asarray(np.einsum("ki,ki->k", a, b)[:, None])


def root_mean_squares(rows: Floats) -> Floats:
    return np.asarray(np.sqrt(_dots(rows, rows)[:, 0] / rows.shape[1]))
