"""What `apg fit` saved, under scikit-learn's tools."""

import apg_rs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import cross_val_score
from terminal import fit, plants

pytestmark = pytest.mark.usefixtures("in_empty_folder")

FRAME = pd.DataFrame(plants(200)).astype({"height": float, "leaf width": float, "crop": float})
X = FRAME[["height", "soil", "leaf width"]].assign(noise=np.random.default_rng(3).random(200))
TARGETS = {"words": FRAME["kind"], "values": FRAME["crop"], "bits": (FRAME["crop"] > 1100) * 1}


def model_of(y, *flags):
    fit(X.assign(kind=y).to_parquet(), *flags)
    return apg_rs.load("model.apg")


@pytest.mark.parametrize("name", TARGETS)
def test_importances_dependence_and_cross_validation(name):
    model, y = model_of(TARGETS[name]), TARGETS[name]
    importances = permutation_importance(model, X, y, n_repeats=2, random_state=0).importances_mean
    assert importances.argmin() == 3
    curve = partial_dependence(model, X, ["height"], grid_resolution=4)["average"][-1]
    assert (np.diff(curve) > 0).all()
    assert cross_val_score(model, X, y, cv=2).min() > 0.6


@pytest.mark.parametrize("scoring", ["accuracy", "f1", "roc_auc", "neg_log_loss"])
@pytest.mark.parametrize("kind", [int, bool])
def test_scorers_compare_with_the_users_own_labels(scoring, kind):
    y = TARGETS["bits"].astype(kind)
    model = model_of(y)
    is_second, odds = model.predict(X) == model.classes_[1], model.predict_proba(X)
    expected = {
        "accuracy": metrics.accuracy_score(y, is_second),
        "f1": metrics.f1_score(y, is_second),
        "roc_auc": metrics.roc_auc_score(y, model.decision_function(X)),
        "neg_log_loss": -metrics.log_loss(y, odds),
    }
    found = metrics.get_scorer(scoring)(model.set_params(labels=y), X, y)
    assert found == pytest.approx(expected[scoring])
    with pytest.raises(ValueError, match="a value for each of"):
        model.set_params(labels=[3, 4]).predict(X)


def test_one_record_or_several():
    model, records = model_of(TARGETS["values"]), X.to_dict("records")
    assert_array_equal(model.predict(records), model.predict(X))
    assert_allclose(model.predict(records[7]), model.predict(X)[[7]], rtol=1e-6)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(ValueError, match="no column 'noise'"):
        model.predict({"height": 1, "soil": "clay", "leaf width": 0})


def test_a_model_of_format_1_counts_durations_as_they_are_stored():
    stay = pd.to_timedelta(X["height"], "h").dt.as_unit("us")
    model = model_of(TARGETS["values"])
    model.columns.counts_seconds = False
    assert_array_equal(
        model.predict(X.assign(height=stay)), model.predict(X.assign(height=stay.astype("int64")))
    )


@pytest.mark.parametrize(
    ("labels", "scoring"), [(["2", "10", "30"], "roc_auc_ovr"), (["2", "10", "10"], "roc_auc")]
)
def test_labels_that_sort_otherwise_as_text(labels, scoring):
    y = FRAME["kind"].map(dict(zip(["fern", "moss", "reed"], labels, strict=True)))
    model, scorer = model_of(y), metrics.get_scorer(scoring)
    answers, expected = (
        model.predict(X),
        scorer(model.set_params(labels=y.astype(int)), X, y.astype(int)),
    )
    assert (
        scorer(model.set_params(labels=y), X, y) == pytest.approx(expected) == pytest.approx(1, 0.1)
    )
    assert_array_equal(model.predict(X), answers)


def test_score_takes_booleans_or_a_frame_and_warns_of_other_labels():
    model = model_of(y := TARGETS["bits"])
    assert model.score(X, y.to_frame()) == model.score(X, y > 0) == model.score(X, y) > 0.8
    with pytest.warns(UserWarning, match="none of '0', '1' in 200 rows"):
        model.score(X, y + 5)
