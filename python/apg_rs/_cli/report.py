"""Describing a model and its scores, in JSON or in words."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import typer
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from apg_rs._auto.cases import KNOWN, KNOWN_GROUPS
from apg_rs._base.estimator import Persistent
from apg_rs._base.pipelines import best_of
from apg_rs._cli.options import with_flags
from apg_rs._cli.terminal import printable, say
from apg_rs._table_model.clusters import exemplar_in_words
from apg_rs._table_model.model import TableModel
from apg_rs._tables.cells import counted, quoted
from apg_rs._tables.encode.columns import (
    CategoryColumn,
    DateColumn,
    GroupColumn,
    NumberColumn,
    TextColumn,
    VectorColumn,
)
from apg_rs._tables.encode.layouts import NamedColumns
from apg_rs._tables.encode.split_columns import Structure
from apg_rs._tables.encode.targets import ClassTarget

Summary = dict[str, Any]

_LISTED = 12
#: Parameters that say how a fit was run, and not what the model is.
_UNSHOWN = ("n_jobs", "probability", "random_state", "verbose")
_METRICS = {
    "accuracy": "accuracy {:.2%}",
    "balanced_accuracy": "balanced accuracy {:.2%}",
    "log_loss": "log loss {:.4f}",
    "r2": "R2 {:.4f}",
    "rmse": "RMSE {:.5g}",
    "mae": "MAE {:.5g}",
}


@contextmanager
def printing_notices(notices: list[str]) -> Iterator[None]:
    """Say the notices that the block adds. If it fails, they may be the reason."""
    before = len(notices)
    try:
        yield
    finally:
        for notice in notices[before:]:
            say("note", notice)


def describe(model: Any) -> Summary:
    if not isinstance(model, TableModel):
        summary: Summary = {"model": _describe_estimator(best_of(model))}
        if hasattr(model, "classes_"):
            summary["classes"] = model.classes_.tolist()
        return summary
    target, table = model._target, model._columns
    columns: Summary
    if isinstance(table, NamedColumns):
        columns = {
            "numbers": table.names_of(NumberColumn),
            "categories": table.names_of(CategoryColumn),
        }
        kinds = {
            "dates": DateColumn,
            "groups": GroupColumn,
            "text": TextColumn,
            "vectors": VectorColumn,
        }
        columns |= {key: names for key, kind in kinds.items() if (names := table.names_of(kind))}
    else:
        columns = {"indices": [table.start, table.start + table.width - 1]}
    task: Summary = {"target": target.name, "task": "regression"}
    if not (is_classifier(model) or is_regressor(model)):
        task = {"task": "outliers" if isinstance(target, ClassTarget) else "clusters"}
    elif isinstance(target, ClassTarget):
        task |= {"task": "classification", "classes": target.labels}
    return {
        **task,
        "columns": columns | {"scaled": table.is_scaled},
        "model": _describe_estimator(model.estimator_),
        **model.report_,
    }


def _describe_estimator(estimator: Any) -> Summary:
    """Its parameters are those that differ from the defaults, and those that tuning would set."""
    if isinstance(estimator, Pipeline):
        steps = ", ".join(name for name, _ in estimator.steps)
        return {"class": "Pipeline", "parameters": {"steps": steps}}
    summary: Summary = {"class": type(estimator).__name__, "parameters": {}}
    if isinstance(estimator, BaseEstimator) and not isinstance(estimator, ColumnTransformer):
        defaults = type(estimator)().get_params(deep=False)
        summary["parameters"] = {
            name: value
            for name, value in estimator.get_params(deep=False).items()
            if name not in _UNSHOWN
            and (
                (name in ("C", "alpha", "kernel", "n_neighbors") and value is not None)
                or repr(value) != repr(defaults[name])
            )
        }
    if "n_features_in_" in vars(estimator):
        summary["features"] = estimator.n_features_in_
    if isinstance(estimator, Persistent):
        estimator._describe(summary)
    return summary


def show(summary: Summary, as_json: bool, *, err: bool = False) -> None:
    if "split" in summary:
        summary["split"] = with_flags(Structure(summary["split_by"], summary["time"]).in_words())
    if "notices" in summary:
        summary["notices"] = list(map(with_flags, summary["notices"]))
    if as_json:
        typer.echo(json.dumps(_plain(summary), indent=None if err else 2), err=err)
    else:
        for title, text in _lines(summary):
            typer.echo(f"{title:<11}{printable(text)}", err=err)


def _plain(value: Any) -> Any:
    """Only what strict JSON has."""
    match value:
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case np.ndarray() | np.generic():
            return _plain(value.tolist())
        case float():
            return value if math.isfinite(value) else str(value)
    return value if isinstance(value, int | str | None) else str(value)


def _lines(summary: Summary) -> Iterator[tuple[str, str]]:
    if "data" in summary:
        yield "Data", f"{summary['data']}: {counted(summary['rows'], 'row')}, {summary['format']}"
    elif summary.get("rows") and "model" in summary:
        yield "Data", counted(summary["rows"], "row")
    if "target" in summary:
        yield "Target", f"{summary['target']!r}, for {summary['task']}"
    if "classes" in summary:
        yield "Classes", quoted(summary["classes"], _LISTED)
    yield from _column_lines(summary.get("columns", {}))
    if tuning := summary.get("tuning"):
        tried = f"{counted(tuning['candidates'], 'candidate')} in {tuning['folds']} folds"
        yield "Tuning", f"{tried}: {tuning['scoring']} {tuning['score']:.4f} at best"
    if model := summary.get("model"):
        settings = (
            f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in model["parameters"].items()
        )
        size = f" with {counted(model['vectors'], 'vector')}" if "vectors" in model else ""
        size += f" in {counted(model['granules'], 'granule')}" if "granules" in model else ""
        yield "Model", f"{model['class']}({', '.join(settings)}){size}"
        if reason := summary.get("chosen_for"):
            yield "", f"in place of the auto model, because of {reason}"
        if "teacher" in model:
            name = "rmse" if "rmse" in model["teacher"] else "accuracy"
            small, full = (_METRICS[name].format(model[key][name]) for key in ("small", "teacher"))
            rows = counted(model["small"]["held_out"], "row")
            yield (
                "Small",
                f"{small}, against the full model's {full.split()[-1]}, on {rows} that neither saw",
            )
        if "blend" in model:
            count = sum(map(bool, model["blend"].values()))
            nothing = "a constant, since no candidate is better"
            yield "Blend", counted(count, "kernel model") if count else nothing
    if "split" in summary:
        yield "Split", summary["split"]
    for title, key in (("Held out", "held_out"), ("Score", "score")):
        if score := summary.get(key):
            known = (name for name in _METRICS if score.get(name) is not None)
            figures = ", ".join(_METRICS[name].format(score[name]) for name in known)
            in_turn = key == "held_out" and score["rows"] == summary["rows"]
            rows = counted(score["rows"], "row") + (", a fold at a time" if in_turn else "")
            yield title, f"{figures} on {rows}"
            yield from _further_scores(score)
    yield from _known_lines(summary)
    if "outliers" in summary:
        yield "Outliers", f"{counted(summary['outliers'], 'row')}, which get the answer -1"
    if sizes := summary.get("cluster_sizes"):
        yield "Clusters", f"{len(sizes):,}, of {min(sizes):,} to {counted(max(sizes), 'row')}"
    for profile in summary.get("clusters", ()):
        yield f"Cluster {profile['cluster']}", counted(profile["rows"], "row")
        yield from (("", trait) for trait in profile["traits"])
        if profile["exemplar"]:
            yield "", exemplar_in_words(profile["exemplar"])
    if summary.get("out"):
        is_small = "teacher" in summary.get("model", {})
        how = "with no training row in it" if is_small else "fitted to all rows"
        yield "Saved", f"{summary['out']}, {how}"


def _known_lines(summary: Summary) -> Iterator[tuple[str, str]]:
    """An auto model's own scores on the easier kinds of row."""
    model, groups = summary.get("model", {}), quoted([summary.get("split_by") or ""])
    of_groups = f" of a known {groups}" if summary.get("split_by") else ""
    kinds = {
        KNOWN_GROUPS: f"{'later ' if KNOWN in model else ''}rows{of_groups}",
        KNOWN: f"rows{of_groups}{' within the training dates' if summary.get('time') else ''}",
    }
    for key, rows in kinds.items():
        if score := model.get(key):
            name = "rmse" if "rmse" in score else "accuracy"
            yield "Known", f"{_METRICS[name].format(score[name])} on {score['held_out']:,} {rows}"


def _further_scores(score: Summary) -> Iterator[tuple[str, str]]:
    if "positive" in score:
        figures = "ROC AUC {roc_auc:.4f}, precision {precision:.2%}, recall {recall:.2%}"
        yield "", f"{figures.format(**score)} for {quoted([score['positive']])}"
    constants = {name: score[key] for name in _METRICS if (key := f"baseline_{name}") in score}
    if figures := ", ".join(_METRICS[name].format(value) for name, value in constants.items()):
        yield "Baseline", f"{figures} by always answering the same"


def _column_lines(columns: Summary) -> Iterator[tuple[str, str]]:
    scaling = "scaled" if columns.get("scaled") else "as they are"
    if "indices" in columns:
        yield "Numbers", "indices {} to {} ({})".format(*columns["indices"], scaling)
    if columns.get("numbers"):
        yield "Numbers", f"{quoted(columns['numbers'], _LISTED)} ({scaling})"
    for kind in ("categories", "dates", "groups", "text", "vectors"):
        if columns.get(kind):
            yield kind.title(), quoted(columns[kind], _LISTED)
