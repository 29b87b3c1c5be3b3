"""Choosing the granules' size, once: on held-out rows, small granules are tried against large ones.

Work is counted in CPU cycles and no clock is read, so the choice is the same under any load.
"""

import math
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from apg_rs._base.budget import TimeBudget
from apg_rs._base.moments import clip_outliers
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Indices
from apg_rs._local_svm.options import Options
from apg_rs._local_svm.training import LeafTrainer
from apg_rs._numerics.calibration import least_margins
from apg_rs._numerics.copies import splitter_for
from apg_rs._numerics.gain import Gain
from apg_rs._numerics.growth import Partition, grow, mixing_degree
from apg_rs._numerics.training_set import TrainingSet


class SizeTrial(NamedTuple):
    """What held-out rows showed."""

    #: A row for each granule tried, with three sums over all its rows, estimated from the held-out
    #: ones: the loss under large granules, the extra loss under small ones, and its variance.
    sums: Floats
    #: Each class's weight and rows, pure granules included. Without classes, all rows are of one.
    totals: Floats
    counts: Indices
    #: The cycles that an exact SVM takes for each pair of its rows.
    cycles: float
    status: Status = Status.CONVERGED

    @classmethod
    def pooled(cls, trials: list[Self]) -> Self:
        sums, totals, counts, cycles, statuses = zip(*trials, strict=True)
        totals, counts = np.sum(totals, axis=0), np.sum(counts, axis=0)
        return cls(np.vstack(sums), totals, counts, float(np.mean(cycles)), Status.worst(statuses))

    @property
    def tolerance(self) -> float:
        """By how much the mean loss may grow."""
        if len(self.totals) == 1:
            return float(Options.TOLERATED_ERROR * self.sums[:, 0].sum() / self.totals[0])
        rarest = min(
            totals[totals > 0].min() / totals.sum() for totals in (self.totals, self.counts)
        )
        return min(Options.TOLERATED_LABELS, Options.TOLERATED_RAREST * float(rarest))

    def gain(self) -> Gain:
        """By how much large granules lower the mean loss.

        The standard error takes the larger of the variances within and between granules.
        """
        gains, within = self.sums[:, 1], self.sums[:, 2].sum()
        between = len(gains) * gains.var(ddof=1) if len(gains) > 1 else 0.0
        total = float(self.totals.sum())
        error = math.sqrt(max(within, between)) / total
        return Gain(float(gains.sum()) / total, error, self.tolerance)


def trial_rows(rows: int) -> int:
    return int(
        np.clip(Options.TRIAL_ROWS, Options.MIN_TRIAL_SHARE * rows, Options.MAX_TRIAL_SHARE * rows)
    )


def try_sizes(
    rows: TrainingSet,
    large: Partition,
    count: int,
    trainer: LeafTrainer,
    rng: np.random.Generator,
    budget: TimeBudget,
) -> SizeTrial:
    """Train on about `count` rows of the `large` granules, as they are and split small."""
    nodes, granules = list(large.granules), list(large.granules.values())
    weights = np.array([rows.weights[granule.members].sum() for granule in granules])
    totals, counts = _by_class(rows, np.concatenate([granule.members for granule in granules]))
    sizes = np.array([len(granule.members) for granule in granules])
    # A granule that could not be split is the same at any size.
    is_mixed = (
        (mixing_degree(rows, granules) > 0) & (sizes <= Options.LARGE_SIZE) if sizes.all() else ()
    )
    if not len(mixed := rng.permutation(np.flatnonzero(is_mixed))):
        return SizeTrial(np.empty((0, 3)), totals, counts, 0.0)
    drawn = mixed[sizes[mixed].cumsum() - sizes[mixed] < count]
    large = large._replace(granules={nodes[i]: granules[i] for i in sorted(drawn)})
    small = grow(rows, large, Options.SMALL_SIZE, rng, budget.untimed())
    members = np.concatenate([granules[i].members for i in drawn])
    splitter = splitter_for(rows.take(members), budget.untimed())
    if splitter is None or (split := splitter.hold_out(Options.VALIDATION_FRACTION, rng)) is None:
        return SizeTrial(np.empty((0, 3)), totals, counts, 0.0)
    indices = split.test
    held_out, granule_of = members[indices], np.repeat(np.arange(len(drawn)), sizes[drawn])[indices]

    values, trained = trainer.predict_held_out(rows, small, held_out, budget.part(0.0, 0.4))
    other_values, other = trainer.predict_held_out(rows, large, held_out, budget.part(0.4, 1.0))
    tested = rows.take(held_out)
    shares = tested.capped_weights * (weights[mixed].sum() / tested.capped_weights.sum())
    small_losses, losses = shares * _losses(tested, np.array([values, other_values]))
    gains = small_losses - losses
    sums = np.array(
        [np.bincount(granule_of, terms) for terms in (losses, gains, gains**2)], float
    ).T
    if rows.classes:
        # Even if no label changed, the next held-out row's might have.
        sums[0, 2] += shares.mean() ** 2
    steps_per_row = trained.steps / sum(len(granule.rows) for granule in small.granules.values())
    cycles = steps_per_row * _share_in_pair(totals) * tested.cycles_per_value()
    return SizeTrial(sums, totals, counts, cycles, Status.worst([trained.status, other.status]))


def _by_class(rows: TrainingSet, members: Indices) -> tuple[Floats, Indices]:
    codes = rows.codes[members] if rows.classes else np.zeros(len(members), np.intp)
    totals = np.bincount(codes, rows.weights[members], rows.classes).astype(np.float64)
    return totals, np.bincount(codes, minlength=rows.classes)


def _share_in_pair(totals: Floats) -> float:
    """About what share of the rows a step concerns: those of its pair of classes."""
    return min(1.0, 2 * float(np.square(totals / totals.sum()).sum()))


def _losses(rows: TrainingSet, models: Floats) -> Floats:
    """For each model's values, the squared errors, or a smooth form of the wrong labels."""
    if rows.task.targets is not None:
        return np.square(clip_outliers(models[:, :, 0] - rows.task.targets, rows.task.epsilon))
    margins = np.array([least_margins(values, rows.codes, rows.classes) for values in models])
    return np.asarray(expit(-margins / Options.LABEL_SMOOTHING))


def choose_size(trial: SizeTrial, rows: int, max_cycles: float) -> int:
    """The smallest size that loses next to nothing, or `rows` for one granule.

    Each size gains about half as much as the one before, so the smallest loses twice the trial's
    gain. Unless that is sure to be tolerable, a larger size is taken as long as its fit is quick.
    A slow one is taken only for a loss that the trial has proven.
    """
    if trial.status is Status.OUT_OF_TIME:
        return Options.SMALL_SIZE
    gain = trial.gain()
    if 2 * gain.mean + 3 * gain.standard_error <= gain.worthwhile:
        return Options.SMALL_SIZE

    def cycles(size: int) -> float:
        return trial.cycles * rows * min(2 * size, rows)

    # Halos make a few granules no quicker than one.
    sizes = [size for size in Options.SIZES if 4 * size < rows]
    if len(sizes) < len(Options.SIZES) or cycles(rows) <= Options.QUICK_CYCLES:
        sizes.append(rows)
    sizes = [size for size in sizes if cycles(size) <= max_cycles] or [Options.SMALL_SIZE]
    loss = 2 * gain.at_least
    for size, larger in pairwise(sizes):
        if loss <= gain.worthwhile and cycles(larger) > Options.QUICK_CYCLES:
            return size
        loss /= 2
    return sizes[-1]
