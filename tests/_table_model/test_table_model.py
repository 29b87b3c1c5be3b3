"""`TableModel`, from Python and as `apg fit` saved it, under scikit-learn's tools."""

import apg_rs
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from apg_rs import SVC, SVR, AutoKernelClassifier, AutoKernelRegressor, OneClassSVM, TableModel
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.ensemble import IsolationForest
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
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
    found = metrics.get_scorer(scoring)(model, X, y)
    assert found == pytest.approx(expected[scoring])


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
    model._columns.counts_seconds, model._columns.columns[0].format = False, None
    assert_array_equal(
        model.predict(X.assign(height=stay)), model.predict(X.assign(height=stay.astype("int64")))
    )


@pytest.mark.parametrize(
    ("labels", "scoring"), [(["2", "10", "30"], "roc_auc_ovr"), (["2", "10", "10"], "roc_auc")]
)
def test_labels_that_sort_otherwise_as_text(labels, scoring):
    y = FRAME["kind"].map(dict(zip(["fern", "moss", "reed"], labels, strict=True)))
    for own in (y, y.astype(int)):
        model = model_of(own)
        assert_array_equal(model.classes_, np.unique(own))
        assert metrics.get_scorer(scoring)(model, X, own) > 0.95


@pytest.mark.parametrize(
    ("written", "labels"),
    [
        (["0", "1"], [0, 1]),
        (["-1", "+1"], [-1, 1]),
        (["1.0", "2.0"], [1, 2]),
        (["0.5", "1.5"], [0.5, 1.5]),
        (["false", "TRUE"], [False, True]),
        (["007", "8"], ["007", "8"]),
        (["no", "yes"], ["no", "yes"]),
        (["1", "9" * 30], ["1", "9" * 30]),
    ],
)
def test_labels_from_csv_are_numbers_and_booleans_where_they_look_it(written, labels):
    fit(X.assign(kind=np.take(written, TARGETS["bits"])).to_csv(index=False))
    model = apg_rs.load("model.apg")
    assert list(map(repr, model.classes_.tolist())) == list(map(repr, labels))
    assert np.mean(model.predict(X) == np.take(labels, TARGETS["bits"])) > 0.8


@pytest.mark.parametrize("kind", ["int8", "Int64", "float32", "bool", "str", "category", "M8[s]"])
def test_labels_keep_their_type_from_parquet_and_from_python(kind):
    y = TARGETS["bits"].astype(kind)
    given = (y, y.to_numpy(), list(y.to_numpy()))
    for model in (model_of(y), *(TableModel(SVC()).fit(X, each) for each in given)):
        assert np.mean(model.predict(X) == y) > 0.8
        assert type(model.classes_.tolist()[0]) is type(y.to_numpy().tolist()[0])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_the_target_may_be_a_column_with_gaps(make):
    table = X.to_dict("list") | {"kind": [None, *TARGETS["bits"].tolist()[1:]]}
    with pytest.warns(UserWarning, match="Left out 1 row without a target"):
        model = TableModel(SVC()).fit(make(table), "kind")
    assert (model.report_["rows"], model.feature_names_in_.tolist()) == (199, list(X))
    assert np.mean(model.predict(X) == TARGETS["bits"]) > 0.8


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", ["words", "values"])
def test_the_default_is_the_auto_model_of_the_raw_table(name):
    y, kind = TARGETS[name], AutoKernelClassifier if name == "words" else AutoKernelRegressor
    model, alone = TableModel().fit(X, y), kind(random_state=0).fit(X, y)
    assert_array_equal(model.predict(X), alone.predict(X))
    assert_array_equal(model.explain(X[:3]), alone.explain(X[:3]))
    assert model.estimator_.feature_names_in_.tolist() == list(X)


def test_any_estimator_gets_the_rows_of_a_table_encoder():
    y, weights = TARGETS["words"], {"fern": 3.0}
    model = TableModel(LogisticRegression(class_weight=weights)).fit(X, y)
    peer = make_pipeline(apg_rs.TableEncoder(), LogisticRegression(class_weight=weights))
    assert_allclose(model.predict_proba(X), peer.fit(X, y).predict_proba(X))
    assert not hasattr(model.estimator, "coef_")


def test_a_loaded_model_with_class_weights_can_be_fitted_again():
    table = X.assign(kind=TARGETS["words"])
    apg_rs.save(model := TableModel(SVC(class_weight={"fern": 3})).fit(table, "kind"), "model.apg")
    again = clone(apg_rs.load("model.apg")).fit(table, "kind")
    assert again.score(table, "kind") == model.score(X, table.kind)


def test_a_search_gets_its_folds_from_the_table():
    search = apg_rs.KernelSearchCV(Cs=[0.001, 10], gammas=[0.1, 1000], cv=3)
    model = TableModel(search).fit(X, TARGETS["words"])
    assert model.report_["tuning"]["best"] == {"C": 10, "gamma": 0.1}
    assert (model.estimator_.C, model.report_["tuning"]["folds"]) == (10, 3)


def test_a_new_fit_of_a_saved_model_uses_the_same_columns():
    model = clone(model_of(y := TARGETS["words"], "--ignore", "noise"))
    assert model.fit(X.assign(kind=y), y).feature_names_in_.tolist() == list(X)[:3]


def test_score_takes_booleans_or_a_frame_and_warns_of_other_labels():
    model = model_of(y := TARGETS["bits"])
    assert model.score(X, y.to_frame()) == model.score(X, y > 0) == model.score(X, y) > 0.8
    with pytest.warns(UserWarning, match="none of '0', '1' in 200 rows"):
        model.score(X, y + 5)


def test_a_lazy_frame_is_refused_since_its_rows_have_no_order():
    with pytest.raises(TypeError, match="is a lazy LazyFrame"):
        TableModel(SVC()).fit(pl.from_pandas(FRAME).lazy(), "kind")


def test_a_pipeline_gets_the_target():
    model = TableModel(make_pipeline(LogisticRegression())).fit(X, TARGETS["words"])
    assert model.score(X, TARGETS["words"]) > 0.8


def _normal_table(rows=400):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 2)), columns=["a", "b"])


@pytest.mark.filterwarnings("ignore:Left out")
def test_the_score_leaves_out_the_rows_that_the_fit_does():
    table = _normal_table()
    y = table.a.to_numpy(copy=True)
    y[:2] = np.nan, 9999
    model = TableModel(SVR()).fit(table, y)
    weights = np.arange(400.0)
    expected = metrics.r2_score(y[2:], model.predict(table[2:]), sample_weight=weights[2:])
    assert model.score(table, y, weights) == pytest.approx(expected)


@pytest.mark.parametrize(
    "estimator", [OneClassSVM(), make_pipeline(StandardScaler(), OneClassSVM())]
)
def test_the_share_of_outliers_is_one_of_the_weight(estimator):
    table = _normal_table()
    weights = np.where(table.a > 0, 3, 0)
    model = TableModel(estimator, contamination=0.1).fit(table, sample_weight=weights)
    assert np.average(model.predict(table) < 0, weights=weights) == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (TableModel(IsolationForest(), contamination=0.1), "only for apg_rs's OneClassSVM"),
        (TableModel(DBSCAN()), "DBSCAN makes no predictions"),
    ],
)
def test_an_estimator_that_cannot_do_what_is_asked_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(_normal_table())


def test_a_standard_deviation_is_in_the_targets_unit():
    table = _normal_table()
    y = 1000 * table.a + np.random.default_rng(1).normal(0, 100, 400)
    for estimator in (None, BayesianRidge()):
        answers, deviations = (model := TableModel(estimator).fit(table, y)).predict(table, True)
        assert np.allclose(answers, model.predict(table))
        assert np.median(deviations) == pytest.approx(100, rel=0.25)
