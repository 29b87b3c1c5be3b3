"""APGSVC and APGSVR against the exact SVM."""

import math
import tracemalloc
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from apg_rs import APGSVC, APGSVR, SVC, SVR, LocalSVR, TableEncoder
from apg_rs._granular.options import Options
from boosting import raw_table
from scipy.stats import norm
from sklearn.datasets import make_blobs, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, recall_score, root_mean_squared_error
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from support import column, curved, noisy
from workloads import DATA, noisy_rows


def stages(model):
    return [entry["stage"] for entry in model.history_]


@pytest.mark.parametrize("cuts", [[0], [-1, 0, 1]])
def test_few_centres_classify_like_the_exact_model(cuts):
    X, target = curved(35_000)
    y = np.array(["a", "b", "c", "d"])[np.digitize(target, cuts)]
    model = APGSVC(max_granules=300, random_state=0).fit(X[:15_000], y[:15_000])
    exact = SVC().fit(X[:15_000], y[:15_000])
    assert len(model.centers_) <= 300
    assert model.score(X[15_000:], y[15_000:]) >= exact.score(X[15_000:], y[15_000:]) - 0.005


def test_few_centres_regress_like_the_exact_model():
    X, y = curved(20_000)
    models = (APGSVR(max_granules=400, random_state=0), SVR())
    granular, exact = (
        root_mean_squared_error(y[12_000:], model.fit(X[:12_000], y[:12_000]).predict(X[12_000:]))
        for model in models
    )
    assert granular <= 1.03 * exact


def test_the_model_is_an_expansion_over_its_centres():
    X, y = noisy(3000)
    model = APGSVC(gamma=0.5, max_granules=50, random_state=0).fit(X, y)
    expected = rbf_kernel(X, model.centers_, gamma=0.5) @ model.dual_coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-8)


def test_history_follows_the_rounds():
    X, target = curved(6000)
    model = APGSVC(max_granules=200, random_state=0).fit(X, target > 0)
    assert stages(model) == ["exemplars", *["split"] * 4, "all rows"]
    first, second, *_, last = model.history_
    assert first["granules"] < second["granules"] <= last["granules"] == len(model.centers_)
    assert 0 < second["split"] <= first["granules"]
    assert last["rows"] == 6000


def test_large_noisy_data_stops_early_and_stays_granular():
    X, y = noisy(150_000, 3)
    model = APGSVC(random_state=0).fit(X, y)
    assert stages(model)[-1] == "all rows"
    assert len(model.centers_) <= 1024
    assert np.mean(model.predict(X) == (X[:, 0] > 0)) > 0.98
    assert np.abs(model.predict_proba(X)[:, 1] - norm.cdf(X[:, 0])).mean() < 0.05


def test_without_a_small_basis_the_exact_solver_takes_over():
    X = np.random.default_rng(0).uniform(0, 24, size=(30_000, 2))
    y = X.astype(int).sum(axis=1) % 2
    model = APGSVC(C=10, gamma=4, random_state=0).fit(X[:24_000], y[:24_000])
    assert stages(model)[-1] == "exact"
    exact = SVC(C=10, gamma=4).fit(X[:24_000], y[:24_000])
    np.testing.assert_array_equal(model.centers_, exact.support_vectors_)
    confidence = model.predict_proba(X[24_000:]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X[24_000:], y[24_000:]), abs=0.05)


def test_a_flat_start_does_not_end_the_loop():
    X = np.random.default_rng(0).uniform(size=(60_000, 2))
    y = (X * 30).astype(int).sum(axis=1) % 2
    assert APGSVC(gamma=900, random_state=0).fit(X, y).score(X, y) > 0.85


@pytest.mark.parametrize("classes", [4, 10, 12])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_public_coefficients_are_one_row_for_each_class(kernel, classes):
    X, y = make_blobs(3000, centers=classes, cluster_std=0.6, random_state=0)
    options = {"C": 10, "gamma": 0.5, "kernel": kernel}
    model = APGSVC(max_granules=60, random_state=0, **options).fit(X, y)
    values = pairwise_kernels(X, model.centers_, kernel, filter_params=True, gamma=0.5)
    values, expected = values @ model.dual_coef_.T + model.intercept_, model.decision_function(X)
    assert values.shape[1] == classes
    np.testing.assert_allclose(values, expected, atol=1e-6)
    if kernel == "linear":
        np.testing.assert_allclose(X @ model.coef_.T + model.intercept_, expected, atol=1e-6)
    assert model.score(X, y) >= SVC(**options).fit(X, y).score(X, y) - 0.01
    np.testing.assert_array_equal(model.predict_proba(X).argmax(axis=1), model.predict(X))


@pytest.mark.sampled(4)
@pytest.mark.parametrize("classes", [10, 11, 15])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_classes_in_a_row_are_told_apart_as_by_the_exact_model(kernel, classes):
    X = noisy(9000, 4)[0]
    y = np.digitize(X[:, 0], norm.ppf(np.arange(1, classes) / classes))
    models = APGSVC(kernel=kernel, max_granules=300, random_state=0), SVC(kernel=kernel)
    granular, exact = (each.fit(X[:6000], y[:6000]).score(X[6000:], y[6000:]) for each in models)
    assert granular > exact - 0.03


def test_many_classes_get_honest_probabilities():
    X, y = make_blobs(9000, 4, centers=15, cluster_std=3, random_state=0)
    models = APGSVC(max_granules=100, random_state=0), SVC(probability=True, random_state=0)
    granular, exact = (
        log_loss(y[6000:], each.fit(X[:6000], y[:6000]).predict_proba(X[6000:])) for each in models
    )
    assert granular < 1.1 * exact


def test_centres_that_move_beat_twice_as_many_that_stay(monkeypatch):
    (X, y), test = noisy_rows(30_000, 12), noisy_rows(20_000, 12, seed=1)
    moved = APGSVC(max_granules=32, random_state=0).fit(X, y).score(*test)
    monkeypatch.setattr(Options, "MIN_DESCENT_STEPS", math.inf)
    assert moved > APGSVC(max_granules=64, random_state=0).fit(X, y).score(*test) + 0.02


@pytest.mark.sampled(1)
@pytest.mark.parametrize("share", [0.01, 0.1])
def test_far_rows_do_not_take_the_centres(share):
    X = noisy(16_000, 8)[0]
    y = X[:, 0] * X[:, 1] + 0.3 * np.random.default_rng(1).normal(size=16_000) > 0
    X[: int(8000 * share)] *= 1000
    exact = SVC(gamma=0.125).fit(X[:8000], y[:8000]).score(X[8000:], y[8000:])
    for seed in range(3):
        model = APGSVC(gamma=0.125, max_granules=300, random_state=seed).fit(X[:8000], y[:8000])
        assert model.score(X[8000:], y[8000:]) > exact - 0.01
        assert np.mean(np.abs(model.centers_).max(axis=1) > 50) < 0.02


def test_a_far_cluster_does_get_centres():
    X, y = noisy(8000)
    X[:400] += 1000
    model = APGSVC(gamma=0.5, max_granules=64, random_state=0).fit(X, y)
    assert np.mean(model.predict(X[:400]) == (X[:400, 0] > 1000)) > 0.85


@pytest.mark.filterwarnings("ignore:The fit to all rows did not converge")
def test_a_few_extreme_weights_do_not_outweigh_the_rest():
    X, target = curved(20_000)
    y, weights = target > 0, np.where(np.arange(10_000) < 20, 1e6, 1.0)
    models = SVC(), *(APGSVC(max_granules=200, random_state=seed) for seed in range(3))
    exact, *granular = (
        each.fit(X[:10_000], y[:10_000], weights).score(X[10_000:], y[10_000:]) for each in models
    )
    assert np.mean(granular) > exact - 0.02


@pytest.mark.parametrize("seed", [0, 9, 10])
def test_a_flat_round_does_not_end_the_search_for_a_rare_class(seed):
    options = {"n_informative": 10, "n_clusters_per_class": 8, "flip_y": 0, "class_sep": 1.5}
    X, y = make_classification(50_000, 16, weights=[0.99], random_state=0, **options)
    exact, granular = (
        recall_score(y[:10_000], model.fit(X[10_000:], y[10_000:]).predict(X[:10_000]))
        for model in (SVC(C=10), APGSVC(C=10, solver="granular", random_state=seed))
    )
    assert granular > exact - 0.06


@pytest.mark.parametrize("make", [SVR, APGSVR, partial(APGSVR, max_granules=20), LocalSVR])
def test_targets_too_large_for_c_get_a_warning(make):
    X, y = curved(500)
    with pytest.warns(UserWarning, match=r"target's scale, about \d"):
        assert make().fit(X, 2e5 + 8e4 * y).score(X, 2e5 + 8e4 * y) < 0.05
    assert make(C=1e5).fit(X, 2e5 + 8e4 * y).score(X, 2e5 + 8e4 * y) > 0.5


def test_an_outlying_target_does_not_blur_the_fit():
    X, y = curved(3000)
    clean = APGSVR(max_granules=100, random_state=0).fit(X, y).predict(X)
    spoilt = APGSVR(max_granules=100, random_state=0).fit(X, np.append(y[:-1], 1e6)).predict(X)
    assert np.median(np.abs(spoilt - y)) < 1.1 * np.median(np.abs(clean - y))


@pytest.mark.parametrize(("factor", "offset"), [(1, 1e6), ([1, 1e5, 1], 0)])
def test_the_linear_kernel_warns_of_unscaled_columns(factor, offset):
    X, y = noisy(1500, 3)
    with pytest.warns(ConvergenceWarning, match="scaling"):
        APGSVC(kernel="linear", max_granules=50, random_state=0).fit(X * factor + offset, y)


def test_a_class_of_a_few_rows_is_not_lost():
    X, y = noisy(60_000)
    y = y.astype(int)
    X[:8], y[:8] = X[:8] / 10 + [0, 6], 2
    model = APGSVC(C=10, max_granules=100, random_state=0).fit(X, y)
    assert model.predict([[0, 6]]) == 2


def test_class_weights_and_sample_weights_are_the_same_thing():
    X, _ = noisy(8000)
    y = X[:, 0] + np.random.default_rng(1).normal(size=8000) > 2
    options = {"max_granules": 60, "random_state": 0}
    by_class = APGSVC(class_weight={True: 10}, **options).fit(X, y)
    by_row = APGSVC(**options).fit(X, y, sample_weight=np.where(y, 10, 1))
    np.testing.assert_array_equal(by_class.dual_coef_, by_row.dual_coef_)
    exact = SVC(class_weight={True: 10}).fit(X, y)
    assert recall_score(y, by_class.predict(X)) == pytest.approx(
        recall_score(y, exact.predict(X)), abs=0.04
    )


@pytest.mark.parametrize("scale", [1e-2, 1, 1e3])
def test_the_linear_kernel_finds_the_direction(scale):
    X, y = noisy(8000, 5)
    weights = (
        APGSVC(kernel="linear", C=10, max_granules=40, random_state=0).fit(X * scale, y).coef_[0]
    )
    assert weights[0] / np.linalg.norm(weights) > 0.99


@pytest.mark.parametrize("rows", [2, 3, 10])
def test_fewer_rows_than_granules(rows):
    X, y = column(*range(rows)), np.arange(rows) >= rows / 2
    model = APGSVC(C=10, max_granules=500, random_state=0).fit(X, y)
    assert len(model.centers_) <= rows
    assert model.score(X, y) == 1


def test_nearly_equal_centres_do_not_break_the_factorisation():
    X, y = noisy(2000)
    X = np.sign(X) + 1e-9 * X
    model = APGSVC(C=100, gamma=1.0, max_granules=200, random_state=0).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), X[:, 0] > 0)


def test_a_cap_below_the_classes_is_refused():
    with pytest.raises(ValueError, match="number of classes, 3"):
        APGSVC(max_granules=2).fit(column(0, 1, 2), [0, 1, 2])


def test_running_out_of_time_leaves_a_model_and_a_warning():
    X, y = noisy(30_000)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = APGSVC(max_time=1e-6, random_state=0).fit(X, y)
    assert stages(model) == ["exemplars"]
    assert model.score(X, y) > 0.7


def test_sparse_rows_keep_sparse_centres():
    X = sp.random(4000, 3000, density=0.003, format="lil", random_state=0)
    y = np.arange(4000) % 2
    X[np.flatnonzero(y), 0] = 2
    model = APGSVC(gamma=0.1, max_granules=30, random_state=0).fit(X.tocsr(), y)
    assert sp.issparse(model.centers_)
    assert model.score(X.tocsr(), y) > 0.99


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    ("dtype", "order"), [(np.float32, "C"), (np.int16, "C"), (np.float64, "F")]
)
def test_a_mapped_file_is_not_copied_whole(dtype, order, tmp_path):
    X, y = noisy(400_000, 50)
    np.save(tmp_path / "X.npy", np.asarray(X * 100, dtype, order))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    model = APGSVC(max_granules=64, random_state=0).fit(mapped, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.8 * X.nbytes
    assert model.score(mapped[:5000], y[:5000]) > 0.72


def primal(model, X, y):
    """The SVM's objective at this model, which has gamma 0.5."""
    vectors = getattr(model, "centers_", getattr(model, "support_vectors_", None))
    beta, margins = model.dual_coef_[0], np.where(y, 1, -1) * model.decision_function(X)
    return beta @ rbf_kernel(vectors, gamma=0.5) @ beta / 2 + model.C * (1 - margins).clip(0).sum()


def test_a_hard_refit_converges_or_warns():
    X = noisy(1500)[0]
    y = X[:, 0] * X[:, 1] > 0
    model = APGSVC(C=1000, gamma=0.5, max_granules=64, random_state=0).fit(X, y)
    assert primal(model, X, y) < 1.05 * primal(SVC(C=1000, gamma=0.5).fit(X, y), X, y)
    # Under the second seed, steps into the hinge leave L-BFGS expecting no more gain.
    for seed in (0, 29):
        with pytest.warns(ConvergenceWarning, match="did not converge"):
            model.set_params(C=1e9, random_state=seed).fit(X, y)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("options", [{"gamma": "learn"}, {"max_granules": 64, "C": 100}])
@pytest.mark.parametrize(("rows", "copies"), [(150, 1), (600, 1), (200, 6)])
def test_few_coin_flips_get_even_probabilities(options, rows, copies):
    losses, train = [], np.tile(np.arange(rows), copies)
    for rng in map(np.random.default_rng, range(4)):
        X, y = rng.normal(size=(rows + 3000, 6)), rng.integers(2, size=rows + 3000)
        model = APGSVC(random_state=0, **options).fit(X[train], y[train])
        losses.append(log_loss(y[rows:], model.predict_proba(X[rows:])))
    assert np.mean(losses) < 0.72


@pytest.mark.parametrize("options", [{"gamma": "learn"}, {"max_granules": 64}])
def test_heavy_rows_count_in_full(options):
    """A hundredth of the negatives is kept, and weighted 100."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 4))
    y = rng.logistic(size=30_000) < 1.2 * X[:, 0] - 3.7
    is_kept = y | (rng.random(30_000) < 0.01)
    kept = X[is_kept], y[is_kept], np.where(y[is_kept], 1, 100)
    ours, theirs = (
        each.fit(*kept).predict_proba(X)[:, 1].mean()
        for each in (APGSVC(random_state=0, **options), LogisticRegression())
    )
    assert ours == pytest.approx(theirs, abs=0.02)


@pytest.mark.exhaustive
@pytest.mark.skipif(not (DATA / "tables").is_dir(), reason="the published files are not here")
def test_the_seed_does_not_decide_the_size():
    data = raw_table("flights")
    X = TableEncoder().fit_transform(data.X, data.y)
    sizes = [len(APGSVC(random_state=seed).fit(X, data.y).centers_) for seed in range(10)]
    assert max(sizes) <= 2 * min(sizes)


def test_a_centre_for_each_row_does_not_make_it_overconfident():
    X, y = noisy(3000, 20)
    model = APGSVC(C=100, max_granules=1000, random_state=0).fit(X[:600], y[:600])
    assert log_loss(y[600:], model.predict_proba(X[600:])) < 0.7
