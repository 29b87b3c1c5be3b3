"""Neighbour search, kNN and metric learning beside SciPy, pykdtree, faiss and scikit-learn."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import apg_rs
import numpy as np
import sklearn.neighbors
from apg_rs._base.resources import thread_count
from measure import Tables, best_time, first_rows, in_own_process, load, table
from scipy.spatial import cKDTree
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from workloads import Split, covtype_10d

K = 10


@cache
def rows_and_queries(name: str) -> tuple[np.ndarray, np.ndarray]:
    if name == "uniform-3d":
        return tuple(np.split(np.random.default_rng(0).random((1_200_000, 3)), [1_000_000]))
    if name == "covtype-10d":
        return tuple(np.split(covtype_10d()[:550_000], [500_000]))
    if name == "normal-384d":
        rows = np.random.default_rng(0).standard_normal((63_000, 384), dtype=np.float32)
        return tuple(np.split(rows, [60_000]))
    if name == "haversine":
        height, turn = np.random.default_rng(0).uniform(-1, 1, (220_000, 2)).T
        return tuple(np.split(np.column_stack([np.arcsin(height), np.pi * turn]), [200_000]))
    if name == "mnist-3000":
        X, Q = rows_and_queries("mnist")
        return X, Q[:3000]
    data = load(name.removesuffix("-bits"))
    if name == "mnist-bits":
        return np.packbits(data.X > 0.5, axis=1), np.packbits(data.X_test > 0.5, axis=1)
    dtype = np.float32 if name == "mnist" else np.float64
    return data.X.astype(dtype), data.X_test.astype(dtype)


def ours(X: np.ndarray, Q: np.ndarray, algorithm: str, metric: str = "euclidean") -> np.ndarray:
    metric = "packed_hamming" if X.dtype == np.uint8 else metric
    return apg_rs.NearestNeighbors(algorithm=algorithm, metric=metric).fit(X).kneighbors(Q, K)[0]


def pykdtree(X: np.ndarray, Q: np.ndarray) -> np.ndarray:
    from pykdtree.kdtree import KDTree

    return KDTree(X).query(Q, K)[0]


def faiss(X: np.ndarray, Q: np.ndarray) -> np.ndarray:
    from faiss import IndexBinaryFlat, IndexFlatL2

    is_bits = X.dtype == np.uint8
    index = IndexBinaryFlat(8 * X.shape[1]) if is_bits else IndexFlatL2(X.shape[1])
    index.add(X)
    distances = index.search(Q, K)[0]
    return distances if is_bits else np.sqrt(distances)


def ball_tree(X: np.ndarray, Q: np.ndarray, metric: str = "euclidean") -> np.ndarray:
    search = sklearn.neighbors.NearestNeighbors(
        algorithm="ball_tree", metric=metric, n_jobs=thread_count(None)
    )
    return search.fit(X).kneighbors(Q, K)[0]


PEERS: dict[str, Callable[..., np.ndarray]] = {
    "cKDTree": lambda X, Q: cKDTree(X).query(Q, K, workers=thread_count(None))[0],
    "pykdtree": pykdtree,
    "faiss": faiss,
    "BallTree": ball_tree,
}


def neighbors() -> Tables:
    def row(name: str, algorithm: str, *peers: str) -> list[Any]:
        X, Q = rows_and_queries(name)
        metric = [name] if name == "haversine" else []
        own, distances = best_time(lambda: ours(X, Q, algorithm, *metric))
        timed = {peer: best_time(partial(PEERS[peer], X, Q, *metric)) for peer in peers}
        peer, (theirs, expected) = min(timed.items(), key=lambda item: item[1][0])
        error = f"{np.abs(distances - expected).max():.0e}"
        return [name, algorithm, own, peer, theirs, theirs / own, error]

    cases = [
        ("uniform-3d", "kd_tree", "cKDTree", "pykdtree"),
        ("covtype-10d", "kd_tree", "cKDTree", "pykdtree"),
        ("mnist", "brute", "faiss"),
        ("mnist-3000", "brute", "faiss"),
        ("normal-384d", "brute", "faiss"),
        ("mnist-bits", "brute", "faiss"),
        ("haversine", "cover_tree", "BallTree"),
        ("letter", "cover_tree", "BallTree"),
    ]
    headings = "workload | index | ours, s | fastest peer | peer, s | ratio | largest difference"
    yield table(f"Build and query, k = {K}", headings, (row(*case) for case in cases))


def error(data: Split, *steps: Any) -> float:
    model = make_pipeline(*steps).fit(data.X, data.y)
    return float(100 - 100 * model.score(data.X_test, data.y_test))


def learned(name: str, rows: int | None, transformer: Any) -> tuple[float, str]:
    """The seconds to fit the map, and the 3-NN test error under it."""
    source, _, columns = name.partition("-")
    data = first_rows(load(source), rows)
    if columns:
        reduce = PCA(int(columns), random_state=0).fit(data.X).transform
        data = data._replace(X=reduce(data.X), X_test=reduce(data.X_test))
    seconds = 0.0
    if transformer is not None:
        seconds, fitted = best_time(lambda: transformer.fit(data.X, data.y), repeats=1)
        data = data._replace(X=fitted.transform(data.X), X_test=fitted.transform(data.X_test))
    return seconds, f"{error(data, apg_rs.KNeighborsClassifier(3)):.2f}"


def _named(transformer: Any) -> str:
    if transformer is None:
        return "none"
    is_ours = type(transformer).__module__.startswith("apg_rs")
    return f"`{type(transformer).__name__}`" if is_ours else "scikit-learn's NCA"


def metric_learning() -> Tables:
    nca, lmnn = apg_rs.NCA(random_state=0), apg_rs.LMNN(random_state=0)
    theirs = sklearn.neighbors.NeighborhoodComponentsAnalysis(random_state=0)
    cases = [("letter", 4000, own) for own in (None, nca, theirs)]
    cases += [("letter", None, own) for own in (None, nca, lmnn)]
    cases += [("mnist-60", 3000, own) for own in (None, nca, theirs)]

    def row(name: str, rows: int | None, transformer: Any) -> list[Any]:
        figures, peak = in_own_process(learned, name, rows, transformer)
        return [name, f"{rows:,}" if rows else "all", _named(transformer), *figures, peak]

    headings = "workload | rows | map | fit, s | 3-NN test error, % | peak, MB"
    yield table("Metric learning", headings, (row(*case) for case in cases))
