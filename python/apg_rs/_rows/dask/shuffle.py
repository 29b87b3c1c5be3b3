"""The local SVM's parts on Dask: the top of the tree from a sample, and then one shuffle.

Each chunk packs the rows that it has for each part into a piece. The pieces are the rows of a Dask
DataFrame, which Dask's own shuffle sorts by part. That serves sparse rows as well as dense ones.
"""

import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from apg_rs._base.budget import TimeBudget
from apg_rs._base.types import Floats, Indices
from apg_rs._numerics.growth import Granule, Partition, grow, halo_widths, route
from apg_rs._numerics.training_set import TrainingSet
from apg_rs._numerics.tree import Tree
from apg_rs._rows.chunks import Chunk, ChunkSettings
from apg_rs._rows.dask.passes import OnDask
from apg_rs._rows.parts import Part, Result
from apg_rs._rows.worker import task_job, task_time

#: About the fewest parts, so that workers have even loads.
_MIN_PARTS = 16
_MAX_PART_VALUES = 1 << 21
_MIN_PART_ROWS = 32_768
#: A shuffle makes several copies, so a chunk goes in slices.
_SLICE_VALUES = 1 << 20
_MAX_SLICES = 8
#: The sample has this many rows for a part of the largest size.
_SAMPLE_ROWS = 256


class ShuffledParts:
    """The parts take the place of the chunks on the workers."""

    def __init__(self, rows: OnDask, least_size: int, seed: int) -> None:
        self.rows, self._seed, self._scheduler = len(rows), seed, rows.scheduler
        size = min(len(rows) // _MIN_PARTS, _MAX_PART_VALUES // rows.values_per_row)
        self.largest_size = min(max(size, _MIN_PART_ROWS, least_size), len(rows))
        top = _grow_top(rows, self.largest_size, seed)
        self.top = top.tree

        cut = partial(_cut, rows.settings, rows.budget.threads)
        shared = dask.delayed((top.tree, halo_widths(top)), traverse=False)
        frames = [dask.delayed(cut)(i, *span, shared) for i, span in enumerate(_slices(rows))]
        count = len(top.granules)
        pieces = dd.from_delayed(frames, meta=_frame({}, 0), verify_meta=False)
        by_part = pieces.set_index("part", divisions=[*range(count), count])
        self._parts = self._scheduler.keep(self._scheduler.run_once(by_part.to_delayed()))
        self._scheduler.release(rows.chunks)

    def map(
        self, work: Callable[[Part, TimeBudget], Result], indices: Sequence[int], budget: TimeBudget
    ) -> Iterator[Result]:
        seconds = budget.remaining() * min(1.0, self._scheduler.threads() / len(indices))
        task = partial(_work_on, work, self._seed, budget.threads, seconds)
        results = self._scheduler.stream(task, [self._parts[i] for i in indices], list(indices))
        for done, result in enumerate(results, 1):
            budget.report(done / len(indices))
            yield result


def _slices(rows: OnDask) -> Iterator[tuple[Any, int, int, int]]:
    """A chunk, the rows before it, and a first and a last row in it."""
    for chunk, size, offset in zip(
        rows.chunks, rows.sizes, accumulate(rows.sizes, initial=0), strict=False
    ):
        count = min(math.ceil(size * rows.values_per_row / _SLICE_VALUES), _MAX_SLICES)
        for start, end in pairwise(size * i // count for i in range(count + 1)):
            yield chunk, offset, start, end


def _grow_top(rows: OnDask, size: int, seed: int) -> Partition:
    """A tree whose leaves have up to about `size` of all the rows, pure or not."""
    starts = list(accumulate(rows.sizes[:-1], initial=0))
    draw = partial(_draw, rows.settings, seed, _SAMPLE_ROWS / size)
    sample = TrainingSet.joined(rows.scheduler.each(draw, rows.chunks, starts))
    root, rng = Partition.root(sample), np.random.default_rng([seed, 1])
    if size == len(rows):
        return root
    return grow(
        sample,
        root,
        _SAMPLE_ROWS,
        rng,
        rows.budget.untimed(),
        lambda _, granules: np.ones(len(granules)),
    )


def _draw(
    settings: ChunkSettings, seed: int, share: float, chunk: Chunk, start: int
) -> TrainingSet:
    """A row's random draw is at its index in one stream, however the rows are chunked."""
    rows, stream = chunk.with_settings(settings), np.random.PCG64(seed).advance(start)
    return rows.take(np.flatnonzero(np.random.Generator(stream).random(len(rows)) < share))


class _Piece(NamedTuple):
    """One chunk's rows for one part, and how far each is outside it: NaN for a member."""

    rows: TrainingSet
    distances: NDArray[np.float32]
    #: Each one's index among the rows of all chunks.
    indices: Indices


def _cut(
    settings: ChunkSettings,
    threads: int,
    number: int,
    chunk: Chunk,
    offset: int,
    start: int,
    end: int,
    top: tuple[Tree, Floats],
) -> pd.DataFrame:
    rows, pieces = chunk.with_settings(settings).take(slice(start, end)), {}
    partition = route(rows, *top, task_job(threads))
    for index, leaf in enumerate(partition.tree.leaves.tolist()):
        granule = partition.granules[leaf]
        # The first chunk sends even an empty piece, so that no part is without one.
        if len(listed := granule.rows) or number == 0:
            inside, order = np.full(len(granule.members), np.nan, np.float32), np.argsort(listed)
            distances = np.concatenate([inside, granule.distances])
            listed = listed[order].astype(np.int64)
            pieces[index] = pickle.dumps(
                _Piece(rows.take(listed), distances[order], offset + start + listed)
            )
    return _frame(pieces, number)


def _frame(pieces: dict[int, bytes], chunk: int) -> pd.DataFrame:
    packed = pd.array(list(pieces.values()), pd.ArrowDtype(pa.large_binary()))
    return pd.DataFrame({"part": np.array(list(pieces), np.int64), "chunk": chunk, "piece": packed})


def _work_on(
    work: Callable[[Part, TimeBudget], Any],
    seed: int,
    threads: int,
    seconds: float,
    pieces: pd.DataFrame,
    index: int,
) -> Any:
    budget = task_time(threads, seconds)
    return work(_joined(pieces, (seed, index)), budget)


def _joined(frame: pd.DataFrame, seed: tuple[int, int]) -> Part:
    """The rows are in their first order, in whatever order the shuffle brought the pieces."""
    pieces = [pickle.loads(frame["piece"].iloc[i]) for i in np.argsort(frame["chunk"].to_numpy())]
    rows = TrainingSet.joined([piece.rows for piece in pieces])
    distances = np.concatenate([piece.distances for piece in pieces])
    numbers, is_member = np.arange(len(rows), dtype=np.uint32), np.isnan(distances)
    granule = Granule(numbers[is_member], numbers[~is_member], distances[~is_member])
    indices = np.concatenate([piece.indices for piece in pieces])
    return Part(rows, Partition.root(rows, granule), seed, indices)
