"""Estimates of work, by which the loop chooses between more granules and the exact solver.

Work is counted in CPU cycles, from the shape of the data alone. No clock is read, so the choice,
and with it the model, is the same on any machine load and any number of threads.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from apg_rs._backends import InMemory
from apg_rs._core import Job
from apg_rs._granular.refit import HESSIAN_ROWS
from apg_rs._kernel import Kernel
from apg_rs._svm.solver import Problem
from apg_rs._types import Floats

#: The typical passes of one refit.
_PASSES = 10
#: What a round costs whatever its size.
_ROUND_OVERHEAD = 8e7
#: How often the exact solver visits each row for a support vector at its bound, and for a free one.
_VISITS_BOUNDED, _VISITS_FREE = 2.0, 12.0
#: How the numbers of both kinds grow with the rows: noise almost in proportion, the boundary less.
_GROWTH_BOUNDED, _GROWTH_FREE = 0.8, 0.6
#: The pilot's steps for each row. Unscaled data would take for ever, and needs no precise estimate.
_PILOT_STEPS = 50


@dataclass(frozen=True)
class Costs:
    """The cycles that each step would take on `rows` rows."""

    rows: int
    outputs: int
    #: For one kernel value.
    value: float
    #: For the exact solver.
    exact: float = np.inf
    #: Fewer centres than this cannot match the exact model.
    least_centres: int = 0

    @classmethod
    def of(cls, rows: int, outputs: int, sample: InMemory) -> "Costs":
        X = sample.X
        entries = (X.nnz if sp.issparse(X) else np.count_nonzero(X[:1] != X)) / X.shape[0]
        # 16 lanes, and an exponential worth 14 multiply-adds.
        return cls(rows, outputs, (min(X.shape[1], 1.5 * entries) + 14) / 16)

    def with_pilot(self, kernel: Kernel, sample: InMemory, counts: Floats, job: Job) -> "Costs":
        """Add what the exact solver shows on `sample`, whose rows each stand for `counts` rows."""
        bounds = sample.bounds * counts / counts.mean()
        pilot = Problem(sample.X, kernel, sample.task, bounds, 0.05, _PILOT_STEPS * len(sample))
        support, coefficients = pilot.solve(job).multipliers
        is_free = np.abs(coefficients).max(axis=0) < bounds[support]
        free, growth = int(is_free.sum()), self.rows / len(sample)
        visits = _VISITS_BOUNDED * counts[support[~is_free]].sum() * growth ** (_GROWTH_BOUNDED - 1)
        visits += _VISITS_FREE * free * growth**_GROWTH_FREE
        # Each free vector is a degree of freedom that the model uses.
        least = int(free * growth**_GROWTH_FREE) if 2 * free > len(sample) else free
        return replace(self, exact=self.rows * visits * self.value, least_centres=least)

    def refit(self, rows: float, centres: float) -> float:
        passes = _PASSES * rows * centres * (self.value + 0.25 * self.outputs)
        hessians = self.outputs * (HESSIAN_ROWS / 2 + 1 / 6) * centres**3 / 5
        return _ROUND_OVERHEAD + passes + hessians
