"""The exact SVMs' attributes, shapes, signs and options, against scikit-learn's."""

import apg_rs
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from support import IS_OLDEST_PEER, curved, dense, dual, multipliers, noisy

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def classes(count, rows=240):
    X, target = curved(rows)
    return X, np.digitize(
        target + X[:, 3], np.quantile(target + X[:, 3], np.arange(1, count) / count)
    )


@pytest.mark.parametrize("name", NAMES)
def test_parameters_include_scikit_learns(name):
    ours, theirs = (getattr(home, name)().get_params() for home in (apg_rs, sklearn.svm))
    theirs.pop("probability", None)
    assert theirs.items() <= ours.items()


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(
    ("name", "count"), [(name, 2) for name in NAMES] + [("SVC", 4), ("NuSVC", 4)]
)
def test_attributes_match(name, count, kernel, container):
    X, y = classes(count)
    X, y = container(X + 1), y + np.sin(3 * X[:, 0]) if "SVR" in name else y
    options = {"kernel": kernel, "tol": 1e-8} | (
        {"nu": 0.8137} if name.startswith(("Nu", "One")) else {}
    )
    ours, theirs = (getattr(home, name)(**options).fit(X, y) for home in (apg_rs, sklearn.svm))
    names = ["support_", "support_vectors_", "dual_coef_", "intercept_", "n_support_", "shape_fit_"]
    if IS_OLDEST_PEER and sp.issparse(X):
        # Without classes, it miscounts sparse support vectors.
        names.remove("n_support_")
    for attribute in names + ["coef_"] * (kernel == "linear"):
        found, expected = getattr(ours, attribute), getattr(theirs, attribute)
        assert sp.issparse(found) == sp.issparse(expected), attribute
        np.testing.assert_allclose(dense(found), dense(expected), atol=2e-3, err_msg=attribute)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert hasattr(ours, "coef_") == (kernel == "linear")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"decision_function_shape": "ovo"},
        {"break_ties": True},
        {"class_weight": "balanced"},
        {"class_weight": {1: 5}, "gamma": "auto"},
    ],
)
def test_many_classes_match(options):
    X, y = classes(5, 400)
    X, y = X[:330], np.minimum(y[:330], 3)
    ours, theirs = (home.SVC(tol=1e-8, **options).fit(X, y) for home in (apg_rs, sklearn.svm))
    queries = curved(2000, seed=1)[0]
    np.testing.assert_allclose(
        ours.decision_function(queries), theirs.decision_function(queries), atol=1e-4
    )
    np.testing.assert_array_equal(ours.predict(queries), theirs.predict(queries))
    np.testing.assert_allclose(ours.class_weight_, theirs.class_weight_)


def test_pairs_of_wide_rows_share_a_cache_that_changes_nothing():
    X, y = load_digits(return_X_y=True)
    X, y = np.hstack([X, X, X]) + np.random.default_rng(0).normal(size=(len(X), 192)), y % 3
    small, large = (apg_rs.SVC(cache_size=size).fit(X, y) for size in (0.01, 5000))
    np.testing.assert_array_equal(small.dual_coef_, large.dual_coef_)
    np.testing.assert_allclose(large.intercept_, sklearn.svm.SVC().fit(X, y).intercept_, atol=5e-3)


@pytest.mark.parametrize("name", NAMES)
def test_precomputed_and_callable_kernels_give_the_same_model(name):
    X, y = classes(3, 700)
    queries, make = curved(50, seed=1)[0], getattr(apg_rs, name)
    score = "predict" if "SVR" in name else "decision_function"
    expected = getattr(make(gamma=0.25, tol=1e-8).fit(X, y), score)(queries)
    given = make(kernel="precomputed", tol=1e-8).fit(rbf_kernel(X), y)
    np.testing.assert_allclose(getattr(given, score)(rbf_kernel(queries, X)), expected, atol=1e-5)
    called = make(kernel=rbf_kernel, tol=1e-8).fit(X, y)
    np.testing.assert_allclose(getattr(called, score)(queries), expected, atol=1e-5)


def test_a_callable_kernel_may_take_anything():
    def shared_letters(a, b):
        return np.array([[len(set(x) & set(y)) for y in b] for x in a])

    model = apg_rs.SVC(kernel=shared_letters).fit(["abc", "abd", "xyz", "xyw"], [0, 0, 1, 1])
    assert model.predict(["bad", "wax y"]).tolist() == [0, 1]


@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
def test_probabilities_are_close_to_the_truth(name):
    from scipy.stats import norm

    X, y = noisy(4000)
    options = {"nu": 0.65} if name == "NuSVC" else {}
    model = getattr(apg_rs, name)(gamma=0.1, probability=True, random_state=0, **options).fit(X, y)
    queries = curved(3000, d=3, seed=5)[0][:, :2]
    assert np.abs(model.predict_proba(queries)[:, 1] - norm.cdf(queries[:, 0])).mean() < 0.04


@pytest.mark.parametrize("break_ties", [False, True])
def test_probabilities_of_many_classes_are_calibrated_and_agree(break_ties):
    X, y = classes(4, 6000)
    model = apg_rs.SVC(probability=True, break_ties=break_ties, random_state=0).fit(
        X[:2000], y[:2000]
    )
    probabilities, predicted = model.predict_proba(X[2000:]), model.predict(X[2000:])
    np.testing.assert_array_equal(probabilities.argmax(axis=1), predicted)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities.max(axis=1).mean() == pytest.approx(
        np.mean(predicted == y[2000:]), abs=0.03
    )
    assert log_loss(y[2000:], probabilities) < 0.6


def test_probabilities_need_the_option():
    model = apg_rs.SVC().fit(*load_iris(return_X_y=True))
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba([[1, 2, 3, 4]])


@pytest.mark.parametrize("name", NAMES)
def test_a_warm_start_saves_steps_and_reaches_the_optimum(name):
    X, target = curved(1500)
    y = target > 0 if "SVC" in name else target
    change = {"nu": 0.499} if name in ("NuSVC", "OneClassSVM") else {"C": 1.1}
    warm = (
        getattr(apg_rs, name)(gamma=0.3, warm_start=True).fit(X, y).set_params(**change).fit(X, y)
    )
    cold = getattr(apg_rs, name)(gamma=0.3, **change).fit(X, y)
    assert np.sum(warm.n_iter_) < np.sum(cold.n_iter_)
    assert dual(warm, X, y)[1] <= 3e-3


@pytest.mark.parametrize("name", NAMES)
def test_a_warm_start_on_other_data_is_harmless(name):
    model = getattr(apg_rs, name)(gamma=0.3, warm_start=True)
    for seed, rows in enumerate([700, 700, 300]):
        X, target = curved(rows, seed=seed)
        y, weights = (
            target > 0 if "SVC" in name else target,
            np.random.default_rng(seed).integers(3, size=rows),
        )
        assert dual(model.fit(X, y, sample_weight=weights), X, y, weights)[1] <= 3e-3


@pytest.mark.parametrize("rows", [300, 1500])
@pytest.mark.parametrize("name", NAMES)
def test_a_warm_start_keeps_its_gradient_only_while_that_holds(name, rows):
    X, target = curved(rows)
    y = target > 0 if "SVC" in name else target
    model = getattr(apg_rs, name)(gamma=0.3, warm_start=True).fit(X, y)
    X[model.support_[0]] += 1
    assert dual(model.fit(X, y), X, y)[1] <= 3e-3
    assert dual(model.set_params(gamma=0.31).fit(X, y), X, y)[1] <= 3e-3
    y[:40] = y[40:80]
    assert dual(model.fit(X, y), X, y)[1] <= 3e-3
    weights = np.arange(rows) % 7
    assert dual(model.fit(X, y, sample_weight=weights), X, y, weights)[1] <= 3e-3
    assert dual(model.fit(X, y), X, y)[1] <= 3e-3


def test_a_long_path_of_warm_starts_gathers_no_error():
    X, y = classes(3, 2400)
    model = apg_rs.SVC(gamma=0.5, warm_start=True, decision_function_shape="ovo")
    for C in [*np.geomspace(0.1, 100, 12), *np.geomspace(100, 1, 12)]:
        model.set_params(C=C).fit(X, y)
    expected = sklearn.svm.SVC(gamma=0.5, tol=1e-6, decision_function_shape="ovo").fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), expected.decision_function(X), atol=0.01)


@pytest.mark.parametrize("limit", [{"max_time": 1e-9}, {"max_iter": 20}])
def test_a_budget_leaves_a_feasible_model_and_a_warning(limit):
    X, y = noisy(3000)
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        model = apg_rs.SVC(gamma=0.5, **limit).fit(X, y)
    assert model.fit_status_ == 1
    assert multipliers(model, len(X)).any()
    assert dual(model, X, y)[0] > 0


def test_nu_beyond_the_smaller_class_is_refused():
    X, _ = noisy(100)
    with pytest.raises(ValueError, match=r"infeasible.*at most 0\.2"):
        apg_rs.NuSVC().fit(X, np.arange(100) < 10)


def test_one_class_scores_are_offset():
    X, _ = noisy(300)
    ours, theirs = (home.OneClassSVM(tol=1e-8).fit(X) for home in (apg_rs, sklearn.svm))
    np.testing.assert_allclose(ours.score_samples(2 * X), theirs.score_samples(2 * X), atol=1e-4)
    np.testing.assert_array_equal(ours.predict(2 * X), theirs.predict(2 * X))


@pytest.mark.parametrize("name", NAMES)
def test_scikit_learns_own_parameters_are_accepted(name):
    X, y = classes(2)
    model = getattr(apg_rs, name)(**getattr(sklearn.svm, name)().get_params()).fit(X, y)
    assert not hasattr(model, "predict_proba")
    np.testing.assert_array_equal(model.predict(X), getattr(apg_rs, name)().fit(X, y).predict(X))


def test_a_fold_that_runs_out_of_steps_is_not_kept_quiet():
    X, y = noisy(1000)
    model = apg_rs.SVC(warm_start=True, random_state=0).fit(X, y)
    # The model starts at its optimum, and so needs no step. Its folds do.
    assert model.set_params(max_iter=1).fit(X, y).fit_status_ == 0
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model.set_params(probability=True).fit(X, y)
