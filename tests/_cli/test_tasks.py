"""The report, and the flags beyond a plain fit, against scikit-learn."""

import json
from pathlib import Path

import apg_rs
import numpy as np
import pandas as pd
import pytest
from apg_rs._table_model import scores
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.datasets import make_blobs
from terminal import apg, columns_of, fit, plants, predict, refusal, without, write
from workloads import DATA

pytestmark = pytest.mark.usefixtures("in_empty_folder")

TABLE = without(plants(300), "crop")
TWO = TABLE | {"kind": ["fern" if each == "fern" else "other" for each in TABLE["kind"]]}
IS_FERN = np.array(TWO["kind"]) == "fern"


def report(*arguments, **options):
    return json.loads(fit(*arguments, "--json", **options).stdout)


@pytest.mark.parametrize("flags", [[], ["--model", "knn"], ["--model", "local"]])
def test_two_classes_are_scored_for_the_rarer(flags):
    assert "ROC AUC" in fit(TWO, *flags).stdout
    result = predict(TWO, "--scores", "--json")
    answers, values = columns_of(result.stdout).values()
    assert answers == apg_rs.load("model.apg").predict(TWO).tolist()
    said = np.array(answers) == "fern"
    expected = {
        "positive": "fern",
        "roc_auc": pytest.approx(metrics.roc_auc_score(IS_FERN, -np.array(values, float))),
        "precision": metrics.precision_score(IS_FERN, said),
        "recall": metrics.recall_score(IS_FERN, said),
        "baseline_accuracy": np.mean(~IS_FERN),
    }
    score = json.loads(result.stderr)["score"]
    assert {key: score[key] for key in expected} == expected


def test_the_log_loss_is_scikit_learns():
    fit(TABLE)
    score = json.loads(predict(TABLE, "-p", "--json").stderr)["score"]
    shares = pd.Series(TABLE["kind"]).value_counts(normalize=True).sort_index().to_numpy()
    found = apg_rs.load("model.apg").predict_proba(TABLE), np.tile(shares, (300, 1))
    expected = [metrics.log_loss(TABLE["kind"], each) for each in found]
    assert [score["log_loss"], score["baseline_log_loss"]] == pytest.approx(expected)


def test_roc_auc_of_many_rows_comes_from_a_sample(monkeypatch):
    fit(TWO)
    many = {name: cells * 20 for name, cells in TWO.items()}
    exact = json.loads(predict(many, "--json").stderr)["score"]["roc_auc"]
    monkeypatch.setattr(scores, "_MAX_SAMPLED_ROWS", 2000)
    assert 0 < abs(json.loads(predict(many, "--json").stderr)["score"]["roc_auc"] - exact) < 0.01


@pytest.mark.parametrize("noise", [["a"] * 9 + ["b"], np.sin(np.arange(300) ** 2)])
def test_a_model_that_is_no_better_than_a_constant_is_a_warning(noise):
    assert "no better" in fit(TABLE | {"kind": np.resize(noise, 300)}).stderr
    assert "no better" not in fit(TABLE).stderr


def test_target_encoding_does_not_see_the_held_out_targets():
    rng = np.random.default_rng(0)
    table = {"shop": [f"s{at // 3}" for at in range(3000)], "kind": rng.choice(["a", "b"], 3000)}
    assert abs(report(table)["held_out"]["roc_auc"] - 0.5) < 0.07
    assert apg_rs.load("model.apg").estimator.n_features_in_ == 1


@pytest.mark.parametrize("model", ["auto", "exact", "granular", "local", "knn"])
def test_a_threshold_is_a_probability(model):
    fit(TWO, "--model", model)
    found = columns_of(predict(TWO, "-p", "--threshold", 0.3).stdout)
    expected = ["other" if float(each) > 0.3 else "fern" for each in found["probability_other"]]
    assert found["prediction"] == expected != columns_of(predict(TWO).stdout)["prediction"]
    assert columns_of(predict(TWO, "--threshold", 0.3).stdout)["prediction"] == expected
    assert "from 0 to 1" in refusal("predict", "model.apg", "new.csv", "--threshold", -1)


def test_without_probabilities_a_threshold_is_a_decision_value():
    apg("fit", write(without(TABLE, "kind")), "--task", "outliers", "-o", "model.apg")
    answers, values = columns_of(predict(TABLE, "--scores", "--threshold", 9).stdout).values()
    assert answers == ["1" if float(each) > 9 else "-1" for each in values]
    assert answers != columns_of(predict(TABLE).stdout)["prediction"]


def test_a_clump_of_outliers_does_not_pass_for_ordinary_rows():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(1900, 5)), rng.normal(2.5, 0.2, (100, 5))])
    table, is_out = dict(zip("abcde", X.T, strict=True)), np.arange(2000) >= 1900
    apg("fit", write(table), "--task", "outliers", "-o", "model.apg")
    assert metrics.roc_auc_score(is_out, -apg_rs.load("model.apg").decision_function(table)) > 0.9


def test_scores_of_several_classes():
    fit(TABLE)
    found = pd.DataFrame(columns_of(predict(TABLE, "--scores").stdout)).iloc[:, 1:].astype(float)
    assert list(found) == ["score_fern", "score_moss", "score_reed"]
    assert_allclose(found, apg_rs.load("model.apg").decision_function(TABLE))


def test_weights_reach_the_fit_and_are_no_feature():
    weights = np.where(IS_FERN, 5, 0.5)
    assert "w" not in report(TWO | {"w": weights}, "--weights", "w")["columns"]["numbers"]
    X = apg_rs.TableEncoder().fit_transform(without(TWO, "kind"))
    expected = apg_rs.SVC().fit(X, TWO["kind"], weights / weights.mean()).decision_function(X)
    assert_allclose(apg_rs.load("model.apg").decision_function(TWO), expected, atol=1e-2)


@pytest.mark.parametrize("command", ["fit", "tune"])
def test_whole_groups_are_held_out(command):
    """Each subject's rows are near copies, with a label that nothing predicts."""
    rng, subjects = np.random.default_rng(0), np.arange(600) // 5
    X = rng.normal(size=(120, 6))[subjects] + rng.normal(0, 0.01, (600, 6))
    table = dict(zip("abcdef", X.T, strict=True)) | {"kind": rng.integers(2, size=120)[subjects]}
    write(table | {"subject": subjects})
    arguments = command, "data.csv", "-t", "kind", "-o", "model.apg", "--gamma", 3, "--json"
    ignoring = *arguments, "--ignore", "subject"
    assert json.loads(apg(*ignoring, "--split-by", "none").stdout)["held_out"]["accuracy"] > 0.95
    found = json.loads(apg(*ignoring).stdout)
    assert found["held_out"]["rows"] == 120
    assert max(found["held_out"]["accuracy"], found.get("tuning", {}).get("score", 0)) < 0.75


def test_outliers_need_no_target():
    table = without(TABLE, "kind")
    table["height"] = ["500", *table["height"][1:]]
    result = apg("fit", write(table), "--task", "outliers", "-o", "model.apg", "--plot", "a.png")
    answers, values = columns_of(predict(table, "--scores").stdout).values()
    assert f"{answers.count('-1')} rows" in result.stdout
    assert answers[0] == "-1"
    assert 5 < answers.count("-1") < 25
    assert apg_rs.load("model.apg").predict(table).tolist() == list(map(int, answers))
    assert_allclose(apg_rs.load("model.apg").decision_function(table), np.array(values, float))


@pytest.mark.parametrize("share", [0.002, 0.05, 0.3])
def test_the_share_of_outliers_holds_and_they_are_the_far_rows(share):
    X = np.random.default_rng(0).normal(size=(1000, 2))
    table = {"x": X[:, 0], "y": X[:, 1]}
    apg("fit", write(table), "--task", "outliers", "--outlier-share", share, "-o", "model.apg")
    is_out = apg_rs.load("model.apg").predict(table) < 0
    assert is_out.sum() == 1000 * share
    assert np.median(np.hypot(*X[is_out].T)) > np.quantile(np.hypot(*X.T), 1 - 1.5 * share)


def test_target_encoding_keeps_groups_in_one_fold():
    groups = np.repeat(np.arange(100), 10)
    kinds = np.random.default_rng(0).choice(["a", "b"], 100)[groups]
    table = {"group": groups, "shop": [f"s{each}" for each in groups], "kind": kinds}
    flags = "-t", "kind", "--split-by", "group", "-C", 1, "--gamma", 0.1, "--json"
    assert json.loads(apg("tune", write(table), *flags).stdout)["tuning"]["score"] < 0.8


@pytest.mark.parametrize("flags", [[], ["--clusters", 3]])
def test_clusters_need_no_target(flags):
    X, truth = make_blobs(90, centers=[[0, 0], [9, 0], [0, 9]], cluster_std=0.3, random_state=0)
    table = {"x": X[:, 0], "y": X[:, 1]}
    apg("fit", write(table), "--task", "clusters", "-o", "model.apg", "--plot", "a.png", *flags)
    assert metrics.adjusted_rand_score(truth, columns_of(predict(table).stdout)["prediction"]) == 1


def test_clusters_are_few_and_each_has_a_real_exemplar_and_its_traits():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(900, 5)).round(3)).add_prefix("x")
    flags = "--task", "clusters", "-o", "model.apg", "--json"
    assert (
        3
        <= len(json.loads(apg("fit", write(table.to_dict("list")), *flags).stdout)["clusters"])
        <= 6
    )

    table = table[["x0"]].assign(spend=rng.normal(50, 1, 900).round(2), plan="free")
    table.loc[:299, "spend"] += 40
    table.loc[:299, "plan"] = "gold"
    table["visits"] = table["spend"] // 40
    found = json.loads(apg("fit", write(table.to_dict("list")), *flags).stdout)["clusters"]
    assert [each["rows"] for each in found] == [600, 300]
    assert "'plan' is 'gold' in 100%, against 33%" in found[1]["traits"]
    assert not any("x0" in trait for each in found for trait in each["traits"])
    model = apg_rs.load("model.apg")
    exemplar = table.iloc[model.estimator_.cluster_centers_indices_[found[1]["cluster"]]]
    assert float(found[1]["exemplar"]["spend"]) == exemplar["spend"]
    assert "exemplar: " in apg("info", "model.apg").stdout


def test_the_page_of_two_classes_has_their_curves():
    fit(TWO, "--plot", "fit.svg")
    predict(TWO, "--plot", "predict.svg")
    for name, rows in [
        ("fit.svg", "held-out rows (at random)"),
        ("predict.svg", "further rows"),
    ]:
        assert all(
            words in Path(name).read_text() for words in ("Gains", "ROC", "Calibration", rows)
        )


@pytest.mark.skipif(not (DATA / "tables").is_dir(), reason="the published files are not here")
@pytest.mark.parametrize("name", ["adult", "ames", "diamonds", "flights", "lending_club"])
def test_a_published_table_gives_one_model_as_parquet_and_as_csv(name):
    frame = pd.read_parquet(DATA / "tables" / f"{name}.parquet").sample(2000, random_state=0)
    forms = frame.to_parquet(index=False), frame.to_csv(index=False)
    first, second = (report(each, target=frame.columns[-1]) for each in forms)
    assert first["columns"] == second["columns"]
    assert first["held_out"] | {"positive": ""} == pytest.approx(
        second["held_out"] | {"positive": ""}
    )


def test_the_search_of_tune_has_half_of_max_time(monkeypatch):
    searches, search = [], apg_rs.KernelSearchCV.fit

    def recorded(self, *arguments):
        searches.append(self)
        return search(self, *arguments)

    monkeypatch.setattr(apg_rs.KernelSearchCV, "fit", recorded)
    apg("tune", write(TWO), "-t", "kind", "-C", 1, "--max-time", 80, "-o", "model.apg")
    assert [each.max_time for each in searches] == [40]
    assert apg_rs.load("model.apg").estimator.max_time == 20
