"""A small model of every kind, and all that it can be asked.

Run as a script, this adds the files that `tests/models` lacks. It never replaces one.
"""

import json
import sys
import warnings
from contextlib import chdir
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import apg_rs
import numpy as np
import pandas as pd
import scipy.sparse as sp
import terminal
from apg_rs import paper
from apg_rs._auto.options import Options
from apg_rs._local_ridge.options import Options as RidgeOptions
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.datasets import dump_svmlight_file
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)
from support import curved

FOLDER = Path(__file__).parents[1] / "models"

X, VALUES = curved(60, 3)
SIGNS, WORDS = np.where(VALUES > 0, 1, -1), np.take(list("abé"), np.digitize(VALUES, [-0.5, 0.5]))
#: Written out, because a generator's stream may change with NumPy.
QUERIES = np.array([[0.5, -1.0, 0.25], [-1.5, 0.0, 1.0], [0.75, 1.25, -0.5], [0.0, -0.25, -1.0]])
TABLE = {
    "height": [41.0, None, 63.5],
    "soil": ["clay", "löss", "wet sand"],
    "leaf width": [0, 1, 0],
}
VISITS = {
    "age": [40, None],
    "ward": ["east", "west"],
    "doctor": ["Dr 3", "Dr 17"],
    "arrived": ["2024-03-01 08:30", None],
    "signs": [None, [0.5, 1, -2]],
}


def by_command(*flags, target="kind"):
    with TemporaryDirectory() as folder, chdir(folder):
        if target == "label":
            dump_svmlight_file(X, SIGNS, "data.csv", zero_based=False)
        else:
            others = {"crop", "kind"} - {target}
            terminal.write(terminal.without(terminal.plants(40), *others))
        terminal.apg(*flags, "data.csv", *["--target", target] * bool(target), "--out", "model.apg")
        return apg_rs.load("model.apg")


def of_plants(estimator, y, **options):
    table = terminal.without(terminal.plants(len(y)), "crop", "kind")
    table |= {"bed": np.arange(len(y)) // 3} if options else {}
    return apg_rs.TableModel(estimator, **options).fit(table, y)


def with_groups_and_time():
    """With an expert for each kind of row, and a trend. The queries' soils are known and new."""
    heights, soils = np.arange(120.0), np.resize(["clay", "löss", *"abcdefghij"], 120)
    y = np.resize(VALUES, 120) + heights / 20 + np.arange(120) % 12
    table = {"height": heights, "soil": soils, "leaf width": np.resize(X[:, 0], 120)}
    with patch.multiple(Options, MIN_MEMBER_WEIGHT=0.0, MIN_CASE_ROWS=5):
        return apg_rs.TableModel(split_by="soil", time="height", holdout=0).fit(table, y)


def typed_encoder():
    """Of free text, and of words among numbers."""
    table = terminal.visits(90)
    table["age"] = ["3+", *(f"${age}" for age in table["age"][1:])]
    table["doctor"] = [f"seen by {name} in bed {at}" for at, name in enumerate(table["doctor"])]
    with warnings.catch_warnings(action="ignore"):
        return apg_rs.TableEncoder().fit(table, np.arange(90) % 2)


def from_libsvm():
    """A model whose file lists the classes in another order than the sorted one."""
    with TemporaryDirectory() as folder:
        path, codes = Path(folder, "model.libsvm"), np.unique(WORDS, return_inverse=True)[1]
        apg_rs.save(apg_rs.SVC(probability=True, **SEEDED).fit(X, codes), path)
        path.write_text(path.read_text().replace("label 0 1 2", "label 7 -1 3"))
        return apg_rs.load(path)


def of_every_candidate(kind, y):
    """A blend with each kind of member, although the rows are few. Some of those are copies."""
    rows = np.vstack([X + shift for shift in (0.0, 0.05, -0.05, 0.0)])
    with (
        patch.multiple(Options, FEW_ROWS=100, MIN_MEMBER_WEIGHT=0.0),
        patch.multiple(RidgeOptions, ONE_GRANULE_ROWS=60, GRANULE_SIZE=100),
    ):
        return kind(**SEEDED).fit(rows, np.tile(y, 4))


SEEDED = {"random_state": 0}
MAKERS = {
    "SVC": lambda: apg_rs.SVC(probability=True, class_weight={"a": 2}, **SEEDED).fit(X, WORDS),
    "SVC-sparse": lambda: apg_rs.SVC(kernel="linear").fit(sp.csr_matrix(X), SIGNS),
    "SVC-libsvm": from_libsvm,
    "SVC-libsvm-format-1": from_libsvm,
    "NuSVC": lambda: apg_rs.NuSVC(kernel="poly", coef0=1).fit(sp.csr_array(X), SIGNS > 0),
    "SVR": lambda: apg_rs.SVR().fit(pd.DataFrame(X, columns=list("xyz")), VALUES),
    "NuSVR": lambda: apg_rs.NuSVR(kernel="sigmoid", gamma=0.1).fit(X, VALUES),
    "OneClassSVM": lambda: apg_rs.OneClassSVM().fit(X),
    "APGSVC": lambda: apg_rs.APGSVC(max_granules=12, **SEEDED).fit(X, WORDS.astype(object)),
    "APGSVR": lambda: apg_rs.APGSVR(max_granules=12, **SEEDED).fit(X, VALUES),
    "APGSVC-softmax": lambda: apg_rs.APGSVC(max_granules=12, **SEEDED).fit(X, WORDS),
    "APGSVR-learned": lambda: apg_rs.APGSVR(gamma="learn", max_granules=6, **SEEDED).fit(
        np.tile(X, (5, 1)), np.tile(VALUES, 5)
    ),
    "AutoKernelClassifier": lambda: of_every_candidate(apg_rs.AutoKernelClassifier, WORDS),
    "AutoKernelRegressor": lambda: of_every_candidate(apg_rs.AutoKernelRegressor, np.exp(VALUES)),
    "AutoKernelClassifier-process": lambda: of_every_candidate(apg_rs.AutoKernelClassifier, WORDS),
    "AutoKernelRegressor-process": lambda: of_every_candidate(
        apg_rs.AutoKernelRegressor, np.exp(VALUES)
    ),
    "AutoKernelClassifier-small": lambda: apg_rs.AutoKernelClassifier(
        max_granules=8, random_state=0
    ).fit(X, WORDS),
    "AutoKernelRegressor-small": lambda: apg_rs.AutoKernelRegressor(
        max_granules=8, random_state=0
    ).fit(X, VALUES),
    "SVC-laplacian": lambda: apg_rs.SVC(kernel="laplacian").fit(X, WORDS),
    "SVR-tanimoto": lambda: apg_rs.SVR(kernel="tanimoto").fit(X, VALUES),
    "KernelRidge": lambda: apg_rs.KernelRidge([1, 2, 3], kernel="exponential").fit(X, X**2),
    "KernelRidge-linear": lambda: apg_rs.KernelRidge().fit(sp.csr_array(X), VALUES),
    "KernelRidge-cosine": lambda: apg_rs.KernelRidge(kernel="cosine").fit(X, VALUES),
    "LocalSVC": lambda: apg_rs.LocalSVC(granule_size=12, probability=True, **SEEDED).fit(X, WORDS),
    "LocalSVR": lambda: apg_rs.LocalSVR(granule_size=12, **SEEDED).fit(sp.csr_array(X), VALUES),
    **{
        name: lambda name=name: getattr(paper, name)(n_granules=10, **SEEDED).fit(X, SIGNS)
        for name in ("APG_SVM", "GSVM", "DGSVM", "HGSVM")
    },
    "AffinityPropagation": lambda: apg_rs.AffinityPropagation(n_clusters=5, **SEEDED).fit(X),
    "KMeans": lambda: apg_rs.KMeans(3, **SEEDED).fit(X),
    "KDTree": lambda: apg_rs.KDTree(X.astype(np.float32), p=np.inf),
    "CoverTree": lambda: apg_rs.CoverTree(X, metric="manhattan"),
    "NearestNeighbors": lambda: apg_rs.NearestNeighbors(metric="cosine").fit(sp.csr_array(X)),
    "KNeighborsClassifier": lambda: apg_rs.KNeighborsClassifier(weights="rank").fit(X, WORDS),
    "KNeighborsRegressor": lambda: apg_rs.KNeighborsRegressor().fit(X, X**2),
    "NCA": lambda: apg_rs.NCA(2, **SEEDED).fit(X, WORDS),
    "LMNN": lambda: apg_rs.LMNN(**SEEDED).fit(X, WORDS),
    "KernelSearchCV": lambda: apg_rs.KernelSearchCV(apg_rs.SVC(), Cs=[1, 9], gammas=[1]).fit(
        X, SIGNS
    ),
    "Pipeline": lambda: make_pipeline(
        SimpleImputer(add_indicator=True),
        StandardScaler(),
        PCA(2),
        TransformedTargetRegressor(apg_rs.SVR(), transformer=MinMaxScaler()),
    ).fit(np.where(X > 1.5, np.nan, X), VALUES),
    "Pipeline-columns": lambda: make_pipeline(
        make_column_transformer(
            (make_pipeline(SimpleImputer(strategy="median"), RobustScaler()), ["height"]),
            (OneHotEncoder(max_categories=2), ["soil"]),
            (OrdinalEncoder(), make_column_selector("soil")),
            remainder="passthrough",
        ),
        apg_rs.SVC(),
    ).fit(pd.DataFrame(TABLE).iloc[[0, 1, 2, 2]], [0, 1, 1, 0]),
    "table-classes": lambda: by_command("fit", "--model", "exact", "--missing", "none"),
    "table-values": lambda: by_command("tune", "-C", "1,9", "--gamma", "0.1", target="crop"),
    "table-outliers": lambda: by_command("fit", "--task", "outliers", target=None),
    "table-auto": lambda: by_command("fit", "--model", "auto", "--holdout", "0"),
    "TableEncoder": lambda: apg_rs.TableEncoder().fit(terminal.visits(90), np.arange(90) % 3),
    "TableEncoder-typed": typed_encoder,
    "TableModel": lambda: of_plants(apg_rs.SVC(probability=True, **SEEDED), SIGNS),
    "TableModel-auto": lambda: of_plants(None, VALUES, split_by="bed"),
    "TableModel-effects": with_groups_and_time,
    "table-libsvm": lambda: by_command("fit", target="label"),
}


@cache
def specimen(name):
    return MAKERS[name]()


def answers(model, queries=QUERIES):
    """The result of each method that the model has, as an array."""
    if isinstance(model, apg_rs.TableModel) and hasattr(model, "feature_names_in_"):
        queries = TABLE
    elif isinstance(model, apg_rs.TableEncoder):
        queries = VISITS
    elif "soil" in getattr(model, "feature_names_in_", ()):
        queries = pd.DataFrame(TABLE)
    elif hasattr(model, "feature_names_in_"):
        queries = pd.DataFrame(queries, columns=model.feature_names_in_)
    methods = ["predict", "decision_function", "transform", "kneighbors", "query"]
    methods += ["predict_interval", "explain", "predict_proba"]
    found = (name for name in methods if hasattr(model, name))
    return {name: np.asarray(getattr(model, name)(queries)) for name in found}


if __name__ == "__main__":
    record = FOLDER / "answers.json"
    known = json.loads(record.read_text()) if record.exists() else {}
    for name in sorted(MAKERS.keys() - known.keys()):
        apg_rs.save(specimen(name), FOLDER / f"{name}.apg")
        known[name] = {method: found.tolist() for method, found in answers(specimen(name)).items()}
        print("Added", name, file=sys.stderr)
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in known.items())
    record.write_text("{\n" + ",\n".join(lines) + "\n}\n")
