"""`gamma="learn"`, against its formula, the best possible score and a given kernel."""

import pickle
from functools import cache, partial

import numpy as np
import onnxruntime
import pytest
import scipy.sparse as sp
from apg_rs import APGSVC, APGSVR, SVC, load, plot, save
from apg_rs._granular.options import Options
from apg_rs._numerics.gain import Gain
from apg_rs._numerics.linear_map import LinearMap
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from support import curved, noisy

OPTIONS = {"gamma": "learn", "max_granules": 32, "random_state": 0}
classifier, regressor = partial(APGSVC, **OPTIONS), partial(APGSVR, **OPTIONS)


def oblique(rows, seed=0):
    """A wave and a narrow bump along one direction among ten columns."""
    X = np.random.default_rng(seed).normal(size=(rows, 10))
    along = X[:, :6].sum(axis=1) / 6**0.5
    return X, np.sin(3 * along) + np.exp(-30 * along**2)


@cache
def fitted(kind):
    X, y = oblique(3000)
    if kind == "values":
        return regressor(epsilon=0.01).fit(X, y)
    return classifier().fit(X, np.digitize(y, [0] if kind == "two" else [-0.5, 0, 0.5]))


def outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)


KINDS = ["two", "four", "values"]


@pytest.mark.parametrize("kind", ["two", "values"])
def test_the_model_is_its_documented_formula(kind):
    model, X = fitted(kind), oblique(700, 1)[0]
    mapped = (X[:, None] - model.centers_) @ model.components_.toarray().T
    values = np.exp(-model.gammas_ * np.square(mapped).sum(axis=2))
    assert_allclose(outputs(model, X), values @ model.dual_coef_[0] + model.intercept_, atol=1e-8)


def test_it_finds_an_oblique_direction_and_its_widths():
    model, (X, y) = fitted("values"), oblique(3000, 1)
    assert model.score(X, y) > 0.98
    assert APGSVR(max_granules=32, random_state=0).fit(*oblique(3000)).score(X, y) < 0.7
    direction = np.linalg.svd(model.components_.toarray())[2][0]
    assert abs(direction[:6].sum()) / 6**0.5 > 0.98


def test_what_does_not_pay_is_not_learned():
    X = noisy(6000, 6)[0]
    model = classifier().fit(X, np.random.default_rng(1).random(6000) < 0.3)
    assert model.components_.nnz == 6
    assert_array_equal(model.gammas_, 1)
    assert model.predict(X).mean() < 0.02


def test_useless_columns_cost_next_to_nothing():
    X = noisy(14_000, 20)[0]
    y = X[:, 0] * X[:, 1] > 0
    assert classifier().fit(X[:8000], y[:8000]).score(X[8000:], y[8000:]) > 0.97
    assert SVC().fit(X[:8000], y[:8000]).score(X[8000:], y[8000:]) < 0.93


def test_neither_the_columns_nor_the_target_need_scaling():
    X, y = curved(4000)
    factors = 10.0 ** np.linspace(-9, 9, X.shape[1])
    plain = regressor().fit(X[:3000], y[:3000]).score(X[3000:], y[3000:])
    rows = np.column_stack([(X + 1e5) * factors, np.full(4000, 7.0)])
    for targets in (1e-8 * y, 1e9 * (y + 1e4)):
        score = regressor().fit(rows[:3000], targets[:3000]).score(rows[3000:], targets[3000:])
        assert score == pytest.approx(plain, abs=0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_scores_the_same_alone_in_a_batch_and_sparse(kind):
    model, X = fitted(kind), oblique(1200, 1)[0]
    batch = outputs(model, X)
    assert_array_equal([outputs(model, row[None])[0] for row in X[:70]], batch[:70])
    assert_array_equal(outputs(model, sp.csr_array(X)), batch)
    assert np.isfinite(outputs(model, X * 1e300)).all()


@pytest.mark.parametrize("gamma", ["learn", 0.1])
def test_the_threads_do_not_change_the_bits(gamma):
    X, y = curved(1500, 30)
    one, many = (regressor(gamma=gamma, max_granules=128, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_array_equal(one.centers_, many.centers_)
    assert_array_equal(one.predict(X), many.predict(X))


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_saved_pickled_and_exported(kind, tmp_path):
    model, X = fitted(kind), oblique(300, 1)[0].astype(np.float32)
    save(model, tmp_path / "m.apg")
    for copy in (load(tmp_path / "m.apg"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(outputs(copy, X), outputs(model, X))
    save(model, tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    names = ["prediction"] if kind == "values" else ["decision", "probabilities"]
    found = session.run(names, {"X": X})
    assert_allclose(found[0], outputs(model, X), atol=1e-5)
    if kind != "values":
        assert_allclose(found[1], model.predict_proba(X), atol=1e-5)
    with pytest.raises(ValueError, match="LIBSVM has no kernel like"):
        save(model, tmp_path / "m.libsvm")


def test_a_billion_sparse_columns_are_not_made_dense():
    y = np.arange(600) % 2
    indices = np.column_stack([5 + y, 1000 + np.arange(600) * 10**6]).ravel()
    X = sp.csr_array((np.ones(1200), indices, np.arange(0, 1201, 2)), (600, 10**9))
    model = classifier(max_granules=4).fit(X, y)
    assert sp.issparse(model.centers_)
    assert model.score(X, y) == 1


@pytest.mark.parametrize("rows", [2, 3, 10])
def test_a_few_rows_or_constant_ones(rows):
    X, y = np.arange(rows)[:, None], np.arange(rows) >= rows / 2
    assert classifier(C=10).fit(X, y).score(X, y) == 1
    assert_allclose(regressor().fit(0 * X, np.full(rows, 5.0)).predict(X), 5, atol=0.1)


def test_running_out_of_time_leaves_a_model_and_a_warning():
    X, y = noisy(30_000)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        assert classifier(max_time=1e-6).fit(X, y).score(X, y) > 0.7


@pytest.mark.parametrize(("max_time", "is_mixed"), [(None, False), (1e6, True)])
def test_without_time_for_trials_all_is_trained_at_once(max_time, is_mixed, monkeypatch):
    monkeypatch.setattr(Options, "ROUND_DESCENT_SHARE", 1e-12)
    monkeypatch.setattr(Gain, "is_certain", False)
    X, y = noisy(20_000)
    model = classifier(max_time=max_time).fit(X, y)
    assert (model.components_.nnz > X.shape[1]) == is_mixed
    assert model.score(X, y) > SVC().fit(X[:3000], y[:3000]).score(X, y) - 0.01


def test_a_given_gamma_leaves_no_learned_attribute_and_both_are_drawn():
    X, y = noisy(500)
    model = classifier().fit(X, y)
    assert len(plot.granules(model, X, y).axes) > 2
    assert not hasattr(model.set_params(gamma=1).fit(X, y), "components_")


@pytest.mark.parametrize("gamma", ["learn", 0.25])
def test_one_outlier_does_not_set_the_unit_of_a_mostly_zero_target(gamma):
    X = noisy(4000, 4)[0]
    y = 5 * np.maximum(X[:, 0] - 1.5, 0)
    model = regressor(gamma=gamma).fit(X[:2000], np.append(1e4, y[1:2000]))
    assert model.score(X[2000:], y[2000:]) > 0.6


@pytest.mark.parametrize(("rows", "code"), [(300, -9999), (5, 3.4e38)])
def test_a_code_for_missing_values_does_not_hide_the_others(rows, code):
    X = noisy(4000, 4)[0]
    y = X[:, 0] * X[:, 1] > 0
    X[:rows, 0] = code
    assert classifier().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.9


def test_rare_columns_of_wide_rows_are_kept():
    X = (np.random.default_rng(0).random((3000, 2000)) < 0.004).astype(np.float32)
    assert len(LinearMap.standardising(X).columns) == np.count_nonzero(X.any(axis=0))


def test_a_small_table_gets_few_centres():
    assert len(classifier(max_granules=None).fit(*noisy(150, 10)).centers_) <= 48
