"""Priority sampling: Duffield, Lund and Thorup, JACM 54(6), 2007.

A row's priority is its weight over a uniform number, and a sample is the rows of highest priority.
So smaller samples are the first rows of larger ones, and chunks of rows can be ranked apart.
"""

from typing import Any

import numpy as np

from apg_rs._base.types import Floats, Indices


def class_boosts(totals: Floats) -> Floats:
    """For each class, a factor on its rows' weights, which sum to `totals`, for drawing samples.

    Rows are drawn in proportion to their weights, but half of a sample is shared evenly among the
    classes, so that none is lost.
    """
    shares = totals / totals.sum()
    evened = np.divide(
        1 / np.count_nonzero(shares), shares, np.zeros_like(shares), where=shares > 0
    )
    # The last bits depend on how the rows are chunked, and the samples must not.
    digits, exponents = np.frexp((1 + evened) / totals.sum())
    return np.asarray(np.ldexp(np.round(digits, 6), exponents))


def priorities(weights: Floats, rng: np.random.Generator) -> Floats:
    """This takes one step of `rng` for each row."""
    return weights / (1 - rng.random(len(weights)))


def highest_priorities(
    priorities: Floats, weights: Floats, size: int, floor: float = 0.0
) -> tuple[Indices, Floats]:
    """The `size` rows of highest priority, in order, and how many rows each stands for.

    Rows whose priority is below `floor` have been left out already.
    """
    threshold = np.partition(priorities, -size - 1)[-size - 1] if size < len(priorities) else floor
    rows = np.flatnonzero(priorities > threshold)
    rows = rows[np.argsort(-priorities[rows])]
    return rows, np.maximum(1.0, threshold / weights[rows])


def weight_cap(weights: Floats, size: float) -> float:
    """The level that is one part in `size` of the weights' sum, once they are capped at it."""
    level, capped = weights.sum() / size, 0
    while capped < (capped := int(np.count_nonzero(weights >= level))) < size:
        level = weights[weights < level].sum() / (size - capped) or level
    return float(level)


def even_quantiles(values: Any, weights: Floats, count: int) -> Any:
    """`count` ascending values, among which each appears in proportion to its weight."""
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    wanted = (np.arange(count) + 0.5) * (totals[-1] / count)
    return values[order[np.searchsorted(totals, wanted)]]
