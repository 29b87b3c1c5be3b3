"""Telling copies of a row from rows that are equal by chance.

Oversampling, joins and repeated records make copies. They are one observation, and a model that is
scored on a copy of a training row is only asked to look it up. But where the columns have few
values, equal rows are independent draws, and new rows will equal them too. A weight of n
is n equal rows, so the same question decides what it means.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from apg_rs import _core
from apg_rs._base.inputs import dense, to_core
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._numerics.splitter import Splitter
from apg_rs._numerics.training_set import TrainingSet

#: Equal rows are draws if a new row has this chance to equal one, with independent columns,
MIN_OCCUPANCY = 0.8
#: or if this share of the rows equal one that has another target.
MIN_DISPUTED_SHARE = 0.5
#: Fewer different rows than this, or just one for each class, are all that there are.
MIN_CELLS = 10
#: A smaller share of copies cannot move a score, and is ignored.
MIN_COPY_SHARE = 0.01
#: With more different values, numbers that hardly repeat are continuous, and never equal by chance.
MAX_DISCRETE_VALUES = 50
#: From this many different rows, a factor that all their counts share is a number of copies.
MIN_ROWS_FOR_COMMON_FACTOR = 100
#: Rows have been summed up if this share of the different ones are written equally often.
MIN_AGGREGATED_SHARE = 0.8
#: A tally whose weights are no whole numbers is taken to have this many draws for an average row.
NOMINAL_COUNT = 100
#: Counts are expanded to about this many rows at most. Past that, each row stands for several.
MAX_EXPANDED_ROWS = 1 << 16
#: The rows that show how often a column's values are equal.
SAMPLE_ROWS = 2048


class Observations(NamedTuple):
    """The independent observations in a table: for each a row of the table, and its weight."""

    rows: Indices
    weights: Floats


@dataclass(frozen=True, eq=False)
class EqualRows:
    """A cell is the rows with equal columns. A record is those of a cell with the same target."""

    X: Rows
    targets: Floats | Indices
    weights: Floats
    cell_of: Indices
    #: For each column of `X`, the table's column that it encodes.
    owners: Indices | None = None

    @classmethod
    def find(
        cls,
        X: Rows,
        targets: Floats | Indices,
        weights: Floats,
        job: _core.Job,
        owners: Indices | None = None,
    ) -> Self:
        return cls(X, targets, weights, _core.label_equal_rows(job, to_core(X)), owners)

    def units(self) -> Indices | None:
        """For a `Splitter`: a number that copies share, or None if there are next to none."""
        if self._are_few(self.cell_of):
            return None
        if not self.are_draws:
            return self.cell_of
        are_copies = self._has_continuous_noise or _common_factor(self._repeats) > 1
        return self._record_of if are_copies and not self._are_few(self._record_of) else None

    def observations(self) -> Observations:
        """Copies are merged into one heavier row, and counts of draws are expanded into rows."""
        rows, is_unweighted = np.arange(len(self.weights)), (self.weights == 1).all()
        if is_unweighted and self.cell_of.max() + 1 == len(rows):
            return Observations(rows, self.weights)
        firsts, totals = _firsts(self._record_of), np.bincount(self._record_of, self.weights)
        if not self.are_draws or self._has_continuous_noise:
            return Observations(firsts, totals.astype(np.float64))
        if not is_unweighted and (counts := self._counts()) is not None:
            return _expanded(firsts, counts // _common_factor(counts), len(rows))
        if (factor := _common_factor(self._repeats)) == 1:
            return Observations(rows, self.weights)
        draws = self._repeats // factor
        return Observations(np.repeat(firsts, draws), np.repeat(totals / self._repeats, draws))

    def _counts(self) -> Indices | None:
        """How many draws each record's weights stand for, unless each row is one draw.

        Weights are counts only where the rows have been summed up, so that each record is written
        once, or as often as the others. Elsewhere they say how much a draw matters.
        """
        is_summed = np.mean(self._repeats == self._repeats.max()) >= MIN_AGGREGATED_SHARE
        # Among many cells of draws, some would have two targets.
        if not is_summed or not (self._is_disputed.any() or self._has_few_cells):
            return None
        totals = np.bincount(self._record_of, self.weights)
        if totals.sum() < 2**53 and not (totals % 1).any():
            return totals.astype(np.int64)
        # The cells' shares, of a sample whose size is not known.
        counts = np.round(totals / totals.mean() * NOMINAL_COUNT).astype(np.int64)
        return counts if self.is_tally else None

    @property
    def is_tally(self) -> bool:
        """Whether the rows are the cells of a contingency table, once for each target."""
        if self._are_few(self.cell_of):
            return False
        is_disputed = bool(self._is_disputed.mean() >= MIN_DISPUTED_SHARE)
        return is_disputed and self._are_few(self._record_of)

    @cached_property
    def are_draws(self) -> bool:
        """Whether equal rows are independent. The number of copies has no say in that."""
        disputed_share = np.average(self._is_disputed, weights=self.weights + 1e-300)
        if disputed_share >= MIN_DISPUTED_SHARE:
            return True
        if self._has_few_cells:
            return True
        occupancy = float(len(cells := _firsts(self.cell_of)))
        for values in self._columns(cells[:: len(cells) // SAMPLE_ROWS + 1]):
            if (occupancy := occupancy * _chance_of_equal(values)) < MIN_OCCUPANCY:
                return False
        return True

    @property
    def _has_few_cells(self) -> bool:
        cells = self.cell_of.max() + 1
        is_catalogue = self.targets.dtype.kind != "f" and cells == self.targets.max() + 1
        return bool(cells < MIN_CELLS or is_catalogue)

    def _columns(self, rows: Indices) -> Iterator[Floats]:
        """Each of the table's columns on these `rows`, with a column for each of its features."""
        X = self.X[rows]
        if sp.issparse(X):
            X = X.tocsc()
            fullest = np.argsort(-np.diff(X.indptr))[: np.count_nonzero(np.diff(X.indptr))]
            return (dense(X[:, [column]]) for column in fullest)
        owners = np.arange(X.shape[1]) if self.owners is None else self.owners
        return iter(np.split(X, np.flatnonzero(np.diff(owners)) + 1, axis=1))

    def _are_few(self, label_of: Indices) -> bool:
        """Whether next to no row repeats an earlier one's label."""
        return bool(label_of.max() + 1 > (1 - MIN_COPY_SHARE) * len(label_of))

    @cached_property
    def _record_of(self) -> Indices:
        pairs = np.column_stack([self.cell_of, self.targets]).astype(np.float64)
        return _core.label_equal_rows(_core.Job(1), pairs)

    @cached_property
    def _is_disputed(self) -> np.ndarray:
        """Whether each row's cell has more than one target."""
        return np.bincount(self.cell_of[_firsts(self._record_of)])[self.cell_of] > 1

    @cached_property
    def _has_continuous_noise(self) -> bool:
        """If so, equal targets in one cell are copies, however few the cells are."""
        targets = self.targets[_firsts(self._record_of)]
        is_continuous = len(np.unique(targets)) > max(MAX_DISCRETE_VALUES, len(targets) / 2)
        return is_continuous and bool(self._is_disputed.any())

    @cached_property
    def _repeats(self) -> Indices:
        """How many rows each record has."""
        return np.bincount(self._record_of)


def _common_factor(counts: Indices) -> int:
    return int(np.gcd.reduce(counts)) if len(counts) >= MIN_ROWS_FOR_COMMON_FACTOR else 1


def _expanded(rows: Indices, counts: Indices, least: int) -> Observations:
    """Each of `rows` as often as its count. That is not cut down to under `least` in all."""
    share = min(1.0, max(MAX_EXPANDED_ROWS, least) / counts.sum())
    pieces = np.ceil(counts * share).astype(np.int64)
    record = np.repeat(np.arange(len(counts)), pieces)
    return Observations(rows[record], counts[record] / pieces[record])


def splitter_for(rows: TrainingSet, job: _core.Job) -> Splitter | None:
    """For rows of which nothing is known but their values and their targets.

    None for a tally. Without one of its rows, a model would see only the cell's other targets. And
    without one of the draws that the row counts, the model would be all but the same.
    """
    strata = rows.codes if rows.classes else np.zeros(len(rows), np.intp)
    targets = strata if rows.task.targets is None else rows.task.targets
    equal = EqualRows.find(rows.X, targets, np.ones(len(rows)), job)
    return None if rows.classes and equal.is_tally else Splitter(strata, equal.units())


def row_keys(X: Rows) -> np.ndarray:
    """A hash of each row in float32."""
    return _core.row_keys(np.asarray(X, np.float32))


def _firsts(label_of: Indices) -> Indices:
    """The first row of each label, where labels are numbered in order of appearance."""
    highest = np.maximum.accumulate(label_of.astype(np.intp))
    return np.flatnonzero(np.diff(highest, prepend=-1))


def _chance_of_equal(values: Floats) -> float:
    """That two draws from one of the table's columns are equal."""
    label_of = _core.label_equal_rows(_core.Job(1), to_core(values))
    counts = np.bincount(label_of)
    is_continuous = len(counts) == len(values) > MAX_DISCRETE_VALUES and (values % 1).any()
    return 0.0 if is_continuous else float(np.square(counts / len(values)).sum())
