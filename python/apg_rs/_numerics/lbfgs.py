"""Preconditioned L-BFGS: Nocedal and Wright, "Numerical Optimization" (2006), algorithm 7.4."""

import math
from collections.abc import Callable

import numpy as np

from apg_rs._base.status import Status
from apg_rs._base.types import Floats
from apg_rs._core import DeadlineError

#: Armijo's condition: a step must gain this share of what its slope predicts.
_SUFFICIENT_DECREASE = 1e-4
#: Below this step length, rounding error dominates the change in the value.
_MIN_STEP_LENGTH = 1e-6

#: Steps, and how each changed the gradient.
_History = list[tuple[Floats, Floats]]


def minimise(
    objective: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    precondition: Callable[[Floats], Floats],
    tolerance: float,
    calls: int,
    negligible: float = 0.0,
) -> tuple[Floats, Status]:
    """The lowest point after at most `calls` evaluations, or when `objective` meets its deadline.

    It ends within `tolerance` of the value, or at a value below `negligible`, which counts as 0.
    """
    best, history = start, _History()
    try:
        (value, gradient), length, gain = objective(best), 1.0, 0.0
        direction = -precondition(gradient)
        for _ in range(calls):
            slope = _dot(direction, gradient)
            # The quadratic model predicts half the slope. It is rough without a history, and
            # unproven right after a large gain or a step that had to be shortened.
            predicted = max(-slope / 2 * (1.0 if history else 10.0), gain / 4)
            is_flat = not predicted > tolerance * value
            # A step into a kink can shrink the history's model to nothing. The preconditioner
            # alone then still promises more than the whole value.
            if value < negligible or (
                is_flat and not _dot(gradient, precondition(gradient)) > 2 * value
            ):
                return best, Status.CONVERGED
            if length < _MIN_STEP_LENGTH:
                return best, Status.IMPRECISE
            step = length * direction
            new_value, new_gradient = objective(best + step)
            if not new_value <= value + _SUFFICIENT_DECREASE * length * slope:
                # The minimum of the parabola through both values, within reason.
                lowest = -slope * length / (2 * (new_value - value - slope * length))
                length *= min(0.5, max(0.05, lowest))
                continue
            if _dot(step, change := new_gradient - gradient) > 0:
                history.append((step, change))
            gain = value - new_value if length == 1.0 else math.inf
            best, value, gradient, length = best + step, new_value, new_gradient, 1.0
            direction = -_inverse_hessian_times(gradient, history, precondition)
    except DeadlineError:
        return best, Status.OUT_OF_TIME
    return best, Status.OUT_OF_PASSES


def _inverse_hessian_times(
    vector: Floats, history: _History, precondition: Callable[[Floats], Floats]
) -> Floats:
    shares = []
    for step, change in reversed(history):
        shares.append(_dot(step, vector) / _dot(step, change))
        vector = vector - shares[-1] * change
    vector = precondition(vector)
    if history:
        step, change = history[-1]
        vector *= _dot(step, change) / _dot(change, precondition(change))
    for step, change in history:
        vector += (shares.pop() - _dot(change, vector) / _dot(step, change)) * step
    return vector


def _dot(a: Floats, b: Floats) -> float:
    """Not by BLAS, whose bits depend on its threads."""
    return float(np.einsum("i,i", a.ravel(), b.ravel()))
