"""`--scheduler`."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from apg_rs._tables.read.parquet import parquet_parts

if TYPE_CHECKING:
    from apg_rs._rows.dask.cluster import Cluster


def connect(address: str, data: Path) -> "AbstractContextManager[Cluster]":
    """The cluster at `address`, whose workers are to read `data`."""
    try:
        from apg_rs._rows.dask.cluster import connected
    except ModuleNotFoundError as error:
        raise ImportError(
            "--scheduler needs the package dask: pip install 'apg_rs[dask]'"
        ) from error
    files = parquet_parts(data)
    with files[0].path.open("rb") as file:
        if not data.is_dir() and file.read(4) != b"PAR1":
            raise ValueError("--scheduler needs a Parquet file, or a folder of them.")
    return connected(address, files)
