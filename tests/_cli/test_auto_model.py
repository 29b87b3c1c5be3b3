"""`apg fit --model auto`, and `apg predict --interval` and `--explain`."""

import json
from pathlib import Path

import apg_rs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file
from terminal import apg, columns_of, fit, plants, predict, refusal, without, write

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


def test_labels_in_another_order_turn_the_shares():
    table = without(VALUES, "crop") | {
        "kind": ["9" if float(x) > 1000 else "10" for x in VALUES["crop"]]
    }
    fit(table, "--model", "auto")
    model = apg_rs.load("model.apg").set_params(labels=["9", "10"])
    assert model._is_reversed()
    assert_allclose(
        model.explain(table).sum(axis=1) + model.expected_value_,
        model.predict_proba(table)[:, 1],
        atol=1e-12,
    )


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


def test_the_default_model_stays_and_its_report_mentions_this_one():
    assert "--model auto" in fit(CLASSES).stdout
    assert json.loads(apg("info", "model.apg", "--json").stdout)["model"]["class"] == "SVC"
    assert "--model auto" in refusal("predict", "model.apg", "data.csv", "--explain")
    assert "--model auto" not in fit(CLASSES, "--model", "exact").stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["fit", "-o", "model.apg", "-C", "2"], "-C does not apply"),
        (["fit", "-o", "model.onnx"], "auto model cannot be exported"),
        (["tune"], "tunes itself"),
    ],
)
def test_what_does_not_apply_is_refused(words, cause):
    assert cause in refusal(*words, write(CLASSES), "-t", "kind", "--model", "auto")
