"""`--plot`: the figures of `apg_rs.plot` that suit a result, in one file."""

from functools import partial
from pathlib import Path
from typing import Any

from apg_rs import plot
from apg_rs._auto.base import AutoKernel
from apg_rs._base.files import replacing
from apg_rs._granular.history import GranularEstimator
from apg_rs._neighbors.base import Neighbors
from apg_rs._ridge.estimator import KernelRidge
from apg_rs._table_model.dataset import Batch, Dataset
from apg_rs._table_model.model import Evaluation, TableModel
from apg_rs._table_model.scores import Score
from apg_rs.plot._common import GUIDE, Panel, new_axes
from apg_rs.plot._report import (
    PAGE_INCHES,
    ROW_INCHES,
    Row,
    cluster_rows,
    column_rows,
    page,
    score_rows,
)
from apg_rs.plot._stretch import Stretch

_FORMATS = (".png", ".svg", ".pdf")


def check_format(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"--plot needs a name that ends in one of {', '.join(_FORMATS)}.")


def draw_fit(path: Path, model: TableModel, data: Dataset, evaluation: Evaluation) -> None:
    """How good the model is comes first, and then how it was made."""
    estimator, (score, search, trial) = model.estimator_, evaluation
    if "clusters" in model.report_:
        _write(path, cluster_rows(model))
        return
    if "held_out" not in model.report_:
        _write(path, [Row([partial(_draw_outliers, estimator, data.for_scoring(model._columns))])])
        return
    rows = score_rows(model, score, is_held_out=True)
    if trial and (stretch := Stretch.of(*trial, score)):
        rows.insert(1, Row([stretch.draw]))
    rows += column_rows(model, score)
    making: list[Panel] = [partial(plot.tuning, search)] if search else []
    if isinstance(estimator, GranularEstimator) and len(estimator.history_) > 1:
        making.append(partial(plot.history, estimator))
    rows += [Row(making, 1.3 * ROW_INCHES)] if making else []
    if not isinstance(estimator, AutoKernel | KernelRidge | Neighbors):
        batch = data.for_scoring(model._columns)
        rows.append(Row([partial(plot.granules, estimator, batch.X, batch.y)], 2 * ROW_INCHES))
    _write(path, rows)


def draw_score(path: Path, model: TableModel, score: Score) -> None:
    _write(path, [*score_rows(model, score, is_held_out=False), *column_rows(model, score)])


def _write(path: Path, rows: list[Row]) -> None:
    from matplotlib.figure import Figure

    figure = page(
        rows, Figure((PAGE_INCHES, sum(row.inches for row in rows)), layout="constrained")
    )
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=120)


def _draw_outliers(estimator: Any, rows: Batch, figure: Any) -> None:
    axes = new_axes(figure, "Outliers are left of the line", "decision value", "rows")
    axes.hist(estimator.decision_function(rows.X), 60, log=True)
    axes.axvline(0, **GUIDE)
