"""Parquet files to learn from, which stay on a cluster. Only a sample decides their encoding."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from apg_rs._base.inputs import MAX_CLASSES
from apg_rs._base.types import Floats, Indices, Labels, Mask, Rows
from apg_rs._cli import dataset
from apg_rs._cli.dataset import Dataset, Selection, length
from apg_rs._cli.options import Reading, Roles
from apg_rs._dask.cluster import Cluster
from apg_rs._tables.cells import Cells, Notation, distinct
from apg_rs._tables.gaps import Gaps
from apg_rs._tables.layouts import NamedColumns
from apg_rs._tables.learning import Sheet
from apg_rs._tables.parquet import Parquet, naming
from apg_rs._tables.targets import Target

#: The sample has about this many cells, and at least this many rows.
_SAMPLE_CELLS, _LEAST_ROWS = 1 << 22, 1000
#: So many different targets show every class, or else that there are too many.
_ENOUGH_LABELS = 2 * MAX_CLASSES


@dataclass(frozen=True, kw_only=True)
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

    def batches(self, arrays: Sequence[Any]) -> Iterator[Sequence[Any]]:
        handles = (self.cluster.scheduler.keep(list(each.to_delayed())) for each in arrays)
        return self.cluster.stream(_together, *handles)

    def at_hand(self) -> Dataset:
        return self.sample


class _Part(NamedTuple):
    """One file, encoded."""

    X: Rows
    y: Labels
    weights: Floats | None
    rows_read: int
    gaps: Gaps
    class_sizes: Indices


def read(cluster: Cluster, reading: Reading, roles: Roles, notices: list[str]) -> RemoteDataset:
    each, files = cluster.scheduler.each, cluster.files
    survey = dataset.survey_for(reading, roles, notices)
    selection = Selection.among(Parquet(files[0]), roles, notices)
    sheets = cluster.keep(partial(_read, selection), files)
    sample, labels = _sample(cluster, selection, sheets, notices)
    target = selection.judge_target(labels, survey)
    # Target encoding would need a pass over the files for each fold.
    known, _ = selection.labelled(sample, target, survey.notation)
    columns, _ = selection.learn(known, None, survey, Gaps())

    encode = partial(_encode, selection, columns, target, survey.notation)
    parts, gaps = cluster.keep(encode, files, sheets), Gaps()
    facts = each(operator.attrgetter("rows_read", "gaps", "class_sizes"), parts)
    rows, tallies, sizes = zip(*facts, strict=True)
    cluster.scheduler.release(sheets)
    for own in tallies:
        gaps.add(own)
    notices += gaps.notices()
    notices += dataset.target_notices(target, sum(rows), np.sum(sizes, axis=0), selection.target)

    drawn, lengths = encode(reading.data, sample), [int(own.sum()) for own in sizes]
    here = Dataset(format=Parquet.format, columns=columns, target=target, X=drawn.X, y=drawn.y)
    fields = ["X", "y", *["weights"] * bool(selection.weights)]
    arrays = {name: cluster.joined(parts, name, lengths, getattr(drawn, name)) for name in fields}
    if drawn.weights is not None:
        arrays["weights"] /= dataset.mean_weight(drawn.weights)
    return RemoteDataset(**vars(here) | arrays, cluster=cluster, sample=here)


def _read(selection: Selection, file: Path) -> Sheet:
    with naming(file):
        return selection.read(Parquet(file))


def _sample(
    cluster: Cluster, selection: Selection, sheets: list[Any], notices: list[str]
) -> tuple[Sheet, Cells]:
    """Rows from every file, and their targets together with any class that they lack."""
    rows = sum(cluster.scheduler.each(length, sheets))
    share = max(_LEAST_ROWS, _SAMPLE_CELLS // (len(selection.used) + 1)) / max(rows, 1)
    draw = partial(_draw, str(selection.target), share)
    drawn, labels = zip(
        *cluster.scheduler.each(draw, sheets, list(range(len(sheets)))), strict=True
    )
    sample = {name: np.concatenate([own[name] for own in drawn]) for name in drawn[0]}
    targets = sample[str(selection.target)]
    if len(targets) < rows:
        notices.append(f"The columns were judged on {len(targets):,} of the {rows:,} rows.")
    lacking = sorted(set().union(*labels).difference(distinct(targets)[0]))[:_ENOUGH_LABELS]
    return sample, np.concatenate([targets, np.array(lacking, object)])


def _draw(target: str, share: float, sheet: Sheet, seed: int) -> tuple[Sheet, list[str]]:
    is_drawn = np.random.default_rng(seed).random(length(sheet)) < share
    labels = distinct(sheet[target])[0][:_ENOUGH_LABELS]
    return {name: cells[is_drawn] for name, cells in sheet.items()}, labels


def _encode(
    selection: Selection,
    columns: NamedColumns,
    target: Target,
    notation: Notation,
    file: Path,
    sheet: Sheet,
) -> _Part:
    gaps = Gaps()
    with naming(file):
        known, y = selection.labelled(sheet, target, notation)
        X = columns.encode([known[name] for name in columns.names], notation, gaps)
        weights = selection.weights_in(known, notation)
    return _Part(X, y, weights, length(sheet), gaps, dataset.class_sizes(y, target))


def _together(*arrays: Any) -> Sequence[Any]:
    return arrays
