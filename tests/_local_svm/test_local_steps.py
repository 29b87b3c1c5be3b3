"""The steps of the local SVM, against brute force."""

import math

import numpy as np
import pytest
from apg_rs._base.budget import CYCLES_PER_SECOND
from apg_rs._base.resources import new_job
from apg_rs._base.status import Status
from apg_rs._base.task import Task
from apg_rs._local_svm.sizing import SizeTrial, choose_size
from apg_rs._numerics.growth import Granule, Partition, grow, halo_widths, mixing_degree, route
from apg_rs._numerics.training_set import TrainingSet
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

#: The weights and the rows of two classes.
EVEN = np.array([50.0, 50.0]), np.array([50, 50])


def grown(X, size, seed=0):
    rows = TrainingSet(X, Task(np.arange(len(X), dtype=np.uint32) % 2, 2), np.ones(len(X)))
    return rows, grow(rows, Partition.root(rows), size, np.random.default_rng(seed), new_job(None))


def descend(tree, X):
    """Each row's leaf, and its distance beyond the farthest wall on the way to each node."""
    costs = cdist(X, tree.centres, "sqeuclidean") + tree.offsets
    gaps, beyond = cdist(tree.centres, tree.centres), np.zeros((len(X), tree.n_nodes))
    for place, parent in enumerate(tree.parents):
        siblings = np.flatnonzero(tree.parents == parent)
        best = siblings[costs[:, siblings].argmin(axis=1)]
        lead = costs[:, place] - costs[np.arange(len(X)), best]
        beyond[:, place + 1] = np.maximum(
            beyond[:, parent], lead / (2 * gaps[place, best] + 1e-300)
        )
    return tree.leaves[beyond[:, tree.leaves].argmin(axis=1)], beyond


@pytest.mark.parametrize("seed", range(5))
def test_members_and_halos_are_where_the_tree_says(seed):
    rng = np.random.default_rng(seed)
    X, size = rng.normal(size=(rng.integers(500, 5000), rng.integers(1, 30))), rng.integers(20, 200)
    _, (tree, granules) = grown(X, size, seed)
    leaves, beyond = descend(tree, X)
    assert sorted(granules) == tree.leaves.tolist()
    assert sum(len(granule.halo) for granule in granules.values()) > len(X) / 2
    for node, (members, halo, distances) in granules.items():
        assert_array_equal(members, np.flatnonzero(leaves == node))
        assert 0 < len(members) <= size
        assert len(halo) <= max(0.75 * len(members), math.ceil(0.2 * size))
        assert_allclose(distances, beyond[halo, node], rtol=1e-4, atol=1e-6)


def test_in_the_plane_a_halo_is_the_nearest_rows():
    X = np.random.default_rng(0).uniform(size=(3000, 2))
    _, (tree, granules) = grown(X, 400)
    beyond = descend(tree, X)[1]
    for node, (members, halo, distances) in granules.items():
        near = np.flatnonzero(beyond[:, node] <= np.median(distances))
        assert np.isin(near, np.concatenate([members, halo])).mean() > 0.98


@pytest.mark.parametrize("power", [1, 8, 40])
def test_the_depth_is_logarithmic_however_skewed_the_rows(power):
    X = np.random.default_rng(0).exponential(size=(20_000, 1)) ** power
    _, (tree, granules) = grown(X, 100)
    depths = np.zeros(tree.n_nodes, int)
    for node, parent in enumerate(tree.parents, 1):
        depths[node] = depths[parent] + 1
    assert depths.max() <= 2 * math.log2(len(X))
    assert max(len(granule.members) for granule in granules.values()) <= 100


def test_routing_the_same_rows_finds_their_granules_again():
    rows, partition = grown(np.random.default_rng(0).normal(size=(6000, 3)), 100)
    routed = route(rows, partition.tree, halo_widths(partition) * 1.001, new_job(None))
    for node, granule in partition.granules.items():
        assert_array_equal(routed.granules[node].members, granule.members)
        assert np.isin(granule.halo, routed.granules[node].halo).all()
        assert len(routed.granules[node].halo) < 2 * len(granule.halo)


def test_the_mixing_degree_is_zero_only_where_no_svm_is_needed():
    granules = [Granule.of(np.array(rows)) for rows in ([0, 1], [1, 2], [0, 1, 2, 3])]
    for task, expected in [
        (Task(np.array([0, 0, 1, 0]), 2), [0, 1, 0.5]),
        (Task(targets=np.array([0, 0.2, 0.6, 1]), epsilon=0.1), [0, 0.5, 0.8]),
    ]:
        rows = TrainingSet(np.zeros((4, 1)), task, np.ones(4))
        assert_allclose(mixing_degree(rows, granules), expected)


@pytest.mark.parametrize(
    ("gain", "error", "rows", "cycles", "seconds", "expected"),
    [
        pytest.param(0.0, 0.05, 50_000, 1, math.inf, 1000, id="no loss, for sure"),
        pytest.param(0.0, 0.2, 50_000, 1, math.inf, 50_000, id="in doubt, and exact is quick"),
        pytest.param(0.0, 0.2, 50_000, 5, math.inf, 4000, id="in doubt, and large is quick"),
        pytest.param(0.3, 0.2, 10**6, 5, math.inf, 1000, id="in doubt, and all else is slow"),
        pytest.param(0.4, 0.1, 10**6, 5, math.inf, 4000, id="a small gain"),
        pytest.param(0.6, 0.1, 10**6, 5, math.inf, 16_000, id="a larger gain"),
        pytest.param(9.0, 0.1, 10**7, 5, math.inf, 64_000, id="the time stays linear"),
        pytest.param(9.0, 0.1, 10**5, 5, math.inf, 10**5, id="few granules are no quicker"),
        pytest.param(9.0, 0.1, 10**6, 5, 30, 4000, id="max_time"),
        pytest.param(9.0, 0.1, 10**6, 5, 0.01, 1000, id="hardly any time"),
    ],
)
def test_the_rule_for_the_size(gain, error, rows, cycles, seconds, expected):
    """The gain and its error are in percent of the labels."""
    trial = SizeTrial(np.array([[10, gain, error**2]]), *EVEN, cycles)
    assert choose_size(trial, rows, CYCLES_PER_SECOND * seconds) == expected


def test_granules_that_disagree_widen_the_error():
    agreeing, opposed = (
        SizeTrial(np.array([[5, 1, 0.01], [5, other, 0.01]]), *EVEN, 1) for other in (1, -1)
    )
    assert agreeing.gain()[:2] == pytest.approx((0.02, math.sqrt(0.02) / 100))
    assert opposed.gain()[:2] == pytest.approx((0, 0.02))


def test_the_tolerance_is_less_with_a_rare_class_and_relative_for_regression():
    sums = np.array([[40.0, 0, 0]])
    cases = [([60, 40],) * 2, ([50, 49, 1],) * 2, ([50, 50], [99, 1]), ([100], [100])]
    found = [SizeTrial(sums, *map(np.array, each), 1).tolerance for each in cases]
    assert found == pytest.approx([0.0025, 0.0002, 0.0002, 0.02])


def test_a_trial_that_ran_out_of_time_proves_nothing():
    trial = SizeTrial(np.array([[10, 9, 0.01]]), *EVEN, 0.0)
    assert choose_size(trial, 10**6, 6e9) == 10**6
    assert choose_size(trial._replace(status=Status.OUT_OF_TIME), 10**6, 6e9) == 1000


def test_rows_that_tie_at_a_halos_edge_do_not_flood_it():
    X = np.random.default_rng(0).integers(2, size=(20_000, 6)).astype(float)
    rows, partition = grown(X, 2000)
    routed = route(rows, partition.tree, halo_widths(partition), new_job(None))
    # Deeper halos were cut short along with their parents', and routing does not cut.
    first_level = [node for node in partition.granules if partition.tree.parents[node - 1] == 0]
    assert first_level
    for node in first_level:
        assert len(routed.granules[node].halo) <= len(partition.granules[node].halo)
