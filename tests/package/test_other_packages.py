"""Our estimators in the hands of shap, MLflow, Optuna and imbalanced-learn."""

import sys
from importlib import import_module
from pathlib import Path

import apg_rs
import pytest
from apg_rs._base.hooks import import_after
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, neighbors, svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import curved

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("in_empty_folder")]

X, VALUES = curved(200)
RARE = (VALUES > 1).astype(int)


def test_shap_explains_them_as_it_does_scikit_learns():
    shap = pytest.importorskip("shap")
    ours, theirs = (
        shap.KernelExplainer(home.SVR(tol=1e-6).fit(X, VALUES).predict, X[:20])(X[:3]).values
        for home in (apg_rs, svm)
    )
    assert_allclose(ours, theirs, atol=1e-4)
    model = apg_rs.SVC(kernel="linear").fit(X, RARE)
    found = shap.LinearExplainer(model, X[:20])(X[:3])
    assert_allclose(found.values.sum(axis=1) + found.base_values, model.decision_function(X[:3]))


@pytest.mark.sampled(1)
@pytest.mark.parametrize("form", ["cloudpickle", "skops"])
def test_mlflow_saves_and_serves_a_pipeline(form, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    mlflow = pytest.importorskip("mlflow")
    model = make_pipeline(StandardScaler(), apg_rs.SVC(probability=True)).fit(X, RARE)
    expected, options = model.predict(X), {}
    if form == "skops":
        io = pytest.importorskip("skops.io")
        options["skops_trusted_types"] = io.get_untrusted_types(data=io.dumps(model))
    mlflow.sklearn.save_model(
        model, "model", serialization_format=form, pip_requirements=["apg_rs"], **options
    )
    assert_array_equal(mlflow.sklearn.load_model("model").predict_proba(X), model.predict_proba(X))
    assert_array_equal(mlflow.pyfunc.load_model("model").predict(X), expected)


def test_optuna_searches_them():
    integration, optuna = pytest.importorskip("optuna_integration"), pytest.importorskip("optuna")
    space = {"C": optuna.distributions.CategoricalDistribution([0.001, 10])}
    search = integration.OptunaSearchCV(apg_rs.SVR(), space, cv=2, n_trials=8, random_state=0)
    assert search.fit(X, VALUES).best_params_ == {"C": 10}


@pytest.mark.parametrize(
    ("module", "name", "parameter", "home", "make"),
    [
        (
            "under",
            "CondensedNearestNeighbour",
            "n_neighbors",
            neighbors,
            lambda home: home.KNeighborsClassifier(1),
        ),
        (
            "under",
            "OneSidedSelection",
            "n_neighbors",
            neighbors,
            lambda home: home.KNeighborsClassifier(1),
        ),
        (
            "under",
            "EditedNearestNeighbours",
            "n_neighbors",
            neighbors,
            lambda home: home.NearestNeighbors(n_neighbors=4),
        ),
        (
            "under",
            "ClusterCentroids",
            "estimator",
            cluster,
            lambda home: home.KMeans(init=X[: RARE.sum()], n_init=1, tol=0),
        ),
        (
            "over",
            "SMOTE",
            "k_neighbors",
            neighbors,
            lambda home: home.NearestNeighbors(n_neighbors=6),
        ),
        ("over", "SVMSMOTE", "svm_estimator", svm, lambda home: home.SVC(tol=1e-6)),
    ],
)
def test_imbalanced_learn_draws_the_same_rows(module, name, parameter, home, make):
    kind = getattr(pytest.importorskip(f"imblearn.{module}_sampling"), name)
    seed = {"random_state": 0} if "random_state" in kind().get_params() else {}
    ours, theirs = (
        kind(**{parameter: make(each)}, **seed).fit_resample(X, RARE)[0] for each in (apg_rs, home)
    )
    assert_allclose(ours, theirs)
    assert len(ours) != len(X)


def test_a_package_whose_converters_no_longer_load_still_imports(monkeypatch, caplog):
    Path("neighbour.py").write_text("answer = 42")
    Path("follower.py").write_text("from neighbour import _renamed")
    monkeypatch.syspath_prepend(".")
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    import_after("neighbour", "follower")
    assert import_module("neighbour").answer == 42
    assert "follower cannot be loaded" in caplog.text
