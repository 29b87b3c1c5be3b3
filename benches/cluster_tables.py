"""Affinity propagation and k-means beside scikit-learn. Cost is minus the net similarity."""

import time
import warnings
from functools import cache
from typing import Any

import apg_rs
import numpy as np
import sklearn.cluster
from measure import Tables, best_time, in_own_process, load, table
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_blobs
from sklearn.preprocessing import StandardScaler
from workloads import DATA, covtype_10d

SETS = ("letter", "htru2", "blobs")
DENSE = {"damping": 0.9, "max_iter": 1000, "random_state": 0}


@cache
def rows(name: str, count: int) -> np.ndarray:
    if name == "blobs":
        return make_blobs(count, 6, centers=15, random_state=0)[0]
    if name == "mnist":
        return load(name).X[:count].astype(np.float32)
    X = np.load(DATA / f"{name}.npz")["X"].astype(float)
    return StandardScaler().fit_transform(X[np.random.default_rng(0).permutation(len(X))[:count]])


def cost(X: np.ndarray, model: Any, preference: float) -> float:
    squared = cdist(X, model.cluster_centers_, "sqeuclidean")
    return float(squared.min(axis=1).sum() - preference * squared.shape[1])


def fit(library: str, name: str, count: int, options: dict[str, Any]) -> tuple[float, Any]:
    """The seconds of one fit, and the model without its n × n table."""
    X, home = rows(name, count), apg_rs if library == "ours" else sklearn.cluster
    model = home.AffinityPropagation(**options)
    with warnings.catch_warnings(action="ignore"):
        started = time.perf_counter()
        model.fit(X)
    seconds = time.perf_counter() - started
    vars(model).pop("affinity_matrix_", None)
    return seconds, model


def affinity() -> Tables:
    def line(name: str, count: int) -> tuple[Any, ...]:
        X = rows(name, count)
        preference = -float(np.median(pdist(X, "sqeuclidean")))
        dense_time, dense = fit("scikit-learn", name, count, DENSE | {"preference": preference})
        model = apg_rs.AffinityPropagation(preference=preference, n_neighbors=32, random_state=0)
        seconds, _ = best_time(lambda: model.fit(X))
        sizes = f"{len(model.cluster_centers_)}, {len(dense.cluster_centers_)}"
        ratio = cost(X, model, preference) / cost(X, dense, preference)
        return name, f"{count:,}", seconds, dense_time, dense_time / seconds, f"{ratio:.3f}", sizes

    yield table(
        "Affinity propagation on a graph of 32 neighbours",
        "data | rows | ours, s | scikit-learn, s | times as fast | cost ratio | clusters of each",
        (line(name, 3000) for name in SETS),
    )


def affinity_growth() -> Tables:
    def line(name: str, count: int) -> tuple[Any, ...]:
        (seconds, model), peak = in_own_process(fit, "ours", name, count, {"random_state": 0})
        return name, f"{count:,}", seconds, peak, len(model.cluster_centers_), model.converged_

    yield table(
        "Affinity propagation on large data",
        "data | rows | seconds | peak, MB | clusters | converged",
        (line(*one) for one in [("blobs", 100_000), ("blobs", 1_000_000), ("mnist", 60_000)]),
    )


def kmeans() -> Tables:
    def line(name: str) -> tuple[Any, ...]:
        X = rows(name, 60_000) if name == "mnist" else covtype_10d()[:500_000]
        start = sklearn.cluster.kmeans_plusplus(X, 100, random_state=0)[0]
        seconds, ours = best_time(lambda: apg_rs.KMeans(100, init=start).fit(X))
        their_seconds, theirs = best_time(lambda: sklearn.cluster.KMeans(100, init=start).fit(X))
        ratio = f"{ours.inertia_ / theirs.inertia_:.5f}"
        return name, seconds, their_seconds, their_seconds / seconds, ratio

    yield table(
        "k-means with k = 100, from the same start",
        "data | ours, s | scikit-learn, s | times as fast | inertia ratio",
        map(line, ("covtype-10d", "mnist")),
    )
