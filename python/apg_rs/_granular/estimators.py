"""`APGSVC` and `APGSVR`."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin

from apg_rs._base.budget import TimeBudget
from apg_rs._base.calibration import Calibration, are_even, own_pairs
from apg_rs._base.estimator import KernelEstimator
from apg_rs._base.inputs import weigh_classes
from apg_rs._base.kernels import GRANULAR_KERNELS
from apg_rs._base.parameters import POSITIVE, InvalidParameterError, generator, one_of
from apg_rs._base.resources import job
from apg_rs._base.status import Status
from apg_rs._base.types import Data, Floats, Labels, Seed
from apg_rs._dask.intake import take_in
from apg_rs._dask.methods import LazyScore, lazily
from apg_rs._granular.doubling import Doubling, Outcome
from apg_rs._solvers.goals import Classes, Goal, Values
from apg_rs._solvers.held_out import FOLDS, calibrate
from apg_rs._solvers.rows import Backend, InMemory
from apg_rs._solvers.rows.chunks import Settings

#: Rows that calibrate a granular model. It has too few centres to overfit them.
_CALIBRATION_ROWS, _CALIBRATION_VALUES = 4096, 200_000
#: An exact model is calibrated by its support vectors and this many other rows,
_OTHER_ROWS = 1000
#: in as many folds as it takes to hold out this many of the support vectors.
_HELD_OUT_VECTORS = 64

_RULES = {"C": POSITIVE, "kernel": one_of(*GRANULAR_KERNELS)}


class _Granular(KernelEstimator):
    C: float
    gamma: float | str
    max_granules: int | None
    random_state: Seed

    def _refine(
        self, goal: Goal, rows: Backend, rng: np.random.Generator, time: TimeBudget
    ) -> Outcome:
        kind = GRANULAR_KERNELS[str(self.kernel)]
        gamma = self.gamma if "gamma" in kind.parameters else 0.0
        gamma = rows.moments().gamma(gamma) if isinstance(gamma, str) else float(gamma)
        return Doubling(goal, kind(gamma), rows, self.max_granules, rng, time).run()

    def _keep(self, outcome: Outcome) -> None:
        self.centers_ = outcome.model.vectors
        self.dual_coef_ = outcome.model.coefficients
        self.intercept_ = outcome.model.intercepts
        self.history_ = outcome.history
        self._model = outcome.model
        outcome.status.warn()


class APGSVC(LazyScore, ClassifierMixin, _Granular):
    """The granular SVM: a kernel classifier over a few centres, fitted to all rows.

    Its time grows in proportion to the rows. Where the exact SVM is the cheaper way to the same
    accuracy, on small data or with a narrow kernel, it hands over to that.

    `fit` also takes a Dask array or DataFrame, whose rows then stay where they are. It uses the
    active `distributed.Client`, or Dask's local scheduler, and never hands over.

    Parameters
    ----------
    C : float, default=1.0
        The price of an error. Smaller values regularise more.
    kernel : {"rbf", "linear"}, default="rbf"
    gamma : {"scale", "auto"} or float, default="scale"
        The kernel's coefficient. "scale" is 1 / (n_features * X.var()) and "auto" is
        1 / n_features.
    max_granules : int, optional
        The most centres in the model. Giving it rules out the hand-over. The loop stops
        sooner if more do not pay, and at 8,192 in any case.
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
    classes_ : ndarray of shape (n_classes,)
    centers_ : ndarray or sparse matrix of shape (n_centers, n_features)
        The points that the model is built on. After a hand-over, the support vectors.
    dual_coef_, intercept_ : ndarray
        A row of coefficients on the centres, and a constant, for each output. There is one
        for each pair of up to ten classes, and for each of more. After a hand-over both are
        as in `SVC`.
    coef_ : ndarray or sparse matrix
        For the linear kernel, the weights of the columns for each output.
    history_ : list of dict
        For each round: its "stage", the "granules" after it, how many were "split", the
        "rows" that it trained on, its "seconds" and, for `apg_rs.plot`, its "model". The stage
        is "exemplars", "split", "all rows" or, for the hand-over, "exact".

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from apg_rs import APGSVC
    >>> X, y = make_moons(20_000, noise=0.25, random_state=0)
    >>> model = APGSVC(max_granules=100, random_state=0).fit(X, y)
    >>> len(model.centers_), round(model.score(X, y), 2)
    (100, 0.94)
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        class_weight: dict[Any, float] | str | None = None,
        max_granules: int | None = None,
        max_time: float | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.class_weight = class_weight
        self.max_granules = max_granules
        self.max_time = max_time
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows of `X` and their labels `y`. A weight of 2 counts a row twice."""
        with self._fitting(**_RULES) as time, take_in(self, X, y, sample_weight, time) as data:
            classes, counts, totals = data.class_counts
            assert classes is not None
            self.classes_, count = classes, len(classes)
            if self.max_granules is not None and self.max_granules < count:
                raise InvalidParameterError(
                    f"max_granules is {self.max_granules}, but must be at least "
                    f"the number of classes, {count}."
                )
            factors = weigh_classes(self.class_weight, classes, counts, totals)
            rows = data.with_settings(Settings(self.C, classes, factors))
            rng = generator(self.random_state)
            outcome = self._refine(Classes(count), rows, rng, time)
            calibration, status = _calibrate(outcome, rows, factors, rng, time)
            self._calibration = replace(calibration, agrees=are_even(factors))
        self._keep(outcome._replace(status=status))
        return self

    @lazily
    def decision_function(self, X: Data) -> Floats:
        """With two classes each row's score for `classes_[1]`, and with more a column for each."""
        values = self._evaluate(X)
        return values[:, 0] if len(self.classes_) == 2 else np.asarray(self._model.scores(values))

    @lazily
    def predict(self, X: Data) -> Labels:
        """Each row's class: the one with the largest score."""
        rows = self._check_input(X)
        labels: Labels = self.classes_[
            self._model.classify(rows, job(self.n_jobs), break_ties=True)
        ]
        return labels

    @lazily
    def predict_proba(self, X: Data) -> Floats:
        """The probability of each class.

        A row's likeliest is the one that `predict` gives, unless `class_weight` moves that.
        """
        values = self._evaluate(X)
        return self._calibration.probabilities(self._model, values, break_ties=True)


def _calibrate(
    outcome: Outcome, rows: Backend, factors: Floats, rng: np.random.Generator, time: TimeBudget
) -> tuple[Calibration, Status]:
    """`factors` are the classes' weights, which move the boundary but not the probabilities."""
    count = rows.classes
    if outcome.exact is None:
        model, pairs = outcome.model, bool(outcome.model.paired_classes)
        size = min(_CALIBRATION_ROWS, _CALIBRATION_VALUES // len(model.intercepts))
        sample, counts = rows.sampler(rng)(max(size, 4 * count))
        codes, values = sample.codes, sample.evaluate(model, time.untimed())
        values = own_pairs(values, codes, count) if pairs else values
        weights = counts * sample.bounds / factors[codes]
        return Calibration.fit(values, codes, weights, count, pairs=pairs), outcome.status

    # The support vectors alone give the same model, and the other rows only need to be represented.
    problem, solution = outcome.exact
    support = solution.multipliers.support
    is_other = problem.bounds > 0
    is_other[support] = False
    others = np.flatnonzero(is_other)
    drawn = rng.choice(others, min(len(others), _OTHER_ROWS), replace=False)
    chosen = np.concatenate([support, drawn])
    counts = np.repeat([1.0, len(others) / max(len(drawn), 1)], [len(support), len(drawn)])
    subset = InMemory(problem.X, problem.task, problem.bounds).take(chosen)
    problem = replace(problem, X=subset.X, task=subset.task, bounds=subset.bounds)
    solution = solution._replace(
        multipliers=solution.multipliers._replace(support=np.arange(len(support)))
    )
    folds = min(FOLDS, math.ceil(FOLDS * _HELD_OUT_VECTORS / max(len(support), 1)))
    weights = counts * subset.bounds / factors[subset.codes]
    return calibrate(problem, solution, weights, rng, time.parts(0.8, 1.0, folds))


class APGSVR(LazyScore, RegressorMixin, _Granular):
    """The granular SVM for regression: a kernel model over a few centres, fitted to all rows.

    Its time grows in proportion to the rows. Where the exact SVM is the cheaper way to the same
    accuracy, on small data or with a narrow kernel, it hands over to that.

    `fit` also takes a Dask array or DataFrame, whose rows then stay where they are. It uses the
    active `distributed.Client`, or Dask's local scheduler, and never hands over.

    Parameters
    ----------
    C : float, default=1.0
        The price of an error. Smaller values regularise more.
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    kernel : {"rbf", "linear"}, default="rbf"
    gamma : {"scale", "auto"} or float, default="scale"
        The kernel's coefficient. "scale" is 1 / (n_features * X.var()) and "auto" is
        1 / n_features.
    max_granules : int, optional
        The most centres in the model. Giving it rules out the hand-over. The loop stops
        sooner if more do not pay, and at 8,192 in any case.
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
        The points that the model is built on. After a hand-over, the support vectors.
    dual_coef_, intercept_ : ndarray
        A row of coefficients on the centres, and a constant, for each output. There is one
        for each pair of up to ten classes, and for each of more. After a hand-over both are
        as in `SVC`.
    coef_ : ndarray or sparse matrix
        For the linear kernel, the weights of the columns for each output.
    history_ : list of dict
        For each round: its "stage", the "granules" after it, how many were "split", the
        "rows" that it trained on, its "seconds" and, for `apg_rs.plot`, its "model". The stage
        is "exemplars", "split", "all rows" or, for the hand-over, "exact".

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
        max_granules: int | None = None,
        max_time: float | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.kernel = kernel
        self.gamma = gamma
        self.max_granules = max_granules
        self.max_time = max_time
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows of `X` and their targets `y`. A weight of 2 counts a row twice."""
        with self._fitting(**_RULES) as time, take_in(self, X, y, sample_weight, time) as data:
            rows = data.with_settings(Settings(self.C, None, np.ones(1), self.epsilon))
            outcome = self._refine(Values(self.epsilon), rows, generator(self.random_state), time)
        self._keep(outcome)
        return self

    @lazily
    def predict(self, X: Data) -> Floats:
        """Each row's value."""
        return self._evaluate(X)[:, 0]
