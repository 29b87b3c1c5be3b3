"""Our estimators through skl2onnx, beside scikit-learn's, and graphs that can serve."""

import subprocess
import sys
from pathlib import Path

import apg_rs
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skl2onnx import to_onnx
from sklearn import cluster, neighbors, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import BaggingRegressor, StackingClassifier, VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, Normalizer, OneHotEncoder, StandardScaler
from support import curved

pytestmark = [
    pytest.mark.usefixtures("in_empty_folder"),
    pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning"),
]

X, VALUES = curved(300)
X, NEW = X.astype(np.float32), curved(77, seed=1)[0].astype(np.float32)
TWO, THREE = (VALUES > 0) * 5, np.take(list("abc"), np.digitize(VALUES, [-0.5, 0.5]))
TIGHT = {"tol": 1e-6}


def run(graph, rows=NEW):
    session = onnxruntime.InferenceSession(
        graph if isinstance(graph, str) else graph.SerializeToString()
    )
    found = session.run(None, rows if isinstance(rows, dict) else {"X": rows})
    return dict(zip((each.name for each in session.get_outputs()), found, strict=True))


@pytest.mark.parametrize("opset", [12, None])
@pytest.mark.parametrize(
    ("home", "make", "y"),
    [
        (svm, lambda home: home.SVC(**TIGHT), TWO),
        (svm, lambda home: home.SVC(**TIGHT), THREE),
        (svm, lambda home: home.NuSVC(decision_function_shape="ovo", **TIGHT), THREE),
        (
            svm,
            lambda home: make_pipeline(StandardScaler(), home.SVR(kernel="poly", **TIGHT)),
            VALUES,
        ),
        (svm, lambda home: home.NuSVR(kernel="linear", **TIGHT), VALUES),
        (svm, lambda home: GridSearchCV(home.SVC(**TIGHT), {"C": [1]}), TWO),
        (svm, lambda home: home.OneClassSVM(**TIGHT), None),
        (svm, lambda home: GridSearchCV(home.SVR(**TIGHT), {"C": [1, 2]}), VALUES),
        (svm, lambda home: VotingRegressor([("a", home.SVR(**TIGHT))]), VALUES),
        (svm, lambda home: BaggingRegressor(home.SVR(gamma=1, **TIGHT), 2, random_state=0), VALUES),
        (neighbors, lambda home: home.KNeighborsClassifier(3), THREE),
        (neighbors, lambda home: home.KNeighborsRegressor(p=1), X[:, :2]),
        (neighbors, lambda home: home.NearestNeighbors(radius=None), None),
        (cluster, lambda home: home.KMeans(3, init=X[:3], n_init=1, tol=0), None),
    ],
)
def test_the_graph_has_the_outputs_of_scikit_learns(home, make, y, opset):
    ours, theirs = (
        run(to_onnx(make(each).fit(X, y), X, target_opset=opset)) for each in (apg_rs, home)
    )
    assert list(ours) == list(theirs)
    for found, wanted in zip(ours.values(), theirs.values(), strict=True):
        if isinstance(wanted, list):
            found, wanted = pd.DataFrame(found).to_numpy(), pd.DataFrame(wanted).to_numpy()
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind == "f":
            assert_allclose(found, wanted, atol=2e-3)
        else:
            assert_array_equal(found, wanted)


@pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])
@pytest.mark.parametrize(
    "model",
    [
        apg_rs.SVC(probability=True, random_state=0),
        apg_rs.APGSVC(gamma="learn", max_granules=8, random_state=0),
        apg_rs.KernelSearchCV(apg_rs.SVC(kernel="laplacian", probability=True), Cs=[1], cv=2),
        CalibratedClassifierCV(apg_rs.SVC(), cv=2),
        StackingClassifier([("svm", apg_rs.SVC(probability=True))], cv=2),
        make_pipeline(apg_rs.NCA(2, max_iter=3), apg_rs.KNeighborsClassifier()),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_probabilities_are_the_models_own(model, y):
    found = run(to_onnx(model.fit(X, y), X))
    assert_array_equal(found["output_label"].ravel(), model.predict(NEW))
    odds = pd.DataFrame(found["output_probability"])[model.classes_]
    assert_allclose(odds, model.predict_proba(NEW), atol=1e-5)


def test_one_against_the_rest_gives_the_models_labels():
    model = OneVsRestClassifier(apg_rs.SVC()).fit(X, THREE)
    assert_array_equal(run(to_onnx(model, X))["output_label"].ravel(), model.predict(NEW))


def test_float64_rows_keep_their_digits():
    rows = X + np.array([1.7e9, 0, 0, 0])
    model = apg_rs.SVR(gamma=0.3).fit(rows, VALUES)
    assert_allclose(
        run(to_onnx(model, rows), rows)["variable"][:, 0], model.predict(rows), atol=1e-9
    )


@pytest.mark.sampled(1)
@pytest.mark.parametrize("order", ["apg_rs, skl2onnx", "skl2onnx, apg_rs"])
def test_nothing_has_to_be_registered(order):
    script = (
        f"import {order}, numpy; X = numpy.eye(2); skl2onnx.to_onnx(apg_rs.SVR().fit(X, X[0]), X)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_saving_a_pipeline_gives_an_input_for_each_column_that_it_uses():
    frame = pd.DataFrame(
        {"a": np.where(X[:, 0] > 1, np.nan, X[:, 0]), "town": THREE, "rooms": TWO, "id": 1}
    )
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer((numbers, ["a"]), (OneHotEncoder(), ["town", "rooms"]))
    pipeline = make_pipeline(columns, apg_rs.SVC(probability=True)).fit(frame, X[:, 0] + VALUES > 0)
    apg_rs.save(pipeline, "model.onnx")
    found = run("model.onnx", {name: frame[[name]].to_numpy() for name in ("a", "town", "rooms")})
    assert_array_equal(found["label"], pipeline.predict(frame))
    assert_allclose(found["probabilities"], pipeline.predict_proba(frame), atol=1e-5)


@pytest.mark.parametrize(
    "choice", [[1], [-3], slice("b", "b"), [False, True, False, False]], ids=str
)
def test_any_choice_of_columns_and_gaps_in_text(choice):
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "town": THREE}).astype(
        {"town": object}
    )
    frame.loc[::7, "town"] = np.nan
    filled = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    columns = make_column_transformer(
        (StandardScaler(), choice),
        ("passthrough", ["c"]),
        (filled, ["town"]),
        (OneHotEncoder(), ["town"]),
    )
    apg_rs.save(pipeline := make_pipeline(columns, apg_rs.SVC()).fit(frame, TWO), "model.onnx")
    given = {name: frame[[name]].fillna("").to_numpy() for name in ("b", "c", "town")}
    assert_allclose(
        run("model.onnx", given)["decision"][:, 1], pipeline.decision_function(frame), atol=1e-4
    )


@pytest.mark.parametrize(
    "steps",
    [
        [StandardScaler(), apg_rs.KNeighborsRegressor(weights="distance")],
        [Normalizer("max"), apg_rs.SVR()],
        [SimpleImputer(add_indicator=True), apg_rs.SVR()],
        [apg_rs.KMeans(3), apg_rs.SVR()],
        ["passthrough", MaxAbsScaler(), apg_rs.KernelSearchCV(apg_rs.SVR(), Cs=[1], gammas=[1])],
    ],
    ids=repr,
)
def test_a_saved_graph_is_right_or_is_refused(steps):
    rows = np.where(X > 2, np.nan, X) if isinstance(steps[0], SimpleImputer) else X
    pipeline = make_pipeline(*steps).fit(rows, VALUES)
    if len(steps) == 2:
        with pytest.raises(ValueError, match="skl2onnx"):
            apg_rs.save(pipeline, "model.onnx")
        assert not Path("model.onnx").exists()
    else:
        apg_rs.save(pipeline, "model.onnx")
        assert_allclose(run("model.onnx")["variable"][:, 0], pipeline.predict(NEW), atol=1e-4)


@pytest.mark.parametrize("opset", [11, 13, 18])
def test_coupled_probabilities_in_each_set_of_operators(opset):
    model = apg_rs.SVC(probability=True).fit(X, THREE)
    found = run(to_onnx(model, X, target_opset=opset, options={"zipmap": False}))
    assert_allclose(found["probabilities"], model.predict_proba(NEW), atol=1e-5)


def test_scikit_learns_own_classes_convert_after_the_patch():
    script = (
        "import apg_rs, numpy, sklearn.svm; X = numpy.eye(2);"
        "model = sklearn.svm.SVC().fit(X, [0, 1]);"
        "apg_rs.patch_sklearn(); import skl2onnx; skl2onnx.to_onnx(model, X)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_pipeline_with_our_encoder_is_exported_and_an_unknown_step_is_named():
    frame = pd.DataFrame({"a": X[:, 0], "town": THREE})
    apg_rs.save(
        pipeline := make_pipeline(apg_rs.TableEncoder(), apg_rs.SVR()).fit(frame, VALUES),
        "model.onnx",
    )
    found = run("model.onnx", {name: frame[[name]].to_numpy() for name in frame})
    assert_allclose(found["prediction"], pipeline.predict(frame), atol=1e-5)
    for last in (apg_rs.LocalSVR(), TransformedTargetRegressor(apg_rs.SVR())):
        with pytest.raises(ValueError, match=type(last).__name__):
            apg_rs.save(make_pipeline(StandardScaler(), last).fit(X, VALUES), "model.onnx")


@pytest.mark.parametrize("rows", [0, 1, 16, 17, 77])
def test_any_number_of_rows_passes_through_the_blocks(rows, monkeypatch):
    monkeypatch.setattr("apg_rs._io.onnx.export.BLOCK_VALUES", 1)
    apg_rs.save(model := apg_rs.SVC(probability=True).fit(X, THREE), "model.onnx")
    found = run("model.onnx", NEW[:rows])
    assert_array_equal(found["label"], model.predict(NEW)[:rows])
    assert_allclose(found["probabilities"], model.predict_proba(NEW)[:rows], atol=2e-6)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("options", [{}, {"probability": True}, {"kernel": "linear"}])
def test_a_hundred_classes_take_little_room(options):
    y = np.arange(600) % 100
    rows = (np.random.default_rng(0).normal(size=(100, 8))[y] + curved(600, 8)[0] / 9).astype("f")
    model = apg_rs.SVC(**options).fit(rows, y)
    for name in ("model.apg", "model.onnx"):
        apg_rs.save(model, name)
    assert Path("model.onnx").stat().st_size < 3 * Path("model.apg").stat().st_size
    assert_allclose(run("model.onnx", rows)["decision"], model.decision_function(rows), atol=1e-4)
    kinds = {each.data_type for each in onnx.load("model.onnx").graph.initializer}
    assert kinds == {onnx.TensorProto.INT64, onnx.TensorProto.DOUBLE}
