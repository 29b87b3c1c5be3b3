"""What the cells of a table mean: numbers, missing values, and words that are the same word."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from apg_rs._base.types import Floats, Indices

#: One column: float64 with NaN where nothing is written, or objects that are strings or None.
Cells: TypeAlias = NDArray[Any]

#: What programs write for a missing value. In a target of text these are class names.
MISSING = ("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "#N/A", "?")

_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)", re.IGNORECASE)
_SWAPPED_MARKS = str.maketrans(",.", ".,")
_LISTED = 30


@dataclass(frozen=True)
class Notation:
    """How a file writes its numbers, and what it writes for a missing value besides `MISSING`."""

    missing: tuple[str, ...] = ()
    decimal_comma: bool = False

    def is_missing(self, text: str) -> bool:
        return text in MISSING or text in self.missing

    def number(self, text: str) -> float | None:
        """NaN for a missing value, and None for text that is not a number."""
        if self.is_missing(text):
            return math.nan
        text = (text.translate(_SWAPPED_MARKS) if self.decimal_comma else text).replace("−", "-")
        return float(text) if _NUMBER.fullmatch(text) else None

    def numbers(self, cells: Cells, name: str, rows_before: int = 0) -> Floats:
        """Finite numbers, and NaN where one is missing. Anything else is an error."""

        def refuse(row: int, text: str, advice: str) -> ValueError:
            return ValueError(
                f"Column {name!r} holds numbers, but row {rows_before + row + 1:,} has {text!r}. "
                + advice
            )

        if cells.dtype == object:
            texts, codes = distinct(cells)
            values = [self.number(text) for text in texts]
            if None in values:
                stray = values.index(None)
                raise refuse(
                    int(np.argmax(codes == stray)), texts[stray], self._advice(texts[stray])
                )
            cells = np.array(values, np.float64)[codes]
        markers = [float(text) for text in self.missing if _NUMBER.fullmatch(text)]
        numbers = np.where(np.isin(cells, markers), np.nan, cells) if markers else cells
        for row in np.flatnonzero(np.isinf(numbers))[:1]:
            text = str(numbers[row])
            raise refuse(row, text, f"To count that as a missing value, set --missing={text}.")
        return numbers

    def _advice(self, text: str) -> str:
        if Notation(decimal_comma=not self.decimal_comma).number(text) is not None:
            mark, verb = ("point", "leave out") if self.decimal_comma else ("comma", "set")
            return (
                f"If the {mark} is the decimal mark, {verb} --decimal-comma. "
                "Thousands separators must be removed."
            )
        return (
            "Write plain numbers, or set --missing if that marks a missing value, "
            "or fit with --categorical (for a target, --task classification)."
        )


def distinct(cells: Cells) -> tuple[list[str], Indices]:
    """The different cells as trimmed text, in order of appearance, and each cell's place there."""
    values = (cells if cells.dtype == object else np.ma.array(cells, mask=np.isnan(cells))).tolist()
    places: dict[str, int] = {}
    place_of = {each: places.setdefault(_text(each), len(places)) for each in dict.fromkeys(values)}
    return list(places), np.fromiter(map(place_of.__getitem__, values), np.intp, len(values))


def _text(cell: Any) -> str:
    # pandas marks a gap with NaN, NaT or NA, which do not equal themselves.
    if cell is None or str(cell == cell) != "True":
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def as_cells(column: Any) -> Cells:
    """A column of a data frame, or any sequence."""
    array = np.asarray(column)
    if array.ndim != 1:
        raise ValueError(f"A column must have one dimension, but has the shape {array.shape}.")
    return array.astype(np.float64 if array.dtype.kind in "iuf" else object, copy=False)


def loosely(word: str) -> str:
    """What is left of a word without its case, padding, quotes and way of writing a number."""
    word = unicodedata.normalize("NFKC", word).casefold().strip().strip("'\"")
    return (
        repr(float(word)) if _NUMBER.fullmatch(word) else " ".join(word.replace("_", " ").split())
    )


class Vocabulary:
    """Finds a word as it is written or else loosely, where that leaves no doubt."""

    def __init__(self, words: Sequence[str]) -> None:
        self._exact, self._loose = _places(words), _places([loosely(word) for word in words])

    def find(self, word: str) -> int:
        """The word's place, or -1."""
        return self._exact[word] if word in self._exact else self._loose.get(loosely(word), -1)


def _places(words: Sequence[str]) -> dict[str, int]:
    counts = Counter(words)
    return {word: place for place, word in enumerate(words) if counts[word] == 1}


def locate(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """The places of the `wanted` columns among `names`."""
    places = list(map(Vocabulary(names).find, wanted))
    lacking = [name for name, place in zip(wanted, places, strict=True) if place < 0]
    for name in lacking:
        if loosely(name) in map(loosely, names):
            raise ValueError(f"More than one column is named {name!r}.")
    if lacking:
        raise ValueError(f"There is no column {quoted(lacking)}. Those found are {quoted(names)}.")
    return places


def quoted(words: Iterable[str], most: int = _LISTED) -> str:
    """Words for a message, with nothing in them that a terminal would act on."""
    words = list(words)
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(map(repr, words[:most])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
