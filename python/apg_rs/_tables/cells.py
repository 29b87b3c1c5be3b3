"""A table's cells as text, and words that are the same word."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from functools import cached_property
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from apg_rs._base.types import Indices
from apg_rs._tables.numbers import PLAIN_NUMBER

#: One column: float64 or timedelta64 with NaN for a gap, or objects such as strings and None.
Cells: TypeAlias = NDArray[Any]


#: float64 tells whole numbers apart up to this length.
_EXACT_DIGITS = 15
_MAX_LISTED_WORDS = 30
_MAX_SHOWN_CHARACTERS = 60
_TRUTHS = {"false": "0", "true": "1"}
_NANOSECONDS = np.dtype("M8[ns]")


def distinct(cells: Cells) -> tuple[list[str], Indices]:
    """The different cells as trimmed text, in order of appearance, and each cell's index there."""
    values = (cells if cells.dtype == object else np.ma.array(cells, mask=np.isnan(cells))).tolist()
    try:
        different = dict.fromkeys(values)
    except TypeError:
        different = dict.fromkeys(values := list(map(text_of, values)))
    indices: dict[str, int] = {}
    index_of = {value: indices.setdefault(text_of(value), len(indices)) for value in different}
    return list(indices), np.fromiter(map(index_of.__getitem__, values), np.intp, len(values))


def tally(cells: Cells) -> Counter[str]:
    texts, codes = distinct(cells)
    return Counter(dict(zip(texts, np.bincount(codes).tolist(), strict=True)))


def text_of(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip() if cell.isascii() else _composed(cell)
    if isinstance(cell, np.ndarray):
        return str(cell.tolist())
    if type(cell) is timedelta and not cell.days:
        return f"0 days, {cell}"
    # pandas marks a gap with NaN, NaT or NA, which do not equal themselves.
    if cell is None or str(cell == cell) != "True":
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _composed(text: str) -> str:
    """With accents composed, and with plain spaces."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip()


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
    pandas = nw.dependencies.get_pandas()
    if pandas and isinstance(getattr(column, "dtype", None), pandas.StringDtype):
        # Equal cells then share one object, which is made and hashed only once.
        codes, texts = column.factorize(use_na_sentinel=False)
        return np.asarray(np.asarray(texts, object)[codes])
    if np.ma.isMaskedArray(column) and column.ndim == 1:
        column = column.tolist()
    try:
        array = np.asarray(column)
    except ValueError:
        array = np.fromiter(column, object)
    if array.ndim != 1:
        return np.fromiter(array, object)
    if array.dtype.kind == "U" and isinstance(column, list | tuple):
        # NumPy would cut an Enum's name to the length of its value.
        return np.array(
            [
                cell if isinstance(cell, str) else text
                for cell, text in zip(column, array.tolist(), strict=True)
            ],
            object,
        )
    if array.dtype.kind == "f" or (array.dtype.kind in "iu" and _fit_floats(array)):
        return array.astype(np.float64, copy=False)
    if array.dtype == object and _are_durations(filter(text_of, array)):
        return np.array([cell if text_of(cell) else None for cell in array], "m8[us]")
    if array.dtype.kind == "m":
        return array
    if array.dtype.kind == "M" and (series := as_series(column)) is not None:
        # NumPy would get zoned times in UTC.
        is_zoned = isinstance(series.dtype, nw.Datetime) and series.dtype.time_zone
        array = np.array(series.to_list(), object) if is_zoned else array
    return (array.astype("M8[us]") if array.dtype == _NANOSECONDS else array).astype(object)


def _are_durations(cells: Iterator[Any]) -> bool:
    return isinstance(next(cells, None), timedelta) and all(
        isinstance(cell, timedelta) for cell in cells
    )


def _fit_floats(whole: NDArray[Any]) -> bool:
    return len(whole) == 0 or -(2**53) <= int(whole.min()) <= int(whole.max()) <= 2**53


def target_cells(y: Any) -> Cells:
    """`y` may also be a matrix or a data frame of one column."""
    is_matrix = len(getattr(y, "shape", ())) == 2 and y.shape[1] == 1
    return as_cells(np.asarray(y)[:, 0] if is_matrix else y)


def normalise_word(word: str) -> str:
    """What is left of a word without its case, padding, quotes and way of writing a number."""
    word = unicodedata.normalize("NFKC", word).casefold().strip().strip("'\"")
    word = _TRUTHS.get(word, word)
    if not PLAIN_NUMBER.fullmatch(word) or (word.isdigit() and len(word) > _EXACT_DIGITS):
        return " ".join(word.replace("_", " ").split())
    number = float(word)
    # 0.1 from a column of float32 is 0.10000000149.
    is_single = math.isfinite(number) and number % 1 and float(np.float32(number)) == number
    return repr(float(str(np.float32(number))) if is_single else number)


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
