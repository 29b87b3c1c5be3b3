"""Parts of the rows that are fitted apart. Rows in memory are one part."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol, TypeVar

import numpy as np

from apg_rs._base.budget import TimeBudget
from apg_rs._base.types import Indices
from apg_rs._core import Job
from apg_rs._numerics.growth import Partition, grow
from apg_rs._numerics.training_set import TrainingSet
from apg_rs._numerics.tree import Tree

Result = TypeVar("Result")


class RandomStream(IntEnum):
    """Each stage has separate random numbers, so that leaving one out changes no other."""

    COARSE, FINAL, TRIAL, FOLDS = range(4)


@dataclass(eq=False)
class Part:
    """Rows, and the granule of them that is the root of this part's branch."""

    rows: TrainingSet
    root: Partition
    seed: tuple[int, int]
    #: Each row's index among those of all parts.
    indices: Indices
    _coarse: Partition | None = None

    def generator(self, stage: RandomStream) -> np.random.Generator:
        return np.random.default_rng([*self.seed, stage])

    def grown(self, size: int, coarse_size: int, job: Job) -> Partition:
        """Granules of at most `size` members. Those of `coarse_size` are grown once, and kept."""
        start = self.root
        if size <= coarse_size:
            rng = self.generator(RandomStream.COARSE)
            start = self._coarse = self._coarse or grow(self.rows, start, coarse_size, rng, job)
        if size == coarse_size:
            return start
        return grow(self.rows, start, size, self.generator(RandomStream.FINAL), job)


class Parts(Protocol):
    """There is a part for each leaf of `top`."""

    @property
    def top(self) -> Tree: ...

    @property
    def rows(self) -> int:
        """How many rows all parts have together."""

    @property
    def largest_size(self) -> int:
        """The largest granule that a part can hold."""

    def map(
        self, work: Callable[[Part, TimeBudget], Result], indices: Sequence[int], budget: TimeBudget
    ) -> Iterator[Result]:
        """The results for the parts at these indices, which share the time."""


class OnePart:
    """All rows, in this process."""

    def __init__(self, rows: TrainingSet, seed: int) -> None:
        self._part = Part(
            rows, Partition.root(rows), (seed, 0), np.arange(len(rows), dtype=np.uint32)
        )
        self.top = self._part.root.tree
        self.rows = self.largest_size = int(np.count_nonzero(rows.weights))

    def map(
        self, work: Callable[[Part, TimeBudget], Result], indices: Sequence[int], budget: TimeBudget
    ) -> Iterator[Result]:
        yield work(self._part, budget)
