"""Every index and metric against float64 brute force."""

from functools import partial

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.neighbors
from apg_rs import CoverTree, KDTree, KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from support import column, curved, noisy

ALGORITHMS = ["kd_tree", "cover_tree", "brute", "auto"]
METRICS = {
    "euclidean": {"metric": "euclidean"},
    "manhattan": {"metric": "cityblock"},
    "chebyshev": {"metric": "chebyshev"},
    "p=1.5": {"metric": "minkowski", "p": 1.5},
    "p=3": {"metric": "minkowski", "p": 3},
    "cosine": {"metric": "cosine"},
    "hamming": {"metric": "hamming"},
}
SERVED = [(a, m) for a in ALGORITHMS for m in METRICS if (a, m) != ("kd_tree", "hamming")]

every_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)
every_index = pytest.mark.parametrize(("algorithm", "metric"), SERVED)
both_trees = pytest.mark.parametrize("tree", [KDTree, CoverTree])


def nearest(X, Q, k, algorithm, **options):
    return NearestNeighbors(algorithm=algorithm, **options).fit(X).kneighbors(Q, k)


def assert_exact(found, table):
    """The distances are the smallest, are those of the indices, and are in order."""
    distances, indices = found
    close = {"rtol": 1e-11, "atol": 1e-15}
    assert_allclose(distances, np.sort(table, axis=1)[:, : indices.shape[1]], **close)
    assert_allclose(distances, np.take_along_axis(table, indices, axis=1), **close)
    gaps = np.diff(distances, axis=1)
    assert ((gaps > 0) | ((gaps == 0) & (np.diff(indices, axis=1) > 0))).all()


def draw(rows, width, metric, seed):
    rng = np.random.default_rng(seed)
    size = rows, width
    return (
        rng.integers(4, size=size).astype(float) if metric == "hamming" else rng.normal(size=size)
    )


@every_index
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("rows", "width", "k"), [(3000, 3, 10), (1500, 21, 70), (40, 130, 40)])
def test_nearest(algorithm, metric, dtype, rows, width, k):
    X, Q = (draw(n, width, metric, n).astype(dtype) for n in (rows, 37))
    table = cdist(Q.astype(float), X.astype(float), **METRICS[metric])
    assert_exact(nearest(X, Q, k, algorithm, **METRICS[metric]), table)


@every_index
def test_radius(algorithm, metric):
    X, Q = draw(2000, 7, metric, 0), draw(30, 7, metric, 1)
    table = cdist(Q, X, **METRICS[metric])
    radii = np.sort(table, axis=1)[np.arange(30), 3 * np.arange(30)] + 1e-9
    search = NearestNeighbors(algorithm=algorithm, **METRICS[metric]).fit(X)
    for distances, indices, line, radius in zip(
        *search.radius_neighbors(Q, radii), table, radii, strict=True
    ):
        assert len(indices) == np.count_nonzero(line <= radius)
        assert_exact((distances[None], indices[None]), line[None])


@pytest.mark.parametrize("metric", METRICS)
def test_all_indexes_and_threads_give_the_same_bits(metric):
    X = draw(2500, 18, metric, 0).round(1)
    results = [
        nearest(X, X[:1100], 6, algorithm, n_jobs=n_jobs, **METRICS[metric])
        for algorithm, own in SERVED
        for n_jobs in (1, 7)
        if own == metric
    ]
    for result in results[1:]:
        assert_array_equal(result, results[0])


@pytest.mark.parametrize("metric", METRICS)
def test_sparse_rows_give_the_dense_result(metric):
    X = sp.random(400, 300, 0.05, "csr", random_state=0)
    table = cdist(X[:50].toarray(), X.toarray(), **METRICS[metric])
    for data, queries in ((X, X[:50]), (X, X[:50].toarray()), (X.toarray(), X[:50])):
        assert_exact(nearest(data, queries, 5, "auto", **METRICS[metric]), table)


@pytest.mark.parametrize("algorithm", ["cover_tree", "brute"])
@pytest.mark.parametrize("width", [8, 72, 784])
def test_bits_packed_or_not(algorithm, width):
    bits = np.random.default_rng(0).random((900, width)) < 0.3
    table, packed = cdist(bits[:40], bits, "hamming"), np.packbits(bits, axis=1)
    assert_exact(nearest(bits, bits[:40], 9, algorithm, metric="hamming"), table)
    assert_exact(nearest(packed, packed[:40], 9, algorithm, metric="packed_hamming"), table * width)
    other = 2.0 * bits[:5]
    assert_exact(
        nearest(bits, other, 9, algorithm, metric="hamming"), cdist(other, bits, "hamming")
    )


def test_wide_rows_screened_by_a_projection():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 12)) @ rng.normal(size=(12, 300)) + 0.1 * rng.normal(
        size=(9000, 300)
    )
    Q = np.vstack([X[:20], 3 * rng.normal(size=(20, 300)), 1e6 + X[:2]])
    assert_exact(nearest(X, Q, 10, "brute"), cdist(Q, X))


@pytest.mark.parametrize("kind", ["normal", "pixels", "heavy tails"])
def test_wide_rows_screened_by_integers(kind):
    rng = np.random.default_rng(0)
    draw = {"normal": rng.normal, "pixels": partial(rng.integers, 256), "heavy tails": rng.laplace}
    X = draw[kind](size=(3000, 200)).astype(float)
    X[:50] = X[50:100] + 1e-6 * (kind != "pixels")
    X[-1] *= 1e4
    Q = np.vstack(
        [X[40:60], X[:20] + 0.3, (X[:20] + X[100:120]) / 2, 1e6 + X[:2], X[-1:], 0 * X[:1]]
    )
    table = cdist(Q, X)
    assert_exact(nearest(X, Q, 10, "brute"), table)
    radii = np.sort(table, axis=1)[:, 20:22].mean(axis=1)
    within = NearestNeighbors(algorithm="brute").fit(X).radius_neighbors(Q, radii)[1]
    assert [len(own) for own in within] == (table <= radii[:, None]).sum(axis=1).tolist()


@every_algorithm
class TestHardInputs:
    def test_cancellation(self, algorithm):
        distances, indices = nearest(1.7e9 + column(0, 1, 3, 7), [[1.7e9 + 2.9]], 2, algorithm)
        assert indices.tolist() == [[2, 1]]
        assert_allclose(distances, [[0.1, 1.9]], atol=1e-6)
        X = noisy(200, 20)[0]
        for rows in (X, (1000 + 0.01 * X).astype(np.float32)):
            found = nearest(rows, rows, 5, algorithm)
            assert not found[0][:, 0].any()
            assert_exact(found, cdist(rows.astype(float), rows.astype(float)))

    @pytest.mark.parametrize("scale", [1e-300, 1e-160, 1e-25, 1e25, 1e160, 1e300])
    def test_extreme_scales(self, algorithm, scale):
        X = noisy(600, 3)[0]
        distances, indices = nearest(scale * X, scale * X[:20], 4, algorithm)
        assert_exact((distances / scale, indices), cdist(X[:20], X))

    def test_many_equal_rows(self, algorithm):
        X = np.repeat([[3.0, 3.0], [4.0, 4.0]], 25_000, axis=0)
        distances, indices = nearest(X, X, 3, algorithm)
        assert not distances.any()
        assert_array_equal(
            indices, np.repeat([[0, 1, 2], [25_000, 25_001, 25_002]], 25_000, axis=0)
        )

    @pytest.mark.parametrize("bad", [np.nan, np.inf])
    def test_nan_and_infinity(self, algorithm, bad):
        for X, Q in ((column(0, bad), column(0)), (column(0, 1), column(bad))):
            with pytest.raises(ValueError, match=r"NaN|infinity"):
                nearest(X, Q, 1, algorithm)

    @pytest.mark.parametrize("side", [10, 400])
    def test_ties_on_a_grid(self, algorithm, side):
        grid = np.indices((side, side)).reshape(2, -1).T
        Q = grid[:: side // 10 * 3] + 0.5
        expected = np.argsort(cdist(Q[:60], grid), axis=1, kind="stable")[:, :2]
        assert_array_equal(nearest(grid, Q[:60], 2, algorithm)[1], expected)

    def test_boundaries(self, algorithm):
        search = NearestNeighbors(algorithm=algorithm).fit([[0, 0], [3, 4]])
        assert search.radius_neighbors([[0, 0]], 5)[1][0].tolist() == [0, 1]
        assert_array_equal(nearest([[1.0]], [[3.0]], 1, algorithm), [[[2.0]], [[0]]])
        X = noisy(20_000)[0]
        assert_exact(nearest(X, X[:8], 5000, algorithm), cdist(X[:8], X))

    def test_the_callers_array_may_change(self, algorithm):
        X = np.arange(100.0)[:, None]
        search = NearestNeighbors(algorithm=algorithm).fit(X)
        X[:] = X[::-1].copy()
        assert_array_equal(search.kneighbors([[10]], 1), [[[0]], [[10]]])

    def test_too_large_a_k(self, algorithm):
        with pytest.raises(ValueError, match="at most 2"):
            nearest(column(0, 1), [[0]], 3, algorithm)


@every_index
def test_text_labels(algorithm, metric):
    model = KNeighborsClassifier(1, algorithm=algorithm, **METRICS[metric])
    assert model.fit([[0, 1], [4, 2]], ["x", "y"]).predict([[3, 2]]).tolist() == ["y"]


@both_trees
def test_trees_query_count_and_survive_pickling(tree, tmp_path):
    X = np.asfortranarray(noisy(700, 4)[0])
    table, built = cdist(X[:200], X), tree(X)
    joblib.dump(built, tmp_path / "tree")
    Q, X[:] = X[:200].copy(), 0
    for own in (built, joblib.load(tmp_path / "tree", mmap_mode="r")):
        assert_exact(own.query(Q, k=5), table)
        assert_array_equal(own.query_radius(Q, 1.0, count_only=True), (table <= 1).sum(axis=1))
        assert set(own.query_radius(Q, 1.0)[7]) == set(np.flatnonzero(table[7] <= 1))


def test_what_an_index_cannot_serve_names_what_can():
    with pytest.raises(ValueError, match="Use CoverTree"):
        KDTree([[0, 2]], metric="hamming")
    with pytest.raises(ValueError, match="use CoverTree or NearestNeighbors"):
        KDTree([[0, 2]], metric="canberra")
    with pytest.raises(ValueError, match="Use a k from 1 to 1"):
        KDTree([[0, 2]]).query([[0, 0]], k=2)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: 1 / (1 + distances)])
@pytest.mark.parametrize("outputs", [1, 2])
def test_learners_match_scikit_learn(weights, outputs):
    X, y = curved(400)
    y = y if outputs == 1 else np.column_stack([y, X[:, 0]])
    for ours, targets in ((KNeighborsRegressor, y), (KNeighborsClassifier, y.round())):
        theirs = getattr(sklearn.neighbors, ours.__name__)
        a, b = (kind(4, weights=weights).fit(X[:300], targets[:300]) for kind in (ours, theirs))
        assert_allclose(a.predict(X[250:]), b.predict(X[250:]))
        assert_allclose(a.predict(None), b.predict(None))
    assert_allclose(a.predict_proba(X)[-1], b.predict_proba(X)[-1])


def test_rank_weights():
    model = KNeighborsClassifier(3, weights="rank").fit(column(0, 1, 2), ["a", "b", "b"])
    assert_allclose(model.predict_proba([[-5]]), [[6 / 11, 5 / 11]])


@pytest.mark.parametrize("metric", ["euclidean", "precomputed", "canberra"])
@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_graphs_match_scikit_learn(metric, mode):
    X = noisy(150, 3)[0]
    X = cdist(X, X) if metric == "precomputed" else X
    kinds = NearestNeighbors, sklearn.neighbors.NearestNeighbors
    a, b = (kind(metric=metric).fit(X) for kind in kinds)
    for method in ("kneighbors_graph", "radius_neighbors_graph"):
        for Q in (None, X[:9]):
            assert_allclose(*(getattr(own, method)(Q, mode=mode).toarray() for own in (a, b)))


@pytest.mark.parametrize("weights", ["uniform", "distance", "rank"])
def test_leave_one_out_scores_match_leaving_each_out(weights):
    X, y = curved(40)
    for kind, targets in ((KNeighborsRegressor, y), (KNeighborsClassifier, y > 0)):
        scores = kind(weights=weights).fit(X, targets).leave_one_out_scores(4)
        for k in (1, 4):
            predicted = cross_val_predict(kind(k, weights=weights), X, targets, cv=LeaveOneOut())
            score = sklearn.metrics.r2_score if targets is y else sklearn.metrics.accuracy_score
            assert scores[k - 1] == pytest.approx(score(targets, predicted))
