"""The estimators that tune themselves, as users meet them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from apg_rs import AutoKernelClassifier, AutoKernelRegressor, load, save
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, recall_score
from terminal import visits

SEEDED = {"random_state": 0}
KINDS = pytest.mark.parametrize("kind", [AutoKernelClassifier, AutoKernelRegressor])


def normal(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def noise(rows, seed=7):
    return np.random.default_rng(seed).normal(size=rows)


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def candidates(model):
    return {each["name"]: each for each in model.report_["candidates"]}


@pytest.mark.sampled(1)
@pytest.mark.parametrize("rows", [1200, 6500])
def test_a_ridge_across_the_columns_is_found_among_useless_ones(rows):
    def truth(X):
        return np.sin(1.5 * (X[:, 0] + X[:, 1] - X[:, 2]))

    X, new = normal(rows, 8), normal(1000, 8, 1)
    y = truth(X) + 0.1 * noise(rows)
    model, trees = (
        AutoKernelRegressor(**SEEDED).fit(X, y),
        HistGradientBoostingRegressor().fit(X, y),
    )
    assert rmse(model.predict(new), truth(new)) < 0.3 * rmse(trees.predict(new), truth(new))
    found = candidates(model)
    assert found["mixing"]["rmse"] < found["scales"]["rmse"]
    assert model.feature_importances_[:3].sum() > 0.98


def test_the_gaussian_process_follows_jumps():
    X = np.random.default_rng(0).random((3000, 5))
    y = np.floor(7 * X[:, 0]) % 2 + (X[:, 1] > 0.3) + 0.2 * noise(3000)
    found = candidates(AutoKernelRegressor(**SEEDED).fit(X, y))
    assert found["Gaussian process"]["rmse"] < 0.95 * found["scales"]["rmse"]


@pytest.mark.sampled(1)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_skewed_target_is_fitted_in_logarithms_without_bias(sign):
    X, new = normal(1500, 6), normal(4000, 6, 1)
    y, wanted = (sign * np.exp(0.4 * each.sum(axis=1)) for each in (X, new))
    model = AutoKernelRegressor(**SEEDED).fit(X, y * np.exp(0.1 * noise(1500)))
    assert candidates(model)["logarithm"]["rmse"] < candidates(model)["scales"]["rmse"]
    assert model.predict(new).mean() == pytest.approx(wanted.mean(), rel=0.03)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("rows", [1500, 6500])
def test_probabilities_are_near_the_true_ones(rows):
    X, new = normal(rows, 5), normal(3000, 5, 1)
    odds, wanted = (expit(2 * each[:, 0] * each[:, 1] - 1) for each in (X, new))
    model = AutoKernelClassifier(**SEEDED).fit(X, np.random.default_rng(2).random(rows) < odds)
    y = np.random.default_rng(3).random(3000) < wanted
    assert log_loss(y, model.predict_proba(new)) < 1.06 * log_loss(y, wanted)
    assert model.report_["accuracy"] == pytest.approx(model.score(new, y), abs=0.04)


def test_class_weights_move_the_decision_and_not_the_probabilities():
    X = normal(1500, 3)
    y = X[:, 0] + noise(1500) > 2.2
    plain, balanced = (
        AutoKernelClassifier(class_weight=each, **SEEDED).fit(X[:1000], y[:1000])
        for each in (None, "balanced")
    )
    assert_array_equal(plain.predict_proba(X), balanced.predict_proba(X))
    recalls = [recall_score(y[1000:], each.predict(X[1000:])) for each in (plain, balanced)]
    assert recalls[1] > recalls[0] + 0.3
    assert_array_equal(balanced.decision_function(X) > 0, balanced.predict(X))


def test_weights_say_which_rows_count():
    X, is_true = normal(600, 2), np.arange(600) % 2 == 0
    y = np.where(is_true, X[:, 0], -X[:, 0])
    light = AutoKernelRegressor(**SEEDED).fit(X, y, np.where(is_true, 1, 1e-4))
    assert rmse(light.predict(X), X[:, 0]) < 0.1
    none = AutoKernelRegressor(**SEEDED).fit(X, y, is_true)
    assert_array_equal(
        none.predict(X), AutoKernelRegressor(**SEEDED).fit(X[::2], y[::2]).predict(X)
    )


@pytest.mark.sampled(1)
@pytest.mark.parametrize("rows", [1500, 8000])
def test_intervals_cover_and_follow_a_column_that_only_the_noise_depends_on(rows):
    X, new = normal(rows, 4), normal(6000, 4, 1)
    y, y_new = (each[:, 0] + 0.2 * np.exp(0.7 * each[:, 1]) * noise(len(each)) for each in (X, new))
    model = AutoKernelRegressor(**SEEDED).fit(X, y)
    for coverage in (0.5, 0.9):
        lower, upper = model.predict_interval(new, coverage).T
        is_inside = (lower <= y_new) & (y_new <= upper)
        assert is_inside.mean() == pytest.approx(coverage, abs=0.035)
    is_noisy = new[:, 1] > 0
    assert (upper - lower)[is_noisy].mean() > 2 * (upper - lower)[~is_noisy].mean()
    assert is_inside[is_noisy].mean() > 0.85


@pytest.mark.parametrize("coverage", [0, 1, 90, "0.9", 0.99])
def test_a_coverage_that_cannot_be_had_is_refused(coverage):
    model = AutoKernelRegressor(**SEEDED).fit(normal(20, 2), noise(20))
    with pytest.raises(ValueError, match="coverage"):
        model.predict_interval(normal(3, 2), coverage)


def test_shares_and_importances_are_by_the_tables_own_columns():
    rng, effects = np.random.default_rng(0), {"a": -1.0, "b": 0.0, "c": 1.0}
    table = pd.DataFrame(normal(900, 2), columns=["size", "useless"])
    table = table.assign(same=1, town=rng.choice(list(effects), 900))
    parts = np.column_stack([2 * table["size"], np.zeros((900, 2)), table.town.map(effects)])
    with pytest.warns(UserWarning, match="'same'"):
        model = AutoKernelRegressor(**SEEDED).fit(table, 100 + parts.sum(axis=1))
    assert_allclose(
        model.feature_importances_, parts.var(axis=0) / parts.var(axis=0).sum(), atol=0.04
    )
    shares = model.explain(table[:50])
    assert_allclose(shares, (parts - parts.mean(axis=0))[:50], atol=0.2)
    assert_allclose(shares.sum(axis=1) + model.expected_value_, model.predict(table[:50]))
    assert_array_equal(model.explain(table[7:8]), shares[7:8])


@pytest.mark.sampled(2)
@pytest.mark.parametrize(("classes", "columns"), [(2, 3), (4, 3), (2, 60)])
def test_shares_add_up_to_the_probability(classes, columns):
    X = normal(300, columns)
    y = np.digitize(X[:, 1], np.linspace(-1, 1, classes + 1)[1:-1])
    model = AutoKernelClassifier(**SEEDED).fit(X, y)
    shares, odds = model.explain(X[:9]), model.predict_proba(X[:9])
    if classes == 2:
        assert_allclose(shares.sum(axis=1) + model.expected_value_, odds[:, 1], atol=1e-12)
    else:
        assert_allclose(shares.sum(axis=1) + model.expected_value_[y[:9]], odds.max(axis=1))
    assert np.abs(shares).mean(axis=0).argmax() == 1


@pytest.mark.sampled(1)
@KINDS
def test_every_kind_of_table_gives_the_same_model_and_it_can_be_saved(kind, tmp_path):
    table, y = visits(200), np.arange(200) % 45 // 15
    model = kind(**SEEDED).fit(table, y)
    assert model.score(table, y) > 0.9
    save(model, tmp_path / "model.apg")
    assert_array_equal(load(tmp_path / "model.apg").explain(table), model.explain(table))
    for make in (pd.DataFrame, pl.DataFrame, pa.table):
        assert_array_equal(kind(**SEEDED).fit(make(table), y).predict(table), model.predict(table))
    record = {name: cells[5] for name, cells in table.items()}
    assert model.predict(record) == model.predict(table)[5]


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_short_of_time_it_uses_fewer_rows_and_keeps_every_class(make):
    X = normal(30_000, 2)
    y = np.where(np.arange(30_000) == 77, 2, X[:, 0] > 0)
    table = make({"a": X[:, 0], "b": X[:, 1]})
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = AutoKernelClassifier(max_time=1e-4, **SEEDED).fit(table, y)
    assert (model.report_["rows"] < 5000, len(candidates(model))) == (True, 1)
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.score(table, y) > 0.95


def test_time_to_spare_changes_nothing():
    X, y = normal(7000, 3), noise(7000) + normal(7000, 3)[:, 0]
    free, timed = (AutoKernelRegressor(max_time=t, **SEEDED).fit(X, y) for t in (None, 1e6))
    assert_array_equal(free.predict_interval(X[:99]), timed.predict_interval(X[:99]))


@pytest.mark.sampled(1)
@pytest.mark.parametrize(("rows", "columns"), [(200, 30), (1500, 10), (6500, 10)])
def test_pure_noise_gives_about_the_constant(rows, columns):
    X, y, new = normal(rows, columns), noise(rows), normal(2000, columns, 1)
    assert rmse(AutoKernelRegressor(**SEEDED).fit(X, y).predict(new), y.mean()) < 0.2
    odds = AutoKernelClassifier(**SEEDED).fit(X, y > 0.5).predict_proba(new)[:, 1]
    assert rmse(odds, np.mean(y > 0.5)) < 0.08


def test_twenty_rows_and_more_columns_than_rows():
    X = normal(20, 2)
    assert AutoKernelRegressor(**SEEDED).fit(X, X[:, 0]).score(X[::-1] / 2, X[::-1, 0] / 2) > 0.9
    wide = normal(260, 400) + np.arange(260)[:, None] % 2 * 0.4
    y = np.arange(260) % 2
    assert AutoKernelClassifier(**SEEDED).fit(wide[:60], y[:60]).score(wide[60:], y[60:]) > 0.95


def test_a_class_of_one_row_can_be_predicted():
    X = np.vstack([normal(99, 2), [[6, 6]]])
    y = np.append(X[:-1, 0] > 0, 2)
    assert AutoKernelClassifier(**SEEDED).fit(X, y).predict(X[-1:]) == 2


@pytest.mark.parametrize("value", [0.0, 3.7, -1e300])
def test_a_constant_target(value):
    X = normal(50, 2)
    model = AutoKernelRegressor(**SEEDED).fit(X, np.full(50, value))
    assert_allclose(model.predict_interval(X), value)
    assert not model.explain(X).any()
    assert not model.feature_importances_.any()


def test_an_empty_column_and_unseen_categories():
    table = pd.DataFrame({"x": noise(90), "gone": np.nan, "town": ["Ayr", "Ely"] * 45})
    with pytest.warns(UserWarning, match="'gone', which is empty"):
        model = AutoKernelClassifier(**SEEDED).fit(table, table.x > 0)
    with pytest.warns(UserWarning, match="Rye"):
        assert model.score(table.assign(town="Rye"), table.x > 0) > 0.95


def test_all_columns_of_an_array_are_numbers():
    X = np.column_stack([np.arange(100.0), np.ones(100), np.full(100, np.nan)])
    assert AutoKernelRegressor(**SEEDED).fit(X, np.sin(X[:, 0] / 9)).report_["rmse"] < 0.05


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        (normal(3, 2), [0, 1, 1], "3 samples"),
        (normal(5, 2), range(5), "more than one row"),
        (sp.eye(9, 10**6), [0, 1, 1] * 3, "dense"),
    ],
)
def test_what_cannot_be_fitted_is_refused(X, y, cause):
    with pytest.raises(ValueError, match=cause):
        AutoKernelClassifier().fit(X, list(y))


def coverage_of(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


@pytest.mark.sampled(1)
@pytest.mark.parametrize(("rows", "shops"), [(3000, 60), (7000, 60), (7000, 500)])
def test_many_categories_score_on_new_rows_as_the_report_says(rows, shops):
    shop, x = np.random.default_rng(0).integers(shops, size=rows + 3000), noise(rows + 3000, 1)
    y = x * noise(shops, 2)[shop] + noise(shops, 3)[shop] + 0.3 * noise(len(x))
    table = pd.DataFrame({"x": x, "shop": pd.Categorical(shop)})
    model = AutoKernelRegressor(**SEEDED).fit(table[:rows], y[:rows])
    assert rmse(model.predict(table[rows:]), y[rows:]) == pytest.approx(
        model.report_["rmse"], rel=0.15
    )
    assert model.report_["rmse"] < 0.5
    assert coverage_of(model, table[rows:], y[rows:]) == pytest.approx(0.9, abs=0.03)


def test_a_target_encoding_does_not_give_held_out_labels_away():
    place = np.random.default_rng(0).integers(1000, size=5000)
    table = pd.DataFrame(normal(1000, 2)[place], columns=["north", "east"])
    model = AutoKernelClassifier(**SEEDED).fit(
        table.assign(zip=pd.Categorical(place)), noise(5000) > 0
    )
    assert model.report_["accuracy"] < 0.54


@pytest.mark.sampled(1)
@pytest.mark.parametrize("useless", [0, 2])
def test_intervals_cover_where_columns_have_few_values(useless):
    X = np.hstack([np.random.default_rng(0).integers(4, size=(5000, 2)), normal(5000, useless)])
    y = X[:, 0] + X[:, 1] + noise(5000)
    model = AutoKernelRegressor(**SEEDED).fit(X[:2000], y[:2000])
    assert model.report_["rows"] == 2000
    assert coverage_of(model, X[2000:], y[2000:]) == pytest.approx(0.9, abs=0.03)


def test_copies_of_rows_count_as_weights_and_are_looked_up():
    X = normal(3500, 5)
    y, twice = X[:, 0] + noise(3500), np.arange(1000) % 500
    model = AutoKernelRegressor(**SEEDED).fit(X[twice], y[twice])
    assert model.report_["rows"] == 500
    assert_allclose(model.predict(X[:500]), y[:500], atol=0.05)
    assert model.feature_importances_[0] > 0.9
    assert coverage_of(model, X[500:], y[500:]) == pytest.approx(0.9, abs=0.04)


def test_equal_rows_that_chance_explains_stay():
    bits = np.random.default_rng(0).integers(2, size=(3000, 8))
    model = AutoKernelClassifier(**SEEDED).fit(bits[:2000], bits[:2000].sum(axis=1) % 2)
    assert model.score(bits[2000:], bits[2000:].sum(axis=1) % 2) > 0.98


def test_a_wild_target_gets_a_warning_and_vanishing_weights_no_error():
    X = normal(400, 2)
    with pytest.warns(UserWarning, match="row 6"):
        AutoKernelRegressor(**SEEDED).fit(X, np.where(np.arange(400) == 5, 9999, X[:, 0]))
    for least in (1e-8, 1e-20):
        weights = np.where(np.arange(400) % 20, least, 1)
        assert AutoKernelRegressor(**SEEDED).fit(X, X[:, 0], weights).score(X, X[:, 0]) > 0.9


@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_gap_among_labels_of_text_is_named(gap):
    with pytest.raises(ValueError, match="at position 2"):
        AutoKernelClassifier().fit(np.eye(6), np.array(["a", "b", gap, "a", "b", "a"], object))
