"""What a file's cells stand for: missing values, numbers and lists of numbers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from apg_rs._base.types import Floats, Indices
from apg_rs._tables.cells import Cells, distinct, quoted, text_of
from apg_rs._tables.numbers import (
    DURATION,
    PLAIN_NUMBER,
    Amount,
    NumberFormat,
    amount_in,
    has_points_between_thousands,
    shows_decimal_comma,
    usual_unit,
)

#: What programs write for a missing value. In a target of text these are class names.
MISSING = ("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "#N/A", "?")
#: What a spreadsheet writes where a formula fails.
SPREADSHEET_ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "#SPILL!")
_MARKS = frozenset(MISSING + SPREADSHEET_ERRORS)


class Custom(Enum):
    """What a file suggests of the decimal mark, for a column whose own cells do not tell."""

    POINT = auto()
    #: It has semicolons, as files with a decimal comma do.
    EITHER = auto()
    COMMA = auto()


class Reading(NamedTuple):
    """A column as numbers."""

    #: NaN where a cell is missing, or is a word.
    values: Floats
    format: NumberFormat
    #: The different cells that are no finite numbers of the format, and each row's index or -1.
    words: list[str]
    word_of: Indices
    #: A cell such as 1.250, if its decimal mark is a guess.
    guessed: str = ""

    def refusal(self, name: str, rows_before: int) -> ValueError:
        """For a column that should have no word."""
        row = int(np.argmax(self.word_of >= 0))
        word, unit = self.words[self.word_of[row]], self.format.unit
        kind = "durations" if unit == DURATION else f"numbers in {unit!r}" if unit else "numbers"
        advice = "If that marks a missing value, set `missing`."
        if (amount := amount_in(word)) and math.isfinite(amount.value(False)):
            advice = "Write them all in the same unit, and with the same decimal mark."
        return ValueError(
            f"Column {name!r} holds {kind}, but row {rows_before + row + 1:,} has "
            f"{quoted([word])}. {advice}"
        )


@dataclass(frozen=True)
class Notation:
    """How a file writes its numbers, and what it writes for a missing value besides `MISSING`."""

    missing: tuple[str, ...] = ()
    #: As the user says.
    decimal_comma: bool = False
    custom: Custom = Custom.POINT
    #: Models of format 1 count a duration in whichever unit it is stored.
    counts_seconds: bool = True
    #: Whether a word is an error in a column whose training rows had only numbers, or only dates.
    is_strict: bool = True

    def is_missing(self, text: str) -> bool:
        return text in _MARKS or text in self.missing

    def number(self, text: str) -> float | None:
        """NaN for a missing value, and None for text that is not a number without a unit."""
        if self.is_missing(text):
            return math.nan
        amount, comma = amount_in(text), self.decimal_comma or self.custom is Custom.COMMA
        is_bare = amount and not amount.unit and not amount.has_letters
        return amount.value(comma) if amount and is_bare else None

    def numbers(self, cells: Cells, name: str, rows_before: int = 0) -> Floats:
        """Finite numbers, and NaN where one is missing. Anything else is an error."""
        if (reading := self.read(cells)).words:
            raise reading.refusal(name, rows_before)
        return reading.values

    def read(self, cells: Cells, format: NumberFormat | None = None) -> Reading:
        """In a fitted column's `format`, or else in the one that the cells show."""
        is_duration = cells.dtype.kind == "m"
        unit = DURATION if is_duration else ""
        if cells.dtype == object or np.isinf(cells).any() or (format and not format.takes(unit)):
            reading = self._read_texts(cells.astype("m8[us]") if is_duration else cells, format)
        else:
            if is_duration:
                cells = cells / np.array(1, "m8[s]" if self.counts_seconds else cells.dtype)
            no_words = np.broadcast_to(-1, len(cells))
            reading = Reading(cells, format or NumberFormat(unit=unit), [], no_words)
        if markers := numeric_markers(self.missing):
            return reading._replace(values=without(reading.values, markers))
        return reading

    def _read_texts(self, cells: Cells, format: NumberFormat | None) -> Reading:
        texts, codes = distinct(cells)
        is_missing = np.array(list(map(self.is_missing, texts)), bool)
        amounts = [
            None if gap else amount_in(text) for text, gap in zip(texts, is_missing, strict=True)
        ]
        doubtful = [
            text
            for text, amount in zip(texts, amounts, strict=True)
            if amount and amount.is_doubtful
        ]
        fitted = format.decimal_comma if format and doubtful and not self.decimal_comma else None
        shown = self._decimal_comma(cells, amounts) if doubtful and fitted is None else fitted
        comma = self.custom is Custom.COMMA if shown is None else shown
        if format is None:
            unit = usual_unit(amounts, np.bincount(codes, minlength=len(texts)))
            format = NumberFormat(comma if doubtful else None, unit)

        def value_of(amount: Amount | None) -> float:
            if amount is None or (doubtful and not amount.suits(comma)):
                return math.nan
            # Nothing is the same in any unit.
            value = amount.value(comma)
            return value if value == 0 or format.takes(amount.unit) else math.nan

        values = np.array(list(map(value_of, amounts)), np.float64)
        is_word = ~np.isfinite(values) & ~is_missing
        words = [texts[i] for i in np.flatnonzero(is_word)]
        word_of = np.where(is_word, is_word.cumsum() - 1, -1)
        is_guess = doubtful and shown is None and self.custom is not Custom.POINT
        values[is_word] = np.nan
        return Reading(
            values[codes], format, words, word_of[codes], doubtful[0] if is_guess else ""
        )

    def _decimal_comma(self, cells: Cells, amounts: list[Amount | None]) -> bool | None:
        """As a column's cells show it, or else as the user says."""
        if any(isinstance(cell, float | Decimal) and cell % 1 > 0 for cell in cells):
            # Such a cell's text was written here.
            return False
        if self.decimal_comma:
            return True
        shown = shows_decimal_comma(amounts)
        is_open = shown is None and self.custom is not Custom.POINT
        return True if is_open and has_points_between_thousands(amounts) else shown

    def vectors(self, cells: Cells) -> Floats | None:
        """A row for each cell, if all are missing or lists of as many numbers, perhaps as text."""
        found = {}
        for row, cell in enumerate(cells.tolist()):
            if isinstance(cell, list | tuple | np.ndarray):
                found[row] = cell
            elif (text := text_of(cell)).startswith("[") and text.endswith("]"):
                found[row] = text[1:-1].replace(",", " ").replace("NULL", "nan").split()
            elif not self.is_missing(text):
                return None
        try:
            values = np.array(list(found.values()), np.float64, ndmin=2)
            rows = np.full((len(cells), values.shape[1]), np.nan)
            rows[list(found)] = values
        except (TypeError, ValueError):
            return None
        return rows


def without(values: Any, markers: Iterable[float]) -> Any:
    """With NaN in place of the `markers`. ONNX traces this."""
    for marker in markers:
        values = np.where(values == marker, np.nan, values)
    return values


def numeric_markers(missing: Iterable[str]) -> list[float]:
    """The numbers that mark a gap, also as a column of float32 holds them."""
    if not (markers := [float(text) for text in missing if PLAIN_NUMBER.fullmatch(text)]):
        return []
    with np.errstate(over="ignore"):
        return sorted({*markers, *np.array(markers, np.float32).tolist()})
