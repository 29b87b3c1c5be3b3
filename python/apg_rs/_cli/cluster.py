"""`--scheduler`: connecting to a Dask cluster, and giving it a task for each Parquet file."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

try:
    import dask.array
    import distributed
except ModuleNotFoundError as error:
    raise ImportError("--scheduler needs the package dask: pip install 'apg_rs[dask]'") from error

from apg_rs._backends.on_dask import scheduler as schedulers
from apg_rs._cli.folders import parquet_files

_Result = TypeVar("_Result")


class Cluster:
    """The scheduler of one command, and the files that its workers read."""

    def __init__(self, scheduler: schedulers.Scheduler, files: list[Path], threads: int) -> None:
        self.scheduler, self.files, self._window = scheduler, files, 2 * max(threads, 1)

    def keep(self, function: Callable[..., Any], *arguments: list[Any]) -> list[Any]:
        """Handles of the results, which stay on the workers."""
        return self.scheduler.keep(list(map(dask.delayed(function), *arguments)))

    def share(self, value: Any) -> list[Any]:
        """A handle for each file of a value that is sent once."""
        return self.scheduler.keep([dask.delayed(value, traverse=False)]) * len(self.files)

    def stream(self, function: Callable[..., _Result], *arguments: list[Any]) -> Iterator[_Result]:
        """The results in order, of which this process holds only a few for each thread."""
        for start in range(0, len(arguments[0]), self._window):
            own = (each[start : start + self._window] for each in arguments)
            yield from self.scheduler.each(function, *own)


@contextmanager
def connected(address: str, data: Path) -> Iterator[Cluster]:
    files = parquet_files(data) if data.is_dir() else [data]
    with files[0].open("rb") as file:
        if not data.is_dir() and file.read(4) != b"PAR1":
            raise ValueError("--scheduler needs a Parquet file, or a folder of them.")
    # Dask would log tracebacks of what the command then reports in one line.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    asyncio.run(_greet(address))
    with (
        distributed.Client(address, timeout=schedulers.ANSWER_SECONDS) as client,
        closing(schedulers.active_scheduler()) as scheduler,
    ):
        threads = sum(client.nthreads().values())
        yield Cluster(scheduler, [file.absolute() for file in files], threads)


async def _greet(address: str) -> None:
    """A client would wait for ever on a port that is open and silent."""
    seconds, options = (
        schedulers.ANSWER_SECONDS,
        distributed.Security().get_connection_args("client"),
    )
    try:
        async with asyncio.timeout(seconds):
            await (await distributed.comm.connect(address, **options)).close()
    except OSError:
        raise schedulers.no_answer(address, seconds) from None
    except ValueError as error:
        raise ValueError(f"--scheduler takes an address like tcp://host:8786: {error}.") from None
