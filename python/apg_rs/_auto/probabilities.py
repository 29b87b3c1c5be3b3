"""Probabilities from least-squares estimates of them, which can fall below 0 and are too flat."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from apg_rs._base.types import Floats, Indices

#: For the floor, the logarithms of the softness and the power, and the offset: where the search
#: starts, the precision of a normal prior there, and their limits.
_START, _PRECISION = np.array([0.0, np.log(0.05), 0.0, 0.0]), np.array([25.0, 0.5, 2.0, 4.0])
_LIMITS = [(-0.5, 1.0), (-7.0, 1.0), (-2.0, 3.0), (-3.0, 3.0)]
#: It is fitted to so many estimates, or so many for each second of `max_time`, but so many rows.
_MOST_VALUES, _VALUES_PER_SECOND, _LEAST_ROWS = 1 << 16, 30_000, 200
#: Farther from 0 than this, softplus(x) is exp(x) or x.
_BEND = 30.0


@dataclass
class Sharpening:
    """A class's odds are softplus((its estimate − `floor`) / `softness`) to the `power`.

    That ranges from the estimate itself, cut off at 0, to a softmax with a temperature. It is the
    same for all classes, so it needs no held-out row of a rare one.
    """

    floor: float
    softness: float
    power: float
    #: Of two classes, added to the second one's log odds. A ridge falls short on a few heavy rows.
    offset: float = 0.0

    @classmethod
    def fit(
        cls,
        estimates: Floats,
        codes: Indices,
        weights: Floats,
        seconds: float,
        cluster_size: float = 1.0,
    ) -> "Sharpening":
        """The likeliest on held-out rows. Of the classes' shares, a cluster tells as one row."""
        precision = _PRECISION * [1, 1, 1, cluster_size]
        rows = min(_MOST_VALUES, _VALUES_PER_SECOND * seconds) / estimates.shape[1]
        some = slice(None, None, int(len(codes) / max(rows, _LEAST_ROWS)) + 1)
        by_class, weights = _by_class(estimates[some]), weights[some]
        # Soft targets keep the probabilities from 0 where no held-out row is wrong.
        targets = weights * (np.equal.outer(range(len(by_class)), codes[some]) + 1 / by_class.size)

        def made(parameters: Floats) -> "Sharpening":
            floor, log_softness, log_power, offset = parameters.tolist()
            return cls(floor, math.exp(log_softness), math.exp(log_power), offset)

        def loss(parameters: Floats) -> tuple[float, Floats]:
            own, away = made(parameters), parameters - _START
            x = (by_class - own.floor) / own.softness
            logs, slopes = _log_softplus(x)
            powers, is_second = own.power * logs, _is_second_of_two(by_class)
            logs = _normalised(powers + own.offset * is_second)
            by_logs = np.exp(logs) * targets.sum(axis=0) - targets
            by_x = own.power * by_logs * slopes
            terms = -by_x / own.softness, -by_x * x, by_logs * powers, by_logs * is_second
            total = (precision * away**2).sum() / 2 - (targets * logs).sum()
            return total, [each.sum() for each in terms] + precision * away

        return made(minimize(loss, _START, method="L-BFGS-B", jac=True, bounds=_LIMITS, tol=1e-5).x)

    def probabilities(self, estimates: Floats) -> Floats:
        logs, _ = _log_softplus((_by_class(estimates) - self.floor) / self.softness)
        logs = self.power * logs + self.offset * _is_second_of_two(logs)
        return np.ascontiguousarray(np.exp(_normalised(logs)).T)


def _is_second_of_two(by_class: Floats) -> Floats:
    return np.array([[0.0], [1.0]]) if len(by_class) == 2 else np.zeros((1, 1))


def _by_class(estimates: Floats) -> Floats:
    """A row for each class. One output is for the second of two."""
    is_binary = estimates.shape[1] == 1
    return np.vstack([1 - estimates.T, estimates.T]) if is_binary else estimates.T.copy()


def _log_softplus(x: Floats) -> tuple[Floats, Floats]:
    """Also returns its slopes."""
    near = x.clip(-_BEND, _BEND)
    odds = np.exp(near)
    softplus = np.log1p(odds) + np.maximum(x - near, 0.0)
    return np.log(softplus) + np.minimum(x - near, 0.0), odds / ((1 + odds) * softplus)


def _normalised(logs: Floats) -> Floats:
    logs = logs - logs.max(axis=0)
    # Python's sum adds the classes in one order, however many rows there are.
    return np.asarray(logs - np.log(sum(np.exp(logs))))
