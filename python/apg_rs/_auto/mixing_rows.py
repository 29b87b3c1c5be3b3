"""Made-up rows that are like the training rows, for a teacher to answer.

Each is a training row in which some columns have the value of a near neighbour. That is MUNGE:
Bucilă, Caruana and Niculescu-Mizil, "Model compression", KDD 2006.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from apg_rs import _core
from apg_rs._auto.options import SmallOptions
from apg_rs._base.types import Floats, Indices, Singles
from apg_rs._numerics.training_set import TrainingSet


@dataclass(frozen=True, eq=False)
class RowMixer:
    #: The rows among which neighbours are sought.
    pool: Singles
    #: For each feature, its column of the table. A column's features are swapped together.
    owners: Indices
    #: The features that measure nearness, and a factor for each.
    columns: Indices
    factors: Floats

    @classmethod
    def of(
        cls,
        rows: TrainingSet,
        owners: Indices,
        columns: Indices,
        factors: Floats,
        rng: np.random.Generator,
    ) -> Self:
        weights, count = rows.balanced_weights(), min(len(rows), SmallOptions.POOL_ROWS)
        chosen = rng.choice(len(rows), count, replace=False, p=weights / weights.sum())
        return cls(rows.X[chosen], owners, columns, factors)

    def mixed(
        self, X: Singles, drawn: Indices, share: float, rng: np.random.Generator, job: _core.Job
    ) -> Singles:
        """The rows `drawn` of `X`, with about this `share` of their columns swapped."""
        different, index_of = np.unique(drawn, return_inverse=True)
        count = min(SmallOptions.NEIGHBOURS, len(self.pool))
        shape = (len(drawn), self.owners.max() + 1)
        near = _core.nearest_rows(job, self._mapped(X[different]), self._mapped(self.pool), count)
        donors = near[index_of[:, None], rng.integers(count, size=shape, dtype=np.uint8)]
        swapped = np.take_along_axis(self.pool, donors[:, self.owners], axis=0)
        is_swapped = rng.random(shape, np.float32) < share
        return np.ascontiguousarray(np.where(is_swapped[:, self.owners], swapped, X[drawn]))

    def disguised(self, X: Singles, rng: np.random.Generator, job: _core.Job) -> Singles:
        """Rows that a file may hold: all columns are swapped, and no number is quite a real one."""
        rows = self.mixed(X, np.arange(len(X)), 1.0, rng, job)
        counts = 1 + np.count_nonzero(np.diff(np.sort(self.pool, axis=0), axis=0), axis=0)
        spreads = np.where(
            counts > SmallOptions.FEW_VALUES, SmallOptions.BLUR, SmallOptions.MIN_BLUR
        )
        return np.asarray(
            rows + spreads * self.pool.std(axis=0) * rng.normal(size=rows.shape), np.float32
        )

    def _mapped(self, X: Singles) -> Singles:
        return np.ascontiguousarray(X[:, self.columns] * self.factors, np.float32)
