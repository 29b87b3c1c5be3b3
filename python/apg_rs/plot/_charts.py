"""The history, the importances, the tuning grid and the confusion matrix."""

import re
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from numpy.typing import ArrayLike
from sklearn.metrics import confusion_matrix
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted

from apg_rs._base.inputs import input_names
from apg_rs._base.pipelines import last_step
from apg_rs._base.types import Data
from apg_rs._granular.history import GranularEstimator
from apg_rs.plot._common import canvas, new_axes, sample, short, svm_of, unwrapped

_MARKERS = {"exemplars": "o", "split": "^", "all rows": "s", "exact": "D"}
#: Past this many rows or columns, cells have no room for their figures, and then for their names.
_MAX_ANNOTATED = 12
_MAX_NAMED = 40
_MAX_BARS = 20
_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


def history(
    model: Any, X: Data | None = None, y: ArrayLike | None = None, *, figure: Any = None
) -> Any:
    """Draw the size of a granular model against the time spent, round by round.

    Parameters
    ----------
    model : estimator
        A fitted granular SVM, or a pipeline that ends in one.
    X, y : array-like, optional
        Rows on which to score each round, in a second panel. At most 20,000 are used.
    figure : Figure or SubFigure, optional

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from apg_rs import APGSVC, plot
    >>> X, y = make_moons(2000, noise=0.25, random_state=0)
    >>> figure = plot.history(APGSVC(max_granules=40, random_state=0).fit(X, y), X, y)
    >>> [axes.get_ylabel() for axes in figure.axes]
    ['centres', 'accuracy (%)']
    """
    svm, X = svm_of(model, X)
    if not isinstance(svm, GranularEstimator):
        raise ValueError(f"Only granular models have a history, and not {type(svm).__name__}.")
    if (X is None) != (y is None):
        raise ValueError("To score the rounds, pass both X and y.")
    series: dict[str, list[Any]] = {"centres": [entry["granules"] for entry in svm.history_]}
    if y is not None:
        rows, job = sample(svm, X, y), svm._job
        if None in (models := [entry.get("model") for entry in svm.history_]):
            raise ValueError("A model file holds only the last round's model. Leave out X and y.")
        if rows.task.targets is None:
            answers = (model.classify(rows.X, job, break_ties=True) for model in models)
            series["accuracy (%)"] = [100 * np.mean(answer == rows.codes) for answer in answers]
        else:
            errors = (model.evaluate(rows.X, job)[:, 0] - rows.task.targets for model in models)
            series["RMSE"] = [np.sqrt(np.mean(error**2)) for error in errors]
    seconds = np.cumsum([entry["seconds"] for entry in svm.history_])
    stages = np.array([entry["stage"] for entry in svm.history_])
    figure = canvas(figure, 4.8 * len(series), 3.6)
    panels = figure.subplots(1, len(series), squeeze=False)[0]
    for axes, (name, values) in zip(panels, series.items(), strict=True):
        axes.plot(seconds, values, color="0.7", zorder=1)
        for stage in dict.fromkeys(stages.tolist()):
            is_stage = stages == stage
            axes.scatter(
                seconds[is_stage], np.array(values)[is_stage], marker=_MARKERS[stage], label=stage
            )
        axes.set(xlabel="seconds", ylabel=name, xlim=0)
        axes.grid(alpha=0.3)
    panels[0].set_ylim(bottom=0)
    panels[0].legend(fontsize=8)
    return figure


def importances(model: Any, *, figure: Any = None) -> Any:
    """Draw the 20 most important columns of a model as bars.

    Parameters
    ----------
    model : estimator
        A fitted `AutoKernelClassifier` or `AutoKernelRegressor`, or a `TableModel` of one.
    figure : Figure or SubFigure, optional

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from apg_rs import AutoKernelRegressor, plot
    >>> model = AutoKernelRegressor().fit(*load_diabetes(return_X_y=True, as_frame=True))
    >>> len(plot.importances(model).axes[0].patches)
    10
    """
    model, _ = unwrapped(model)
    if (shares := getattr(model, "feature_importances_", None)) is None:
        raise ValueError("This model has no feature_importances_, as the auto models do.")
    names = input_names(model)
    shown = np.argsort(-shares, kind="stable")[:_MAX_BARS][::-1]
    figure = canvas(figure, 5.6, 1.2 + 0.24 * len(shown))
    axes = new_axes(figure, "", "importance (%)", "")
    axes.barh(range(len(shown)), 100 * shares[shown], min(0.8, len(shown) / 8))
    labels = [short(names[i]) for i in shown]
    axes.set_yticks(range(len(shown)), labels, parse_math=False)
    return figure


def tuning(search: Any, *, figure: Any = None) -> Any:
    """Draw the score of each C or alpha, and gamma. A smaller square had fewer rows.

    Parameters
    ----------
    search : KernelSearchCV
        A fitted search. Its best candidate is outlined.
    figure : Figure or SubFigure, optional

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from apg_rs import KernelSearchCV, plot
    >>> search = KernelSearchCV(Cs=[1, 10], gammas=[0.1, 1]).fit(*make_moons(100, random_state=0))
    >>> plot.tuning(search).axes[0].get_xlabel()
    'C'
    """
    check_is_fitted(search)
    search = last_step(search)
    results = {re.sub("_.*__", "_", key): values for key, values in search.cv_results_.items()}
    scores, rungs = results["mean_test_score"], results["iter"]
    penalty = "C" if "param_C" in results else "alpha"
    Cs, across = np.unique(results[f"param_{penalty}"], return_inverse=True)
    gammas, up = np.unique(results.get("param_gamma", np.zeros(len(scores))), return_inverse=True)
    figure = canvas(figure, 6.4, 5 if len(gammas) > 1 else 2.2)
    axes = figure.add_subplot(xlim=(-0.5, len(Cs) - 0.5), ylim=(-0.5, len(gammas) - 0.5))
    sides = np.interp(rungs, [-1, rungs.max()], [0.55, 0.96])
    corners = np.column_stack([across, up])[:, None] + sides[:, None, None] * _SQUARE
    # The worst candidates would take up most of the scale.
    low, high = np.nanquantile(scores, [0.25, 1])
    squares = PolyCollection(list(corners), array=scores, norm=Normalize(low, high))
    axes.add_collection(squares)
    axes.fill(*corners[search.best_index_].T, fill=False, edgecolor="crimson", linewidth=2.5)
    if max(len(Cs), len(gammas)) <= _MAX_ANNOTATED:
        for column, row, score in zip(across, up, scores, strict=True):
            colour = "black" if score > (low + high) / 2 else "white"
            axes.text(column, row, f"{score:.3f}", ha="center", va="center", size=7, c=colour)
    axes.set_xticks(range(len(Cs)), [f"{c:.4g}" for c in Cs])
    axes.set_yticks(range(len(gammas)), [f"{gamma:.3g}" if gamma else "" for gamma in gammas])
    axes.set(xlabel=penalty, ylabel="gamma" if gammas.any() else "")
    note = "; smaller squares had fewer rows" if rungs.max() else ""
    axes.set_title(f"Cross-validated score{note}", fontsize=10)
    figure.colorbar(squares, ax=axes, extend="min")
    return figure


def confusion(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    figure: Any = None,
) -> Any:
    """Draw how many rows of each true class got each prediction, shaded by their share of it.

    Parameters
    ----------
    y_true, y_pred : array-like
    sample_weight : array-like, optional
        For how many rows each pair counts.
    figure : Figure or SubFigure, optional

    Examples
    --------
    >>> from apg_rs import plot
    >>> figure = plot.confusion(["cat", "dog", "dog"], ["cat", "dog", "cat"])
    >>> [text.get_text() for text in figure.axes[0].texts]
    ['1', '0', '1', '1']
    """
    labels = unique_labels(y_true, y_pred)
    counts = confusion_matrix(y_true, y_pred, labels=labels, sample_weight=sample_weight)
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, 1)
    inches = np.clip(2.5 + 0.4 * len(labels), 4, 8)
    figure = canvas(figure, inches, inches)
    (axes := new_axes(figure, "", "predicted", "true")).set(xticks=[], yticks=[])
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(labels) <= _MAX_NAMED:
        names = [short(str(label)) for label in labels]
        slant = {"rotation": 45, "ha": "right"} if len(names) * max(map(len, names)) > 30 else {}
        if len(names) > _MAX_ANNOTATED:
            slant = {"rotation": 90}
            axes.tick_params(labelsize=max(3, 120 // len(names)))
        # A label with dollar signs would otherwise be typeset as a formula.
        axes.set_xticks(range(len(names)), names, parse_math=False, **slant)
        axes.set_yticks(range(len(names)), names, parse_math=False)
    if len(labels) <= _MAX_ANNOTATED:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            text = f"{count:,.0f}" if count % 1 == 0 else f"{count:,.3g}"
            axes.text(column, row, text, ha="center", va="center", size=9, c=colour)
    axes.set_title(f"Accuracy {counts.trace() / counts.sum():.2%}", fontsize=10)
    return figure
