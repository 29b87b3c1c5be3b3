"""What a file's cells stand for: missing values, numbers and lists of numbers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from apg_rs._base.types import Floats, Indices
from apg_rs._tables.cells import Cells, distinct, quoted, text_of
from apg_rs._tables.numbers import DURATION, PLAIN_NUMBER, NumberFormat, amount_in

#: What programs write for a missing value. In a target of text these are class names.
MISSING = ("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "#N/A", "?")
#: What a spreadsheet writes where a formula fails.
SPREADSHEET_ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "#SPILL!")
_MARKS = frozenset(MISSING + SPREADSHEET_ERRORS)


class Reading(NamedTuple):
    """A column as numbers."""

    #: NaN where a cell is missing, or is a word.
    values: Floats
    format: NumberFormat
    #: The different cells that are no finite numbers of the format, and each row's index or -1.
    words: list[str]
    word_of: Indices

    def refusal(self, name: str, rows_before: int) -> ValueError:
        """For a column that should have no word."""
        row = int(np.argmax(self.word_of >= 0))
        word, unit = self.words[self.word_of[row]], self.format.unit
        kind = "durations" if unit == DURATION else f"numbers in {unit!r}" if unit else "numbers"
        advice = "If that marks a missing value, set `missing`."
        if (amount := amount_in(word)) and not self.format.takes(amount.unit):
            advice = "Write them all in the same unit."
        return ValueError(
            f"Column {name!r} holds {kind}, but row {rows_before + row + 1:,} has "
            f"{quoted([word])}. {advice}"
        )


@dataclass(frozen=True)
class Notation:
    """How a file writes its numbers, and what it writes for a missing value besides `MISSING`."""

    missing: tuple[str, ...] = ()
    #: As the user says, or as the file's first rows show. None leaves it to each column.
    decimal_comma: bool | None = None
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
        amount = amount_in(text)
        is_bare = amount and not amount.unit and not amount.has_letters
        return amount.value(bool(self.decimal_comma)) if amount and is_bare else None

    def numbers(self, cells: Cells, name: str, rows_before: int = 0) -> Floats:
        """Finite numbers, and NaN where one is missing. Anything else is an error."""
        if (reading := self.read(cells)).words:
            raise reading.refusal(name, rows_before)
        return reading.values

    def read(self, cells: Cells, format: NumberFormat | None = None) -> Reading:
        """In a fitted column's `format`, or else in the one that the cells show."""
        if cells.dtype.kind == "m":
            given, cells = (
                cells,
                cells / np.array(1, "m8[s]" if self.counts_seconds else cells.dtype),
            )
            format = format or NumberFormat(unit=DURATION)
            if not format.takes(DURATION):
                cells = given.astype("m8[us]").astype(object)
        elif cells.dtype != object and not (format := format or NumberFormat()).takes(""):
            cells = cells.astype(object)
        if cells.dtype != object and not np.isinf(cells).any():
            reading = Reading(cells, format or NumberFormat(), [], np.broadcast_to(-1, len(cells)))
        else:
            reading = self._read_texts(cells, format)
        if markers := numeric_markers(self.missing):
            return reading._replace(values=without(reading.values, markers))
        return reading

    def _read_texts(self, cells: Cells, format: NumberFormat | None) -> Reading:
        texts, codes = distinct(cells)
        is_missing = np.array(list(map(self.is_missing, texts)), bool)
        amounts = [
            None if gap else amount_in(text) for text, gap in zip(texts, is_missing, strict=True)
        ]
        comma = (
            bool(format and format.decimal_comma)
            if self.decimal_comma is None
            else self.decimal_comma
        )
        # A cell that is no text was written here, with a point.
        comma = comma and not any(
            isinstance(cell, float | Decimal) and cell % 1 > 0 for cell in cells
        )
        shown = NumberFormat.of(amounts, np.bincount(codes, minlength=len(texts)), comma)
        format = format or shown
        values = np.full(len(texts), np.nan)
        for i, amount in enumerate(amounts):
            if amount and (
                not (value := amount.value(shown.decimal_comma)) or format.takes(amount.unit)
            ):
                values[i] = value
        is_word = ~np.isfinite(values) & ~is_missing
        words = [texts[i] for i in np.flatnonzero(is_word)]
        word_of = np.where(is_word, is_word.cumsum() - 1, -1)
        return Reading(np.where(is_word, np.nan, values)[codes], format, words, word_of[codes])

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
