"""`KernelRidge` against scikit-learn's and against its equations, on each method."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import scipy.sparse as sp
import sklearn.kernel_ridge
import terminal
from apg_rs import SVC, KernelRidge, KernelSearchCV, LocalSVR, load, plot, save
from apg_rs._base.kernels import Linear, Polynomial, Rbf, Sigmoid
from apg_rs._ridge import iterative
from apg_rs._ridge.fit import Method, choose_method
from apg_rs._ridge.options import Options
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from support import alarm, curved, kernel_values, posix_only

Theirs = sklearn.kernel_ridge.KernelRidge
BOUNDED = ["rbf", "exponential", "laplacian", "tanimoto"]


@pytest.fixture
def by_products(monkeypatch):
    """Iterate from 200 rows on, and list whether each operator was in float32."""
    monkeypatch.setattr(Options, "MAX_DIRECT_ROWS", 200)
    monkeypatch.setattr(Options, "MAX_HARD_DIRECT_ROWS", 200)
    made, make = [], iterative.Gram

    def watched(*arguments, **options):
        gram = make(*arguments, **options)
        made.append(gram.is_single)
        return gram

    monkeypatch.setattr(iterative, "Gram", watched)
    return made


def residuals(model, X, y, weights=1.0):
    """For each output, as a share of its spread."""
    K = kernel_values(X, X, model.kernel, gamma=model.gamma, degree=3, coef0=1)
    y, beta = (each.reshape(len(y), -1) for each in (y, model.dual_coef_))
    errors = y - K @ beta - beta * model.alpha / np.reshape(weights, (-1, 1))
    return np.sqrt(np.mean(errors**2, axis=0)) / y.std(axis=0)


def shapes():
    rng = np.random.default_rng(0)
    words = sp.random(900, 5000, density=0.004, format="csr", random_state=0)
    return {
        "narrow": (rng.normal(size=(1300, 4)).astype(np.float32), 0.3),
        "wide": (rng.normal(size=(700, 40)), 0.02),
        "bits": ((rng.random((600, 100)) < 0.3).astype(float), 0.03),
        "sparse": (sp.random(800, 60, density=0.15, format="csr", random_state=0), 0.3),
        "rare columns": (sp.vstack([words, words[:200]], format="csr"), 0.1),
        "repeats": (rng.integers(-2, 3, size=(1000, 2)).astype(float), 0.3),
        "skipped tiles": (rng.random((1500, 3)), 150.0),
    }


def overlap(x, y, floor=0):
    return np.minimum(x, y).sum() + floor


@pytest.mark.parametrize(
    "options",
    [
        *({"kernel": name} for name in ("linear", "rbf", "laplacian", "poly", "cosine")),
        {"kernel": "polynomial", "degree": 2, "gamma": 0.7, "coef0": 0},
        {"kernel": "poly", "degree": 1.5},
        {"kernel": "sigmoid", "gamma": 0.01, "coef0": 0},
        {"kernel": "chi2", "gamma": 0.5},
        {"kernel": overlap, "kernel_params": {"floor": 2}},
    ],
)
@pytest.mark.parametrize("columns", [3, 70])
def test_small_problems_equal_scikit_learns(options, columns):
    X, y = curved(60, columns)
    X, Y, weights = np.abs(X), np.column_stack([y, y**2, -y]), np.arange(60) % 4
    for targets, alpha in [(y, 0.5), (Y[:, :1], 0.5), (Y, [3.0, 0.5, 3.0])]:
        ours, theirs = (
            make(alpha, **options).fit(X, targets, weights) for make in (KernelRidge, Theirs)
        )
        assert ours.dual_coef_.shape == ours.predict(X).shape == theirs.predict(X).shape
        assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-8)
        assert_allclose(ours.predict(X + 0.1), theirs.predict(X + 0.1), atol=1e-8)


@pytest.mark.sampled
@pytest.mark.parametrize("shape", shapes())
@pytest.mark.parametrize("kernel", BOUNDED)
def test_iterations_solve_the_equations_to_tol(kernel, shape, by_products):
    X, gamma = shapes()[shape]
    rng = np.random.default_rng(1)
    Y = np.tanh(X @ rng.normal(size=(X.shape[1], 3))) + 0.2 * rng.normal(size=(X.shape[0], 3))
    weights = rng.uniform(0.3, 3, len(Y))
    model = KernelRidge(np.array([0.1, 1, 0.3]), kernel=kernel, gamma=gamma).fit(X, Y, weights)
    assert by_products[0]
    assert residuals(model, X, Y, weights).max() <= 1.1 * model.tol
    assert model.n_iter_ < 40


@pytest.mark.parametrize(
    ("options", "offset", "precisions"),
    [
        ({"tol": 1e-10}, 0, [True, False]),
        ({"alpha": 2e-4}, 0, [True, False]),
        ({}, 1e4, [True, False]),
        ({"alpha": 1e-7}, 0, [False]),
        ({"kernel": "poly"}, 0, [False]),
        ({"alpha": np.array([0.1, 1000])}, 0, [True, True]),
    ],
)
def test_float64_finishes_what_float32_cannot(options, offset, precisions, by_products):
    X, y = curved(1200)
    Y = np.column_stack([y, -y]) + offset
    model = KernelRidge(**{"kernel": "rbf", "gamma": 0.2} | options).fit(X, Y)
    assert by_products == precisions
    assert residuals(model, X, Y).max() <= 1.1 * model.tol


@pytest.mark.parametrize("form", [sp.csr_array, np.asarray])
def test_the_linear_kernel_on_wide_rows(form, by_products):
    X = form(sp.random(500, 700, density=0.05, random_state=0).toarray())
    y = X @ np.arange(700.0)
    model = KernelRidge(0.1).fit(X, y)
    assert model.n_iter_ > 1
    assert residuals(model, X, y) <= model.tol


def test_the_linear_kernel_on_many_unscaled_rows():
    X, y = curved(300_000)
    X *= [1e-3, 1, 1e3, 1e6]
    expected = np.linalg.lstsq(np.vstack([X, np.eye(4)]), np.append(y, np.zeros(4)), rcond=0)[0]
    assert_allclose(KernelRidge().fit(X, y).predict(X[:99]), X[:99] @ expected, atol=1e-8)


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(
    kernel=st.sampled_from(BOUNDED),
    rows=st.integers(3001, 3400),
    gamma=st.floats(0.01, 30),
    alpha=st.floats(0.01, 10),
    unit=st.sampled_from([1e-100, 1, 1e100]),
)
def test_any_larger_problem_is_solved(kernel, rows, gamma, alpha, unit):
    X, y = curved(rows, seed=rows)
    model = KernelRidge(alpha, kernel=kernel, gamma=gamma).fit(X, unit * y)
    assert residuals(model, X, unit * y) <= 1.1 * model.tol


def test_the_choice_of_method():
    assert choose_method(Linear(), 10**7, 100, 0) is Method.PRIMAL
    assert choose_method(Linear(), 50, 100, 1) is Method.DUAL
    assert choose_method(Linear(), 10_000, 10**6, 1) is Method.PRODUCTS
    assert choose_method(Rbf(), 3000, 5, 1) is choose_method(Rbf(), 9000, 5, 0) is Method.DUAL
    assert choose_method(Rbf(), 9000, 5, 1) is choose_method(Rbf(), 10**5, 5, 0) is Method.PRODUCTS
    assert choose_method(Polynomial(coef0=1), 10**5, 5, 1) is Method.PRODUCTS
    for indefinite in (Sigmoid(), Polynomial(coef0=-1)):
        assert choose_method(indefinite, 10**5, 5, 1) is Method.DUAL


@pytest.mark.parametrize("kernel", [*BOUNDED, "linear"])
def test_repeated_rows_without_alpha_get_least_squares(kernel):
    X, y = curved(30, 40)
    with pytest.warns(ConvergenceWarning, match="least-squares"):
        model = KernelRidge(0, kernel=kernel).fit(np.vstack([X, X]), np.append(y, y + 2))
    assert_allclose(model.predict(X), y + 1, atol=1e-4)
    K = kernel_values(X, X, kernel, gamma=1 / 40)
    assert_allclose(np.hstack([K, K]) @ model.dual_coef_, y + 1, atol=1e-3)


def test_an_indefinite_kernel_warns_and_is_solved():
    X, y = curved(80)
    with pytest.warns(ConvergenceWarning, match="indefinite"):
        model = KernelRidge(0.01, kernel="sigmoid", gamma=1.0).fit(X, y)
    assert residuals(model, X, y) < 1e-8


@pytest.mark.parametrize(("options", "cause"), [({"max_iter": 1}, "max_iter"), ({"alpha": 0}, "")])
def test_stopping_short_warns_and_leaves_a_model(options, cause, by_products):
    X, y = curved(400)
    X, y = np.vstack([X, X]), np.append(y, y + 1)
    with pytest.warns(ConvergenceWarning, match=f"stopped short.*{cause}"):
        model = KernelRidge(**{"kernel": "rbf", "gamma": 2} | options).fit(X, y)
    assert model.score(X, y) > 0.5


def test_constant_targets_and_zeros(by_products):
    X, _ = curved(500)
    found = KernelRidge(1e-3, kernel="rbf").fit(X, np.tile([0, 7], (500, 1))).predict(X)
    assert_allclose(found, np.tile([0, 7], (500, 1)), atol=0.2)


@pytest.mark.parametrize("kernel", ["exponential", "poly"])
def test_threads_and_the_progress_bar_change_no_bit(kernel, by_products, capsys):
    X, y = curved(3000)
    one, three = (
        KernelRidge(kernel=kernel, n_jobs=n, verbose=n > 1).fit(X, y).dual_coef_ for n in (1, 3)
    )
    assert_array_equal(one, three)
    assert "KernelRidge" in capsys.readouterr().err


@posix_only
def test_a_signal_ends_a_long_fit():
    X, y = curved(400_000, 20)
    model = KernelRidge(kernel="rbf")
    with pytest.raises(TimeoutError), alarm(1):
        model.fit(X, y)
    assert not hasattr(model, "dual_coef_")


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"alpha": [1, 2]}, ValueError, "each of the 1 targets"),
        ({"alpha": [np.nan]}, ValueError, "alpha"),
        ({"alpha": -1}, ValueError, "alpha"),
        ({"kernel": "precomputed"}, ValueError, "square"),
        ({"kernel": "poly", "degree": 900}, ValueError, "scaled"),
        ({"kernel": "cosine"}, MemoryError, "whole matrix"),
    ],
)
def test_bad_input_names_its_cause(options, error, cause):
    with pytest.raises(error, match=cause):
        KernelRidge(**options).fit(*curved(10**6 if error is MemoryError else 50))


@pytest.mark.parametrize("kernel", [*BOUNDED, "linear"])
@pytest.mark.parametrize("form", [sp.csr_array, np.asarray])
def test_onnx_gives_each_output(kernel, form, tmp_path):
    X = curved(50)[0].astype(np.float32)
    X[0] = 0
    for targets in (X[:, 0], X[:, :2] ** 2):
        save(model := KernelRidge(kernel=kernel).fit(form(X), targets), tmp_path / "model.onnx")
        (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"X": X})
        assert_allclose(found, model.predict(X), atol=1e-5)


@pytest.mark.usefixtures("in_empty_folder")
def test_what_an_export_can_hold():
    X, y = curved(50)
    save(model := KernelRidge(kernel="rbf").fit(X, y), "model.libsvm")
    assert_allclose(load("model.libsvm").predict(X), model.predict(X))
    for model, name, cause in [
        (KernelRidge().fit(X, X), "a.libsvm", "one target"),
        (SVC(kernel="tanimoto").fit(X, y > 0), "a.libsvm", "no tanimoto kernel"),
        (KernelRidge(kernel="cosine").fit(X, y), "a.onnx", "'cosine' cannot"),
    ]:
        with pytest.raises(ValueError, match=cause):
            save(model, name)


def test_the_search_finds_what_a_grid_finds():
    X, y = curved(200)
    Y, grid = np.column_stack([y, X[:, 0]]), {"alpha": [0.01, 0.3, 10], "gamma": [0.01, 0.2, 3]}
    search = KernelSearchCV(KernelRidge(kernel="rbf"), alphas=grid["alpha"], gammas=grid["gamma"])
    expected = GridSearchCV(Theirs(kernel="rbf"), grid).fit(X, Y)
    assert search.fit(X, Y).best_params_ == expected.best_params_
    assert search.best_score_ == pytest.approx(expected.best_score_)
    assert plot.tuning(search).axes[0].get_xlabel() == "alpha"
    with pytest.raises(ValueError, match="tuned over alphas"):
        KernelSearchCV(KernelRidge(), Cs=[1]).fit(X, y)


@pytest.mark.parametrize("kernel", BOUNDED[1:])
def test_local_granules_take_the_kernel(kernel):
    X, y = curved(3000)
    small, whole = (
        LocalSVR(kernel=kernel, granule_size=size, random_state=0).fit(X[:2500], y[:2500])
        for size in (400, 2500)
    )
    assert small.n_granules_ > 4
    assert small.score(X[2500:], y[2500:]) > whole.score(X[2500:], y[2500:]) - 0.05


@pytest.mark.usefixtures("in_empty_folder")
@pytest.mark.parametrize(
    "flags", ["fit --alpha 0.25", "tune --model ridge --alpha 0.25,1000 --plot a.png"]
)
def test_the_command(flags):
    terminal.write(terminal.without(terminal.plants(200), "kind"))
    terminal.apg(*f"{flags} data.csv -t crop --kernel exponential -o model.apg".split())
    model = load(Path("model.apg"))
    assert (model.estimator.alpha, model.estimator.kernel) == (0.25, "exponential")
    assert model.report_["held_out"]["r2"] > 0.5


def test_outliers_of_little_weight_do_not_end_the_iterations_early(by_products):
    X, y = curved(700, 6)
    y[:20], weights = 999_999, np.where(np.arange(700) < 20, 1e-9, 1.0)
    ours, theirs = (
        make(0.1, kernel="rbf", gamma=0.2).fit(X, y, weights) for make in (KernelRidge, Theirs)
    )
    assert by_products
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("alpha", "offset", "factors"), [(1, 1e7, 1), (0, 0, [1e7, 1, 1, 0])])
def test_the_linear_kernel_keeps_its_digits_on_awkward_columns(alpha, offset, factors):
    X, y = curved(200, 4)
    X = X * factors + offset
    expected = np.linalg.lstsq(np.vstack([X, alpha * np.eye(4)]), np.pad(y, (0, 4)), rcond=None)[0]
    assert_allclose(KernelRidge(alpha).fit(X, y).predict(X), X @ expected, atol=1e-6)


def test_a_huge_column_does_not_hide_the_others_from_the_linear_kernel():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    X[:, 2] = 1.7e15 * (1 + 1e-3 * X[:, 2])
    assert KernelRidge().fit(X, X[:, 0]).score(X, X[:, 0]) > 0.9999


def test_sparse_rows_at_a_large_offset_get_the_linear_model_of_dense_ones():
    X = np.random.default_rng(0).normal(size=(500, 4))
    y, X = X @ [1, 2, 3, -6], X + 1e8
    model = KernelRidge(alpha=1e-3).fit(sp.csr_array(X), y)
    assert model.score(sp.csr_array(X), y) > 0.999
