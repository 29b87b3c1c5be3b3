"""The bins of each feature, whose widths make a warp."""

from typing import NamedTuple, Self

import numpy as np

from apg_rs._base.types import Floats, Indices, Mask, Singles
from apg_rs._gaussian_process.options import Options
from apg_rs._numerics.warp import Warp


class Features(NamedTuple):
    """Those of encoded rows that a kernel may use."""

    indices: Indices
    #: For each, whether its values only name categories, and the table's column that it is from.
    is_code: Mask
    owners: Indices

    def among(self, indices: Indices) -> Self:
        is_kept = np.isin(self.indices, indices)
        return type(self)(self.indices[is_kept], self.is_code[is_kept], self.owners[is_kept])


class Bins(NamedTuple):
    """The parts of a warp whose widths are learned: the bins of each number, then each mismatch."""

    numbers: Indices
    knots: list[Floats]
    categories: Indices
    #: For each part, its width at the start, its feature's index, and its column of the table.
    widths: Floats
    features: Indices
    owners: Indices

    @classmethod
    def of(cls, X: Singles, among: Indices, features: Features) -> Self:
        """By the rows `among`. Features with one value have none."""
        among = among[:: len(among) // Options.BINNING_ROWS + 1]
        numbers, knots, widths, categories, mismatches = [], [], [], [], []
        for i, column in enumerate(features.indices):
            values, counts = np.unique(X[among, column], return_counts=True)
            if len(values) < 2:
                continue
            repeats = 2 < len(values) <= len(among) / Options.MIN_ROWS_PER_VALUE
            if features.is_code[i] or repeats:
                categories.append(i)
                mismatches.append([1.0 if features.is_code[i] else Options.NUMBER_MISMATCH])
            if not features.is_code[i]:
                found = _knots(values.astype(np.float64), counts)
                numbers.append(i)
                knots.append(found[0])
                widths.append(found[1])
        sizes = [*map(len, widths), *map(len, mismatches)]
        return cls(
            features.indices[numbers],
            knots,
            features.indices[categories],
            np.concatenate([*widths, *mismatches, []]),
            np.repeat(np.arange(len(sizes)), sizes),
            np.repeat(
                np.unique(features.owners[numbers + categories], return_inverse=True)[1], sizes
            ),
        )

    @property
    def starts(self) -> Indices:
        """Each feature's first part."""
        return np.flatnonzero(np.diff(self.features, prepend=-1))

    def warp(self, widths: Floats) -> Warp:
        parts = np.split(widths, self.starts[1:])
        heights = [np.append(0.0, part.cumsum()) for part in parts[: len(self.numbers)]]
        mismatches = widths[len(widths) - len(self.categories) :]
        return Warp(self.numbers, self.knots, heights, self.categories, mismatches)


def _knots(values: Floats, counts: Indices) -> tuple[Floats, Floats]:
    """Some of the ascending `values`, about evenly apart in rank, and the bins' first widths."""
    kept = np.arange(len(values))
    if len(values) > Options.BINS + 1:
        # A frequent value takes one bin, and leaves the others to the rest.
        totals = np.minimum(counts, counts.sum() / Options.BINS).cumsum()
        inner = np.searchsorted(totals, np.linspace(0, totals[-1], Options.BINS + 1)[1:-1])
        kept = np.unique([0, *inner, len(values) - 1])
    by_rank = np.diff((counts.cumsum() - counts / 2)[kept]) / counts.sum()
    by_value = np.diff(values[kept]) / np.ptp(values) * by_rank.sum()
    return values[kept], by_rank + Options.VALUE_SHARE * (by_value - by_rank)
