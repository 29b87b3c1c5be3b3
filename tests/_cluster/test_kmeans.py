"""k-means against scikit-learn's, and against direct sums."""

import numpy as np
import pytest
import scipy.sparse as sp
from apg_rs import KMeans
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from support import column, noisy


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize(("columns", "k"), [(2, 5), (10, 70), (40, 17)])
def test_the_same_seed_gives_scikit_learns_result(init, columns, k):
    X, weights = noisy(3000, columns)[0], np.random.default_rng(0).uniform(0, 2, 3000)
    ours, theirs = (
        kind(k, init=init, n_init=2, random_state=0).fit(X, sample_weight=weights)
        for kind in (KMeans, cluster.KMeans)
    )
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-9)
    assert (ours.inertia_, ours.n_iter_) == (pytest.approx(theirs.inertia_), theirs.n_iter_)
    np.testing.assert_array_equal(ours.predict(X + 0.1), theirs.predict(X + 0.1))
    np.testing.assert_allclose(ours.transform(X), cdist(X, ours.cluster_centers_))
    assert ours.score(X + 0.1) == pytest.approx(theirs.score(X + 0.1))


@pytest.mark.parametrize("columns", [3, 30])
def test_labels_are_exact_where_float32_cannot_tell_the_centres_apart(columns):
    X = noisy(600, columns)[0] + 1e8 * (np.arange(600) % 3)[:, None]
    model = KMeans(12, init=X[:12], tol=0).fit(X)
    np.testing.assert_array_equal(model.labels_, cdist(X, model.cluster_centers_).argmin(axis=1))


def test_sparse_rows_threads_and_scale_change_nothing():
    X = np.maximum(noisy(5000, 30)[0] - 1, 0)
    expected = KMeans(9, random_state=0, n_jobs=1).fit(X)
    again = KMeans(9, random_state=0, n_jobs=7).fit(X)
    np.testing.assert_array_equal(again.cluster_centers_, expected.cluster_centers_)
    for form in (sp.csr_array(X), X * 2.0**-300, X * 2.0**300):
        np.testing.assert_array_equal(KMeans(9, random_state=0).fit_predict(form), expected.labels_)


def test_an_empty_cluster_takes_the_farthest_row():
    model = KMeans(3, init=[[0], [10], [999]]).fit(column(0, 1, 10, 11, 30))
    np.testing.assert_allclose(model.cluster_centers_, [[0.5], [10.5], [30]])


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_fewer_distinct_rows_than_clusters(init):
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        model = KMeans(4, init=init, random_state=0).fit(column(1, 1, 1, 6, 6, 6))
    assert model.inertia_ == 0
    assert set(model.cluster_centers_.ravel()) == {1, 6}


@pytest.mark.parametrize(
    ("options", "scale", "cause"),
    [
        ({"n_clusters": 21}, 1, "n_samples=20"),
        ({"init": [[0, 0]]}, 1, "number of clusters"),
        ({}, np.nan, "NaN"),
        ({}, 1e200, "scaled"),
    ],
)
def test_bad_input_names_its_cause(options, scale, cause):
    with pytest.raises(ValueError, match=cause):
        KMeans(**options).fit(scale * noisy(20)[0])
