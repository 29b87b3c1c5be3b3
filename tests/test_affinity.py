"""Affinity propagation against scikit-learn's dense result."""

import numpy as np
import pytest
from apg_rs import _core
from apg_rs._jobs import job
from scipy.spatial.distance import cdist
from sklearn.cluster import AffinityPropagation
from sklearn.datasets import make_blobs


def ours(X, preference, neighbors, weights=None):
    return _core.affinity_propagation(
        job(None),
        X,
        np.ones(len(X)) if weights is None else weights,
        preference=preference,
        neighbors=neighbors,
        damping=0.9,
        max_sweeps=1000,
        stable_sweeps=50,
        seed=0,
    )


def theirs(X, preference):
    options = {"damping": 0.9, "max_iter": 1000, "convergence_iter": 50, "random_state": 0}
    return AffinityPropagation(preference=preference, **options).fit(X)


def median_similarity(X):
    return -np.median(cdist(X, X, "sqeuclidean"))


@pytest.mark.parametrize("seed", range(6))
def test_all_pairs_give_scikit_learns_exemplars(seed):
    X = np.random.default_rng(seed).normal(size=(150, 2 + seed))
    preference = median_similarity(X)
    exemplars, labels, converged = ours(X, preference, len(X))
    expected = theirs(X, preference)
    assert converged
    np.testing.assert_array_equal(exemplars, expected.cluster_centers_indices_)
    np.testing.assert_array_equal(labels, expected.labels_)


def test_levels_give_coarse_clusters_on_a_sparse_graph():
    X, _ = make_blobs(900, centers=9, cluster_std=0.5, random_state=0)
    preference = median_similarity(X)

    def cost(exemplars):
        return cdist(X, X[exemplars], "sqeuclidean").min(axis=1).sum() - preference * len(exemplars)

    assert cost(ours(X, preference, 16)[0]) <= 1.05 * cost(
        theirs(X, preference).cluster_centers_indices_
    )


def test_equal_rows_are_one_cluster():
    exemplars, labels, _ = ours(np.repeat([[0.0], [9.0]], 500, axis=0), -1.0, 8)
    assert exemplars.tolist() == [0, 500]
    assert np.bincount(labels).tolist() == [500, 500]
