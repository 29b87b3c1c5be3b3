"""From the flags and a file to a `Dataset`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from apg_rs._base.budget import progress_bar
from apg_rs._base.types import Floats
from apg_rs._cli.options import DataFlags, FitFlags, ModelName, TaskName
from apg_rs._cli.terminal import shows_progress
from apg_rs._table_model.dataset import CLUSTERS, OUTLIERS, Dataset, Labelled
from apg_rs._tables.cells import Cells, quoted
from apg_rs._tables.encode.frames import Columns
from apg_rs._tables.encode.inference import ColumnInference
from apg_rs._tables.encode.layouts import NumberedColumns
from apg_rs._tables.encode.learning import Encoding, Kinds
from apg_rs._tables.encode.roles import Roles
from apg_rs._tables.encode.split_columns import AUTO, may_split
from apg_rs._tables.encode.targets import ClassTarget, Target, infer_target
from apg_rs._tables.encode.wild import without_totals
from apg_rs._tables.notation import Notation
from apg_rs._tables.read.files import LibsvmText, open_data
from apg_rs._tables.read.parquet import Parquet, ParquetFile
from apg_rs._tables.read.reader import Dialect, TableReader

#: What the tasks without a target answer.
_ANSWERS: dict[TaskName | None, Target] = {TaskName.outliers: OUTLIERS, TaskName.clusters: CLUSTERS}


@contextmanager
def opened(
    flags: DataFlags, notation: Notation, wanted: list[str]
) -> Iterator[TableReader | LibsvmText]:
    path = flags.data
    dialect = Dialect(flags.encoding, flags.no_header, flags.delimiter, flags.skip, flags.sheet)
    with (
        progress_bar(
            "Reading", shows_progress() and (path.is_file() or path.is_dir())
        ) as on_progress,
        open_data(path, dialect, notation, wanted, on_progress) as source,
    ):
        yield source


def read(flags: FitFlags, notices: list[str]) -> tuple[Dataset, str]:
    """Also returns the name of the file's format."""
    inference = _inference(flags, notices)
    with opened(flags, inference.notation, [flags.target] if flags.target else []) as source:
        if isinstance(source, LibsvmText):
            return _read_libsvm(source, flags, inference), source.format
        selection = Selection.among(source, flags, notices)
        raw = selection.read(source)
    notices += source.notices
    raw, _ = without_totals(raw, notices)
    inference.nominal, inference.notation = source.nominal, source.notation(inference.notation)
    cells = raw.get(selection.target or "")
    labelled = Labelled(selection.infer_target(source, inference, cells), cells)
    weights = selection.weights_in(inference.notation, raw)
    data = Dataset.of(raw, labelled, weights, selection.roles, inference)
    notices += inference.report.notices()
    return data, source.format


def read_on(cluster: Any, flags: FitFlags, notices: list[str]) -> tuple[Dataset, str]:
    """The same for Parquet files that stay on a Dask `cluster`."""
    from apg_rs._table_model import remote

    inference, first = _inference(flags, notices), Parquet(cluster.files[0])
    inference.nominal, selection = first.nominal, Selection.among(first, flags, notices)
    source = remote.Source(
        selection.read_file,
        str(selection.target),
        partial(selection.weights_in, inference.notation),
    )
    infer = partial(selection.infer_target, first, inference)
    arguments = cluster, source, infer, selection.roles, inference
    if flags.model != ModelName.auto:
        return remote.read(*arguments), first.format
    data = remote.read_sample(*arguments, is_small=flags.max_granules is not None, seed=flags.seed)
    notices += inference.report.notices()
    return data, first.format


def _inference(flags: FitFlags, notices: list[str]) -> ColumnInference:
    notation = Notation(tuple(flags.missing or ()), flags.decimal_comma)
    return ColumnInference(notation, not flags.no_scale, notices, is_verbose=True)


def _read_libsvm(source: LibsvmText, flags: FitFlags, inference: ColumnInference) -> Dataset:
    named = flags.ignore, flags.categorical, flags.numeric, flags.text, flags.weights
    if any(named) or flags.split_by or flags.time:
        raise ValueError("LIBSVM's text has no named columns to ignore or to give a type or role.")
    parts, labels = zip(*source.batches(), strict=True)
    encoding = Encoding(*NumberedColumns.learn(parts, inference.scales))
    cells = None if flags.task in _ANSWERS else np.concatenate(labels)
    target = Selection(flags.task, "label").infer_target(TableReader(), inference, cells)
    return Dataset.of_matrix(encoding, Labelled(target, cells), None, inference)


@dataclass(frozen=True)
class Selection:
    """The columns to read and their roles, by the names that the table gives them."""

    task: TaskName | None
    target: str | None
    weights: str | None = None
    roles: Roles = Roles()  # noqa: RUF009

    @classmethod
    def among(cls, source: TableReader, flags: FitFlags, notices: list[str]) -> Self:
        def spelled(names: Sequence[str] | None) -> list[str]:
            return [source.names[i] for i in source.locate(names or [])]

        def split_column(name: str | None) -> str | None:
            if name not in source.names and (name or AUTO).casefold() in (AUTO, "none"):
                return None if (name or AUTO).casefold() == "none" else AUTO
            return spelled([str(name)])[0]

        if flags.task in _ANSWERS and flags.target:
            raise ValueError(f"--task {flags.task} has no target. To leave it out, set --ignore.")
        if flags.task not in _ANSWERS and not flags.target:
            raise ValueError(f"Set --target to one of the columns: {quoted(source.names)}.")
        target, weights = (name and spelled([name])[0] for name in (flags.target, flags.weights))
        split_by, time = map(split_column, (flags.split_by, flags.time))
        if target and target in (split_by, time):
            raise ValueError(f"Rows cannot be held out by the target itself, {target!r}.")
        kinds = Kinds.of(flags.categorical, flags.numeric, flags.text or None).map(spelled)
        unused = {target, *spelled(flags.ignore)} | {weights} - kinds.names
        is_index = "column 2" not in source.names and "column 1" in source.names
        if is_index and {"column 1"}.difference(unused, (split_by, time), kinds.names):
            notices.append("Left out column 'column 1', which has no name, like an index.")
            unused.add("column 1")
        if not (features := spelled([name for name in source.names if name not in unused])):
            raise ValueError("No column is left to learn from.")
        kinds = kinds.map(lambda names: [name for name in names if name not in unused])
        return cls(flags.task, target, weights, Roles(features, kinds, split_by, time))

    def read(self, source: TableReader) -> Columns:
        features, kinds, split_by, time = self.roles
        split_by, time = (None if name == AUTO else name for name in (split_by, time))
        wanted = (*kinds.categorical, *(kinds.text or ()), *source.nominal, split_by, self.target)
        texts = [name for name in dict.fromkeys(wanted) if name]
        is_sought = self.target and AUTO in (self.roles.split_by, self.roles.time)
        wanted = (
            *(features or ()),
            time,
            self.weights,
            *filter(may_split, source.names if is_sought else ()),
        )
        taken = {None, *texts}
        others = [str(name) for name in dict.fromkeys(wanted) if name not in taken]
        batches = list(source.batches(source.locate(others), source.locate(texts)))
        parts = zip(*batches or [[np.empty(0)] * len(others + texts)], strict=True)
        cells = dict(zip(others + texts, map(np.concatenate, parts), strict=True))
        return {name: cells[name] for name in source.names if name in cells}

    def read_file(self, file: ParquetFile) -> Columns:
        return self.read(Parquet(file))

    def infer_target(
        self, source: TableReader, inference: ColumnInference, cells: Cells | None
    ) -> Target:
        if cells is None:
            return _ANSWERS[self.task]
        if not len(cells):
            raise ValueError("The data has a header, but no rows.")
        has_classes = self.task == TaskName.classification if self.task else None
        if not self.task and self.target in inference.nominal:
            has_classes = True
        target = infer_target(str(self.target), cells, has_classes, inference)
        if not isinstance(target, ClassTarget):
            return target
        values = source.values_of(target.name, target.labels)
        return target.as_in_text(inference.notation) if values is None else target.typed(values)

    def weights_in(self, notation: Notation, raw: Columns) -> Floats | None:
        return notation.numbers(raw[self.weights], self.weights) if self.weights else None
