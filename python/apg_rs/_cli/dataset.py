"""Reading a whole file to learn from."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from apg_rs._base.budget import progress_bar
from apg_rs._base.types import Floats, Indices, Labels, Mask, Rows
from apg_rs._cli.options import Reading, Roles, TaskName, gather
from apg_rs._cli.terminal import shows_progress
from apg_rs._tables.cells import Notation, counted, distinct, quoted
from apg_rs._tables.delimited import Dialect
from apg_rs._tables.files import LibsvmText, open_data
from apg_rs._tables.gaps import Gaps
from apg_rs._tables.layouts import NamedColumns, NumberedColumns
from apg_rs._tables.learning import Kinds, Lesson, Sheet, learn
from apg_rs._tables.reader import Table
from apg_rs._tables.survey import Survey
from apg_rs._tables.targets import ClassTarget, Target, ValueTarget, judge_target

#: What the tasks without a target answer.
_ANSWERS: dict[TaskName | None, Target] = {
    TaskName.outliers: ClassTarget("", ["-1", "1"], True),
    TaskName.clusters: ValueTarget(""),
}


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Encoded rows with their targets, and how they came from the file."""

    format: str
    columns: NamedColumns | NumberedColumns
    target: Target
    X: Rows
    y: Labels
    weights: Floats | None = None
    groups: Indices | None = None
    #: Encodes the rows again from some of the targets, if the encoding depends on them.
    encode: Callable[[Floats], Rows] | None = None

    def without_targets_of(self, rows: Mask) -> Self:
        """Encoded as if those rows had none."""
        return replace(self, X=self.encode(np.where(rows, np.nan, self.y))) if self.encode else self

    def held_out(self, share: float, seed: int) -> Mask:
        """The rows to score on."""
        if self.groups is None:
            return hold_out(self.y, self.target, share, seed)
        order = np.random.default_rng(seed).permutation(self.groups.max() + 1)
        if len(order) < 2:
            raise ValueError("--split-by needs a column with at least two groups.")
        totals = np.cumsum(np.bincount(self.groups)[order[:-1]])
        count = np.abs(totals - share * len(self.y)).argmin() + 1 if share else 0
        is_held = np.isin(self.groups, order[:count])
        if isinstance(self.target, ClassTarget) and not np.ptp(self.y[~is_held]):
            raise ValueError("The groups that --split-by leaves to train on have only one class.")
        return is_held

    def batches(self, arrays: Sequence[Any]) -> Iterator[Sequence[Any]]:
        """Pieces of arrays that have a value for each of the same rows."""
        yield arrays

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


@contextmanager
def opened(reading: Reading, notation: Notation, wanted: list[str]) -> Iterator[Table | LibsvmText]:
    dialect, path = gather(Dialect, vars(reading)), reading.data
    with (
        progress_bar("Reading", shows_progress() and (path.is_file() or path.is_dir())) as report,
        open_data(path, dialect, notation, wanted, report) as source,
    ):
        yield source


def read(reading: Reading, roles: Roles, notices: list[str]) -> Dataset:
    survey = survey_for(reading, roles, notices)
    with opened(reading, survey.notation, [roles.target] if roles.target else []) as source:
        if isinstance(source, LibsvmText):
            return _read_libsvm(source, roles, survey)
        selection = Selection.among(source, roles, notices)
        sheet = selection.read(source)
    notices += source.notices
    survey.nominal, gaps = source.nominal, Gaps()
    target = selection.judge_target(sheet.get(selection.target or ""), survey)
    known, y = selection.labelled(sheet, target, survey.notation)
    groups = distinct(known[selection.groups])[1] if selection.groups else None

    def taught(y: Labels, survey: Survey, gaps: Gaps) -> tuple[NamedColumns, Rows]:
        lesson = partial(Lesson, target, y, groups) if selection.target else None
        return selection.learn(known, lesson, survey, gaps)

    columns, X = taught(y, survey, gaps)
    weights = selection.weights_in(known, survey.notation)
    notices += gaps.notices()
    notices += target_notices(target, length(sheet), class_sizes(y, target), selection.target)

    def encode(y: Floats) -> Rows:
        return taught(y, replace(survey, notices=[]), Gaps())[1]

    return Dataset(
        format=source.format,
        columns=columns,
        target=target,
        X=X,
        y=y,
        weights=None if weights is None else weights / mean_weight(weights),
        groups=groups,
        encode=encode if columns.uses_targets else None,
    )


def survey_for(reading: Reading, roles: Roles, notices: list[str]) -> Survey:
    notation = Notation(tuple(reading.missing or ()), reading.decimal_comma, has_flags=True)
    return Survey(notation, not roles.no_scale, notices)


def mean_weight(weights: Floats) -> float:
    """Weights are divided by it. Otherwise their unit would multiply C."""
    if not weights.any():
        raise ValueError("All weights are 0.")
    return float(weights.mean())


def length(sheet: Sheet) -> int:
    return len(next(iter(sheet.values())))


def class_sizes(y: Labels, target: Target) -> Indices:
    """For regression, all rows are of one class."""
    count = len(target.labels) if isinstance(target, ClassTarget) else 1
    return np.bincount(_strata(y, target), minlength=count)


def target_notices(target: Target, rows: int, sizes: Indices, name: str | None) -> Iterator[str]:
    if lacking := rows - int(sizes.sum()):
        yield f"Left out {counted(lacking, 'row')} without {'a target' if name else 'a value'}."
    if name and isinstance(target, ClassTarget) and (sizes == 1).any():
        lone = [target.labels[at] for at in np.flatnonzero(sizes == 1)]
        yield f"A class of the target has only one row: {quoted(lone, 6)}."


def _read_libsvm(source: LibsvmText, roles: Roles, survey: Survey) -> Dataset:
    if roles.ignore or roles.categorical or roles.numeric or roles.weights or roles.split_by:
        raise ValueError("LIBSVM's text has no named columns to ignore or to give a type or role.")
    parts, labels = zip(*source.batches(), strict=True)
    columns, X = NumberedColumns.learn(parts, survey.scales)
    selection = Selection(roles.task, None if roles.task in _ANSWERS else "label")
    target = selection.judge_target(cells := np.concatenate(labels), survey)
    known, y = selection.labelled(
        {"label": cells, "row": np.arange(len(cells))}, target, survey.notation
    )
    survey.notices += target_notices(target, len(cells), class_sizes(y, target), selection.target)
    X = X if len(y) == len(cells) else X[known["row"]]
    return Dataset(format=source.format, columns=columns, target=target, X=X, y=y)


@dataclass(frozen=True)
class Selection:
    """The columns to read and their roles, by the names that the table gives them."""

    task: TaskName | None
    target: str | None
    weights: str | None = None
    groups: str | None = None
    used: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()

    @classmethod
    def among(cls, source: Table, roles: Roles, notices: list[str]) -> Self:
        def own(names: list[str] | None) -> list[str]:
            return [source.names[at] for at in source.locate(names or [])]

        if roles.task in _ANSWERS and roles.target:
            raise ValueError(f"--task {roles.task} has no target. To leave it out, set --ignore.")
        if roles.task not in _ANSWERS and not roles.target:
            raise ValueError(f"Set --target to one of the columns: {quoted(source.names)}.")
        given = (roles.target, roles.weights, roles.split_by)
        target, weights, groups = (name and own([name])[0] for name in given)
        typed = [own(roles.categorical), own(roles.numeric)]
        unused = {target, *own(roles.ignore)} | {weights, groups}.difference(*typed)
        if "column 2" not in source.names and {"column 1"}.difference(unused, *typed) & {
            *source.names
        }:
            notices.append("Left out column 'column 1', which has no name, like an index.")
            unused.add("column 1")
        if not (used := own([name for name in source.names if name not in unused])):
            raise ValueError("No column is left to learn from.")
        categorical, numeric = ([name for name in each if name not in unused] for each in typed)
        return cls(roles.task, target, weights, groups, used, categorical, numeric)

    def read(self, source: Table) -> Sheet:
        texts = list(filter(None, (*self.categorical, *source.nominal, self.groups, self.target)))
        others = [name for name in (*self.used, self.weights) if name and name not in texts]
        batches = list(source.batches(source.locate(others), source.locate(texts)))
        parts = zip(*batches or [[np.empty(0)] * len(others + texts)], strict=True)
        return dict(zip(others + texts, map(np.concatenate, parts), strict=True))

    def judge_target(self, cells: Any, survey: Survey) -> Target:
        if self.task in _ANSWERS:
            return _ANSWERS[self.task]
        if not len(cells):
            raise ValueError("The data has a header, but no rows.")
        has_classes = self.task == TaskName.classification if self.task else None
        if not self.task and self.target in survey.nominal:
            has_classes = True
        return judge_target(str(self.target), cells, has_classes, survey)

    def labelled(self, sheet: Sheet, target: Target, notation: Notation) -> tuple[Sheet, Labels]:
        """The rows that have a target, or for want of one any value, and their encoded targets."""
        if self.target:
            y = target.encode(sheet[self.target], notation)
        else:
            y = np.full(length(sheet), np.nan)
            for cells in itertools.takewhile(lambda _: np.isnan(y).any(), sheet.values()):
                texts, codes = distinct(cells)
                y[np.array(list(map(bool, texts)), bool)[codes]] = 0
        if not (is_known := ~np.isnan(y)).all():
            sheet, y = {name: cells[is_known] for name, cells in sheet.items()}, y[is_known]
        return sheet, y.astype(np.intp) if isinstance(target, ClassTarget) else y

    def learn(
        self, sheet: Sheet, lesson: Callable[[], Lesson] | None, survey: Survey, gaps: Gaps
    ) -> tuple[NamedColumns, Rows]:
        used = {name: sheet[name] for name in self.used}
        return learn(used, Kinds(self.categorical, self.numeric), lesson, survey, gaps)

    def weights_in(self, sheet: Sheet, notation: Notation) -> Floats | None:
        if not self.weights:
            return None
        weights = notation.numbers(sheet[self.weights], self.weights)
        if not (weights >= 0).all():
            raise ValueError(f"Column {self.weights!r} has a weight that is missing or negative.")
        return weights
