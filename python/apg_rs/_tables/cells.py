"""What the cells of a table mean: numbers, missing values, and words that are the same word."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from apg_rs._base.types import Floats, Indices, Mask

#: One column: float64 or timedelta64 with NaN for a gap, or objects such as strings and None.
Cells: TypeAlias = NDArray[Any]

#: What programs write for a missing value. In a target of text these are class names.
MISSING = ("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "#N/A", "?")

_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)", re.IGNORECASE)
#: float64 tells whole numbers apart up to this length.
_EXACT_DIGITS = 15
_MAX_LISTED_WORDS = 30
_MAX_SHOWN_CHARACTERS = 60
_NANOSECONDS = np.dtype("M8[ns]")
_SWAPPED_MARKS = str.maketrans(",.", ".,")


@dataclass(frozen=True)
class Notation:
    """How a file writes its numbers, and what it writes for a missing value besides `MISSING`."""

    missing: tuple[str, ...] = ()
    decimal_comma: bool = False
    #: Models of format 1 count a duration in whichever unit it is stored.
    counts_seconds: bool = True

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

        def refuse(is_stray: Mask, text: str) -> ValueError:
            where = f"row {rows_before + is_stray.argmax() + 1:,} has {quoted([text])}"
            return ValueError(f"Column {name!r} holds numbers, but {where}. {self._advice(text)}")

        if cells.dtype == object:
            texts, codes = distinct(cells)
            values = [self.number(text) for text in texts]
            if None in values:
                raise refuse(codes == values.index(None), texts[values.index(None)])
            cells = np.array(values, np.float64)[codes]
        elif cells.dtype.kind == "m":
            cells = cells / np.array(1, "m8[s]" if self.counts_seconds else cells.dtype)
        if markers := numeric_markers(self.missing):
            cells = np.where(np.isin(cells, markers), np.nan, cells)
        if np.count_nonzero(is_infinite := np.isinf(cells)):
            raise refuse(is_infinite, str(cells[is_infinite][0]))
        return cells

    def _advice(self, text: str) -> str:
        swapped = Notation(decimal_comma=not self.decimal_comma)
        if self.number(text) is None and swapped.number(text) is not None:
            mark, verb = ("point", "leave out") if self.decimal_comma else ("comma", "set")
            advice = f"If the {mark} is the decimal mark, {verb} `decimal_comma`."
            return f"{advice} Remove thousands marks."
        return (
            "Write finite, plain numbers, or set `missing` if that marks a missing value, or fit "
            "with `categorical` (for a target, `a classifier`)."
        )


def numeric_markers(missing: Iterable[str]) -> list[float]:
    """The numbers that mark a gap, also as a column of float32 holds them."""
    markers = np.array([float(text) for text in missing if _NUMBER.fullmatch(text)])
    with np.errstate(over="ignore"):
        return sorted({*markers.tolist(), *markers.astype(np.float32).tolist()})


def distinct(cells: Cells) -> tuple[list[str], Indices]:
    """The different cells as trimmed text, in order of appearance, and each cell's index there."""
    values = (cells if cells.dtype == object else np.ma.array(cells, mask=np.isnan(cells))).tolist()
    try:
        different = dict.fromkeys(values)
    except TypeError:
        different = dict.fromkeys(values := list(map(_text, values)))
    indices: dict[str, int] = {}
    index_of = {value: indices.setdefault(_text(value), len(indices)) for value in different}
    return list(indices), np.fromiter(map(index_of.__getitem__, values), np.intp, len(values))


def tally(cells: Cells) -> Counter[str]:
    texts, codes = distinct(cells)
    return Counter(dict(zip(texts, np.bincount(codes).tolist(), strict=True)))


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, np.ndarray):
        return str(cell.tolist())
    # pandas marks a gap with NaN, NaT or NA, which do not equal themselves.
    if cell is None or str(cell == cell) != "True":
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def as_series(column: Any) -> "nw.Series[Any] | None":
    """The column, if it is one of pandas, polars or Arrow."""
    if isinstance(column, np.ndarray | list):
        return None
    if (pyarrow := nw.dependencies.get_pyarrow()) and isinstance(column, pyarrow.Array):
        column = pyarrow.chunked_array([column])
    series = nw.from_native(column, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def as_cells(column: Any) -> Cells:
    """A column of a data frame, or any sequence. The rows of a matrix are a cell each."""
    pyarrow = nw.dependencies.get_pyarrow()
    is_arrow = pyarrow and isinstance(column, pyarrow.Array | pyarrow.ChunkedArray)
    if is_arrow and pyarrow.types.is_dictionary(column.type):
        # NumPy would get some category for each of Arrow's nulls.
        column = column.cast(column.type.value_type)
    if np.ma.isMaskedArray(column) and column.ndim == 1:
        column = column.tolist()
    try:
        array = np.asarray(column)
    except ValueError:
        array = np.fromiter(column, object)
    if array.ndim != 1:
        return np.fromiter(array, object)
    if array.dtype.kind == "f" or (array.dtype.kind in "iu" and _fit_floats(array)):
        return array.astype(np.float64, copy=False)
    if array.dtype == object and isinstance(next(filter(_text, array), None), timedelta):
        return np.array([cell if _text(cell) else None for cell in array], "m8[us]")
    if array.dtype.kind == "m":
        return array
    return (array.astype("M8[us]") if array.dtype == _NANOSECONDS else array).astype(object)


def _fit_floats(whole: NDArray[Any]) -> bool:
    return len(whole) == 0 or -(2**53) <= int(whole.min()) <= int(whole.max()) <= 2**53


def target_cells(y: Any) -> Cells:
    """`y` may also be a matrix or a data frame of one column."""
    is_matrix = len(getattr(y, "shape", ())) == 2 and y.shape[1] == 1
    return as_cells(np.asarray(y)[:, 0] if is_matrix else y)


def vectors(cells: Cells, notation: Notation) -> Floats | None:
    """A row for each cell, if all are missing or lists of as many numbers, perhaps as text."""
    found = {}
    for row, cell in enumerate(cells.tolist()):
        if isinstance(cell, list | tuple | np.ndarray):
            found[row] = cell
        elif (text := _text(cell)).startswith("[") and text.endswith("]"):
            found[row] = text[1:-1].replace(",", " ").replace("NULL", "nan").split()
        elif not notation.is_missing(text):
            return None
    try:
        values = np.array(list(found.values()), np.float64, ndmin=2)
        rows = np.full((len(cells), values.shape[1]), np.nan)
        rows[list(found)] = values
    except (TypeError, ValueError):
        return None
    return rows


def normalise_word(word: str) -> str:
    """What is left of a word without its case, padding, quotes and way of writing a number."""
    word = unicodedata.normalize("NFKC", word).casefold().strip().strip("'\"")
    if _NUMBER.fullmatch(word) and not (word.isdigit() and len(word) > _EXACT_DIGITS):
        return repr(float(word))
    return " ".join(word.replace("_", " ").split())


class Vocabulary:
    """Finds a word as it is written or else loosely, where that leaves no doubt."""

    def __init__(self, words: Sequence[str]) -> None:
        self._words, self._exact = words, _unique_indices(words)

    @cached_property
    def _loose(self) -> dict[str, int]:
        return _unique_indices([normalise_word(word) for word in self._words])

    def find(self, word: str) -> int:
        """The word's index, or -1."""
        return (
            self._exact[word] if word in self._exact else self._loose.get(normalise_word(word), -1)
        )


def _unique_indices(words: Sequence[str]) -> dict[str, int]:
    counts = Counter(words)
    return {word: index for index, word in enumerate(words) if counts[word] == 1}


def locate(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """The indices of the `wanted` columns among `names`."""
    indices = list(map(Vocabulary(names).find, wanted))
    lacking = [name for name, index in zip(wanted, indices, strict=True) if index < 0]
    known = set(map(normalise_word, names)) if lacking else ()
    if repeated := [name for name in lacking if normalise_word(name) in known]:
        raise ValueError(f"More than one column is named {quoted(repeated[:1])}.")
    if lacking:
        raise ValueError(f"There is no column {quoted(lacking)}. Those found are {quoted(names)}.")
    return indices


def quoted(words: Iterable[str], most: int = _MAX_LISTED_WORDS) -> str:
    """Words for a message, with nothing in them that a terminal would act on."""
    words = list(words)
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    short = (
        word[:_MAX_SHOWN_CHARACTERS] + "..." if len(str(word)) > _MAX_SHOWN_CHARACTERS else word
        for word in words[:most]
    )
    return ", ".join(map(repr, short)) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
