"""Choosing the granules' size, once: on held-out rows, small granules are tried against large ones.

Work is counted in CPU cycles and no clock is read, so the choice is the same under any load.
"""

import math
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from apg_rs._base.budget import TimeBudget
from apg_rs._base.calibration import least_margins
from apg_rs._base.types import Floats, Indices
from apg_rs._solvers.local.growth import Partition, grow, mixing_degree
from apg_rs._solvers.local.training import Trainer
from apg_rs._solvers.rows import InMemory

#: The sizes to choose from. The trial compares the first two.
SIZES = (1000, 4000, 16_000, 64_000)
SMALL, LARGE = SIZES[:2]
#: With so few rows a trial would have two granules at most, and could tell nothing.
FEW_ROWS = 20_000
#: The trial has this many rows, but from this share of all to that.
_TRIAL_ROWS, _LEAST_TRIAL_SHARE, _MOST_TRIAL_SHARE = 30_000, 1 / 16, 1 / 4
_HELD_OUT_SHARE = 0.25
#: What granules may lose: this share of the squared error; or this share of all labels, and for
#: the sake of rare classes at most this share of those outside the largest class.
_TOLERATED_ERROR, _TOLERATED_LABELS, _TOLERATED_MINORITY = 0.05, 0.0025, 0.02
#: A wrong label is smoothed over this share of the margin, so that it varies less between rows.
_SMOOTHING = 0.1
#: A fit of so many cycles, under a second, is too quick to take a risk for.
_QUICK_CYCLES = 4e9
#: A cautious speed, to tell what fits into `max_time`.
_CYCLES_PER_SECOND = 2e9


class Trial(NamedTuple):
    """What held-out rows showed."""

    #: A row for each granule: the loss under large granules, what small ones add to it, and the
    #: variance of that. Each is a sum over the rows that the granule's held-out ones stand for.
    sums: Floats
    #: Each class's weight, or the one of all rows. It includes pure granules, which lose nothing.
    totals: Floats
    #: The cycles that an exact SVM takes for each pair of its rows.
    cycles: float

    @classmethod
    def pooled(cls, trials: list[Self]) -> Self:
        sums, totals, cycles = zip(*trials, strict=True)
        return cls(np.vstack(sums), np.sum(totals, axis=0), float(np.mean(cycles)))

    @property
    def tolerance(self) -> float:
        """By how much the mean loss may grow."""
        shares = self.totals / self.totals.sum()
        if len(shares) == 1:
            return float(_TOLERATED_ERROR * self.sums[:, 0].sum() / self.totals[0])
        return min(_TOLERATED_LABELS, _TOLERATED_MINORITY * float(1 - shares.max()))

    def gain(self) -> tuple[float, float]:
        """By how much large granules lower the mean loss, and the standard error of that.

        Granules may differ by more than their rows' variance explains, and the larger counts.
        """
        gains, within = self.sums[:, 1], self.sums[:, 2].sum()
        between = len(gains) * gains.var(ddof=1) if len(gains) > 1 else 0.0
        total = float(self.totals.sum())
        return float(gains.sum()) / total, math.sqrt(max(within, between)) / total


def trial_rows(rows: int) -> int:
    return int(np.clip(_TRIAL_ROWS, _LEAST_TRIAL_SHARE * rows, _MOST_TRIAL_SHARE * rows))


def try_sizes(
    rows: InMemory,
    large: Partition,
    count: int,
    trainer: Trainer,
    rng: np.random.Generator,
    time: TimeBudget,
) -> Trial:
    """Train on about `count` rows of the `large` granules, as they are and split small."""
    nodes, granules = list(large.granules), list(large.granules.values())
    weights = np.array([rows.bounds[granule.members].sum() for granule in granules])
    totals = _class_totals(rows, np.concatenate([granule.members for granule in granules]))
    sizes = np.array([len(granule.members) for granule in granules])
    mixed = rng.permutation(np.flatnonzero(mixing_degree(rows, granules) if sizes.all() else ()))
    if not len(mixed):
        return Trial(np.empty((0, 3)), totals, 0.0)
    drawn = mixed[sizes[mixed].cumsum() - sizes[mixed] < count]
    large = large._replace(granules={nodes[at]: granules[at] for at in sorted(drawn)})
    small = grow(rows, large, SMALL, rng, time.untimed())
    members = np.concatenate([granules[at].members for at in drawn])
    places = rng.choice(len(members), math.ceil(_HELD_OUT_SHARE * len(members)), replace=False)
    held_out, granule_of = members[places], np.repeat(np.arange(len(drawn)), sizes[drawn])[places]

    values, trained = trainer.predict_held_out(rows, small, held_out, time.part(0.0, 0.4))
    other_values, _ = trainer.predict_held_out(rows, large, held_out, time.part(0.4, 1.0))
    tested = rows.take(held_out)
    shares = tested.bounds * (weights[mixed].sum() / tested.bounds.sum())
    losses = shares * _losses(tested, other_values)
    gains = shares * _losses(tested, values) - losses
    sums = np.array([np.bincount(granule_of, each) for each in (losses, gains, gains**2)], float).T
    steps_per_row = trained.steps / sum(len(granule.rows) for granule in small.granules.values())
    cycles = steps_per_row * _share_in_pair(totals) * tested.cycles_per_value()
    return Trial(sums, totals, cycles)


def _class_totals(rows: InMemory, members: Indices) -> Floats:
    return replace(rows, task=rows.task.take(members), bounds=rows.bounds[members]).class_totals()


def _share_in_pair(totals: Floats) -> float:
    """About what share of the rows a step concerns: those of its pair of classes."""
    return min(1.0, 2 * float(np.square(totals / totals.sum()).sum()))


def _losses(rows: InMemory, values: Floats) -> Floats:
    """The squared error, or a smooth form of the wrong label."""
    if rows.task.targets is not None:
        return np.square(values[:, 0] - rows.task.targets)
    return np.asarray(expit(-least_margins(values, rows.codes, rows.classes) / _SMOOTHING))


def choose_size(trial: Trial, rows: int, seconds: float) -> int:
    """The smallest size that loses next to nothing, or `rows` for one granule.

    Each size gains about half as much as the last did, so the smallest loses twice the gain.
    Doubt goes to the larger size while that is quick. Beyond, only a proven gain is paid for.
    """
    (gain, error), tolerance = trial.gain(), trial.tolerance
    if 2 * gain + 3 * error <= tolerance:
        return SMALL

    def cycles(size: int) -> float:
        return trial.cycles * rows * min(2 * size, rows)

    # Halos make a few granules no quicker than one.
    sizes = [size for size in SIZES if 4 * size < rows]
    if len(sizes) < len(SIZES) or cycles(rows) <= _QUICK_CYCLES:
        sizes.append(rows)
    sizes = [size for size in sizes if cycles(size) <= _CYCLES_PER_SECOND * seconds] or [SMALL]
    loss = 2 * (gain - 2 * error)
    for size, larger in pairwise(sizes):
        if loss <= tolerance and cycles(larger) > _QUICK_CYCLES:
            return size
        loss /= 2
    return sizes[-1]
