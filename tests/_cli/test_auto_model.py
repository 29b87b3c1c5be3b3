"""`apg fit --model auto`, and `apg predict --interval` and `--explain`."""

import json
from pathlib import Path

import apg_rs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file
from terminal import apg, columns_of, fit, fit_default, plants, predict, refusal, without, write

pytestmark = pytest.mark.usefixtures("in_empty_folder")

VALUES, CLASSES = without(plants(600), "kind"), without(plants(300), "crop")


def predicted(table, *flags):
    return pd.DataFrame(columns_of(predict(table, *flags).stdout))


def total(found):
    return found.filter(regex="^(share_|expected)").astype(float).sum(axis=1)


def test_intervals_and_shares_are_in_the_targets_unit():
    assert "Blend" in fit(VALUES, "--model", "auto", target="crop").stdout
    new = plants(400, seed=1)
    found = predicted(new, "--interval", "--explain").astype(float)
    shares = ["share_height", "share_soil", "share_leaf width"]
    assert list(found) == ["prediction", "lower", "upper", "expected", *shares]
    assert_allclose(total(found), found.prediction)
    assert (
        0.85 < pd.Series(new["crop"]).astype(float).between(found.lower, found.upper).mean() < 0.95
    )
    model = apg_rs.load("model.apg")
    assert_allclose(model.explain(new), found[shares])
    assert_allclose(
        predicted(new, "--interval", "0.5").iloc[:, 1:].astype(float),
        model.predict_interval(new, 0.5),
    )
    assert model.feature_importances_.argmin() == 1


def test_shares_are_of_the_predicted_classs_probability():
    fit(CLASSES, "--model", "auto", "--balanced", "--plot", "fit.svg")
    assert "importance" in Path("fit.svg").read_text()
    found = predicted(CLASSES, "--explain", "--probabilities")
    own = [float(row[f"probability_{row.prediction}"]) for _, row in found.iterrows()]
    assert_allclose(total(found), own)
    assert "regression" in refusal("predict", "model.apg", "new.csv", "--interval")


def test_a_model_from_python_keeps_its_categories():
    model = apg_rs.AutoKernelRegressor().fit(
        without(VALUES, "crop"), np.array(VALUES["crop"], float)
    )
    apg_rs.save(model, "model.apg")
    found = predicted(VALUES, "--explain").astype(float)
    assert_allclose(found.prediction, model.predict(VALUES))
    assert_allclose(found.filter(like="share_"), model.explain(VALUES))


def test_libsvms_text():
    X = np.random.default_rng(0).normal(size=(100, 2))
    dump_svmlight_file(X, X[:, 0] > 0, "data.txt", zero_based=False)
    apg("fit", "data.txt", "--model", "auto", "--out", "model.apg")
    found = columns_of(apg("predict", "model.apg", "data.txt", "--explain").stdout)
    assert list(found)[-2:] == ["share_1", "share_2"]


@pytest.mark.parametrize(
    ("flags", "kind", "reason"),
    [
        ("", "AutoKernelRegressor", None),
        ("--max-time 99", "AutoKernelRegressor", None),
        ("--model exact", "SVR", None),
        ("-C 2", "SVR", "-C"),
        ("--epsilon 0", "SVR", "--epsilon"),
        ("--no-scale", "SVR", "--no-scale"),
        ("--gamma learn", "APGSVR", "--gamma"),
        ("--alpha 1", "KernelRidge", "--alpha"),
        ("--neighbors 3", "KNeighborsRegressor", "--neighbors"),
    ],
)
def test_the_auto_model_is_the_default_and_the_report_says_why_it_is_not(flags, kind, reason):
    report = fit_default(without(plants(), "kind"), *flags.split(), target="crop").stdout
    assert f"Model      {kind}(" in report
    assert f"because of {reason}\n" in report if reason else "because" not in report


def test_onnx_or_max_granules_makes_it_small():
    exported = apg("fit", write(CLASSES), "-t", "kind", "-o", "a.onnx")
    assert "For ONNX, the auto model is made small" in exported.stderr
    assert "AutoKernelClassifier(max_granules=256)" in exported.stdout
    saved = apg("fit", "data.csv", "-t", "kind", "-o", "a.apg", "--max-granules", 9).stdout
    assert all(words in saved for words in ("in 9 granules", "against the full model's"))
    assert "--max-granules to at least 3" in refusal(
        "fit", "data.csv", "-t", "kind", "-o", "a.apg", "--max-granules", 2
    )


def test_libsvms_text_chooses_an_svm():
    report = apg("fit", write("1 1:1\n-1 1:-1\n" * 9), "-o", "model.apg").stdout
    assert "because of LIBSVM's text" in report
    assert "auto model" in refusal("predict", "model.apg", "data.csv", "--explain")


def test_a_band_in_one_of_thirty_columns_is_found_by_default():
    X = np.random.default_rng(0).random((2000, 30))
    table = pd.DataFrame(X).add_prefix("c").assign(kind=abs(X[:, 0] - 0.5) < 0.1)
    score = json.loads(fit_default(table.to_csv(index=False), "--json").stdout)["held_out"]
    assert score["accuracy"] > 0.95 > 0.82 > score["baseline_accuracy"]


def test_a_useful_ranking_of_a_rare_class_gets_no_warning():
    rng = np.random.default_rng(0)
    x = rng.normal(size=9000)
    result = fit_default({"x": x, "kind": rng.logistic(size=9000) < 0.7 * x - 3.2}, "--json")
    score = json.loads(result.stdout)["held_out"]
    assert score["accuracy"] <= score["baseline_accuracy"]
    assert score["log_loss"] < score["baseline_log_loss"]
    assert "no better" not in result.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["fit", "-o", "model.apg", "-C", "2"], "-C does not apply"),
        (["fit", "-o", "model.libsvm"], "auto model exports only to ONNX"),
        (["tune"], "is not one of"),
    ],
)
def test_what_does_not_apply_is_refused(words, cause):
    assert cause in refusal(*words, write(CLASSES), "-t", "kind", "--model", "auto")
