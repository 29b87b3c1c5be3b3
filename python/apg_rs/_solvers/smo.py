"""The core's exact solver, as the estimators and the granular loop call it.

It is sequential minimal optimisation of the dual problem (Platt, 1998), with LIBSVM's five
formulations: Chang and Lin, ACM TIST 2(3), 2011.
"""

import sys
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from apg_rs import _core
from apg_rs._base.inputs import to_core
from apg_rs._base.kernels import Kernel
from apg_rs._base.model import KernelModel
from apg_rs._base.status import Status
from apg_rs._base.task import Task
from apg_rs._base.types import Floats, Indices, Rows


class Multipliers(NamedTuple):
    """Support vectors' rows and their coefficients, with the first class of a pair positive."""

    support: Indices
    coefficients: Floats


class Solution(NamedTuple):
    model: KernelModel
    multipliers: Multipliers
    steps: list[int]
    status: Status


class Limits(NamedTuple):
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
    limits: Limits = field(default_factory=Limits)

    def solve(self, job: _core.Job, start: Multipliers | None = None) -> Solution:
        support, coefficients, intercepts, steps, status = _core.train_svm(
            job,
            to_core(self.X),
            self.kernel,
            self.task,
            self.bounds,
            start=start and (start.support.astype(np.uint32), np.array(start.coefficients)),
            **self.limits.for_core(),
        )
        vectors = support if self.kernel.is_precomputed else self.X[support]
        if not self.kernel.is_precomputed:
            vectors = vectors.astype(np.float64, copy=False)
            vectors = vectors if sp.issparse(vectors) else np.asarray(vectors)
        model = KernelModel(self.kernel, vectors, coefficients, intercepts)
        if self.task.classes == 2:
            # With two classes, scikit-learn makes the second the positive one.
            model = replace(model, coefficients=-coefficients, intercepts=-intercepts)
        elif self.task.labels is not None:
            model.paired_classes = self.task.classes
            model.class_sizes = np.bincount(self.task.labels[support], minlength=self.task.classes)
        return Solution(model, Multipliers(support, coefficients), steps, Status[status])
