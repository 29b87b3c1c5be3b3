"""Schölkopf and others, "Estimating the support of a high-dimensional distribution", Neural
Computation 13(7), 2001."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from apg_rs._base.inputs import check_sample_weight
from apg_rs._base.task import Task
from apg_rs._base.types import Data, Floats, Indices
from apg_rs._exact.base import ExactSVM
from apg_rs._kernel_machine.base import KernelChoice
from apg_rs._numerics.expansion import KernelModel
from apg_rs._rows.lazy import lazily


class OneClassSVM(OutlierMixin, ExactSVM):
    """Novelty detection: the region that holds most of the training rows, solved exactly.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the training rows lie outside the region.
    kernel : str or callable, default="rbf"
        "rbf", "exponential", "laplacian", "tanimoto", "linear", "poly", "sigmoid" or
        "precomputed".
        A callable takes two sets of rows and returns the matrix of their kernel values.
    degree : int, default=3
        The degree of the "poly" kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        The kernel's coefficient. "auto" is 1 / n_features. "scale" is
        1 / (n_features * X.var()), or for "exponential" and "laplacian" a value that suits them.
    coef0 : float, default=0.0
        The constant term of the "poly" and "sigmoid" kernels.
    tol : float, default=1e-3
        The largest violation of the KKT conditions at which the solver stops.
    shrinking : bool, default=True
        Accepted as in scikit-learn, and without effect: the solver always uses active sets.
    cache_size : float, default=200
        Megabytes for kernel values, where rows are wide. It never changes the result.
    max_iter : int, default=-1
        The most steps for each problem. -1 allows 20 million, or 1,000 a row if that is more.
    warm_start : bool, default=False
        Start from the last fit's solution, if that had as many rows, columns and classes.
    max_time : float, optional
        Seconds after which `fit` returns the best model so far, with a `ConvergenceWarning`.
    n_jobs : int, optional
        The number of threads. None and -1 mean all cores. It never changes the result.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        `score_samples` less `decision_function`.
    support_ : ndarray of shape (n_SV,)
        The support vectors' rows in X.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        Those rows. Empty for a precomputed or callable kernel.
    n_support_ : ndarray
        How many there are, for each class if there are classes.
    dual_coef_ : ndarray or sparse matrix of shape (max(n_classes - 1, 1), n_SV)
        Their signed multipliers, laid out as in scikit-learn.
    intercept_ : ndarray
        The constant of each decision function.
    coef_ : ndarray or sparse matrix
        For the linear kernel, the weights of the columns.
    fit_status_ : int
        0 if the solver reached `tol`, and 1 if it warned.
    n_iter_ : int or ndarray
        The solver's steps, for each pair of classes if there are classes.

    Examples
    --------
    >>> from apg_rs import OneClassSVM
    >>> OneClassSVM(gamma=0.1).fit([[0], [1], [2], [3], [4]]).predict([[2], [40]])
    array([ 1, -1])
    """

    def __init__(
        self,
        *,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: int = False,
        max_iter: int = -1,
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Data, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows of `X`. A weight of 2 counts a row twice, and `y` is ignored."""
        with self._fitting() as budget:
            X, _ = self._check_training_input(X, None)
            weights = check_sample_weight(sample_weight, X.shape[0])
            problem, solution = self._solve(X, Task(nu=self.nu), weights, budget.part(0.0, 1.0))
        self.offset_ = -solution.model.intercepts
        self._keep(problem, solution)
        return self

    def _move_cut(self, value: float) -> None:
        """Put the region's edge where the decision value is now `value`."""
        assert isinstance(self._model, KernelModel)
        self.intercept_, self.offset_ = self.intercept_ - value, self.offset_ + value
        self._model = replace(self._model, intercepts=self.intercept_)

    @lazily
    def decision_function(self, X: Data) -> Floats:
        """Each row's score: positive inside the region, and negative outside."""
        return self._evaluate(X)[:, 0]

    @lazily
    def score_samples(self, X: Data) -> Floats:
        """Each row's score before the offset is taken off."""
        return self.decision_function(X) + self.offset_

    @lazily
    def predict(self, X: Data) -> Indices:
        """1 for each row inside the region, and -1 for each outside."""
        rows = self._check_input(X)
        return np.where(self._model.classify(rows, self._job), 1, -1)
