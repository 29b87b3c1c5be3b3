"""Probabilities from least-squares estimates of them, which can fall below 0 and are too flat."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from apg_rs._base.types import Floats, Indices

#: Where the search starts, and the precision of a normal prior there, for few rows.
_START, _PULL = np.array([0.0, np.log(0.05), 0.0]), np.array([25.0, 0.5, 2.0])
_LIMITS = [(-0.5, 1.0), (-7.0, 1.0), (-2.0, 3.0)]
#: The most estimates that are fitted to.
_MOST_VALUES = 1 << 16


@dataclass
class Sharpening:
    """A class's odds are softplus((its estimate − `floor`) / `softness`) to the `power`.

    That ranges from the estimate itself, cut off at 0, to a softmax with a temperature. It is the
    same for all classes, so it keeps their order, and needs no held-out row of a rare one.
    """

    floor: float
    softness: float
    power: float

    @classmethod
    def fit(cls, estimates: Floats, codes: Indices, weights: Floats) -> Self:
        """The likeliest on held-out rows."""
        some = slice(None, None, estimates.size // _MOST_VALUES + 1)
        estimates, codes, weights = estimates[some], codes[some, None], weights[some]

        def made(parameters: Floats) -> Self:
            return cls(float(parameters[0]), *np.exp(parameters[1:]).tolist())

        def loss(parameters: Floats) -> float:
            logs = made(parameters)._logs(estimates)
            # Soft targets keep the probabilities from 0 where no held-out row is wrong.
            own = np.take_along_axis(logs, codes, axis=1)[:, 0] + logs.mean(axis=1) / len(codes)
            prior = 0.5 * (_PULL * (parameters - _START) ** 2).sum()
            return float(prior - (weights * own).sum())

        return made(minimize(loss, _START, method="L-BFGS-B", bounds=_LIMITS, tol=1e-5).x)

    def probabilities(self, estimates: Floats) -> Floats:
        return np.exp(self._logs(estimates))

    def _logs(self, estimates: Floats) -> Floats:
        if estimates.shape[1] == 1:
            estimates = np.hstack([1 - estimates, estimates])
        x = (estimates - self.floor) / self.softness
        # Far below 0, the logarithm of softplus is x itself.
        logs = np.log(np.logaddexp(0.0, np.maximum(x, -30.0))) + np.minimum(x + 30.0, 0.0)
        return np.asarray(log_softmax(self.power * logs, axis=1))
