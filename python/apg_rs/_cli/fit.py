"""`apg fit` and `apg tune`: score a model on rows that it has not seen, and then fit it to all."""

import time
from typing import Any

import numpy as np

from apg_rs._cli import dataset
from apg_rs._cli.dataset import Dataset
from apg_rs._cli.learners import adjusted, choose_estimator, search
from apg_rs._cli.options import Grid, Learner, Reading, Results, Roles, gather
from apg_rs._cli.outputs import check_outputs
from apg_rs._cli.report import describe, show, telling
from apg_rs._cli.scores import score_for
from apg_rs._estimator import KernelEstimator
from apg_rs._io import format_of, libsvm, save
from apg_rs._io.tables import ClassTarget, TableModel
from apg_rs._types import Indices

_MOST_HELD_OUT = 0.9


def run(flags: dict[str, Any], grid: Grid | None = None) -> None:
    started = time.perf_counter()
    reading, learner = gather(Reading, flags), gather(Learner, flags)
    results = gather(Results, flags)
    check_outputs(results, reading.data)
    notices: list[str] = []
    with telling(notices):
        data = dataset.read(reading, gather(Roles, flags), notices)
    estimator = choose_estimator(learner, data)
    if results.out:
        _check_format(format_of(results.out), estimator, data)
    train, test = _hold_out(data, results.holdout, learner.seed)
    if getattr(estimator, "n_neighbors", 0) > len(train):
        raise ValueError(f"Set --neighbors to at most the {len(train):,} rows to train on.")
    if results.plot and not len(test) and not isinstance(estimator, KernelEstimator):
        raise ValueError("There is nothing to plot: knn has only its held-out score.")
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
    if len(test):
        estimator = adjusted(estimator, max_time=learner.max_time and learner.max_time / 2)
        trial = adjusted(estimator).fit(data.X[train], data.y[train])
        score.add(data.y[test].astype(np.float64), trial.predict(data.X[test]))
    report["held_out"] = score.summary()

    final = adjusted(estimator, probability=True).fit(data.X, data.y)
    # The machine that predicts has its own cores.
    final.set_params(n_jobs=None)
    model = TableModel(data.columns, data.target, final, report)
    if results.out:
        save(model, results.out)
    summary = {"data": str(reading.data), "format": data.format} | describe(model)
    summary |= {"out": results.out and str(results.out), "notices": notices}
    show(summary | {"seconds": time.perf_counter() - started}, results.as_json)
    if results.plot:
        from apg_rs._cli.figures import draw_fit

        draw_fit(results.plot, final, data, score, found)


def _check_format(format: str, estimator: Any, data: Dataset) -> None:
    """Refuse now what an export is sure to refuse after the training."""
    if format != "apg" and not isinstance(estimator, KernelEstimator):
        raise ValueError("Only SVMs can be exported. Save knn under a name such as model.apg.")
    if format == "libsvm":
        data.columns.libsvm_index()
        if isinstance(data.target, ClassTarget):
            libsvm.whole_numbers(np.array(data.target.labels))


def _hold_out(data: Dataset, share: float, seed: int) -> tuple[Indices, Indices]:
    """The rows to train on and to score on. Each class gives that share, rounded down."""
    if not 0 <= share <= _MOST_HELD_OUT:
        raise ValueError(f"--holdout must be from 0 to {_MOST_HELD_OUT}.")
    strata = data.y if isinstance(data.target, ClassTarget) else np.zeros(len(data.y), np.intp)
    order = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
    groups = np.split(order, np.cumsum(np.bincount(strata))[:-1])
    is_held = np.zeros(len(strata), bool)
    is_held[np.concatenate([rows[: int(share * len(rows))] for rows in groups])] = True
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)
