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
from apg_rs._ridge.direct import solve_dual, solve_primal
from apg_rs._ridge.iterative import solve_by_products
from apg_rs._ridge.options import Options
from apg_rs._ridge.system import RidgeSolution, RidgeSystem


class Method(Enum):
    PRIMAL = auto()
    DUAL = auto()
    PRODUCTS = auto()


def choose_method(kernel: Kernel, rows: int, columns: int, noise: float) -> Method:
    """`noise` is the least alpha over a typical weight."""
    if kernel.is_linear and columns <= min(rows, Options.MAX_DIRECT_ROWS):
        return Method.PRIMAL
    is_hard = noise < Options.LITTLE_NOISE or not (kernel.is_bounded or kernel.is_linear)
    if not kernel.is_definite or rows <= (
        Options.MAX_HARD_DIRECT_ROWS if is_hard else Options.MAX_DIRECT_ROWS
    ):
        return Method.DUAL
    return Method.PRODUCTS


def solve_ridge(X: Rows, kernel: Kernel, system: RidgeSystem, budget: TimeBudget) -> RidgeSolution:
    noise, job = system.alphas.min() / np.median(system.weights), budget.untimed()
    match choose_method(kernel, X.shape[0], X.shape[1], noise):
        case Method.PRIMAL:
            return solve_primal(X, system, job)
        case Method.DUAL:
            rows = to_core(X)
            return solve_given(lambda: kernel_matrix(job, kernel, rows, rows), system, budget)
        case Method.PRODUCTS:
            return solve_by_products(X, kernel, system, budget)


def solve_given(
    matrix: Callable[[], Floats], system: RidgeSystem, budget: TimeBudget
) -> RidgeSolution:
    """With the whole kernel matrix, which each call of `matrix` makes anew."""
    rows = len(system.weights)
    if (needed := 8 * rows**2) > memory_limit():
        raise MemoryError(
            f"This kernel needs its whole matrix, which takes {needed / 2**30:,.0f} GB for "
            f"{rows:,} rows. The kernels 'rbf', 'exponential', 'laplacian' and 'tanimoto' do not."
        )
    return solve_dual(matrix, system, budget.untimed())
