"""What the auto models say of rows that are unlike their training rows, and of hard tables."""

import apg_rs
import numpy as np
import pandas as pd
import pytest
from apg_rs import AutoKernelClassifier, AutoKernelRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score


def waves(count, seed):
    """The first column has no value between -0.8 and 0.8. The last is useless."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (count, 3))
    X[:, 0] += 1.8 * np.sign(rng.normal(size=count))
    return X, np.sin(3 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.1, count)


def with_value(X, column, value):
    return np.where(np.arange(X.shape[1]) == column, value, X)


@pytest.fixture(scope="module")
def model():
    X, y = waves(1200, 0)
    return AutoKernelRegressor(random_state=0).fit(X, 50 * y)


def test_the_deviation_is_that_of_the_errors(model):
    X, y = waves(3000, 1)
    answers, deviations = model.predict(X, return_std=True)
    assert_array_equal(answers, model.predict(X))
    assert np.std((50 * y - answers) / deviations) == pytest.approx(1, abs=0.1)


def test_intervals_widen_away_from_the_rows_but_not_along_a_useless_column(model):
    def width(X):
        return np.diff(model.predict_interval(X)).mean()

    X, _ = waves(200, 1)
    assert 1.3 * width(X) < width(with_value(X, 0, 3.0)) < width(with_value(X, 0, 6.0))
    assert width(with_value(X, 0, 6.0)) > 4 * width(X)
    assert width(with_value(X, 2, 1.5)) < 1.15 * width(X)


def test_a_saved_model_has_the_same_deviations(model, tmp_path):
    apg_rs.save(model, tmp_path / "model.apg")
    X = 2 * waves(50, 1)[0]
    loaded = apg_rs.load(tmp_path / "model.apg")
    assert_array_equal(loaded.predict(X, return_std=True), model.predict(X, return_std=True))


def test_probabilities_fall_back_to_the_classes_shares():
    X, y = waves(1200, 0)
    model = AutoKernelClassifier(random_state=0).fit(X, y > 0.5)
    near, far = (model.predict_proba(with_value(X, 0, value))[:, 1] for value in (2.81, 30.0))
    assert near.std() > 0.3
    assert_array_equal(far > 0.5, near > 0.5)
    assert_allclose(far[near < 0.5], np.mean(y > 0.5), atol=0.05)
    assert far.max() < 0.6


def test_one_heavy_row_leaves_the_others_their_answers_and_intervals():
    (X, y), (new, truth) = waves(400, 0), waves(1000, 1)
    model = AutoKernelRegressor(random_state=0).fit(X, y, np.append(1e4, np.ones(399)))
    lower, upper = model.predict_interval(new).T
    assert model.score(new, truth) > 0.9
    assert np.mean((lower < truth) & (truth < upper)) > 0.8


def test_a_pair_of_many_categories_is_learned_without_their_means():
    rng = np.random.default_rng(0)
    a, b = rng.integers(45, size=(2, 7000))
    effects = rng.normal(size=(45, 45))
    effects -= effects.mean(axis=0) + effects.mean(axis=1, keepdims=True)
    table = {"a": [f"a{code}" for code in a], "b": [f"b{code}" for code in b]}
    table["z"] = rng.normal(size=7000)
    model = AutoKernelRegressor(random_state=0).fit(table, effects[a, b] + rng.normal(0, 0.1, 7000))
    (process,) = (
        each for each in model.report_["candidates"] if each["name"] == "Gaussian process"
    )
    assert process["rmse"] < 0.5


def test_a_class_of_one_row_in_a_thousand_is_found():
    X, new = np.random.default_rng(0).normal(size=(2, 12_000, 4))
    model = AutoKernelClassifier(random_state=0).fit(X, X[:, 0] > 3.05)
    assert roc_auc_score(new[:, 0] > 3.05, model.predict_proba(new)[:, 1]) > 0.99


def test_equal_rows_give_the_mean_and_its_spread():
    y = np.random.default_rng(0).normal(5, 2, 500)
    answers, deviations = (
        AutoKernelRegressor().fit(np.ones((500, 3)), y).predict(np.ones((1, 3)), True)
    )
    assert_allclose([*answers, *deviations], [y.mean(), y.std()], rtol=0.15)


def test_the_deviation_of_a_rare_event_is_that_of_its_errors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 3))
    y = (np.sin(2 * X[:, 0]) + 0.8 * X[:, 1] + rng.normal(size=12_000) > 2) * 1.0
    model = AutoKernelRegressor(random_state=0).fit(X[:2000], y[:2000])
    answers, deviations = model.predict(X[2000:], return_std=True)
    squares = np.square(answers - y[2000:])
    assert np.square(deviations).mean() == pytest.approx(squares.mean(), rel=0.3)


def _orders(rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"count": rng.integers(1, 10, rows), "price": rng.uniform(10, 100, rows)})
    return table.astype(float), table["count"] * table["price"]


def test_a_gap_that_training_never_had_widens_the_interval_by_what_its_column_matters():
    (table, total), (new, truth) = _orders(600, 0), _orders(400, 1)
    table["noise"], new["noise"] = np.arange(600.0) % 7, np.arange(400.0) % 7
    model = AutoKernelRegressor(random_state=0).fit(table, total)
    lower, upper = model.predict_interval(new.assign(count=np.nan)).T
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.8
    widths = (np.diff(model.predict_interval(rows)) for rows in (new.assign(noise=np.nan), new))
    assert np.median(np.divide(*widths)) < 1.5
    filled = new.assign(count=table["count"].median())
    assert_array_equal(model.predict(new.assign(count=np.nan)), model.predict(filled))


@pytest.mark.parametrize("max_granules", [None, 32])
def test_a_value_that_is_taken_for_a_code_warns_and_is_no_surer(max_granules):
    model = AutoKernelRegressor(max_granules=max_granules, random_state=0).fit(*_orders(600, 0))
    with pytest.warns(UserWarning, match="A value in 'count' lies over 10 times"):
        ((lower, upper),) = model.predict_interval({"count": 95, "price": 50})
    assert lower < 0.7 * 95 * 50 < upper
