"""Which method solves a problem."""

from collections.abc import Callable
from enum import Enum, auto

import numpy as np

from apg_rs._base.budget import TimeBudget
from apg_rs._base.inputs import to_core
from apg_rs._base.kernels import Kernel
from apg_rs._base.resources import memory_limit
from apg_rs._base.types import Floats, Rows
from apg_rs._core import kernel_matrix
from apg_rs._solvers.ridge.direct import solve_dual, solve_primal
from apg_rs._solvers.ridge.iterative import solve_by_products
from apg_rs._solvers.ridge.system import Fitted, System

#: A matrix of this size is factored in under a second,
_SMALL = 3000
#: and one of this size in 2 GB. That pays below this noise, where iterations would be many.
_LARGE, _LITTLE_NOISE = 16_384, 1e-4


class Method(Enum):
    PRIMAL = auto()
    DUAL = auto()
    PRODUCTS = auto()


def choose_method(kernel: Kernel, rows: int, columns: int, noise: float) -> Method:
    """`noise` is the least alpha over a typical weight."""
    if kernel.is_linear and columns <= min(rows, _SMALL):
        return Method.PRIMAL
    is_hard = noise < _LITTLE_NOISE or not (kernel.is_bounded or kernel.is_linear)
    if not kernel.is_definite or rows <= (_LARGE if is_hard else _SMALL):
        return Method.DUAL
    return Method.PRODUCTS


def solve_ridge(X: Rows, kernel: Kernel, system: System, time: TimeBudget) -> Fitted:
    noise, job = system.alphas.min() / np.median(system.weights), time.untimed()
    match choose_method(kernel, X.shape[0], X.shape[1], noise):
        case Method.PRIMAL:
            return solve_primal(X, system, job)
        case Method.DUAL:
            rows = to_core(X)
            return solve_given(lambda: kernel_matrix(job, kernel, rows, rows), system, time)
        case Method.PRODUCTS:
            return solve_by_products(X, kernel, system, time)


def solve_given(matrix: Callable[[], Floats], system: System, time: TimeBudget) -> Fitted:
    """With the whole kernel matrix, which each call of `matrix` makes anew."""
    rows = len(system.weights)
    if (needed := 8 * rows**2) > memory_limit():
        raise MemoryError(
            f"This kernel needs its whole matrix, which takes {needed / 2**30:,.0f} GB for "
            f"{rows:,} rows. The kernels 'rbf', 'exponential', 'laplacian' and 'tanimoto' do not."
        )
    return solve_dual(matrix, system, time.untimed())
