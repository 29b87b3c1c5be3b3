"""Rows that are copies, as oversampling, joins and repeated records make them, and no new draws.

A row that is left out would be answered by its copy, so the search would learn only to look rows
up. So it sees each row once, and the looking up is done here. Where columns have few values, equal
rows are new draws, and stay.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from apg_rs._base.types import Floats, Indices, Singles

#: Copies matter from this share of the rows. Past the second, the table is taken for one of a few
#: things that are seen again and again.
_LEAST_SHARE, _MOST_SHARE = 0.02, 0.9
#: Copies are so many times more frequent than chance makes equal rows, and their targets differ so
#: many times more seldom.
_MORE_REPEATS, _FEWER_CONFLICTS = 10, 100
#: The rows that tell how often a column's values are equal, and that are hashed within the cache.
_SAMPLE = 2048


def originals(X: Singles, targets: Floats) -> Indices | None:
    """For each row, the one that it is a copy of, or itself. None unless there are many copies."""
    _, firsts, groups = np.unique(_keys(X), return_index=True, return_inverse=True)
    if not _LEAST_SHARE <= (repeats := len(X) - len(firsts)) / len(X) <= _MOST_SHARE:
        return None
    sample = X[firsts[:: len(firsts) // _SAMPLE + 1]]
    pairs_by_chance = len(X) ** 2 / 2 * np.prod([_chance_of_equal(each) for each in sample.T])
    differs = targets != targets[firsts[groups]]
    differing_by_chance = repeats * (1 - _chance_of_equal(targets))
    if (
        _MORE_REPEATS * pairs_by_chance > repeats
        or _FEWER_CONFLICTS * differs.sum() > differing_by_chance
    ):
        return None
    # Equal rows whose targets differ are new draws after all.
    return np.where(np.isin(groups, groups[differs]), np.arange(len(X)), firsts[groups])


@dataclass(eq=False)
class Lookup:
    """The target, or the class, of each training row, by its ascending key."""

    keys: np.ndarray
    targets: Floats

    @classmethod
    def of(cls, X: Singles, targets: Floats) -> Self:
        """Equal rows with different targets are left to the model."""
        keys, firsts, counts = np.unique(_keys(X), return_index=True, return_counts=True)
        return cls(keys[counts == 1], targets[firsts[counts == 1]].astype(np.float64))

    def correct(self, X: Singles, estimates: Floats) -> None:
        """Move the estimates for copies of training rows nearly all the way to their targets."""
        keys = _keys(X)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        is_copy = self.keys[places] == keys
        known = self.targets[places[is_copy], None]
        known = known if estimates.shape[1] == 1 else 1.0 * (known == np.arange(estimates.shape[1]))
        estimates[is_copy] = known + (estimates[is_copy] - known) / _FEWER_CONFLICTS


def _keys(X: Singles) -> np.ndarray:
    """A multiplicative hash of each row. Model files hold these, so it must not change."""
    keys = np.zeros(len(X), np.uint64)
    for start in range(0, len(X), _SAMPLE):
        own = keys[start : start + _SAMPLE]
        for bits in X[start : start + _SAMPLE].view(np.uint32).T:
            own ^= bits
            own *= np.uint64(0x9E3779B97F4A7C15)
            own ^= own >> np.uint64(29)
    return keys


def _chance_of_equal(values: np.ndarray) -> float:
    return float(np.square(np.unique(values, return_counts=True)[1] / len(values)).sum())
