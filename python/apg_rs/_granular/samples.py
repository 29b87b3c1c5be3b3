"""The samples on which the loops' rounds train, and the held-out rows that judge them."""

from typing import NamedTuple

import numpy as np

from apg_rs._base.budget import TimeBudget
from apg_rs._core import Job
from apg_rs._solvers.copies import splitter_for
from apg_rs._solvers.rows import Backend, InMemory

#: The rows that are granulated: at least so many, and so many for each granule.
_FIRST_ROWS, _FIRST_ROWS_PER_CENTRE = 1024, 4
#: A round's sample has so many rows for each centre.
_ROWS_PER_CENTRE = 40
#: So that what a round gains is the centres' doing and not the sample's, it has at least this share
#: of all rows, between two numbers.
_LEAST_SHARE, _LEAST_ROWS = 1 / 6, (32_768, 131_072)
#: Granules are measured and split on this many of those for each centre.
_SPLITTING_ROWS_PER_CENTRE = 24
#: The most values in a round's sample and its outputs: half a gigabyte.
_MAX_VALUES = 1 << 26
#: The last descent would gain nothing from more rows.
_DESCENT_ROWS = 1 << 18
#: For each second of `max_time` there is time to copy so many values, and always so many rows.
_VALUES_PER_SECOND, _LEAST_AFFORDABLE = 3e6, 8192
#: Every so many rows of a sample are held out, if that makes at least so many.
_HELD_OUT_EVERY, _LEAST_HELD_OUT = 4, 50


class Sample(NamedTuple):
    training: InMemory
    held_out: InMemory | None

    def to_split(self, centres: int) -> InMemory:
        """Held-out rows are among them, or a rare one would never get a centre."""
        size = _SPLITTING_ROWS_PER_CENTRE * centres
        if self.held_out is None:
            return self.training.take(slice(size))
        out = size // _HELD_OUT_EVERY
        return InMemory.joined(
            [self.training.take(slice(size - out)), self.held_out.take(slice(out))]
        )


class Samples:
    """Growing samples, whose bounds are scaled up to stand for all rows.

    Each begins with the smaller ones' rows, so a row is held out of every round or of none.
    """

    def __init__(self, rows: Backend, rng: np.random.Generator, time: TimeBudget) -> None:
        self._job, seconds = time.untimed(), time.seconds
        self._draw, self._width = rows.sampler(rng), rows.values_per_row
        self._largest = min(
            len(rows), max(_FIRST_ROWS, _MAX_VALUES // (self._width + rows.classes))
        )
        self._affordable = max(_LEAST_AFFORDABLE, seconds * _VALUES_PER_SECOND / self._width)
        least = np.clip(_LEAST_SHARE * len(rows), *_LEAST_ROWS)
        self._least, self._size = int(min(least, self._affordable / 2)), 0
        self._latest: Sample | None = None

    def take(self, size: int) -> InMemory:
        rows, counts = self._draw(size)
        return rows.scaled(counts)

    def first(self, centres: int) -> InMemory:
        return self.take(max(_FIRST_ROWS, _FIRST_ROWS_PER_CENTRE * centres))

    def for_round(self, centres: int) -> Sample:
        size = min(max(self._least, _ROWS_PER_CENTRE * centres), self._largest)
        if self._latest is None or size != self._size:
            self._size, self._latest = size, _parted(self.take(size), self._job)
        return self._latest

    def for_last_descent(self, values: int) -> InMemory:
        """At least the last round's rows, held out or not, and up to so many `values`."""
        size = min(values // self._width, _DESCENT_ROWS, self._affordable)
        return self.take(max(self._size, int(size)))


def _parted(rows: InMemory, job: Job) -> Sample:
    if (splitter := splitter_for(rows, job)) is None:
        return Sample(rows, None)
    train, test = splitter.every(_HELD_OUT_EVERY)
    if len(test) < _LEAST_HELD_OUT:
        return Sample(rows, None)
    return Sample(rows.take(train), rows.take(test))
