"""The panels that show how good the answers on some rows are."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import roc_curve

from apg_rs._base.types import Floats
from apg_rs._numerics.sampling import even_quantiles
from apg_rs._table_model.scores import ClassScore, Score, ValueScore
from apg_rs._tables.cells import quoted
from apg_rs.plot._charts import confusion
from apg_rs.plot._common import GUIDE, Panel, new_axes, short

_MAX_DOTS = 4000
_MAX_CURVE_POINTS = 1000
_MAX_BINS = 10
_MIN_BIN_ROWS = 20
_TOP_SHARE = 0.1


def score_panels(score: Score) -> list[Panel]:
    if isinstance(score, ValueScore):
        pairs, weights = score.sample.columns[:2], score.sample.columns[2]
        # Each row appears in proportion to its weight.
        rows = even_quantiles(np.arange(len(weights)), weights, int(np.count_nonzero(weights)))
        truth, answers = score.target.decode(pairs[:, rows])
        name = short(score.target.name or "value")
        return [partial(draw, name, truth, answers) for draw in (_values, _residuals, _errors)]
    panels: list[Panel] = []
    if ranking := score.ranking():
        label = quoted([short(score.target.labels[score.positive])])
        panels = [partial(draw, label, *ranking[:3]) for draw in (_gains, _roc)]
        if len(ranking) > 3:
            panels.append(partial(_calibration, label, ranking[0], ranking[1], ranking[3]))
    elif "log_loss" in (score.summary() or ()):
        panels = [partial(_calibration, "the likeliest class", *score.confidence.columns)]
    return [*panels, partial(_confusion, score)]


def _gains(label: str, truth: Floats, weights: Floats, scores: Floats, figure: Any) -> None:
    _, tie_of = np.unique(-scores, return_inverse=True)
    taken, found = (
        np.append(0, np.bincount(tie_of, amounts).cumsum())
        for amounts in (weights, weights * truth)
    )
    shares = np.linspace(0, 1, _MAX_CURVE_POINTS + 1)
    gains = np.interp(shares, taken / taken[-1], found / found[-1])
    axes = _unit_square(figure, f"Gains for {label}", "rows, the likeliest first", "of them found")
    axes.plot([0, found[-1] / taken[-1], 1], [0, 1, 1], linestyle=":", **GUIDE)
    axes.plot(shares, gains)
    axes.plot(_TOP_SHARE, top := np.interp(_TOP_SHARE, shares, gains), "o", color="C0")
    axes.text(0.97, 0.04, f"the top {_TOP_SHARE:.0%} hold {top:.0%}", ha="right", size=9)


def _roc(label: str, truth: Floats, weights: Floats, scores: Floats, figure: Any) -> None:
    axes = _unit_square(figure, f"ROC for {label}", "false positive rate", "true positive rate")
    axes.plot(*roc_curve(truth, scores, sample_weight=weights)[:2])


def _calibration(label: str, truth: Floats, weights: Floats, proba: Floats, figure: Any) -> None:
    """The bars are two standard errors of what the probabilities promise."""
    order = np.argsort(proba)
    order = order[weights[order] > 0]
    bins = np.array_split(order, np.clip(len(order) // _MIN_BIN_ROWS, 1, _MAX_BINS))
    said, seen = (
        np.array([np.average(values[rows], weights=weights[rows]) for rows in bins])
        for values in (proba, truth)
    )
    errors = 2 * np.sqrt((said * (1 - said)).clip(0) / list(map(len, bins)))
    axes = _unit_square(figure, f"Calibration for {label}", "probability", "frequency")
    axes.errorbar(said, seen, errors, marker="o", markersize=4, elinewidth=0.8)
    top = min(1.02, 1.1 * max(said.max(), (seen + errors).max()) + 1e-6)
    low = max(0.0, min(said.min(), (seen - errors).min()) - 0.1) - 0.02 * top
    axes.set(xlim=(low, top), ylim=(low, top))


def _unit_square(figure: Any, title: str, across: str, up: str) -> Any:
    axes = new_axes(figure, title, across, up)
    axes.plot([0, 1], [0, 1], **GUIDE)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return axes


def _confusion(score: ClassScore, figure: Any) -> None:
    labels = np.array([*score.target.labels, "(unknown)"])
    true, predicted = np.nonzero(score.confusion)
    counts = score.confusion[true, predicted]
    confusion(labels[true], labels[predicted], sample_weight=counts, figure=figure)


def _dots(axes: Any, across: Floats, up: Floats) -> None:
    some = slice(None, None, len(across) // _MAX_DOTS + 1)
    axes.scatter(across[some], up[some], s=8, alpha=0.4, linewidths=0, rasterized=True)


def _values(name: str, truth: Floats, answers: Floats, figure: Any) -> None:
    _dots(
        axes := new_axes(figure, "True against predicted", f"predicted {name}", f"true {name}"),
        answers,
        truth,
    )
    axes.axline((truth[0],) * 2, slope=1, **GUIDE)


def _residuals(name: str, truth: Floats, answers: Floats, figure: Any) -> None:
    axes = new_axes(figure, "Residuals, and their mean", f"predicted {name}", "true less predicted")
    _dots(axes, answers, residuals := truth - answers)
    bins = np.array_split(np.argsort(answers), np.clip(len(answers) // _MIN_BIN_ROWS, 1, _MAX_BINS))
    axes.plot(
        *([values[rows].mean() for rows in bins] for values in (answers, residuals)), color="C1"
    )
    axes.axhline(0, **GUIDE)


def _errors(name: str, truth: Floats, answers: Floats, figure: Any) -> None:
    shares = np.linspace(0, 0.99, 100)
    axes = new_axes(figure, "The rows whose error is at most this", f"error in {name}", "rows")
    axes.plot(np.quantile(np.abs(truth - answers), shares), shares, label="the model")
    axes.plot(np.quantile(np.abs(truth - truth.mean()), shares), shares, label="baseline", **GUIDE)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower right", fontsize=8, frameon=False)
