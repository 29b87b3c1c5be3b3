"""The similarities that affinity propagation works on: from rows under a metric, or given."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from apg_rs._base.inputs import to_core
from apg_rs._base.metric import Metric
from apg_rs._base.types import Floats, Rows
from apg_rs._cluster.options import Options
from apg_rs._core import Job, distances


class Similarities(NamedTuple):
    """Minus the distances between rows, squared if Euclidean. Without a metric, `X` holds them."""

    X: Rows
    metric: Metric | None

    @property
    def is_graph(self) -> bool:
        """Whether only some pairs have a similarity."""
        return self.metric is None and sp.issparse(self.X)

    @property
    def unit(self) -> int:
        """How many of the core's units make a similarity of 1."""
        return self.metric.unit(self.X.shape[1]) if self.metric else 1

    def table(self, job: Job) -> Any:
        """All of them."""
        if self.metric is None:
            return self.X
        rows = to_core(self.metric.prepare(self.X))
        table = distances(job, rows, rows, self.metric) / self.unit
        with np.errstate(over="ignore"):
            return -(table**2) if self.metric.name == "euclidean" else -table

    def sample(self, rng: np.random.Generator, job: Job) -> Floats:
        """All of them if they are given or few, or else those of random pairs."""
        count = self.X.shape[0]
        if self.metric is None or count <= Options.EXACT_MEDIAN_ROWS:
            table = self.table(job)
            return np.asarray(table.data if sp.issparse(table) else table.ravel())
        groups = (
            rng.choice(count, Options.MEDIAN_GROUP_ROWS, replace=False)
            for _ in range(Options.MEDIAN_GROUPS)
        )
        pairs = np.triu_indices(Options.MEDIAN_GROUP_ROWS, 1)
        return np.concatenate([self._replace(X=self.X[rows]).table(job)[pairs] for rows in groups])
