from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal, Protocol, TypeAlias, final, type_check_only

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]
_Singles: TypeAlias = NDArray[np.float32]
_Indices: TypeAlias = NDArray[np.integer[Any]]
#: An array, or CSR as (columns, indptr, indices, data).
_Rows: TypeAlias = (
    NDArray[np.floating[Any]] | tuple[int, NDArray[np.int64], NDArray[np.int32], _Floats]
)

_Granule: TypeAlias = tuple[_Indices, _Indices, NDArray[np.float32]]
_Tree: TypeAlias = tuple[_Indices, _Rows, _Floats]
_Leaves: TypeAlias = tuple[_Indices, _Indices, _Indices, _Indices, _Floats, _Floats]
_RidgeLeaves: TypeAlias = tuple[_Indices, _Indices, _Indices, _Indices, _Singles, _Singles]
_RidgeProblem: TypeAlias = tuple[_Kernel, _Singles, _Task, _Singles]

# The core reads these attributes of the records in `_base`.
@type_check_only
class _Kernel(Protocol):
    name: ClassVar[str]
    is_precomputed: ClassVar[bool]
    @property
    def gamma(self) -> float: ...
    @property
    def coef0(self) -> float: ...
    @property
    def degree(self) -> int: ...

@type_check_only
class _Metric(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def p(self) -> float: ...

@type_check_only
class _Multipliers(Protocol):
    @property
    def support(self) -> _Indices: ...
    @property
    def coefficients(self) -> _Floats: ...
    @property
    def sums(self) -> _Floats | None: ...

@type_check_only
class _Task(Protocol):
    @property
    def labels(self) -> _Indices | None: ...
    @property
    def classes(self) -> int: ...
    @property
    def targets(self) -> _Floats | None: ...
    @property
    def nu(self) -> float | None: ...
    @property
    def epsilon(self) -> float: ...

__all__ = [
    "Basis",
    "Cholesky",
    "DeadlineError",
    "Design",
    "Expansion",
    "Gram",
    "Index",
    "Job",
    "LocalExpansion",
    "LocalRidge",
    "Network",
    "Preconditioner",
    "affinity_propagation",
    "assign",
    "balance_parts",
    "cross_validate_svm",
    "descend",
    "distances",
    "divide_granules",
    "fit_ridges",
    "instruction_set",
    "kernel_matrix",
    "kmeans",
    "leave_one_out_gradient",
    "left_in_container",
    "lmnn_loss",
    "nca_loss",
    "solve_definite",
    "split_granules",
    "train_leaves",
    "train_svm",
]

class DeadlineError(Exception): ...

def instruction_set() -> str: ...
def cores_in_container() -> int | None: ...
def left_in_container() -> int | None: ...

@final
class Job:
    def __new__(
        cls,
        threads: int,
        seconds: float | None = None,
        on_progress: Callable[[float], None] | None = None,
    ) -> Job: ...
    def without_deadline(self) -> Job: ...

def train_svm(
    job: Job,
    problem: tuple[_Rows, _Kernel, _Task, _Floats],
    *,
    start: _Multipliers | None,
    keeps_sums: bool,
    tol: float,
    max_steps: int | None,
    cache_bytes: int,
) -> tuple[tuple[_Indices, _Floats, _Floats | None], _Floats, list[int], str]: ...
def cross_validate_svm(
    job: Job,
    problem: tuple[_Rows, _Kernel, _Task, _Floats],
    solution: _Multipliers,
    folds: tuple[_Indices, int, int],
    *,
    tol: float,
    max_steps: int | None,
    cache_bytes: int,
) -> tuple[_Floats, str]: ...

@final
class Expansion:
    def __new__(
        cls,
        job: Job,
        kernel: _Kernel,
        vectors: _Rows,
        coefficients: _Floats,
        intercepts: Sequence[float],
        class_sizes: Sequence[int] | None,
    ) -> Expansion: ...
    def evaluate(self, job: Job, rows: _Rows, signs_only: bool) -> _Floats: ...

@final
class Index:
    def __new__(cls, job: Job, data: _Rows, metric: _Metric, algorithm: str) -> Index: ...
    @property
    def algorithm(self) -> str: ...
    def nearest(
        self, job: Job, data: _Rows, queries: _Rows, k: int
    ) -> tuple[_Floats, _Indices]: ...
    def within(
        self, job: Job, data: _Rows, queries: _Rows, radii: _Floats
    ) -> tuple[_Floats, _Indices, _Indices]: ...

def distances(job: Job, rows: _Rows, others: _Rows, metric: _Metric) -> _Floats: ...
def nca_loss(job: Job, mapped: _Floats, class_sizes: Sequence[int]) -> tuple[float, _Floats]: ...
def lmnn_loss(
    job: Job, mapped: _Floats, targets: _Indices, impostors: _Indices, push: float
) -> tuple[float, _Floats]: ...
def affinity_propagation(
    job: Job,
    rows: _Rows,
    metric: _Metric | None,
    weights: _Floats,
    granularity: _Floats | int,
    *,
    neighbors: int,
    damping: float,
    max_sweeps: int,
    stable_sweeps: int,
    polish: Literal["never", "rescue", "always"],
    seed: int,
) -> tuple[NDArray[np.uint32], NDArray[np.uint32], float, float | None, str, int]: ...
def kmeans(
    job: Job,
    rows: _Rows,
    weights: _Floats,
    start: _Rows | tuple[int, int, _Floats],
    max_iterations: int,
    tolerance: float,
) -> tuple[_Rows, NDArray[np.uint32], float, int]: ...
def label_equal_rows(job: Job, rows: _Rows) -> NDArray[np.uint32]: ...
def assign(job: Job, rows: _Rows, centres: _Rows) -> tuple[NDArray[np.uint32], _Floats]: ...
def split_granules(
    job: Job, rows: _Rows, granules: _Indices, weights: _Floats, factors: _Indices, seed: int
) -> tuple[_Rows, NDArray[np.uint32]]: ...
def balance_parts(
    job: Job, rows: _Rows, granules: _Indices, centres: _Rows, parents: _Indices
) -> _Floats: ...
def divide_granules(
    job: Job,
    rows: _Rows,
    granules: Sequence[_Granule],
    parts: _Tree,
    halo_share: float,
    least_halo: int,
) -> list[_Granule]: ...
def train_leaves(
    job: Job,
    rows: _Rows,
    kernel: _Kernel,
    task: _Task,
    bounds: _Floats,
    granules: Sequence[_Granule],
    *,
    tol: float,
    max_steps: int | None,
    cache_bytes: int,
) -> tuple[_Leaves, int, str]: ...

@final
class LocalExpansion:
    def __new__(
        cls, job: Job, kernel: _Kernel, tree: _Tree, vectors: _Rows, leaves: _Leaves, classes: int
    ) -> LocalExpansion: ...
    def descend(self, job: Job, rows: _Rows) -> NDArray[np.uint32]: ...
    def evaluate(self, job: Job, rows: _Rows, signs_only: bool) -> _Floats: ...

def leave_one_out_gradient(
    job: Job, problem: _RidgeProblem, weights: _Singles, size: int
) -> tuple[float, _Singles, float]: ...
def fit_ridges(
    job: Job, problem: _RidgeProblem, lists: Sequence[tuple[_Indices, int]]
) -> tuple[_RidgeLeaves, _Floats]: ...

@final
class LocalRidge:
    def __new__(
        cls,
        job: Job,
        kernel: _Kernel,
        tree: _Tree,
        shape: tuple[int, int],
        leaves: _RidgeLeaves,
        outputs: int,
    ) -> LocalRidge: ...
    def evaluate(self, job: Job, vectors: _Singles, rows: _Singles) -> _Floats: ...

@final
class Basis:
    def __new__(
        cls, job: Job, kernel: _Kernel, centres: _Rows, sample: _Rows, ridge: float
    ) -> Basis: ...
    def penalty_gradient(self, job: Job, parameters: _Floats) -> _Floats: ...
    def hessian(self, job: Job, matrix: _Rows, rows: _Indices, curvatures: _Floats) -> Cholesky: ...

@final
class Cholesky:
    def solve(self, job: Job, vectors: _Floats) -> _Floats: ...

@final
class Design:
    def __new__(cls, basis: Basis, rows: int, cache_bytes: int) -> Design: ...
    def loss_and_gradient(
        self,
        job: Job,
        matrix: _Rows,
        task: _Task,
        bounds: _Floats,
        width: float,
        parameters: _Floats,
    ) -> tuple[float, _Floats]: ...

_Network: TypeAlias = tuple[int, int, bool, Sequence[float], Sequence[float], _Floats]

def descend(
    job: Job,
    network: _Network,
    rows: _Rows,
    task: _Task,
    bounds: _Floats,
    width: float,
    *,
    rates: NDArray[np.float32],
    precisions: NDArray[np.float32],
    anchors: NDArray[np.float32],
    deck: _Indices,
    batch: int,
    steps: int,
    moves_metric: bool,
    seed: int,
) -> tuple[_Floats, bool]: ...

@final
class Network:
    def __new__(cls, network: _Network) -> Network: ...
    def evaluate(self, job: Job, rows: _Rows) -> _Floats: ...

def kernel_matrix(job: Job, kernel: _Kernel, rows: _Rows, others: _Rows) -> _Floats: ...
def solve_definite(job: Job, matrix: _Floats, vectors: _Floats) -> _Floats | None: ...

@final
class Gram:
    def __new__(cls, job: Job, kernel: _Kernel, rows: _Rows, *, may_be_single: bool) -> Gram: ...
    @property
    def is_single(self) -> bool: ...
    def multiply(self, job: Job, vectors: _Floats) -> _Floats: ...
    def preconditioner(self, job: Job, noise: _Floats, bytes: int) -> Preconditioner: ...

@final
class Preconditioner:
    def solve(self, job: Job, vectors: _Floats) -> _Floats: ...
