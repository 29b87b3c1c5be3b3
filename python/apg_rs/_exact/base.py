"""What the five exact estimators share: their input, their fit and their attributes."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from apg_rs._base.estimator import State
from apg_rs._base.inputs import canonical, check_training_rows, dense
from apg_rs._base.kernels import kind_of
from apg_rs._base.moments import Moments
from apg_rs._base.status import Status
from apg_rs._base.task import Task
from apg_rs._base.types import Data, Floats, Rows
from apg_rs._core import Job
from apg_rs._kernel_machine.base import KernelEstimator
from apg_rs._numerics.expansion import KernelModel
from apg_rs._numerics.smo import Multipliers, Problem, Solution, SolverLimits


class ExactSVM(KernelEstimator):
    """An SVM whose dual problem is solved to `tol`."""

    degree: int
    gamma: float | str
    coef0: float
    tol: float
    cache_size: float
    max_iter: int
    warm_start: bool

    #: The last fit's shape of X, number of classes and multipliers, for `warm_start`.
    _previous: tuple[tuple[int, int], int, Multipliers] | None = None
    #: Of the last problem, if its multipliers were kept with their sums.
    _fingerprint: object = None
    #: Only an imported LIBSVM file has these.
    _optional_attributes = ("probA_", "prob_density_marks_")

    def _check_training_input(self, X: Data, y: ArrayLike | None) -> tuple[Rows, Any]:
        """The rows, or the kernel matrix if the kernel is not the core's, and `y`."""
        if callable(self.kernel):
            check_consistent_length(X, y)
            self._training_data = X = _as_given(X)
            return self._call_kernel(X, _length(X)), y
        X, y = check_training_rows(self, X, y, order="C")
        if self._takes_kernel_values:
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
        values = dense(values) if sp.issparse(values) else values
        matrix: Floats = check_array(values, dtype=np.float64, input_name="the kernel's result")
        expected = (_length(X), n_training_rows)
        if matrix.shape != expected:
            raise ValueError(f"The kernel returned shape {matrix.shape}, and not {expected}.")
        return matrix

    def _solve(
        self, X: Rows, task: Task, bounds: Floats, job: Job, *, keeps_sums: bool = False
    ) -> tuple[Problem, Solution]:
        kind = kind_of(self.kernel)
        assert kind is not None
        gamma = kind.resolve_gamma(self.gamma, lambda: Moments.of(X))
        kernel = kind(gamma, float(self.coef0), int(self.degree))
        problem = Problem(
            X, kernel, task, bounds, SolverLimits(self.tol, self.max_iter, self.cache_size)
        )
        start = None
        if self.warm_start and self._previous and self._previous[:2] == (X.shape, task.classes):
            start = self._previous[2]
            if start.sums is not None and self._fingerprint != problem.fingerprint():
                start = start._replace(sums=None)
        return problem, problem.solve(job, start, keeps_sums=keeps_sums or self.warm_start)

    def _keep(self, problem: Problem, solution: Solution) -> None:
        """Set the attributes."""
        X, task, model = problem.X, problem.task, solution.model
        support = solution.multipliers.support
        self.support_ = support.astype(np.int32)
        self._keep_model(model)
        self.dual_coef_ = type(X)(model.coefficients) if sp.issparse(X) else model.coefficients
        labels = np.zeros_like(support) if task.labels is None else task.labels[support]
        self.n_support_ = np.bincount(labels, minlength=max(task.classes, 1)).astype(np.int32)
        self.n_iter_ = solution.steps[0] if task.labels is None else np.array(solution.steps)
        self.fit_status_ = int(solution.status is not Status.CONVERGED)
        self.shape_fit_ = X.shape
        if callable(self.kernel):
            is_list = isinstance(self._training_data, list)
            self.shape_fit_ = X.shape[:1] if is_list else self._training_data.shape
        kept = solution.multipliers if self.warm_start else solution.multipliers._replace(sums=None)
        self._previous = (X.shape, task.classes, kept)
        self._fingerprint = None if kept.sums is None else problem.fingerprint()
        solution.status.warn()

    def _keep_model(self, model: KernelModel) -> None:
        """Set the attributes that need no training rows."""
        is_precomputed = model.kernel.is_precomputed
        self.support_vectors_ = np.empty((0, 0)) if is_precomputed else model.vectors
        self.dual_coef_, self.intercept_ = model.coefficients, model.intercepts
        self._model = model

    def _describe(self, summary: State) -> None:
        super()._describe(summary)
        if "fit_status_" not in vars(self):
            # LIBSVM's files do not say which C they were trained with.
            summary["parameters"].pop("C", None)

    def _check_input(self, X: Data) -> Rows:
        if not callable(self.kernel):
            return super()._check_input(X)
        check_is_fitted(self)
        return self._call_kernel(_as_given(X), self.shape_fit_[0])


def _as_given(X: Data) -> Data:
    """Input for a callable kernel, which may be anything that the callable understands."""
    if sp.issparse(X):
        return canonical(X.tocsr())
    return X if hasattr(X, "shape") else list(X)


def _length(X: Data) -> int:
    return len(X) if isinstance(X, list) else int(X.shape[0])
