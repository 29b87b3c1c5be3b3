"""Telling where a graph's answers would lose to rounding."""

import numpy as np
from numpy.typing import DTypeLike

from apg_rs._base.types import Floats, Mask, Rows

#: Rounding matters from this share of a column's spread, and where it changes whole numbers.
_HARMFUL_SHARE = 1e-3
_HARMFUL_CHANGE = 1.0
_MAX_ROWS = 1000
#: To the usual squared length. There float64 leaves a vector's distances three digits.
_MAX_SQUARE_RATIO = 1e13


def typical(centres: Floats, spreads: Floats) -> Floats:
    """Made-up rows for columns that are known only by these."""
    return np.asarray(centres + np.sin(np.arange(1.0, 17.0))[:, None] * spreads)


def need_float64(rows: Rows) -> Mask:
    """The columns that float32 would round enough to change answers. Sparse rows have no offset."""
    if not isinstance(rows, np.ndarray) or rows.ndim != 2 or len(rows) < 2:
        return np.zeros(np.shape(rows)[-1], bool)
    rows = rows[:: len(rows) // _MAX_ROWS + 1].astype(np.float64)
    rows = np.where(np.isnan(rows), np.fmax.reduce(rows), rows)
    with np.errstate(over="ignore", invalid="ignore"):
        errors, spreads = np.abs(rows.astype(np.float32) - rows).max(axis=0), rows.std(axis=0)
        has_offset = np.abs(rows).min(axis=0) > spreads
    is_lost = (errors > _HARMFUL_SHARE * spreads) | (has_offset & (errors >= _HARMFUL_CHANGE))
    return np.asarray(is_lost & (spreads > 0))


def answers_type(centres: Floats, spreads: Floats) -> DTypeLike:
    """float32, unless it would round answers that lie within about `spreads` of these `centres`."""
    return np.float64 if need_float64(typical(centres, spreads)).any() else np.float32


def check_vectors(squares: Floats) -> None:
    """`squares` are their squared distances from their median."""
    if squares.any() and squares.max() > _MAX_SQUARE_RATIO * np.median(squares[squares > 0]):
        raise ValueError(
            "Some training rows lie millions of times as far out as most, and a graph's answers "
            "near those would be wrong. If such a value marks a gap, impute it before the fit."
        )
