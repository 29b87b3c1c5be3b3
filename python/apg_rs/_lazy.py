"""Dask input: telling it from other input, a task's threads, and lazy predictions.

Dask is an extra, so it is imported only once something of its own has been passed in.
"""

import copy
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted

from apg_rs._core import Job
from apg_rs._jobs import thread_count
from apg_rs._types import Data

_Method = TypeVar("_Method", bound=Callable[..., Any])

#: Where no limit is set, a worker is taken to have this many bytes.
_ASSUMED_MEMORY = 4 << 30


def is_lazy(data: Data) -> bool:
    """Whether it is a Dask array, DataFrame or Series."""
    return hasattr(type(data), "to_delayed") and hasattr(type(data), "ndim")


def is_frame(data: Data) -> bool:
    """Whether lazy data is a DataFrame or a Series, and not an array."""
    return hasattr(data, "map_partitions")


def in_whole_rows(array: Data) -> Data:
    """A Dask array, chunked along its first axis alone."""
    split = [axis for axis in range(1, array.ndim) if array.numblocks[axis] > 1]
    return array.rechunk(dict.fromkeys(split, -1), method="tasks") if split else array


def _worker() -> Any:
    """The worker that runs this task, or None."""
    with suppress(KeyError, ValueError):
        return sys.modules["distributed"].get_worker()


def task_threads(n_jobs: int | None) -> int:
    """As many as the worker has, or without one as `n_jobs` says.

    The core has one pool of each size in a process. So tasks that run side by side share these
    threads, and a task that runs alone has them all.
    """
    worker = _worker()
    return int(worker.state.nthreads) if worker else thread_count(n_jobs)


def spare_bytes() -> int:
    """For a worker's caches, which Dask neither sees nor can spill: a sixteenth of its limit.

    Without a worker, each pass makes the chunks anew, and nothing about them can be kept.
    """
    worker = _worker()
    return int(worker.memory_manager.memory_limit or _ASSUMED_MEMORY) // 16 if worker else 0


def task_job(n_jobs: int | None) -> Job:
    """A job that ends when its task is cancelled. By itself, Dask lets a running task finish."""
    if not (worker := _worker()):
        return Job(task_threads(n_jobs))
    task = worker.state.tasks.get(worker.get_current_task())

    def watch(_: float) -> None:
        if task is None or task.state == "cancelled":
            # Unlike an error, this does no harm if the task has just become wanted again.
            raise sys.modules["distributed"].Reschedule

    return Job(task_threads(n_jobs), None, watch)


def lazily(method: _Method) -> _Method:
    """For Dask input, make a method that answers row by row return a Dask array."""

    @wraps(method)
    def answer(self: Any, X: Data) -> Any:
        return _map_rows(self, method.__name__, X) if is_lazy(X) else method(self, X)

    return cast(_Method, answer)


def _map_rows(estimator: Any, name: str, X: Data) -> Any:
    import dask.array

    answer, shared, empty = _answering(estimator, name, X)
    if is_frame(X):
        return X.map_partitions(answer, shared, meta=empty, enforce_metadata=False)
    axes = dict(zip("k", empty.shape[1:], strict=False))
    inputs = (in_whole_rows(X), "ij", shared, None)
    return dask.array.blockwise(
        answer, ("i", *axes), *inputs, new_axes=axes, concatenate=True, meta=empty, token=name
    )


def _answering(estimator: Any, name: str, X: Data) -> tuple[Any, Any, Any]:
    """A function of rows and a model that calls this method, that model, and an empty answer."""
    import dask

    check_is_fitted(estimator)
    # One row shows the answers' type and width, and whether the columns are the right ones.
    empty = getattr(estimator, name)(_row_like(X, estimator))[:0]
    # The copy is safe from a later fit. As one task, it goes to each worker once.
    model = copy.copy(estimator)
    vars(model).pop("history_", None)
    return partial(_answer, name, empty), dask.delayed(model, traverse=False), empty


def _row_like(X: Data, estimator: Any) -> Data:
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but it has {X.ndim} dimensions.")
    if callable(estimator.kernel):
        return estimator._training_data[:1]
    if is_frame(X):
        return type(X._meta)(np.zeros((1, len(X.columns))), columns=X.columns)
    return np.zeros((1, estimator.n_features_in_ if np.isnan(X.shape[1]) else X.shape[1]))


def _answer(name: str, empty: Any, rows: Data, model: Any) -> Any:
    if rows.shape[0] == 0:
        return empty
    model = copy.copy(model)
    model.n_jobs = task_threads(model.n_jobs)
    return getattr(model, name)(rows)


class LazyScore:
    """Comes before scikit-learn's mixin, whose `score` needs to know the number of rows."""

    def score(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy, or for regression R². For Dask input, a value for each row is gathered."""
        if is_lazy(X):
            from apg_rs._backends.on_dask import gather_answers

            answer, shared, _ = _answering(self, "predict", X)
            predicted, y, sample_weight = gather_answers(answer, shared, X, y, sample_weight)
        else:
            predicted = self.predict(X)  # type: ignore[attr-defined]
        metric = accuracy_score if is_classifier(self) else r2_score
        return float(metric(y, predicted, sample_weight=sample_weight))
