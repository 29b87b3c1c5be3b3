"""`KernelRidge`."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin
from sklearn.metrics.pairwise import PAIRWISE_KERNEL_FUNCTIONS, pairwise_kernels
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from apg_rs._base.budget import TimeBudget
from apg_rs._base.inputs import check_rows, check_sample_weight, check_training_rows, dense
from apg_rs._base.kernels import KERNELS, Kernel, Polynomial, Precomputed, Rbf
from apg_rs._base.moments import Moments
from apg_rs._base.parameters import (
    ARRAY,
    CALLABLE,
    COUNT,
    DICT,
    NON_NEGATIVE,
    NONE,
    RULES,
    InvalidParameterError,
    one_of,
)
from apg_rs._base.record import are_finite_rows, is_finite, require
from apg_rs._base.slices import CHUNK_VALUES, row_slices
from apg_rs._base.status import Status
from apg_rs._base.types import Data, Floats, Rows
from apg_rs._kernel_machine.base import KernelChoice, KernelRegressor
from apg_rs._numerics.expansion import KernelModel
from apg_rs._ridge.fit import solve_given, solve_ridge
from apg_rs._ridge.system import RidgeSolution, RidgeSystem
from apg_rs._rows.lazy import lazily

_UNFINISHED = {
    Status.OUT_OF_STEPS: "The solver stopped short of tol, at max_iter. Raise alpha or max_iter.",
    Status.IMPRECISE: "The solver stopped short of tol, and came no closer. Raise alpha or tol.",
}


class KernelRidge(MultiOutputMixin, KernelRegressor):
    """Kernel ridge regression, in place of scikit-learn's, with no n × n matrix.

    It minimises the squared error plus `alpha` times the function's squared norm, and has no
    intercept. Small problems are solved exactly. Large ones are solved by conjugate gradients, in
    memory that grows in proportion to the rows and time that grows with their square.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1
        Larger values regularise more.
    kernel : str or callable, default="linear"
        "linear", "rbf", "exponential", "laplacian", "tanimoto" or "poly". "sigmoid", "precomputed",
        scikit-learn's other kernels and a callable of two rows need the whole kernel matrix.
    gamma : {"scale", "auto"} or float, optional
        The kernel's coefficient. None is "auto", or 1 / n_features. "scale" is as in `SVC`.
    degree : float, default=3
        The degree of the "poly" kernel.
    coef0 : float, default=1
        The constant term of the "poly" and "sigmoid" kernels.
    kernel_params : dict, optional
        Further arguments of a callable kernel.
    tol : float, default=1e-4
        Conjugate gradients stop when the root mean square of each output's residuals in the
        equations is at most this share of that output's standard deviation.
    max_iter : int, default=1000
        The most iterations. If they are not enough there is a `ConvergenceWarning`.
    n_jobs : int, optional
        The number of threads. None and -1 mean all cores. It never changes the result.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
    X_fit_ : ndarray or sparse matrix of shape (n_samples, n_features)
        The training rows, or the precomputed matrix.
    coef_ : ndarray or sparse matrix of shape (n_targets, n_features)
        For the linear kernel, the weights of the columns.
    n_iter_ : int
        The iterations, or 1 for an exact solution.

    Examples
    --------
    >>> import numpy as np
    >>> from apg_rs import KernelRidge
    >>> X = np.random.default_rng(0).uniform(-3, 3, (10_000, 2))
    >>> model = KernelRidge(0.1, kernel="rbf").fit(X, np.sin(X[:, 0] * X[:, 1]))
    >>> model.predict([[1.0, 1.5]]).round(1).tolist()
    [1.0]
    """

    _model: KernelModel
    _parameter_rules: ClassVar = {
        "alpha": NON_NEGATIVE.otherwise(ARRAY),
        "degree": NON_NEGATIVE,
        "gamma": NONE.otherwise(RULES["gamma"]),
        "kernel": one_of(*KERNELS | PAIRWISE_KERNEL_FUNCTIONS).otherwise(CALLABLE),
        "kernel_params": NONE.otherwise(DICT),
        "max_iter": COUNT,
    }

    def __init__(
        self,
        alpha: float | ArrayLike = 1,
        *,
        kernel: KernelChoice = "linear",
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self._set_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows of `X` and their targets `y`. A weight of 2 counts a row twice."""
        with self._fitting() as budget:
            X, given = check_training_rows(self, X, y, multi_output=True, y_numeric=True)
            given = check_array(given, ensure_2d=False, dtype=np.float64, input_name="y")
            weights = check_sample_weight(sample_weight, len(given))
            targets, is_kept = given.reshape(len(given), -1).T, weights > 0
            alphas = self._alphas(len(targets))
            system = RidgeSystem(
                targets[:, is_kept], alphas, weights[is_kept], self.tol, self.max_iter
            )
            kernel = self._kernel(X)
            fitted = self._solve(X, is_kept, kernel, system, budget)
        coefficients = np.zeros(targets.shape)
        coefficients[:, is_kept] = fitted.coefficients
        if not np.isfinite(coefficients).all():
            raise ValueError("The solution is not finite: y is too large, or alpha too small.")
        # The caller may change its own rows. Of a precomputed matrix, no prediction reads any.
        X = X if self._takes_kernel_values else X.copy()
        self.X_fit_, self.dual_coef_ = X, coefficients.T.reshape(given.shape)
        self.n_iter_ = fitted.iterations
        vectors = np.arange(len(given)) if kernel.is_precomputed else X
        if fitted.directions is not None:
            vectors, coefficients = fitted.directions, np.eye(len(targets))
        self._model = KernelModel(kernel, vectors, coefficients, np.zeros(len(targets)))
        fitted.status.warn(_UNFINISHED.get(fitted.status))
        return self

    @lazily
    def predict(self, X: Data) -> Floats:
        """A value for each row, or a column for each target if `y` had columns."""
        check_is_fitted(self)
        if not self._model.kernel.is_precomputed or self._takes_kernel_values:
            values = self._evaluate(X)
        else:
            X = check_rows(self, X, for_core=False)
            slices = row_slices(X.shape[0], CHUNK_VALUES // len(self.dual_coef_))
            matrices = (self._pairwise(X[rows], self.X_fit_, self.X_fit_) for rows in slices)
            values = np.vstack([self._model.evaluate(matrix, self._job) for matrix in matrices])
        return values.reshape(-1, *self.dual_coef_.shape[1:])

    def _check_state(self) -> None:
        rows, coefficients = self.X_fit_, self.dual_coef_
        is_valid = are_finite_rows(rows) and rows.shape[1] == self.n_features_in_
        require(is_valid, "the training rows do not have the estimator's columns")
        super()._check_state()
        is_valid = is_finite(coefficients, 1) or is_finite(coefficients, 2)
        fits = is_valid and coefficients.size == len(coefficients) * self._model.n_outputs
        require(fits and len(coefficients) == rows.shape[0], "the coefficients do not fit the rows")

    @property
    def _input_width(self) -> int:
        """Under a kernel that the core lacks, the model gets a value for each training row."""
        is_foreign = self._model.kernel.is_precomputed and not self._takes_kernel_values
        return int(self.X_fit_.shape[0 if is_foreign else 1])

    def _alphas(self, outputs: int) -> Floats:
        alphas = np.asarray(self.alpha, np.float64).ravel()
        if len(alphas) not in (1, outputs) or not all(map(NON_NEGATIVE.accepts, alphas)):
            raise InvalidParameterError(
                f"The 'alpha' parameter of KernelRidge must be {NON_NEGATIVE.description}, or one "
                f"for each of the {outputs} targets. Got {self.alpha!r} instead."
            )
        return np.broadcast_to(alphas, outputs)

    def _kernel(self, X: Rows) -> Kernel:
        """Precomputed, unless the core has it."""
        name = Polynomial.name if self.kernel == "polynomial" else self.kernel
        kind = KERNELS.get(name, Precomputed) if isinstance(name, str) else Precomputed
        is_whole = self.degree % 1 == 0 and RULES["degree"].accepts(int(self.degree))
        if "degree" in kind.parameters and not is_whole:
            return Precomputed()
        choice = "auto" if self.gamma is None else self.gamma
        gamma = kind.resolve_gamma(choice, lambda: Moments.of(X))
        return kind(gamma, float(self.coef0), int(self.degree) if is_whole else 0)

    def _solve(
        self, X: Rows, is_kept: Any, kernel: Kernel, system: RidgeSystem, budget: TimeBudget
    ) -> RidgeSolution:
        rows = X if is_kept.all() else X[is_kept]
        if not kernel.is_precomputed:
            return solve_ridge(rows, kernel, system, budget)
        if not self._takes_kernel_values:
            return solve_given(lambda: self._pairwise(rows, rows, X), system, budget)
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed kernel must be a square matrix, and not {X.shape}.")
        return solve_given(lambda: np.array(dense(rows[:, is_kept]), order="C"), system, budget)

    def _pairwise(self, rows: Rows, others: Rows, training: Rows) -> Floats:
        """The values of a kernel that the core lacks."""
        settings = self.kernel_params or {}
        if not callable(self.kernel):
            settings = {"degree": self.degree, "coef0": self.coef0}
            if self.gamma is not None:
                settings["gamma"] = Rbf.resolve_gamma(self.gamma, lambda: Moments.of(training))
        given = (matrix.astype(np.float64, copy=False) for matrix in (rows, others))
        values = pairwise_kernels(*given, self.kernel, filter_params=True, **settings)
        matrix: Floats = check_array(values, order="C", input_name="the kernel's result")
        return matrix
