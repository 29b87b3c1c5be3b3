"""The kinds of column. Each reads its cells as values, and spreads those into features.

`spread` and `rescale` are traced for ONNX, so they keep to the functions that `Tensor` has.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from apg_rs._base.record import Matrix, Record, require
from apg_rs._base.slices import row_slices
from apg_rs._base.types import Floats, Indices
from apg_rs._tables.cells import Cells, Vocabulary, distinct, quoted, text_of
from apg_rs._tables.encode import dates
from apg_rs._tables.encode.dates import PERIODS
from apg_rs._tables.encode.report import EncodingReport
from apg_rs._tables.encode.terms import Bags, Terms, tokenise
from apg_rs._tables.encode.text import DIRECTIONS
from apg_rs._tables.notation import MISSING, Notation, numeric_markers, without
from apg_rs._tables.numbers import NumberFormat, amount_in

#: A logarithm past this shrinks once more, so that even 1e300 is only 26 units out.
_LARGE_LOG = 5.0
#: The seconds by which summer time differs.
SEASON_SHIFT = 3600
#: The days for which a spelling is sought one by one.
_MAX_ODD_DAYS = 200
_DOCUMENTS_AT_ONCE = 1 << 14


def rescale(x: Any, fill: Any, low: Any, high: Any, unit: Any, centre: Any, scale: Any) -> Any:
    """Standardises x, after its tails past `low` and `high` have shrunk to logarithms of `unit`."""
    x = np.where(np.isnan(x), fill, x)
    within = np.minimum(np.maximum(x, low), high)
    logs = np.log(1.0 + np.minimum(np.abs(x - within) / unit, 1e300))
    tails = _LARGE_LOG * np.log(1.0 + logs / _LARGE_LOG)
    return (within + np.sign(x - within) * unit * tails - centre) / scale


@dataclass
class NumberColumn(Record):
    """A number to `rescale`, and features of 0 or 1 for a gap and for each word, if it has any."""

    name: str
    fill: float = math.nan
    centre: float = 0.0
    scale: float = 1.0
    low: float = -math.inf
    high: float = math.inf
    unit: float = 1.0
    marks_missing: bool = False
    #: None where the training rows were not seen as cells.
    format: NumberFormat | None = None
    #: The words among the numbers, such as "3+" or "none".
    words: list[str] = field(default_factory=list)
    #: The numbers, such as -999, that count as missing.
    codes: list[float] = field(default_factory=list)

    @property
    def numbers(self) -> list["NumberColumn"]:
        """How to rescale each of a column's first features."""
        return [self]

    @property
    def scaling(self) -> tuple[float, ...]:
        return self.fill, self.low, self.high, self.unit, self.centre, self.scale

    @property
    def features(self) -> list[str]:
        marks = ["missing"] * self.marks_missing + self.words
        return [self.name, *(f"{self.name}_{mark}" for mark in marks)]

    def restored(self, scaled: Floats) -> Floats:
        """The numbers that `rescale` makes these of."""
        shrunk = scaled * self.scale + self.centre
        past = shrunk - (within := shrunk.clip(self.low, self.high))
        logs = _LARGE_LOG * np.expm1(np.abs(past) / self.unit / _LARGE_LOG)
        return np.asarray(within + np.sign(past) * self.unit * np.expm1(logs))

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.words)

    def read(self, cells: Cells, notation: Notation, report: EncodingReport) -> Floats:
        """Each row's number and, if the column has words, the index of its word or -1."""
        is_open = self.format is None and cells.dtype.kind == "m"
        reading = notation.read(cells, None if is_open else self.format or NumberFormat())
        values = without(reading.values, self.codes)
        if not (self.words or reading.words):
            return np.asarray(values[:, None])
        if notation.is_strict and not self.words:
            raise reading.refusal(self.name, report.rows)
        found = np.array([*map(self._vocabulary.find, reading.words), -1])
        report.add_unseen(self.name, reading.words, found[:-1] < 0, reading.word_of)
        bounds = np.array([*map(self._bound, reading.words), np.nan])
        # A known word has a feature of its own, and so is no gap.
        bounds[np.isnan(bounds) & (found >= 0)] = self.fill
        values = np.where(reading.word_of < 0, values, bounds[reading.word_of])
        indices = found[reading.word_of]
        return np.column_stack([values, indices] if self.words else [values])

    def of_plain(self, cell: Any, notation: Notation) -> list[float] | None:
        """One cell's features, before `rescale`, or None unless it is a plain number."""
        is_plain = type(cell) in (float, int) and abs(cell) < 2**53 and self._takes_plain_numbers
        if not is_plain or cell in self.codes or cell in numeric_markers(notation.missing):
            return None
        return [cell] + [0.0] * (self.marks_missing + len(self.words))

    @cached_property
    def _takes_plain_numbers(self) -> bool:
        return not self.format or self.format.takes("")

    def _bound(self, word: str) -> float:
        """The number in a word such as ">20" or "3+", or else NaN."""
        amount = amount_in(word.strip("<>=≤≥~+ "))
        if not (amount and self.format and self.format.takes(amount.unit)):
            return math.nan
        value = amount.value(bool(self.format.decimal_comma))
        return value if math.isfinite(value) else math.nan

    def spread(self, values: Any) -> list[Any]:
        words = [values[:, 1:] == np.arange(len(self.words))] if self.words else []
        values = values[:, :1] if self.words else values
        marks = [np.isnan(values).astype(np.float64)] if self.marks_missing else []
        return [values, *marks, *words]


@dataclass
class CategoryColumn(Record):
    """A feature of 0 or 1 for each category, or else its `means`. "" stands for a missing value."""

    name: str
    categories: list[str]
    #: Each category's target encoding, and in a last row that of an unseen one.
    means: Matrix | None = None
    numbers: ClassVar[list[NumberColumn]] = []

    def check(self) -> None:
        fits = self.means is None or len(self.means) == len(self.categories) + 1
        require(fits, "the target encoding does not fit the categories")

    @property
    def features(self) -> list[str]:
        if self.means is None:
            return [f"{self.name}_{category or 'missing'}" for category in self.categories]
        return [f"{self.name}_target{i}" for i in range(self.means.shape[1])]

    @cached_property
    def table(self) -> Floats:
        count = len(self.categories)
        return np.eye(count + 1, count) if self.means is None else self.means

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.categories)

    @cached_property
    def _marks(self) -> set[str]:
        """The marks of a missing value that are categories here, as NA is for Namibia."""
        return set(MISSING).intersection(self.categories)

    def of_plain(self, cell: Any, notation: Notation) -> list[float] | None:
        """One cell's features, or None unless it is a known category."""
        if not isinstance(cell, str) or notation.is_missing(text := text_of(cell)):
            return None
        return None if (index := self.find(text)) < 0 else list(self.table[index].tolist())

    def find(self, text: str) -> int:
        """Its category's index, or -1."""
        return self._vocabulary.find(text)

    def read(self, cells: Cells, notation: Notation, report: EncodingReport) -> Indices:
        texts, codes = distinct(cells)
        texts = [
            "" if notation.is_missing(text) and text not in self._marks else text for text in texts
        ]
        found = np.array(list(map(self.find, texts)), np.intp)
        report.add_unseen(self.name, texts, found < 0, codes)
        return found[codes]

    def spread(self, indices: Any) -> list[Any]:
        return [self.table.take(indices, axis=0)]


@dataclass
class GroupColumn(Record):
    """One feature that only tells the training rows' groups apart. New rows need not have it."""

    name: str
    groups: list[str]
    numbers: ClassVar[list[NumberColumn]] = []

    @property
    def features(self) -> list[str]:
        return [self.name]

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.groups)

    def read(self, cells: Cells, notation: Notation, report: EncodingReport) -> Indices:
        texts, codes = distinct(cells)
        return np.array(list(map(self._vocabulary.find, texts)), np.intp)[codes]

    def spread(self, indices: Any) -> list[Any]:
        """Evenly from about -1 to 1. A new group lies between two known ones."""
        count = len(self.groups)
        return [np.where(indices < 0, count // 2 - 0.5, indices)[:, None] * (2 / max(count, 1)) - 1]


@dataclass
class DateColumn(Record):
    """The seconds as a trend, and a sine and a cosine for each of some `PERIODS`."""

    name: str
    spelling: str
    trend: NumberColumn = field(default_factory=lambda: NumberColumn(""))
    cycles: list[str] = field(default_factory=list)
    #: The latest that a year of two digits may be.
    last_year: int = dates.USUAL_LAST_YEAR
    #: The words among the dates, such as "unknown". They count as missing.
    words: list[str] = field(default_factory=list)
    #: For each month, the training rows' offsets from UTC, the usual one first. Empty unless they
    #: were in one zone. Models before format 3 have None, and count all times in UTC.
    offsets: list[list[float]] | None = None
    #: The starts of days such as 9999-12-31, which count as missing.
    placeholders: list[float] = field(default_factory=list)

    def check(self) -> None:
        spellings = dates.ISO, dates.CLOCK, *dates.SPELLINGS, *dates.NUMERIC_SPELLINGS
        is_known = dates.day_spelling(self.spelling) in spellings and 100 < self.last_year < 9999
        is_known &= not self.offsets or (len(self.offsets) == 12 and any(self.offsets))
        is_known &= PERIODS.keys() >= set(self.cycles)
        require(is_known, "a date has an unknown spelling or cycle, perhaps of a newer apg_rs")

    @property
    def numbers(self) -> list[NumberColumn]:
        return [self.trend]

    @property
    def features(self) -> list[str]:
        waves = [f"{self.name}_{cycle}_{wave}" for cycle in self.cycles for wave in ("sin", "cos")]
        return self.trend.features + waves

    def read(self, cells: Cells, notation: Notation, report: EncodingReport) -> Floats:
        texts, codes = distinct(cells)
        written = {text: dates.split(text) for text in texts if not notation.is_missing(text)}
        starts = self._starts(list(dict.fromkeys(day for day, *_ in written.values())))
        moments = {
            text: start + seconds + self._shift(start, offset)
            for text, (day, seconds, offset) in written.items()
            if (start := starts[day]) is not None and start not in self.placeholders
        }
        strays = {text for text, cell in written.items() if starts[cell.day] is None} - set(
            self.words
        )
        is_stray = np.array([text in strays for text in texts], bool)
        if strays and notation.is_strict and not self.words:
            row = int(np.argmax(is_stray[codes]))
            raise ValueError(
                f"Column {self.name!r} holds dates, but row {report.rows + row + 1:,} has "
                f"{quoted([texts[codes[row]]])}, which is no date, or leaves open whether the "
                "day or the month comes first. Write them like 2024-01-31."
            )
        report.add_unseen(self.name, texts, is_stray, codes)
        return np.array([moments.get(text, np.nan) for text in texts], np.float64)[codes, None]

    def _starts(self, days: list[str]) -> dict[str, float | None]:
        """In the training rows' spelling. Any other counts where it leaves no doubt."""
        spelling = dates.day_spelling(self.spelling)
        starts = {day: dates.day_start(day, spelling, self.last_year) for day in days}
        known = {day: start for day, start in starts.items() if start is not None}
        unread = [day for day in days if day not in known and day not in self.words]
        starts |= self._in_another_spelling(unread, known)
        for day in [day for day in unread if starts[day] is None][:_MAX_ODD_DAYS]:
            starts |= self._in_another_spelling([day], known)
        return starts

    def _in_another_spelling(
        self, days: list[str], known: dict[str, float]
    ) -> dict[str, float | None]:
        """Nothing, unless one spelling is the best, and gives no `known` day another meaning."""
        best = dates.best_spellings(days, dates.SPELLINGS + dates.NUMERIC_SPELLINGS)
        if len(best) != 1 or best == [dates.CLOCK]:
            return {}
        start_of = partial(dates.day_start, spelling=best[0], last_year=self.last_year)
        if any(start_of(day) not in (None, start) for day, start in known.items()):
            return {}
        return {day: start_of(day) for day in days}

    def _shift(self, start: float, offset: float | None) -> float:
        """From a cell's clock to that of the training rows' zone, if the cell is in another."""
        if offset is None or self.offsets is None:
            return -(offset or 0.0)
        if not self.offsets:
            return 0.0
        if usual := self.offsets[dates.month_of(start)]:
            return 0.0 if offset in usual else usual[0] - offset
        # No training row is of this month, in which the zone may have summer time.
        other = next(month[0] for month in self.offsets if month)
        return 0.0 if offset and abs(offset - other) <= SEASON_SHIFT else other - offset

    def spread(self, values: Any) -> list[Any]:
        if not self.cycles:
            return self.trend.spread(values)
        rates = np.repeat([2 * math.pi / PERIODS[cycle] for cycle in self.cycles], 2)
        waves = np.sin(values * rates + np.tile([0, math.pi / 2], len(self.cycles)))
        return [*self.trend.spread(values), np.where(np.isnan(waves), 0.0, waves)]


@dataclass
class VectorColumn(Record):
    """Lists of a fixed length. Each element is a separate number."""

    name: str
    numbers: list[NumberColumn]

    @property
    def features(self) -> list[str]:
        marker = [f"{self.name}_missing"] if self.numbers[0].marks_missing else []
        return [f"{self.name}_{i}" for i in range(len(self.numbers))] + marker

    def read(self, cells: Cells, notation: Notation, report: EncodingReport) -> Floats:
        rows, length = notation.vectors(cells), len(self.numbers)
        if rows is None or rows.shape[1] not in (0, length) or np.isinf(rows).any():
            raise ValueError(f"Column {self.name!r} must hold lists of {length} finite numbers.")
        return rows if rows.shape[1] else np.full((len(rows), length), np.nan)

    def spread(self, values: Any) -> list[Any]:
        return [values, *self.numbers[0].spread(np.take(values, [0], axis=1))[1:]]


@dataclass(eq=False)
class TextColumn(Record):
    """Free text, as a few linear functions of its terms: main directions, then any predictions."""

    name: str
    terms: Terms = field(default_factory=Terms.none)
    #: A row for each term, and a last one that is added to each document.
    weights: Matrix = field(default_factory=lambda: np.zeros((1, DIRECTIONS), np.float32))
    numbers: ClassVar[list[NumberColumn]] = []

    def check(self) -> None:
        rows, width = self.weights.shape
        require(
            rows == len(self.terms.hashes) + 1 and width >= DIRECTIONS,
            "the text's weights do not fit its terms",
        )

    @property
    def features(self) -> list[str]:
        answers = [f"{self.name}_target{i}" for i in range(self.weights.shape[1] - DIRECTIONS)]
        return [f"{self.name}_topic{i}" for i in range(DIRECTIONS)] + answers

    def read(self, cells: Cells, notation: Notation, report: EncodingReport) -> Floats:
        texts, codes = documents_in(cells, notation)
        parts = (texts[part] for part in row_slices(len(texts), _DOCUMENTS_AT_ONCE))
        return np.vstack([self.of_bags(self.terms.bags(tokenise(part))) for part in parts])[codes]

    def of_bags(self, bags: Bags) -> Floats:
        weights = np.asarray(self.weights, np.float32)
        return np.asarray(bags.times(weights[:-1]) + weights[-1], np.float64)

    def spread(self, values: Any) -> list[Any]:
        return [values]


def documents_in(cells: Cells, notation: Notation) -> tuple[list[str], Indices]:
    """The different texts, and each row's index among them. A missing one is empty."""
    texts, codes = distinct(cells)
    return ["" if notation.is_missing(text) else text for text in texts], codes


Column = NumberColumn | CategoryColumn | GroupColumn | DateColumn | VectorColumn | TextColumn
