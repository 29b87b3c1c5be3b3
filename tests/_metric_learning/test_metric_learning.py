"""NCA and LMNN: their losses against the formulas, and what they learn."""

from functools import partial

import numpy as np
import pytest
from apg_rs import LMNN, NCA, SVC, KNeighborsClassifier, _core
from apg_rs._base.resources import new_job
from apg_rs._metric_learning.lmnn import find_impostors, find_targets
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.pipeline import make_pipeline
from support import column, noisy

both = pytest.mark.parametrize("kind", [NCA, LMNN])
SIZES = [23, 1, 17]
CODES = np.repeat(np.arange(3), SIZES)
EDGES = [0, *np.cumsum(SIZES).tolist()]
SAME = CODES[:, None] == CODES


def nca_formula(Z):
    distances = cdist(Z, Z, "sqeuclidean") + np.diag(np.full(len(Z), np.inf))
    return -softmax(-distances, axis=1)[SAME].sum()


def lmnn_formula(Z, targets, push):
    distances, total = cdist(Z, Z, "sqeuclidean"), 0.0
    for row, own in enumerate(targets):
        for target in own[own != row]:
            hinges = np.maximum(1 + distances[row, target] - distances[row, ~SAME[row]], 0)
            total += (1 - push) * distances[row, target] + push * hinges.sum()
    return total


@pytest.mark.parametrize("width", [1, 3, 20])
@pytest.mark.parametrize("name", ["nca", "lmnn"])
def test_losses_and_gradients_match_the_formulas(name, width):
    Z, work = noisy(len(CODES), width)[0], new_job(None)
    if name == "nca":
        formula, (loss, gradient) = nca_formula, _core.nca_loss(work, Z, SIZES, 0.0)
    else:
        targets, impostors = find_targets(Z, EDGES, 3, work), find_impostors(Z, EDGES, work)
        formula = partial(lmnn_formula, targets=targets, push=0.3)
        loss, gradient = _core.lmnn_loss(work, Z, targets=targets, impostors=impostors, push=0.3)
    differences = approx_fprime(Z.ravel(), lambda flat: formula(flat.reshape(Z.shape)), 1e-7)
    assert loss == pytest.approx(formula(Z), rel=1e-5)
    assert_allclose(gradient.ravel(), differences, atol=1e-4 * np.abs(differences).max())


@pytest.mark.parametrize("spread", [0.25, 1.15, 5], ids=["dense", "both", "sparse"])
def test_ncas_gradient_across_many_tasks_and_panels(spread):
    sizes = [500, 333, 468]
    Z, same = noisy(sum(sizes), 61)[0] * spread, np.equal.outer(*2 * [np.repeat(range(3), sizes)])
    p = softmax(-cdist(Z, Z, "sqeuclidean") - np.diag(np.full(len(Z), np.inf)), axis=1)
    w = p * (same - (p * same).sum(axis=1, keepdims=True))
    w += w.T
    shares = (p > 2**-60 * p.max(axis=1, keepdims=True)).mean(axis=1)
    assert set(shares < 0.2) == {spread > 1, spread > 2}
    expected = 2 * (w.sum(axis=1, keepdims=True) * Z - w @ Z)
    exact, rough = (_core.nca_loss(new_job(None), Z, sizes, error) for error in (0.0, 3e-3))
    assert exact[0] != rough[0]
    assert (exact[0], rough[0]) == pytest.approx((-p[same].sum(),) * 2, rel=3e-6)
    assert_allclose(exact[1], expected, atol=1e-9)
    assert_allclose(rough[1], expected, atol=1e-3 * np.abs(expected).max())


def test_nca_keeps_to_float64_where_float32_would_cancel():
    Z = noisy(1200, 20)[0] + 1e4 * (np.arange(1200) % 2)[:, None]
    exact, rough = (_core.nca_loss(new_job(None), Z, [600, 600], error) for error in (0.0, 3e-3))
    assert_array_equal(rough[1], exact[1])


def test_targets_and_impostors_are_the_nearest_of_their_kind():
    codes = np.repeat(np.arange(5), 40)
    Z, edges, same = noisy(200, 3)[0], list(range(0, 201, 40)), codes[:, None] == codes
    order = np.argsort(np.where(same, cdist(Z, Z), np.inf), axis=1)
    assert_array_equal(find_targets(Z, edges, 3, new_job(None)), order[:, 1:4])
    impostors = find_impostors(Z, edges, new_job(None))
    order = np.argsort(np.where(same, np.inf, cdist(Z, Z)), axis=1)
    assert_array_equal(impostors, order[:, : impostors.shape[1]])


def hidden_signal(rows):
    X = np.random.default_rng(0).normal(size=(rows, 12))
    return X, np.digitize(X[:, 0] + X[:, 1], [-0.7, 0.7])


@both
@pytest.mark.parametrize("learner", [KNeighborsClassifier(3), SVC(gamma="scale")])
def test_a_pipeline_learns_to_ignore_noise(kind, learner):
    X, y = hidden_signal(900)
    plain = KNeighborsClassifier(3).fit(X[:500], y[:500]).score(X[500:], y[500:])
    model = make_pipeline(kind(random_state=0), learner).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > plain + 0.1


@both
def test_scale_offset_and_threads_change_nothing(kind):
    X, y = hidden_signal(300)
    make = partial(kind, n_components=2, random_state=0, max_iter=8)
    expected = make(n_jobs=1).fit(X, y).components_
    assert_array_equal(make(n_jobs=7).fit(X, y).components_, expected)
    assert_allclose(make().fit(1e4 * X + 1e6, y).components_ * 1e4, expected, atol=1e-3)


def test_nca_learns_on_unscaled_data():
    X, y = noisy(100, 3)
    scaled, unscaled = (NCA(max_iter=5).fit(rows, y) for rows in (X, 1e4 * X))
    assert unscaled.n_iter_ > 1
    assert_allclose(1e4 * unscaled.components_, scaled.components_, atol=1e-3)


def test_lmnn_with_small_classes_and_no_impostors():
    X, y = column(0, 1, 2, 100, 101, 102, 500), [0, 0, 0, 1, 1, 1, 2]
    maps = [LMNN(n_neighbors=2).fit(X[:6], y[:6]).components_]
    for rows, k in ((6, 3), (7, 2)):
        with pytest.warns(UserWarning, match="lowered"):
            maps.append(LMNN(n_neighbors=k).fit(X[:rows], y[:rows]).components_)
    assert np.isfinite(maps).all()
    assert np.all(maps)


@both
def test_constant_rows_give_a_finite_map(kind):
    assert np.isfinite(kind(1).fit(np.full((12, 3), 0.1), [0, 1] * 6).components_).all()


@pytest.mark.parametrize("wild", [9999, 1e6])
def test_one_wild_cell_does_not_keep_nca_from_learning(wild):
    X = np.random.default_rng(0).normal(size=(600, 6))
    y = X[:, 0] * X[:, 1] > 0
    X[0, 5] = wild
    mapped = NCA().fit_transform(X, y)
    assert KNeighborsClassifier(1).fit(mapped, y).leave_one_out_scores(1)[0] > 0.92
