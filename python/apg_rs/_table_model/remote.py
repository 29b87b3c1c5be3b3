"""Parquet files to learn from, which stay on a cluster. Only a sample decides their encoding."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from apg_rs._auto.remote import Given, Rest, sampled
from apg_rs._base.inputs import MAX_CLASSES
from apg_rs._base.parameters import draw_seed
from apg_rs._base.types import Floats, Indices, Labels, Rows
from apg_rs._numerics.copies import row_keys
from apg_rs._numerics.splitter import SplitRule
from apg_rs._rows.dask.alignment import as_tuple
from apg_rs._rows.dask.cluster import Cluster
from apg_rs._table_model.dataset import Batch, Dataset, Labelled, checked, scaled
from apg_rs._tables.cells import Cells, distinct
from apg_rs._tables.encode.columns import DateColumn, NumberColumn
from apg_rs._tables.encode.frames import Columns, count_rows, take_rows
from apg_rs._tables.encode.inference import ColumnInference
from apg_rs._tables.encode.layouts import Layout, NamedColumns
from apg_rs._tables.encode.report import EncodingReport
from apg_rs._tables.encode.roles import Roles
from apg_rs._tables.encode.split_columns import group_keys, time_column
from apg_rs._tables.encode.targets import Target
from apg_rs._tables.notation import Notation
from apg_rs._tables.read.parquet import ParquetFile, naming

_SAMPLE_CELLS = 1 << 22
_SAMPLE_TARGETS = 1 << 18
_MIN_SAMPLE_ROWS = 1000
#: These show every class, or else that there are too many.
_ENOUGH_LABELS = 2 * MAX_CLASSES


class Source(NamedTuple):
    """How a worker gets a file's cells, and which of them are what."""

    read: Callable[[ParquetFile], Columns]
    target: str
    #: Gets a table's weights, if there are any.
    weights: Callable[[Columns], Floats | None]


@dataclass(frozen=True)
class RemoteDataset(Dataset):
    """`table` is the sample. `rows` are Dask arrays with a chunk for each file."""

    cluster: Cluster
    rows: Batch
    #: For each row, a key of its group or else of its values, and its time or NaN.
    keys: Any
    times: Any
    count: int

    def __len__(self) -> int:
        return self.count

    def hold_out(self, share: float, rng: np.random.Generator) -> tuple[Self, Self] | None:
        if not share:
            return None
        structure, seed = self.table.structure, draw_seed(rng)
        is_keyed = bool(structure.split_by) or self.table.copies is not None
        rule = SplitRule.of(self.table.splitter, share, has_groups=bool(structure.split_by))

        def sides(keys: Any, times: Floats, y: Labels, block_id: tuple[int]) -> Indices:
            strata = y if classes else np.zeros(len(y), np.intp)
            block_rng = np.random.default_rng([seed, *block_id])
            return rule.sides(strata, keys if is_keyed else None, times, seed, block_rng)

        classes = self.table.classes
        side = self.keys.map_blocks(sides, self.times, self.rows.y, meta=np.empty(0, np.int8))
        train, test = (
            Batch(*(None if array is None else array[side == wanted] for array in self.rows))
            for wanted in (SplitRule.TRAIN, SplitRule.TEST)
        )
        sample, _ = self.at_hand().hold_out(share, rng) or (self, None)
        return replace(self, rows=train, table=sample.table), replace(self, rows=test)

    def for_training(self, rng: np.random.Generator) -> tuple[Layout, Batch]:
        return self.table.encoding.columns, self.rows

    def for_scoring(self, columns: Layout) -> Batch:
        return self.rows

    def pieces(self, arrays: Sequence[Any]) -> Iterator[Sequence[Any]]:
        keep = self.cluster.scheduler.keep
        handles = (keep(list(array.to_delayed().ravel())) for array in arrays)
        return self.cluster.stream(as_tuple, *handles)

    def at_hand(self) -> Dataset:
        return Dataset(self.table, self.target, self.weight_unit)


@dataclass(frozen=True)
class SampledDataset(Dataset):
    """For an auto model, which leaves the `rest` on the workers. A split has only the sample."""

    rest: Rest

    def __len__(self) -> int:
        return len(self.table) + len(self.rest)

    def for_auto_model(self) -> Given:
        return super().for_auto_model()._replace(rest=self.rest)


class _Encoder(NamedTuple):
    """All that a worker needs to encode a file."""

    source: Source
    columns: NamedColumns
    target: Target
    notation: Notation
    weight_unit: float | None
    split_by: str | None
    time: DateColumn | NumberColumn | None


class _Encoded(NamedTuple):
    """One file, encoded."""

    X: Rows
    y: Labels
    weights: Floats | None
    keys: Any
    times: Floats
    rows_read: int
    report: EncodingReport
    class_sizes: Indices


def read(
    cluster: Cluster,
    source: Source,
    infer_target: Callable[[Cells], Target],
    roles: Roles,
    inference: ColumnInference,
) -> RemoteDataset:
    files, notation = cluster.files, inference.notation
    handles = cluster.keep(partial(_read, source), files)
    count, sample, labels = _sample(cluster, source.target, handles, _SAMPLE_CELLS)
    if count_rows(sample) < count:
        inference.notices.append(_sample_notice(count_rows(sample), count))
    labelled = Labelled(infer_target(labels), sample[source.target])
    weights = source.weights(sample)
    here = Dataset.of(sample, labelled, weights, roles, inference, is_sample=True)
    columns, (split_by, time, *_) = here.table.encoding.columns, here.table.structure
    assert isinstance(columns, NamedColumns)
    clock = time_column(time, sample[time], inference) if time else None
    # The sample may have missed a word among a column's numbers.
    notation = replace(notation, is_strict=False)
    encoder = _Encoder(source, columns, here.target, notation, here.weight_unit, split_by, clock)

    parts = cluster.keep(partial(_encode, encoder), files, handles)
    report = EncodingReport()
    facts = cluster.scheduler.each(operator.attrgetter("rows_read", "report", "class_sizes"), parts)
    rows, tallies, sizes = zip(*facts, strict=True)
    cluster.scheduler.release(handles)
    for part_report in tallies:
        report.add(part_report)
    inference.notices += [
        *labelled.notices(sum(rows), np.sum(sizes, axis=0)),
        *report.notices(),
    ]

    like, lengths = _encode(encoder, files[0], sample), [int(size.sum()) for size in sizes]
    X, y, weights, keys, times = (
        None if example is None else cluster.joined(parts, name, lengths, example)
        for name, example in zip(_Encoded._fields, like[:5], strict=False)
    )
    arrays = Batch(X, y, weights), keys, times, sum(lengths)
    return RemoteDataset(here.table, here.target, here.weight_unit, cluster, *arrays)


def read_sample(
    cluster: Cluster,
    source: Source,
    infer_target: Callable[[Cells], Target],
    roles: Roles,
    inference: ColumnInference,
    *,
    is_small: bool,
    seed: int,
) -> Dataset:
    """The same for an auto model. No worker keeps the cells of a small one's files."""
    files, scheduler = cluster.files, cluster.scheduler
    handles = cluster.keep(partial(_read_target, source), files)
    rows, _, labels = _sample(cluster, source.target, handles, _SAMPLE_TARGETS)
    target, notation = infer_target(labels), replace(inference.notation, is_strict=False)
    known = sum(scheduler.each(partial(_count_known, source, target, notation), handles))
    scheduler.release(handles)
    chunks = scheduler.tasks(partial(_read_known, source, target, notation), files)
    sample, _, weights, rest = sampled(
        scheduler, chunks, _joined, has_classes=bool(target.labels), is_small=is_small, seed=seed
    )
    labelled = Labelled(target, sample[source.target])
    data = Dataset.of(sample, labelled, weights if np.ptp(weights) else None, roles, inference)
    if rest:
        data = SampledDataset(data.table, data.target, data.weight_unit, rest)
        inference.notices.append(_sample_notice(len(data.table), len(data)))
    inference.notices += labelled.notices(rows, np.array([known]))
    return data


def _read_target(source: Source, file: ParquetFile) -> Columns:
    return {source.target: _read(source, file)[source.target]}


def _count_known(source: Source, target: Target, notation: Notation, raw: Columns) -> int:
    return len(Labelled(target, raw[source.target]).known(raw, notation)[1])


def _read_known(
    source: Source, target: Target, notation: Notation, file: ParquetFile
) -> tuple[Columns, Labels, Floats | None]:
    """The rows that have a target, their classes' numbers or values, and their weights."""
    raw = _read(source, file)
    with naming(file.path):
        is_known, y = Labelled(target, raw[source.target]).known(raw, notation)
        known = raw if is_known.all() else take_rows(raw, is_known)
        weights = source.weights(known)
    return known, y, None if weights is None else checked(weights)


def _joined(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _sample_notice(sampled: int, rows: int) -> str:
    return f"The columns were inferred from {sampled:,} of the {rows:,} rows."


def _read(source: Source, file: ParquetFile) -> Columns:
    with naming(file.path):
        return source.read(file)


def _sample(
    cluster: Cluster, target: str, handles: list[Any], cells: int
) -> tuple[int, Columns, Cells]:
    """The number of rows, some from every file, and their targets with any class that they lack."""
    run = cluster.scheduler.each
    rows, width = sum(run(count_rows, handles)), run(len, handles[:1])[0]
    share = max(_MIN_SAMPLE_ROWS, cells // width) / max(rows, 1)
    found = run(partial(_draw, target, share), handles, list(range(len(handles))))
    drawn, labels = zip(*found, strict=True)
    targets = (sample := _joined(drawn))[target]
    lacking = sorted(set().union(*labels).difference(distinct(targets)[0]))[:_ENOUGH_LABELS]
    return rows, sample, np.concatenate([targets, np.array(lacking, object)])


def _draw(target: str, share: float, raw: Columns, seed: int) -> tuple[Columns, list[str]]:
    is_drawn = np.random.default_rng(seed).random(count_rows(raw)) < share
    return take_rows(raw, is_drawn), distinct(raw[target])[0][:_ENOUGH_LABELS]


def _encode(encoder: _Encoder, file: ParquetFile, raw: Columns) -> _Encoded:
    source, columns, target, notation, weight_unit, split_by, time = encoder
    report, labelled = EncodingReport(), Labelled(target, raw[source.target])
    with naming(file.path):
        is_known, y = labelled.known(raw, notation)
        known = take_rows(raw, is_known)
        X = columns.encode([known[name] for name in columns.names], notation, report)
        weights = source.weights(known)
        times = (
            time.read(known[time.name], notation, EncodingReport())[:, 0] if time else np.nan * y
        )
    keys = group_keys(known[split_by], row_keys(X), notation) if split_by else row_keys(X)
    weights = None if weights is None else checked(weights) / (weight_unit or 1.0)
    sizes = labelled.class_sizes(y)
    return _Encoded(X, scaled(y, target), weights, keys, times, count_rows(raw), report, sizes)
