"""No answer is far outside what the targets allow, and no wild row decides a model."""

import json

import apg_rs
import numpy as np
import pandas as pd
import pytest
from apg_rs import SVR, AutoKernelRegressor, TableModel
from apg_rs._tables.encode.wild import count_totals, wild_values
from numpy.testing import assert_array_equal
from terminal import apg, columns_of

pytestmark = pytest.mark.usefixtures("in_empty_folder")

MAKERS = [AutoKernelRegressor, lambda **options: TableModel(SVR(), holdout=0, **options)]


def normal(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, columns)), rng


@pytest.mark.sampled(1)
@pytest.mark.parametrize("effect", [lambda x: np.sin(2 * x), lambda x: 3 * np.tanh(2 * x)])
def test_a_bounded_effect_stays_bounded_outside_the_range(effect):
    X, rng = normal(1400, 6)
    y = effect(X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] + rng.normal(0, 0.3, 1400)
    model, new = AutoKernelRegressor(random_state=0).fit(X, y), normal(200, 6, 1)[0]
    for far in (5, 50):
        new[:, 0] = far
        assert np.abs(model.predict(new)).max() < 1.2 * np.abs(y).max()


def test_a_real_trend_goes_on():
    X, rng = normal(1000, 3)
    y = 2 * X[:, 0] + np.sin(X[:, 1]) + rng.normal(0, 0.1, 1000)
    model = AutoKernelRegressor(random_state=0).fit(X, y)
    assert model.predict([[7, 0, 0], [-7, 0, 0]]) == pytest.approx([14, -14], rel=0.15)
    with pytest.warns(UserWarning, match="taken for a code"):
        assert model.predict([[9999, 0, 0]]) < 1.2 * y.max()


def test_trends_add_up_and_go_on_in_columns_of_few_values():
    X, rng = normal(500, 6)
    X[:, 0] = rng.choice([1, 2, 3], 500, p=[0.6, 0.3, 0.1])
    model = AutoKernelRegressor(random_state=0).fit(X, X.sum(axis=1) + rng.normal(0, 0.1, 500))
    assert model.predict([[2] * 6, [6, 0, 0, 0, 0, 0]]) == pytest.approx([12, 6], rel=0.15)


def test_a_common_loss_is_no_code():
    rng = np.random.default_rng(0)
    for loss, low, high in [(-100, 20, 150), (-1, 0, 1), (-1000, 0, 200), (999, 20, 300)]:
        assert (
            wild_values(np.where(rng.random(400) < 0.15, loss, rng.uniform(low, high, 400))) == []
        )


def test_a_word_alone_makes_no_row_of_totals():
    prices = np.array([3, 9, 4, 8, 5, 7, 6.0])
    words = np.array(["Good"] * 7 + ["Average"], object)
    assert count_totals([words, np.append(prices, 8)]) == 0
    assert count_totals([words, np.append(prices, 6)]) == 1


def test_a_new_code_in_a_column_of_noise_changes_little():
    X, rng = normal(2000, 4)
    y = np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.2, 2000)
    model, new = AutoKernelRegressor(random_state=0).fit(X[:1400], y[:1400]), X[1400:].copy()
    before = np.std(model.predict(new) - y[1400:])
    new[:, 3] = -999
    low, high = model.predict_interval(new).T
    assert np.sqrt(np.mean((model.predict(new) - y[1400:]) ** 2)) < 1.1 * before
    assert np.mean((low <= y[1400:]) & (y[1400:] <= high)) > 0.83


@pytest.mark.sampled(2)
@pytest.mark.parametrize("kind", ["sales", "prices", "counts"])
def test_a_target_that_is_never_negative_gets_no_negative_answer(kind):
    X, rng = normal(1200, 3)
    level = 2 * X[:, 0] + X[:, 1] + rng.normal(0, 0.3, 1200)
    y = {"sales": level.clip(0), "prices": np.exp(level), "counts": rng.poisson(np.exp(level / 2))}
    auto, plain = (make(random_state=0).fit(X[:800], y[kind][:800]) for make in MAKERS)
    assert min(auto.predict(X[800:]).min(), plain.predict(X[800:]).min()) >= 0
    assert auto.predict_interval(X[800:]).min() >= 0


@pytest.mark.sampled
@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("wild", [[9999], [9999, -9999, 9999], [-200] * 90, [5432.1]])
def test_wild_targets_are_left_out_and_named(make, wild):
    X, rng = normal(1000, 3)
    y = 20 + 2 * X[:, 0] + np.sin(X[:, 1]) + rng.normal(0, 0.2, 1000)
    given = np.concatenate([y[:6], wild, y[6 + len(wild) : 700]])
    with pytest.warns(UserWarning, match="Left out rows? 7,"):
        model = make(random_state=0).fit(X[:700], given)
    assert model.score(X[700:], y[700:]) > 0.95


@pytest.mark.parametrize("seed", range(20))
def test_a_heavy_tail_has_no_wild_value(seed):
    rng = np.random.default_rng(seed)
    claims = (rng.random(3000) < 0.1) * rng.lognormal(7, 2, 3000)
    for tail in (claims, claims.round(), rng.pareto(1.2, 2000), rng.standard_t(3, 2000)):
        assert wild_values(tail) == []


@pytest.mark.sampled(1)
@pytest.mark.parametrize("model", ["auto", "exact"])
def test_a_row_of_totals_is_not_learned_from_and_gets_no_answer(model):
    X, rng = normal(200, 2)
    frame = pd.DataFrame({"shop": rng.choice(["east", "west"], 200), "a": 5 + X[:, 0]})
    frame["y"] = 10 + 2 * X[:, 0] + X[:, 1] / 3
    frame.to_csv("clean.csv", index=False)
    frame.loc[200] = ["Total", frame.a.sum(), frame.y.sum()]
    frame.to_csv("totals.csv", index=False)
    answers = {}
    for name in ("clean", "totals"):
        run = apg("fit", f"{name}.csv", "-t", "y", "-o", "m.apg", "--model", model, "--json")
        assert ("totals" in str(json.loads(run.stdout)["notices"])) == (name == "totals")
        run = apg("predict", "m.apg", f"{name}.csv", "--keep", "shop")
        answers[name] = list(columns_of(run.stdout).values())[1]
    assert answers["totals"] == [*answers["clean"], ""]
    with pytest.warns(UserWarning, match="last row, of totals"):
        found = AutoKernelRegressor(random_state=0).fit(frame[["shop", "a"]], frame.y)
    assert found.score(frame[["shop", "a"]][:200], frame.y[:200]) > 0.9


def test_a_rare_flag_that_decides_much_is_important():
    X, rng = normal(5000, 3)
    X[:, 2] = np.arange(5000) % 834 == 7
    y = X[:, 0] + np.sqrt(5000 / 6) * X[:, 2] + rng.normal(0, 0.1, 5000)
    model = AutoKernelRegressor(random_state=0).fit(X, y)
    assert model.feature_importances_ == pytest.approx([0.5, 0, 0.5], abs=0.2)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("make", [AutoKernelRegressor, apg_rs.AutoKernelClassifier])
def test_the_threads_change_no_bit_on_many_rows(make):
    X, rng = normal(6500, 3)
    y = np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, 6500)
    y = y if make is AutoKernelRegressor else y > 0
    models = (make(random_state=0, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    assert_array_equal(*(getattr(own, "predict_proba", own.predict)(X[:99] + 1) for own in models))


@pytest.mark.parametrize("share", [0.6, 0.9])
def test_a_code_in_most_rows_does_not_hide_a_columns_values(share):
    X, rng = normal(4000, 3)
    is_known = rng.random(4000) > share
    y = is_known * X[:, 0] + X[:, 1] / 2
    X[~is_known, 0] = -9999
    models = (apg_rs.APGSVR(gamma="learn", random_state=seed) for seed in range(3))
    is_known[:3000] = False
    scores = [model.fit(X[:3000], y[:3000]).score(X[is_known], y[is_known]) for model in models]
    assert np.mean(scores) > 0.9
