"""One page about a model: its score, how its answers fall, and what they rest on."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import PercentFormatter
from sklearn.utils.validation import check_is_fitted

from apg_rs._auto.base import AutoKernel
from apg_rs._auto.dependence import Dependence, dependences
from apg_rs._base.types import Data
from apg_rs._table_model.clusters import exemplar_in_words
from apg_rs._table_model.fitting import internal_score
from apg_rs._table_model.model import TableModel
from apg_rs._table_model.scores import ClassScore, Score
from apg_rs._tables.cells import counted, quoted
from apg_rs._tables.encode.split_columns import Structure
from apg_rs.plot._charts import importances
from apg_rs.plot._common import Panel, canvas, new_axes, short
from apg_rs.plot._scores import score_panels

PAGE_INCHES = 12.0
ROW_INCHES = 3.1
_EFFECTS = 6
_ACROSS = 3
#: A score that rests on fewer rows of its class says how many.
_FEW_CASES = 30
_MARGIN_INCHES = 0.12
_CLASS_LINES = 5
_MAX_LINE_LENGTH = 130
#: For each figure of a score, its title and its format.
_TILES = {
    "roc_auc": ("ROC AUC", "{:.3f}"),
    "accuracy": ("accuracy", "{:.1%}"),
    "balanced_accuracy": ("balanced accuracy", "{:.1%}"),
    "log_loss": ("log loss", "{:.3f}"),
    "rmse": ("RMSE", "{:,.5g}"),
    "mae": ("mean absolute error", "{:,.5g}"),
    "r2": ("R²", "{:.3f}"),
}
_CONSTANT_SCORES = {"baseline_roc_auc": 0.5, "baseline_r2": 0.0}


class Row(NamedTuple):
    """Panels side by side, and their height in inches."""

    panels: Sequence[Panel]
    inches: float = ROW_INCHES


def report(model: Any, X: Data | None = None, y: Any = None, *, figure: Any = None) -> Any:
    """Draw one page to hand over: the score beside a baseline, the errors, the columns' effects.

    Parameters
    ----------
    model : estimator
        A fitted auto model, or a `TableModel`. Only an auto model has importances and effects. A
        `TableModel` of clusters gets each one's size, traits and exemplar.
    X, y : optional
        A table that the model has not seen, and its target or the name of that column. The default
        is the rows that the fit held out. A model file has only their scores.
    figure : Figure or SubFigure, optional

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from apg_rs import TableModel, plot
    >>> model = TableModel().fit(load_diabetes(as_frame=True, scaled=False).frame, "target")
    >>> plot.report(model).axes[1].get_title()
    'True against predicted'
    """
    check_is_fitted(model)
    if (X is None) != (y is None):
        raise ValueError("To score other rows, pass both X and y.")
    if isinstance(model, AutoKernel):
        estimator, model = model, TableModel._around(model)
        facts = estimator.report_
        scores = {key: facts[key] for key in _TILES if key in facts} | {"rows": facts["held_out"]}
        model.report_ = facts | {"held_out": scores}
        model._score = internal_score(estimator, model._target) if estimator._held_out else None
    elif not isinstance(model, TableModel):
        raise ValueError("A report needs an auto model or a TableModel.")
    if "clusters" in model.report_:
        return page(cluster_rows(model), figure)
    score = model._score if X is None else model._scored(X, y)
    return page(
        [*score_rows(model, score, is_held_out=X is None), *column_rows(model, score)], figure
    )


def page(rows: Sequence[Row], figure: Any) -> Any:
    heights = [row.inches for row in rows]
    figure = canvas(figure, PAGE_INCHES, sum(heights))
    if isinstance(engine := figure.figure.get_layout_engine(), ConstrainedLayoutEngine):
        engine.set(w_pad=_MARGIN_INCHES, h_pad=_MARGIN_INCHES / 1.5)
    strips = figure.subfigures(len(rows), squeeze=False, height_ratios=heights)[:, 0]
    for strip, (panels, _) in zip(strips, rows, strict=True):
        for part, panel in zip(
            strip.subfigures(1, len(panels), squeeze=False)[0], panels, strict=True
        ):
            panel(figure=part)
    return figure


def score_rows(model: TableModel, score: Score | None, *, is_held_out: bool) -> list[Row]:
    facts, figures = model.report_, score.summary() if score else model.report_.get("held_out")
    lines = [type(model.estimator_).__name__]
    if facts.get("rows"):
        rows, columns = counted(facts["rows"], "row"), counted(model.n_features_in_, "column")
        lines[0] += f", fitted to {rows} and {columns}"
    if figures:
        how = Structure(facts.get("split_by"), facts.get("time")).held_out()
        which = f"held-out rows ({how.removeprefix('rows ')})" if is_held_out else "further rows"
        if (
            isinstance(score, ClassScore)
            and (ranking := score.ranking())
            and (few := int(ranking[0].sum())) < _FEW_CASES
        ):
            which += f", of which only {few} had {quoted([short(figures['positive'])])}"
        lines.append(
            f"Scored on {figures['rows']:,} {which}. The baseline always answers the same."
        )
    title = f"A model of {quoted([short(name)]) if (name := model._target.name) else 'the target'}"
    header = Row([partial(_header, title, lines, figures or {})], 2.0 if figures else 0.9)
    return [header, Row(score_panels(score))] if score and figures else [header]


def column_rows(model: TableModel, score: Score | None) -> list[Row]:
    if not isinstance(model.estimator_, AutoKernel):
        return []
    positive = score.positive if isinstance(score, ClassScore) else 1
    found = list(islice(dependences(model.estimator_), _EFFECTS))
    inches = ROW_INCHES * (1.7 if len(found) > _ACROSS else 1.0)
    return [Row([partial(_columns, model, found, positive)], inches)]


def cluster_rows(model: TableModel) -> list[Row]:
    facts = model.report_
    title = f"{counted(len(facts['cluster_sizes']), 'cluster')} of {counted(facts['rows'], 'row')}"
    lines = [
        "Each is set against all rows. Its exemplar is the real row that is nearest its centre."
    ]
    return [
        Row([partial(_header, title, lines, {})], 0.9),
        Row([partial(_clusters, facts)], 0.6 + 0.85 * len(facts["clusters"])),
    ]


def _header(title: str, lines: list[str], figures: dict[str, Any], figure: Any) -> None:
    axes = figure.add_subplot()
    axes.set_axis_off()

    def write(across: float, points_down: float, text: str, **style: Any) -> None:
        place = {"xycoords": "axes fraction", "textcoords": "offset points", "va": "top"}
        axes.annotate(
            text,
            (across, 1),
            (0, -points_down),
            parse_math=False,
            in_layout=False,
            **place,
            **style,
        )

    write(0, 4, title, size=17, weight="bold")
    for i, line in enumerate(lines):
        write(0, 28 + 14 * i, short(line, _MAX_LINE_LENGTH), size=10, color="0.3")
    for i, (name, value, baseline) in enumerate(_tiles(figures | _CONSTANT_SCORES)):
        write(i / 4, 68, name, size=10, color="0.3")
        write(i / 4, 83, value, size=20, weight="bold", color="C0")
        write(i / 4, 107, baseline, size=10, color="0.3")


def _tiles(figures: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    for key, (name, style) in _TILES.items():
        if figures.get(key) is not None:
            baseline = figures.get(f"baseline_{key}")
            yield (
                name,
                style.format(figures[key]),
                "" if baseline is None else f"baseline {style.format(baseline)}",
            )


def _columns(model: TableModel, found: list[Dependence], positive: int, figure: Any) -> None:
    left, right = figure.subfigures(1, 2, width_ratios=[1, 2.4])
    importances(model.estimator_, figure=left).axes[0].set_title(
        "What the answers rest on", fontsize=10
    )
    if not found:
        return
    labels = model._target.labels
    answers: list[Any] = [dependence.answers for dependence in found]
    if not labels:
        shown, answers = [0], list(map(model._target.decode, answers))
        what = f"The mean {short(model._target.name or 'answer')}"
    elif len(labels) == 2:
        shown, what = [positive], f"The mean probability of {quoted([short(labels[positive])])}"
    else:
        moves = np.sum([np.ptp(values, axis=0) for values in answers], axis=0)
        shown, what = sorted(np.argsort(-moves)[:_CLASS_LINES]), "Each class's mean probability"
    right.suptitle(
        f"{what}, as one column changes and the others stay", fontsize=10, parse_math=False
    )
    grid = right.subplots(math.ceil(len(found) / _ACROSS), _ACROSS, sharey=True).ravel()
    for axes, dependence, values in zip(grid, found, answers, strict=False):
        lines = _dependence(axes, dependence, values[:, shown])
        if labels:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    for axes in grid[len(found) :]:
        axes.remove()
    if len(shown) > 1:
        legend = right.legend(
            lines,
            [short(labels[i]) for i in shown],
            loc="outside lower center",
            ncols=len(shown),
            frameon=False,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)


def _dependence(axes: Any, found: Dependence, answers: Any) -> list[Any]:
    values, is_named = found.values, isinstance(found.values, list)
    if not found.is_ordered:
        order = np.argsort(answers[:, 0])
        values, answers = [values[i] for i in order], answers[order]
    style = {
        "marker": "o" if len(values) <= 12 else "",
        "markersize": 4,
        "linestyle": "-" if found.is_ordered else "",
    }
    lines: list[Any] = axes.plot(range(len(values)) if is_named else values, answers, **style)
    if is_named:
        axes.set_xticks(
            range(len(values)),
            [short(value, 14) for value in values],
            rotation=45,
            ha="right",
            parse_math=False,
        )
        axes.set_xlim(-0.5, len(values) - 0.5)
    elif values.dtype.kind == "M":
        ends = values[[0, len(values) // 2, -1]]
        axes.set_xticks(ends, ends.astype("M8[D]").astype(str), rotation=45, ha="right")
    elif len(values) <= _ACROSS:
        axes.set_xticks(values, [f"{value:.10g}" for value in values + 0.0])
    else:
        axes.locator_params(axis="x", nbins=5)
    axes.set_title(short(found.title, 32), fontsize=10, parse_math=False)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    return lines


def _clusters(facts: dict[str, Any], figure: Any) -> None:
    profiles, (left, _) = facts["clusters"], figure.subfigures(1, 2, width_ratios=[1, 3])
    axes = new_axes(left, "", "rows", "cluster")
    axes.barh(range(len(profiles)), [profile["rows"] for profile in profiles], 0.6)
    axes.set_yticks(range(len(profiles)), [profile["cluster"] for profile in profiles])
    axes.set_ylim(len(profiles) - 0.5, -0.5)
    place = {
        "transform": axes.get_yaxis_transform(),
        "size": 9,
        "parse_math": False,
        "in_layout": False,
        "zorder": 3,
    }
    left.set_zorder(1)
    for i, profile in enumerate(profiles):
        traits = [short(trait, _MAX_LINE_LENGTH) for trait in profile["traits"]]
        axes.text(1.05, i + 0.2, "\n".join(traits), va="bottom", **place)
        if profile["exemplar"]:
            axes.text(
                1.05,
                i + 0.23,
                short(exemplar_in_words(profile["exemplar"]), _MAX_LINE_LENGTH),
                va="top",
                color="0.4",
                **place,
            )
