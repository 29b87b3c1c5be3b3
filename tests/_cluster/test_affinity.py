"""Affinity propagation against scikit-learn's dense result, and against trying every subset."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from apg_rs import AffinityPropagation
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from support import column, noisy

PATIENT = {"damping": 0.9, "max_iter": 1000, "convergence_iter": 50, "random_state": 0}
SIX = column(0, 1, 2, 10, 11, 12)


def similarities(X, metric="sqeuclidean"):
    return -cdist(X, X, metric)


def net_similarity(table, preference, exemplars, weights=1.0):
    best = weights * table[:, exemplars].max(axis=1)
    best[exemplars] = np.broadcast_to(preference, len(table))[exemplars]
    return best.sum()


def optimum(table, preference, sizes, weights=1.0):
    subsets = (list(s) for size in sizes for s in itertools.combinations(range(len(table)), size))
    return max(net_similarity(table, preference, subset, weights) for subset in subsets)


def stored(table, keep):
    return sp.csr_array((table[keep], np.nonzero(keep)), shape=table.shape)


@pytest.mark.parametrize("seed", range(6))
def test_all_pairs_give_scikit_learns_result(seed):
    X = np.random.default_rng(seed).normal(size=(150, 2 + seed))
    ours, theirs = (
        kind(**PATIENT).fit(X) for kind in (AffinityPropagation, cluster.AffinityPropagation)
    )
    assert ours.converged_
    assert abs(ours.n_iter_ - theirs.n_iter_) <= 2
    np.testing.assert_array_equal(ours.cluster_centers_indices_, theirs.cluster_centers_indices_)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_array_equal(ours.predict(X + 0.1), theirs.predict(X + 0.1))
    np.testing.assert_allclose(ours.affinity_matrix_, theirs.affinity_matrix_, atol=1e-9)


def test_an_asymmetric_table_with_a_preference_for_each_row_gives_scikit_learns_result():
    rng = np.random.default_rng(0)
    table = similarities(rng.normal(size=(90, 2))) - rng.random((90, 90)) + rng.normal(size=(90, 1))
    options = PATIENT | {"affinity": "precomputed", "preference": rng.uniform(-9, -6, 90)}
    expected = cluster.AffinityPropagation(**options).fit(table).labels_
    model = AffinityPropagation(**options)
    for form in (table, table.astype(np.float32)):
        np.testing.assert_array_equal(model.fit(form).labels_, expected)
    assert model.net_similarity_ <= model.fit(sp.csr_array(table)).net_similarity_ + 1e-4


@pytest.mark.parametrize("affinity", ["euclidean", "manhattan", "cosine", "precomputed"])
def test_a_graph_reaches_the_dense_results_quality(affinity):
    X, _ = make_blobs(500, 3, centers=9, random_state=0)
    names = {"manhattan": "cityblock", "cosine": "cosine"}
    table = similarities(X, names.get(affinity, "sqeuclidean"))
    preference = np.median(table)
    dense = cluster.AffinityPropagation(affinity="precomputed", **PATIENT).fit(table)
    ours = AffinityPropagation(affinity=affinity, n_neighbors=12, random_state=0)
    ours.fit(table if affinity == "precomputed" else X)
    reached = net_similarity(table, preference, ours.cluster_centers_indices_)
    assert ours.net_similarity_ == pytest.approx(reached)
    assert -reached <= -1.02 * net_similarity(table, preference, dense.cluster_centers_indices_)
    np.testing.assert_array_equal(ours.labels_, table[:, ours.cluster_centers_indices_].argmax(1))


@pytest.mark.parametrize("seed", range(12))
def test_small_weighted_problems_end_near_the_optimum(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(9, 2)), rng.uniform(0.2, 3, 9)
    table, preference = similarities(X), -rng.uniform(0.5, 8)
    free = AffinityPropagation(preference=preference, n_neighbors=3, random_state=0)
    best = optimum(table, preference, range(1, 10), weights)
    assert 1.1 * best <= free.fit(X, sample_weight=weights).net_similarity_ <= best + 1e-9
    three = AffinityPropagation(n_clusters=3, random_state=0).fit(X, sample_weight=weights)
    reached = net_similarity(table, 0.0, three.cluster_centers_indices_, weights)
    assert reached >= 1.2 * optimum(table, 0.0, [3], weights)


@pytest.mark.parametrize("n_neighbors", [None, 8, 400])
@pytest.mark.parametrize("n_clusters", [1, 2, 10, 100, 399, 400])
def test_n_clusters_gives_exactly_that_many(n_clusters, n_neighbors):
    model = AffinityPropagation(n_clusters=n_clusters, n_neighbors=n_neighbors, random_state=0)
    assert len(np.unique(model.fit_predict(noisy(400)[0]))) == n_clusters


def test_the_preference_that_was_found_gives_about_as_many_clusters_again():
    X = noisy(1500)[0]
    found = AffinityPropagation(n_clusters=40, n_neighbors=32, random_state=0).fit(X).preference_
    again = AffinityPropagation(preference=found, n_neighbors=32, random_state=0).fit(X)
    assert 30 <= len(again.cluster_centers_) <= 50


def test_more_clusters_than_distinct_rows_is_a_warning():
    with pytest.warns(ConvergenceWarning, match="distinct rows"):
        model = AffinityPropagation(n_clusters=4).fit(column(1, 1, 1, 6, 6, 6))
    assert model.labels_.tolist() == [0, 0, 0, 1, 1, 1]


def test_weights_are_repeated_rows_and_rows_without_weight_are_only_labelled():
    X = noisy(80)[0]
    counts = np.random.default_rng(0).integers(0, 4, 80)
    model = AffinityPropagation(preference=-5, random_state=0)
    expected = model.fit(np.repeat(X, counts, axis=0)).cluster_centers_
    np.testing.assert_array_equal(model.fit(X, sample_weight=counts).cluster_centers_, expected)
    np.testing.assert_array_equal(model.labels_, cdist(X, expected).argmin(axis=1))


def test_sparse_rows_threads_and_offsets_change_nothing():
    X = np.maximum(noisy(5000, 5)[0], 0).round(3)
    expected = AffinityPropagation(n_jobs=1, random_state=0).fit_predict(X)
    np.testing.assert_array_equal(
        AffinityPropagation(n_jobs=7, random_state=0).fit_predict(X), expected
    )
    X = noisy(300, 5)[0]
    model = AffinityPropagation(**PATIENT)
    expected = model.fit_predict(X)
    for form in (sp.csr_array(X), X + 1.7e9, X * 1e-100, X * 1e100):
        np.testing.assert_array_equal(model.fit_predict(form), expected)


def test_the_approximate_graph_of_many_wide_rows_finds_their_blobs():
    X, blobs = make_blobs(21_000, 14, centers=12, random_state=0)
    model = AffinityPropagation(n_clusters=12, n_neighbors=10, random_state=0).fit(X)
    assert len(set(zip(model.labels_, blobs, strict=True))) == 12


def test_pairs_among_wide_rows_find_each_other():
    rng = np.random.default_rng(0)
    X = np.tile(rng.normal(size=(3000, 100)), (2, 1)) + 0.7 * rng.normal(size=(6000, 100))
    labels = AffinityPropagation(preference=-170, random_state=0).fit_predict(X)
    assert np.mean(labels[:3000] == labels[3000:]) > 0.995


def test_many_rows_keep_their_own_weights_preferences_and_labels():
    X, blobs = make_blobs(70_000, 2, centers=np.eye(2) * 40, random_state=0)
    weights, preferences = 1.0 * (blobs == 0), np.where(np.arange(len(X)) % 5, -3000.0, -300.0)
    model = AffinityPropagation(preference=preferences, n_neighbors=15, random_state=0)
    exemplars = model.fit(X, sample_weight=weights).cluster_centers_indices_
    assert (np.diff(exemplars) > 0).all()
    assert not blobs[exemplars].any()
    assert not (exemplars % 5).any()
    squared = cdist(X, X[exemplars], "sqeuclidean")
    np.testing.assert_array_equal(model.labels_, squared.argmin(axis=1))
    net = preferences[exemplars].sum() - weights @ squared.min(axis=1)
    assert model.net_similarity_ == pytest.approx(net)


def test_damping_rises_where_scikit_learns_messages_swing():
    X, _ = make_blobs(600, centers=3, random_state=0)
    with pytest.warns(ConvergenceWarning):
        cluster.AffinityPropagation(preference=-300, random_state=0).fit(X)
    assert AffinityPropagation(preference=-300, random_state=0).fit(X).converged_


def test_a_missing_similarity_is_minus_infinity_and_a_row_without_any_is_an_exemplar():
    table = similarities(SIX)
    model = AffinityPropagation(affinity="precomputed", preference=-10, random_state=0)
    keep = table >= -5
    assert model.fit(stored(table, keep)).cluster_centers_indices_.tolist() == [1, 4]
    keep[5] = False
    assert model.fit(stored(table, keep)).cluster_centers_indices_.tolist() == [1, 5]


def test_a_stored_zero_is_an_edge_in_one_direction():
    table = sp.csr_array(([0.0, 0.0], ([0, 2], [1, 1])), shape=(3, 3))
    model = AffinityPropagation(affinity="precomputed", preference=-1, random_state=0).fit(table)
    assert (model.cluster_centers_indices_.tolist(), model.net_similarity_) == ([1], -1)


def test_a_sparse_table_may_need_more_clusters_than_were_asked_for():
    table = stored(similarities(SIX), similarities(SIX) >= -5)
    with pytest.warns(ConvergenceWarning, match="stored similarities"):
        model = AffinityPropagation(affinity="precomputed", n_clusters=1).fit(table)
    assert model.cluster_centers_indices_.tolist() == [1, 4]


@pytest.mark.parametrize("rows", [200, 3000])
def test_the_default_preference_is_the_median_of_all_pairs_and_not_of_the_graph(rows):
    X = noisy(rows)[0]
    model = AffinityPropagation(damping=0.9, n_neighbors=16, random_state=0).fit(X)
    assert model.preference_ == pytest.approx(np.median(similarities(X)), rel=0.05)
    assert rows > 200 or 13 <= len(model.cluster_centers_) <= 19


def test_no_convergence_is_a_warning_and_still_gives_clusters():
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = AffinityPropagation(max_iter=2, random_state=0).fit(SIX)
    assert (model.converged_, model.n_iter_) == (False, 2)
    assert model.labels_.tolist() == [0, 0, 0, 1, 1, 1]
    assert model.cluster_centers_.tolist() == [[1], [11]]


def test_the_seed_does_not_decide_the_number_of_clusters():
    for seed in range(100):
        model = AffinityPropagation(preference=-5, random_state=seed).fit(column(0, 1, 10, 11))
        assert (len(model.cluster_centers_), model.net_similarity_) == (2, -12)


@pytest.mark.parametrize(("preference", "clusters"), [(-1e300, 1), (-1e9, 1), (0, 60), (1e300, 60)])
@pytest.mark.parametrize("n_neighbors", [None, 4])
def test_extreme_preferences(preference, clusters, n_neighbors):
    model = AffinityPropagation(preference=preference, n_neighbors=n_neighbors, random_state=0)
    assert len(model.fit(noisy(60)[0]).cluster_centers_) == clusters


@pytest.mark.parametrize("copies", [1, 25_000])
def test_equal_rows_are_one_cluster(copies):
    assert not AffinityPropagation().fit_predict(np.ones((copies, 2))).any()


def test_all_pairs_that_cannot_fit_are_refused_with_the_way_out():
    with pytest.raises(MemoryError, match=r"12,000 GB.*n_neighbors"):
        AffinityPropagation(n_neighbors=10**6).fit(np.zeros((10**6, 1)))


@pytest.mark.parametrize(
    ("options", "X", "cause"),
    [
        ({"preference": [1, 2]}, SIX, "shape"),
        ({"affinity": "precomputed"}, SIX, "square"),
        ({"affinity": "rbf"}, SIX, "affinity"),
        ({}, SIX * 1e200, "scaled"),
        ({"n_clusters": 2}, SIX * 1e200, "scaled"),
        ({}, SIX * np.nan, "NaN"),
    ],
)
def test_bad_input_names_its_cause(options, X, cause):
    with pytest.raises(ValueError, match=cause):
        AffinityPropagation(**options).fit(X)


def test_n_clusters_overrules_a_preference():
    with pytest.warns(UserWarning, match="preference is ignored"):
        model = AffinityPropagation(n_clusters=2, preference=0, random_state=0).fit(SIX)
    assert model.cluster_centers_indices_.tolist() == [1, 4]


@pytest.mark.parametrize("seed", [2, 7])
def test_a_heavy_tail_keeps_its_exemplars_under_n_clusters(seed):
    X = np.exp(2 * np.random.default_rng(seed).normal(size=(12_000, 1)))
    centres = AffinityPropagation(n_clusters=20, random_state=0).fit(X).cluster_centers_
    cost = cdist(X, centres, "sqeuclidean").min(axis=1).sum()
    assert cost < 1.3 * cluster.KMeans(20, n_init=3, random_state=0).fit(X).inertia_
