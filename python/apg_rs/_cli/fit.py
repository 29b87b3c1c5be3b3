"""`apg fit` and `apg tune`: from the flags to a `TableModel`, and from that to a report."""

import time
import warnings
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClusterMixin, is_classifier

from apg_rs._auto.estimators import AutoKernel
from apg_rs._base.estimator import KernelEstimator
from apg_rs._cli import learners
from apg_rs._cli.options import (
    UNSUPERVISED,
    ColumnFlags,
    Grid,
    KernelName,
    Learner,
    ModelName,
    Reading,
    Results,
    gather,
)
from apg_rs._cli.outputs import guarded_outputs
from apg_rs._cli.reading import read, read_on
from apg_rs._cli.report import describe, show, telling
from apg_rs._cli.scheduler import connect
from apg_rs._io import format_of, libsvm, save
from apg_rs._io.exportable import check_exportable
from apg_rs._table_model.dataset import Dataset
from apg_rs._table_model.fitting import adjusted, needs_calibration
from apg_rs._table_model.model import MAX_HOLDOUT, Evaluation, TableModel
from apg_rs._tables.targets import ClassTarget, ValueTarget


def run(flags: dict[str, Any], grid: Grid | None = None) -> None:
    with guarded_outputs(gather(Results, flags), gather(Reading, flags).data):
        _run(flags, grid)


def _run(flags: dict[str, Any], grid: Grid | None) -> None:
    started = time.perf_counter()
    reading, columns = gather(Reading, flags), gather(ColumnFlags, flags)
    learner, results = gather(Learner, flags), gather(Results, flags)
    if not 0 <= results.holdout <= MAX_HOLDOUT:
        raise ValueError(f"--holdout must be from 0 to {MAX_HOLDOUT}.")
    is_split = {columns.split_by, columns.time} - {None, "none"}
    if learner.task in UNSUPERVISED and (reading.scheduler or is_split):
        raise ValueError(f"--task {learner.task} takes no --scheduler, --split-by or --time.")
    # Standardised bits would no longer be sets, and an auto model always scales.
    is_unscaled = columns.no_scale or learner.kernel == KernelName["tanimoto"]
    columns = replace(columns, no_scale=is_unscaled and learner.model is not ModelName.auto)
    notices: list[str] = []
    with ExitStack() as stack:
        source = read
        if reading.scheduler is not None:
            learner = learners.for_cluster(learner)
            source = partial(read_on, stack.enter_context(connect(reading.scheduler, reading.data)))
        with telling(notices):
            data, data_format = source(reading, columns, notices)
        reason = learners.why_not_auto(flags, data_format, is_tuned=bool(grid))
        estimator = learners.choose_estimator(learner, data, reason, is_tuned=bool(grid))
        if results.out and format_of(results.out) == "libsvm":
            # The export is the only model, and its format has no bounds.
            data = _unbounded(data)
        if results.out:
            _check_format(format_of(results.out), estimator, data)
        model = TableModel(
            _prepared(estimator, data, learner, grid, results),
            scale=not columns.no_scale,
            holdout=results.holdout,
            contamination=learners.outlier_share(learner),
            random_state=learner.seed,
        )
        evaluation = model._fit(data, scores_probabilities=bool(results.plot))
    if evaluation.search:
        with telling(notices):
            notices += learners.edges_of(evaluation.search)
    _warn_without_skill(evaluation, model.estimator_, bool(data.table.structure.split_by))
    # The machine that predicts has its own cores.
    model.estimator_.set_params(n_jobs=None)
    if results.out:
        save(model._pin_columns(), results.out)
    summary = {"data": str(reading.data), "format": data_format} | describe(model)
    summary |= {"out": results.out and str(results.out), "notices": notices, "chosen_for": reason}
    show(summary | {"seconds": time.perf_counter() - started}, results.as_json)
    if results.plot:
        from apg_rs._cli.figures import draw_fit

        draw_fit(results.plot, model, data.at_hand(), evaluation)


def _prepared(
    estimator: Any, data: Dataset, learner: Learner, grid: Grid | None, results: Results
) -> Any:
    """The estimator with its share of the time, inside a search if there is a `grid`."""
    if learner.task in UNSUPERVISED:
        return estimator
    held = int(results.holdout * len(data))
    if getattr(estimator, "n_neighbors", 0) > (rest := len(data) - held):
        raise ValueError(f"Set --neighbors to at most the {rest:,} rows to train on.")
    has_figure = hasattr(estimator, "C") or hasattr(estimator, "explain")
    if results.plot and not held and not grid and not has_figure:
        raise ValueError("There is nothing to plot: this model has only its held-out score.")
    # A search has half of the time, and the fits share the rest.
    seconds = learner.max_time and learner.max_time / (2 if grid else 1)
    fits = (2 if held else 1) * (2 if needs_calibration(estimator, data) else 1)
    estimator = adjusted(estimator, max_time=seconds and seconds / fits, probability=True)
    return learners.search(estimator, grid, learner.seed, seconds) if grid else estimator


def _unbounded(data: Dataset) -> Dataset:
    target = data.target
    if isinstance(target, ValueTarget) and target.is_bounded:
        return replace(data, target=replace(target, low=-np.inf, high=np.inf))
    return data


def _warn_without_skill(evaluation: Evaluation, estimator: Any, has_groups: bool) -> None:
    if evaluation.score is None or evaluation.score.beats_baseline():
        return
    others = [] if isinstance(estimator, AutoKernel) else ["--model auto", "apg tune"]
    advice = f"Try {' or '.join([*others, 'other columns'])}."
    advice += " For known groups, try --split-by none." * has_groups
    advice += " For a rare class, try --balanced." * bool(others and is_classifier(estimator))
    warnings.warn(
        f"On the held-out rows, the model is no better than always answering the same. {advice}",
        stacklevel=1,
    )


def _check_format(format: str, estimator: Any, data: Dataset) -> None:
    """Refuse now what an export is sure to refuse after the training."""
    if format != "apg" and not isinstance(estimator, KernelEstimator):
        name = "The auto model" if isinstance(estimator, AutoKernel) else "knn"
        name = "Clusters" if isinstance(estimator, ClusterMixin) else name
        raise ValueError(f"{name} cannot be exported. Save it under a name such as model.apg.")
    if format != "apg":
        check_exportable(estimator)
    if format == "libsvm":
        data.table.encoding.columns.libsvm_index()
        if isinstance(data.target, ClassTarget):
            libsvm.whole_numbers(np.array(data.target.labels))
