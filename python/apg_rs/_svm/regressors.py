"""`SVR` and `NuSVR`."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from apg_rs._docs import documented
from apg_rs._estimator import KernelChoice
from apg_rs._inputs import check_sample_weight, check_targets
from apg_rs._lazy import LazyScore, lazily
from apg_rs._svm.base import ExactSVM
from apg_rs._task import Task, scale_bounds
from apg_rs._types import Data, Floats


class _Regressor(LazyScore, RegressorMixin, ExactSVM):
    C: float

    def _pose(self, targets: Floats) -> Task:
        raise NotImplementedError

    def fit(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows of `X` and their targets `y`. A weight of 2 counts a row twice."""
        with self._fitting() as time:
            X, y = self._check_training_input(X, y)
            bounds = scale_bounds(self.C, check_sample_weight(sample_weight, X.shape[0]))
            solved = self._solve(X, self._pose(check_targets(y)), bounds, time.part(0.0, 1.0))
        self._keep(*solved)
        return self

    @lazily
    def predict(self, X: Data) -> Floats:
        """Each row's value."""
        return self._evaluate(X)[:, 0]


@documented
class SVR(_Regressor):
    """ε-support vector regression, solved exactly.

    Parameters
    ----------
    $C
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    $kernel
    $solver

    Attributes
    ----------
    $attributes

    Examples
    --------
    >>> from apg_rs import SVR
    >>> model = SVR(kernel="linear", C=100, epsilon=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[3]]).round(2)
    array([7.])
    """

    def __init__(
        self,
        *,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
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
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.max_time = max_time
        self.n_jobs = n_jobs

    def _pose(self, targets: Floats) -> Task:
        return Task(targets=targets, epsilon=self.epsilon)


@documented
class NuSVR(_Regressor):
    """ν-support vector regression, solved exactly.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the rows lie outside the tube, whose width is found with the model.
    $C
    $kernel
    $solver

    Attributes
    ----------
    $attributes

    Examples
    --------
    >>> from apg_rs import NuSVR
    >>> NuSVR(kernel="linear", C=100).fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(2)
    array([7.])
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: int = False,
        max_iter: int = -1,
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.max_time = max_time
        self.n_jobs = n_jobs

    def _pose(self, targets: Floats) -> Task:
        return Task(targets=targets, nu=self.nu)
