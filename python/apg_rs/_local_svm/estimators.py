"""`LocalSVC` and `LocalSVR`: an exact SVM in each granule."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from apg_rs._base.budget import TimeBudget
from apg_rs._base.estimator import State
from apg_rs._base.kernels import KERNELS, Kernel
from apg_rs._base.parameters import draw_seed, generator, one_of
from apg_rs._base.status import Status
from apg_rs._base.types import Data, Floats, Indices, Seed
from apg_rs._kernel_machine.base import KernelEstimator, KernelRegressor
from apg_rs._kernel_machine.classifiers import PairwiseClassifier
from apg_rs._local_svm.fit import LocalFit, fit_local
from apg_rs._local_svm.model import LocalModel
from apg_rs._local_svm.training import LeafTrainer
from apg_rs._numerics.smo import SolverLimits
from apg_rs._rows.backend import Backend, check_scale
from apg_rs._rows.chunks import ChunkSettings
from apg_rs._rows.intake import check_input, in_parts
from apg_rs._rows.lazy import lazily


class _Local(KernelEstimator):
    degree: int
    gamma: float | str
    coef0: float
    granule_size: int | str
    random_state: Seed
    tol: float
    cache_size: float
    max_iter: int

    _model: LocalModel
    _saved_parts: ClassVar = {"local_model": "_model"}
    # Granules are made of rows, which a precomputed kernel does not show.
    _parameter_rules: ClassVar = {
        "kernel": one_of(*(name for name, kind in KERNELS.items() if not kind.is_precomputed))
    }

    def _kernel(self, rows: Backend) -> Kernel:
        kind = KERNELS[str(self.kernel)]
        gamma = kind.resolve_gamma(self.gamma, rows.moments)
        return kind(gamma, float(self.coef0), int(self.degree))

    def _solve(
        self, rows: Backend, kernel: Kernel, factors: Floats | None, budget: TimeBudget
    ) -> LocalFit:
        trainer = LeafTrainer(kernel, SolverLimits(self.tol, self.max_iter, self.cache_size))
        size = None if self.granule_size == "auto" else int(self.granule_size)
        parts = in_parts(rows, size or 0, draw_seed(generator(self.random_state)))
        return fit_local(parts, trainer, size, factors, budget)

    def _keep(self, fit: LocalFit) -> None:
        model, self.n_iter_, status = fit.trained
        self.granule_size_, self.n_granules_ = fit.size, len(model.tree.leaves)
        self.support_vectors_, self.fit_status_ = model.vectors, int(status is not Status.CONVERGED)
        self._model = model
        status.warn()

    def _describe(self, summary: State) -> None:
        summary["parameters"]["granule_size"] = self.granule_size_
        super()._describe(summary)

    def _check_exportable(self) -> None:
        raise ValueError(
            f"{type(self).__name__} cannot be exported: it has an SVM for each granule, and "
            "an export holds one. Save it as an .apg file, or fit an exact or a granular SVM."
        )

    @lazily
    def apply(self, X: Data) -> Indices:
        """The granule that each row falls in, from 0 to `n_granules_` − 1."""
        rows = self._check_input(X)
        return self._model.descend(rows, self._job).astype(np.intp)


class LocalSVC(PairwiseClassifier, _Local):
    """Support vector classification with an exact SVM in each granule.

    The rows are split into granules until each is of one class, or has at most
    `granule_size` rows. Each of the latter gets an exact SVM, which also trains on the nearest rows
    across its walls. A query is answered by the granule that it falls in. The time grows in
    proportion to the rows. It suits an intricate boundary and a narrow kernel.

    `fit` also takes a Dask array or DataFrame, and then all training runs on the workers.

    Parameters
    ----------
    C : float, default=1.0
        The price of an error. Smaller values regularise more.
    kernel : str, default="rbf"
        "rbf", "exponential", "laplacian", "tanimoto", "linear", "poly" or "sigmoid".
    degree : int, default=3
        The degree of the "poly" kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        The kernel's coefficient. "auto" is 1 / n_features. "scale" is
        1 / (n_features * X.var()), or for "exponential" and "laplacian" a value that suits them.
    coef0 : float, default=0.0
        The constant term of the "poly" and "sigmoid" kernels.
    granule_size : "auto" or int, default="auto"
        The most rows in a granule that has an SVM. Smaller is quicker. "auto" takes the smallest
        size that held-out rows show to lose next to nothing. That may be one granule of all rows,
        which is the exact SVM, and it always is for up to 20,000 rows.
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's rows. "balanced" evens the classes out.
    probability : bool, default=False
        Enable `predict_proba`, by training again without some of the rows.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or for each pair of classes.
        Where a granule has seen only one class of a pair, that class wins it by 2.
    break_ties : bool, default=False
        Give tied votes to the class with the most confidence, and not to the first.
    random_state : int or RandomState, optional
        Draws the samples and seeds the clustering.
    tol : float, default=1e-3
        The largest violation of the KKT conditions at which the solver stops.
    cache_size : float, default=200
        Megabytes for kernel values, where rows are wide. It never changes the result.
    max_iter : int, default=-1
        The most steps for each problem. -1 allows 20 million, or 1,000 a row if that is more.
    max_time : float, optional
        Seconds after which `fit` returns the best model so far, with a `ConvergenceWarning`.
        "auto" then chooses among the sizes that it expects to finish.
    n_jobs : int, optional
        The number of threads. None and -1 mean all cores. It never changes the result.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_weight_ : ndarray of shape (n_classes,)
    granule_size_ : int
        The size that was given or chosen.
    n_granules_ : int
        `apply` says which of them a row falls in.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        Those of all granules together.
    fit_status_ : int
        0 if every granule's solver reached `tol`, and 1 if `fit` warned.
    n_iter_ : int
        The solver's steps in all granules together.

    Examples
    --------
    >>> import numpy as np
    >>> from apg_rs import LocalSVC
    >>> X = np.random.default_rng(0).uniform(0, 10, (50_000, 2))
    >>> y = np.floor(X).sum(axis=1) % 2
    >>> model = LocalSVC(C=100, gamma=4, granule_size=1000, random_state=0).fit(X, y)
    >>> model.score(X, y)
    0.99
    """

    _saved_parts: ClassVar = {"local_model": "_model", "calibration": "_calibration"}

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        granule_size: int | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        probability: bool = False,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
        tol: float = 1e-3,
        cache_size: float = 200,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows of `X` and their labels `y`. A row's weight is a factor on its C."""
        with self._fitting() as budget, check_input(self, X, y, sample_weight, budget) as data:
            factors = self._weigh_classes(data.class_counts)
            rows = data.with_settings(ChunkSettings(self.C, self.classes_, factors))
            fit = self._solve(
                rows, self._kernel(rows), factors if self._is_probabilistic else None, budget
            )
        self._keep_calibration(fit.calibration)
        self._keep(fit)
        return self


class LocalSVR(KernelRegressor, _Local):
    """Support vector regression with an exact SVM in each granule.

    The rows are split into granules until each is within one tube, or has at most
    `granule_size` rows. Each of the latter gets an exact SVM, which also trains on the nearest rows
    across its walls. A query is answered by the granule that it falls in. The time grows in
    proportion to the rows. It suits an intricate function and a narrow kernel.

    `fit` also takes a Dask array or DataFrame, and then all training runs on the workers.

    Parameters
    ----------
    C : float, default=1.0
        The price of an error. Smaller values regularise more.
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    kernel : str, default="rbf"
        "rbf", "exponential", "laplacian", "tanimoto", "linear", "poly" or "sigmoid".
    degree : int, default=3
        The degree of the "poly" kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        The kernel's coefficient. "auto" is 1 / n_features. "scale" is
        1 / (n_features * X.var()), or for "exponential" and "laplacian" a value that suits them.
    coef0 : float, default=0.0
        The constant term of the "poly" and "sigmoid" kernels.
    granule_size : "auto" or int, default="auto"
        The most rows in a granule that has an SVM. Smaller is quicker. "auto" takes the smallest
        size that held-out rows show to lose next to nothing. That may be one granule of all rows,
        which is the exact SVM, and it always is for up to 20,000 rows.
    random_state : int or RandomState, optional
        Draws the samples and seeds the clustering.
    tol : float, default=1e-3
        The largest violation of the KKT conditions at which the solver stops.
    cache_size : float, default=200
        Megabytes for kernel values, where rows are wide. It never changes the result.
    max_iter : int, default=-1
        The most steps for each problem. -1 allows 20 million, or 1,000 a row if that is more.
    max_time : float, optional
        Seconds after which `fit` returns the best model so far, with a `ConvergenceWarning`.
        "auto" then chooses among the sizes that it expects to finish.
    n_jobs : int, optional
        The number of threads. None and -1 mean all cores. It never changes the result.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    granule_size_ : int
        The size that was given or chosen.
    n_granules_ : int
        `apply` says which of them a row falls in.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        Those of all granules together.
    fit_status_ : int
        0 if every granule's solver reached `tol`, and 1 if `fit` warned.
    n_iter_ : int
        The solver's steps in all granules together.

    Examples
    --------
    >>> import numpy as np
    >>> from apg_rs import LocalSVR
    >>> X = np.linspace(0, 600, 50_000)[:, None]
    >>> model = LocalSVR(gamma=1, epsilon=0.01, random_state=0).fit(X, np.sin(X[:, 0]))
    >>> model.predict([[100.5 * np.pi]]).round(1)
    array([1.])
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        granule_size: int | str = "auto",
        random_state: Seed = None,
        tol: float = 1e-3,
        cache_size: float = 200,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows of `X` and their targets `y`. A row's weight is a factor on its C."""
        with self._fitting() as budget, check_input(self, X, y, sample_weight, budget) as data:
            rows = data.with_settings(ChunkSettings(self.C, None, np.ones(1), self.epsilon))
            check_scale(rows, kernel := self._kernel(rows))
            fit = self._solve(rows, kernel, None, budget)
        self._keep(fit)
        return self
