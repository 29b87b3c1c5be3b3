"""`OneClassSVM`."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from apg_rs._docs import documented
from apg_rs._estimator import KernelChoice
from apg_rs._inputs import check_sample_weight
from apg_rs._jobs import job
from apg_rs._lazy import lazily
from apg_rs._svm.base import ExactSVM
from apg_rs._task import Task
from apg_rs._types import Data, Floats, Indices


@documented
class OneClassSVM(OutlierMixin, ExactSVM):
    """Novelty detection: the region that holds most of the training rows, solved exactly.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the training rows lie outside the region.
    $kernel
    $solver

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        `score_samples` less `decision_function`.
    $attributes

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
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.max_time = max_time
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows of `X`. A weight of 2 counts a row twice, and `y` is ignored."""
        with self._fitting() as time:
            X, _ = self._check_training_input(X, None)
            weights = check_sample_weight(sample_weight, X.shape[0])
            problem, solution = self._solve(X, Task(nu=self.nu), weights, time.part(0.0, 1.0))
        self.offset_ = -solution.model.intercepts
        self._keep(problem, solution)
        return self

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
        return np.where(self._model.classify(rows, job(self.n_jobs)), 1, -1)
