"""The threads and the memory of the task that is running, on a worker or in this process."""

import sys
from contextlib import suppress
from typing import Any

from apg_rs._base.budget import OnProgress, TimeBudget
from apg_rs._base.resources import thread_count
from apg_rs._core import Job

#: Where no limit is set, a worker is taken to have this many bytes.
_ASSUMED_MEMORY = 4 << 30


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
    return Job(task_threads(n_jobs), None, _watch())


def task_time(n_jobs: int | None, seconds: float) -> TimeBudget:
    """A budget whose timed jobs end in the same way."""
    return TimeBudget(task_threads(n_jobs), seconds, _watch())


def _watch() -> OnProgress | None:
    if not (worker := _worker()):
        return None
    task = worker.state.tasks.get(worker.get_current_task())

    def watch(_: float) -> None:
        if task is None or task.state == "cancelled":
            # Unlike an error, this does no harm if the task has just become wanted again.
            raise sys.modules["distributed"].Reschedule

    return watch
