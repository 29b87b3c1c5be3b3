"""Every public estimator, and one way to fit and to ask them all."""

from functools import partial

import apg_rs
import numpy as np
import pytest
from apg_rs import paper
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import get_tags

PUBLIC = [
    kind
    for home in (apg_rs, paper)
    for kind in (getattr(home, name) for name in home.__all__ if name != "plot")
    if hasattr(kind, "fit")
]

#: Settings that keep a fit short, or take it along the estimator's own path.
_SETTINGS = {
    "APGSVC": {"max_granules": 200},
    "APGSVR": {"max_granules": 200},
    "AffinityPropagation": {"n_neighbors": 16},
    "KernelRidge": {"kernel": "rbf", "gamma": "scale"},
    "KernelSearchCV": {"Cs": [1, 8], "gammas": [0.01, 0.1], "cv": 2},
    "LMNN": {"max_iter": 8},
    "LocalSVC": {"granule_size": 24, "probability": True},
    "LocalSVR": {"granule_size": 24},
    "NCA": {"max_iter": 4},
    "NuSVC": {"nu": 0.6},
    "SVC": {"probability": True},
} | {name: {"C": 10, "gamma": "scale"} for name in ("APG_SVM", "GSVM", "DGSVM", "HGSVM")}


def _maker(kind):
    seed = {"random_state": 0} if "random_state" in kind().get_params() else {}
    return partial(kind, **seed, **_SETTINGS.get(kind.__name__, {}))


#: Those of numeric rows.
MAKERS = {
    kind.__name__: _maker(kind)
    for kind in PUBLIC
    if kind not in (apg_rs.TableEncoder, apg_rs.TableModel)
}


#: Each of these shares nearly all its code with another, so only --all multiplies checks by them.
SIBLINGS = {"NuSVC", "NuSVR", "OneClassSVM", "LocalSVR", "APGSVC", "GSVM", "DGSVM", "HGSVM"}
SIBLINGS |= {"KNeighborsRegressor", "NearestNeighbors", "LMNN", "AutoKernelRegressor"}


def each(*names, where=lambda model: True):
    """Parametrizes a test's `make` over these estimators, or over all that suit it."""
    chosen = [name for name in names or MAKERS if where(MAKERS[name]())]
    later = set() if names else SIBLINGS
    marks = {name: pytest.mark.exhaustive if name in later else () for name in chosen}
    cases = [pytest.param(MAKERS[name], id=name, marks=marks[name]) for name in chosen]
    return pytest.mark.parametrize("make", cases)


def takes_labels(model):
    return get_tags(model).target_tags.required and not is_regressor(model)


def targets_for(model, values):
    """`values` for a regressor, and otherwise as many classes as suit the model, up to three."""
    if is_regressor(model):
        return values
    is_binary = is_classifier(model) and not get_tags(model).classifier_tags.multi_class
    return np.digitize(values, [0] if is_binary else [-0.5, 0.5])


def fit(model, X, values):
    return model.fit(X, targets_for(model, values))


def outputs(model, X):
    """The finest answer that the model gives for each row."""
    for name in ("decision_function", "predict_proba", "transform", "predict"):
        if hasattr(model, name):
            return getattr(model, name)(X)
    return np.hstack(model.kneighbors(X))
