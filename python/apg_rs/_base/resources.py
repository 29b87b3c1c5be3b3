"""The threads and the memory that this process may use."""

import os
import sys
import threading
from contextlib import ExitStack
from functools import cache
from typing import Any

import joblib
import psutil
from threadpoolctl import ThreadpoolController

from apg_rs import _core
from apg_rs._core import Job


def thread_count(n_jobs: int | None) -> int:
    """The threads for `n_jobs`: that many, or for None and -1 all cores, for -2 all but one.

    "All" stops at the caller's affinity, the CPU quota, `OMP_NUM_THREADS` (by which joblib's
    workers learn their share) and `threadpoolctl.threadpool_limits`.
    """
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else None
    cores = _cores(allowed)
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        cores = min(cores, int(limit))
    # `threadpool_limits` sets every OpenMP library, where one package would set only its own.
    cores = min(cores, max((library.num_threads for library in _openmp()), default=cores))
    return max(1, cores + 1 + int(n_jobs or -1))


@cache
def _cores(allowed: int | None) -> int:
    """The count takes reading files, so it is kept for each number of `allowed` cores."""
    # joblib reads only the outermost group's quota.
    return min(int(joblib.cpu_count()), _core.cores_in_container() or sys.maxsize)


@cache
def _libraries() -> ThreadpoolController:
    # This loads scikit-learn's OpenMP and the BLAS of NumPy and SciPy.
    import sklearn  # noqa: F401

    return ThreadpoolController()


@cache
def _openmp() -> list[Any]:
    return list(_libraries().select(user_api="openmp").lib_controllers)


def memory_limit() -> int:
    """The most bytes that this process could get: the machine's, or what its container leaves."""
    total, left = psutil.virtual_memory().total, _core.left_in_container()
    return int(total if left is None else min(total, left))


def new_job(n_jobs: int | None) -> Job:
    """A job without a deadline or reports."""
    return Job(thread_count(n_jobs))


class _OneBlasThread:
    """For small products between calls into the core, which BLAS's idle threads would slow.

    BLAS has one setting for the process. So the first fit to enter lowers it, and the last to leave
    restores it, in whatever order they do. threadpoolctl's own `limit` lets only the thread that
    lowered it restore it, so each library is set directly.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._limits = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                for library in _libraries().select(user_api="blas").lib_controllers:
                    self._limits.callback(library.set_num_threads, library.num_threads)
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limits.close()


one_blas_thread = _OneBlasThread()
