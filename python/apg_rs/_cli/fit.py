"""`apg fit` and `apg tune`: from the flags to a `TableModel`, and from that to a report."""

import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import ClusterMixin, is_classifier

from apg_rs._auto.base import AutoKernel
from apg_rs._base.pipelines import adjusted
from apg_rs._cli import learners
from apg_rs._cli.options import UNSUPERVISED, FitFlags, KernelName, ModelName, TuneFlags
from apg_rs._cli.outputs import guarded_outputs
from apg_rs._cli.reading import read, read_on
from apg_rs._cli.report import describe, printing_notices, show
from apg_rs._cli.scheduler import connect
from apg_rs._io import format_of, save
from apg_rs._io.libsvm.write import whole_numbers
from apg_rs._kernel_machine.base import KernelEstimator
from apg_rs._neighbors.base import Neighbors
from apg_rs._ridge.estimator import KernelRidge
from apg_rs._table_model.dataset import Dataset
from apg_rs._table_model.fitting import needs_calibration, scores_itself
from apg_rs._table_model.model import MAX_HOLDOUT, Evaluation, TableModel
from apg_rs._tables.cells import quoted
from apg_rs._tables.encode.layouts import NamedColumns
from apg_rs._tables.encode.targets import ClassTarget, ValueTarget
from apg_rs._tables.read.parquet import Parquet

#: A class with a smaller share of the rows may well never be the likeliest.
_RARE_SHARE = 0.25


def run(flags: FitFlags) -> None:
    with guarded_outputs(flags, flags.data):
        _run(flags)


def _run(given: FitFlags) -> None:
    started, notices = time.perf_counter(), list[str]()
    if not 0 <= given.holdout <= MAX_HOLDOUT:
        raise ValueError(f"--holdout must be from 0 to {MAX_HOLDOUT}.")
    is_split = {given.split_by, given.time} - {None, "none"}
    if given.task in UNSUPERVISED and (given.scheduler or is_split):
        raise ValueError(f"--task {given.task} takes no --scheduler, --split-by or --time.")
    # Standardised bits would no longer be sets, and an auto model always scales.
    is_unscaled = given.no_scale or given.kernel == KernelName["tanimoto"]
    flags = replace(given, no_scale=is_unscaled and given.model != ModelName.auto)

    with ExitStack() as stack:
        with printing_notices(notices):
            if flags.scheduler is None:
                data, data_format = read(flags, notices)
                flags = learners.for_export(flags, data_format, notices)
            else:
                flags = learners.for_export(learners.for_cluster(flags), Parquet.format, notices)
                cluster = stack.enter_context(connect(str(flags.scheduler), flags.data))
                data, data_format = read_on(cluster, flags, notices)
        reason = learners.why_not_auto(given, data_format)
        estimator = learners.choose_estimator(flags, data, reason)
        if flags.out and format_of(flags.out) == "libsvm":
            # The export is the only model, and its format has no bounds.
            data = _unbounded(data)
        if flags.out:
            _check_format(format_of(flags.out), estimator, data)
        model = TableModel(
            _prepared(estimator, data, flags),
            scale=not flags.no_scale,
            holdout=flags.holdout,
            contamination=learners.outlier_share(flags),
            random_state=flags.seed,
        )
        evaluation = model._fit(data, scores_probabilities=bool(flags.plot))

    if evaluation.trial and flags.model == ModelName.auto and len(data) > len(data.table):
        with printing_notices(notices):
            notices.append("The held-out score is that of a model of the sample alone.")
    if evaluation.search:
        with printing_notices(notices):
            notices += learners.edges_of(evaluation.search)
    with printing_notices(notices):
        notices += _score_notices(model.report_.get("held_out") or {}, flags)
    _warn_without_skill(evaluation, model.estimator_, bool(data.table.structure.split_by))
    # The machine that predicts has its own cores.
    model.estimator_.set_params(n_jobs=None)
    if flags.out:
        save(model._pin_columns(), flags.out)
    summary = {"data": str(flags.data), "format": data_format} | describe(model)
    summary |= {"out": flags.out and str(flags.out), "notices": notices, "chosen_for": reason}
    show(summary | {"seconds": time.perf_counter() - started}, flags.as_json)
    if flags.plot:
        from apg_rs._cli.figures import draw_fit

        draw_fit(flags.plot, model, data.at_hand(), evaluation)


def _prepared(estimator: Any, data: Dataset, flags: FitFlags) -> Any:
    """The estimator with its share of the time, and for `apg tune` inside a search."""
    if flags.task in UNSUPERVISED:
        return estimator
    held, grid = int(flags.holdout * len(data)), flags if isinstance(flags, TuneFlags) else None
    is_knn = isinstance(estimator, Neighbors)
    if is_knn and estimator.n_neighbors > (rest := len(data) - held):
        raise ValueError(f"Set --neighbors to at most the {rest:,} rows to train on.")
    if flags.plot and not held and not grid and (is_knn or isinstance(estimator, KernelRidge)):
        raise ValueError("There is nothing to plot: this model has only its held-out score.")
    # A search has half of the time, and the fits share the rest.
    seconds = flags.max_time and flags.max_time / (2 if grid else 1)
    is_trained_twice = held and not scores_itself(estimator, data, flags.holdout)
    fits = (2 if is_trained_twice else 1) * (2 if needs_calibration(estimator, data) else 1)
    estimator = adjusted(estimator, max_time=seconds and seconds / fits, probability=True)
    return learners.search(estimator, grid, seconds) if grid else estimator


def _unbounded(data: Dataset) -> Dataset:
    target = data.target
    if isinstance(target, ValueTarget) and target.is_bounded:
        return replace(data, target=replace(target, low=-np.inf, high=np.inf))
    return data


def _score_notices(score: dict[str, Any], flags: FitFlags) -> Iterator[str]:
    if (
        score.get("recall") == 0
        and score["baseline_accuracy"] > 1 - _RARE_SHARE
        and not flags.balanced
    ):
        yield (
            f"No held-out row of {quoted([score['positive']])} is predicted so, as is usual for a "
            "rare class. Rank rows by apg predict --probabilities, or fit with --balanced."
        )


def _warn_without_skill(evaluation: Evaluation, estimator: Any, has_groups: bool) -> None:
    if evaluation.score is None or evaluation.score.beats_baseline():
        return
    others = [] if isinstance(estimator, AutoKernel) else ["--model auto"]
    if others and not evaluation.search:
        others.append("apg tune")
    advice = f"Try {' or '.join([*others, 'other columns'])}."
    if has_groups:
        advice += (
            " For known groups, try --split-by none." if others else " That is for new groups."
        )
    if others and is_classifier(estimator):
        advice += " For a rare class, try --balanced."
    warnings.warn(
        f"On the held-out rows, the model is no better than always answering the same. {advice}",
        stacklevel=1,
    )


def _check_format(format: str, estimator: Any, data: Dataset) -> None:
    """Refuse now what an export is sure to refuse after the training."""
    columns = data.table.encoding.columns
    if isinstance(estimator, AutoKernel):
        if format == "libsvm" or (format == "onnx" and not isinstance(columns, NamedColumns)):
            raise ValueError(
                "The auto model exports only to ONNX, and only from named columns. Save it under a "
                "name such as model.apg, or choose another --model."
            )
    elif format != "apg" and not isinstance(estimator, KernelEstimator):
        name = "Clusters" if isinstance(estimator, ClusterMixin) else "knn"
        raise ValueError(f"{name} cannot be exported. Save it under a name such as model.apg.")
    elif format != "apg":
        estimator._check_exportable()
    if format == "onnx" and isinstance(columns, NamedColumns):
        columns.check_for_onnx()
    if format == "libsvm":
        columns.libsvm_index()
        if isinstance(data.target, ClassTarget):
            whole_numbers(np.array(data.target.labels))
