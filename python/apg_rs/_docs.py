"""Docstring passages that several estimators share."""

import re
import textwrap
from collections.abc import Callable
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)

_PASSAGES = {
    "C": """
        C : float, default=1.0
            The price of an error. Smaller values regularise more.""",
    "gamma": """
        gamma : {"scale", "auto"} or float, default="scale"
            The kernel's coefficient. "scale" is 1 / (n_features * X.var()) and "auto" is
            1 / n_features.""",
    "kernel": """
        kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
            A callable takes two sets of rows and returns the matrix of their kernel values.
        degree : int, default=3
            The degree of the "poly" kernel.
        $gamma
        coef0 : float, default=0.0
            The constant term of the "poly" and "sigmoid" kernels.""",
    "solver": """
        tol : float, default=1e-3
            The optimality gap at which the solver stops.
        shrinking : bool, default=True
            Accepted as in scikit-learn, and without effect: the solver always uses active sets.
        cache_size : float, default=200
            Megabytes for kernel values, where rows are wide. It never changes the result.
        max_iter : int, default=-1
            The most steps for each problem. -1 allows 20 million, or 1,000 a row if that is more.
        warm_start : bool, default=False
            Start from the last fit's solution, if that had as many rows, columns and classes.
        $running""",
    "running": """
        max_time : float, optional
            Seconds after which `fit` returns the best model so far, with a `ConvergenceWarning`.
        n_jobs : int, optional
            The number of threads. None and -1 mean all cores. It never changes the result.
        verbose : bool, default=False
            Show a progress bar on standard error.""",
    "class_weight": """
        class_weight : dict or "balanced", optional
            A factor on the weight of each class's rows. "balanced" evens the classes out.""",
    "classifier": """
        $class_weight
        probability : bool, default=False
            Enable `predict_proba`, by a five-fold cross-validation within `fit`.
        decision_function_shape : {"ovr", "ovo"}, default="ovr"
            Whether `decision_function` has a column for each class or for each pair of classes.
        break_ties : bool, default=False
            Give tied votes to the class with the most confidence, and not to the first.
        random_state : int or RandomState, optional
            Draws the folds for `probability`. Nothing else is random.""",
    "dask": """
        `fit` also takes a Dask array or DataFrame, whose rows then stay where they are. It uses the
        active `distributed.Client`, or Dask's local scheduler, and never hands over.""",
    "granular": """
        kernel : {"rbf", "linear"}, default="rbf"
        $gamma
        max_granules : int, optional
            The most centres in the model. Giving it rules out the hand-over. The loop stops
            sooner if more do not pay, and at 8,192 in any case.
        random_state : int or RandomState, optional
            Draws the samples and seeds the clustering.""",
    "granular_attributes": """
        centers_ : ndarray or sparse matrix of shape (n_centers, n_features)
            The points that the model is built on. After a hand-over, the support vectors.
        dual_coef_, intercept_ : ndarray
            A line of coefficients on the centres, and a constant, for each output. There is one
            for each pair of up to ten classes, and for each of more. After a hand-over both are
            as in `SVC`.
        coef_ : ndarray or sparse matrix
            For the linear kernel, the weights of the columns for each output.
        history_ : list of dict
            For each round: its "stage", the "granules" after it, how many were "split", the
            "rows" that it trained on, its "seconds" and, for `apg_rs.plot`, its "model". The stage
            is "exemplars", "split", "all rows" or, for the hand-over, "exact".""",
    "published": """
        Parameters
        ----------
        C : float, default=1000.0
            The price of an error on a centre. Every default is the paper's setting.
        gamma : float or {"scale", "auto"}, default=1.0
            The kernel is exp(−gamma · ‖x − y‖²).
        para : float, default=0.2
            Smaller values split a granule into more parts. Without effect on `GSVM`.
        delta : float, default=0.55
            A granule that is more mixed than this is split. Only `APG_SVM` uses it.
        n_granules : int, default=100
            The most granules at the start.
        by_class : bool, default=False
            Granulate each class apart, so that no granule is mixed.
        random_state : int or RandomState, optional
            Seeds the clustering.
        n_jobs : int, optional
            The number of threads. None and -1 mean all cores. It never changes the result.

        Attributes
        ----------
        classes_ : ndarray of shape (2,)
        centers_ : ndarray or sparse matrix of shape (n_centers, n_features)
            The final training set.
        dual_coef_, intercept_ : ndarray of shape (1, n_centers) and (1,)
            The final SVM. A centre that is no support vector has the coefficient 0.
        levels_ : list of Level
            For each SVM that was trained, its granules' members, radii, mixing degrees, distances
            and split factors.
        history_ : list of dict
            The rounds, as in `APGSVC`.""",
    "attributes": """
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
            The solver's steps, for each pair of classes if there are classes.""",
}


def _expand(text: str, passages: dict[str, str]) -> str:
    def passage(match: re.Match[str]) -> str:
        body = _expand(textwrap.dedent(passages[match[2]]).strip(), passages)
        return textwrap.indent(body, match[1])

    return re.sub(r"^( *)\$(\w+)$", passage, text, flags=re.MULTILINE)


def documenter(**own: str) -> Callable[[_Class], _Class]:
    """A decorator that fills in a docstring's `$name` lines, from these passages or `own`."""

    def fill(cls: _Class) -> _Class:
        cls.__doc__ = cls.__doc__ and _expand(cls.__doc__, _PASSAGES | own)
        return cls

    return fill


def documented(cls: _Class) -> _Class:
    """Fill in the `$name` lines of an estimator's docstring."""
    return documenter()(cls)
