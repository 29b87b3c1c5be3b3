"""Inputs on which other libraries have hung, crashed or answered wrongly."""

import warnings
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from apg_rs import APGSVC, APGSVR, SVC, SVR, LocalSVC, LocalSVR, NuSVC, NuSVR, OneClassSVM
from catalogue import MAKERS, each, outputs, takes_labels
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import f1_score
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter
from support import column, curved, noisy

# A cap implies the granular solver, so these take the granular path on the smallest data too.
GRANULAR_SVC = partial(APGSVC, max_granules=64, random_state=0)
GRANULAR_SVR = partial(APGSVR, max_granules=64, random_state=0)
CLASSIFIERS = [SVC, NuSVC, APGSVC, GRANULAR_SVC, LocalSVC]
ALL = [*CLASSIFIERS, SVR, NuSVR, OneClassSVM, APGSVR, GRANULAR_SVR, LocalSVR]
#: The SVMs above, and all other estimators. By default the local ones have one granule here.
EVERY = [*ALL, MAKERS["LocalSVC"], MAKERS["LocalSVR"]]
EVERY += [make for make in MAKERS.values() if make.func not in ALL]
WEIGHTED = [make for make in EVERY if has_fit_parameter(make(), "sample_weight")]
SPARSE = [make for make in EVERY if get_tags(make()).input_tags.sparse]


def stage_of(model):
    return model.history_[-1]["stage"] if hasattr(model, "history_") else "exact"


@pytest.mark.sampled(1)
@pytest.mark.parametrize("make", [SVC, APGSVC])
def test_unscaled_data_finishes_or_warns(make):
    X, y = noisy(60)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = make(kernel="linear").fit(X * 1000, y)
    if caught:
        assert caught[0].category is ConvergenceWarning
        assert "scaling" in str(caught[0].message)
    else:
        np.testing.assert_allclose(model.coef_ * 1000, [[1.772, -0.112]], atol=0.01)
        np.testing.assert_allclose(model.intercept_, -0.315, atol=0.01)


def test_large_kernel_values_keep_their_precision():
    X = [[0, 3e4], [3, 3e4]]
    model = SVC(kernel="poly", degree=2, gamma=0.5).fit(X, [0, 1])
    np.testing.assert_allclose(model.decision_function(X), [-1, 1], atol=1e-3)


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_zero_weights_do_not_shift_indices(kernel):
    X = column(-9, -8, -1, 1, 5)
    X = X @ X.T if kernel == "precomputed" else X
    model = SVC(kernel=kernel).fit(X, [0, 0, 0, 1, 1], sample_weight=[0, 0, 1, 1, 1])
    assert model.support_.tolist() == [2, 3]
    np.testing.assert_allclose(model.decision_function(X), [-9, -8, -1, 1, 5], atol=1e-6)


@pytest.mark.parametrize("make", CLASSIFIERS)
def test_a_class_without_weight_stays_and_is_never_predicted(make):
    X = column(0, 1, 5, 6, 10, 11)
    model = make(kernel="linear").fit(X, [0, 0, 1, 1, 2, 2], sample_weight=[0, 0, 1, 1, 1, 1])
    assert model.predict(X).tolist() == [1, 1, 1, 1, 2, 2]
    assert model.decision_function(X).shape == (6, 3)


@pytest.mark.parametrize("make", ALL)
def test_weights_equal_repeated_rows(make):
    X, y = noisy(40)
    weights = np.random.default_rng(2).integers(4, size=40)
    options = {"gamma": 0.7} | ({"tol": 1e-12} if "tol" in make().get_params() else {})
    weighted = make(**options).fit(X, y, sample_weight=weights)
    repeated = make(**options).fit(X.repeat(weights, axis=0), y.repeat(weights))
    is_granular = make in (GRANULAR_SVC, GRANULAR_SVR)
    assert is_granular == (stage_of(weighted) == stage_of(repeated) == "all rows")
    # The granules are drawn from other samples, and their fit stops at a share of its objective.
    atol = 0.05 if is_granular else 1e-9
    np.testing.assert_allclose(outputs(weighted, X), outputs(repeated, X), atol=atol)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([0] * 30, "zero"),
        ([1, np.nan] * 15, "NaN"),
        ([1, 1], "shape"),
    ],
)
@pytest.mark.parametrize("make", WEIGHTED)
def test_degenerate_weights_are_refused(make, weights, cause):
    with pytest.raises(ValueError, match=cause):
        make().fit(*noisy(30), sample_weight=weights)


@pytest.mark.parametrize("make", WEIGHTED)
def test_a_negative_weight_counts_as_zero(make):
    X, y = noisy(40)
    weights = np.where(np.arange(40) % 4, 1.0, -2.0)
    with pytest.warns(UserWarning, match="count as zero"):
        found = make().fit(X, y, sample_weight=weights).predict(X)
    np.testing.assert_array_equal(found, make().fit(X, y, sample_weight=weights.clip(0)).predict(X))


@pytest.mark.parametrize("make", SPARSE)
def test_untidy_sparse_input_reads_as_the_dense_array(make):
    X, y = noisy(120, 5)
    X[np.abs(X) < 0.5] = 0
    tidy = sp.csr_array(X)
    # Each entry is stored as two halves, with the columns of each row reversed.
    order = np.concatenate(
        [np.arange(a, b)[::-1] for a, b in zip(tidy.indptr, tidy.indptr[1:], strict=False)]
    )
    indices, data = tidy.indices[order].repeat(2).astype(np.int64), tidy.data[order].repeat(2) / 2
    untidy = sp.csr_array((data.copy(), indices.copy(), 2 * tidy.indptr.astype(np.int64)), X.shape)
    make = partial(make, gamma=0.3) if "gamma" in make().get_params() else make
    expected = outputs(make().fit(X, y), X)
    np.testing.assert_allclose(outputs(make().fit(untidy, y), X), expected, atol=1e-4)
    np.testing.assert_allclose(outputs(make().fit(X, y), untidy), expected, atol=1e-9)
    np.testing.assert_array_equal(untidy.indices, indices)
    np.testing.assert_array_equal(untidy.data, data)


@pytest.mark.parametrize("make", [SVC, GRANULAR_SVC, MAKERS["LocalSVC"]])
def test_a_billion_sparse_columns_are_not_made_dense(make):
    y = np.arange(600) % 2
    indices = np.column_stack([y, 1000 + np.arange(600) * 10**6]).ravel()
    X = sp.csr_array((np.ones(1200), indices, np.arange(0, 1201, 2)), (600, 10**9))
    assert make(gamma=0.5).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("gamma", [0.01, 1, 10])
@pytest.mark.parametrize("C", [0.1, 1, 100])
@pytest.mark.parametrize(("make", "stage"), [(APGSVC, "exact"), (GRANULAR_SVC, "all rows")])
def test_the_minority_class_is_kept(make, stage, C, gamma):
    X, _ = noisy(5000)
    y = X[:, 0] > 2.3
    model, exact = (each(C=C, gamma=gamma).fit(X, y) for each in (make, SVC))
    assert stage_of(model) == stage
    # Here the exact model barely keeps the rare rows, and 64 centres lose 0.03 to 0.1 of F1.
    loss = 0.13 if stage != "exact" and (C, gamma) in [(0.1, 1), (1, 10)] else 0.05
    assert f1_score(y, model.predict(X)) >= f1_score(y, exact.predict(X)) - loss


def test_equal_rows_with_opposite_labels():
    X, y = noisy(40)
    X, y = np.vstack([X, X]), np.concatenate([y, ~y])
    exact = SVC().fit(X, y)
    np.testing.assert_array_equal(np.abs(exact.dual_coef_), np.ones((1, 80)))
    np.testing.assert_allclose(exact.decision_function(X), 0, atol=1e-9)
    granular = APGSVC(max_granules=1000, random_state=0).fit(X, y)
    assert len(granular.centers_) <= 40
    np.testing.assert_allclose(granular.decision_function(X), 0, atol=0.02)


@pytest.mark.parametrize("make", [SVC, SVR, APGSVC, GRANULAR_SVC, GRANULAR_SVR])
def test_constant_rows_have_gamma_one(make):
    model = make().fit(np.full((7, 3), 0.1), [0, 1, 0, 1, 0, 1, 1])
    assert model._model.kernel.gamma == 1
    assert np.isfinite(outputs(model, [[0.1, 0.2, 0.3]])).all()


@pytest.mark.parametrize("make", CLASSIFIERS)
def test_all_labels_different_suggests_regression(make):
    with pytest.raises(ValueError, match="regression"):
        make().fit(noisy(50_000)[0], np.arange(50_000))


@pytest.mark.parametrize("make", [*CLASSIFIERS, OneClassSVM])
def test_an_offset_changes_no_label(make):
    X, y = noisy(200)
    plain, shifted = make(gamma=0.5).fit(X, y), make(gamma=0.5).fit(X + 1.7e9, y)
    clear = np.abs(plain.decision_function(X)) > 0.01
    np.testing.assert_array_equal(shifted.predict(X + 1.7e9)[clear], plain.predict(X)[clear])


@pytest.mark.parametrize("make", EVERY)
def test_bad_rows_are_refused_by_cause(make):
    X, y = noisy(30)
    with pytest.raises(NotFittedError):
        outputs(make(), X)
    model = make().fit(X, y)
    gaps = [] if get_tags(model).input_tags.allow_nan else [(np.nan, "NaN")]
    for value, cause in [*gaps, (np.inf, "infinity")]:
        spoilt = np.where(np.arange(30)[:, None] == 17, value, X)
        for call in (partial(make().fit, y=y), partial(outputs, model)):
            with pytest.raises(ValueError, match=cause):
                call(spoilt)
    with pytest.raises(ValueError, match="0 sample"):
        make().fit(X[:0], y[:0])
    with pytest.raises(ValueError, match="3 features"):
        outputs(model, np.zeros((2, 3)))


#: These only compare distances, or scale the rows themselves.
SCALE_FREE = ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors", "NCA", "LMNN"]
SCALE_FREE += ["AutoKernelClassifier", "AutoKernelRegressor"]


@each(*SCALE_FREE)
def test_huge_values_are_harmless(make):
    X, y = noisy(30)
    assert np.isfinite(outputs(make().fit(X * 1e300, y), X * 1e300)).all()


@pytest.mark.parametrize("make", [m for m in EVERY if type(m()).__name__ not in SCALE_FREE])
def test_huge_values_are_refused(make):
    X, y = noisy(30)
    with pytest.raises(ValueError, match="scaled"):
        make().fit(X * 1e300, y)


@pytest.mark.parametrize("make", EVERY)
def test_the_callers_arrays_may_change_after_the_fit(make):
    X, y = noisy(60)
    queries, model = X.copy(), make().fit(X, y)
    X[:], y[:] = 0, False
    expected = outputs(make().fit(*noisy(60)), queries)
    np.testing.assert_array_equal(outputs(model, queries), expected)


@pytest.mark.sampled
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("distinct", [1, 2])
@each()
def test_many_equal_rows_with_mixed_labels(make, distinct):
    X, y = np.full((3000, 3), 0.1) + np.arange(3000)[:, None] % distinct, np.arange(3000) % 5 < 2
    assert np.isfinite(outputs(make().fit(X, y), X[:9] + 0.1)).all()


@each(where=takes_labels)
def test_labels_that_are_no_classes_are_refused(make):
    X, y = noisy(30)
    for labels, cause in [(y[:20], "inconsistent"), (X[:, 0], "continuous")]:
        with pytest.raises(ValueError, match=cause):
            make().fit(X, labels)


@pytest.mark.parametrize("make", CLASSIFIERS)
def test_one_class_is_refused(make):
    with pytest.raises(ValueError, match="1 class"):
        make().fit(noisy(30)[0], np.ones(30))


@pytest.mark.parametrize("make", ALL)
def test_parameters_out_of_range_are_named(make):
    bad = {
        "C": 0, "gamma": -1, "kernel": "cubic", "n_jobs": 0, "max_time": 0, "tol": np.nan,
        "nu": 1.5, "epsilon": -1, "degree": 1.5, "max_granules": 0, "class_weight": "even",
        "random_state": -1, "cache_size": 0, "max_iter": -2, "granule_size": 0,
    }  # fmt: skip
    for name in bad.keys() & make().get_params().keys():
        with pytest.raises(ValueError, match=f"'{name}' parameter"):
            make(**{name: bad[name]}).fit(*noisy(30))


def test_a_few_distant_rows_keep_their_precision():
    X, y = noisy(4000, 30)
    X[2501:2504] += 1.7e9
    model = SVC(gamma=1 / 30, C=10).fit(X, y)
    differences = X[2501:2504, None] - model.support_vectors_
    expected = np.exp(-(differences**2).sum(axis=2) / 30) @ model.dual_coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(X[2501:2504]), expected, atol=1e-6)
    assert (np.where(y[2501:2504], expected, -expected) > 0.99).all()


def test_tiny_weights_change_no_label_or_probability():
    X, y = noisy(1500, 4)
    tiny = np.full(1500, 1e-6)
    for model in (NuSVC(nu=0.7), OneClassSVM(nu=0.1)):
        plain = model.fit(X, y).predict(X)
        assert np.mean(model.fit(X, y, sample_weight=tiny).predict(X) == plain) > 0.98
    plain = SVC(probability=True, random_state=0).fit(X, y)
    weighted = SVC(C=1e6, probability=True, random_state=0).fit(X, y, sample_weight=tiny)
    np.testing.assert_allclose(weighted.predict_proba(X), plain.predict_proba(X), atol=0.01)


def test_nu_below_the_share_of_errors_warns():
    with pytest.warns(ConvergenceWarning, match="Raise nu"):
        NuSVC(nu=0.1).fit(*noisy(1500))


def test_nu_regression_needs_a_finite_c():
    with pytest.raises(ValueError, match="finite"):
        NuSVR(C=np.inf).fit(*noisy(30))


@pytest.mark.parametrize(
    ("options", "unit"),
    [({"nu": 1e-6}, 1), ({"nu": 0.01, "gamma": 1e-5}, 1), ({"nu": 0.01, "kernel": "linear"}, 1e-4)],
)
def test_one_class_of_tiny_values_is_solved_as_with_a_tight_tol(options, unit):
    X = unit * np.random.default_rng(0).uniform(size=(2000, 4))
    found, tight = (OneClassSVM(tol=tol, **options).fit(X).predict(X) for tol in (1e-3, 1e-7))
    assert np.mean(found == -1) < 0.03
    assert np.mean(found == tight) > 0.98


@pytest.mark.parametrize("make", [SVR, NuSVR, APGSVR])
def test_tiny_targets_are_fitted_like_ordinary_ones(make):
    X, y = curved(500)

    def predictions(unit):
        epsilon = {} if make is NuSVR else {"epsilon": 0.1 * unit}
        return make(C=unit, **epsilon).fit(X, y * unit).predict(X) / unit

    np.testing.assert_allclose(predictions(1e-5), predictions(1), atol=0.02)


def test_a_tiny_c_ranks_the_rows_as_with_a_tight_tol():
    X, _ = noisy(1000)
    y = X[:, 0] + 0.3 * np.random.default_rng(1).normal(size=1000) > 0.7
    found, tight = (SVC(C=1e-6, tol=tol).fit(X, y).decision_function(X) for tol in (1e-3, 1e-9))
    assert np.corrcoef(found, tight)[0, 1] > 0.99


@pytest.mark.parametrize("make", [SVR, NuSVR, partial(SVR, epsilon=0)])
@pytest.mark.parametrize("kind", ["saturated", "round-off", "tiny"])
def test_targets_that_are_mostly_tiny_take_few_steps_and_no_warning(make, kind):
    X = noisy(1500, 4)[0]
    y = {
        "saturated": expit(100 * (X[:, 0] - 2)),
        "round-off": np.where(X[:, 0] > 1.8, 10, (X[:, 1] + 0.1) - X[:, 1] - 0.1),
        "tiny": 1e-4 * (np.sin(X[:, 0]) + 0.1 * np.random.default_rng(1).normal(size=1500)),
    }[kind]
    model = make().fit(X, y)
    assert model.n_iter_ <= 200 * len(X)
    if kind == "tiny" and make is not SVR:
        assert model.score(X, y) > 0.95
