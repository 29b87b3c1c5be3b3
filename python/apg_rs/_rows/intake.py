"""From the arguments of `fit` to a backend: rows in memory, or on Dask."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import ArrayLike

from apg_rs._base.budget import TimeBudget
from apg_rs._base.types import Data
from apg_rs._numerics.training_set import TrainingSet
from apg_rs._rows.backend import Backend
from apg_rs._rows.chunks import CheckedInput, Chunk, ClassCounts
from apg_rs._rows.collection import is_lazy
from apg_rs._rows.parts import OnePart, Parts


@contextmanager
def check_input(
    estimator: Any, X: Data, y: ArrayLike, weights: ArrayLike | None, budget: TimeBudget
) -> Iterator[CheckedInput]:
    """Check the input, and record its columns on `estimator`. A cluster holds it for the block."""
    if is_lazy(X):
        from apg_rs._rows.dask.checking import check_in_place

        with check_in_place(estimator, X, y, weights, budget) as intake:
            yield intake
    else:
        chunk = Chunk.check(estimator, X, y, weights)
        yield CheckedInput(ClassCounts.pooled([chunk.class_counts()]), chunk.with_settings)


def in_parts(rows: Backend, least_size: int, seed: int) -> Parts:
    """For a local model. Each part can hold a granule of `least_size` rows."""
    if isinstance(rows, TrainingSet):
        return OnePart(rows, seed)
    from apg_rs._rows.dask.passes import OnDask
    from apg_rs._rows.dask.shuffle import ShuffledParts

    assert isinstance(rows, OnDask)
    return ShuffledParts(rows, least_size, seed)
