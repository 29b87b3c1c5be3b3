"""`--plot`: the figures of `apg_rs.plot` that suit a result, in one file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.metrics import precision_recall_curve, roc_curve

from apg_rs import plot
from apg_rs._auto.base import AutoKernel
from apg_rs._base.files import replacing
from apg_rs._base.types import Floats
from apg_rs._cli.stretch import Stretch
from apg_rs._granular.history import GranularEstimator
from apg_rs._neighbors.base import Neighbors
from apg_rs._ridge.estimator import KernelRidge
from apg_rs._table_model.dataset import Batch, Dataset
from apg_rs._table_model.model import Evaluation, TableModel
from apg_rs._table_model.scores import ClassScore, Score, ValueScore
from apg_rs._tables.cells import quoted

_FORMATS = (".png", ".svg", ".pdf")
_PANEL_INCHES = 4.6
_MAX_DOTS = 5000
_CALIBRATION_BINS = 10
_GUIDE = {"color": "k", "linewidth": 0.8}

#: Draws on its argument `figure`.
Panel = Callable[..., Any]


def check_format(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"--plot needs a name that ends in one of {', '.join(_FORMATS)}.")


def draw_fit(path: Path, fitted: TableModel, data: Dataset, evaluation: Evaluation) -> None:
    """How good the model is comes first, and then how it was made."""
    estimator, (score, search, trial) = fitted.estimator_, evaluation
    rows = data.for_scoring(fitted._columns)
    if "held_out" not in fitted.report_:
        _write(path, [[partial(_draw_rows, estimator, rows)]], [1])
        return
    panels: list[Panel] = [partial(plot.tuning, search)] if search else []
    rounds = len(estimator.history_) if isinstance(estimator, GranularEstimator) else 0
    if rounds > 1:
        panels.append(partial(plot.history, estimator))
    model: list[Panel] = []
    if isinstance(estimator, AutoKernel):
        model.append(partial(plot.importances, fitted))
    elif not isinstance(estimator, KernelRidge | Neighbors):
        model.append(partial(plot.granules, estimator, rows.X, rows.y))
    scores = _score_panels(score) if score and score.summary() else []
    lines, heights = [scores + model + panels], [1.0]
    if rounds > 1:
        lines, heights = [scores + panels, model], [1, 1.5 if rounds > 3 else 1]
    if trial and (stretch := Stretch.of(*trial)):
        lines, heights = [[stretch.draw], *lines], [0.8, *heights]
    _write(path, lines, heights)


def draw_score(path: Path, score: Score) -> None:
    _write(path, [_score_panels(score)], [1])


def _write(path: Path, lines: list[list[Any]], heights: list[float]) -> None:
    from matplotlib.figure import Figure

    across = max(*map(len, lines), 3 if len(lines) > 1 else 0)
    size = (1.15 * _PANEL_INCHES * across, _PANEL_INCHES * sum(heights))
    figure = Figure(size, layout="constrained")
    strips = figure.subfigures(len(lines), squeeze=False, height_ratios=heights)[:, 0]
    for strip, panels in zip(strips, lines, strict=True):
        parts = strip.subfigures(1, len(panels), squeeze=False)[0]
        for part, panel in zip(parts, panels, strict=True):
            panel(figure=part)
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=120)


def _score_panels(score: Score) -> list[Panel]:
    if not isinstance(score, ClassScore):
        return [partial(_draw_values, score)]
    ranking, label = score.ranking(), quoted([score.target.labels[score.positive]])
    curves = [
        partial(draw, label, *ranking[:3]) for draw in (_draw_roc, _draw_precision) if ranking
    ]
    if len(ranking) > 3:
        curves.append(partial(_draw_calibration, label, ranking[0], ranking[1], ranking[3]))
    return [*curves, partial(_draw_confusion, score)]


def _axes(figure: Any, title: str, across: str, up: str) -> Any:
    axes = figure.add_subplot(xlabel=across, ylabel=up)
    axes.set_title(title, parse_math=False, fontsize=10)
    return axes


def _draw_roc(label: str, truth: Floats, weights: Floats, scores: Floats, figure: Any) -> None:
    axes = _axes(figure, f"ROC for {label}", "false positive rate", "true positive rate")
    axes.plot(*roc_curve(truth, scores, sample_weight=weights)[:2])
    axes.plot([0, 1], [0, 1], **_GUIDE)


def _draw_precision(
    label: str, truth: Floats, weights: Floats, scores: Floats, figure: Any
) -> None:
    precision, recall, _ = precision_recall_curve(truth, scores, sample_weight=weights)
    axes = _axes(figure, f"precision against recall for {label}", "recall", "precision")
    axes.plot(recall, precision, drawstyle="steps-post")
    axes.axhline(np.average(truth, weights=weights), **_GUIDE)
    axes.set_ylim(0, 1.02)


def _draw_calibration(
    label: str, truth: Floats, weights: Floats, proba: Floats, figure: Any
) -> None:
    order = np.argsort(proba)
    bins = [
        rows for rows in np.array_split(order[weights[order] > 0], _CALIBRATION_BINS) if len(rows)
    ]
    means = (
        [np.average(values[members], weights=weights[members]) for members in bins]
        for values in (proba, truth)
    )
    axes = _axes(figure, f"calibration for {label}", "probability", "frequency")
    axes.plot(*means, marker="o")
    axes.axline((0, 0), slope=1, **_GUIDE)


def _draw_confusion(score: ClassScore, figure: Any) -> None:
    labels = np.array([*score.target.labels, "(unknown)"])
    true, predicted = np.nonzero(score.confusion)
    counts = score.confusion[true, predicted]
    plot.confusion(labels[true], labels[predicted], sample_weight=counts, figure=figure)


def _draw_values(score: ValueScore, figure: Any) -> None:
    pairs = score.target.decode(score.sample.columns)
    axes = _axes(figure, score.target.name, "true", "predicted")
    axes.scatter(*pairs[:, :: pairs.shape[1] // _MAX_DOTS + 1], s=8, alpha=0.5, linewidths=0)
    axes.axline((pairs[0, 0],) * 2, slope=1, **_GUIDE)


def _draw_rows(estimator: Any, rows: Batch, figure: Any) -> None:
    if isinstance(estimator, ClusterMixin):
        _axes(figure, "clusters", "cluster", "rows").bar(
            *np.unique(estimator.labels_, return_counts=True)
        )
        return
    axes = _axes(figure, "outliers are left of the line", "decision value", "rows")
    axes.hist(estimator.decision_function(rows.X), 60, log=True)
    axes.axvline(0, **_GUIDE)
