"""`APGSVC` and `APGSVR`."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from apg_rs._base.budget import TimeBudget
from apg_rs._base.kernels import GRANULAR_KERNELS, GranularKernel
from apg_rs._base.parameters import POSITIVE, RULES, InvalidParameterError, generator, one_of
from apg_rs._base.types import Data, Floats, Seed
from apg_rs._granular.fit import GranularFit, fit_granular
from apg_rs._granular.goals import Classes, Goal, Values
from apg_rs._granular.history import GranularEstimator, History
from apg_rs._granular.model import LearnedModel
from apg_rs._granular.options import Options
from apg_rs._granular.plan import GranularPlan
from apg_rs._granular.probabilities import calibrate_exact, calibrate_granular
from apg_rs._granular.solver_choice import chooses_exact
from apg_rs._kernel_machine.base import KernelRegressor
from apg_rs._kernel_machine.classifiers import KernelClassifier
from apg_rs._numerics.expansion import KernelModel
from apg_rs._numerics.smo import Problem, Solution
from apg_rs._numerics.training_set import TrainingSet
from apg_rs._rows.backend import Backend, check_scale
from apg_rs._rows.chunks import ChunkSettings
from apg_rs._rows.intake import check_input
from apg_rs._rows.lazy import lazily


class _Granular(GranularEstimator):
    C: float
    gamma: float | str
    solver: str
    max_granules: int | None
    random_state: Seed

    _optional_attributes = ("components_", "gammas_")
    _parameter_rules: ClassVar = {
        "C": POSITIVE,
        "gamma": one_of("learn").otherwise(RULES["gamma"]),
        "kernel": one_of(*GRANULAR_KERNELS),
        "solver": one_of("auto", "exact", "granular"),
    }

    def _solve(
        self, goal: Goal, rows: Backend, rng: np.random.Generator, budget: TimeBudget
    ) -> tuple[GranularFit, tuple[Problem, Solution] | None]:
        """Also returns the exact solver's problem and solution, if it was chosen."""
        kernel = self._kernel(rows)
        needs = {
            "gamma='learn'": kernel is None,
            "max_granules": self.max_granules is not None,
            "Dask input": not isinstance(rows, TrainingSet),
        }
        reason = next((name for name, holds in needs.items() if holds), None)
        if reason and self.solver == "exact":
            raise InvalidParameterError(f"{reason} needs the granular solver, but solver='exact'.")
        if kernel and not reason and self.solver != "granular":
            assert isinstance(rows, TrainingSet)
            if self.solver == "exact" or chooses_exact(rows, kernel, rng.spawn(1)[0], budget):
                problem, history = Problem(rows.X, kernel, rows.task, rows.weights), History(budget)
                solution = problem.solve(budget.part(0.0, Options.EXACT_SHARE))
                history.add("exact", solution.model, len(rows))
                return GranularFit(history, solution.status), (problem, solution)
        return self._fit_granular(goal, kernel, rng, budget, rows), None

    def _fit_granular(
        self, goal: Goal, kernel: Any, rng: np.random.Generator, budget: TimeBudget, rows: Backend
    ) -> GranularFit:
        plan = GranularPlan.of(rows, self.max_granules, budget, learns_kernel=kernel is None)
        return fit_granular(goal, kernel, rows, plan, rng)

    def _kernel(self, rows: Backend) -> GranularKernel | None:
        """None if it is to be learned."""
        kind = GRANULAR_KERNELS[str(self.kernel)]
        if self.gamma == "learn" and "gamma" in kind.parameters:
            return None
        return kind(kind.resolve_gamma(self.gamma, rows.moments))


class APGSVC(KernelClassifier, _Granular):
    """The granular SVM: a kernel classifier over a few centres, fitted to all rows.

    Its time grows in proportion to the rows. Its centres move to where they serve best, and with
    `gamma="learn"` it learns its kernel too. By default it solves the exact SVM instead where that
    is quick, or where no small model would do.

    `fit` also takes a Dask array or DataFrame, whose rows then stay where they are. It uses the
    active `distributed.Client`, or Dask's local scheduler, and the granular solver.

    Parameters
    ----------
    C : float, default=1.0
        The price of an error. Smaller values regularise more.
    kernel : {"rbf", "linear"}, default="rbf"
    gamma : {"scale", "auto", "learn"} or float, default="scale"
        The kernel's coefficient. "scale" is 1 / (n_features * X.var()) and "auto" is
        1 / n_features. "learn" learns a linear map of the columns and a width for each centre, as
        far as held-out rows show that each pays. X then needs no scaling. Of sparse rows it uses
        the 1,024 most frequent columns.
    solver : {"auto", "exact", "granular"}, default="auto"
        "auto" decides before training, by a small pilot fit. It is "granular" with `max_granules`,
        with `gamma="learn"` and on Dask.
    max_granules : int, optional
        The most centres in the model. The default is 4,096, and the limit 8,192. The loop stops
        sooner if more do not pay.
    random_state : int or RandomState, optional
        Draws the samples and seeds the clustering.
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's rows. "balanced" evens the classes out.
    max_time : float, optional
        Seconds after which `fit` returns the best model so far, with a `ConvergenceWarning`.
    n_jobs : int, optional
        The number of threads. None and -1 mean all cores. It never changes the result.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    classes_, class_weight_ : ndarray of shape (n_classes,)
    centers_ : ndarray or sparse matrix of shape (n_centers, n_features)
        The points that the model is built on. From the exact solver, the support vectors.
    dual_coef_, intercept_ : ndarray
        A row of coefficients on the centres, and a constant, for each output. Two classes have
        one output, and more have one each. From the exact solver both are as in `SVC`.
    components_ : sparse matrix of shape (n_components, n_features)
    gammas_ : ndarray of shape (n_centers,)
        Only with `gamma="learn"`. The kernel of the centre c with the gamma g is
        exp(−g ‖components_ @ (x − c)‖²).
    coef_ : ndarray or sparse matrix
        For the linear kernel, the weights of the columns for each output.
    history_ : list of dict
        For each round: its "stage", the "granules" after it, how many were "split", the
        "rows" that it trained on, its "seconds" and, for `apg_rs.plot`, its "model". The stage
        is "exemplars", "split", "all rows" or "exact".

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from apg_rs import APGSVC
    >>> X, y = make_moons(20_000, noise=0.25, random_state=0)
    >>> model = APGSVC(max_granules=100, random_state=0).fit(X, y)
    >>> len(model.centers_), round(model.score(X, y), 2)
    (100, 0.94)
    """

    _saved_parts: ClassVar = {"kernel_model": "_model", "calibration": "_calibration"}

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        solver: str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        max_granules: int | None = None,
        max_time: float | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows of `X` and their labels `y`. A weight of 2 counts a row twice."""
        with self._fitting() as budget, check_input(self, X, y, sample_weight, budget) as data:
            factors = self._weigh_classes(data.class_counts)
            if self.max_granules is not None and self.max_granules < len(factors):
                raise InvalidParameterError(
                    f"max_granules is {self.max_granules}, but must be at least "
                    f"the number of classes, {len(factors)}."
                )
            rows = data.with_settings(ChunkSettings(self.C, self.classes_, factors))
            goal, rng = Classes(len(factors)), generator(self.random_state)
            fit, exact = self._solve(goal, rows, rng, budget)
            if exact:
                job = budget.part(Options.EXACT_SHARE, 1.0)
                calibration, status = calibrate_exact(*exact, factors, rng, job)
            else:
                kernel = None if isinstance(fit.model, LearnedModel) else fit.model.kernel
                refit = partial(self._fit_granular, goal, kernel, rng, budget.within(1.0, 1.0))
                job, status = budget.untimed(), fit.status
                calibration = calibrate_granular(fit, rows, factors, rng, job, refit)
        self._keep_calibration(calibration)
        self._keep_rounds(fit.history, status)
        return self

    @lazily
    def predict_proba(self, X: Data) -> Floats:
        """The probability of each class.

        A row's likeliest is the one that `predict` gives, unless `class_weight` moves that.
        """
        return self._probabilities(X)


class APGSVR(KernelRegressor, _Granular):
    """The granular SVM for regression: a kernel model over a few centres, fitted to all rows.

    Its time grows in proportion to the rows. Its centres move to where they serve best, and with
    `gamma="learn"` it learns its kernel too. By default it solves the exact SVM instead where that
    is quick, or where no small model would do.

    `fit` also takes a Dask array or DataFrame, whose rows then stay where they are. It uses the
    active `distributed.Client`, or Dask's local scheduler, and the granular solver.

    Parameters
    ----------
    C : float, default=1.0
        The price of an error. Smaller values regularise more.
    epsilon : float, default=0.1
        Errors up to this size cost nothing. With `gamma="learn"`, it is in units of the
        targets' spread, so they need no scaling.
    kernel : {"rbf", "linear"}, default="rbf"
    gamma : {"scale", "auto", "learn"} or float, default="scale"
        The kernel's coefficient. "scale" is 1 / (n_features * X.var()) and "auto" is
        1 / n_features. "learn" learns a linear map of the columns and a width for each centre, as
        far as held-out rows show that each pays. X then needs no scaling. Of sparse rows it uses
        the 1,024 most frequent columns.
    solver : {"auto", "exact", "granular"}, default="auto"
        "auto" decides before training, by a small pilot fit. It is "granular" with `max_granules`,
        with `gamma="learn"` and on Dask.
    max_granules : int, optional
        The most centres in the model. The default is 4,096, and the limit 8,192. The loop stops
        sooner if more do not pay.
    random_state : int or RandomState, optional
        Draws the samples and seeds the clustering.
    max_time : float, optional
        Seconds after which `fit` returns the best model so far, with a `ConvergenceWarning`.
    n_jobs : int, optional
        The number of threads. None and -1 mean all cores. It never changes the result.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    centers_ : ndarray or sparse matrix of shape (n_centers, n_features)
        The points that the model is built on. From the exact solver, the support vectors.
    dual_coef_, intercept_ : ndarray
        The coefficients on the centres, in one row, and the constant.
    components_ : sparse matrix of shape (n_components, n_features)
    gammas_ : ndarray of shape (n_centers,)
        Only with `gamma="learn"`. The kernel of the centre c with the gamma g is
        exp(−g ‖components_ @ (x − c)‖²).
    coef_ : ndarray or sparse matrix
        For the linear kernel, the weights of the columns for each output.
    history_ : list of dict
        For each round: its "stage", the "granules" after it, how many were "split", the
        "rows" that it trained on, its "seconds" and, for `apg_rs.plot`, its "model". The stage
        is "exemplars", "split", "all rows" or "exact".

    Examples
    --------
    >>> import numpy as np
    >>> from apg_rs import APGSVR
    >>> X = np.linspace(0, 6, 20_000)[:, None]
    >>> model = APGSVR(epsilon=0.01, max_granules=20, random_state=0).fit(X, np.sin(X[:, 0]))
    >>> model.predict([[np.pi / 2]]).round(1)
    array([1.])
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        solver: str = "auto",
        max_granules: int | None = None,
        max_time: float | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows of `X` and their targets `y`. A weight of 2 counts a row twice."""
        with self._fitting() as budget, check_input(self, X, y, sample_weight, budget) as data:
            rows = data.with_settings(ChunkSettings(self.C, None, np.ones(1), self.epsilon))
            fit, _ = self._solve(Values(self.epsilon), rows, generator(self.random_state), budget)
            if isinstance(fit.model, KernelModel):
                check_scale(rows, fit.model.kernel)
        self._keep_rounds(fit.history, fit.status)
        return self
