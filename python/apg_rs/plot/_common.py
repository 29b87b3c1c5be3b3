"""What the figures share: their canvas, and a model's rounds."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from apg_rs._base.inputs import check_rows, check_targets
from apg_rs._base.pipelines import best_of, first_steps, last_step
from apg_rs._base.task import Task
from apg_rs._base.types import Data
from apg_rs._kernel_machine.base import KernelEstimator
from apg_rs._numerics.training_set import TrainingSet

#: No figure looks at more rows than this.
_MAX_ROWS = 20_000
_MAX_NAME_LENGTH = 24
#: The style of a line to compare with.
GUIDE: dict[str, Any] = {"color": "0.5", "linewidth": 0.8}
#: Draws on its argument `figure`.
Panel = Callable[..., Any]


def canvas(figure: Any, width: float, height: float) -> Any:
    """`figure`, or else a new one of that many inches."""
    if figure is not None:
        return figure
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def new_axes(figure: Any, title: str, across: str, up: str) -> Any:
    """A user's text with dollar signs would otherwise be typeset as a formula."""
    axes = figure.add_subplot()
    axes.set_title(title, parse_math=False, fontsize=10)
    axes.set_xlabel(across, parse_math=False, fontsize=9)
    axes.set_ylabel(up, parse_math=False, fontsize=9)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def short(name: str, most: int = _MAX_NAME_LENGTH) -> str:
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= most else f"{name[: most - 1]}…"


def unwrapped(model: Any, X: Data = None) -> tuple[Any, Data]:
    """The fitted estimator that `model` is, ends in or has found, and `X` as it reaches that."""
    check_is_fitted(model)
    while isinstance(model := best_of(model), Pipeline):
        if X is not None and (front := first_steps(model)) is not None:
            X = front.transform(X)
        model = last_step(model)
    return model, X


def svm_of(model: Any, X: Data) -> tuple[Any, Data]:
    """The same, if it is an SVM that can be drawn."""
    svm, X = unwrapped(model, X)
    is_supervised = is_classifier(svm) or is_regressor(svm)
    if not (is_supervised and isinstance(svm, KernelEstimator)) or svm._model.kernel.is_precomputed:
        raise ValueError(
            "This figure needs an SVM for classification or regression with a built-in kernel, "
            f"and not {svm!r}."
        )
    return svm, X


def sample(svm: Any, X: Data, y: Any) -> TrainingSet:
    """Checked rows with their classes or targets, in a random order."""
    X, y = check_rows(svm, X, for_core=False), column_or_1d(y)
    check_consistent_length(X, y)
    if is_classifier(svm):
        is_known = np.isin(y, svm.classes_)
        if not is_known.all():
            raise ValueError(f"y has a label that the model lacks: {y[~is_known].tolist()[0]!r}.")
        order = np.argsort(svm.classes_)
        codes = order[np.searchsorted(svm.classes_, y, sorter=order)]
        task = Task(codes.astype(np.uint32), len(order))
    else:
        task = Task(targets=check_targets(y))
    chosen = np.random.default_rng(0).permutation(len(y))[:_MAX_ROWS]
    return TrainingSet(X, task, np.ones(len(y))).take(chosen)
