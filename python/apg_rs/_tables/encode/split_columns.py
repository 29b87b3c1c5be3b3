"""Finding the column of groups and the column of time, by which rows are held out."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from apg_rs._base.types import Floats, Indices
from apg_rs._tables.cells import Cells, distinct, quoted
from apg_rs._tables.encode.columns import CategoryColumn, Column, DateColumn, NumberColumn
from apg_rs._tables.encode.dates import CLOCK, PERIODS
from apg_rs._tables.encode.frames import Columns
from apg_rs._tables.encode.inference import MAX_ONE_HOT, ColumnInference
from apg_rs._tables.encode.report import EncodingReport
from apg_rs._tables.notation import Notation

#: As a value of `split_by` or `time`: find the column.
AUTO = "auto"

_INDIVIDUAL = re.compile(
    r"(patient|subject|participant|respondent|person|customer|client|user|member|household"
    r"|student|employee|cust|buyer|shopper|subscriber|guest|visitor|borrower|applicant|donor"
    r"|player|driver|kunden?|cliente|paciente)[\W_]*(id|no|nb?r|num|number|nummer|code|key|name"
    r"|e-?mail)?|[pu]?id|e-?mail([\W_]*address)?|mrn|msisdn"
    r"|(account|acct|policy|card)[\W_]*(no|nb?r|num|number)",
    re.IGNORECASE,
)
_GROUP = re.compile(r"group[\W_]*(id|no|nb?r|num|number|code|key|name)?", re.IGNORECASE)
_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_]|account|order|session|visit|device)(id|uuid|guid|key)$|^id[\W_][^\W\d]"
    r"|^account([\W_]*name)?$)"
    r"|[a-z]I[dD]$"
)
#: The identifier of one of these is a category, of which new rows will have the same values.
_KIND = re.compile(
    r"categor|type|class|kind|status|level|brand|channel|segment|department|region|country"
    r"|(?<![a-z])city|(?-i:City)",
    re.IGNORECASE,
)
#: Dates that describe a row, and do not say when it happened.
_ATTRIBUTE_DATE = re.compile(
    r"birth|(?<![a-z])(born|dob)|bday|built|founded|expir|^last", re.IGNORECASE
)
_EVENT_DATE = re.compile(r"date|time|day|week|month|_at$", re.IGNORECASE)
_TIME_NAME = re.compile(r"(^|[\W_])(time(stamp)?|date|day|week|month|year|period)$", re.IGNORECASE)
_CALENDAR = re.compile(r"year|date|time(stamp)?|period", re.IGNORECASE)

#: With fewer values, a column such as `patient` is a category.
MIN_INDIVIDUALS = 10
#: Likewise for any other identifier, such as `region_id`.
MIN_IDENTIFIERS = 20
#: An identifier with this many rows for each value, beside a time, names series to forecast.
#: So does one that has a row at half of the times.
MIN_SERIES_ROWS = 30
MIN_EVENT_DATES = 10
#: A date that more rows lack is that of an event which only some have had.
MAX_UNDATED_SHARE = 0.1
#: This share of the dates may be out of order or far off.
STRAY_SHARE = 0.02
#: Dates in no order that span more years are dates of birth, or the like.
MAX_UNSORTED_YEARS = 50


class Structure(NamedTuple):
    """The columns that rows are held out by, and each row's group and time."""

    split_by: str | None = None
    time: str | None = None
    groups: Indices | None = None
    times: Floats | None = None

    @property
    def has_groups_or_time(self) -> bool:
        return bool(self.split_by or self.time)

    def take(self, rows: Indices) -> Self:
        groups = None if self.groups is None else self.groups[rows]
        times = None if self.times is None else self.times[rows]
        return self._replace(groups=groups, times=times)

    def held_out(self) -> str:
        """Which rows are held out."""
        split_by, time = (name and quoted([name]) for name in (self.split_by, self.time))
        how = f"the latest rows by {time}" if time else "rows at random"
        if split_by:
            how = f"{how}, of new groups of {split_by}" if time else f"whole groups of {split_by}"
        return how

    def in_words(self) -> str:
        """The same, and how to overrule that."""
        how, (split_by, time, *_) = self.held_out(), self
        if used := " or ".join(filter(None, [split_by and "`split_by`", time and "`time`"])):
            return f"{how}. To overrule that, set {used} to `None` or to another column."
        return f"{how}. If they come in groups or in time, set `split_by` or `time` to the column."

    def report(self) -> dict[str, Any]:
        return {"split": self.in_words(), "split_by": self.split_by, "time": self.time}


def group_numbers(cells: Cells, notation: Notation) -> Indices:
    """Each row's group. A row without one is a group by itself."""
    texts, codes = distinct(cells)
    is_missing = np.array(list(map(notation.is_missing, texts)), bool)[codes]
    codes = np.where(is_missing, len(texts) + np.arange(len(codes)), codes)
    return np.unique(codes, return_inverse=True)[1]


def group_keys(cells: Cells, row_keys: Any, notation: Notation) -> Any:
    """A hash of each row's group, which is the same in any file. A row without one has its own."""
    texts, codes = distinct(cells)
    is_missing = np.array(list(map(notation.is_missing, texts)), bool)[codes]
    keys = np.array([zlib.crc32(text.encode()) for text in texts], np.uint64)
    return np.where(is_missing, row_keys, keys[codes])


def may_split(name: str) -> bool:
    """Whether a column that is no feature is named like the groups or the time."""
    return _names_groups(name) or bool(_IDENTIFIER.search(name) or _EVENT_DATE.search(name))


def _names_groups(name: str) -> bool:
    return bool(_INDIVIDUAL.fullmatch(name) or _GROUP.fullmatch(name))


def find_groups(raw: Columns, names: Sequence[str], notation: Notation) -> dict[str, Indices]:
    """Those of `names` that are repeated identifiers, with each row's group."""
    found = {}
    for name in names:
        if not ((is_sure := _names_groups(name)) or _IDENTIFIER.search(name)):
            continue
        texts = [text for text in distinct(raw[name])[0] if not notation.is_missing(text)]
        least = MIN_INDIVIDUALS if is_sure else MIN_IDENTIFIERS
        if len(texts) < least or any((notation.number(text) or 0) % 1 for text in texts):
            continue
        if (groups := group_numbers(raw[name], notation)).max() + 1 < len(groups):
            found[name] = groups
    return found


def possible_splits(raw: Columns, columns: list[Column], structure: Structure) -> Iterator[str]:
    """Notices of columns that may be the groups or the time, though their names do not prove it."""
    for column in columns:
        name, rows = column.name, len(raw[column.name])
        if isinstance(column, CategoryColumn) and not structure.split_by:
            count = len(column.categories)
            if count > MAX_ONE_HOT and rows < MIN_SERIES_ROWS * count:
                yield (
                    f"Column {name!r} has {count:,} values of a few rows each. If new rows will "
                    "have new ones, as new customers do, the score is too good: set `split_by`."
                )
        elif isinstance(column, NumberColumn) and not structure.time and _CALENDAR.fullmatch(name):
            yield (
                f"Column {name!r} counts as a plain number. If new rows will be later ones, the "
                "score is too good: set `time`."
            )


def is_category(name: str, groups: Indices, times: Floats | None) -> bool:
    """Whether an identifier will recur in new rows, like a product type or a shop in a series."""
    if _names_groups(name):
        return False
    if times is None or _KIND.search(name):
        return bool(_KIND.search(name))
    moments = len(np.unique(times[~np.isnan(times)]))
    return bool(len(groups) / (groups.max() + 1) >= min(MIN_SERIES_ROWS, moments / 2))


def choose_groups(found: dict[str, Indices]) -> str | None:
    """The column with the most groups, preferring one that is named like an individual.

    If coarser columns hold each of its groups whole, and have small groups too, the coarsest wins.
    """
    order = sorted(found, key=lambda name: -found[name].max())
    if not (order := [name for name in order if _INDIVIDUAL.fullmatch(name)] or order):
        return None

    def holds_finest(name: str) -> bool:
        outer = np.zeros(found[order[0]].max() + 1, np.intp)
        outer[found[order[0]]] = found[name]
        is_small = len(found[name]) < MIN_SERIES_ROWS * (found[name].max() + 1)
        return bool(is_small and (outer[found[order[0]]] == found[name]).all())

    return next(filter(holds_finest, reversed(order)), order[0])


def is_time(name: str, cells: Cells, inference: ColumnInference) -> bool:
    """Whether a column that is given for the groups holds dates, or is named for a time."""
    column = time_column(name, cells, inference)
    return isinstance(column, DateColumn) or bool(column and _TIME_NAME.search(name))


def find_time(raw: Columns, columns: list[Column], notation: Notation) -> tuple[str, Floats] | None:
    """The column of event dates, and its values: one that the rows are sorted by, or the latest."""
    found = []
    for column in columns:
        if not isinstance(column, DateColumn) or _ATTRIBUTE_DATE.search(column.name):
            continue
        times = column.read(raw[column.name], notation, EncodingReport())[:, 0]
        known = times[~np.isnan(times)]
        if len(np.unique(known)) < MIN_EVENT_DATES:
            continue
        steps = np.diff(known)
        ends = np.quantile(known, [STRAY_SHARE, 1 - STRAY_SHARE], method="nearest")
        is_sorted = min(np.mean(steps > 0), np.mean(steps < 0)) <= STRAY_SHARE
        if (
            column.spelling != CLOCK
            and len(known) >= (1 - MAX_UNDATED_SHARE) * len(times)
            and (is_sorted or np.ptp(ends) <= MAX_UNSORTED_YEARS * PERIODS["year"])
        ):
            found.append(((is_sorted, np.median(known)), (column.name, times)))
    return max(found, key=lambda candidate: candidate[0])[1] if found else None


def time_column(
    name: str, cells: Cells, inference: ColumnInference
) -> DateColumn | NumberColumn | None:
    """The column as dates or else as numbers, if it is either."""
    if column := replace(inference, notices=[]).dates(name, cells):
        return column
    reading = inference.notation.read(cells)
    return None if reading.words else NumberColumn(name, format=reading.format)


def read_time(name: str, cells: Cells, inference: ColumnInference) -> Floats:
    """The values of a column that the user says is the time."""
    if (column := time_column(name, cells, inference)) is None:
        raise ValueError(
            f"`time` needs dates or numbers, and column {name!r} has "
            f"{quoted(inference.notation.read(cells).words, 3)}. Write dates like 2024-01-31."
        )
    times = column.read(cells, inference.notation, EncodingReport())[:, 0]
    if len(np.unique(times[~np.isnan(times)])) < 2:
        raise ValueError(f"`time` needs a column with at least two times, and {name!r} is not.")
    return np.asarray(times)
