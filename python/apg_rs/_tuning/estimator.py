"""`KernelSearchCV`."""

import itertools
import re
import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from apg_rs._base.budget import TimeBudget, progress_bar
from apg_rs._base.estimator import Estimator, export_of
from apg_rs._base.inputs import check_sample_weight, check_targets, check_training_rows
from apg_rs._base.kernels import Precomputed, Rbf, kind_of
from apg_rs._base.moments import Moments
from apg_rs._base.parameters import BOOLEAN, NONE, POSITIVE, InvalidParameterError, Rule, generator
from apg_rs._base.pipelines import first_steps, last_step
from apg_rs._base.record import require
from apg_rs._base.types import Data, Labels, Rows, Seed
from apg_rs._exact.classifiers import SVC
from apg_rs._kernel_machine.base import KernelEstimator
from apg_rs._ridge.estimator import KernelRidge
from apg_rs._tuning.folds import split
from apg_rs._tuning.halving import Halving
from apg_rs._tuning.options import Options


def _is_grid(values: Any) -> bool:
    is_sequence = isinstance(values, list | tuple | range) or np.ndim(values) == 1
    return is_sequence and len(values) > 0 and all(map(POSITIVE.accepts, values))


def _check_tunable(estimator: Any) -> None:
    names = estimator.get_params() if isinstance(estimator, BaseEstimator) else {}
    is_tunable = {"C", "gamma"} <= names.keys() or isinstance(estimator, KernelRidge)
    if not is_tunable or kind_of(names.get("kernel")) is Precomputed:
        raise InvalidParameterError(
            "The 'estimator' parameter of KernelSearchCV must be an SVM with C, gamma and a "
            "built-in kernel, or a KernelRidge with one, or a plain Pipeline whose last step is "
            f"either. Got {estimator!r} instead. Put any other wrapper around the search."
        )
    if isinstance(estimator, Estimator):
        estimator._check_parameters()


_GRID = NONE.otherwise(Rule("a sequence of finite numbers above 0", _is_grid))


def _needs_probabilities(scoring: Any) -> bool:
    """A scorer of the user's own may."""
    is_named = isinstance(scoring, str | None)
    return not is_named or bool(re.search("log_loss|brier|_ov[or]", scoring or ""))


def _has_rare_class(estimator: Any, y: Labels, folds: int) -> bool:
    """Whether a class has too few rows for every fold to train on it and to score it."""
    rarest = np.unique(y, return_counts=True)[1].min()
    return bool(is_classifier(estimator) and rarest < max(folds, 2))


def _best_has(method: str) -> Callable[["KernelSearchCV"], bool]:
    def check(search: "KernelSearchCV") -> bool:
        if not search.refit:
            raise AttributeError(f"{method} is not available when refit=False")
        return bool(getattr(vars(search).get("best_estimator_", search._estimator), method))

    return check


class KernelSearchCV(MetaEstimatorMixin, Estimator):
    """Choose an SVM's C and gamma by cross-validation, with successive halving and warm starts.

    All candidates are tried on samples of the rows. The best quarter go on to four times as many,
    until the last few are cross-validated on all. The leader's neighbours in the grid then join
    them, until none is better. On small data, every candidate gets all rows.

    Parameters
    ----------
    estimator : estimator, optional
        An SVM with C and gamma, exact, local or granular, or a `KernelRidge`. Its other parameters
        are kept. The default is `SVC()`. It may end a `Pipeline`, whose other steps are then fitted
        once for each fold, and whose names for the parameters are used.
    Cs : sequence of float, optional
        The default is the seven powers of 4 from 0.25 to 1024.
    alphas : sequence of float, optional
        For `KernelRidge`, in place of `Cs`. The default is the seven powers of 4 from 1/1024 to 4.
    gammas : sequence of float, optional
        The default is "scale" times the seven powers of 4 from 1/64 to 64. The linear and
        Tanimoto kernels have none, and `gamma="learn"` is kept.
    cv : int, splitter or iterable, default=5
        As in `GridSearchCV`. An int makes that many folds, stratified and not shuffled, in which
        the copies of a row stay together.
    scoring : str or callable, optional
        One of scikit-learn's scorers. The default is accuracy, or R² for regression.
    refit : bool, default=True
        Fit the best candidate to all rows, and predict with it.
    max_time : float, optional
        The seconds for the search, without the refit. To keep to them, rungs use fewer folds and
        fits are cut short, so the result depends on the machine.
    random_state : int or RandomState, optional
        Draws the samples.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    best_params_ : dict
    best_score_ : float
        The best candidate's mean score over the folds.
    best_estimator_ : estimator
        With `refit`, the same model as a fresh fit with `best_params_`.
    best_index_ : int
        Its index in `cv_results_`.
    cv_results_ : dict of arrays
        For each candidate: "params", "rank_test_score", "param_C" and the like; the last
        rung that it reached, "iter"; and there its training rows, "n_resources", its
        "mean_test_score" and its "std_test_score". Only scores of one rung are comparable. A
        candidate that `max_time` left untried has NaN.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from apg_rs import SVC, KernelSearchCV
    >>> X, y = make_circles(300, noise=0.05, random_state=0)
    >>> search = KernelSearchCV(SVC(), Cs=[0.01, 10], gammas=[0.001, 1]).fit(X, y)
    >>> search.best_params_, search.score(X, y)
    ({'C': 10.0, 'gamma': 1.0}, 0.97)
    """

    _fitted_attribute = "best_params_"
    _optional_attributes = ("best_estimator_",)
    _parameter_rules: ClassVar = {"Cs": _GRID, "alphas": _GRID, "gammas": _GRID, "refit": BOOLEAN}

    def __init__(
        self,
        estimator: Any = None,
        *,
        Cs: ArrayLike | None = None,
        alphas: ArrayLike | None = None,
        gammas: ArrayLike | None = None,
        cv: Any = 5,
        scoring: str | Callable[..., float] | None = None,
        refit: bool = True,
        max_time: float | None = None,
        random_state: Seed = None,
        verbose: int = False,
    ) -> None:
        self._set_parameters(locals())

    @property
    def _estimator(self) -> Any:
        return SVC() if self.estimator is None else self.estimator

    @property
    def _svm(self) -> Any:
        """What is tuned: the estimator, or a pipeline's last step."""
        return last_step(self._estimator) if type(self._estimator) is Pipeline else self._estimator

    def __sklearn_tags__(self) -> Tags:
        tags = replace(get_tags(self._svm), input_tags=get_tags(self._estimator).input_tags)
        return deepcopy(tags)

    def get_metadata_routing(self) -> Any:
        """`fit` asks for `groups` if `cv` does, and for weights if `estimator` does."""
        routing = super().get_metadata_routing()
        for name, user, method in [
            ("groups", self.cv, "split"),
            ("sample_weight", self._svm, "fit"),
        ]:
            is_wanted = get_routing_for_object(user).consumes(method, [name])
            if routing.fit.requests[name] is None and (is_wanted or name == "groups"):
                routing.fit.add_request(param=name, alias=bool(is_wanted))
        return routing

    def fit(
        self,
        X: Data,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Search. `sample_weight` counts in fitting and in scoring, and `groups` goes to `cv`."""
        self._start_fit()
        _check_tunable(self._svm)
        estimator, front = clone(self._svm), first_steps(self._estimator)
        is_ridge = isinstance(estimator, KernelRidge)
        last = X if front is None else (front := clone(front)).fit_transform(X, y)
        rows, y = check_training_rows(self, last, y, multi_output=is_ridge, y_numeric=is_ridge)
        if front is not None:
            validate_data(self, X, skip_check_array=True)
        y = y if is_classifier(estimator) or is_ridge else check_targets(y)
        weights = None if sample_weight is None else check_sample_weight(sample_weight, len(y))
        folds = split(self.cv, estimator, X, rows, y, weights, groups)
        if estimator.get_params().get("probability") and not _needs_probabilities(self.scoring):
            estimator.set_params(probability=False)
        scorer, rng = check_scoring(estimator, self.scoring), generator(self.random_state)
        given_rows = rows if front is None else X
        search = Halving(
            estimator, front, self._candidates(rows), given_rows, y, weights, scorer, rng
        )
        with progress_bar(type(self).__name__, self.verbose) as on_progress:
            results = search.run(folds, TimeBudget(1, self.max_time, on_progress))
        best = int(results["rank_test_score"].argmin())
        if np.isnan(results["mean_test_score"][best]):
            if not _has_rare_class(estimator, y, len(folds)):
                raise ValueError("Every candidate's score is NaN: the folds may have too few rows.")
            warnings.warn(
                "Every candidate's score is NaN, because a class has too few rows. The first "
                "candidate, which is the smoothest, is taken.",
                stacklevel=2,
            )
        if self.refit:
            winner = clone(self._svm).set_params(**results["params"][best])
            self.best_estimator_ = winner.fit(last, y, sample_weight=weights)
        if isinstance(self.estimator, Pipeline):
            results = self._as_pipeline(front, results)
        self.cv_results_, self.best_index_ = results, best
        self.best_score_ = float(results["mean_test_score"][best])
        self.best_params_ = results["params"][best]
        return self

    def _as_pipeline(self, front: Any, results: dict[str, Any]) -> dict[str, Any]:
        """Put the best estimator behind the fitted steps, and its name before its parameters."""
        name = self.estimator.steps[-1][0]
        if self.refit:
            steps = [*(front.steps if front else ()), (name, self.best_estimator_)]
            self.best_estimator_ = clone(self.estimator).set_params(steps=steps)
        renamed = {
            key.replace("param_", f"param_{name}__"): values for key, values in results.items()
        }
        candidates = [
            {f"{name}__{key}": value for key, value in params.items()}
            for params in results["params"]
        ]
        return renamed | {"params": candidates}

    def _candidates(self, rows: Rows) -> list[dict[str, float]]:
        """The smoothest come first, and win ties."""
        is_ridge = isinstance(self._svm, KernelRidge)
        grids = [("Cs", self.Cs), ("alphas", self.alphas)]
        (wanted, given), (other, unused) = reversed(grids) if is_ridge else grids
        if unused is not None:
            name = type(self._svm).__name__
            raise InvalidParameterError(f"{name} is tuned over {wanted}, and not over {other}.")
        parameter, default = ("alpha", Options.ALPHAS) if is_ridge else ("C", Options.CS)
        axes: dict[str, Any] = {parameter: default if given is None else given}
        choice = self._svm.get_params().get("kernel")
        kind = kind_of(choice) or Rbf
        has_gamma = "gamma" in kind.parameters and choice not in ("cosine", "additive_chi2")
        if has_gamma and not (self._svm.gamma == "learn" and self.gammas is None):
            axes["gamma"] = self.gammas
            if self.gammas is None:
                axes["gamma"] = Options.GAMMA_FACTORS * kind.resolve_gamma(
                    "scale", partial(Moments.of, rows)
                )
        values = [np.unique(np.asarray(axis, np.float64)).tolist() for axis in axes.values()]
        values[0].sort(reverse=is_ridge)
        return [
            dict(zip(axes, combination, strict=True)) for combination in itertools.product(*values)
        ]

    def _check_state(self) -> None:
        super()._check_state()
        require(isinstance(self.best_params_, dict), "the search has no result")
        require(isinstance(self.estimator, BaseEstimator | None), "the search has no estimator")
        if self.refit:
            best = last_step(self.best_estimator_)
            require(isinstance(best, KernelEstimator), "the search has no kernel model")
            check_is_fitted(best)

    def _export(self) -> Any:
        return export_of(self.best_estimator_) if self.refit else super()._export()

    @property
    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    @property
    def classes_(self) -> Labels:
        """The classes of `best_estimator_`."""
        return np.asarray(self._best.classes_)

    @available_if(_best_has("predict"))
    def predict(self, X: Data) -> Any:
        """The predictions of `best_estimator_`."""
        return self._best.predict(X)

    @available_if(_best_has("decision_function"))
    def decision_function(self, X: Data) -> Any:
        """The decision values of `best_estimator_`."""
        return self._best.decision_function(X)

    @available_if(_best_has("predict_proba"))
    def predict_proba(self, X: Data) -> Any:
        """The probabilities of `best_estimator_`."""
        return self._best.predict_proba(X)

    @available_if(_best_has("predict"))
    def score(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The score of `best_estimator_`, by `scoring`."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(check_scoring(self._best, self.scoring)(self._best, X, y, **weights))
