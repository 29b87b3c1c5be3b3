"""The splitter, which draws every held-out row in the package.

A held-out score is true only if the held-out rows are as new to the model as later rows will be.
So copies and groups stay on one side, and a table with a time is scored on its latest rows. See
Roberts and others, "Cross-validation strategies for data with temporal, spatial, hierarchical, or
phylogenetic structure", Ecography 40(8), 2017.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.model_selection import check_cv

from apg_rs._base.types import Floats, Indices, Labels, Mask

#: The fold of a row that is never held out.
NO_FOLD = -1
#: With a time, all tests together take at most this share, and the earlier rows always train.
MAX_LATEST_SHARE = 0.5
#: Groups that last from the training rows into a test are held out in turn, in this many folds.
LASTING_GROUP_FOLDS = 3
#: Rows that are close in time vary together. This many stretches count as independent.
INDEPENDENT_STRETCHES = 64


class Split(NamedTuple):
    """The rows to train on, and those to score. Both ascend."""

    train: Indices
    test: Indices

    @classmethod
    def of(cls, is_train: Mask, is_test: Mask) -> Self:
        return cls(np.flatnonzero(is_train), np.flatnonzero(is_test))

    @classmethod
    def of_folds(cls, fold_of: Indices, count: int) -> list[Self]:
        """The first `count` folds that have rows, each against all other rows."""
        used = np.unique(fold_of[fold_of != NO_FOLD])[:count]
        return [cls.of(fold_of != fold, fold_of == fold) for fold in used]


@dataclass(frozen=True, eq=False)
class Splitter:
    """What is known of how the rows depend on one another."""

    #: Each row's class, or 0 where there are no classes. Folds get like shares of each.
    strata: Indices
    #: A number for each row. Rows with the same one are copies or a group, and stay together.
    units: Indices | None = None
    #: Each row's time, or NaN. A row without one is never among the latest.
    times: Floats | None = None

    def __len__(self) -> int:
        return len(self.strata)

    @property
    def is_independent(self) -> bool:
        """Whether any row is as new to the others as a later one would be."""
        return self.units is None and self.times is None

    def take(self, rows: Indices | slice) -> Self:
        units = None if self.units is None else self.units[rows]
        times = None if self.times is None else self.times[rows]
        return type(self)(self.strata[rows], units, times)

    def folds(self, count: int, rng: np.random.Generator, among: Mask | None = None) -> Indices:
        """Each row's fold, for cross-fitting. With a time, the folds are stretches of it.

        A unit that has all the rows of a class is in none, nor are rows that are not `among`.
        """
        if among is not None and not among.all():
            fold_of = np.full(len(self), NO_FOLD)
            fold_of[among] = self.take(np.flatnonzero(among)).folds(count, rng)
            return fold_of
        order, fold_of = self._shuffled_units(rng), np.empty(len(self._sizes), np.intp)
        if self.times is None:
            # Dealing from a random fold on, or the largest group would always be in the same one.
            start = 0 if self.units is None else rng.integers(count)
            order = order[np.lexsort((self._sizes[order], self._unit_strata[order]))]
            fold_of[order] = (start + np.arange(len(order))) % count
        else:
            order = order[np.argsort(self._unit_times[order], kind="stable")]
            fold_of[order] = _midpoints(self._sizes[order]) * count // len(self)
        fold_of[self._is_indispensable] = NO_FOLD
        return fold_of[self._unit_of]

    def splits(self, parts: int, count: int, rng: np.random.Generator) -> list[Split]:
        """Up to `count` splits, each of which tests another 1 / `parts` of the rows.

        With a time the tests are the latest stretches, and only earlier rows train for each.
        """
        if self.times is None:
            return Split.of_folds(self.folds(parts, rng), count)
        return self._latest(min(1 / parts, MAX_LATEST_SHARE / count), count, rng)

    def hold_out(self, share: float, rng: np.random.Generator) -> Split | None:
        """One split that tests about this share of each class, or of the latest rows.

        None if no row can be spared.
        """
        if int(share * len(self)) == 0:
            return None
        if self.times is not None:
            return next(iter(self._latest(share, 1, rng)), None)
        order, is_held = self._shuffled_units(rng), np.zeros(len(self._sizes), bool)
        order = order[~self._is_indispensable[order]]
        order = order[np.argsort(self._unit_strata[order], kind="stable")]
        for units in np.split(order, np.flatnonzero(np.diff(self._unit_strata[order])) + 1):
            wanted = int(share * self._sizes[units].sum())
            is_held[units[:-1]] = _midpoints(self._sizes[units[:-1]]) < wanted
        if not is_held.any() and self.units is not None:
            # Every group is far larger than its share.
            is_held[order[np.argsort(self._sizes[order], kind="stable")[:1]]] = True
        is_test = is_held[self._unit_of]
        return Split.of(~is_test, is_test) if is_test.any() else None

    def every(self, step: int) -> Split:
        """Tests every unit at this step, so a longer sample tests the same of these rows."""
        is_test = self._unit_of % step == step - 1
        return Split.of(~is_test, is_test)

    def as_in_scikit_learn(
        self, cv: Any, X: Any, y: Labels, groups: Any, *, by_class: bool
    ) -> list[Split]:
        """The splits of a user's `cv`. If that is a number, copies follow their first row."""
        rows, splitter = np.arange(len(self)), check_cv(cv, y, classifier=by_class)
        if self.units is None or not isinstance(cv, int | np.integer | None):
            return [Split(rows[train], rows[test]) for train, test in splitter.split(X, y, groups)]
        firsts = np.unique(self._unit_of, return_index=True)[1]
        tests = (np.isin(self._unit_of, test) for _, test in splitter.split(firsts, y[firsts]))
        return [Split.of(~is_test, is_test) for is_test in tests]

    def clusters(self) -> Indices:
        """A number for each row, such that rows with different ones are about independent."""
        if self.times is None:
            return self._unit_of
        ranks = np.searchsorted(np.sort(self._unit_times), self._unit_times)
        return np.asarray(ranks * INDEPENDENT_STRETCHES // len(ranks))[self._unit_of]

    def _latest(self, share: float, count: int, rng: np.random.Generator) -> list[Split]:
        """Forward validation. Rows of one moment stay on one side, and the latest test is first."""
        assert self.times is not None
        times = np.nan_to_num(self.times, nan=-np.inf)
        moments, sizes = np.unique(times[~np.isnan(self.times)], return_counts=True)
        if len(moments) < 2:
            return []
        later_shares = 1 - sizes.cumsum()[:-1] / sizes.sum()
        nearest = [np.abs(later_shares - share * i).argmin() for i in range(1, count + 1)]
        starts = np.unique(moments[1:][nearest])[::-1]
        turns, splits = self._shuffled_units(rng) % LASTING_GROUP_FOLDS, []
        for number, (start, end) in enumerate(zip(starts, [np.inf, *starts], strict=False)):
            is_train, is_test = times < start, (start <= times) & (times < end)
            lasting = np.flatnonzero(self._has_any(is_train) & self._has_any(is_test))
            lasting = lasting[np.argsort(turns[lasting], kind="stable")]
            is_held = np.zeros(len(self._sizes), bool)
            is_held[np.array_split(lasting, LASTING_GROUP_FOLDS)[number % LASTING_GROUP_FOLDS]] = 1
            is_train &= ~is_held[self._unit_of]
            is_test &= ~self._has_any(is_train)[self._unit_of]
            if is_train.any() and is_test.any():
                splits.append(Split.of(is_train, is_test))
        return splits

    def _shuffled_units(self, rng: np.random.Generator) -> Indices:
        return rng.permutation(len(self._sizes))

    def _has_any(self, rows: Mask) -> Mask:
        """For each unit, whether one of its rows is marked."""
        return np.bincount(self._unit_of[rows], minlength=len(self._sizes)) > 0

    @cached_property
    def _unit_of(self) -> Indices:
        """The units, numbered from 0 without a gap."""
        if self.units is None:
            return np.arange(len(self))
        return np.unique(self.units, return_inverse=True)[1]

    @cached_property
    def _sizes(self) -> Indices:
        return np.bincount(self._unit_of)

    @cached_property
    def _unit_strata(self) -> Indices:
        """Each unit's rarest class."""
        if self.units is None:
            return self.strata
        by_rarity = np.argsort(np.bincount(self.strata), kind="stable")
        rarest = np.full(len(self._sizes), len(by_rarity))
        np.minimum.at(rarest, self._unit_of, np.argsort(by_rarity)[self.strata])
        return np.asarray(by_rarity[rarest])

    @cached_property
    def _unit_times(self) -> Floats:
        """Each unit's last time, and −inf if it has none."""
        assert self.times is not None
        last = np.full(len(self._sizes), -np.inf)
        np.fmax.at(last, self._unit_of, self.times)
        return last

    @cached_property
    def _is_indispensable(self) -> Mask:
        """For each unit, whether some class has no row outside it."""
        some_unit = np.zeros(int(self.strata.max(initial=0)) + 1, np.intp)
        some_unit[self.strata] = self._unit_of
        is_elsewhere = self._unit_of != some_unit[self.strata]
        return self._has_any(np.bincount(self.strata, is_elsewhere)[self.strata] == 0)


@dataclass(frozen=True)
class SplitRule:
    """`Splitter.hold_out` for chunks of rows that lie apart, each of which decides for itself."""

    #: The share of the rows, or of the groups, to test.
    share: float
    #: With a time, where the latest rows begin.
    start: float | None

    TRAIN: ClassVar[int] = 1
    TEST: ClassVar[int] = 2

    @classmethod
    def of(cls, sample: Splitter, share: float, *, has_groups: bool) -> Self:
        if sample.times is None:
            return cls(share, None)
        start = float(np.nanquantile(sample.times, 1 - share, method="higher"))
        return cls(1 / LASTING_GROUP_FOLDS if has_groups else 0.0, start)

    def sides(
        self, strata: Indices, keys: Any, times: Floats, seed: int, rng: np.random.Generator
    ) -> Indices:
        """Each row's side, or 0 for neither. Rows with equal `keys` agree in every chunk."""
        if keys is None:
            is_test = np.zeros(len(strata), bool)
            if split := Splitter(strata).hold_out(self.share, rng):
                is_test[split.test] = True
        else:
            is_test = (keys ^ np.uint64(seed)) * np.uint64(0x9E3779B97F4A7C15) < self.share * 2**64
        is_train = ~is_test
        if self.start is not None:
            is_late = times >= self.start
            is_train, is_test = is_train & ~is_late, is_late & (is_test | (not self.share))
        return np.asarray(self.TRAIN * is_train + self.TEST * is_test, np.int8)


def _midpoints(sizes: Indices) -> Floats:
    """Of blocks of these sizes, laid end to end."""
    return np.asarray(sizes.cumsum() - sizes / 2)
