"""When the exact solver is the cheaper way to the same accuracy.

Work is counted in CPU cycles, from the shape of the data and a small pilot fit. No clock is read,
so the choice, and with it the model, is the same under any load and on any number of threads.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from apg_rs._base.kernels import Kernel
from apg_rs._core import Job
from apg_rs._granular.samples import ROWS_PER_CENTRE
from apg_rs._solvers.goals import MAX_PAIRED_CLASSES, Goal
from apg_rs._solvers.nystrom import HESSIAN_ROWS
from apg_rs._solvers.rows import Sampler
from apg_rs._solvers.smo import Limits, Problem

#: The exact solver takes a fraction of a second on so few rows, and no granule can save time.
FEW_ROWS = 10_000
#: More rows, or more cycles than about half an hour of two cores, are never handed over.
MAX_ROWS, _MAX_CYCLES = 2_000_000, 1e13
#: Where under this share of the support vectors is free, the rest being noise, granules come close
#: and the exact solver is slowest. The limit is then about a minute.
_NOISY_FREE_SHARE, _MAX_NOISY_CYCLES = 0.25, 5e11
#: Granules that would take more than this share of the exact solver's work are not worth it.
_WORTHWHILE_SHARE = 0.5
#: Past these cycles, a few seconds, the exact solver's estimate runs low by about this factor.
_LONG_CYCLES, _LONG_FACTOR = 5e10, 3
#: Needing this many times the most centres, granules would fall a point or more short.
_HOPELESS = 4
#: A cautious speed, to tell whether the exact solver fits into `max_time`.
_CYCLES_PER_SECOND = 2e9

#: The pilot's share of the rows, and the most that it gets.
_PILOT_SHARE, _PILOT_MAX_ROWS = 1 / 24, 4096
#: Its steps for each row. Unscaled data would take for ever, and needs no precise estimate.
_PILOT_STEPS = 50
#: How often the exact solver visits each row for a support vector at its bound, and for a free one.
_VISITS_BOUNDED, _VISITS_FREE = 2.0, 12.0
#: How the numbers of both kinds grow with the rows: noise almost in proportion, the boundary less.
_GROWTH_BOUNDED, _GROWTH_FREE = 0.8, 0.6
#: The typical passes of one Nyström fit, and the cycles that it takes whatever its size.
_PASSES, _NYSTROM_OVERHEAD = 10, 8e7


@dataclass(frozen=True)
class Forecast:
    """The work that each way would take."""

    rows: int
    outputs: int
    #: The cycles for one kernel value, and for the exact solver.
    value: float
    exact: float
    #: Fewer centres than this cannot match the exact model.
    least_centres: float
    #: The most cycles that may be handed over.
    allowance: float

    @classmethod
    def from_pilot(cls, goal: Goal, kernel: Kernel, rows: int, draw: Sampler, job: Job) -> Self:
        """Judge by the support vectors that the exact solver finds in a sample."""
        sample, counts = draw(min(int(_PILOT_SHARE * rows), _PILOT_MAX_ROWS))
        sample = sample.scaled(counts / counts.mean())
        steps = _PILOT_STEPS * len(sample)
        pilot = Problem(sample.X, kernel, sample.task, sample.bounds, Limits(0.05, steps))
        support, coefficients = pilot.solve(job).multipliers
        is_free = np.abs(coefficients).max(axis=0) < sample.bounds[support]
        free, growth = int(is_free.sum()), rows / len(sample)
        all_bounded = counts[support[~is_free]].sum() * growth ** (_GROWTH_BOUNDED - 1)
        all_free = free * growth**_GROWTH_FREE
        value = sample.cycles_per_value()
        exact = rows * value * (_VISITS_BOUNDED * all_bounded + _VISITS_FREE * all_free)
        exact *= _LONG_FACTOR if exact > _LONG_CYCLES else 1

        # Each free vector is a degree of freedom that the model uses.
        least_centres = all_free if 2 * free > len(sample) else free
        if sample.classes > MAX_PAIRED_CLASSES:
            # One class against the rest may never match the pairs, however many centres it has.
            least_centres = math.inf
        allowance = _MAX_NOISY_CYCLES if free < _NOISY_FREE_SHARE * len(support) else _MAX_CYCLES
        return cls(rows, len(goal.signs), value, exact, least_centres, allowance)

    def favours_exact(self, centres: float, limit: int, seconds: float) -> bool:
        """Whether to hand over with `seconds` left, if granules need `centres` and get `limit`."""
        if self.exact > min(self.allowance, _CYCLES_PER_SECOND * seconds):
            return False
        if centres > _HOPELESS * limit:
            return True
        centres = min(centres, limit)
        # The rounds before the last add up to about half of it.
        rounds = 1.5 * self._nystrom(min(self.rows, ROWS_PER_CENTRE * centres), centres)
        return _WORTHWHILE_SHARE * self.exact < rounds + self._nystrom(self.rows, centres)

    def _nystrom(self, rows: float, centres: float) -> float:
        passes = _PASSES * rows * centres * (self.value + 0.25 * self.outputs)
        hessians = self.outputs * (HESSIAN_ROWS / 2 + 1 / 6) * centres**3 / 5
        return _NYSTROM_OVERHEAD + passes + hessians
