"""The Gaussian process against dense algebra, finite differences and scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from apg_rs._base.task import Task
from apg_rs._core import Job
from apg_rs._gaussian_process import prior as learning
from apg_rs._gaussian_process.bins import Bins, Features
from apg_rs._gaussian_process.effects import Effect
from apg_rs._gaussian_process.fit import fit_gaussian_process
from apg_rs._gaussian_process.model import Posterior
from apg_rs._gaussian_process.options import Options
from apg_rs._gaussian_process.prior import Prior, PriorDescent, learn_prior
from apg_rs._numerics.training_set import TrainingSet
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel

JOB = Job(2)
NOBODY = np.empty(0, np.intp)
#: Of the category as groups, and of the useless number as a time.
EFFECTS = [Effect(3, 0.01, 0.5), Effect(2, 0.02, 0.2), Effect(2, 1.0, 0.7)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def table(rng, count):
    """A step, a slope, a useless number and a category. Also the targets' mean."""
    X = np.column_stack([rng.random((count, 3)), rng.integers(12, size=count)]).astype(np.float32)
    return X, 2.0 * (X[:, 0] > 0.7) + X[:, 1] + np.sin(5.0 * X[:, 3]) - 1


def bins_of(X):
    columns = np.arange(X.shape[1])
    return Bins.of(X, np.arange(len(X)), Features(columns, columns == 3, columns))


def first_prior(X, amplitude=2.0, effects=()):
    bins = bins_of(X)
    return Prior(bins.warp(bins.widths), amplitude, 0.3, list(effects))


def covariance(prior, A, B):
    warp = prior.warp
    distances = np.zeros((len(A), len(B)))
    for column, knots, heights in zip(warp.numbers, warp.knots, warp.heights, strict=True):
        a, b = (np.interp(rows[:, column], knots, heights) for rows in (A, B))
        distances += np.abs(np.subtract.outer(a, b))
    for column, mismatch in zip(warp.categories, warp.mismatches, strict=True):
        distances += mismatch * np.not_equal.outer(A[:, column], B[:, column])
    total = prior.amplitude * np.exp(-distances)
    for effect in prior.effects:
        apart = np.abs(np.subtract.outer(A[:, effect.column], B[:, effect.column]))
        total += effect.variance * np.exp(-apart / effect.length)
    return total


def training_set(X, y, weights=None):
    task = Task(targets=y) if y.dtype.kind == "f" else Task(y.astype(np.uint32), int(y.max()) + 1)
    return TrainingSet(X, task, np.ones(len(y)) if weights is None else weights)


def test_the_gradient_is_that_of_the_marginal_likelihood(rng):
    X, mean = table(rng, 100)
    y, weights, bins = mean + rng.normal(0, 0.5, 100), rng.uniform(0.5, 2, 100), bins_of(X)

    def loss(values):
        amplitude, *variances, noise = np.exp(values[:5])
        effects = [replace(a, variance=b) for a, b in zip(EFFECTS, variances, strict=True)]
        prior = Prior(bins.warp(bins.widths * np.exp(values[5:])), amplitude, noise, effects)
        matrix = covariance(prior, X, X) + np.diag(prior.noise / weights)
        # A flat prior on the intercept is the limit of a wide one.
        inverse = np.linalg.inv(matrix + 1e4)
        return (y @ inverse @ y - np.linalg.slogdet(inverse)[1]) / 2

    values = np.array([0.4, -0.5, -1.5, 0.0, -1.0, *np.zeros(len(bins.widths))])
    terms = np.arange(5, len(values))[:, None]
    pool = learning._Pool.of(training_set(X, y, weights), np.arange(100), bins, EFFECTS, terms, rng)
    batch = np.arange(100, dtype=np.uint32)[None]
    gradient = pool.core.gradient(JOB, values, batch, pool.samples[0].targets[None])
    expected = [
        (loss(values + step) - loss(values - step)) / 2e-4 for step in 1e-4 * np.eye(len(values))
    ]
    assert_allclose(gradient, expected, rtol=0.01, atol=0.002)


@pytest.mark.parametrize("has_classes", [False, True])
def test_the_descent_finds_the_step_the_useless_column_and_the_noise(rng, has_classes):
    X, mean = table(rng, 3000)
    y = (
        (rng.random(3000) < expit(2 * mean)).astype(int)
        if has_classes
        else mean + rng.normal(0, 0.3, 3000)
    )
    prior, _ = learn_prior(
        training_set(X, y), np.arange(3000), bins_of(X), [], PriorDescent(100, 2), rng, JOB
    )
    below, above = np.interp([0.62, 0.78], prior.warp.knots[0], prior.warp.heights[0])
    step, slope, useless = (heights[-1] for heights in prior.warp.heights)
    assert above - below > 0.6 * step
    assert useless < 0.3 * slope < step
    assert has_classes or prior.noise == pytest.approx(0.09, rel=0.3)


@pytest.mark.parametrize("effects", [[], EFFECTS])
def test_values_are_those_of_the_dense_solution_without_the_rows_left_out(rng, effects):
    (X, mean), (new, _) = table(rng, 700), table(rng, 50)
    y, weights, prior = (
        mean + rng.normal(0, 0.5, 700),
        rng.uniform(0.2, 3, 700),
        first_prior(X, effects=effects),
    )
    models = fit_gaussian_process(
        training_set(X, y, weights), prior, [NOBODY, np.arange(200)], rng, JOB
    )
    for model, kept in zip(models, (slice(None), slice(200, None)), strict=True):
        intercept = np.average(y[kept], weights=weights[kept])
        matrix = covariance(prior, X[kept], X[kept]) + np.diag(prior.noise / weights[kept])
        expected = covariance(prior, new, X[kept]) @ np.linalg.solve(matrix, y[kept] - intercept)
        assert_allclose(model.evaluate(new, JOB)[:, 0], intercept + expected, atol=0.02)


def test_the_descent_finds_the_variance_of_small_groups(rng):
    (X, mean), groups = table(rng, 3000), np.arange(3000) // 5
    y, bins = mean + rng.normal(size=600)[groups] + rng.normal(0, 0.3, 3000), bins_of(X)
    rows = training_set(np.column_stack([X, groups]).astype(np.float32), y)
    effects = Effect.of_groups(rows.X, 4)
    prior, _ = learn_prior(rows, np.arange(3000), bins, effects, PriorDescent(100, 2), rng, JOB)
    assert (prior.effects[0].variance, prior.noise) == pytest.approx((1, 0.09), rel=0.3)


@pytest.mark.parametrize("has_classes", [False, True])
def test_groups_that_are_thinned_out_keep_their_effects(rng, has_classes):
    (X, mean), groups = table(rng, 3000), np.arange(3000) // 5
    latent = mean + rng.normal(size=600)[groups]
    y = (rng.random(3000) < expit(latent)).astype(int) if has_classes else latent
    prior = first_prior(X, effects=[Effect(4, 0.01, 1.0)])
    rows = training_set(np.column_stack([X, groups]).astype(np.float32), y)
    exact, thinned = (
        fit_gaussian_process(rows, prior, [NOBODY], rng, JOB, detail=detail, known_group=4)[0]
        for detail in (1.0, 0.06)
    )
    found = [model.effects[0].at_knots()[0] for model in (exact, thinned)]
    assert np.corrcoef(found)[0, 1] > 0.95


@pytest.mark.parametrize("classes", [2, 3])
def test_log_odds_meet_the_optimality_conditions(rng, classes, monkeypatch):
    monkeypatch.setattr(Options, "MIN_NEWTON_GAIN", 1e-9)
    X, mean = table(rng, 500)
    y = np.digitize(mean + rng.logistic(size=500), [0.0, 2.0][: classes - 1])
    weights, prior = rng.uniform(0.2, 3, 500), first_prior(X, 10.0, EFFECTS)
    (model,) = fit_gaussian_process(training_set(X, y, weights), prior, [NOBODY], rng, JOB)
    found, labels = model.latent(X, JOB), np.equal.outer(y, range(classes == 2, classes))
    expected = covariance(prior, X, X) @ (weights[:, None] * (labels - expit(found)))
    assert_allclose(found, model.intercepts + expected, atol=0.05)


@pytest.mark.parametrize("missed", [1.0, 0.0], ids=["a basis", "the hardest rows"])
@pytest.mark.parametrize("has_classes", [False, True])
def test_many_rows_give_nearly_the_exact_model_and_leak_nothing(
    rng, has_classes, missed, monkeypatch
):
    (X, mean), (new, _) = table(rng, 4000), table(rng, 300)
    y = (
        (rng.random(4000) < expit(mean - 2)).astype(int)
        if has_classes
        else mean + rng.normal(0, 0.5, 4000)
    )
    prior, test = first_prior(X), np.arange(400)
    (exact,) = fit_gaussian_process(training_set(X, y), prior, [test], rng, JOB)
    limits = {"MAX_EXACT_ROWS": 2500, "MAX_ROWS": 3000, "BASIS_ROWS": 600, "PILOT_ROWS": 500}
    for name, value in (limits | {"MAX_MISSED_SHARE": missed}).items():
        monkeypatch.setattr(Options, name, value)

    def answers(y):
        seeded = np.random.default_rng(1)
        (model,) = fit_gaussian_process(training_set(X, y), prior, [test], seeded, JOB)
        assert len(model.vectors) == (600 if missed else 2500)
        return model.evaluate(new, JOB)

    expected = exact.evaluate(new, JOB)
    assert (answers(y) - expected).std() < 0.2 * expected.std()
    assert_array_equal(answers(np.append(1 - y[:400], y[400:])), answers(y))


def test_the_deviation_is_scikit_learns_inside_the_range_and_outside(rng):
    X, new = (
        rng.random((200, 1)).astype(np.float32),
        np.linspace(-1, 2, 40, dtype=np.float32)[:, None],
    )
    prior = first_prior(X)
    knots = prior.warp.knots[0]
    prior = replace(prior, warp=replace(prior.warp, heights=[3 * (knots - knots[0])]))
    kernel = 2.0 * Matern(1 / 3, nu=0.5) + WhiteKernel(0.3)
    peer = GaussianProcessRegressor(kernel, optimizer=None).fit(X, np.zeros(200))
    posterior = Posterior(prior, X)
    assert_allclose(
        posterior.deviations(new, JOB), peer.predict(new, return_std=True)[1], rtol=0.01
    )
    without_first = peer.fit(X[1:], np.zeros(199)).predict(X[:1], return_std=True)[1]
    assert_allclose(posterior.deviations(X[:1], JOB), without_first, rtol=0.003)
