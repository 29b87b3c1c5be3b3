"""The estimators inside scikit-learn's tools, and with data frames."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from apg_rs import APGSVC, NCA, SVC, KMeans, KNeighborsClassifier
from catalogue import each, fit, outputs, targets_for
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from support import curved

X, VALUES = curved(600, 3)
NAMES = ["width", "depth", "height"]


@each()
def test_a_cloned_pipeline_equals_its_steps(make):
    pipeline = clone(make_pipeline(StandardScaler(), make()))
    pipeline.fit(X, targets_for(make(), VALUES))
    scaled = StandardScaler().fit_transform(X)
    assert_array_equal(outputs(pipeline[-1], scaled), outputs(fit(make(), scaled, VALUES), scaled))


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (SVC(), {"C": [0.01, 10]}),
        (APGSVC(max_granules=50, random_state=0), {"gamma": [0.001, 0.5]}),
        (make_pipeline(NCA(max_iter=3), KNeighborsClassifier()), {"nca__n_components": [1, 3]}),
        (KMeans(random_state=0), {"n_clusters": [2, 9]}),
    ],
)
def test_a_grid_search_in_other_processes(model, grid):
    apart, here = (GridSearchCV(model, grid, cv=3, n_jobs=n).fit(X, VALUES > 0) for n in (-1, 1))
    assert_array_equal(apart.cv_results_["mean_test_score"], here.cv_results_["mean_test_score"])
    assert apart.best_index_ == 1


@each(where=is_classifier)
def test_calibration(make):
    model = CalibratedClassifierCV(make(), cv=3).fit(X, VALUES > 0)
    chances = model.predict_proba(X)[:, 1]
    assert np.mean((chances - (VALUES > 0)) ** 2) < 0.22
    assert abs(chances.mean() - np.mean(VALUES > 0)) < 0.05


@each(where=lambda model: is_classifier(model) or is_regressor(model))
def test_bagging(make):
    is_values = is_regressor(make())
    bagging, y = (BaggingRegressor, VALUES) if is_values else (BaggingClassifier, VALUES > 0)
    model = bagging(make(), n_estimators=3, random_state=0).fit(X, y)
    assert model.score(X, y) > make().fit(X, y).score(X, y) - 0.1


@pytest.mark.sampled
@pytest.mark.parametrize("library", [pd, pl])
@each()
def test_data_frames_keep_their_names(make, library):
    frame = library.DataFrame(dict(zip(NAMES, X.T, strict=True)))
    model = make().fit(frame, library.Series(targets_for(make(), VALUES)))
    assert model.feature_names_in_.tolist() == NAMES
    assert_array_equal(outputs(model, frame), outputs(fit(make(), X, VALUES), X))
    if get_tags(model).input_tags.string:
        # Models of raw tables match the columns by name.
        assert_array_equal(outputs(model, frame[NAMES[::-1]]), outputs(model, frame))
        return
    with pytest.raises(ValueError, match="feature names"):
        outputs(model, frame[NAMES[::-1]])


@pytest.mark.parametrize("library", [pd, pl])
@each(where=lambda model: hasattr(model, "transform"))
def test_transformers_return_data_frames_on_request(make, library):
    model = fit(make().set_output(transform=library.__name__), X, VALUES)
    mapped = model.transform(X)
    assert isinstance(mapped, library.DataFrame)
    assert list(mapped.columns) == model.get_feature_names_out().tolist()
