"""Connecting to a cluster by its address, and giving it a task for each of some files."""

import asyncio
import logging
import operator
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeVar

import dask.array
import distributed

from apg_rs._rows.dask import scheduler as schedulers

_Result = TypeVar("_Result")


class Cluster:
    """The scheduler of one command, and the files that its workers read."""

    def __init__(self, scheduler: schedulers.Scheduler, files: list[Any]) -> None:
        self.scheduler, self.files = scheduler, files

    def keep(self, function: Callable[..., Any], *arguments: list[Any]) -> list[Any]:
        """Handles of the results, which stay on the workers."""
        return self.scheduler.keep(self.scheduler.tasks(function, *arguments))

    def share(self, value: Any) -> list[Any]:
        """A handle for each file of a value that is sent once."""
        return [self.scheduler.share(value)] * len(self.files)

    def joined(self, parts: list[Any], field: str, sizes: list[int], like: Any) -> Any:
        """That field of all `parts`, as a Dask array with rows like those of `like`."""
        take = dask.delayed(operator.attrgetter(field))
        chunks = [
            dask.array.from_delayed(take(part), (size, *like.shape[1:]), like.dtype)
            for part, size in zip(parts, sizes, strict=True)
        ]
        return dask.array.concatenate(chunks)

    def stream(self, function: Callable[..., _Result], *arguments: list[Any]) -> Iterator[_Result]:
        """The results in order, of which this process holds only one at a time."""
        return self.scheduler.stream(function, *arguments)


@contextmanager
def connected(address: str, files: list[Any]) -> Iterator[Cluster]:
    # Dask would log tracebacks of what the command then reports in one line.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    asyncio.run(_greet(address))
    with (
        distributed.Client(address, timeout=schedulers.ANSWER_SECONDS),
        closing(schedulers.active_scheduler()) as scheduler,
    ):
        yield Cluster(scheduler, files)


async def _greet(address: str) -> None:
    """A client would wait for ever on a port that is open and silent."""
    seconds = schedulers.ANSWER_SECONDS
    options = distributed.Security().get_connection_args("client")
    try:
        async with asyncio.timeout(seconds):
            await (await distributed.comm.connect(address, **options)).close()
    except OSError:
        raise schedulers.no_answer(address, seconds) from None
    except ValueError as error:
        raise ValueError(f"A scheduler's address is like tcp://host:8786: {error}.") from None
