"""The core's exact solver, as the estimators and the granular loop call it.

It is sequential minimal optimisation of the dual problem (Platt, 1998), with LIBSVM's five
formulations: Chang and Lin, ACM TIST 2(3), 2011.
"""

import sys
import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from apg_rs import _core
from apg_rs._base.inputs import to_core
from apg_rs._base.kernels import Kernel
from apg_rs._base.status import Status
from apg_rs._base.task import Task
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._numerics.expansion import KernelModel
from apg_rs._numerics.model import pair_sign

#: The most of `Multipliers.sums` that are worth their memory.
_MAX_KEPT_SUMS = 1 << 25


class Multipliers(NamedTuple):
    """Support vectors' rows and their coefficients, with the first class of a pair positive."""

    support: Indices
    coefficients: Floats
    #: Each training row's decision values without the intercepts, with a column for each other
    #: class. They spare a start from these multipliers its first pass, on the very same data.
    sums: Floats | None = None

    def for_core(self) -> "Multipliers":
        return Multipliers(self.support.astype(np.uint32), np.array(self.coefficients), self.sums)


class Solution(NamedTuple):
    model: KernelModel
    multipliers: Multipliers
    steps: list[int]
    status: Status


class SolverLimits(NamedTuple):
    """How far, and with what means, to solve. The fields are scikit-learn's parameters."""

    tol: float = 1e-3
    max_iter: int = -1
    cache_size: float = 200

    def for_core(self) -> dict[str, Any]:
        return {
            "tol": self.tol,
            "max_steps": None if self.max_iter < 0 else min(self.max_iter, sys.maxsize),
            "cache_bytes": int(min(self.cache_size * 2**20, sys.maxsize)),
        }


@dataclass(frozen=True)
class Problem:
    """Rows, what to learn of them, and each row's bound: C times its weight."""

    X: Rows
    kernel: Kernel
    task: Task
    bounds: Floats
    limits: SolverLimits = field(default_factory=SolverLimits)

    def for_core(self) -> tuple[Any, Kernel, Task, Floats]:
        return to_core(self.X), self.kernel, self.task, self.bounds

    def fingerprint(self) -> tuple[Kernel, int]:
        """Equal for two problems in which the same multipliers have the same `sums`."""
        parts = [self.X.data, self.X.indices, self.X.indptr] if sp.issparse(self.X) else [self.X]
        checksum = 0
        for part in parts if self.task.labels is None else [*parts, self.task.labels]:
            checksum = zlib.crc32(np.ascontiguousarray(part).data, checksum)
        return self.kernel, checksum

    def solve(
        self, job: _core.Job, start: Multipliers | None = None, *, keeps_sums: bool = False
    ) -> Solution:
        found, intercepts, steps, status = _core.train_svm(
            job,
            self.for_core(),
            start=start and start.for_core(),
            keeps_sums=keeps_sums and len(self.bounds) * self.task.classes <= _MAX_KEPT_SUMS,
            **self.limits.for_core(),
        )
        support, coefficients, _ = multipliers = Multipliers(*found)
        vectors = support if self.kernel.is_precomputed else self.X[support]
        if not self.kernel.is_precomputed:
            vectors = vectors.astype(np.float64, copy=False)
            vectors = vectors if sp.issparse(vectors) else np.asarray(vectors)
        model = KernelModel(self.kernel, vectors, coefficients, intercepts)
        if self.task.classes == 2:
            model = model.scaled(pair_sign(2))
        elif self.task.labels is not None:
            model.paired_classes = self.task.classes
            model.class_sizes = np.bincount(self.task.labels[support], minlength=self.task.classes)
        return Solution(model, multipliers, steps, Status[status])
