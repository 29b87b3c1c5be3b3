"""An auto model's rows on Dask: a sample on the client, and the rest on the workers.

A row's random draw is at its index in one stream, so each pass finds the same rows, however they
are chunked. Only the `Scheduler` needs Dask itself.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, compress
from operator import methodcaller
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from apg_rs._auto.options import RemoteOptions
from apg_rs._auto.preparation import as_table, single
from apg_rs._base.inputs import check_targets, distinct_labels, read_weights
from apg_rs._base.resources import memory_limit
from apg_rs._base.types import Floats, Indices, Labels, Mask, Singles
from apg_rs._rows.chunks import ClassCounts
from apg_rs._tables.encode.frames import column_names, name_array_columns, take_rows
from apg_rs._tables.encode.layouts import NamedColumns
from apg_rs._tables.encode.report import EncodingReport
from apg_rs._tables.encode.targets import ValueTarget
from apg_rs._tables.notation import Notation

if TYPE_CHECKING:
    from apg_rs._rows.dask.scheduler import Scheduler


class Given(NamedTuple):
    """A table, its targets and any weights. If it is a sample, the `rest` is on a cluster."""

    X: Any
    y: Any
    weights: Any
    rest: "Rest | None" = None


class Encoded(NamedTuple):
    """Rows, their classes' numbers or their scaled targets, and weights of about the mean 1."""

    X: Singles
    y: Any
    weights: Floats

    def take(self, some: slice) -> "Encoded":
        return Encoded(self.X[some].copy(), self.y[some].copy(), self.weights[some].copy())


class Draw(NamedTuple):
    """Which rows are in the sample."""

    seed: int
    #: None for regression, in which all rows are of one class.
    classes: Labels | None
    #: For each class, the probability that a row of it is drawn.
    shares: Floats

    def codes(self, y: Any) -> Indices:
        if self.classes is None:
            return np.zeros(len(y), np.intp)
        classes, codes = distinct_labels(y)
        return np.asarray(np.searchsorted(self.classes, classes)[codes])

    def numbers(self, count: int, offset: int) -> Floats:
        return np.random.Generator(np.random.PCG64(self.seed).advance(offset)).random(count)

    def holds(self, y: Any, offset: int) -> Mask:
        return self.numbers(len(y), offset) < self.shares[self.codes(y)]


@dataclass(frozen=True, eq=False)
class Rest:
    """Each of `chunks` is a task for a table, its targets and its weights, sampled or not."""

    scheduler: "Scheduler"
    chunks: list[Any]
    #: For each chunk, the rows before it.
    offsets: list[int]
    #: The rows that the sample has not taken.
    count: int
    draw: Draw
    mean_weight: float
    target: ValueTarget | None = None

    def __len__(self) -> int:
        return self.count

    def with_target(self, target: ValueTarget) -> Self:
        return replace(self, target=target)

    def encoded(
        self, columns: NamedColumns, notation: Notation, y: Any, share: float = 1.0
    ) -> list[Any]:
        """Handles of about this `share` of each chunk, as `Encoded`. `y` is the sample's."""
        # The sample may have missed a word among a column's numbers.
        reading = columns, replace(notation, is_strict=False)
        targets = self.target, float(y.min()), float(y.max())
        encode = partial(_encode, self.draw, share, reading, targets, self.mean_weight)
        return self.scheduler.keep(self.scheduler.tasks(encode, self.chunks, self.offsets))

    def samples(self, columns: NamedColumns, notation: Notation, y: Any) -> Iterator[Encoded]:
        """Further samples of about the size of the first, which has the targets `y`."""
        count = min(RemoteOptions.FURTHER_SAMPLES, max(2, len(self) // len(y)))
        handles = self.encoded(columns, notation, y, min(1.0, count * len(y) / len(self)))
        for i in range(count):
            parts = self.scheduler.each(methodcaller("take", slice(i, None, count)), handles)
            yield Encoded(*map(np.concatenate, zip(*parts, strict=True)))


def sampled(
    scheduler: "Scheduler",
    chunks: list[Any],
    join: Callable[[list[Any]], Any],
    *,
    has_classes: bool,
    is_small: bool,
    seed: int,
) -> Given:
    """Each of `chunks` is a task for a table, its targets and its weights. `join` stacks tables.

    Rare classes get more than their share of the sample, and less weight.
    """
    chunks = scheduler.tasks(_with_weight, chunks)
    counted = scheduler.compute(scheduler.tasks(partial(_count, has_classes), chunks))
    if not any(counted):
        raise ValueError("X has no row with weight.")
    chunks = list(compress(chunks, counted))
    parts, widths = zip(*filter(None, counted), strict=True)
    classes, counts, totals = ClassCounts.pooled(list(parts))
    sizes = [int(part.counts.sum()) for part in parts]
    if not is_small:
        check_memory(sum(sizes), widths[0], 1)
        # Later passes must find the rows in the same order, which a shuffle does not promise.
        chunks = scheduler.held(chunks)
    draw = Draw(seed, classes, _shares(counts, widths[0], is_small))
    offsets = list(accumulate(sizes[:-1], initial=0))
    tables, targets, drawn_weights = zip(
        *scheduler.compute(scheduler.tasks(partial(_draw, draw), chunks, offsets)), strict=True
    )
    X, y, weights = join(list(tables)), np.concatenate(targets), np.concatenate(drawn_weights)
    if np.ptp(draw.shares):
        weights = weights / draw.shares[draw.codes(y)]
        weights *= totals.sum() / counts.sum() / weights.mean()
    left = sum(sizes) - len(y)
    rest = Rest(scheduler, chunks, offsets, left, draw, float(totals.sum() / counts.sum()))
    return Given(X, y, weights, rest if left else None)


def check_memory(rows: int, features: int, outputs: int) -> None:
    """A full model holds every row, and for each of its leaves an index and the coefficients."""
    size = 4 * rows * (features + RemoteOptions.LEAVES_PER_ROW * (1 + outputs))
    if size > RemoteOptions.MEMORY_SHARE * (limit := memory_limit()):
        raise MemoryError(
            f"A full auto model holds all {rows:,} rows, in at least {size / 1e9:.1f} GB, and this "
            f"client has {limit / 1e9:.1f} GB for that and its work. Set `max_granules`, such as "
            "256, for a small model that needs only a sample here."
        )


def _shares(counts: Indices, width: int, is_small: bool) -> Floats:
    least, most = RemoteOptions.SAMPLE_ROWS_RANGE
    most = RemoteOptions.MAX_SMALL_SAMPLE_ROWS if is_small else most
    size = np.clip(RemoteOptions.SAMPLE_CELLS // width, least, most)
    if counts.sum() <= RemoteOptions.WHOLE_FACTOR * size:
        return np.ones(len(counts))
    of_class = max(RemoteOptions.RARE_SHARE * size / len(counts), RemoteOptions.MIN_CLASS_ROWS)
    return np.asarray(np.maximum(size / counts.sum(), of_class / counts).clip(max=1.0))


def _with_weight(chunk: tuple[Any, Any, Any]) -> tuple[Any, Any, Floats]:
    X, y, weights = chunk
    weights = read_weights(weights, len(y))
    rows = np.flatnonzero(weights)
    return (
        (X, y, weights)
        if weights.all()
        else (take_rows(X, rows), np.asarray(y)[rows], weights[rows])
    )


def _count(has_classes: bool, chunk: tuple[Any, Any, Any]) -> tuple[ClassCounts, int] | None:
    """Also returns its width. None if it is empty."""
    X, y, weights = chunk
    if not len(y):
        return None
    classes, y = distinct_labels(y) if has_classes else (None, check_targets(y))
    width = X.shape[1] if (names := column_names(X)) is None else len(names)
    return ClassCounts.of(classes, y, weights), width


def _draw(draw: Draw, chunk: tuple[Any, Any, Any], offset: int) -> tuple[Any, Any, Floats]:
    X, y, weights = chunk
    rows = np.flatnonzero(draw.holds(y, offset))
    return take_rows(X, rows), np.asarray(y)[rows], weights[rows]


def _encode(
    draw: Draw,
    share: float,
    reading: tuple[NamedColumns, Notation],
    targets: tuple[ValueTarget | None, float, float],
    mean_weight: float,
    chunk: tuple[Any, Any, Any],
    offset: int,
) -> Encoded:
    """Targets are held within the sample's range, outside which its logarithm may not exist."""
    (X, y, weights), (columns, notation), (target, low, high) = chunk, reading, targets
    weights = weights / mean_weight
    # The sample has the lowest numbers, and these rows the highest.
    is_kept = ~draw.holds(y, offset) & (draw.numbers(len(y), offset) >= 1 - share)
    if target is None:
        y = draw.codes(y)
    else:
        is_kept &= ~np.isin(y := check_targets(y), target.wild)
        y = ((y - target.centre) / target.scale).clip(low, high)
    if not len(rows := np.flatnonzero(is_kept)):
        return Encoded(np.empty((0, columns.width), np.float32), y[rows], weights[rows])
    table = as_table(take_rows(X, rows))
    table = name_array_columns(table) if column_names(table) is None else table
    return Encoded(
        single(columns.encode(columns.select(table), notation, EncodingReport())),
        y[rows],
        weights[rows],
    )
