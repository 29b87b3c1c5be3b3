"""Preconditioned L-BFGS as a coroutine, so that one pass over the rows serves several outputs.

Nocedal and Wright, "Numerical Optimization", second edition, algorithm 7.4.
"""

from collections.abc import Callable, Generator

from apg_rs._base.status import Status
from apg_rs._base.types import Floats

#: Armijo's condition: a step must gain this share of what its slope predicts.
_SUFFICIENT_DECREASE = 1e-4
#: Below this step length, rounding error dominates the change in the value.
_LEAST_LENGTH = 1e-6


class Lbfgs:
    """Proposes `trial` points and is told their values. `best` is the lowest so far.

    It ends within `tolerance` of the value, or at a value below `negligible`, which counts as 0.
    """

    def __init__(
        self,
        start: Floats,
        precondition: Callable[[Floats], Floats],
        tolerance: float,
        negligible: float = 0.0,
    ) -> None:
        self.best = start
        #: None while it goes on.
        self.status: Status | None = None
        self._precondition = precondition
        self._tolerance, self._negligible = tolerance, negligible
        self._search = self._run()
        self.trial = next(self._search)

    def observe(self, value: float, gradient: Floats) -> None:
        try:
            self.trial = self._search.send((value, gradient))
        except StopIteration as end:
            self.status = end.value

    def _run(self) -> Generator[Floats, tuple[float, Floats], Status]:
        value, gradient = yield self.best
        history: list[tuple[Floats, Floats]] = []
        while True:
            direction = -self._inverse_hessian_times(gradient, history)
            slope = float(direction @ gradient)
            # The quadratic model predicts a gain of half the slope. Without a history it is rough.
            least_gain = self._tolerance * value * (1.0 if history else 0.1)
            if value < self._negligible or not -slope / 2 > least_gain:
                return Status.CONVERGED
            length = 1.0
            while True:
                if length < _LEAST_LENGTH:
                    return Status.IMPRECISE
                new_value, new_gradient = yield self.best + length * direction
                if new_value <= value + _SUFFICIENT_DECREASE * length * slope:
                    break
                # The minimum of the parabola through both values, within reason.
                lowest = -slope * length / (2 * (new_value - value - slope * length))
                length *= min(0.5, max(0.05, lowest))
            step, change = length * direction, new_gradient - gradient
            if step @ change > 0:
                history.append((step, change))
            self.best, value, gradient = self.best + step, new_value, new_gradient

    def _inverse_hessian_times(
        self, vector: Floats, history: list[tuple[Floats, Floats]]
    ) -> Floats:
        shares = []
        for step, change in reversed(history):
            shares.append((step @ vector) / (step @ change))
            vector = vector - shares[-1] * change
        vector = self._precondition(vector)
        if history:
            step, change = history[-1]
            vector *= (step @ change) / (change @ self._precondition(change))
        for step, change in history:
            vector += (shares.pop() - (change @ vector) / (step @ change)) * step
        return vector
