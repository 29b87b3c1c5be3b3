"""`SVC` and `NuSVC`: one problem for each pair of classes, and a vote.

Cortes and Vapnik, "Support-vector networks", Machine Learning 20, 1995; Schölkopf, Smola,
Williamson and Bartlett, "New support vector algorithms", Neural Computation 12(5), 2000.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from apg_rs._base.inputs import check_sample_weight, encode_labels
from apg_rs._base.parameters import generator
from apg_rs._base.task import Task, scale_bounds
from apg_rs._base.types import Data, Floats, Indices, Seed
from apg_rs._exact.base import ExactSVM
from apg_rs._exact.options import Options
from apg_rs._kernel_machine.base import KernelChoice
from apg_rs._kernel_machine.classifiers import PairwiseClassifier
from apg_rs._numerics.held_out import calibrate_svm
from apg_rs._rows.chunks import ClassCounts


class _Classifier(PairwiseClassifier, ExactSVM):
    def _task(self, codes: Indices, weights: Floats) -> tuple[Task, Floats]:
        """The task and each row's bound."""
        raise NotImplementedError

    def fit(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows of `X` and their labels `y`. A weight of 2 counts a row twice."""
        with self._fitting() as budget:
            X, y = self._check_training_input(X, y)
            weights = check_sample_weight(sample_weight, X.shape[0])
            classes, codes = encode_labels(y)
            counts, totals = np.bincount(codes), np.bincount(codes, weights).astype(np.float64)
            factors = self._weigh_classes(ClassCounts(classes, counts, totals))
            task, bounds = self._task(codes, weights * factors[codes])
            share = Options.MODEL_SHARE if self._is_probabilistic else 1.0
            job, calibration = budget.part(0.0, share), None
            problem, solution = self._solve(X, task, bounds, job, keeps_sums=self._is_probabilistic)
            if self._is_probabilistic:
                rng, folds = generator(self.random_state), budget.part(share, 1.0)
                calibration, status = calibrate_svm(problem, solution, weights, rng, folds)
                solution = solution._replace(status=status)
        self._keep_calibration(calibration)
        self._keep(problem, solution)
        return self


class SVC(_Classifier):
    """C-support vector classification, solved exactly.

    Parameters
    ----------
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
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's rows. "balanced" evens the classes out.
    probability : bool, default=False
        Enable `predict_proba`, by a five-fold cross-validation within `fit`.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or for each pair of classes.
    break_ties : bool, default=False
        Give tied votes to the class with the most confidence, and not to the first.
    random_state : int or RandomState, optional
        Draws the folds for `probability`. Nothing else is random.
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
    classes_ : ndarray of shape (n_classes,)
    class_weight_ : ndarray of shape (n_classes,)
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
    >>> from apg_rs import SVC
    >>> model = SVC(C=10).fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> model.predict([[0.5], [4.2]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def _task(self, codes: Indices, weights: Floats) -> tuple[Task, Floats]:
        return Task(codes, len(self.classes_)), scale_bounds(self.C, weights)


class NuSVC(_Classifier):
    """ν-support vector classification, solved exactly.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the rows are margin errors, and at least as many support vectors.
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
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's rows. "balanced" evens the classes out.
    probability : bool, default=False
        Enable `predict_proba`, by a five-fold cross-validation within `fit`.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or for each pair of classes.
    break_ties : bool, default=False
        Give tied votes to the class with the most confidence, and not to the first.
    random_state : int or RandomState, optional
        Draws the folds for `probability`. Nothing else is random.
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
    classes_ : ndarray of shape (n_classes,)
    class_weight_ : ndarray of shape (n_classes,)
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
    >>> from apg_rs import NuSVC
    >>> NuSVC(nu=0.3).fit([[0], [1], [4], [5]], [0, 0, 1, 1]).predict([[4.2]])
    array([1])
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def _task(self, codes: Indices, weights: Floats) -> tuple[Task, Floats]:
        # Only the weights' ratios matter, and `tol` is meant for weights near one.
        return Task(codes, len(self.classes_), nu=self.nu), weights / weights.max()
