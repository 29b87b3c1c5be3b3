"""Reading a whole file to learn from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from apg_rs._base.inputs import stack
from apg_rs._base.types import Indices, Labels, Mask, Rows
from apg_rs._cli.options import Reading, Roles
from apg_rs._cli.sources import LibsvmText, Table, open_data
from apg_rs._cli.survey import Survey
from apg_rs._io import svmlight
from apg_rs._io.tables import ClassTarget, Gaps, NamedColumns, NumberedColumns, ValueTarget
from apg_rs._io.tables.cells import Cells, Notation, counted, distinct, locate, quoted

Target = ClassTarget | ValueTarget
#: The cells of each column, by its name.
Sheet = dict[str, Cells]


@dataclass(frozen=True)
class Dataset:
    """Encoded rows with their targets, and how they came from the file."""

    format: str
    columns: NamedColumns | NumberedColumns
    target: Target
    X: Rows
    y: Labels

    def held_out(self, share: float, seed: int) -> Mask:
        """The rows to score on."""
        return hold_out(self.y, self.target, share, seed)

    def answered(self, estimator: Any, rows: Mask) -> Iterator[tuple[Labels, Labels]]:
        """Batches of the targets of `rows`, with the estimator's answers."""
        yield self.y[rows], estimator.predict(self.X[rows])

    def at_hand(self) -> "Dataset":
        """Rows that this process holds."""
        return self


def hold_out(y: Labels, target: Target, share: float, seed: int | list[int]) -> Mask:
    """Each class gives that share of its rows, rounded down."""
    strata = _strata(y, target)
    order = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
    groups = np.split(order, np.cumsum(np.bincount(strata))[:-1])
    is_held = np.zeros(len(strata), bool)
    is_held[np.concatenate([rows[: int(share * len(rows))] for rows in groups])] = True
    return is_held


def _strata(y: Labels, target: Target) -> Indices:
    return y if isinstance(target, ClassTarget) else np.zeros(len(y), np.intp)


def read(reading: Reading, roles: Roles, notices: list[str]) -> Dataset:
    survey = survey_for(reading, roles, notices)
    with open_data(reading, survey.notation, [roles.target] if roles.target else []) as source:
        columns: NamedColumns | NumberedColumns
        if isinstance(source, LibsvmText):
            columns, X, name, cells = _read_libsvm(source, roles)
        else:
            columns, X, name, cells = _read_table(source, roles, survey)
    target = survey.target(name, cells, roles.task)
    X, y = labelled(X, cells, target, survey.notation)
    notices.extend(target_notices(target, len(cells), class_sizes(y, target)))
    return Dataset(source.format, columns, target, X, y)


def survey_for(reading: Reading, roles: Roles, notices: list[str]) -> Survey:
    notation = Notation(tuple(reading.missing or ()), reading.decimal_comma)
    return Survey(notation, not roles.no_scale, notices)


def labelled(X: Rows, cells: Cells, target: Target, notation: Notation) -> tuple[Rows, Labels]:
    """The rows that have a target, and those targets encoded."""
    y = target.encode(cells, notation)
    if (unlabelled := np.isnan(y)).any():
        X, y = X[np.flatnonzero(~unlabelled)], y[~unlabelled]
    return X, y.astype(np.intp) if isinstance(target, ClassTarget) else y


def class_sizes(y: Labels, target: Target) -> Indices:
    """For regression, all rows are of one class."""
    count = len(target.labels) if isinstance(target, ClassTarget) else 1
    return np.bincount(_strata(y, target), minlength=count)


def target_notices(target: Target, rows_read: int, sizes: Indices) -> Iterator[str]:
    if unlabelled := rows_read - int(sizes.sum()):
        yield f"Left out {counted(unlabelled, 'row')} without a target."
    if isinstance(target, ClassTarget) and (sizes == 1).any():
        lone = [target.labels[at] for at in np.flatnonzero(sizes == 1)]
        yield f"A class of the target has only one row: {quoted(lone, 6)}."


def _read_libsvm(source: LibsvmText, roles: Roles) -> tuple[NumberedColumns, Rows, str, Cells]:
    if roles.ignore or roles.categorical or roles.numeric:
        raise ValueError("LIBSVM's text has no named columns to ignore or to give a type.")
    parts, labels = zip(*source.batches(), strict=True)
    first = min(map(svmlight.first_index, parts))
    width = max(1, max(part.shape[1] for part in parts) - first)
    X = stack([svmlight.columns_from(part, first, width) for part in parts])
    columns = NumberedColumns(first, width)
    # Such files are usually scaled already, and text features must keep their weights.
    if not roles.no_scale and np.abs(X.data).max(initial=0) > 1:
        sizes = np.zeros(width)
        np.maximum.at(sizes, X.indices, np.abs(X.data))
        columns.scales = np.where(sizes > 0, sizes, 1.0)
    return columns, columns.scale(X), "label", np.concatenate(labels)


def _read_table(
    source: Table, roles: Roles, survey: Survey
) -> tuple[NamedColumns, Rows, str, Cells]:
    selection = Selection.among(source.names, roles)
    sheet = selection.read(source)
    survey.notices.extend(source.notices())
    columns, gaps = selection.judge(sheet, survey), Gaps()
    X = columns.encode([sheet[name] for name in columns.names], survey.notation, gaps)
    survey.notices.extend(gaps.notices())
    return columns, X, selection.target, sheet[selection.target]


@dataclass(frozen=True)
class Selection:
    """The columns to read, by the names that the table gives them."""

    target: str
    used: list[str]
    categorical: set[str]
    numeric: set[str]

    @classmethod
    def among(cls, names: list[str], roles: Roles) -> Self:
        if roles.target is None:
            raise ValueError(f"Set --target to one of the columns: {quoted(names)}.")
        (target,), ignored, categorical, numeric = (
            {names[at] for at in locate(each or [], names)}
            for each in ([roles.target], roles.ignore, roles.categorical, roles.numeric)
        )
        used = [name for name in names if name != target and name not in ignored]
        return cls(target, used, categorical, numeric)

    def read(self, source: Table) -> Sheet:
        others = [name for name in self.used if name not in self.categorical]
        texts = [*(name for name in self.used if name in self.categorical), self.target]
        places = (locate(names, source.names) for names in (others, texts))
        batches = [list(map(_compact, batch)) for batch in source.batches(*places)]
        parts = zip(*batches or [[np.empty(0)] * len(others + texts)], strict=True)
        return dict(zip(others + texts, map(np.concatenate, parts), strict=True))

    def judge(self, sheet: Sheet, survey: Survey) -> NamedColumns:
        """The columns that are of use, and how to encode each."""
        if not len(sheet[self.target]):
            raise ValueError("The data has a header, but no rows.")
        as_text = dict.fromkeys(self.categorical, survey.categories)
        judges = as_text | dict.fromkeys(self.numeric, survey.numbers)
        judged = [judges.get(name, survey.column)(name, sheet[name]) for name in self.used]
        if not (kept := [column for column in judged if column]):
            raise ValueError("No column is left to learn from.")
        return NamedColumns(kept, list(survey.notation.missing))


def _compact(cells: Cells) -> Cells:
    """The same cells, with one string for all that are equal."""
    if cells.dtype != object:
        return cells
    texts, codes = distinct(cells)
    return np.array(texts, object)[codes]
