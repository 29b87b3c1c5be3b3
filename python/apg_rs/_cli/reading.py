"""From the flags and a file to a `Dataset`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from apg_rs._base.budget import progress_bar
from apg_rs._base.types import Floats
from apg_rs._cli.options import ColumnFlags, Reading, TaskName, gather
from apg_rs._cli.terminal import shows_progress
from apg_rs._table_model.dataset import CLUSTERS, OUTLIERS, Dataset, Labelled
from apg_rs._tables.cells import Cells, Notation, quoted
from apg_rs._tables.delimited import Dialect
from apg_rs._tables.files import LibsvmText, open_data
from apg_rs._tables.gaps import Gaps
from apg_rs._tables.layouts import NumberedColumns
from apg_rs._tables.learning import Encoding
from apg_rs._tables.parquet import Parquet, Part
from apg_rs._tables.reader import Table
from apg_rs._tables.roles import Roles
from apg_rs._tables.sheet import Sheet
from apg_rs._tables.split_columns import AUTO
from apg_rs._tables.survey import Survey
from apg_rs._tables.targets import ClassTarget, Target, judge_target
from apg_rs._tables.wild import without_totals

#: What the tasks without a target answer.
_ANSWERS: dict[TaskName | None, Target] = {TaskName.outliers: OUTLIERS, TaskName.clusters: CLUSTERS}


@contextmanager
def opened(reading: Reading, notation: Notation, wanted: list[str]) -> Iterator[Table | LibsvmText]:
    dialect, path = gather(Dialect, vars(reading)), reading.data
    with (
        progress_bar("Reading", shows_progress() and (path.is_file() or path.is_dir())) as report,
        open_data(path, dialect, notation, wanted, report) as source,
    ):
        yield source


def read(reading: Reading, flags: ColumnFlags, notices: list[str]) -> tuple[Dataset, str]:
    """Also returns the name of the file's format."""
    survey = _survey(reading, flags, notices)
    with opened(reading, survey.notation, [flags.target] if flags.target else []) as source:
        if isinstance(source, LibsvmText):
            return _read_libsvm(source, flags, survey), source.format
        selection = Selection.among(source, flags, notices)
        sheet = selection.read(source)
    notices += source.notices
    sheet, _ = without_totals(sheet, notices)
    survey.nominal, gaps = source.nominal, Gaps()
    cells = sheet.get(selection.target or "")
    labelled = Labelled(selection.judge_target(source, survey, cells), cells)
    weights = selection.weights_in(survey.notation, sheet)
    data = Dataset.of(sheet, labelled, weights, selection.roles, survey, gaps)
    notices += gaps.notices()
    return data, source.format


def read_on(
    cluster: Any, reading: Reading, flags: ColumnFlags, notices: list[str]
) -> tuple[Dataset, str]:
    """The same for Parquet files that stay on a Dask `cluster`."""
    from apg_rs._table_model import remote

    survey, first = _survey(reading, flags, notices), Parquet(cluster.files[0])
    selection = Selection.among(first, flags, notices)
    source = remote.Source(
        selection.read_file, str(selection.target), partial(selection.weights_in, survey.notation)
    )
    judge = partial(selection.judge_target, first, survey)
    return remote.read(cluster, source, judge, selection.roles, survey), first.format


def _survey(reading: Reading, flags: ColumnFlags, notices: list[str]) -> Survey:
    notation = Notation(tuple(reading.missing or ()), reading.decimal_comma, has_flags=True)
    return Survey(notation, not flags.no_scale, notices)


def _read_libsvm(source: LibsvmText, flags: ColumnFlags, survey: Survey) -> Dataset:
    named = (
        flags.ignore,
        flags.categorical,
        flags.numeric,
        flags.weights,
        flags.split_by,
        flags.time,
    )
    if any(named):
        raise ValueError("LIBSVM's text has no named columns to ignore or to give a type or role.")
    parts, labels = zip(*source.batches(), strict=True)
    encoding = Encoding(*NumberedColumns.learn(parts, survey.scales))
    cells = None if flags.task in _ANSWERS else np.concatenate(labels)
    target = Selection(flags.task, "label").judge_target(Table(), survey, cells)
    return Dataset.of_matrix(encoding, Labelled(target, cells), None, survey)


@dataclass(frozen=True)
class Selection:
    """The columns to read and their roles, by the names that the table gives them."""

    task: TaskName | None
    target: str | None
    weights: str | None = None
    roles: Roles = Roles()  # noqa: RUF009

    @classmethod
    def among(cls, source: Table, flags: ColumnFlags, notices: list[str]) -> Self:
        def own(names: Sequence[str] | None) -> list[str]:
            return [source.names[at] for at in source.locate(names or [])]

        def split_column(name: str | None) -> str | None:
            if name not in source.names and (name or AUTO).casefold() in (AUTO, "none"):
                return None if (name or AUTO).casefold() == "none" else AUTO
            return own([str(name)])[0]

        if flags.task in _ANSWERS and flags.target:
            raise ValueError(f"--task {flags.task} has no target. To leave it out, set --ignore.")
        if flags.task not in _ANSWERS and not flags.target:
            raise ValueError(f"Set --target to one of the columns: {quoted(source.names)}.")
        target, weights = (name and own([name])[0] for name in (flags.target, flags.weights))
        split_by, time = map(split_column, (flags.split_by, flags.time))
        if target and target in (split_by, time):
            raise ValueError(f"Rows cannot be held out by the target itself, {target!r}.")
        typed = [own(flags.categorical), own(flags.numeric)]
        unused = {target, *own(flags.ignore)} | {weights}.difference(*typed)
        is_index = "column 2" not in source.names and "column 1" in source.names
        if is_index and {"column 1"}.difference(unused, (split_by, time), *typed):
            notices.append("Left out column 'column 1', which has no name, like an index.")
            unused.add("column 1")
        if not (features := own([name for name in source.names if name not in unused])):
            raise ValueError("No column is left to learn from.")
        categorical, numeric = ([name for name in each if name not in unused] for each in typed)
        return cls(
            flags.task, target, weights, Roles(features, categorical, numeric, split_by, time)
        )

    def read(self, source: Table) -> Sheet:
        features, categorical, _, split_by, time = self.roles
        split_by, time = (None if name == AUTO else name for name in (split_by, time))
        wanted = (*(categorical or ()), *source.nominal, split_by, self.target)
        texts = [name for name in dict.fromkeys(wanted) if name]
        wanted = (*(features or ()), time, self.weights)
        others = [name for name in dict.fromkeys(wanted) if name and name not in texts]
        batches = list(source.batches(source.locate(others), source.locate(texts)))
        parts = zip(*batches or [[np.empty(0)] * len(others + texts)], strict=True)
        return dict(zip(others + texts, map(np.concatenate, parts), strict=True))

    def read_file(self, file: Part) -> Sheet:
        return self.read(Parquet(file))

    def judge_target(self, source: Table, survey: Survey, cells: Cells | None) -> Target:
        if cells is None:
            return _ANSWERS[self.task]
        if not len(cells):
            raise ValueError("The data has a header, but no rows.")
        has_classes = self.task == TaskName.classification if self.task else None
        if not self.task and self.target in survey.nominal:
            has_classes = True
        target = judge_target(str(self.target), cells, has_classes, survey)
        if not isinstance(target, ClassTarget):
            return target
        values = source.values_of(target.name, target.labels)
        return target.as_in_text(survey.notation) if values is None else target.typed(values)

    def weights_in(self, notation: Notation, sheet: Sheet) -> Floats | None:
        return notation.numbers(sheet[self.weights], self.weights) if self.weights else None
