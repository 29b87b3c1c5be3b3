"""The first granules, by affinity propagation."""

import numpy as np

from apg_rs import _core
from apg_rs._base.inputs import to_core
from apg_rs._base.metric import Metric
from apg_rs._base.types import Indices, Rows
from apg_rs._numerics.training_set import TrainingSet


def find_exemplars(X: Rows, count: int, seed: int, job: _core.Job) -> Indices:
    """The rows of about `count` exemplars and no more, ascending.

    This is affinity propagation (Frey and Dueck, Science 315, 2007) on a small graph, without the
    local search: the first granules need to be quick rather than the best.
    """
    exemplars, membership, *_ = _core.affinity_propagation(
        job,
        to_core(X),
        Metric("euclidean"),
        np.ones(X.shape[0]),
        count,
        neighbors=16,
        damping=0.6,
        max_sweeps=40,
        stable_sweeps=5,
        polish="never",
        seed=seed,
    )
    largest = np.argsort(-np.bincount(membership), kind="stable")[:count]
    return np.sort(exemplars[largest])


def granulate(rows: TrainingSet, count: int, seed: int, job: _core.Job) -> Rows:
    """At most `count` exemplars, by affinity propagation over all classes together."""
    chosen = find_exemplars(rows.X, count, seed, job)
    if 4 * len(chosen) < count < len(rows) / 4:
        # Beside a few rows that lie far out together, all others look like one cluster.
        chosen = np.union1d(chosen, np.arange(count - len(chosen)))
    return rows.X[chosen].astype(np.float64)
