"""Affinity propagation."""

import numpy as np

from apg_rs import _core
from apg_rs._inputs import to_core
from apg_rs._types import Indices, Rows

#: The degree of the graph on which granules are found.
_NEIGHBORS = 16
#: An exemplar's price, as a share of the squared error of one among as many random granules.
_PREFERENCE_SHARE = 0.25


def find_exemplars(X: Rows, count: int, seed: int, job: _core.Job) -> Indices:
    """The rows of at most `count` exemplars, ascending."""
    _, spread = _core.assign(job, to_core(X), to_core(X[:count]))
    exemplars, membership, _ = _core.affinity_propagation(
        job,
        to_core(X),
        np.ones(X.shape[0]),
        preference=-_PREFERENCE_SHARE * spread.sum() / count,
        neighbors=_NEIGHBORS,
        damping=0.6,
        max_sweeps=40,
        stable_sweeps=5,
        seed=seed,
    )
    largest = np.argsort(-np.bincount(membership, minlength=len(exemplars)), kind="stable")[:count]
    return np.sort(exemplars[largest])
