"""From the columns of a table, or the numbered ones of LIBSVM's text, to an estimator's rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from apg_rs._base.types import Floats, Rows
from apg_rs._io.consistency import require
from apg_rs._io.svmlight import MAX_INDEX, columns_from
from apg_rs._io.tables.cells import Cells, Notation, Vocabulary, counted, distinct, quoted

_EXAMPLES = 3


@dataclass
class Gaps:
    """A tally, in constant memory, of what had to be made up while encoding."""

    rows: int = 0
    filled: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    examples: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    unknown_indices: int = 0

    def add(self, other: Self) -> None:
        """Count the rows of another file too."""
        self.rows += other.rows
        self.filled += other.filled
        self.unseen += other.unseen
        self.unknown_indices += other.unknown_indices
        for name, examples in other.examples.items():
            self.exemplify(name, examples)

    def exemplify(self, name: str, unseen: list[str]) -> None:
        self.examples[name] = list(dict.fromkeys(self.examples[name] + unseen))[:_EXAMPLES]

    def notices(self) -> Iterator[str]:
        if self.filled:
            yield (
                f"Filled {counted(self.filled.total(), 'missing number')} with the training "
                f"median, in {quoted(self.filled, 6)}."
            )

    def warnings(self) -> Iterator[str]:
        for name, count in self.unseen.items():
            yield (
                f"Column {name!r} has a category that the model does not know in "
                f"{counted(count, 'row')}, such as {quoted(self.examples[name])}. "
                "It counts as none of the known ones."
            )
        if self.unknown_indices:
            yield (
                f"Left out {counted(self.unknown_indices, 'value')} with an index outside those "
                "of the training file."
            )


@dataclass
class NumberColumn:
    """(x − centre) / scale, with `fill` for a missing x."""

    name: str
    fill: float
    centre: float
    scale: float

    width = 1

    def encode(self, cells: Cells, out: Floats, notation: Notation, gaps: Gaps) -> None:
        numbers = notation.numbers(cells, self.name, gaps.rows)
        is_missing = np.isnan(numbers)
        if is_missing.any():
            if np.isnan(self.fill):
                row = gaps.rows + is_missing.argmax() + 1
                raise ValueError(f"Row {row:,} lacks {self.name!r}, which this model cannot fill.")
            gaps.filled[self.name] += int(is_missing.sum())
        out[:, 0] = (np.where(is_missing, self.fill, numbers) - self.centre) / self.scale


@dataclass
class CategoryColumn:
    """A column of 0 and 1 for each category. The category "" stands for a missing value."""

    name: str
    categories: list[str]

    @property
    def width(self) -> int:
        return len(self.categories)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.categories)

    def encode(self, cells: Cells, out: Floats, notation: Notation, gaps: Gaps) -> None:
        texts, codes = distinct(cells)
        texts = ["" if notation.is_missing(text) else text for text in texts]
        places = np.array([self._vocabulary.find(text) for text in texts], np.intp)
        known = np.flatnonzero(places[codes] >= 0)
        out[known, places[codes[known]]] = 1.0
        if len(known) < len(codes):
            gaps.unseen[self.name] += len(codes) - len(known)
            gaps.exemplify(self.name, [texts[at] for at in np.flatnonzero(places < 0)])


@dataclass
class NamedColumns:
    """The columns of a table that a model uses, and the user's own marks of a missing value."""

    columns: list[NumberColumn | CategoryColumn]
    missing: list[str]

    @classmethod
    def unchanged(cls, names: Sequence[str], scales: Floats | None = None) -> Self:
        """Columns of numbers that are at most divided, and have nothing to fill a gap with."""
        pairs = zip(names, np.ones(len(names)) if scales is None else scales, strict=True)
        return cls([NumberColumn(name, np.nan, 0.0, scale) for name, scale in pairs], [])

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    def encode(self, table: Sequence[Cells], notation: Notation, gaps: Gaps) -> Rows:
        """`table` has the cells of each column, in this order."""
        rows, start = np.zeros((len(table[0]), self.width)), 0
        for column, cells in zip(self.columns, table, strict=True):
            if len(cells) != len(rows):
                raise ValueError(f"Column {column.name!r} has {len(cells)} rows, not {len(rows)}.")
            column.encode(cells, rows[:, start : start + column.width], notation, gaps)
            start += column.width
        gaps.rows += len(rows)
        return rows

    def libsvm_index(self) -> int:
        """The index of the first column in LIBSVM's text, if the columns go there unchanged."""
        for column in self.columns:
            if isinstance(column, CategoryColumn):
                raise ValueError(
                    f"LIBSVM's format cannot encode the categories of column {column.name!r}. "
                    "Export to ONNX, or fit with --ignore."
                )
            _refuse_scaling((column.centre, column.scale) != (0, 1))
        return 1


@dataclass(eq=False)
class NumberedColumns:
    """`width` columns from `first_index` on, each divided by its scale, which keeps them sparse."""

    first_index: int
    width: int
    scales: Floats | None = None

    def __post_init__(self) -> None:
        scales = self.scales
        require(
            self.first_index in (0, 1)
            and 0 < self.width <= MAX_INDEX + 1
            and (scales is None or (scales.shape == (self.width,) and scales.dtype == np.float64)),
            "the numbered columns are out of range",
        )

    def encode(self, parsed: Rows, gaps: Gaps) -> Rows:
        """`parsed` has index i in column i."""
        rows = columns_from(parsed, self.first_index, self.width)
        gaps.unknown_indices += int(np.count_nonzero(parsed.data) - np.count_nonzero(rows.data))
        gaps.rows += rows.shape[0]
        return self.scale(rows)

    def scale(self, rows: Rows) -> Rows:
        if self.scales is None:
            return rows
        values = rows.data / self.scales[rows.indices]
        return sp.csr_array((values, rows.indices, rows.indptr), rows.shape)

    def libsvm_index(self) -> int:
        """The index of the first column in LIBSVM's text, if the columns go there unchanged."""
        _refuse_scaling(self.scales is not None)
        return self.first_index


def _refuse_scaling(is_scaled: bool) -> None:
    if is_scaled:
        raise ValueError(
            "LIBSVM's format cannot hold the scaling of the columns. Export to ONNX, or scale "
            "the data first and fit with --no-scale."
        )
