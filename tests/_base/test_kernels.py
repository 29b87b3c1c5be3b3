"""Every kernel's traits and formula, against the core and scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
from apg_rs._base.kernels import GRANULAR_KERNELS, KERNELS
from apg_rs._base.moments import Moments
from apg_rs._base.resources import new_job
from apg_rs._cli.options import KernelName
from apg_rs._numerics.expansion import KernelModel
from scipy.spatial.distance import cdist
from support import kernel_values

ROWS, VECTORS = np.random.default_rng(0).normal(size=(2, 9, 3))
PARAMETERS = {"gamma": 0.3, "coef0": -0.5, "degree": 3}
COMPUTED = [name for name, kind in KERNELS.items() if not kind.is_precomputed]


class Pairs:
    def products(self, factor):
        return factor * ROWS @ VECTORS.T

    def squared_distances(self, factor):
        return factor * cdist(ROWS, VECTORS, "sqeuclidean")

    def manhattan_distances(self, factor):
        return factor * cdist(ROWS, VECTORS, "cityblock")

    def squared_lengths(self):
        return np.add.outer(*np.square([ROWS, VECTORS]).sum(axis=2))


def in_core(kernel, rows=ROWS, vectors=VECTORS):
    return KernelModel(kernel, vectors, np.eye(9), np.zeros(9)).evaluate(rows, new_job(1))


@pytest.mark.parametrize("name", COMPUTED)
def test_the_formula_and_the_core_agree_with_scikit_learn(name):
    kind = KERNELS[name]
    own = {key: PARAMETERS[key] for key in kind.parameters}
    expected = kernel_values(ROWS, VECTORS, name, **own)
    # Parameters that it does not list change nothing.
    for kernel in (kind(**own), kind(**PARAMETERS)):
        np.testing.assert_allclose(kernel.formula(Pairs()), expected, atol=1e-12)
        np.testing.assert_allclose(in_core(kernel), expected, atol=1e-12)


@pytest.mark.parametrize("name", COMPUTED)
def test_the_traits_are_true(name):
    kernel = KERNELS[name](**PARAMETERS)
    values = in_core(kernel, 100 * ROWS)
    # The sigmoid is too, but is not computed in float32.
    assert kernel.is_bounded == (np.abs(values).max() <= 1 and name != "sigmoid")
    assert kernel.is_definite == (np.linalg.eigvalsh(in_core(kernel, ROWS, ROWS)).min() > -1e-12)
    assert kernel.is_linear == np.allclose(values, 100 * in_core(kernel))


@pytest.mark.parametrize("name", GRANULAR_KERNELS)
def test_distances_in_feature_space(name):
    kernel = GRANULAR_KERNELS[name](gamma=0.3)
    gram = in_core(kernel, ROWS, ROWS)
    expected = gram.diagonal() + gram.diagonal()[:, None] - 2 * gram
    found = kernel.in_feature_space(cdist(ROWS, ROWS, "sqeuclidean"))
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("name", ["rbf", "exponential", "laplacian"])
@pytest.mark.parametrize(("columns", "density"), [(3, 1), (300, 1), (2000, 0.01)])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_scale_gives_two_rows_a_moderate_value(name, columns, density, unit):
    X = unit * sp.random(200, columns, density, format="csr", random_state=0)
    gamma, other = (
        KERNELS[name].resolve_gamma("scale", lambda rows=rows: Moments.of(rows))
        for rows in (X, X.toarray())
    )
    assert gamma == pytest.approx(other)
    assert 0.1 < np.median(kernel_values(X, X, name, gamma=gamma)) < 0.4


def test_the_command_line_offers_every_kernel_of_rows():
    assert list(KernelName) == [name for name, kind in KERNELS.items() if not kind.is_precomputed]
