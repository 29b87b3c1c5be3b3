"""Predicting on chunks of rows, with the model sent to each worker once."""

import copy
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array
import numpy as np
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from apg_rs._base.types import Data
from apg_rs._rows.collection import in_whole_rows, is_frame
from apg_rs._rows.dask.alignment import aligned
from apg_rs._rows.dask.scheduler import active_scheduler
from apg_rs._rows.worker import task_threads


class Call(NamedTuple):
    """A method, and what it gets after the rows."""

    name: str
    arguments: tuple[Any, ...]
    options: dict[str, Any]

    def on(self, model: Any, rows: Data) -> Any:
        return getattr(model, self.name)(rows, *self.arguments, **self.options)


def map_rows(estimator: Any, call: Call, X: Data) -> Any:
    """The answers, as a Dask array."""
    answer, shared, empty = _answering(estimator, call, X)
    if is_frame(X):
        return X.map_partitions(answer, shared, meta=empty, enforce_metadata=False)
    axes = dict(zip("k", empty.shape[1:], strict=False))
    inputs = (in_whole_rows(X), "ij", shared, None)
    return dask.array.blockwise(
        answer, ("i", *axes), *inputs, new_axes=axes, concatenate=True, meta=empty, token=call.name
    )


def gather_predictions(estimator: Any, X: Data, y: Any, weights: Any) -> list[Any]:
    """The predictions for all rows, with their targets and weights in the same order."""
    answer, shared, _ = _answering(estimator, Call("predict", (), {}), X)
    with closing(active_scheduler()) as scheduler:
        chunks = aligned(scheduler, X, y, weights)
        tasks = [(dask.delayed(answer)(rows, shared), *rest) for rows, *rest in chunks]
        columns = zip(*scheduler.compute(list(map(dask.delayed, tasks))), strict=True)
        return [np.concatenate(parts) if np.ndim(parts[0]) else parts[0] for parts in columns]


def _answering(estimator: Any, call: Call, X: Data) -> tuple[Any, Any, Any]:
    """A function of rows and a model that calls this method, that model, and an empty answer."""
    check_is_fitted(estimator)
    # One row shows the answers' type and width, and whether the columns are the right ones.
    empty = call.on(estimator, _row_like(X, estimator))[:0]
    # The copy is safe from a later fit. As one task, it goes to each worker once.
    model = copy.copy(estimator)
    vars(model).pop("history_", None)
    return partial(_answer, call, empty), dask.delayed(model, traverse=False), empty


def _row_like(X: Data, estimator: Any) -> Data:
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but it has {X.ndim} dimensions.")
    if get_tags(estimator).input_tags.string:
        return estimator._row_like(X)
    if callable(estimator.kernel):
        return estimator._training_data[:1]
    if is_frame(X):
        return type(X._meta)(np.zeros((1, len(X.columns))), columns=X.columns)
    return np.zeros((1, estimator.n_features_in_ if np.isnan(X.shape[1]) else X.shape[1]))


def _answer(call: Call, empty: Any, rows: Data, model: Any) -> Any:
    if rows.shape[0] == 0:
        return empty
    model = copy.copy(model)
    model.n_jobs = task_threads(model.n_jobs)
    return call.on(model, rows)
