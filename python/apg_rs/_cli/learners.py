"""From the flags to an estimator, and to the search for its C and gamma."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names
from sklearn.utils.validation import has_fit_parameter

import apg_rs
from apg_rs._base.kernels import GRANULAR_KERNELS
from apg_rs._base.parameters import check_parameters
from apg_rs._cli.options import UNSUPERVISED, Grid, Learner, ModelName, TaskName
from apg_rs._cli.terminal import shows_progress
from apg_rs._io import format_of
from apg_rs._table_model.dataset import Dataset
from apg_rs._table_model.fitting import adjusted
from apg_rs._tables.files import LibsvmText
from apg_rs._tables.targets import ValueTarget

#: Up to here the exact solver takes seconds, and `APGSVC` would mostly choose it too.
_EXACT_ROWS = 50_000
_OUTLIER_SHARE, _RESTARTS = 0.05, 4
#: With half of the rows as vectors, the decision values follow the density. With few, they are
#: alike throughout the region, and a clump of outliers can hold itself inside.
_OUTLIER_NU = 0.5
#: The flags that the auto model has no use for, by the names of their parameters.
_OTHER_MODELS_FLAGS = {
    "neighbors": "--neighbors",
    "alpha": "--alpha",
    "granule_size": "--granule-size",
    "max_granules": "--max-granules",
    "kernel": "--kernel",
    "cost": "-C",
    "gamma": "--gamma",
    "degree": "--degree",
    "coef0": "--coef0",
    "epsilon": "--epsilon",
    "scheduler": "--scheduler",
}
#: The classifier and the regressor.
_ESTIMATORS = {
    ModelName.auto: ("AutoKernelClassifier", "AutoKernelRegressor"),
    ModelName.granular: ("APGSVC", "APGSVR"),
    ModelName.exact: ("SVC", "SVR"),
    ModelName.local: ("LocalSVC", "LocalSVR"),
    ModelName.knn: ("KNeighborsClassifier", "KNeighborsRegressor"),
}


def why_not_auto(flags: dict[str, Any], data_format: str, *, is_tuned: bool) -> str | None:
    """The flag, input or output for which the default is another model than the auto one."""
    if flags["model"] or flags["task"] in UNSUPERVISED:
        return None
    export = format_of(flags["out"]) if flags["out"] else "apg"
    reasons = {"apg tune": is_tuned}
    reasons |= {flag: flags.get(name) is not None for name, flag in _OTHER_MODELS_FLAGS.items()}
    reasons |= {"--no-scale": flags["no_scale"], f"the export as .{export}": export != "apg"}
    reasons |= {"LIBSVM's text": data_format == LibsvmText.format}
    return next((reason for reason, holds in reasons.items() if holds), None)


def choose_estimator(learner: Learner, data: Dataset, reason: str | None, *, is_tuned: bool) -> Any:
    """An unfitted estimator. A flag that it has no use for is an error.

    `reason` is from `why_not_auto`.
    """
    estimator, title = _plain_estimator(learner, data, reason)
    if data.weight_unit is not None and not has_fit_parameter(estimator, "sample_weight"):
        raise ValueError(f"--weights does not apply to {title}.")
    if learner.outlier_share is not None and learner.task != TaskName.outliers:
        raise ValueError(f"--outlier-share does not apply to {title}.")
    unit = data.target.scale if isinstance(data.target, ValueTarget) else 1.0
    flags = {
        "--kernel": ("kernel", learner.kernel and learner.kernel.value),
        "-C": ("C", learner.cost),
        "--alpha": ("alpha", learner.alpha),
        "--gamma": ("gamma", _gamma(learner.gamma)),
        "--degree": ("degree", learner.degree),
        "--coef0": ("coef0", learner.coef0),
        "--epsilon": ("epsilon", learner.epsilon and learner.epsilon / unit),
        "--neighbors": ("n_neighbors", learner.neighbors),
        "--clusters": ("n_clusters", learner.clusters),
        "--balanced": ("class_weight", "balanced" if learner.balanced else None),
        "--granule-size": ("granule_size", learner.granule_size),
        "--max-granules": ("max_granules", learner.max_granules),
        "--max-time": ("max_time", learner.max_time),
    }
    if is_tuned and "max_time" not in estimator.get_params():
        # It still bounds the search.
        del flags["--max-time"]
    for flag, (parameter, value) in flags.items():
        if value is None:
            continue
        if parameter not in estimator.get_params():
            raise ValueError(f"{flag} does not apply to {title}.")
        estimator.set_params(**{parameter: value})
    check_parameters(estimator)
    return adjusted(
        estimator, n_jobs=learner.threads, random_state=learner.seed, verbose=shows_progress()
    )


def _plain_estimator(learner: Learner, data: Dataset, reason: str | None) -> tuple[Any, str]:
    """The estimator before the flags are set, and what a message calls it."""
    if learner.task in UNSUPERVISED:
        if learner.model:
            raise ValueError(f"--model does not apply to {learner.task}.")
        if learner.task == TaskName.outliers:
            if learner.kernel in ("linear", "poly", "sigmoid"):
                raise ValueError(f"The {learner.kernel} kernel cannot tell which rows are far out.")
            return apg_rs.OneClassSVM(nu=_OUTLIER_NU), "outliers"
        if (learner.clusters or 0) > len(data):
            raise ValueError(f"Set --clusters to at most the {len(data):,} rows.")
        if learner.clusters:
            return apg_rs.KMeans(n_init=_RESTARTS), "k-means"
        return apg_rs.AffinityPropagation(), "clusters without --clusters"
    name = learner.model or (_other_model(learner, len(data)) if reason else ModelName.auto)
    is_regression = isinstance(data.target, ValueTarget)
    title = f"the {name} model for {'regression' if is_regression else 'classification'}"
    if name is not ModelName.ridge:
        return getattr(apg_rs, _ESTIMATORS[name][is_regression])(), title
    if is_regression:
        return apg_rs.KernelRidge(kernel="rbf", gamma="scale"), title
    raise ValueError(
        "The ridge model predicts numbers, and the target has classes. Choose another --model "
        "or, if they are quantities, --task regression."
    )


def outlier_share(learner: Learner) -> float | None:
    if learner.task != TaskName.outliers:
        return None
    share = _OUTLIER_SHARE if learner.outlier_share is None else learner.outlier_share
    if not 0 < share < 1:
        raise ValueError("--outlier-share must be above 0 and below 1.")
    return share


def _gamma(text: str | None) -> float | str | None:
    try:
        return text if text in (None, "learn") else float(str(text))
    except ValueError:
        raise ValueError(f"--gamma takes a number or 'learn', and not {text!r}.") from None


def for_cluster(learner: Learner) -> Learner:
    """The other models need all rows in one place."""
    name = learner.model or _other_model(learner, _EXACT_ROWS + 1)
    if name not in (ModelName.granular, ModelName.local):
        kernels = " or ".join(GRANULAR_KERNELS)
        raise ValueError(
            f"--scheduler fits only the granular model, with the {kernels} kernel, "
            "or the local one."
        )
    return replace(learner, model=name)


def _other_model(learner: Learner, rows: int) -> ModelName:
    """The default where it cannot be the auto model."""
    if learner.neighbors:
        return ModelName.knn
    if learner.alpha is not None:
        return ModelName.ridge
    if learner.granule_size:
        return ModelName.local
    if learner.kernel and learner.kernel.value not in GRANULAR_KERNELS:
        return ModelName.exact
    needs_granules = learner.max_granules or learner.max_time or learner.gamma == "learn"
    return ModelName.granular if needs_granules or rows > _EXACT_ROWS else ModelName.exact


def search(estimator: Any, grid: Grid, seed: int, seconds: float | None) -> apg_rs.KernelSearchCV:
    own = estimator.get_params()
    for flag, name, given in [("-C", "C", grid.costs), ("--alpha", "alpha", grid.alphas)]:
        if given and name not in own:
            raise ValueError(
                f"{flag} does not apply to this model. Ridge has --alpha, and the SVMs -C."
            )
    if grid.scoring and grid.scoring not in get_scorer_names():
        raise ValueError(f"--scoring must be one of {', '.join(get_scorer_names())}.")
    default = "balanced_accuracy" if getattr(estimator, "class_weight", None) else None
    return apg_rs.KernelSearchCV(
        estimator,
        Cs=_numbers("-C", grid.costs),
        alphas=_numbers("--alpha", grid.alphas),
        gammas=_numbers("--gamma", grid.gammas),
        cv=grid.folds,
        scoring=grid.scoring or default,
        max_time=seconds,
        random_state=seed,
        verbose=shows_progress(),
    )


def edges_of(found: apg_rs.KernelSearchCV) -> Iterator[str]:
    """A notice for each best value that a wider grid might improve on."""
    for key, best in found.best_params_.items():
        tried = np.unique(found.cv_results_[f"param_{key}"])
        if len(tried) > 2 and best in (tried[0], tried[-1]):
            yield f"The best {key.rpartition('__')[2]}, {best:.4g}, is at the edge of those tried."


def _numbers(flag: str, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(word) for word in text.split(",")]
    except ValueError:
        raise ValueError(f"{flag} takes numbers with commas between, and not {text!r}.") from None
