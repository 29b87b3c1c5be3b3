"""Answering a row that is a copy of a training row, in a table where rows recur.

The search sees each row once, so that it does not learn only to look rows up. That is done here.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from apg_rs._base.types import Floats, Singles
from apg_rs._solvers.copies import EqualRows, row_keys

#: Rows recur if this share of them repeat an earlier one,
_LEAST_SHARE = 0.02
#: and their targets differ this many times more seldom than those of other rows.
_FEWER_CONFLICTS = 100


def do_rows_recur(equal: EqualRows) -> bool:
    """Only the rows as written count. A weight does not show that a row's copies agree."""
    _, firsts, cell_of = np.unique(equal.cell_of, return_index=True, return_inverse=True)
    targets, repeats = equal.targets, len(cell_of) - len(firsts)
    if repeats < _LEAST_SHARE * len(cell_of) or equal.are_draws:
        return False
    shares = np.unique(targets, return_counts=True)[1] / len(targets)
    differing_by_chance = repeats * (1 - np.square(shares).sum())
    return bool(
        _FEWER_CONFLICTS * np.sum(targets != targets[firsts[cell_of]]) <= differing_by_chance
    )


@dataclass(eq=False)
class Lookup:
    """The target, or the class, of each training row, by its ascending key."""

    keys: np.ndarray
    targets: Floats

    @classmethod
    def of(cls, X: Singles, targets: Floats) -> Self:
        """Equal rows with different targets are left to the model."""
        keys, firsts, counts = np.unique(row_keys(X), return_index=True, return_counts=True)
        return cls(keys[counts == 1], targets[firsts[counts == 1]].astype(np.float64))

    def correct(self, X: Singles, estimates: Floats) -> None:
        """Move the estimates for copies of training rows nearly all the way to their targets."""
        keys = row_keys(X)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        is_copy = self.keys[places] == keys
        known = self.targets[places[is_copy], None]
        known = known if estimates.shape[1] == 1 else 1.0 * (known == np.arange(estimates.shape[1]))
        estimates[is_copy] = known + (estimates[is_copy] - known) / _FEWER_CONFLICTS
