"""`apg fit` and `apg tune`: score a model on rows that it has not seen, and then fit it to all."""

import time
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from apg_rs._base.estimator import KernelEstimator
from apg_rs._cli import dataset
from apg_rs._cli.dataset import Dataset
from apg_rs._cli.folders import connect
from apg_rs._cli.learners import adjusted, choose_estimator, for_cluster, search
from apg_rs._cli.options import Grid, Learner, Reading, Results, Roles, gather
from apg_rs._cli.outputs import check_outputs
from apg_rs._cli.report import describe, show, telling
from apg_rs._cli.scores import Score, score_for
from apg_rs._io import format_of, libsvm, save
from apg_rs._io.exportable import check_exportable
from apg_rs._io.tables import ClassTarget, TableModel

_MOST_HELD_OUT = 0.9


def run(flags: dict[str, Any], grid: Grid | None = None) -> None:
    started = time.perf_counter()
    reading, learner = gather(Reading, flags), gather(Learner, flags)
    results = gather(Results, flags)
    check_outputs(results, reading.data)
    if not 0 <= results.holdout <= _MOST_HELD_OUT:
        raise ValueError(f"--holdout must be from 0 to {_MOST_HELD_OUT}.")
    notices: list[str] = []
    with ExitStack() as stack:
        read = dataset.read
        if reading.scheduler is not None:
            learner = for_cluster(learner)
            cluster = stack.enter_context(connect(reading.scheduler, reading.data))
            from apg_rs._cli import remote

            read = partial(remote.read, cluster)
        with telling(notices):
            data = read(reading, gather(Roles, flags), notices)
        model, score, found = _learn(data, learner, grid, results, notices)
    if results.out:
        save(model, results.out)
    summary = {"data": str(reading.data), "format": data.format} | describe(model)
    summary |= {"out": results.out and str(results.out), "notices": notices}
    show(summary | {"seconds": time.perf_counter() - started}, results.as_json)
    if results.plot:
        from apg_rs._cli.figures import draw_fit

        draw_fit(results.plot, model.estimator, data.at_hand(), score, found)


def _learn(
    data: Dataset, learner: Learner, grid: Grid | None, results: Results, notices: list[str]
) -> tuple[TableModel, Score, Any]:
    """The model, its score on the held-out rows, and the search if there was one."""
    estimator = choose_estimator(learner, data)
    if results.out:
        _check_format(format_of(results.out), estimator, data)
    test = data.held_out(results.holdout, learner.seed)
    train, held = ~test, int(test.sum())
    if getattr(estimator, "n_neighbors", 0) > (rest := len(data.y) - held):
        raise ValueError(f"Set --neighbors to at most the {rest:,} rows to train on.")
    if results.plot and not held and not grid and not hasattr(estimator, "C"):
        raise ValueError("There is nothing to plot: this model has only its held-out score.")
    report: dict[str, Any] = {"rows": len(data.y)}

    found = None
    if grid:
        with telling(notices):
            found = search(estimator, grid, learner.seed, data.X[train], data.y[train], notices)
        estimator.set_params(**found.best_params_)
        report["tuning"] = {
            "candidates": len(found.cv_results_["params"]),
            "folds": grid.folds,
            "scoring": found.scoring or ("accuracy" if hasattr(data.target, "labels") else "r2"),
            "score": found.best_score_,
            "best": found.best_params_,
        }
    score = score_for(data.target)
    if held:
        estimator = adjusted(estimator, max_time=learner.max_time and learner.max_time / 2)
        trial = adjusted(estimator).fit(data.X[train], data.y[train])
        for truth, answers in data.answered(trial, test):
            score.add(truth.astype(np.float64), answers)
    report["held_out"] = score.summary()

    final = adjusted(estimator, probability=True).fit(data.X, data.y)
    # The machine that predicts has its own cores.
    final.set_params(n_jobs=None)
    return TableModel(data.columns, data.target, final, report), score, found


def _check_format(format: str, estimator: Any, data: Dataset) -> None:
    """Refuse now what an export is sure to refuse after the training."""
    if format != "apg" and not isinstance(estimator, KernelEstimator):
        raise ValueError("knn cannot be exported. Save it under a name such as model.apg.")
    if format != "apg":
        check_exportable(estimator)
    if format == "libsvm":
        data.columns.libsvm_index()
        if isinstance(data.target, ClassTarget):
            libsvm.whole_numbers(np.array(data.target.labels))
