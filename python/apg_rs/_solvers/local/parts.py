"""Parts of the rows that are fitted apart. Rows in memory are one part."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol, TypeVar

import numpy as np

from apg_rs._base.budget import TimeBudget
from apg_rs._base.local_model import Tree
from apg_rs._solvers.local.growth import Partition, grow
from apg_rs._solvers.local.sizing import LARGE
from apg_rs._solvers.rows import InMemory

Result = TypeVar("Result")


class Stage(IntEnum):
    """Each has random numbers of its own, so that leaving one out does not change the others."""

    LARGE, FINAL, TRIAL, FOLDS = range(4)


@dataclass(eq=False)
class Part:
    """Rows, and the granule of them that is the root of this part's branch."""

    rows: InMemory
    root: Partition
    seed: tuple[int, int]
    _large: Partition | None = None

    def generator(self, stage: Stage) -> np.random.Generator:
        return np.random.default_rng([*self.seed, stage])

    def grown(self, size: int, time: TimeBudget) -> Partition:
        """Granules of at most `size` members. Up to `LARGE`, they reuse the trial's tree."""
        start = self.root
        if size <= LARGE:
            rng = self.generator(Stage.LARGE)
            start = self._large = self._large or grow(self.rows, start, LARGE, rng, time.untimed())
        if size == LARGE:
            return start
        return grow(self.rows, start, size, self.generator(Stage.FINAL), time.untimed())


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
        self, work: Callable[[Part, TimeBudget], Result], places: Sequence[int], time: TimeBudget
    ) -> Iterator[Result]:
        """The results for the parts at these places, which share the time."""


class OnePart:
    """All rows, in this process."""

    def __init__(self, rows: InMemory, seed: int) -> None:
        self._part = Part(rows, Partition.root(rows), (seed, 0))
        self.top = self._part.root.tree
        self.rows = self.largest_size = int(np.count_nonzero(rows.bounds))

    def map(
        self, work: Callable[[Part, TimeBudget], Result], places: Sequence[int], time: TimeBudget
    ) -> Iterator[Result]:
        yield work(self._part, time)
