"""Passes over chunks that stay where they are. Each chunk's task is a pass of `TrainingSet`."""

import copy
import threading
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any
from uuid import UUID

import numpy as np

from apg_rs._base.budget import TRAINING_SHARE, TimeBudget
from apg_rs._base.inputs import borrowable
from apg_rs._base.kernels import Kernel
from apg_rs._base.moments import Moments
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._core import Design, Job
from apg_rs._numerics.basis import Basis, Pass
from apg_rs._numerics.sampling import class_boosts, highest_priorities, priorities
from apg_rs._numerics.training_set import Sampler, TrainingSet
from apg_rs._rows.chunks import Chunk, ChunkSettings
from apg_rs._rows.dask.scheduler import Scheduler
from apg_rs._rows.worker import spare_bytes, task_job

#: The core chooses how to encode rows from this many of them.
_ENCODING_ROWS = 255
#: A priority's band is its float without these last bits. There are 16 bands to a doubling, so a
#: sample that ends with a whole band has at most 6% more rows than it needs.
_BAND_BITS = 48


@dataclass(frozen=True, eq=False)
class OnDask:
    """`chunks` are handles of `Chunk`s, which have `sizes` rows."""

    scheduler: Scheduler
    chunks: list[Any]
    sizes: list[int]
    values_per_row: int
    #: The weight of each class. For regression all rows are of one.
    class_totals: Floats
    budget: TimeBudget
    settings: ChunkSettings

    def __len__(self) -> int:
        return sum(self.sizes)

    @property
    def classes(self) -> int:
        return 0 if self.settings.classes is None else len(self.settings.classes)

    def moments(self) -> Moments:
        return Moments.pooled(self.scheduler.each(_moments, self.chunks))

    def sampler(self, rng: np.random.Generator) -> Sampler:
        """The same samples as `TrainingSet` would draw, however the rows are chunked."""
        boosts = class_boosts(self.settings.C * self.settings.factors * self.class_totals)
        stream: Any = rng.bit_generator
        sampler = _PrioritySampler(self.settings, boosts, copy.deepcopy(stream))
        stream.advance(len(self))
        offsets = list(accumulate(self.sizes[:-1], initial=0))
        tally: Counter[int] = Counter()
        for band_counts in self.scheduler.each(sampler.tally, self.chunks, offsets):
            tally.update(dict(band_counts.tolist()))
        bands = sorted(tally, reverse=True)
        reached = np.cumsum([tally[band] for band in bands])

        def sample(size: int) -> tuple[TrainingSet, Floats]:
            # The row after the sample's last is needed too: its priority is the threshold.
            lowest = bands[min(int(np.searchsorted(reached, size + 1)), len(bands) - 1)]
            parts = self.scheduler.each(partial(sampler.draw, lowest), self.chunks, offsets)
            drawn = TrainingSet.joined([rows for rows, _ in parts])
            ranks = np.concatenate([ranks for _, ranks in parts])
            # Chunks that were made again in another order may have a few rows less in these bands.
            floor = _least_priority(lowest) if size < reached[-1] else 0.0
            rows, counts = highest_priorities(ranks, drawn.boosted_weights(boosts), size, floor)
            return drawn.take(rows), counts

        return sample

    def loss_and_gradient(self, basis: Basis) -> Pass:
        unpacked = _SharedBasis(basis.kernel, basis.centres, basis.sample[:_ENCODING_ROWS].copy())
        shared = [self.scheduler.share(unpacked)] * len(self.chunks)

        def run(job: Job, width: float, parameters: Floats) -> tuple[float, Floats]:
            task = partial(_gradient, self.settings, self.budget.threads, width, parameters)
            seconds = self.budget.remaining(TRAINING_SHARE)
            sums = self.scheduler.total(task, self.chunks, shared, seconds=seconds)
            return float(sums[0]), sums[1:].reshape(parameters.shape)

        return run


def _moments(chunk: Chunk) -> Moments:
    return Moments.of(chunk.X)


@dataclass(frozen=True, eq=False)
class _PrioritySampler:
    """A row's priority comes from its index in one random stream, so no priority is stored."""

    settings: ChunkSettings
    boosts: Floats
    stream: Any

    def tally(self, chunk: Chunk, offset: int) -> Indices:
        """A row for each band, with the number of rows in it. Rows without weight are in none."""
        _, ranks = self._rank(chunk, offset)
        return np.column_stack(np.unique(_bands(ranks[ranks > 0]), return_counts=True))

    def draw(self, lowest: int, chunk: Chunk, offset: int) -> tuple[TrainingSet, Floats]:
        """The rows in the band `lowest` or above it, and their priorities."""
        rows, ranks = self._rank(chunk, offset)
        drawn = np.flatnonzero((_bands(ranks) >= lowest) & (ranks > 0))
        return rows.take(drawn), ranks[drawn]

    def _rank(self, chunk: Chunk, offset: int) -> tuple[TrainingSet, Floats]:
        rows, stream = chunk.with_settings(self.settings), copy.deepcopy(self.stream)
        stream.advance(offset)
        return rows, priorities(rows.boosted_weights(self.boosts), np.random.Generator(stream))


def _bands(ranks: Floats) -> Indices:
    return ranks.view(np.int64) >> _BAND_BITS


def _least_priority(band: int) -> float:
    return float(np.int64(band << _BAND_BITS).view(np.float64))


class _SharedBasis:
    """What a worker needs to pack a basis, which it does once for all its chunks and passes."""

    def __init__(self, kernel: Kernel, centres: Rows, sample: Rows) -> None:
        self._contents, self._lock = (kernel, centres, sample), threading.Lock()
        self._basis: Basis | None = None
        self._designs: dict[UUID, list[Design]] = {}
        self._cached_bytes = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._contents

    def open(self, chunk: Chunk, rows: TrainingSet, job: Job) -> list[Design]:
        """For the `rows` of `chunk`. The first chunks to come get a cache of their own size."""
        with self._lock:
            self._basis = self._basis or Basis.pack(*self._contents, job)
            if chunk.identity in self._designs:
                return self._designs[chunk.identity]
            size = min(8 * len(rows) * rows.values_per_row, spare_bytes() - self._cached_bytes)
            designs = rows.designs(self._basis, size)
            if size:
                self._designs[chunk.identity] = designs
                self._cached_bytes += size
            return designs


def _gradient(
    settings: ChunkSettings,
    threads: int,
    width: float,
    parameters: Floats,
    chunk: Chunk,
    shared: _SharedBasis,
) -> Floats:
    """The loss, and then its gradient."""
    job, rows = task_job(threads), chunk.with_settings(settings)
    evaluate = rows.pass_with(shared.open(chunk, rows, job))
    return np.append(*evaluate(job, width, borrowable(parameters)))
