"""From the flags to an estimator, and to the search for its C and gamma."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names
from sklearn.utils.validation import has_fit_parameter

import apg_rs
from apg_rs._base.kernels import GRANULAR_KERNELS
from apg_rs._base.pipelines import adjusted
from apg_rs._cli.options import UNSUPERVISED, FitFlags, ModelName, TaskName, TuneFlags, flag_name
from apg_rs._cli.terminal import shows_progress
from apg_rs._io import format_of
from apg_rs._table_model.clusters import readable_count
from apg_rs._table_model.dataset import Dataset
from apg_rs._tables.encode.targets import ValueTarget
from apg_rs._tables.read.files import LibsvmText
from apg_rs._tables.read.parquet import Parquet

#: Up to here the exact solver takes seconds, and `APGSVC` would mostly choose it too.
_EXACT_ROWS = 50_000
#: The centres of an auto model that is to be exported.
_EXPORTED_GRANULES = 256
_OUTLIER_SHARE = 0.05
_KMEANS_RESTARTS = 4
#: With half of the rows as vectors, the decision values follow the density. With few, they are
#: alike throughout the region, and a clump of outliers can hold itself inside.
_OUTLIER_NU = 0.5
#: The flags that set an estimator's parameter, and that parameter.
_PARAMETERS = {
    "neighbors": "n_neighbors",
    "alpha": "alpha",
    "granule_size": "granule_size",
    "max_granules": "max_granules",
    "kernel": "kernel",
    "cost": "C",
    "gamma": "gamma",
    "degree": "degree",
    "coef0": "coef0",
    "epsilon": "epsilon",
    "clusters": "n_clusters",
    "balanced": "class_weight",
    "max_time": "max_time",
}
#: Those of them that choose another model than the auto one.
_OTHER_MODELS_FLAGS = [
    name for name in _PARAMETERS if name not in ("clusters", "balanced", "max_time", "max_granules")
]
#: The classifier and the regressor.
_ESTIMATORS = {
    ModelName.auto: ("AutoKernelClassifier", "AutoKernelRegressor"),
    ModelName.granular: ("APGSVC", "APGSVR"),
    ModelName.exact: ("SVC", "SVR"),
    ModelName.local: ("LocalSVC", "LocalSVR"),
    ModelName.knn: ("KNeighborsClassifier", "KNeighborsRegressor"),
}


def why_not_auto(flags: FitFlags, data_format: str) -> str | None:
    """The flag, input or output for which the default is another model than the auto one."""
    if flags.model or flags.task in UNSUPERVISED:
        return None
    export, given = format_of(flags.out) if flags.out else "apg", vars(flags)
    reasons = {"apg tune": isinstance(flags, TuneFlags)}
    reasons |= {flag_name(name): given[name] is not None for name in _OTHER_MODELS_FLAGS}
    reasons |= {"--no-scale": flags.no_scale, "the export as .libsvm": export == "libsvm"}
    reasons |= {"LIBSVM's text": data_format == LibsvmText.format}
    return next((reason for reason, holds in reasons.items() if holds), None)


def for_export(flags: FitFlags, data_format: str, notices: list[str]) -> FitFlags:
    """Only a small auto model has an ONNX graph."""
    is_default = not (flags.model or flags.task in UNSUPERVISED or why_not_auto(flags, data_format))
    is_exported = flags.out and format_of(flags.out) == "onnx"
    if flags.max_granules or not (is_exported and (is_default or flags.model == ModelName.auto)):
        return flags
    notices.append(
        f"For ONNX, the auto model is made small, with at most {_EXPORTED_GRANULES} centres. "
        "To change that, set `max_granules`."
    )
    return replace(flags, max_granules=_EXPORTED_GRANULES)


def choose_estimator(flags: FitFlags, data: Dataset, reason: str | None) -> Any:
    """An unfitted estimator. A flag that it has no use for is an error.

    `reason` is from `why_not_auto`.
    """
    estimator, title = _plain_estimator(flags, data, reason)
    if data.weight_unit is not None and not has_fit_parameter(estimator, "sample_weight"):
        raise ValueError(f"--weights does not apply to {title}.")
    if flags.outlier_share is not None and flags.task != TaskName.outliers:
        raise ValueError(f"--outlier-share does not apply to {title}.")
    unit = data.target.scale if isinstance(data.target, ValueTarget) else 1.0
    given = vars(flags) | {
        "kernel": flags.kernel and flags.kernel.value,
        "gamma": _gamma(flags.gamma),
        "epsilon": flags.epsilon and flags.epsilon / unit,
        "balanced": "balanced" if flags.balanced else None,
    }
    if isinstance(flags, TuneFlags) and "max_time" not in estimator.get_params():
        # It still bounds the search.
        given["max_time"] = None
    for name in (name for name in _PARAMETERS if given[name] is not None):
        if _PARAMETERS[name] not in estimator.get_params():
            raise ValueError(f"{flag_name(name)} does not apply to {title}.")
        estimator.set_params(**{_PARAMETERS[name]: given[name]})
    estimator._check_parameters()
    return adjusted(
        estimator, n_jobs=flags.threads, random_state=flags.seed, verbose=shows_progress()
    )


def _plain_estimator(flags: FitFlags, data: Dataset, reason: str | None) -> tuple[Any, str]:
    """The estimator before the flags are set, and what a message calls it."""
    if flags.task in UNSUPERVISED:
        if flags.model:
            raise ValueError(f"--model does not apply to {flags.task}.")
        if flags.task == TaskName.outliers:
            if flags.kernel in ("linear", "poly", "sigmoid"):
                raise ValueError(f"The {flags.kernel} kernel cannot tell which rows are far out.")
            return apg_rs.OneClassSVM(nu=_OUTLIER_NU), "outliers"
        if (flags.clusters or 0) > len(data):
            raise ValueError(f"Set --clusters to at most the {len(data):,} rows.")
        if flags.clusters:
            return apg_rs.KMeans(n_init=_KMEANS_RESTARTS), "k-means"
        count = readable_count(data.table.encoding.X, data.table.weights, flags.seed, flags.threads)
        return apg_rs.AffinityPropagation(n_clusters=count), "clusters without --clusters"
    name = flags.model or (_other_model(flags, len(data)) if reason else ModelName.auto)
    is_regression = isinstance(data.target, ValueTarget)
    title = f"the {name} model for {'regression' if is_regression else 'classification'}"
    if name != ModelName.ridge:
        return getattr(apg_rs, _ESTIMATORS[name][is_regression])(), title
    if is_regression:
        return apg_rs.KernelRidge(kernel="rbf", gamma="scale"), title
    raise ValueError(
        "The ridge model predicts numbers, and the target has classes. Choose another --model "
        "or, if they are quantities, --task regression."
    )


def outlier_share(flags: FitFlags) -> float | None:
    if flags.task != TaskName.outliers:
        return None
    share = _OUTLIER_SHARE if flags.outlier_share is None else flags.outlier_share
    if not 0 < share < 1:
        raise ValueError("--outlier-share must be above 0 and below 1.")
    return share


def _gamma(text: str | None) -> float | str | None:
    try:
        return text if text in (None, "learn") else float(str(text))
    except ValueError:
        raise ValueError(f"--gamma takes a number or 'learn', and not {text!r}.") from None


def for_cluster(flags: FitFlags) -> FitFlags:
    """The other models need all rows in one place."""
    reason = why_not_auto(flags, Parquet.format)
    name = flags.model or (_other_model(flags, _EXACT_ROWS + 1) if reason else ModelName.auto)
    if name not in (ModelName.auto, ModelName.granular, ModelName.local):
        kernels = " or ".join(GRANULAR_KERNELS)
        raise ValueError(
            f"--scheduler fits only the auto model, the granular one with the {kernels} kernel, "
            "or the local one."
        )
    return replace(flags, model=name)


def _other_model(flags: FitFlags, rows: int) -> ModelName:
    """The default where it cannot be the auto model."""
    if flags.neighbors:
        return ModelName.knn
    if flags.alpha is not None:
        return ModelName.ridge
    if flags.granule_size:
        return ModelName.local
    if flags.kernel and flags.kernel.value not in GRANULAR_KERNELS:
        return ModelName.exact
    needs_granules = flags.max_granules or flags.max_time or flags.gamma == "learn"
    return ModelName.granular if needs_granules or rows > _EXACT_ROWS else ModelName.exact


def search(estimator: Any, grid: TuneFlags, seconds: float | None) -> apg_rs.KernelSearchCV:
    parameters = estimator.get_params()
    for flag, name, given in [("-C", "C", grid.costs), ("--alpha", "alpha", grid.alphas)]:
        if given and name not in parameters:
            raise ValueError(
                f"{flag} does not apply to this model. Ridge has --alpha, and the SVMs -C."
            )
    if grid.scoring and grid.scoring not in get_scorer_names():
        raise ValueError(f"--scoring must be one of {', '.join(get_scorer_names())}.")
    default = "balanced_accuracy" if grid.balanced else None
    return apg_rs.KernelSearchCV(
        estimator,
        Cs=_numbers("-C", grid.costs),
        alphas=_numbers("--alpha", grid.alphas),
        gammas=_numbers("--gamma", grid.gammas),
        cv=grid.folds,
        scoring=grid.scoring or default,
        max_time=seconds,
        random_state=grid.seed,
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
