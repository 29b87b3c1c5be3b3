"""Parquet files to learn from, which stay on a cluster. Only a sample decides their encoding."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from apg_rs._base.inputs import MAX_CLASSES
from apg_rs._base.types import Indices, Labels, Mask, Rows
from apg_rs._cli import dataset
from apg_rs._cli.dataset import Dataset, Selection, Sheet, Target
from apg_rs._cli.folders import naming
from apg_rs._cli.options import Reading, Roles
from apg_rs._cli.sources import open_parquet
from apg_rs._dask.cluster import Cluster
from apg_rs._io.tables import Gaps, NamedColumns
from apg_rs._io.tables.cells import Cells, Notation, distinct

#: The sample has about this many cells, and at least this many rows.
_SAMPLE_CELLS, _LEAST_ROWS = 1 << 22, 1000
#: So many different targets show every class, or else that there are too many.
_ENOUGH_LABELS = 2 * MAX_CLASSES


@dataclass(frozen=True)
class RemoteDataset(Dataset):
    """`X` and `y` are Dask arrays, with a chunk for each file."""

    y: Any
    cluster: Cluster
    sample: Dataset

    def held_out(self, share: float, seed: int) -> Mask:
        def draw(y: Labels, block_id: tuple[int]) -> Mask:
            return dataset.hold_out(y, target, share, [seed, *block_id])

        target = self.target
        is_held: Mask = self.y.map_blocks(draw, meta=np.empty(0, bool))
        return is_held

    def answered(self, estimator: Any, rows: Mask) -> Iterator[tuple[Labels, Labels]]:
        sides: tuple[Any, Any] = self.y[rows], estimator.predict(self.X[rows])
        handles = (self.cluster.scheduler.keep(list(side.to_delayed())) for side in sides)
        return self.cluster.stream(_pair, *handles)

    def at_hand(self) -> Dataset:
        return self.sample


class _Part(NamedTuple):
    """One file, encoded."""

    X: Rows
    y: Labels
    gaps: Gaps
    class_sizes: Indices


def read(cluster: Cluster, reading: Reading, roles: Roles, notices: list[str]) -> RemoteDataset:
    each, files = cluster.scheduler.each, cluster.files
    survey = dataset.survey_for(reading, roles, notices)
    with open_parquet(files[0]) as first:
        names = first.names
    selection = Selection.among(names, roles)
    sheets = cluster.keep(partial(_read, selection), files)
    sample, labels = _sample(cluster, selection, sheets, notices)
    columns = selection.judge(sample, survey)
    target = survey.target(selection.target, labels, roles.task)

    encode = partial(_encode, columns, target, survey.notation)
    parts, gaps = cluster.keep(encode, files, sheets), Gaps()
    tallies, sizes = zip(*each(operator.attrgetter("gaps", "class_sizes"), parts), strict=True)
    cluster.scheduler.release(sheets)
    for own in tallies:
        gaps.add(own)
    class_sizes = np.sum(sizes, axis=0)
    notices += [*gaps.notices(), *dataset.target_notices(target, gaps.rows, class_sizes)]

    drawn = encode(reading.data, sample)
    here = Dataset(first.format, columns, target, drawn.X, drawn.y)
    lengths = [int(own.sum()) for own in sizes]
    X, y = (cluster.joined(parts, field, lengths, getattr(drawn, field)) for field in "Xy")
    return RemoteDataset(**vars(replace(here, X=X, y=y)), cluster=cluster, sample=here)


def _read(selection: Selection, file: Path) -> Sheet:
    with open_parquet(file) as source:
        return selection.read(source)


def _sample(
    cluster: Cluster, selection: Selection, sheets: list[Any], notices: list[str]
) -> tuple[Sheet, Cells]:
    """Rows from every file, and their targets together with any class that they lack."""
    rows = sum(cluster.scheduler.each(_length, sheets))
    share = max(_LEAST_ROWS, _SAMPLE_CELLS // (len(selection.used) + 1)) / max(rows, 1)
    draw = partial(_draw, selection.target, share)
    drawn, labels = zip(
        *cluster.scheduler.each(draw, sheets, list(range(len(sheets)))), strict=True
    )
    sample = {name: np.concatenate([own[name] for own in drawn]) for name in drawn[0]}
    targets = sample[selection.target]
    if len(targets) < rows:
        notices.append(f"The columns were judged on {len(targets):,} of the {rows:,} rows.")
    lacking = sorted(set().union(*labels).difference(distinct(targets)[0]))[:_ENOUGH_LABELS]
    return sample, np.concatenate([targets, np.array(lacking, object)])


def _length(sheet: Sheet) -> int:
    return len(next(iter(sheet.values())))


def _draw(target: str, share: float, sheet: Sheet, seed: int) -> tuple[Sheet, list[str]]:
    is_drawn = np.random.default_rng(seed).random(_length(sheet)) < share
    labels = distinct(sheet[target])[0][:_ENOUGH_LABELS]
    return {name: cells[is_drawn] for name, cells in sheet.items()}, labels


def _encode(
    columns: NamedColumns, target: Target, notation: Notation, file: Path, sheet: Sheet
) -> _Part:
    gaps = Gaps()
    with naming(file):
        X = columns.encode([sheet[name] for name in columns.names], notation, gaps)
        X, y = dataset.labelled(X, sheet[target.name], target, notation)
    return _Part(X, y, gaps, dataset.class_sizes(y, target))


def _pair(truth: Labels, answers: Labels) -> tuple[Labels, Labels]:
    return truth, answers
