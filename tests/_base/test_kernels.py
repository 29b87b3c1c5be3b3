"""Every kernel's traits and formula, against the core and scikit-learn."""

import numpy as np
import pytest
from apg_rs._base.kernels import GRANULAR_KERNELS, KERNELS
from apg_rs._base.model import KernelModel
from apg_rs._base.resources import job
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels

ROWS, VECTORS = np.random.default_rng(0).normal(size=(2, 9, 3))
PARAMETERS = {"gamma": 0.3, "coef0": -0.5, "degree": 3}
COMPUTED = [name for name, kind in KERNELS.items() if not kind.is_precomputed]


class Pairs:
    def products(self, factor):
        return factor * ROWS @ VECTORS.T

    def squared_distances(self, factor):
        return factor * cdist(ROWS, VECTORS, "sqeuclidean")


def in_core(kernel, rows=ROWS, vectors=VECTORS):
    return KernelModel(kernel, vectors, np.eye(9), np.zeros(9)).evaluate(rows, job(1))


@pytest.mark.parametrize("name", COMPUTED)
def test_the_formula_and_the_core_agree_with_scikit_learn(name):
    kind = KERNELS[name]
    own = {key: PARAMETERS[key] for key in kind.parameters}
    expected = pairwise_kernels(ROWS, VECTORS, name, **own)
    # Parameters that it does not list change nothing.
    for kernel in (kind(**own), kind(**PARAMETERS)):
        np.testing.assert_allclose(kernel.formula(Pairs()), expected, atol=1e-12)
        np.testing.assert_allclose(in_core(kernel), expected, atol=1e-12)


@pytest.mark.parametrize("name", COMPUTED)
def test_the_traits_are_true(name):
    kernel = KERNELS[name](**PARAMETERS)
    values = in_core(kernel, 100 * ROWS)
    assert kernel.is_bounded == (0 <= values.min() <= values.max() <= 1)
    assert kernel.is_linear == np.allclose(values, 100 * in_core(kernel))


@pytest.mark.parametrize("name", GRANULAR_KERNELS)
def test_distances_in_feature_space(name):
    kernel = GRANULAR_KERNELS[name](gamma=0.3)
    gram = in_core(kernel, ROWS, ROWS)
    expected = gram.diagonal() + gram.diagonal()[:, None] - 2 * gram
    found = kernel.in_feature_space(cdist(ROWS, ROWS, "sqeuclidean"))
    np.testing.assert_allclose(found, expected, atol=1e-12)
