"""Running a function on every chunk: on the active client's cluster, or else in this process.

Chunks and shared values are results of tasks, and are never scattered. So Dask can make them again
if their worker dies.
"""

import asyncio
import math
import sys
import threading
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import dask
import joblib
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from dask.utils import parse_timedelta

from apg_rs._base.slices import row_slices
from apg_rs._core import DeadlineError

_Result = TypeVar("_Result")

#: The seconds in which a scheduler must answer before any work is sent to it.
ANSWER_SECONDS = 5
#: While waiting for a result, the seconds between two calls to see that the scheduler is there.
_WATCH_SECONDS = 1
#: The most partial results that one task, or the client, adds up.
_FAN_IN = 16
#: Without a cluster, `stream` runs this many tasks for each thread before it yields their results.
_TASKS_PER_THREAD = 2


class Scheduler(ABC):
    """A handle stands for a value that is, or will be, somewhere among the workers."""

    @abstractmethod
    def keep(self, tasks: list[Delayed]) -> list[Any]:
        """Handles of values that many passes will use."""

    def run_once(self, tasks: list[Delayed]) -> list[Delayed]:
        """Tasks with the same values, for `tasks` that are too costly to run in every pass."""
        return tasks

    def held(self, tasks: list[Delayed]) -> list[Delayed]:
        """Tasks with the same values, which on a cluster are made once and stay there."""
        return tasks

    @staticmethod
    def tasks(function: Callable[..., Any], *arguments: list[Any]) -> list[Delayed]:
        """As from the built-in `map`. The `arguments` may be tasks or handles."""
        return list(map(dask.delayed(function), *arguments))

    def share(self, value: Any) -> Any:
        """A handle of a value that is sent once."""
        return self.keep([dask.delayed(value, traverse=False)])[0]

    @abstractmethod
    def release(self, handles: list[Any]) -> None:
        """Give up values that were kept."""

    @abstractmethod
    def compute(self, tasks: list[Delayed]) -> list[Any]:
        """The values of `tasks`."""

    @abstractmethod
    def threads(self) -> int:
        """How many tasks run at once."""

    @abstractmethod
    def stream(self, function: Callable[..., _Result], *arguments: list[Any]) -> Iterator[_Result]:
        """The results in order, for long tasks with large results."""

    @abstractmethod
    def close(self) -> None:
        """Give up all values, and all work that is not done."""

    @abstractmethod
    def _map(self, function: Callable[..., Any], *arguments: list[Any]) -> list[Any]:
        """Handles of the results, as from the built-in `map`."""

    @abstractmethod
    def _gather(self, handles: list[Any], deadline: float = math.inf) -> list[Any]:
        """Their values, or at the deadline a `DeadlineError`."""

    def each(self, function: Callable[..., _Result], *arguments: list[Any]) -> list[_Result]:
        return self._gather(self._map(function, *arguments))

    def total(self, function: Callable[..., Any], *arguments: list[Any], seconds: float) -> Any:
        """The sum of the results, over a tree that depends on nothing but their number."""
        handles = self._map(function, *arguments)
        while len(handles) > _FAN_IN:
            handles = self._map(sum, [handles[part] for part in row_slices(len(handles), _FAN_IN)])
        return sum(self._gather(handles, time.monotonic() + seconds))


class _Local(Scheduler):
    """Nothing is kept, since all rows may not fit here. Each pass makes the chunks anew."""

    def __init__(self) -> None:
        self._folders = ExitStack()

    def run_once(self, tasks: list[Delayed]) -> list[Delayed]:
        """The values wait on disk, where Dask's local shuffle puts all rows too."""
        folder = self._folders.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        paths = [Path(folder, str(i)) for i in range(len(tasks))]
        self._gather(self._map(joblib.dump, tasks, paths))
        return self._map(joblib.load, paths)

    def keep(self, tasks: list[Delayed]) -> list[Any]:
        return tasks

    def release(self, handles: list[Any]) -> None:
        """They hold no values."""

    def compute(self, tasks: list[Delayed]) -> list[Any]:
        return self._gather(tasks)

    def threads(self) -> int:
        return int(dask.config.get("num_workers", None) or CPU_COUNT)

    def stream(self, function: Callable[..., _Result], *arguments: list[Any]) -> Iterator[_Result]:
        for tasks in row_slices(len(arguments[0]), _TASKS_PER_THREAD * self.threads()):
            yield from self.each(function, *(values[tasks] for values in arguments))

    def close(self) -> None:
        """Dask's local schedulers hold nothing, and start no task after an error."""
        self._folders.close()

    def _map(self, function: Callable[..., Any], *arguments: list[Any]) -> list[Any]:
        return self.tasks(function, *arguments)

    def _gather(self, handles: list[Any], deadline: float = math.inf) -> list[Any]:
        watch = Callback(pretask=lambda *_: _seconds_until(deadline))
        callbacks = [*Callback.active, watch._callback]
        return list(dask.compute(*handles, callbacks=callbacks, optimize_graph=False))


class _Cluster(Scheduler):
    def __init__(self, client: Any) -> None:
        self._client = client
        self._kept: list[Any] = []
        #: The tasks of the pass that is under way.
        self._running: list[Any] = []
        if not self._call_scheduler(ANSWER_SECONDS):
            warnings.warn("The Dask cluster has no workers. Waiting for one.", stacklevel=2)

    def keep(self, tasks: list[Delayed]) -> list[Any]:
        futures: list[Any] = self._client.compute(tasks, optimize_graph=False)
        self._kept += futures
        return futures

    def held(self, tasks: list[Delayed]) -> list[Delayed]:
        return list(map(dask.delayed, self.keep(tasks)))

    def release(self, handles: list[Any]) -> None:
        _release(handles.copy())

    def compute(self, tasks: list[Delayed]) -> list[Any]:
        self._running = self._client.compute(tasks, optimize_graph=False)
        return self._gather(self._running)

    def threads(self) -> int:
        return max(1, sum(self._call_scheduler(_patience()).values()))

    def stream(self, function: Callable[..., _Result], *arguments: list[Any]) -> Iterator[_Result]:
        """Each result leaves its worker as soon as those before it have."""
        try:
            for future in self._map(function, *arguments):
                yield self._fetch([future])[0]
                future.release()
        finally:
            _release(self._running)

    def close(self) -> None:
        _release(self._running)
        _release(self._kept)

    def _map(self, function: Callable[..., Any], *arguments: list[Any]) -> list[Any]:
        # With priority, a chunk is used as soon as it is made, and before it can be spilled.
        futures: list[Any] = self._client.map(function, *arguments, pure=False, priority=1)
        self._running += futures
        return futures

    def _gather(self, handles: list[Any], deadline: float = math.inf) -> list[Any]:
        try:
            return self._fetch(handles, deadline)
        finally:
            _release(self._running)

    def _fetch(self, handles: list[Any], deadline: float = math.inf) -> list[Any]:
        try:
            for future in handles:
                self._await(future, deadline)
            return list(self._client.gather(handles))
        except CancelledError:
            self._call_scheduler(ANSWER_SECONDS)
            raise

    def _await(self, future: Any, deadline: float) -> None:
        # Nothing here catches a `TimeoutError`, which could be a signal handler's.
        is_done = threading.Event()
        future.add_done_callback(lambda _: is_done.set())
        while not (future.done() or is_done.wait(min(_WATCH_SECONDS, _seconds_until(deadline)))):
            self._call_scheduler(_patience())
        if future.status in ("error", "cancelled"):
            future.result()

    def _call_scheduler(self, seconds: float) -> dict[str, int]:
        """Each worker's threads."""
        client = self._client

        async def call() -> Any:
            try:
                return await asyncio.wait_for(client.scheduler.ncores(), seconds)
            except OSError:
                raise no_answer(client.scheduler.address, seconds) from None

        threads: dict[str, int] = client.sync(call)
        return threads


def active_scheduler() -> Scheduler:
    """The one that `dask.compute` would use."""
    client = getattr(get_scheduler(), "__self__", None)
    distributed = sys.modules.get("distributed")
    return _Cluster(client) if distributed and isinstance(client, distributed.Client) else _Local()


def no_answer(address: str, seconds: float) -> ConnectionError:
    return ConnectionError(
        f"The Dask scheduler at {address} did not answer within {seconds:g} seconds."
    )


def _patience() -> float:
    """A scheduler that is under way may be busy, and gets as long as Dask's workers give it."""
    return float(parse_timedelta(dask.config.get("distributed.comm.timeouts.connect")))


def _release(futures: list[Any]) -> None:
    """This does not wait for the scheduler, and works although a traceback holds the futures."""
    while futures:
        futures.pop().release()


def _seconds_until(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise DeadlineError
    return seconds
