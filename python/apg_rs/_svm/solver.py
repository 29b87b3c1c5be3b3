"""The core's exact solver, as the estimators and the granular loop call it."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from apg_rs import _core
from apg_rs._inputs import to_core
from apg_rs._kernel import Kernel
from apg_rs._model import KernelModel
from apg_rs._task import Task
from apg_rs._types import Floats, Indices, Rows

_SCALING = "Consider scaling the data, for example with StandardScaler"
_WARNINGS = {
    "out_of_steps": f"Solver terminated early, at its limit on steps (max_iter). {_SCALING}.",
    "out_of_time": "Solver terminated early, at max_time. The model is the best so far.",
    "out_of_passes": f"The fit to all rows did not converge. Lower C. {_SCALING}.",
    "imprecise": f"float64 is too coarse to solve this problem closely. {_SCALING}.",
    "no_margin": "This nu leaves almost no margin. Raise nu, or scale data of very small values.",
}
_IS_WARNING = ContextVar("is_warning", default=True)


class Multipliers(NamedTuple):
    """Support vectors' rows and their coefficients, with the first class of a pair positive."""

    support: Indices
    coefficients: Floats


class Solution(NamedTuple):
    model: KernelModel
    multipliers: Multipliers
    steps: list[int]
    status: str


@dataclass(frozen=True)
class Problem:
    """Rows, what to learn of them, and each row's bound: C times its weight."""

    X: Rows
    kernel: Kernel
    task: Task
    bounds: Floats
    tol: float = 1e-3
    max_iter: int = -1
    cache_size: float = 200

    def solve(self, job: _core.Job, start: Multipliers | None = None) -> Solution:
        support, coefficients, intercepts, steps, status = _core.train_svm(
            job,
            to_core(self.X),
            self.kernel,
            self.task,
            self.bounds,
            start=start and (start.support.astype(np.uint32), np.array(start.coefficients)),
            tol=self.tol,
            max_steps=None if self.max_iter < 0 else min(self.max_iter, sys.maxsize),
            cache_bytes=int(min(self.cache_size * 2**20, sys.maxsize)),
        )
        vectors = support if self.kernel.name == "precomputed" else self.X[support]
        if self.kernel.name != "precomputed":
            vectors = vectors.astype(np.float64, copy=False)
            vectors = vectors if sp.issparse(vectors) else np.asarray(vectors)
        model = KernelModel(self.kernel, vectors, coefficients, intercepts)
        if self.task.classes == 2:
            # With two classes, scikit-learn makes the second the positive one.
            model = replace(model, coefficients=-coefficients, intercepts=-intercepts)
        elif self.task.labels is not None:
            model.paired_classes = self.task.classes
            model.class_sizes = np.bincount(self.task.labels[support], minlength=self.task.classes)
        return Solution(model, Multipliers(support, coefficients), steps, status)


def warn_unless_converged(status: str) -> None:
    if status != "converged" and _IS_WARNING.get():
        warnings.warn(_WARNINGS[status], ConvergenceWarning, stacklevel=4)


@contextmanager
def without_convergence_warnings() -> Iterator[None]:
    """For this thread alone. `warnings.catch_warnings` would silence the whole process."""
    token = _IS_WARNING.set(False)
    try:
        yield
    finally:
        _IS_WARNING.reset(token)
