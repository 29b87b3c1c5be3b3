"""Affinity propagation's exemplars as the first granules: quickly, and without the local search."""

import numpy as np

from apg_rs import _core
from apg_rs._inputs import to_core
from apg_rs._metric import Metric
from apg_rs._types import Indices, Rows


def find_exemplars(X: Rows, count: int, seed: int, job: _core.Job) -> Indices:
    """The rows of about `count` exemplars and no more, ascending."""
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
