"""ε-SVR and ν-SVR: Smola and Schölkopf, "A tutorial on support vector regression", Statistics and
Computing 14, 2004."""

from typing import Self

from numpy.typing import ArrayLike

from apg_rs._base.inputs import check_sample_weight, check_targets
from apg_rs._base.task import Task, scale_bounds, warn_of_scale
from apg_rs._base.types import Data, Floats
from apg_rs._exact.base import ExactSVM
from apg_rs._kernel_machine.base import KernelChoice, KernelRegressor


class _Regressor(KernelRegressor, ExactSVM):
    C: float

    def _task(self, targets: Floats) -> Task:
        raise NotImplementedError

    def fit(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows of `X` and their targets `y`. A weight of 2 counts a row twice."""
        with self._fitting() as budget:
            X, y = self._check_training_input(X, y)
            bounds = scale_bounds(self.C, check_sample_weight(sample_weight, X.shape[0]))
            targets = check_targets(y)
            solved = self._solve(X, self._task(targets), bounds, budget.part(0.0, 1.0))
        self._keep(*solved)
        warn_of_scale(self._model.kernel, targets[bounds > 0], bounds.sum())
        return self


class SVR(_Regressor):
    """ε-support vector regression, solved exactly.

    Parameters
    ----------
    C : float, default=1.0
        The price of an error. Smaller values regularise more.
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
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
        self._set_parameters(locals())

    def _task(self, targets: Floats) -> Task:
        return Task(targets=targets, epsilon=self.epsilon)


class NuSVR(_Regressor):
    """ν-support vector regression, solved exactly.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the rows lie outside the tube, whose width is found with the model.
    C : float, default=1.0
        The price of an error. Smaller values regularise more.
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
        self._set_parameters(locals())

    def _task(self, targets: Floats) -> Task:
        return Task(targets=targets, nu=self.nu)
