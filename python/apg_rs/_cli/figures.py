"""`--plot`: the figures of `apg_rs.plot` that suit a result, in one file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from apg_rs import plot
from apg_rs._cli.dataset import Dataset
from apg_rs._cli.scores import ClassScore, Score
from apg_rs._io.atomic import replacing

_FORMATS = (".png", ".svg", ".pdf")
_PANEL_INCHES = 4.6

#: Draws on its argument `figure`.
Panel = Callable[..., Any]


def check_format(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"--plot needs a name that ends in one of {', '.join(_FORMATS)}.")


def draw_fit(path: Path, estimator: Any, data: Dataset, score: Score, search: Any) -> None:
    panels: list[Panel] = [partial(plot.tuning, search)] if search else []
    rounds = len(getattr(estimator, "history_", ()))
    if rounds > 1:
        panels.append(partial(plot.history, estimator))
    if score.summary():
        panels.append(partial(_draw_score, score))
    model = [partial(plot.granules, estimator, data.X, data.y)] if hasattr(estimator, "C") else []
    if rounds > 1:
        _write(path, [model, panels], [1.5 if rounds > 3 else 1, 1])
    else:
        _write(path, [model + panels], [1])


def draw_score(path: Path, score: Score) -> None:
    _write(path, [[partial(_draw_score, score)]], [1])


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


def _draw_score(score: Score, figure: Any) -> None:
    if isinstance(score, ClassScore):
        labels = np.array([*score.target.labels, "(unknown)"])
        true, predicted = np.nonzero(score.confusion)
        counts = score.confusion[true, predicted]
        plot.confusion(labels[true], labels[predicted], sample_weight=counts, figure=figure)
        return
    pairs = score.target.decode(score.first_pairs)
    axes = figure.add_subplot(xlabel="true", ylabel="predicted")
    axes.scatter(*pairs.T, s=8, alpha=0.5, linewidths=0)
    axes.axline((pairs[0, 0],) * 2, slope=1, color="k", linewidth=0.8)
    axes.set_title(score.target.name, parse_math=False, fontsize=10)
