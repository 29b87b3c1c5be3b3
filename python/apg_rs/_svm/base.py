"""What the five exact estimators share: their input, their fit and their attributes."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from apg_rs._core import Job
from apg_rs._inputs import canonical, check_rows, check_training_rows
from apg_rs._jobs import Report, job, progress_bar
from apg_rs._kernel import Kernel, resolve_gamma
from apg_rs._parameters import check_parameters
from apg_rs._svm.solver import Multipliers, Problem, Solution, warn_unless_converged
from apg_rs._task import Task
from apg_rs._types import Data, Floats, Rows

KernelChoice = str | Callable[[Any, Any], Any]
#: Makes the job for the part of a fit between two shares of its time and its progress bar.
Stage = Callable[[float, float], Job]


class ExactSVM(BaseEstimator):
    """An SVM whose dual problem is solved to `tol`."""

    kernel: KernelChoice
    degree: int
    gamma: float | str
    coef0: float
    tol: float
    cache_size: float
    verbose: int
    max_iter: int
    warm_start: bool
    max_time: float | None
    n_jobs: int | None

    #: The last fit's shape of X, number of classes and multipliers, for `warm_start`.
    _previous: tuple[tuple[int, int], int, Multipliers] | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @property
    def coef_(self) -> Rows:
        """The weights of the columns, for each output. Only for the linear kernel."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        directions = self._model.directions()
        (directions.data if sp.issparse(directions) else directions).flags.writeable = False
        return type(self._model.vectors)(directions) if sp.issparse(directions) else directions

    def _check_training_input(self, X: Data, y: ArrayLike | None) -> tuple[Rows, Any]:
        """The rows, or the kernel matrix if the kernel is not the core's, and `y`."""
        check_parameters(self)
        # A fit that fails or is interrupted must not leave the old model behind a new width.
        vars(self).pop("_model", None)
        if callable(self.kernel):
            check_consistent_length(X, y)
            self._training_data = X = _as_given(X)
            return self._call_kernel(X, len(X) if isinstance(X, list) else X.shape[0]), y
        X, y = check_training_rows(self, X, y, order="C")
        if self.kernel == "precomputed":
            if sp.issparse(X):
                raise TypeError("Sparse precomputed kernels are not supported.")
            if X.shape[0] != X.shape[1]:
                raise ValueError(
                    "Precomputed matrix must be a square matrix. "
                    f"Input is a {X.shape[0]}x{X.shape[1]} matrix."
                )
        return X, y

    def _call_kernel(self, X: Data, n_training_rows: int) -> Floats:
        assert callable(self.kernel)
        values = self.kernel(X, self._training_data)
        values = values.toarray() if sp.issparse(values) else values
        matrix: Floats = check_array(values, dtype=np.float64, input_name="the kernel's result")
        expected = (len(X) if isinstance(X, list) else X.shape[0], n_training_rows)
        if matrix.shape != expected:
            raise ValueError(f"The kernel returned shape {matrix.shape}, and not {expected}.")
        return matrix

    def _fit(self, X: Rows, task: Task, bounds: Floats, weights: Floats) -> Solution:
        """Solve, and set the attributes that all five estimators have."""
        started = time.monotonic()
        if callable(self.kernel) or self.kernel == "precomputed":
            kernel = Kernel("precomputed")
        else:
            gamma = 0.0 if self.kernel == "linear" else resolve_gamma(self.gamma, X)
            kernel = Kernel(self.kernel, gamma, float(self.coef0), int(self.degree))
        problem = Problem(X, kernel, task, bounds, self.tol, self.max_iter, self.cache_size)
        start = None
        if self.warm_start and self._previous and self._previous[:2] == (X.shape, task.classes):
            start = self._previous[2]

        with progress_bar(type(self).__name__, self.verbose) as report:

            def stage(begin: float, end: float) -> Job:
                seconds = self.max_time and started + end * self.max_time - time.monotonic()
                return job(self.n_jobs, seconds, report and _part_of(report, begin, end))

            solution = self._solve(problem, start, weights, stage)

        model, support = solution.model, solution.multipliers.support
        self._previous = (X.shape, task.classes, solution.multipliers)
        self._gamma = kernel.gamma
        self.support_ = support.astype(np.int32)
        self.support_vectors_ = np.empty((0, 0)) if kernel.name == "precomputed" else model.vectors
        self.dual_coef_ = type(X)(model.coefficients) if sp.issparse(X) else model.coefficients
        self.intercept_ = model.intercepts
        self.n_support_ = np.array([len(support)], np.int32)
        self.n_iter_: Any = solution.steps[0]
        self.fit_status_ = int(solution.status != "converged")
        self.shape_fit_ = X.shape
        if callable(self.kernel):
            self.shape_fit_ = getattr(self._training_data, "shape", X.shape[:1])
        self._model = model
        return solution

    def _solve(
        self, problem: Problem, start: Multipliers | None, weights: Floats, stage: Stage
    ) -> Solution:
        solution = problem.solve(stage(0.0, 1.0), start)
        warn_unless_converged(solution.status)
        return solution

    def _check_input(self, X: Data) -> Rows:
        check_is_fitted(self)
        if callable(self.kernel):
            return self._call_kernel(_as_given(X), self.shape_fit_[0])
        return check_rows(self, X)

    def _evaluate(self, X: Data) -> Floats:
        rows = self._check_input(X)
        return self._model.evaluate(rows, job(self.n_jobs))


def _as_given(X: Data) -> Data:
    """Input for a callable kernel, which may be anything that the callable understands."""
    if sp.issparse(X):
        return canonical(X.tocsr())
    return X if hasattr(X, "shape") else list(X)


def _part_of(report: Report, begin: float, end: float) -> Report:
    return lambda done: report(begin + done * (end - begin))
