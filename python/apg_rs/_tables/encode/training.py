"""A table to learn from: its encoded rows, their targets and weights, and how to split them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._core import Job
from apg_rs._numerics.copies import EqualRows
from apg_rs._numerics.splitter import Splitter
from apg_rs._tables.cells import Vocabulary, counted, quoted
from apg_rs._tables.encode.frames import Columns, take_rows
from apg_rs._tables.encode.inference import ColumnInference
from apg_rs._tables.encode.layouts import Layout, NamedColumns
from apg_rs._tables.encode.learning import Encoding, target_outputs
from apg_rs._tables.encode.report import EncodingReport
from apg_rs._tables.encode.roles import Roles, infer_table
from apg_rs._tables.encode.split_columns import Structure

#: Groups that share a copied row are joined, unless that puts more than this share of rows in one.
MAX_JOINED_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class TrainingTable:
    """`y` has each row's value or, with `classes`, its class's number."""

    #: The cells of the columns that are used, and how they were inferred. A sparse matrix has none.
    raw: Columns
    inference: ColumnInference
    encoding: Encoding
    y: Any
    classes: int
    weights: Floats
    structure: Structure

    @classmethod
    def of(
        cls,
        raw: Columns,
        roles: Roles,
        inference: ColumnInference,
        y: Any,
        classes: int,
        weights: Floats,
    ) -> Self:
        inferred, structure = infer_table(raw, roles, inference)
        encoding = Encoding.of(raw, inferred, target_outputs(classes), inference)
        return cls(
            used_cells(raw, encoding, roles, structure),
            inference,
            encoding,
            y,
            classes,
            weights,
            structure,
        )

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Indices, weights: Floats | None = None) -> Self:
        return replace(
            self,
            raw=take_rows(self.raw, rows),
            encoding=self.encoding.take(rows),
            y=self.y[rows],
            weights=self.weights[rows] if weights is None else weights,
            structure=self.structure.take(rows),
        )

    def as_observations(self) -> Self:
        """With copies merged and counts expanded: the same table, however those were written."""
        rows, weights = self.records.observations()
        if len(rows) == len(self) and (rows == np.arange(len(self))).all():
            return self
        table, columns = self.take(rows, weights), self.encoding.columns
        if not isinstance(columns, NamedColumns):
            return table
        inference = replace(self.inference, notices=[], report=EncodingReport())
        inferred = [inference.again(column, table.raw[column.name]) for column in columns.columns]
        outputs = target_outputs(self.classes)
        return replace(table, encoding=Encoding.of(table.raw, inferred, outputs, inference))

    def encode(self, rng: np.random.Generator, train: Indices | None = None) -> tuple[Layout, Rows]:
        """The columns and all rows, by the targets of the rows `train` alone."""
        if not self.encoding.uses_targets:
            return self.encoding.columns, self.encoding.X
        train = np.arange(len(self)) if train is None else train
        return self.encoding.learn(self.y, self.weights, self.splitter, train, rng)

    def as_new_rows(self, columns: NamedColumns) -> Floats:
        """Under `columns` that were learned on other rows."""
        cells = [self.raw[name] for name in columns.names]
        return columns.encode(cells, self.inference.notation, EncodingReport())

    def why_none_is_held_out(self) -> str:
        split_by, time = (
            name and quoted([name]) for name in (self.structure.split_by, self.structure.time)
        )
        if time:
            groups = f" and of another group of {split_by}" if split_by else ""
            return f"No row can be held out, since none is later by {time}{groups}."
        if split_by:
            return f"No group of {split_by} can be held out: each has all rows of a class."
        return f"No class has more than one row, among {counted(len(self), 'different row')}."

    @cached_property
    def splitter(self) -> Splitter:
        strata = self.y if self.classes else np.zeros(len(self), np.intp)
        groups, times = self.structure.groups, self.structure.times
        # The rows that a split leaves to train on may be one group, or of one time.
        groups = None if groups is None or not np.ptp(groups) else groups
        times = None if times is None or len(np.unique(times[~np.isnan(times)])) < 2 else times
        if groups is None or self.copies is None:
            return Splitter(strata, self.copies if groups is None else groups, times)
        return Splitter(strata, _joined(groups, self.copies), times)

    @cached_property
    def copies(self) -> Indices | None:
        return self._equal_in_columns.units()

    @cached_property
    def records(self) -> EqualRows:
        """The rows that are equal in their group and their time too."""
        keys = self.structure.groups, self.structure.times
        further = [np.nan_to_num(column) for column in keys if column is not None]
        if not further:
            return self._equal_in_columns
        X, owners = np.column_stack([self.encoding.X, *further]), self.encoding.columns.owners
        owners = np.append(owners, owners[-1] + 1 + np.arange(len(further)))
        return EqualRows.find(X, self.y, self.weights, Job(1), owners)

    @cached_property
    def _equal_in_columns(self) -> EqualRows:
        X, owners = self.encoding.X, self.encoding.columns.owners
        return EqualRows.find(X, self.y, self.weights, Job(1), owners)


def used_cells(raw: Columns, encoding: Encoding, roles: Roles, structure: Structure) -> Columns:
    """In the table's order: the features', and the groups' unless the user has left those out."""
    used, split_by = set(encoding.columns.names), structure.split_by
    if split_by and (roles.features is None or Vocabulary(roles.features).find(split_by) >= 0):
        used.add(split_by)
    return {name: cells for name, cells in raw.items() if name in used}


def _joined(groups: Indices, copies: Indices) -> Indices:
    count = int(groups.max()) + 1
    size = count + int(copies.max()) + 1
    links = sp.coo_array((np.ones(len(groups)), (groups, count + copies)), (size, size))
    joined: Indices = connected_components(links.tocsr(), directed=False)[1][groups]
    return joined if np.bincount(joined).max() <= MAX_JOINED_SHARE * len(groups) else groups
