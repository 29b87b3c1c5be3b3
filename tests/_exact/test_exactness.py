"""The exact SVMs against the optimality conditions and scikit-learn, on each solver path."""

from functools import cache

import apg_rs
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from apg_rs._base.kernels import Rbf
from apg_rs._base.resources import new_job
from apg_rs._base.task import Task
from apg_rs._numerics.smo import Problem
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from support import chessboard, curved, dual, kernel_sums, kernel_values, noisy

# Where ν times the rows is a whole number, no vector need be free, and the intercept is not unique.
PROBLEMS = {
    "SVC": {"C": 3.0},
    "NuSVC": {"nu": 0.7137},
    "SVR": {"C": 3.0, "epsilon": 0.2},
    "NuSVR": {"C": 3.0, "nu": 0.4137},
    "OneClassSVM": {"nu": 0.3137},
}
KERNELS = {
    "rbf": {"gamma": 0.4},
    "exponential": {"gamma": 0.6},
    "laplacian": {"gamma": 0.3},
    "tanimoto": {},
    "linear": {"gamma": 1.0},
    "poly": {"gamma": 0.2, "coef0": 1.0, "degree": 3},
    # Nearly linear, and so nearly positive: a sigmoid kernel has no unique optimum otherwise.
    "sigmoid": {"gamma": 0.01, "coef0": 0.0},
}
#: scikit-learn's SVMs get these as a matrix.
OUR_OWN = ("exponential", "laplacian", "tanimoto")


def check_against_scikit_learn(name, X, target, weights=None, **parameters):
    y = target > 0 if "SVC" in name else target
    parameters = PROBLEMS[name] | parameters
    ours = getattr(apg_rs, name)(**parameters).fit(X, y, sample_weight=weights)
    theirs = getattr(sklearn.svm, name)(**parameters | {"tol": 1e-5})
    given = X
    if ours.kernel in OUR_OWN:
        given, theirs.kernel = kernel_values(X, X, ours.kernel, gamma=ours.gamma), "precomputed"
    theirs.fit(given, y, sample_weight=weights)
    weights = 1.0 if weights is None else weights
    objective, gap = dual(ours, X, y, weights)
    assert gap <= 3 * ours.tol
    assert objective == pytest.approx(dual(theirs, given, y, weights)[0], rel=1e-5)
    score = "predict" if "SVR" in name else "decision_function"
    values = getattr(ours, score)(X)
    np.testing.assert_allclose(values, kernel_sums(ours, X) + ours.intercept_, atol=1e-7)
    np.testing.assert_allclose(values, getattr(theirs, score)(given), rtol=0.01, atol=0.03)


@pytest.mark.sampled
@pytest.mark.parametrize("rows", [150, 1300])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", PROBLEMS)
def test_every_problem_and_kernel(name, kernel, rows):
    X, target = curved(rows)
    # The slope gives the linear kernel something to find, and the offset one class a direction.
    target += 2 * X[:, 3]
    check_against_scikit_learn(name, X + 1, target, kernel=kernel, **KERNELS[kernel])


@cache
def shapes():
    """Data that takes each way through the solver, and a gamma for it."""
    rng = np.random.default_rng(0)
    indicators = np.eye(20)[rng.integers(4, size=2400)]
    words = sp.random(1200, 5000, density=0.004, format="csr", random_state=0)
    return {
        "bits": ((rng.random((1200, 100)) < 0.3).astype(float), 0.03),
        "sparse": (sp.random(1200, 60, density=0.15, format="csr", random_state=0), 0.3),
        "rare columns": (sp.hstack([rng.normal(size=(1200, 1)), words], format="csr"), 0.1),
        "indicators": ((rng.random((1200, 300)) < 0.02).astype(float), 0.03),
        "table": (np.hstack([rng.normal(size=(2400, 6)), indicators, indicators[::-1]]), 0.1),
        "cached": (rng.normal(size=(1200, 150)), 0.005),
        "repeats": (rng.integers(-3, 4, size=(2000, 3)).astype(float), 0.3),
        "skipped tiles": (np.hstack([rng.random((2400, 3)), indicators]), 30.0),
        "float32": (rng.normal(size=(1200, 5)).astype(np.float32), 0.3),
        "outliers": (rng.standard_cauchy(size=(1200, 20)).clip(-300, 300), 0.002),
        "pixels": (rng.integers(256, size=(1200, 90)) / 255 - 0.5, 0.07),
        "wide counts": (rng.poisson(3, size=(1200, 600)) - 3.0, 3e-4),
    }


@pytest.mark.sampled
@pytest.mark.parametrize("shape", shapes())
@pytest.mark.parametrize(
    ("name", "kernel"), [*((name, "rbf") for name in PROBLEMS), *(("SVC", k) for k in OUR_OWN)]
)
def test_every_layout(name, kernel, shape):
    X, gamma = shapes()[shape]
    rng = np.random.default_rng(1)
    signal = np.tanh(X @ rng.normal(size=X.shape[1]))
    target = (signal + 0.3 * rng.normal(size=X.shape[0])).round(1)
    target -= np.median(target) + 0.05
    check_against_scikit_learn(name, X, target, kernel=kernel, gamma=gamma)


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_bound_for_each_row(name):
    X, target = curved(900)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(X))
    check_against_scikit_learn(name, X, target, weights, gamma=0.4)


@pytest.mark.parametrize(("C", "tol"), [(1, 1e-9), (300, 1e-3), (30_000, 1e-3)])
def test_float64_finishes_what_float32_cannot(C, tol):
    X, target = curved(2500)
    model = apg_rs.SVC(C=C, gamma=0.5, tol=tol).fit(X, target > 0)
    assert dual(model, X, target > 0)[1] <= 3 * tol


def test_a_row_that_rounding_to_integers_spoils_is_solved_too():
    """All but one of these lie on the grid, so no sample errs."""
    rng = np.random.default_rng(0)
    y = rng.random(4400) < 0.5
    X = (rng.exponential(1, (4400, 200)) * np.where(y, 50, 30)[:, None]).round().clip(0, 255)
    X *= rng.random(X.shape) < 0.48
    X[np.flatnonzero(~y)[100], 7] = -999
    assert dual(apg_rs.SVC(C=100, gamma=1 / (200 * X.var())).fit(X, y), X, y)[1] <= 3e-3


@pytest.mark.parametrize("C", [1, 100])
def test_wide_rows_on_no_grid_meet_the_conditions(C):
    """They are solved as integers. A long row and a far cell take longer steps of their own."""
    X, y = noisy(4400, 160)
    X[5] *= 4
    X[6, 7] = 40
    assert dual(apg_rs.SVC(C=C, gamma=1 / 160).fit(X, y), X, y)[1] <= 3e-3


def test_columns_too_long_to_cache_give_the_same_solution():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((26_000, 130)), rng.random(26_000) < 0.5
    X[y, :40] += 0.9
    model = apg_rs.SVC(gamma=1 / 1300).fit(X, y)
    assert dual(model, X, y)[1] <= 3e-3


def test_rounding_to_integers_passes_a_pair_of_classes_without_weight():
    X, y = noisy(8402, 160)
    y = np.r_[2, 3, y[2:]]
    model = apg_rs.SVC(class_weight={0: 1, 1: 1, 2: 0, 3: 0}).fit(X, y)
    assert set(model.predict(X[:500])) == {0, 1}


def test_rows_on_and_off_the_grid_are_predicted_together():
    rng = np.random.default_rng(0)
    X, queries = rng.integers(256, size=(2, 700, 200)).astype(float)
    queries[::3] += rng.normal(0, 40, queries[::3].shape)
    model = apg_rs.SVC(gamma=1e-6).fit(X, X[:, :20].sum(axis=1) > 2550)
    values = kernel_values(queries, model.support_vectors_, "rbf", gamma=1e-6)
    expected = values @ model.dual_coef_[0] + model.intercept_ > 0
    np.testing.assert_array_equal(model.predict(queries), expected)


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "OneClassSVM"])
def test_rows_that_were_far_from_the_margin_meet_the_conditions_too(name):
    X = np.random.default_rng(0).normal(size=(15_000, 6))
    target = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2])
    y = target > 0 if "SVC" in name else target
    options = {"SVC": {"C": 30}, "SVR": {"epsilon": 0.5}}.get(name, {"nu": 0.0713})
    alone, shared = (
        getattr(apg_rs, name)(**options, gamma=0.2, n_jobs=n).fit(X, y) for n in (1, 3)
    )
    assert dual(alone, X, y)[1] <= 3e-3
    np.testing.assert_array_equal(alone.dual_coef_, shared.dual_coef_)


def test_the_solver_computes_few_times_the_values_that_checking_its_solution_takes():
    X = np.random.default_rng(0).normal(size=(40_000, 6))
    task, job = Task((X[:, 0] * X[:, 1] > 0).astype(np.uint32), 2), new_job(None)
    solution = Problem(X, Rbf(0.2), task, np.full(len(X), 30.0)).solve(job)
    assert 1 < job.kernel_values / (len(X) * len(solution.multipliers.support)) < 3.5


def test_nested_active_sets_reach_the_optimum():
    X, y = noisy(12_000, 3)
    assert dual(apg_rs.SVC(gamma=0.5).fit(X, y), X, y)[1] <= 3e-3


def test_under_a_large_c_the_far_rows_are_checked_before_the_steps_run_out():
    X = np.random.default_rng(0).random((20_000, 2))
    y = (X * 4).astype(int).sum(axis=1) % 2 > 0
    with pytest.warns(ConvergenceWarning):
        model = apg_rs.SVC(C=1e5, gamma=10, max_iter=10**6).fit(X, y)
    assert dual(model, X, y)[1] < 3


@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_granules_start_a_narrow_kernel_on_any_threads(name):
    X, y = chessboard(17_000, squares=5)
    y = y if name == "SVC" else np.sin(X).prod(axis=1)
    alone, shared = (getattr(apg_rs, name)(C=10, gamma=8, n_jobs=n).fit(X, y) for n in (1, 3))
    assert dual(alone, X, y)[1] <= 3e-3
    np.testing.assert_array_equal(alone.dual_coef_, shared.dual_coef_)


@pytest.mark.parametrize("limit", [{"max_time": 1e-9}, {"max_iter": 50}, {"max_iter": 17_000}])
def test_granules_keep_to_a_budget(limit):
    X, y = chessboard(17_000, squares=12)
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        model = apg_rs.SVC(C=100, gamma=8, **limit).fit(X, y)
    assert model.n_iter_[0] <= limit.get("max_iter", np.inf)
    assert dual(model, X, y)[0] > 0


def test_wide_rows_on_no_grid_end_with_the_same_gap():
    """Their first gradients come from rows that are rounded to integers."""
    X, y = noisy(4200, 520)
    assert dual(apg_rs.SVC(C=3, gamma=1 / 520).fit(X, y), X, y)[1] <= 3e-3


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    name=st.sampled_from(["SVC", "SVR", "NuSVR", "OneClassSVM"]),
    rows=st.integers(8, 900),
    gamma=st.floats(0.01, 30),
    digits=st.integers(0, 3),
    seed=st.integers(0, 1000),
)
def test_any_small_problem_is_solved(name, rows, gamma, digits, seed):
    X, target = curved(rows, seed=seed)
    X, y = X.round(digits), target > np.median(target) if name == "SVC" else target
    model = getattr(apg_rs, name)(gamma=gamma, **PROBLEMS[name]).fit(X, y)
    assert dual(model, X, y)[1] <= 3e-3


@pytest.mark.sampled
@pytest.mark.parametrize("shape", shapes())
@pytest.mark.parametrize("kernel", ["rbf", *OUR_OWN])
def test_a_row_scores_the_same_alone_and_labels_are_exact_signs(kernel, shape):
    X, gamma = shapes()[shape]
    model = apg_rs.SVC(C=100, kernel=kernel, gamma=gamma).fit(X, np.arange(X.shape[0]) % 3 == 0)
    for queries in (X[:300], (X[:300] + X[300:600]) / 2):
        batch = model.decision_function(queries)
        alone = [model.decision_function(queries[i : i + 1])[0] for i in range(0, 300, 7)]
        np.testing.assert_array_equal(alone, batch[::7])
        np.testing.assert_array_equal(model.predict(queries), batch > 0)


@pytest.mark.parametrize(("kernel", "columns"), [("rbf", 2), *((k, 24) for k in OUR_OWN)])
def test_labels_are_right_where_float32_cannot_tell(kernel, columns):
    X, y = noisy(2000, columns)
    model = apg_rs.SVC(C=50, kernel=kernel, gamma=2 / columns).fit(X, y)
    values = model.decision_function(X)
    low, high = X[values < 0][:300], X[values > 0][:300]
    for _ in range(30):
        middle = (low + high) / 2
        is_high = (model.decision_function(middle) > 0)[:, None]
        low, high = np.where(is_high, low, middle), np.where(is_high, middle, high)
    assert model.predict(high).all()
    assert not model.predict(low).any()
