"""`LocalSVC` and `LocalSVR`, against the exact SVM and against scikit-learn's in each granule."""

import pickle
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from apg_rs import SVC, SVR, KernelSearchCV, LocalSVC, LocalSVR, save
from apg_rs._local_svm.training import LeafTrainer
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score, log_loss
from support import chessboard, curved, noisy

local = partial(LocalSVC, granule_size=300, random_state=0)
NARROW = {"C": 30, "gamma": 4}


@pytest.fixture
def trained(monkeypatch):
    """The partition that was last trained on."""
    found, train = [], LeafTrainer.train

    def spy(trainer, rows, partition, job):
        found[:] = [partition]
        return train(trainer, rows, partition, job)

    monkeypatch.setattr(LeafTrainer, "train", spy)
    return lambda: [found[0].granules[leaf] for leaf in found[0].tree.leaves]


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("form", [np.asarray, np.float32, sp.csr_array])
def test_each_granule_has_scikit_learns_svm_of_its_rows_and_halo(trained, kernel, form):
    X, y = curved(1500)
    X, weights = np.float32(X).astype(float), np.random.default_rng(0).uniform(0.5, 2, 1500)
    options = {"kernel": kernel, "gamma": 0.2, "coef0": 1, "tol": 1e-6}
    for ours, theirs, targets in [(LocalSVC, "SVC", y > 0), (LocalSVR, "SVR", y)]:
        model = ours(granule_size=300, random_state=0, **options).fit(form(X), targets, weights)
        method = "decision_function" if ours is LocalSVC else "predict"
        values, places = getattr(model, method)(X), model.apply(X)
        assert len(trained()) == model.n_granules_ > 4
        for place, (members, halo, _) in enumerate(trained()):
            assert_array_equal(np.flatnonzero(places == place), members)
            rows = np.concatenate([members, halo])
            peer = getattr(sklearn.svm, theirs)(**options).fit(
                X[rows], targets[rows], weights[rows]
            )
            assert_allclose(values[members], getattr(peer, method)(X[members]), atol=2e-3)


def test_many_classes_vote_as_scikit_learns_do_among_those_that_a_granule_has_seen(trained):
    X, y = chessboard(4000, classes=9)
    model = local(tol=1e-6, **NARROW).fit(X, y)
    predicted = model.predict(X)
    assert 2 < max(len(set(y[granule.rows])) for granule in trained()) < 9
    for granule in trained():
        peer = sklearn.svm.SVC(tol=1e-6, **NARROW).fit(X[granule.rows], y[granule.rows])
        assert_array_equal(predicted[granule.members], peer.predict(X[granule.members]))


@pytest.mark.parametrize("size", ["auto", 2000, 10**30])
def test_one_granule_is_the_exact_svm(size):
    X, y = curved(2000)
    labels, weights = np.digitize(y, [-1, 0, 1]), np.arange(2000) % 3
    options = {"class_weight": "balanced", "decision_function_shape": "ovo"}
    model = LocalSVC(granule_size=size, **options).fit(X, labels, weights)
    exact = SVC(**options).fit(X, labels, weights)
    assert (model.n_granules_, model.n_iter_) == (1, exact.n_iter_.sum())
    assert_array_equal(model.decision_function(X), exact.decision_function(X))
    assert_array_equal(LocalSVR(granule_size=size).fit(X, y).predict(X), SVR().fit(X, y).predict(X))


def test_a_pure_granule_is_not_split_and_has_no_vectors():
    X, y = noisy(30_000)
    X[1000:] += 50
    y[1000:] = True
    model = local().fit(X, y)
    assert np.bincount(model.apply(X[1000:])).max() > 3 * model.granule_size_
    assert np.count_nonzero(model.support_vectors_[:, 0] > 25) < 500
    assert model.predict(X[1000:]).all()


@pytest.mark.parametrize("kind", ["plain", "sorted", "far rows", "mostly equal rows"])
def test_hard_rows_lose_nothing_against_the_exact_svm(kind):
    (X, y), test = chessboard(12_000), chessboard(20_000, seed=1)
    if kind == "sorted":
        order = np.lexsort((X[:, 0], y))
        X, y = X[order], y[order]
    elif kind == "far rows":
        X[::20] = 1e4 * (X[::20] - 3)
    elif kind == "mostly equal rows":
        X, y = np.vstack([X, np.full((200_000, 2), 2.5)]), np.pad(y, (0, 200_000))
    exact = SVC(**NARROW).fit(X, y).score(*test)
    for seed in range(3):
        model = local(granule_size=1000, random_state=seed, **NARROW).fit(X, y)
        assert model.n_granules_ > 10
        assert model.score(*test) > exact - 0.003


@pytest.mark.parametrize("gamma", [0.01, 1, 10])
@pytest.mark.parametrize("C", [0.1, 1, 100])
def test_a_rare_class_is_kept(C, gamma):
    X = np.random.default_rng(0).normal(size=(60_000, 2))
    y = X[:, 0] > 2.3
    model, exact = (
        make(C=C, gamma=gamma, random_state=0).fit(X[:30_000], y[:30_000])
        for make in (LocalSVC, SVC)
    )
    assert f1_score(y, model.predict(X)) >= f1_score(y, exact.predict(X)) - 0.01


@pytest.mark.parametrize("seed", range(3))
def test_so_is_one_too_rare_for_the_trial_to_see(seed):
    X = np.random.default_rng(0).normal(size=(60_000, 10))
    y = (np.arange(60_000) % 2).astype(int)
    X[:, 0] += 8 * y
    X[:40, 1], y[:40] = X[:40, 1] + 5, 2
    assert LocalSVC(random_state=seed).fit(X, y).n_granules_ == 1


def test_outlying_targets_do_not_hide_what_small_granules_lose():
    X, rng = noisy(40_000, 8)[0], np.random.default_rng(1)
    truth = np.sin(X[:, 0]) + 0.3 * X[:, 1] * X[:, 2]
    y = truth + 0.05 * rng.normal(size=40_000) + 100 * (rng.random(40_000) < 0.005)
    assert np.std(LocalSVR(random_state=0).fit(X, y).predict(X[:5000]) - truth[:5000]) < 0.05


def test_many_classes_get_the_exact_svms_probabilities():
    X, y = make_blobs(35_000, 10, centers=30, cluster_std=3, random_state=0)
    losses = [
        log_loss(y[30_000:], model.fit(X[:30_000], y[:30_000]).predict_proba(X[30_000:]))
        for model in (local(granule_size=30_000, probability=True), SVC(probability=True))
    ]
    assert losses[0] < 1.1 * losses[1]


def test_equal_rows_with_opposite_labels_end_the_splitting():
    X, y = np.repeat(noisy(5)[0], 2000, axis=0), np.arange(10_000) % 5 < 2
    model = local(granule_size=1).fit(X, y)
    assert model.n_granules_ == 5
    assert not model.predict(X).any()


def test_auto_takes_small_granules_where_they_lose_nothing_and_else_one():
    X, y = chessboard(150_000, squares=20)
    model = LocalSVC(random_state=0, **NARROW).fit(X, y)
    again = LocalSVC(granule_size=model.granule_size_, random_state=0, **NARROW).fit(X, y)
    assert model.n_granules_ > 10
    assert_array_equal(model.decision_function(X[:999]), again.decision_function(X[:999]))
    # Under noise, a linear boundary in many columns is best learned from all rows at once.
    assert LocalSVC(gamma=0.002, random_state=0).fit(*noisy(24_000, 100)).n_granules_ == 1


def test_the_model_is_the_same_on_any_threads_and_after_pickling():
    X, y = chessboard(24_000, classes=3)
    one, many = (LocalSVC(probability=True, random_state=0, n_jobs=n, gamma=4) for n in (1, 5))
    for size in ("auto", 500):
        one.set_params(granule_size=size).fit(X, y)
        copy = pickle.loads(pickle.dumps(many.set_params(granule_size=size).fit(X, y)))
        assert_array_equal(one.predict_proba(X[:3000]), copy.predict_proba(X[:3000]))


def test_a_row_alone_gets_the_bits_that_it_gets_in_a_batch():
    X, y = curved(3000, 20)
    model = LocalSVR(granule_size=200, random_state=0).fit(X, y)
    assert_array_equal([model.predict(row[None])[0] for row in X[:300]], model.predict(X)[:300])


def test_a_class_that_a_granule_never_saw_has_a_small_probability():
    (X, y), (X_test, y_test) = (chessboard(8000, classes=9, seed=seed) for seed in (0, 1))
    model, exact = (make(probability=True, **NARROW).fit(X, y) for make in (local, SVC))
    probabilities = model.predict_proba(X_test)
    corner = model.predict_proba([[0.2, 0.2]])[0]
    assert 1e-9 < corner[5] < 0.01
    assert_array_equal(probabilities.argmax(axis=1), model.predict(X_test))
    assert log_loss(y_test, probabilities) < log_loss(y_test, exact.predict_proba(X_test)) + 0.02


def test_at_max_time_every_granule_has_a_model():
    X, y = noisy(200_000, 10)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = local(C=1000, granule_size=4000, max_time=1e-3).fit(X, y)
    assert model.fit_status_ == 1
    assert model.score(X[:5000], y[:5000]) > 0.55


def test_the_search_tunes_it():
    search = KernelSearchCV(local(), Cs=[0.01, 30], gammas=[0.001, 4], cv=2).fit(*chessboard(4000))
    assert search.best_params_ == NARROW
    assert search.best_estimator_.n_granules_ > 10


@pytest.mark.parametrize("name", ["model.onnx", "model.libsvm"])
def test_an_export_is_refused_with_the_reason(name, tmp_path):
    with pytest.raises(ValueError, match="an SVM for each granule"):
        save(local().fit(*noisy(50)), tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kernel", ["precomputed", np.inner])
def test_a_kernel_that_hides_the_rows_is_refused(kernel):
    with pytest.raises(ValueError, match="'kernel' parameter"):
        LocalSVC(kernel=kernel).fit(np.eye(4), [0, 0, 1, 1])
