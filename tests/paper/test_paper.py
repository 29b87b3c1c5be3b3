"""The published methods: each formula on an example worked by hand, and then the whole."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from apg_rs import paper
from apg_rs._base.kernels import Rbf
from apg_rs._base.resources import new_job
from apg_rs._base.task import Task
from apg_rs._numerics.training_set import TrainingSet
from apg_rs.paper import _formulas as formulas
from apg_rs.paper._granulation import kernel_kmeans, nearness_to_means
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from support import column, curved, noisy
from workloads import DATA

METHODS = [paper.APG_SVM, paper.GSVM, paper.DGSVM, paper.HGSVM]


def measures(size, radius, mixing_degree, distance):
    return formulas.LevelMeasures(*map(np.array, (size, radius, mixing_degree, distance)))


@pytest.fixture(scope="module")
def by_hand():
    """Two granules, around 0 and 10. The kernel is 2^(−d²), so they do not see each other."""
    X, y = column(-1, -0.5, 0, 0.5, 1, 9.5, 10, 10.5), list("aaaabbbb")
    return paper.APG_SVM(gamma=np.log(2), n_granules=2, random_state=0).fit(X, y)


def test_granules_are_exemplars_and_their_members(by_hand):
    level = by_hand.levels_[0]
    assert level.centers.tolist() == [[0], [10]]
    assert level.labels.tolist() == ["a", "b"]
    assert [rows.tolist() for rows in level.members] == [[0, 1, 2, 3, 4], [5, 6, 7]]


def test_the_radius_is_that_of_the_farthest_member_in_feature_space(by_hand):
    # √(2 − 2K), with K = 2^−1 and 2^−¼.
    np.testing.assert_allclose(by_hand.levels_[0].radius, [1, 0.56410], atol=1e-5)


def test_the_mixing_degree_is_twice_the_minority(by_hand):
    # 1 − |4 − 1| / 5, and 1 − |0 − 3| / 3.
    np.testing.assert_allclose(by_hand.levels_[0].mixing_degree, [0.4, 0])


def test_the_distance_is_in_units_of_the_margin():
    # Each multiplier is 1, or C if that is less, and is all there is to f at its own centre.
    for C, distance in [(1000, 1), (0.25, 0.25)]:
        model = paper.GSVM(C=C, n_granules=2).fit(column(0, 10), [0, 1])
        np.testing.assert_allclose(model.levels_[0].distance, distance, atol=1e-3)


def test_the_split_factor_stops_at_the_members(by_hand):
    # (0.4 + ½) / 0.2 = 4.5 and (0 + ½) / 0.2 = 2.5.
    assert by_hand.levels_[0].split_factor.tolist() == [5, 3]
    X, y = column(0, 0, 0, 1, 1, 10, 10), [0, 0, 0, 0, 1, 1, 1]
    model = paper.APG_SVM(para=0.01, n_granules=2, random_state=0).fit(X, y)
    assert model.levels_[0].split_factor.tolist() == [2, 1]


def test_apg_svm_splits_what_is_near_or_mixed():
    # Near: (0.5 + 1 / 1.25) / 0.2 = 6.5. Mixed: (0.6 + 1 / 4) / 0.2 = 4.25. Then Y = 1 + c and
    # H = δ, which both fall short. Last, a need of 1 / 2.2 / 0.5 < 1, which still gives two parts.
    now = measures([9] * 4, [0.5, 0.5, 0.5, 0.5], [0.5, 0.6, 0.55, 0], [0.25, 3, 1.5, 1.2])
    assert formulas.mixed_or_near(now, now, para=0.2, delta=0.55).tolist() == [7, 5, 1, 3]
    assert formulas.mixed_or_near(now, now, para=0.5, delta=0.55)[3] == 2


#: n / c is 10, 20, 60 and undefined, with the median 20. The median c is 0.5.
FIRST = measures([10, 10, 15, 1], [1, 0.5, 0.25, 0], [0] * 4, [0.1, 2, 0.2, 0])


def test_the_density_is_relative_to_the_first_level():
    np.testing.assert_allclose(formulas.density(FIRST, FIRST), [1 / 3, 1 / 2, 3 / 4, 0])
    np.testing.assert_allclose(formulas.density(measures([5], [1.0], [0], [0]), FIRST), 1 / 5)


def test_dgsvm_splits_by_density_and_distance():
    # ⅓ / 1.1 / 0.2 = 1.5; too far; ¾ / 1.2 / 0.2 = 3.1; a point.
    assert formulas.dense_and_near(FIRST, FIRST, para=0.2).tolist() == [2, 1, 4, 0]


def test_hgsvm_splits_by_density_and_radius():
    # ⅓ · 2 / 0.2 = 3.3; too far; ¾ · ½ / 0.2 = 1.9; a point.
    assert formulas.dense_and_wide(FIRST, FIRST, para=0.2).tolist() == [4, 1, 2, 0]


def rows_of(X):
    return TrainingSet(X, Task(np.zeros(len(X), np.uint32), 2), np.ones(len(X)))


def test_the_distance_from_a_mean_in_feature_space():
    # For {0, 1}, ‖m‖² = ¾, and ⟨φ(x), m⟩ is ¾, ¾ and (2^−4 + 2^−1) / 2. For {2}, it is K(x, 2).
    kernel, rows = Rbf(np.log(2)), rows_of(column(0, 1, 2))
    _, nearness = nearness_to_means(kernel, rows, np.array([0, 0, 1]), new_job(1))
    expected = [[1 / 4, 15 / 8], [1 / 4, 1], [19 / 16, 0]]
    np.testing.assert_allclose(1 - nearness, expected, atol=1e-6)


@pytest.mark.parametrize(("rows", "settled"), [(300, 1.0), (3000, 0.9)])
def test_kernel_kmeans_puts_rows_with_the_nearest_mean_in_feature_space(rows, settled):
    X, _ = noisy(rows)
    membership = kernel_kmeans(rows_of(X), 6, Rbf(0.5), 0, new_job(1)).granules.membership
    K, clusters = rbf_kernel(X, gamma=0.5), [membership == cluster for cluster in range(6)]
    squared = [K[np.ix_(own, own)].mean() - 2 * K[:, own].mean(axis=1) for own in clusters]
    assert np.mean(np.argmin(squared, axis=0) == membership) >= settled


@pytest.mark.parametrize("method", METHODS)
def test_every_level_is_an_svm_on_its_centres_and_refines_the_last(method):
    X, target = curved(2500, 3)
    model = method(C=10, gamma=0.5, n_granules=40, random_state=0).fit(X, target > 0)
    for level in model.levels_:
        peer = sklearn.svm.SVC(C=10, gamma=0.5, tol=1e-6).fit(level.centers, level.labels)
        expected = np.abs(peer.decision_function(level.centers))
        np.testing.assert_allclose(level.distance, expected, atol=0.02)
    np.testing.assert_allclose(model.decision_function(X), peer.decision_function(X), atol=0.02)

    for level, finer in zip(model.levels_, model.levels_[1:], strict=False):
        for members, factor in zip(level.members, level.split_factor, strict=True):
            parts = np.unique(finer.membership[members])
            assert len(parts) == factor
            assert np.isin(finer.membership, parts).sum() == len(members)
            nearest = euclidean_distances(X[members], finer.centers[parts]).argmin(axis=1)
            np.testing.assert_array_equal(parts[nearest], finer.membership[members])


def test_apg_svm_takes_the_published_steps_and_no_others():
    X, target = curved(3000, 3)
    y = target > 0
    model = paper.APG_SVM(random_state=0).fit(X, y)
    assert [entry["stage"] for entry in model.history_] == ["exemplars", "split"]
    first, last = model.levels_
    exemplars = euclidean_distances(first.centers, X).argmin(axis=1)
    np.testing.assert_array_equal(first.centers, X[exemplars])
    np.testing.assert_array_equal(first.labels, y[exemplars])

    is_due = (first.distance < 1 + first.radius) | (first.mixing_degree > 0.55)
    assert 0 < is_due.sum() < len(is_due) <= 100
    np.testing.assert_array_equal(first.split_factor > 1, is_due & (first.radius > 0))
    whole = np.count_nonzero(first.split_factor == 1)
    np.testing.assert_array_equal(last.centers[:whole], first.centers[first.split_factor == 1])
    majorities = [y[members].mean() > 0.5 for members in last.members[whole:]]
    np.testing.assert_array_equal(last.labels[whole:], majorities)


@pytest.mark.parametrize("columns", [3, 20])
@pytest.mark.parametrize("count", [30, 100])
def test_affinity_propagation_finds_about_as_many_granules_as_asked_in_sorted_rows(count, columns):
    X, y = noisy(1500, columns)
    order = np.argsort(X[:, 0])
    model = paper.APG_SVM(n_granules=count, random_state=0).fit(X[order], y[order])
    assert 0.9 * count <= len(model.levels_[0].labels) <= count


@pytest.mark.parametrize("method", METHODS)
def test_granules_by_class_are_pure(method):
    X, y = noisy(800)
    model = method(by_class=True, n_granules=20, random_state=0).fit(X, y)
    assert len(model.levels_[0].labels) <= 20
    for level in model.levels_:
        np.testing.assert_array_equal(level.labels[level.membership], y)


@pytest.mark.parametrize("method", METHODS)
def test_threads_sparse_rows_and_offsets_change_nothing(method):
    X, target = curved(600, 3)
    X = np.round(X * 64) / 64

    def scores(X, n_jobs=1):
        model = method(C=10, n_granules=20, random_state=0, n_jobs=n_jobs).fit(X, target > 0)
        return model.decision_function(X)

    np.testing.assert_array_equal(scores(X, 3), scores(X))
    for same in (sp.csr_array(X), X + 2**24):
        np.testing.assert_allclose(scores(same), scores(X), atol=0.02)


@pytest.mark.parametrize("method", METHODS)
def test_fewer_distinct_rows_than_granules(method):
    values = np.repeat(np.arange(14), 10)
    majority = values % 2 == 0
    y = majority ^ (np.arange(140) % 10 < 2)
    model = method(random_state=0).fit(column(*values), y)
    assert len(model.centers_) == 14
    if method is not paper.APG_SVM:
        np.testing.assert_array_equal(model.predict(column(*values)), majority)


def test_first_centres_that_all_carry_one_label_are_split():
    X = column(*np.linspace(-1, 1, 41), *np.linspace(9, 11, 41))
    y = X[:, 0] > 10.5
    model = paper.APG_SVM(n_granules=2, random_state=0).fit(X, y)
    assert not model.levels_[0].labels.any()
    assert model.predict([[0], [9.5], [11]]).tolist() == [False, False, True]
    assert not paper.GSVM(n_granules=2, random_state=0).fit(X, y).predict(X).any()


@pytest.mark.parametrize("method", METHODS)
def test_more_than_two_classes_point_to_apgsvc(method):
    with pytest.raises(ValueError, match=r"3 classes.*APGSVC"):
        method().fit(column(0, 1, 2), [0, 1, 2])


@pytest.mark.parametrize("bad", [{"para": 0}, {"delta": 1.5}, {"n_granules": 1}, {"C": np.inf}])
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        paper.APG_SVM(**bad).fit(*noisy(20))


@pytest.mark.skipif(not DATA.is_dir(), reason="the benchmark data is absent")
def test_the_experiment_gives_the_same_accuracies_and_sizes_each_time(monkeypatch):
    import joblib
    import paper_tables
    import paper_trials

    two = paper_trials.splits("titanic")[:2]
    for module in (paper_trials, paper_tables):
        monkeypatch.setattr(module, "splits", lambda name: two)
    with joblib.parallel_config("sequential"):
        first, second = ([*paper_tables.paper_experiment(("titanic",))][-1] for _ in range(2))
    assert [row[:-2] for row in first.rows] == [row[:-2] for row in second.rows]
    own, random = (first.row("tuned", "titanic", name) for name in ("APG_SVM", "random rows"))
    assert own["size"] == random["size"]
