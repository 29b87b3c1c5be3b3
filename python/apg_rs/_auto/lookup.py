"""Answering a row that is a copy of a training row, in a table where rows recur.

The search sees each row once, so that it does not learn only to look rows up. That is done here.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from apg_rs._auto.options import Options
from apg_rs._base.record import Record, Unsigned, Vector, require
from apg_rs._base.types import Floats, Singles
from apg_rs._numerics.copies import EqualRows, row_keys


def do_rows_recur(equal: EqualRows) -> bool:
    """Whether enough rows have copies, and those agree on the target, for a lookup to pay.

    Only repeated rows count. A weight does not show that a row's copies agree.
    """
    _, firsts, cell_of = np.unique(equal.cell_of, return_index=True, return_inverse=True)
    targets, repeats = equal.targets, len(cell_of) - len(firsts)
    if repeats < Options.MIN_RECURRING_SHARE * len(cell_of) or equal.are_draws:
        return False
    shares = np.unique(targets, return_counts=True)[1] / len(targets)
    differing_by_chance = repeats * (1 - np.square(shares).sum())
    differing = np.sum(targets != targets[firsts[cell_of]])
    return bool(Options.FEWER_CONFLICTS * differing <= differing_by_chance)


@dataclass(eq=False)
class Lookup(Record):
    """The target, or the class, of each training row, by its ascending key."""

    keys: Unsigned
    targets: Vector

    def check(self) -> None:
        require(0 < len(self.keys) == len(self.targets), "a known row lacks its target")

    @classmethod
    def of(cls, X: Singles, targets: Floats) -> Self:
        """Equal rows with different targets are left to the model."""
        keys, firsts, counts = np.unique(row_keys(X), return_index=True, return_counts=True)
        return cls(keys[counts == 1], targets[firsts[counts == 1]].astype(np.float64))

    def correct(self, X: Singles, estimates: Floats) -> None:
        """Move the estimates for copies of training rows nearly all the way to their targets."""
        keys = row_keys(X)
        indices = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        is_copy = self.keys[indices] == keys
        known = self.targets[indices[is_copy], None]
        known = known if estimates.shape[1] == 1 else 1.0 * (known == np.arange(estimates.shape[1]))
        estimates[is_copy] = known + (estimates[is_copy] - known) / Options.FEWER_CONFLICTS
