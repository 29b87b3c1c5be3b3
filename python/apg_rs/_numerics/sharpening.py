"""Probabilities from least-squares estimates of them, which can fall below 0 and are too flat."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from apg_rs._base.record import Finite, Record
from apg_rs._base.types import Floats, Indices

# These have the floor, the logarithms of the softness and the power, and the offset.
_PRIOR_MEAN = np.array([0.0, np.log(0.05), 0.0, 0.0])
_PRIOR_PRECISION = np.array([25.0, 0.5, 2.0, 4.0])
_LIMITS = [(-0.5, 1.0), (-7.0, 1.0), (-2.0, 3.0), (-3.0, 3.0)]
#: Farther from 0 than this, softplus(x) is exp(x) or x.
_SOFTPLUS_RANGE = 30.0


@dataclass
class Sharpening(Record):
    """A class's probability goes as softplus((its estimate − `floor`) / `softness`) to the `power`.

    That ranges from the estimate itself, cut off at 0, to a softmax with a temperature. It is the
    same for all classes, so it needs no held-out row of a rare one.
    """

    floor: Finite
    softness: Finite
    power: Finite
    #: Of two classes, added to the second one's log odds. A ridge falls short on a few heavy rows.
    offset: Finite = 0.0

    @classmethod
    def fit(
        cls, estimates: Floats, codes: Indices, weights: Floats, rows: float, cluster_size: float
    ) -> "Sharpening":
        """The likeliest on about that many held-out `rows`. For `offset`, a cluster counts once."""
        precision = _PRIOR_PRECISION * [1, 1, 1, cluster_size]
        some = slice(None, None, int(len(codes) / rows) + 1)
        by_class, weights = _by_class(estimates[some]), weights[some]
        # Soft targets keep the probabilities from 0 where no held-out row is wrong.
        targets = weights * (np.equal.outer(range(len(by_class)), codes[some]) + 1 / by_class.size)

        def made(parameters: Floats) -> "Sharpening":
            floor, log_softness, log_power, offset = parameters.tolist()
            return cls(floor, math.exp(log_softness), math.exp(log_power), offset)

        def loss(parameters: Floats) -> tuple[float, Floats]:
            sharpening, from_prior = made(parameters), parameters - _PRIOR_MEAN
            x = (by_class - sharpening.floor) / sharpening.softness
            logs, derivatives = _log_softplus(x)
            powers, is_second = sharpening.power * logs, _is_second_of_two(by_class)
            logs = _log_softmax(powers + sharpening.offset * is_second)
            by_logs = np.exp(logs) * targets.sum(axis=0) - targets
            by_x = sharpening.power * by_logs * derivatives
            terms = -by_x / sharpening.softness, -by_x * x, by_logs * powers, by_logs * is_second
            total = (precision * from_prior**2).sum() / 2 - (targets * logs).sum()
            return total, [term.sum() for term in terms] + precision * from_prior

        return made(
            minimize(loss, _PRIOR_MEAN, method="L-BFGS-B", jac=True, bounds=_LIMITS, tol=1e-5).x
        )

    def for_core(self) -> tuple[str, list[float]]:
        return "sharpening", [self.floor, self.softness, self.power, self.offset]

    def probabilities(self, estimates: Floats) -> Floats:
        logs, _ = _log_softplus((_by_class(estimates) - self.floor) / self.softness)
        logs = self.power * logs + self.offset * _is_second_of_two(logs)
        return np.ascontiguousarray(np.exp(_log_softmax(logs)).T)


def _is_second_of_two(by_class: Floats) -> Floats:
    return np.array([[0.0], [1.0]]) if len(by_class) == 2 else np.zeros((1, 1))


def _by_class(estimates: Floats) -> Floats:
    """A row for each class. One output is for the second of two."""
    is_binary = estimates.shape[1] == 1
    return np.vstack([1 - estimates.T, estimates.T]) if is_binary else estimates.T.copy()


def _log_softplus(x: Floats) -> tuple[Floats, Floats]:
    """Also returns its derivative."""
    near = x.clip(-_SOFTPLUS_RANGE, _SOFTPLUS_RANGE)
    exponential = np.exp(near)
    softplus = np.log1p(exponential) + np.maximum(x - near, 0.0)
    derivatives = exponential / ((1 + exponential) * softplus)
    return np.log(softplus) + np.minimum(x - near, 0.0), derivatives


def _log_softmax(logs: Floats) -> Floats:
    logs = logs - logs.max(axis=0)
    # Python's sum adds the classes in one order, however many rows there are.
    return np.asarray(logs - np.log(sum(np.exp(logs))))
