"""The samples on which the loop's rounds train, and the held-out rows that judge them."""

from typing import NamedTuple

import numpy as np

from apg_rs._solvers.rows import Backend, InMemory

#: The rows that are granulated.
_FIRST_ROWS = 1024
#: A round's sample has so many rows for each centre, and at least enough that what a round gains
#: is the centres' doing and not the sample's.
ROWS_PER_CENTRE, _LEAST_ROWS = 40, 32_768
#: No sample is larger than this many values, half a gigabyte.
_MAX_VALUES = 1 << 26
#: Every so many rows of a sample are held out.
_HELD_OUT_EVERY = 4
#: Fewer held-out rows than this cannot tell whether a round has paid.
_LEAST_HELD_OUT = 1000


class Sample(NamedTuple):
    training: InMemory
    held_out: InMemory | None


class Samples:
    """Growing samples, whose bounds are scaled up to stand for all rows.

    Each begins with the smaller ones' rows, so a row is held out of every round or of none.
    """

    def __init__(self, rows: Backend, rng: np.random.Generator) -> None:
        self.draw = rows.sampler(rng)
        self._largest = min(len(rows), max(_FIRST_ROWS, _MAX_VALUES // rows.values_per_row))
        self._size, self._latest = _FIRST_ROWS, self._take(_FIRST_ROWS)
        self.first = self._latest.training

    def for_round(self, centres: int) -> Sample:
        size = min(max(_LEAST_ROWS, ROWS_PER_CENTRE * centres), self._largest)
        if size != self._size:
            self._size, self._latest = size, self._take(size)
        return self._latest

    def _take(self, size: int) -> Sample:
        rows, counts = self.draw(size)
        rows = rows.scaled(counts)
        out = np.arange(1, len(rows) + 1) % _HELD_OUT_EVERY == 0
        if np.count_nonzero(out) < _LEAST_HELD_OUT:
            return Sample(rows, None)
        return Sample(rows.take(np.flatnonzero(~out)), rows.take(np.flatnonzero(out)))
