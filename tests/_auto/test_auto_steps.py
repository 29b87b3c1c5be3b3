"""The steps of the search, each against an answer found another way."""

from itertools import permutations

import numpy as np
import pytest
from apg_rs._auto.attribution import Explainer
from apg_rs._auto.blending import Stack
from apg_rs._auto.validation import Validation
from apg_rs._base.kernels import Rbf
from apg_rs._base.task import Task
from apg_rs._core import Job, fit_ridges
from apg_rs._local_ridge.fit import fit_local_ridge
from apg_rs._local_ridge.geometry import Geometry, RidgeProblem
from apg_rs._numerics.sharpening import Sharpening
from apg_rs._numerics.splitter import Split, Splitter
from apg_rs._numerics.training_set import TrainingSet
from numpy.testing import assert_allclose
from scipy.special import expit, softmax


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def regression(X, y):
    return TrainingSet(X.astype(np.float32), Task(targets=y), np.ones(len(y)))


def test_the_noise_grows_where_float32_cannot_factor_a_granule():
    rows, places, noise = np.arange(3000, dtype=np.uint32), 25, 1e-4
    X = (rows[:, None] % places / 250).astype(np.float32)
    line = 10.0 * X[:, 0]
    targets = line + np.where(rows // places % 2, 0.5, -0.5)
    problem = RidgeProblem(Rbf(0.7), X, Task(targets=targets), np.full(3000, noise, np.float32))
    (*_, coefficients, _), left_out = fit_ridges(Job(1), problem, [(rows, len(rows))])
    # Equal rows' coefficients differ by their targets' difference over the noise.
    assert 1 / (coefficients[places] - coefficients[0]) > 3 * noise
    assert_allclose(left_out[:, 0], line, atol=0.05)


@pytest.mark.parametrize("distinct", [5000, 2])
def test_a_left_out_answer_owes_nothing_to_the_rows_own_target(rng, distinct):
    """Two distinct rows cannot be split, so most of their copies are not fitted to at all."""
    X = rng.normal(size=(distinct, 3))[np.arange(5000) % distinct]
    y, is_checked = X[:, 0] + rng.normal(size=5000), np.arange(5000) % 7 == 0

    def fitted(y):
        rows = regression(X, y)
        own = np.random.default_rng(1)
        return fit_local_ridge(rows, Geometry.first(rows.X), is_checked, own, Job(2))

    model, before = fitted(y)
    assert len(model.tree.leaves) > 1
    assert np.sqrt(np.mean((before[:, 0] - X[is_checked, 0]) ** 2)) < 0.6
    after = fitted(y + 50 * (np.arange(5000) == 70)).left_out
    assert after[10] == pytest.approx(before[10], abs=0.02)


def test_the_blend_finds_the_weights_that_made_the_target(rng):
    parts = rng.normal(size=(3, 3000, 1))
    y = (0.7 * parts[0] + 0.3 * parts[1] - 0.5 * parts[2])[:, 0]
    rows, splits = regression(parts[0], y), Split.of_folds(np.arange(3000) // 1000, 3)
    validation = Validation(rows, None, Splitter(np.zeros(3000, int)), splits, [rows] * 3)
    weights = Stack(validation, list(parts), np.ones(3), 3000).weights()
    assert_allclose(weights, [0.7, 0.3, 0], atol=0.03)


def test_the_blend_of_probabilities_finds_the_weights_of_their_log_odds(rng):
    parts = rng.normal(size=(3, 30_000, 1))
    codes = (rng.random(30_000) < expit(0.8 * parts[0] + 0.4 * parts[1])[:, 0]).astype(int)
    rows, splits = regression(parts[0], 1.0 * codes), Split.of_folds(np.arange(30_000) % 3, 3)
    validation = Validation(rows, codes, Splitter(codes), splits, [rows] * 3)
    stack = Stack(validation, list(expit(parts[:, validation.held])), np.ones(3), 30_000)
    assert_allclose(stack.weights(), [0.8, 0.4, 0], atol=0.06)


@pytest.mark.parametrize("shape", ["frequencies", "softmax"])
def test_sharpening_recovers_the_probabilities(rng, shape):
    estimates = rng.dirichlet([0.5] * 3, 20_000)
    true = estimates if shape == "frequencies" else softmax(8 * estimates, axis=1)
    codes = (rng.random((20_000, 1)) > true.cumsum(axis=1)).sum(axis=1)
    found = Sharpening.fit(estimates, codes, np.ones(20_000), 20_000, 1.0)
    assert np.abs(found.probabilities(estimates) - true).mean() < 0.01


def test_shares_are_shapley_values_where_columns_act_in_pairs(rng):
    """An order and its reverse are then exact. The last two features are one column's."""
    X, sample = rng.normal(size=(2, 9, 4)).astype(np.float32)
    owners = np.array([0, 1, 2, 2])

    def answer(rows, along_paths=False):
        return (rows[:, 0] * rows[:, 1] + np.sin(rows[:, 2] * rows[:, 3]) * rows[:, 0])[:, None]

    def value(row, known):
        return answer(np.where(np.isin(owners, known), row, sample)).mean()

    exact = np.zeros((9, 3))
    for at, row in enumerate(X):
        for order in permutations(range(3)):
            gains = np.diff([value(row, order[:count]) for count in range(4)])
            exact[at, order] += gains / 6
    assert_allclose(
        Explainer(answer, sample, owners, 3, np.ones(len(sample))).explain(X, np.zeros(9, int)),
        exact,
        atol=1e-5,
    )
