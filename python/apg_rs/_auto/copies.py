"""Rows that are copies, as oversampling and joins make them, and no new draws.

A row that is left out would be answered by its copy, so the search would learn to look rows up.
Where columns have few values, equal rows are new draws, and looking them up is right.
"""

import numpy as np

from apg_rs._base.types import Floats, Indices, Singles

#: Copies matter from this share of the rows. Past the second, the table is taken for one of a few
#: things that are seen again and again.
_LEAST_SHARE, _MOST_SHARE = 0.02, 0.9
#: Copies are so many times more frequent than chance makes equal rows, and their targets differ so
#: many times more seldom.
_MORE_REPEATS, _FEWER_CONFLICTS = 10, 100
#: The rows that tell how often a column's values are equal.
_SAMPLE = 2048


def originals(X: Singles, targets: Floats, rng: np.random.Generator) -> Indices | None:
    """For each row, the first with its columns and its target. None unless they are copies."""
    factors = rng.integers(2**62, size=X.shape[1] + 1, dtype=np.uint64) * 2 + 1
    keys = np.einsum("ij,j", X.view(np.uint32), factors[1:])
    _, distinct = np.unique(keys, return_index=True)
    if not _LEAST_SHARE <= (repeats := len(X) - len(distinct)) / len(X) <= _MOST_SHARE:
        return None
    sample = X[distinct[:: len(distinct) // _SAMPLE + 1]]
    pairs_by_chance = len(X) ** 2 / 2 * np.prod([_chance_of_equal(each) for each in sample.T])
    codes = np.unique(targets, return_inverse=True)[1].astype(np.uint64)
    _, firsts, places = np.unique(keys + factors[0] * codes, return_index=True, return_inverse=True)
    conflicts, by_chance = len(firsts) - len(distinct), repeats * (1 - _chance_of_equal(codes))
    if _MORE_REPEATS * pairs_by_chance > repeats or _FEWER_CONFLICTS * conflicts > by_chance:
        return None
    return np.asarray(firsts[places])


def _chance_of_equal(values: np.ndarray) -> float:
    return float(np.square(np.unique(values, return_counts=True)[1] / len(values)).sum())
