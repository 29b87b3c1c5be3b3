"""What a model says of itself holds on new rows: behind copies, groups, dates and categories."""

import json
import warnings
from functools import partial

import apg_rs
import numpy as np
import pandas as pd
import pytest
from apg_rs import SVC, AutoKernelClassifier, AutoKernelRegressor, TableEncoder, TableModel
from auto_tables import shifted
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from terminal import apg, fit_default, write
from workloads import DATA

pytestmark = [
    pytest.mark.usefixtures("in_empty_folder"),
    pytest.mark.filterwarnings("ignore:Column 'patient_id'", "ignore:.*does not know"),
]

classifier = partial(AutoKernelClassifier, random_state=0)
regressor = partial(AutoKernelRegressor, random_state=0)


def numbers(rng, rows):
    return pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcx"))


def days(offsets):
    return pd.Timestamp("2020-01-01") + pd.to_timedelta(offsets, "D")


def behind(kind, rng, count, first=0):
    """A table of `count` independent normal targets, which its columns seem to predict."""
    if kind == "categories":
        codes = rng.integers(100, size=(10, 6 * count)).astype(str)
        columns = {f"c{at}": np.char.add("v", each) for at, each in enumerate(codes)}
        return pd.DataFrame(columns), rng.normal(size=6 * count)
    own = np.repeat(np.arange(count), {"copies": 3, "many copies": 12}.get(kind, 6))
    X, y = numbers(rng, count).iloc[own].reset_index(drop=True), rng.normal(size=count)[own]
    if "copies" not in kind:
        X += rng.normal(0, 0.02, X.shape)
    if "groups" in kind:
        X["patient_id"] = first + own
    if "dates" in kind:
        X["day"] = days(first + (rng.integers(count, size=len(X)) if "groups" in kind else own))
    order = rng.permutation(len(y))
    return X.iloc[order], y[order]


def coverage(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


KINDS = ["copies", "many copies", "groups", "dates", "groups and dates", "categories"]


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", KINDS)
def test_coin_flips_show_no_skill_in_any_score_probability_or_interval(kind, seed):
    rng = np.random.default_rng(seed)
    (X, y), (new, truth) = behind(kind, rng, 600), behind(kind, rng, 1000, first=600)
    auto = TableModel().fit(X, y > 0)
    svm = TableModel(SVC(C=30, gamma=2, probability=True, random_state=0)).fit(X, y > 0)
    assert auto.estimator_.report_["accuracy"] == pytest.approx(0.5, abs=0.09)
    for model in (auto, svm):
        assert model.report_["held_out"]["roc_auc"] == pytest.approx(0.5, abs=0.16)
        assert log_loss(truth > 0, model.predict_proba(new)) < 0.72
    values = regressor().fit(X, y)
    assert values.report_["rmse"] == pytest.approx(1, abs=0.2)
    # With a time, intervals are as wide as the worst stretch needs.
    assert 0.845 <= coverage(values, new, truth) <= (0.985 if "dates" in kind else 0.955)


def test_a_full_grid_with_whole_weights_shows_no_skill_on_noise():
    rng, (ages, regions) = np.random.default_rng(0), np.divmod(np.arange(400), 20)
    grid = pd.DataFrame({"age": ages + 20, "region": [f"r{i}" for i in regions]})
    y, fresh = rng.normal(size=(2, 400))
    model = TableModel(regressor()).fit(grid, y, rng.integers(1, 10, 400))
    assert model.report_["held_out"]["r2"] < 0.1
    assert coverage(regressor().fit(grid, y), grid, fresh) > 0.8


@pytest.mark.parametrize("cv", [None, np.int64(3)])
def test_any_number_of_folds_follows_the_groups(cv):
    X, y = behind("groups", np.random.default_rng(0), 100)
    search = apg_rs.KernelSearchCV(SVC(), Cs=[10], gammas=[0.1, 30], cv=cv)
    assert TableModel(search).fit(X, y > 0).report_["tuning"]["score"] < 0.7


def test_a_pipeline_gets_the_groups_and_the_weights():
    rng = np.random.default_rng(0)
    (X, y), (new, truth) = behind("groups", rng, 300), behind("groups", rng, 300, first=300)
    pipeline = make_pipeline(StandardScaler(), SVC(C=30, gamma=2, probability=True))
    model = TableModel(pipeline).fit(X, y > 0, rng.uniform(0.5, 2, len(y)))
    assert log_loss(truth > 0, model.predict_proba(new)) < 0.72
    with pytest.raises(ValueError, match="Inside a pipeline"):
        TableModel(make_pipeline(StandardScaler(), classifier())).fit(X, y > 0)


@pytest.mark.parametrize("kind", ["groups", "dates"])
def test_without_the_split_those_coin_flips_would_seem_predictable(kind):
    X, y = behind(kind, np.random.default_rng(0), 200)
    assert classifier(split_by=None, time=None).fit(X, y > 0).report_["accuracy"] > 0.9


@pytest.mark.sampled(2)
@pytest.mark.parametrize("kind", ["copies", "groups", "categories"])
@pytest.mark.parametrize("command", [["fit"], ["tune", "-C", "30", "--gamma", "0.05,2"]])
def test_the_commands_report_no_skill_on_coin_flips(kind, command):
    rng = np.random.default_rng(0)
    (X, y), (new, truth) = behind(kind, rng, 500), behind(kind, rng, 500, first=500)
    path = write(X.assign(flip=y > 0).to_csv(index=False))
    result = apg(*command, path, "-t", "flip", "-o", "model.apg", "--json")
    report = json.loads(result.stdout)
    assert max(report["held_out"]["accuracy"], report.get("tuning", {}).get("score", 0)) < 0.62
    assert "no better" in result.stderr
    assert log_loss(truth > 0, apg_rs.load("model.apg").predict_proba(new)) < 0.72


def test_the_groups_of_a_flag_reach_the_saved_models_intervals():
    rng = np.random.default_rng(0)
    (X, y), (new, truth) = behind("groups", rng, 150), behind("groups", rng, 500)
    table = X.rename(columns={"patient_id": "who"}).assign(kind=y)
    report = fit_default(table.to_csv(index=False), "--split-by", "who").stdout
    assert "whole groups of 'who'. To overrule that, set --split-by to none" in report
    assert coverage(apg_rs.load("model.apg"), new, truth) > 0.82


@pytest.mark.parametrize("make", [partial(SVC, C=30, gamma=2), partial(apg_rs.LocalSVC, gamma=9)])
def test_an_svms_own_probabilities_keep_copies_on_one_side(make):
    rng = np.random.default_rng(0)
    (X, y), (new, truth) = behind("copies", rng, 400), behind("copies", rng, 900)
    model = make(probability=True, random_state=0).fit(X, y > 0)
    assert log_loss(truth > 0, model.predict_proba(new)) < 0.71


def test_a_search_keeps_copies_on_one_side():
    X, y = behind("copies", np.random.default_rng(0), 400)
    assert apg_rs.KernelSearchCV(Cs=[30], gammas=[0.1, 9]).fit(X, y > 0).best_score_ < 0.6


def test_the_encoder_serves_an_svm_as_well_as_scikit_learns():
    rng = np.random.default_rng(0)
    X, x = behind("categories", rng, 900)
    y = x + rng.normal(0, 0.7, len(x)) > 0
    peer = make_column_transformer((TargetEncoder(), list(X)), remainder="passthrough")
    X = X.assign(x=x)
    ours, theirs = (
        make_pipeline(each, SVC()).fit(X[:3000], y[:3000]).score(X[3000:], y[3000:])
        for each in (TableEncoder(), peer)
    )
    assert ours > theirs - 0.02


@pytest.mark.sampled(2)
@pytest.mark.parametrize("copies", [2, 12, 100])
def test_any_number_of_copies_gives_the_model_of_each_row_once(copies):
    rng = np.random.default_rng(0)
    X, new = numbers(rng, 200), numbers(rng, 50)
    y, rows = X.a + rng.normal(size=200), np.arange(200 * copies) % 200
    once, often = regressor().fit(X, y), regressor().fit(X.iloc[rows], y[rows])
    assert_allclose(often.predict_interval(new), once.predict_interval(new), atol=1e-3)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("kind", ["classes", "values"])
def test_a_row_of_weight_three_is_three_rows(kind):
    rng = np.random.default_rng(0)
    X, new, weights = numbers(rng, 300), numbers(rng, 50), rng.choice([1, 3, 40], 300)
    y, rows = (X.a + rng.normal(size=300)).to_numpy(), np.repeat(np.arange(300), weights)
    make, y = (classifier, y > 0) if kind == "classes" else (regressor, y)
    models = make().fit(X, y, weights), make().fit(X.iloc[rows], y[rows])
    method = "predict_proba" if kind == "classes" else "predict_interval"
    assert_allclose(*(getattr(each, method)(new) for each in models), atol=1e-3)


def test_intervals_cover_by_weight():
    rng = np.random.default_rng(0)
    X, is_heavy = numbers(rng, 6000), rng.random(6000) < 0.1
    y, weights = rng.normal(0, np.where(is_heavy, 3, 1)), np.where(is_heavy, 50.5, 1)
    lower, upper = regressor().fit(X[:3000], y[:3000], weights[:3000]).predict_interval(X).T
    is_inside = ((lower <= y) & (y <= upper))[3000:]
    assert np.average(is_inside, weights=weights[3000:]) == pytest.approx(0.9, abs=0.05)


def test_balanced_weights_find_a_rare_class_as_a_logistic_regression_does():
    rng = np.random.default_rng(0)
    X = numbers(rng, 20_000)
    risk = 1.8 * X.a + rng.logistic(size=len(X))
    y = risk > np.sort(risk[:1400])[-25]
    weights = np.where(y[:1400], 700 / 24, 700 / 1376)
    ours, theirs = (
        recall_score(y[1400:], each.fit(X[:1400], y[:1400], weights).predict(X[1400:]))
        for each in (classifier(), LogisticRegression())
    )
    assert ours > max(0.6, theirs - 0.1)


def test_negatives_that_stand_for_a_hundred_give_the_true_mean_probability():
    rng = np.random.default_rng(0)
    X = numbers(rng, 30_000)
    y = rng.logistic(size=len(X)) < 1.2 * X.a - 3.7
    is_kept = y | (rng.random(len(X)) < 0.01)
    model = classifier().fit(X[is_kept], y[is_kept], np.where(y[is_kept], 1, 100))
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.012)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("levels", [3, 4])
def test_weights_on_rows_of_few_values_do_not_put_a_row_on_both_sides(levels):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(list("pqrs"[:levels]), (2800, 5)), columns=list("abcde"))
    y = rng.integers(2, size=2800)
    model = TableModel().fit(X[:800], y[:800], rng.integers(1, 6, 800))
    assert model.report_["held_out"]["roc_auc"] < 0.63
    assert log_loss(y[800:], model.predict_proba(X[800:])) < 0.72


@pytest.mark.sampled(3)
@pytest.mark.parametrize("total", [0.01, 200, 10**7])
@pytest.mark.parametrize(
    "estimator",
    [
        None,
        SVC(probability=True),
        apg_rs.LocalSVC(probability=True),
        apg_rs.APGSVC(max_granules=12),
    ],
)
def test_counts_as_weights_give_the_cells_frequencies(total, estimator):
    shares = np.random.default_rng(0).choice([0.1, 0.3, 0.8, 0.9], 12)
    cells = pd.DataFrame({"a": list("pqr") * 4, "b": np.repeat(list("wxyz"), 3)})
    counts = np.round(total * np.append(1 - shares, shares), 0 if total > 1 else 9)
    model = TableModel(estimator).fit(pd.concat([cells, cells]), np.arange(24) >= 12, counts)
    best = np.maximum(shares, 1 - shares).mean()
    assert model.report_["held_out"]["accuracy"] == pytest.approx(best, abs=0.04)
    # An SVM's decision values tell the cells on one side of its boundary hardly apart.
    assert abs(model.predict_proba(cells)[:, 1] - shares).mean() < (0.1 if estimator else 0.02)


@pytest.mark.exhaustive
@pytest.mark.skipif(not (DATA / "shift").is_dir(), reason="the published files are not here")
@pytest.mark.parametrize("name", ["demand", "chicago", "parkinsons", "wages"])
def test_the_report_and_the_intervals_hold_on_published_tables(name):
    X, y, new, truth = shifted(name)
    with warnings.catch_warnings(action="ignore"):
        model = regressor().fit(X, y)
    assert 0.5 < model.report_["rmse"] / np.sqrt(np.mean((model.predict(new) - truth) ** 2)) < 2
    assert coverage(model, new, truth) > 0.7


def test_a_wandering_level_is_not_reported_as_skill_and_the_last_rows_are_learned():
    rng = np.random.default_rng(0)
    X = numbers(rng, 1200).assign(day=days(np.arange(1200)))
    y = X.a + rng.normal(0, 0.3, 1200).cumsum()
    honest, flattered = (regressor(time=each).fit(X, y) for each in ("auto", None))
    assert honest.report_["rmse"] > 2 * flattered.report_["rmse"]
    is_last = X.day >= X.day.iloc[-100]
    X, y = X.assign(new=is_last), np.where(is_last, "late", np.where(X.a > 0, "up", "down"))
    assert (classifier().fit(X, y).predict(X[is_last]) == "late").mean() > 0.9


def test_intervals_grow_with_answers_past_those_held_out():
    rng = np.random.default_rng(0)
    level = np.concatenate(
        [rng.uniform(8, 12, 300), rng.uniform(1, 5, 900), rng.uniform(8, 12, 900)]
    )
    X = pd.DataFrame({"level": level, "day": days(np.arange(2100) // 4)})
    y = level * rng.normal(1, 0.1, 2100)
    assert coverage(regressor().fit(X[:1200], y[:1200]), X[1200:], y[1200:]) > 0.75


@pytest.mark.parametrize(
    ("rows", "weighted", "scored"), [(200, 200, 40), (1200, 100, 240), (1200, 1200, 1200)]
)
def test_an_auto_model_scores_itself_only_on_many_rows(rows, weighted, scored):
    X, y = np.split(np.random.default_rng(0).normal(size=(rows, 3)), [2], axis=1)
    model = TableModel().fit(X, y[:, 0], 1.0 * (np.arange(rows) < weighted))
    assert model.report_["held_out"]["rows"] == scored


def _accounts(name):
    rng, account = np.random.default_rng(0), np.arange(900) // 6
    signs = rng.normal(size=(150, 2))[account] + rng.normal(0, 0.01, (900, 2))
    table = pd.DataFrame(signs, columns=["a", "b"]).assign(kind=rng.integers(2, size=150)[account])
    return table.assign(**{name: [f"K{number}" for number in account]})


@pytest.mark.parametrize("name", ["account_number", "Account", "customer_email", "Email", "MRN"])
def test_more_names_of_individuals_are_held_out_whole(name):
    with pytest.warns(UserWarning, match="repeated identifier"):
        report = TableModel(SVC()).fit(_accounts(name), "kind").report_
    assert report["split_by"] == name


def test_the_command_points_to_columns_that_may_be_groups_or_a_time():
    table = _accounts("firm").assign(year=2000 + np.arange(900) % 6).to_csv(index=False)
    notes = fit_default(table, "--model", "exact").stderr
    assert "'firm' has 150 values of a few rows each" in notes
    assert "'year' counts as a plain number" in notes
    assert "too good" not in fit_default(table, "--model", "exact", "--split-by", "none").stderr


def test_months_that_are_written_as_numbers_are_the_time():
    months = pd.period_range("2015-01", periods=60, freq="M")
    table = pd.DataFrame({"Month": months.strftime("%Y%m").astype(int), "sales": np.arange(60.0)})
    with pytest.warns(UserWarning, match="count as dates"):
        report = TableModel(apg_rs.SVR()).fit(table, "sales").report_
    assert report["time"] == "Month"


def test_the_reported_accuracy_follows_the_class_weights():
    X = np.random.default_rng(0).normal(size=(3000, 2))
    y = X[:, 0] + np.random.default_rng(1).normal(0, 2, 3000) > 2.8
    model = classifier(class_weight="balanced").fit(X[:1500], y[:1500])
    assert model.report_["accuracy"] == pytest.approx(model.score(X[1500:], y[1500:]), abs=0.06)
