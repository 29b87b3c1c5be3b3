"""Shifting, reordering or repeating rows, and renaming labels, change only what they should."""

import numpy as np
import pytest
from apg_rs import AffinityPropagation, KernelRidge, KMeans, NearestNeighbors
from catalogue import MAKERS, each, fit, outputs, takes_labels, targets_for
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.base import is_classifier, is_regressor
from support import curved

EXACT = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")
#: These have one right answer, whatever the order of the rows.
DETERMINED = (*EXACT, "KernelRidge", "KNeighborsClassifier", "KNeighborsRegressor", "NCA", "LMNN")


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def data(rng):
    """Rows on a fine grid, which a large offset does not round, and their values."""
    X, values = curved(int(rng.integers(150, 400)), int(rng.integers(3, 20)), rng)
    return np.round(X * 2**20) / 2**20, values


def precise(make, tol=1e-9):
    settings = {"gamma": 0.2} | ({"tol": tol} if make.func.__name__ in (*EXACT, "LocalSVR") else {})
    return make(**{name: settings[name] for name in settings.keys() & make().get_params().keys()})


def shape_of(model, X):
    """The outputs, or for a linear map the distances between them."""
    found = outputs(model, X)
    return pdist(found) if hasattr(model, "components_") else found


@each()
def test_an_offset_changes_nothing(make, data, rng):
    X, values = data
    moved = X + rng.integers(-(2**24), 2**24, X.shape[1])
    here, there = (fit(precise(make), rows, values) for rows in (X, moved))
    if make.func.__name__ in (*DETERMINED, "NearestNeighbors", "AffinityPropagation", "KMeans"):
        assert_allclose(shape_of(there, moved), shape_of(here, X), atol=1e-4)
    else:
        # Means round differently there, and the solvers stop at a loose tolerance.
        y = targets_for(here, values)
        assert there.score(moved, y) == pytest.approx(here.score(X, y), abs=0.03)


@each(*DETERMINED)
def test_the_order_of_the_rows_changes_nothing(make, data, rng):
    X, values = data
    order = rng.permutation(len(X))
    given, mixed = (fit(precise(make), X[rows], values[rows]) for rows in (slice(None), order))
    assert_allclose(shape_of(mixed, X), shape_of(given, X), atol=1e-4)


def test_neighbours_and_exemplars_follow_their_rows(data, rng):
    X, order = data[0], rng.permutation(len(data[0]))
    near, mixed = (NearestNeighbors().fit(rows).kneighbors(X)[1] for rows in (X, X[order]))
    assert_array_equal(order[mixed], near)
    model = AffinityPropagation(damping=0.9, random_state=0)
    exemplars = model.fit(X).cluster_centers_indices_
    assert_array_equal(np.sort(order[model.fit(X[order]).cluster_centers_indices_]), exemplars)


@each()
def test_a_row_gets_the_same_answer_in_any_batch(make, data, rng):
    X, values = data
    model, rows = fit(make(), X, values), rng.integers(len(X), size=37)
    assert_allclose(outputs(model, X[rows]), outputs(model, X)[rows], rtol=0, atol=1e-12)


@each(*EXACT, "KernelRidge", "KMeans")
def test_repeating_rows_equals_weighting_them(make, data, rng):
    X, values = data
    counts, model = rng.integers(1, 4, len(X)), precise(make)
    if isinstance(model, KMeans):
        model.set_params(init=X[:8], tol=0)
    y = targets_for(model, values)
    weighted = outputs(model.fit(X, y, sample_weight=counts), X)
    repeated = outputs(model.fit(np.repeat(X, counts, axis=0), np.repeat(y, counts)), X)
    assert_allclose(repeated, weighted, atol=1e-4)


@each(where=takes_labels)
def test_the_names_of_the_labels_change_nothing(make, data):
    X, values = data
    codes, names = targets_for(make(), values), np.array(["-7", "apple", "é"])
    numbered, named = (make().fit(X, y) for y in (codes, names[codes]))
    assert_array_equal(outputs(named, X), outputs(numbered, X))
    if is_classifier(named):
        assert_array_equal(named.predict(X), names[numbered.predict(X)])


@each("SVC", "NuSVC")
def test_swapping_two_classes_flips_the_sign(make, data):
    X, y = data[0], data[1] > 0
    one, other = (precise(make).fit(X, labels).decision_function(X) for labels in (y, ~y))
    assert_allclose(other, -one, atol=1e-6)


@each(where=lambda model: is_regressor(model) and not isinstance(model, KernelRidge))
def test_an_offset_in_the_targets_moves_the_predictions(make, data):
    X, values = data
    # Targets near a million are rounded by 1e-10, which a descent in float32 magnifies.
    low, high = (precise(make, 1e-7).fit(X, values + offset).predict(X) for offset in (0, 1e6))
    allowed = {MAKERS["APGSVR"]: 0.05, MAKERS["AutoKernelRegressor"]: 3e-3}.get(make, 1e-4)
    assert_allclose(high - 1e6, low, atol=allowed)
