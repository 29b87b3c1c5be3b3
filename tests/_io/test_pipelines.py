"""scikit-learn's pipelines in model files, in the search and in the figures."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from apg_rs import APGSVC, SVC, SVR, KernelSearchCV, TableEncoder, load, plot, save
from matplotlib.figure import Figure
from model_bytes import unpack
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from support import curved
from terminal import apg, columns_of, refusal

pytestmark = pytest.mark.usefixtures("in_empty_folder")

X, VALUES = curved(200)
SIGNS, GAPPY = VALUES > 0, np.where(X > 1.5, np.nan, X)
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "a": GAPPY[:, 0],
        "town": RNG.choice(["Ayr", "Ely", "Rye", "Wye"], 200, p=[0.5, 0.4, 0.05, 0.05]),
        "b": X[:, 1],
        "rooms": RNG.integers(1, 5, 200),
        "kind": np.array(["x", "y", np.nan], object)[RNG.integers(3, size=200)],
        "pets": X[:, 2] > 0,
    }
).astype({"town": object, "kind": object})


def comes_back(pipeline, rows, y, new=None):
    """The same bits, names and parameters, also after a second trip."""
    new = rows if new is None else new
    save(pipeline.fit(rows, y), "model.apg")
    save(load("model.apg"), "model.apg")
    loaded = load("model.apg")
    method = "decision_function" if hasattr(pipeline, "decision_function") else "predict"
    assert getattr(loaded, method)(new).tobytes() == getattr(pipeline, method)(new).tobytes()
    assert_array_equal(loaded[:-1].get_feature_names_out(), pipeline[:-1].get_feature_names_out())
    assert_array_equal(clone(loaded).fit(rows, y).predict(new), pipeline.predict(new))
    return loaded


@pytest.mark.parametrize("kind", [np.float64, np.float32])
@pytest.mark.parametrize(
    "step",
    [
        pre.StandardScaler(),
        pre.StandardScaler(with_mean=False, with_std=False),
        pre.MinMaxScaler((-1, 2), clip=True),
        pre.MaxAbsScaler(),
        pre.RobustScaler(with_centering=False),
        pre.Normalizer("l1"),
        pre.QuantileTransformer(n_quantiles=30, output_distribution="normal"),
        pre.FunctionTransformer(np.arcsinh, feature_names_out="one-to-one"),
        PCA(0.7, whiten=True),
        PCA(2, svd_solver="randomized", random_state=0),
        PCA(2, svd_solver="arpack", random_state=0),
        PCA(),
    ],
    ids=repr,
)
def test_steps_of_numbers(step, kind):
    loaded = comes_back(make_pipeline(clone(step), "passthrough", SVC()), X.astype(kind), SIGNS)
    assert repr(loaded[0]) == repr(step)


@pytest.mark.parametrize("kind", [np.float64, np.float32])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"add_indicator": True},
        {"strategy": "constant", "fill_value": -1, "add_indicator": True},
    ],
)
@pytest.mark.filterwarnings("ignore:Skipping features", "ignore:Currently, when `keep_empty")
def test_imputers_with_an_empty_column(options, kind):
    rows = np.column_stack([GAPPY, X[:, 0], np.full(200, np.nan)]).astype(kind)
    comes_back(make_pipeline(SimpleImputer(**options), pre.StandardScaler(), SVR()), rows, VALUES)


def test_sparse_rows():
    comes_back(make_pipeline(pre.MaxAbsScaler(), SVC()), sp.csr_matrix(X), SIGNS)


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize(
    "encoder",
    [
        pre.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        pre.OneHotEncoder(drop="first", handle_unknown="ignore", sparse_output=False, dtype=int),
        pre.OneHotEncoder(
            min_frequency=0.1,
            handle_unknown="infrequent_if_exist",
            drop="if_binary",
            sparse_output=False,
        ),
        pre.OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
        ),
        pre.OrdinalEncoder(
            max_categories=3,
            handle_unknown="use_encoded_value",
            unknown_value=9,
            encoded_missing_value=7,
        ),
    ],
    ids=["one hot", "dropping", "pooling", "ordinal", "ordinal pooling"],
)
@pytest.mark.filterwarnings("ignore:Found unknown categories")
def test_a_table_of_every_kind_of_column(encoder, output):
    words = make_pipeline(SimpleImputer(strategy="most_frequent"), clone(encoder))
    columns = ColumnTransformer(
        [
            ("gaps", SimpleImputer(), make_column_selector("^a$", dtype_include=np.number)),
            ("plain", clone(encoder), FRAME.columns[[1, 3, 4, 5]].astype(object)),
            ("filled", words, ["kind"]),
            ("unused", pre.StandardScaler(), []),
            ("gone", "drop", slice(5, None)),
        ],
        remainder="passthrough",
    )
    pipeline = Pipeline([("columns", columns), ("svm", SVC())]).set_output(transform=output)
    new = FRAME.assign(town=["Hull", *FRAME.town[1:]])[FRAME.columns[::-1]]
    loaded = comes_back(pipeline, FRAME, SIGNS, new)
    assert type(loaded[0].transform(new)) is type(pipeline[0].transform(new))
    with pytest.raises(ValueError, match="missing"):
        loaded.predict(FRAME.drop(columns="town"))


@pytest.mark.parametrize(
    "options",
    [{}, {"transformer": pre.StandardScaler()}, {"func": np.log1p, "inverse_func": np.expm1}],
)
def test_a_transformed_target(options):
    regressor = TransformedTargetRegressor(make_pipeline(pre.RobustScaler(), SVR()), **options)
    comes_back(make_pipeline(PCA(), regressor), X, np.exp(VALUES))


def test_a_file_has_none_of_scikit_learns_private_state():
    comes_back(
        make_pipeline(ColumnTransformer([("t", pre.OneHotEncoder(), ["town"])]), SVC()),
        FRAME,
        SIGNS,
    )
    with open("model.apg", "rb") as file:
        assert '"_' not in json.dumps(unpack(file.read())[0])


@pytest.mark.parametrize(
    ("steps", "name"),
    [
        ([KNNImputer(), SVR()], "KNNImputer"),
        ([PCA(), Ridge()], "Ridge"),
        ([pre.FunctionTransformer(lambda rows: rows), SVR()], "func is of type function"),
    ],
)
def test_any_other_step_is_refused_by_name(steps, name):
    with pytest.raises(TypeError, match=name):
        save(make_pipeline(*steps).fit(X, VALUES), "model.apg")


def test_the_command_predicts_with_a_pipeline_of_numbers():
    frame = pd.DataFrame(X, columns=list("abcd"))
    frame.to_csv("data.csv", index=False)
    save(pipeline := make_pipeline(pre.StandardScaler(), SVR()).fit(frame, VALUES), "model.apg")
    found = columns_of(apg("predict", "model.apg", "data.csv").stdout)["prediction"]
    assert_allclose(np.array(found, float), pipeline.predict(frame))
    assert "Pipeline" in apg("info", "model.apg").stdout
    save(make_pipeline(TableEncoder(), SVR()).fit(frame, VALUES), "model.apg")
    assert "in Python" in refusal("predict", "model.apg", "data.csv")


def test_the_search_scores_a_pipeline_as_gridsearchcv_does():
    """The encoder sees the target, so a fit to all rows would score far higher."""
    table = FRAME.assign(town=(np.arange(200) // 2).astype(str))[["town", "b"]]
    columns = ColumnTransformer([("t", TableEncoder(), ["town"])], remainder=pre.StandardScaler())
    pipeline, grid = make_pipeline(columns, SVR()), {"svr__C": [0.1, 3.0], "svr__gamma": [0.1, 1.0]}
    ours = KernelSearchCV(pipeline, Cs=grid["svr__C"], gammas=grid["svr__gamma"], cv=3).fit(
        table, VALUES
    )
    theirs = GridSearchCV(pipeline, grid, cv=3).fit(table, VALUES)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert_allclose(*(each.cv_results_["mean_test_score"] for each in (ours, theirs)), atol=0.02)
    assert_array_equal(ours.predict(table), theirs.predict(table))
    assert ours.feature_names_in_.tolist() == ["town", "b"]
    assert not hasattr(pipeline[0], "transformers_")


def test_a_searched_pipeline_is_saved_and_drawn():
    pipeline = make_pipeline(TableEncoder(), APGSVC(max_granules=20, random_state=0))
    search = KernelSearchCV(pipeline, Cs=[1, 9], gammas=[0.1], cv=2).fit(FRAME, SIGNS, np.ones(200))
    save(search, "model.apg")
    assert_array_equal(load("model.apg").predict_proba(FRAME), search.predict_proba(FRAME))
    assert plot.tuning(search, figure=Figure()).axes[0].get_xlabel() == "C"
    for draw in (plot.granules, plot.history):
        assert draw(search, FRAME, SIGNS, figure=Figure()).axes
