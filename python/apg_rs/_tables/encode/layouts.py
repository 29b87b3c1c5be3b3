"""From the columns of a table, or the numbered ones of LIBSVM's text, to an estimator's rows."""

import warnings
from bisect import bisect
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from types import UnionType
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from apg_rs._base.inputs import stack
from apg_rs._base.record import Record, Vector, require
from apg_rs._base.slices import CACHED_VALUES, row_slices
from apg_rs._base.types import Floats, Indices, Mask, Rows, Singles
from apg_rs._tables.cells import Cells, Vocabulary, as_cells, locate, quoted
from apg_rs._tables.encode.columns import (
    CategoryColumn,
    Column,
    GroupColumn,
    NumberColumn,
    TextColumn,
    VectorColumn,
    rescale,
)
from apg_rs._tables.encode.frames import column_names, get_columns
from apg_rs._tables.encode.report import EncodingReport
from apg_rs._tables.notation import Notation
from apg_rs._tables.svmlight import MAX_INDEX, columns_from, first_index


@dataclass
class NamedColumns(Record):
    """The columns of a table that a model uses, and how they are written."""

    columns: list[Column]
    missing: list[str]
    counts_seconds: bool = False

    @classmethod
    def unchanged(cls, names: Sequence[str], scales: Floats | None = None) -> Self:
        """Columns of numbers that are at most divided, and have nothing to fill a gap with."""
        pairs = zip(names, np.ones(len(names)) if scales is None else scales, strict=True)
        return cls([NumberColumn(name, scale=scale) for name, scale in pairs], [])

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def among(self, names: Sequence[str]) -> list[Column]:
        """The columns to read from a table with these `names`, which may lack that of groups."""
        return [
            column
            for column in self.columns
            if not isinstance(column, GroupColumn) or Vocabulary(names).find(column.name) >= 0
        ]

    def names_of(self, kind: type | UnionType) -> list[str]:
        return [column.name for column in self.columns if isinstance(column, kind)]

    @property
    def is_scaled(self) -> bool:
        numbers = (column for column in self.columns if isinstance(column, NumberColumn))
        return any(
            (number.centre, number.scale, number.high) != (0, 1, np.inf) for number in numbers
        )

    @cached_property
    def starts(self) -> list[int]:
        """Each column's first feature, and the number of all."""
        return [0, *np.cumsum([len(column.features) for column in self.columns]).tolist()]

    @property
    def width(self) -> int:
        return self.starts[-1]

    @property
    def owners(self) -> Indices:
        """Each feature's column."""
        return np.repeat(np.arange(len(self.columns)), np.diff(self.starts))

    @cached_property
    def scaling(self) -> tuple[Indices, Floats]:
        """The features that are to be rescaled, and for them the further arguments of `rescale`."""
        scalings = [
            (start + i, *number.scaling)
            for start, column in zip(self.starts, self.columns, strict=False)
            for i, number in enumerate(column.numbers)
        ]
        indices, *arguments = np.array(scalings, np.float64).reshape(-1, 7).T
        return indices.astype(np.intp), np.array(arguments)

    def notation(self, missing: Sequence[str] = (), decimal_comma: bool = False) -> Notation:
        return Notation(
            (*self.missing, *missing), decimal_comma, counts_seconds=self.counts_seconds
        )

    def select(self, table: Any) -> list[Cells]:
        """The cells for `encode`. A dict has whole columns, or else one record."""
        if (keys := column_names(table)) is None:
            raise TypeError(f"Pass a data frame, or dicts, with the columns {self.names}.")
        columns = self.among(names := list(map(str, keys)))
        keys = [keys[index] for index in locate([column.name for column in columns], names)]
        table = [table] if self._is_record(table, keys[0], columns[0]) else table
        return list(map(as_cells, get_columns(table, keys)))

    @staticmethod
    def _is_record(table: Any, key: Any, column: Column) -> bool:
        """Whether `table` is one record, judged by one `column` and its `key`."""
        if not isinstance(table, dict):
            return False
        first: Any = table[key]
        if isinstance(first, str | bytes) or not isinstance(first, Collection):
            return True
        return isinstance(column, VectorColumn) and any(isinstance(cell, Real) for cell in first)

    def transform(
        self, table: Any, decimal_comma: bool = False, *, keeps_new_gaps: bool = False
    ) -> Floats:
        report = EncodingReport()
        notation = self.notation(decimal_comma=decimal_comma)
        first = self.columns[0]
        is_exact = isinstance(table, dict) and table.keys() >= self._name_set
        if is_exact and self._is_record(table, first.name, first):
            rows = self._rescaled(self._of_record(table, notation, report), report, keeps_new_gaps)
        else:
            rows = self.encode(self.select(table), notation, report, keeps_new_gaps)
        for message in report.warnings():
            warnings.warn(message, stacklevel=4)
        return rows

    @cached_property
    def _name_set(self) -> set[str]:
        return set(self.names)

    def _of_record(
        self, record: dict[str, Any], notation: Notation, report: EncodingReport
    ) -> Floats:
        """A plain cell needs no array, which would take most of a record's time."""
        row: list[float] = []
        for column in self.columns:
            cell, features = record[column.name], None
            if isinstance(column, (NumberColumn, CategoryColumn)):
                features = column.of_plain(cell, notation)
            if features is None:
                blocks = column.spread(column.read(as_cells([cell]), notation, report))
                features = np.concatenate(blocks, axis=1)[0].tolist()
            row += features
        return np.array([row], np.float64)

    def encode(
        self,
        table: Sequence[Cells],
        notation: Notation,
        report: EncodingReport,
        keeps_new_gaps: bool = False,
    ) -> Floats:
        """`table` has the cells of each column in this order, except perhaps the groups'.

        With `keeps_new_gaps`, a gap in a column that had none in training stays NaN, for `filled`.
        """
        if len(table) < len(self.columns):
            index = self.names.index(self.names_of(GroupColumn)[0])
            table = [*table[:index], np.full(len(table[0]), "", object), *table[index:]]
        for column, cells in zip(self.columns, table, strict=True):
            if len(cells) != (count := len(table[0])):
                raise ValueError(f"Column {column.name!r} has {len(cells)} rows, not {count}.")
        pairs = zip(self.columns, table, strict=True)
        return self.assemble(
            [column.read(cells, notation, report) for column, cells in pairs],
            report,
            keeps_new_gaps,
        )

    def assemble(
        self, values: Sequence[Any], report: EncodingReport, keeps_new_gaps: bool = False
    ) -> Floats:
        """From what each column has read."""
        pairs = zip(self.columns, values, strict=True)
        blocks = [block for column, read in pairs for block in column.spread(read)]
        return self._rescaled(np.concatenate(blocks, axis=1), report, keeps_new_gaps)

    def _rescaled(self, rows: Floats, report: EncodingReport, keeps_new_gaps: bool) -> Floats:
        indices, arguments = self.scaling
        for part in row_slices(len(rows), CACHED_VALUES // (len(indices) + 1)):
            numbers = rows[part, indices]
            with np.errstate(over="ignore"):
                scaled = rescale(numbers, *arguments)
            if (is_missing := np.isnan(numbers)).any():
                self._count_missing(is_missing, report.rows + part.start, report)
                if keeps_new_gaps:
                    scaled[is_missing & self._had_no_gaps] = np.nan
            rows[part, indices] = scaled
        report.rows += len(rows)
        return rows

    @cached_property
    def _had_no_gaps(self) -> Mask:
        """For each feature in `scaling`."""
        numbers = (number for column in self.columns for number in column.numbers)
        return np.array([not number.marks_missing for number in numbers], bool)

    def filled(self, rows: Singles) -> Singles:
        """Encoded rows, with any gaps that were kept filled as usual."""
        if not (is_gap := np.isnan(rows)).any():
            return rows
        (indices, arguments), fills = self.scaling, np.zeros(self.width, np.float32)
        fills[indices] = rescale(arguments[0], *arguments)
        return np.where(is_gap, fills, rows)

    def _count_missing(self, is_missing: Any, rows_before: int, report: EncodingReport) -> None:
        indices, (fills, *_) = self.scaling
        for i in np.flatnonzero(is_missing.any(axis=0)):
            name = self.columns[bisect(self.starts, indices[i]) - 1].name
            if np.isnan(fills[i]):
                row = rows_before + is_missing[:, i].argmax() + 1
                raise ValueError(f"Row {row:,} lacks {name!r}, which this model cannot fill.")
            report.filled[name] += int(is_missing[:, i].sum())

    def check_for_onnx(self) -> None:
        for column in self.columns:
            if isinstance(column, TextColumn):
                fault = "is free text, whose terms ONNX cannot hash"
            elif isinstance(column, NumberColumn) and column.words:
                fault = (
                    f"has {quoted(column.words, 3)} among its numbers, and an input has one type"
                )
            else:
                continue
            raise ValueError(
                f"Column {column.name!r} {fault}. Save an .apg file, or set `categorical`, or "
                "leave it out of the table or with `features`."
            )

    def libsvm_index(self) -> int:
        """The index of the first column in LIBSVM's text, if the columns go there unchanged."""
        for column in self.columns:
            if not isinstance(column, NumberColumn) or len(column.features) > 1:
                raise ValueError(
                    f"LIBSVM's format cannot encode column {column.name!r}, which is not a plain "
                    "number. Export to ONNX, or leave it out of the table or with `features`."
                )
        _refuse_scaling(self.is_scaled)
        return 1


@dataclass(eq=False)
class NumberedColumns(Record):
    """`width` columns from `first_index` on, each divided by its scale, which keeps them sparse."""

    #: None for a model of a matrix, whose text may count from 0 or from 1.
    first_index: int | None
    width: int
    scales: Vector | None = None

    def check(self) -> None:
        is_valid = self.first_index in (0, 1, None) and 0 < self.width <= MAX_INDEX + 1
        has_scales = self.scales is None or len(self.scales) == self.width
        require(is_valid and has_scales, "the numbered columns are out of range")

    @classmethod
    def learn(cls, parts: Sequence[Rows], may_scale: bool) -> tuple[Self, Rows]:
        """The columns of parsed rows, and those rows encoded."""
        first = min(map(first_index, parts))
        width = max(1, max(part.shape[1] for part in parts) - first)
        return cls.of(stack([columns_from(part, first, width) for part in parts]), first, may_scale)

    @classmethod
    def of(cls, X: Rows, first: int | None, may_scale: bool) -> tuple[Self, Rows]:
        """The same for a sparse matrix."""
        columns = cls(first, X.shape[1])
        # Such files are usually scaled already, and text features must keep their weights.
        if may_scale and np.abs(X.data).max(initial=0) > 1:
            sizes = np.zeros(columns.width)
            np.maximum.at(sizes, X.indices, np.abs(X.data))
            columns.scales = np.where(sizes > 0, sizes, 1.0)
        return columns, columns.scale(X)

    @property
    def start(self) -> int:
        """The first index, or else LIBSVM's."""
        return 1 if self.first_index is None else self.first_index

    @property
    def is_scaled(self) -> bool:
        return self.scales is not None

    @property
    def names(self) -> list[str]:
        return [str(self.start + i) for i in range(self.width)]

    @property
    def owners(self) -> Indices:
        return np.arange(self.width)

    def transform(self, matrix: Any) -> Rows:
        rows = sp.csr_array(check_array(matrix, accept_sparse="csr", dtype=np.float64))
        if rows.shape[1] != self.width:
            raise ValueError(f"X has {rows.shape[1]} columns, and the model {self.width}.")
        return self.scale(rows)

    def encode(self, parsed: Rows, report: EncodingReport) -> Rows:
        """`parsed` has index i in column i."""
        rows = columns_from(parsed, self.start, self.width)
        report.unknown_indices += int(np.count_nonzero(parsed.data) - np.count_nonzero(rows.data))
        report.rows += rows.shape[0]
        return self.scale(rows)

    def scale(self, rows: Rows) -> Rows:
        if self.scales is None:
            return rows
        values = rows.data / self.scales[rows.indices]
        return sp.csr_array((values, rows.indices, rows.indptr), rows.shape)

    def libsvm_index(self) -> int:
        """The index of the first column in LIBSVM's text, if the columns go there unchanged."""
        _refuse_scaling(self.is_scaled)
        return self.start


def _refuse_scaling(is_scaled: bool) -> None:
    if is_scaled:
        raise ValueError(
            "LIBSVM's format cannot hold the scaling of the columns. Export to ONNX, or scale "
            "the data first and fit with `scale=False`."
        )


Layout = NamedColumns | NumberedColumns
