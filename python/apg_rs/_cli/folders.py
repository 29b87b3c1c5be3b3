"""A folder of Parquet files as one table."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from apg_rs._base.budget import Report
from apg_rs._cli.tables import Batch, Parquet
from apg_rs._io.tables.cells import locate

if TYPE_CHECKING:
    from apg_rs._dask.cluster import Cluster

_SUFFIXES = (".parquet", ".parq", ".pq")


def parquet_files(folder: Path) -> list[Path]:
    """In the order of their names, where part.9 comes before part.10."""

    def is_data(path: Path) -> bool:
        return path.suffix.lower() in _SUFFIXES and not path.name.startswith((".", "_"))

    def in_order(path: Path) -> tuple[list[str], str]:
        return [word.zfill(20) for word in re.split(r"(\d+)", path.name)], path.name

    entries = sorted(folder.iterdir(), key=in_order)
    # Skipping these would lose rows, and reading them the column that is in their names.
    for entry in entries:
        if entry.is_dir() and ("=" in entry.name or is_data(entry)):
            raise ValueError(
                f"{str(entry)!r} is a folder. The Parquet files must lie side by side."
            )
    if files := list(filter(is_data, entries)):
        return files
    raise ValueError(f"The folder {str(folder)!r} has no file whose name ends in .parquet.")


def connect(address: str, data: Path) -> "AbstractContextManager[Cluster]":
    """`--scheduler`: the cluster at `address`, whose workers are to read `data`."""
    try:
        from apg_rs._dask.cluster import connected
    except ModuleNotFoundError as error:
        raise ImportError(
            "--scheduler needs the package dask: pip install 'apg_rs[dask]'"
        ) from error
    files = parquet_files(data) if data.is_dir() else [data]
    with files[0].open("rb") as file:
        if not data.is_dir() and file.read(4) != b"PAR1":
            raise ValueError("--scheduler needs a Parquet file, or a folder of them.")
    return connected(address, files)


@contextmanager
def naming(file: Path) -> Iterator[None]:
    """Say in which file an error was met."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In {str(file)!r}: {error}") from None


class ParquetFolder:
    """The first file names the columns. The others may have them in another order or type."""

    format = "Parquet"

    def __init__(
        self, database: duckdb.DuckDBPyConnection, folder: Path, report: Report | None
    ) -> None:
        self._database, self._files, self._report = database, parquet_files(folder), report
        with naming(self._files[0]):
            self.names = Parquet(database, self._files[0], None).names

    def notices(self) -> Iterator[str]:
        yield from ()

    def batches(self, columns: Sequence[int], texts: Sequence[int]) -> Iterator[Batch]:
        for done, file in enumerate(self._files, 1):
            with naming(file):
                part = Parquet(self._database, file, None)
                wanted = ([self.names[at] for at in places] for places in (columns, texts))
                yield from part.batches(*(locate(names, part.names) for names in wanted))
            if self._report:
                self._report(done / len(self._files))
