"""Rows that are no observations: wild targets, and totals at the foot of a table."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from apg_rs._base.types import Floats, Mask
from apg_rs._tables.cells import Cells, distinct
from apg_rs._tables.encode.frames import Columns, count_rows
from apg_rs._tables.notation import Notation

#: With fewer different ordinary targets, nothing shows what is ordinary.
MIN_ORDINARY_VALUES = 20
#: A slip, or typing error, lies this many times the ordinary targets' range past them,
SLIP_GAP = 10.0
#: and is in at most this many rows, or this share of them.
MAX_SLIPS = 3
MAX_SLIP_SHARE = 0.001
#: Past this ratio of that range to the interquartile range, a tail is heavy and may hold anything.
HEAVY_TAIL_RANGE = 20.0
#: A code such as 9999 lies this many ranges past them.
CODE_GAP = 2.0
#: A value in more of the rows is more likely a real outcome, such as a lost stake.
MAX_CODE_SHARE = 0.05
#: At each end, this many different values are looked at.
MAX_WILD_VALUES = 8
#: A table's foot has at most this many rows of totals.
MAX_FOOT_ROWS = 3
#: With fewer rows above it, a row may be their sum by chance.
MIN_SUMMED_ROWS = 5
#: A mean that was rounded is off by at most this many standard deviations.
MEAN_TOLERANCE = 0.02

_NINES = re.compile(r"-?9{3,}(\.0|\.9+)?")
_SUMMARY = re.compile(
    r"((grand|overall|sub)\W?)?(totals?|totale|totaal|sum|summe|gesamt|average|mean)\W?",
    re.IGNORECASE,
)


def wild_values(targets: Floats) -> list[float]:
    """Codes for "not measured", and slips, which lie apart from all other targets.

    A heavy tail, such as that of claims, thins out by degrees and is kept.
    """
    values, counts = np.unique(targets[np.isfinite(targets)], return_counts=True)
    ends = range(min(MAX_WILD_VALUES, (len(values) - MIN_ORDINARY_VALUES) // 2) + 1)
    cuts = sorted(((low, high) for low in ends for high in ends), key=sum, reverse=True)
    total = counts.sum()
    most_slips = max(MAX_SLIPS, MAX_SLIP_SHARE * total)
    with np.errstate(over="ignore"):
        for low, high in cuts[:-1]:
            ordinary = values[low : len(values) - high]
            outer = [*range(low), *range(len(values) - high, len(values))]
            slips = [i for i in outer if not _is_code(values[i], counts[i], total, ordinary)]
            if counts[slips].sum() <= most_slips and all(
                _is_slip(values[s], ordinary) for s in slips
            ):
                return list(values[outer].tolist())
    return []


def _gap(value: float, ordinary: Floats) -> float:
    """How far `value` lies outside the ascending `ordinary` values, in units of their range."""
    return float(max(ordinary[0] - value, value - ordinary[-1]) / (ordinary[-1] - ordinary[0]))


def _interquartile_range(ordinary: Floats) -> float:
    return float(ordinary[3 * len(ordinary) // 4] - ordinary[len(ordinary) // 4])


def _is_code(value: float, count: int, total: int, ordinary: Floats) -> bool:
    """All nines, or a repeated negative whole number, that lies well apart."""
    is_nines = bool(_NINES.fullmatch(str(float(value))))
    if not (is_nines or (value < 0 and value.is_integer() and count > 1)):
        return False
    if count > MAX_CODE_SHARE * total and not (is_nines and value < 0):
        return _gap(value, ordinary) > SLIP_GAP
    is_only_negative = value < 0 <= ordinary[0] and ordinary[0] - value > _interquartile_range(
        ordinary
    )
    return bool(is_only_negative or _gap(value, ordinary) > CODE_GAP)


def _is_slip(value: float, ordinary: Floats) -> bool:
    is_heavy = ordinary[-1] - ordinary[0] > HEAVY_TAIL_RANGE * _interquartile_range(ordinary)
    return bool(not is_heavy and _gap(value, ordinary) > SLIP_GAP)


def wild_notice(values: list[float], is_wild: Mask) -> str:
    rows = np.flatnonzero(is_wild) + 1
    listed = ", ".join(f"{row:,}" for row in rows[:5])
    listed += f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
    found = " or ".join(f"{value:g}" for value in values)
    return (
        f"Left out row{'s' * (len(rows) > 1)} {listed}, whose target of {found} lies apart from "
        "all others, like a code or a slip."
    )


def names_summary(cell: object) -> bool:
    return isinstance(cell, str) and bool(_SUMMARY.fullmatch(cell.strip()))


def count_totals(columns: Iterable[Cells]) -> int:
    """How many rows at the foot sum up the others."""
    columns = list(columns)
    rows = len(columns[0]) if columns else 0
    if any(names_summary(cell) for cells in columns for cell in cells[-MAX_FOOT_ROWS:]):
        # Money may be text.
        columns += [Notation().read(cells).values for cells in columns if cells.dtype == object]
    for count in range(min(MAX_FOOT_ROWS, rows - MIN_SUMMED_ROWS), 0, -1):
        body = [cells[:-count] for cells in columns]
        if all(_sums_up([cells[row] for cells in columns], body) for row in range(-count, 0)):
            return count
    return 0


def without_totals(raw: Columns, notices: list[str]) -> tuple[Columns, int]:
    """Also returns how many rows are left."""
    kept = count_rows(raw) - (count := count_totals(raw.values()))
    if count:
        notices.append(totals_notice(count))
    return {name: cells[:kept] for name, cells in raw.items()}, kept


def totals_notice(count: int) -> str:
    return f"Left out the last {'row' if count == 1 else f'{count} rows'}, of totals."


def _sums_up(row: list[Any], body: list[Cells]) -> bool:
    """Whether its numbers are sums, or it has a new word such as Total and numbers that suit it."""
    pairs = list(zip(row, body, strict=True))
    numbers = [(cell, above[np.isfinite(above)]) for cell, above in pairs if _has_numbers(above)]
    with np.errstate(over="ignore", invalid="ignore"):
        if any(
            names_summary(cell) and cell.strip() not in distinct(above)[0] for cell, above in pairs
        ):
            return 2 * sum(_could_sum_up(*pair) for pair in numbers) >= max(len(numbers), 1)
        given = [(cell, above) for cell, above in numbers if not np.isnan(cell)]
        are_sums = all(_is_sum(*pair) for pair in given)
    filled = [above for _, above in given if np.count_nonzero(above) > MIN_SUMMED_ROWS]
    return are_sums and len(filled) > 1


def _has_numbers(cells: Cells) -> bool:
    return cells.dtype.kind == "f" and cells.ndim == 1 and bool(np.isfinite(cells).any())


def _is_sum(cell: float, above: Floats) -> bool:
    return bool(np.isclose(above.sum(), cell, rtol=1e-3, atol=0))


def _could_sum_up(cell: float, above: Floats) -> bool:
    """A gap, a sum or a mean. Past the range it may be the sum of more rows than those `above`."""
    is_mean = abs(cell - above.mean()) <= MEAN_TOLERANCE * above.std()
    return bool(is_mean or _is_sum(cell, above) or not above.min() <= cell <= above.max())
