from collections.abc import Callable, Sequence
from typing import Literal, final

import numpy as np
from numpy.typing import NDArray

from apg_rs._kernel import Kernel
from apg_rs._metric import Metric
from apg_rs._task import Task
from apg_rs._types import CoreRows, Floats, Indices

__all__ = [
    "Basis",
    "Cholesky",
    "DeadlineError",
    "Design",
    "Expansion",
    "Index",
    "Job",
    "affinity_propagation",
    "assign",
    "distances",
    "instruction_set",
    "kmeans",
    "left_in_container",
    "lmnn_loss",
    "nca_loss",
    "split_granules",
    "train_svm",
]

class DeadlineError(Exception): ...

def instruction_set() -> str: ...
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
    rows: CoreRows,
    kernel: Kernel,
    task: Task,
    bounds: Floats,
    *,
    start: tuple[Indices, Floats] | None,
    tol: float,
    max_steps: int | None,
    cache_bytes: int,
) -> tuple[NDArray[np.uint32], Floats, Floats, list[int], str]: ...

@final
class Expansion:
    def __new__(
        cls,
        job: Job,
        kernel: Kernel,
        vectors: CoreRows,
        coefficients: Floats,
        intercepts: Sequence[float],
        class_sizes: Sequence[int] | None,
    ) -> Expansion: ...
    def evaluate(self, job: Job, rows: CoreRows, signs_only: bool) -> Floats: ...

@final
class Index:
    def __new__(cls, job: Job, data: CoreRows, metric: Metric, algorithm: str) -> Index: ...
    @property
    def algorithm(self) -> str: ...
    def nearest(
        self, job: Job, data: CoreRows, queries: CoreRows, k: int
    ) -> tuple[Floats, Indices]: ...
    def within(
        self, job: Job, data: CoreRows, queries: CoreRows, radii: Floats
    ) -> tuple[Floats, Indices, Indices]: ...

def distances(job: Job, rows: CoreRows, others: CoreRows, metric: Metric) -> Floats: ...
def nca_loss(job: Job, mapped: Floats, class_sizes: Sequence[int]) -> tuple[float, Floats]: ...
def lmnn_loss(
    job: Job, mapped: Floats, targets: Indices, rivals: Indices, push: float
) -> tuple[float, Floats]: ...
def affinity_propagation(
    job: Job,
    rows: CoreRows,
    metric: Metric | None,
    weights: Floats,
    goal: Floats | int,
    *,
    neighbors: int,
    damping: float,
    max_sweeps: int,
    stable_sweeps: int,
    polish: Literal["never", "rescue", "always"],
    seed: int,
) -> tuple[NDArray[np.uint32], NDArray[np.uint32], float, float | None, bool, int]: ...
def kmeans(
    job: Job,
    rows: CoreRows,
    weights: Floats,
    start: CoreRows | tuple[int, int, Floats],
    max_iterations: int,
    tolerance: float,
) -> tuple[CoreRows, NDArray[np.uint32], float, int]: ...
def assign(job: Job, rows: CoreRows, centres: CoreRows) -> tuple[NDArray[np.uint32], Floats]: ...
def split_granules(
    job: Job, rows: CoreRows, granules: Indices, weights: Floats, factors: Indices, seed: int
) -> tuple[CoreRows, NDArray[np.uint32]]: ...

@final
class Basis:
    def __new__(
        cls, job: Job, kernel: Kernel, centres: CoreRows, sample: CoreRows, ridge: float
    ) -> Basis: ...
    def penalty_gradient(self, job: Job, parameters: Floats) -> Floats: ...
    def hessian(
        self, job: Job, matrix: CoreRows, rows: Indices, curvatures: Floats, pulls: Floats
    ) -> tuple[Cholesky, Floats]: ...

@final
class Cholesky:
    def solve(self, vector: Floats) -> Floats: ...

@final
class Design:
    def __new__(cls, basis: Basis, rows: int, cache_bytes: int) -> Design: ...
    def loss_and_gradient(
        self,
        job: Job,
        matrix: CoreRows,
        task: Task,
        bounds: Floats,
        width: float,
        signs: Sequence[Sequence[float]],
        parameters: Floats,
    ) -> tuple[Floats, Floats]: ...
