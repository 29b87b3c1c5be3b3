"""Checking where results will go, before the work that makes them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from apg_rs._base.files import no_more_open_than
from apg_rs._cli.options import DataFlags
from apg_rs._tables.read.parquet import parquet_parts


def _is_same(a: Path, b: Path) -> bool:
    """Two names can be one file, as where letter case does not count."""
    return a.samefile(b) if a.exists() and b.exists() else a == b


@contextmanager
def guarded_outputs(flags: DataFlags, *inputs: Path) -> Iterator[None]:
    """Outputs that replace no input, and are no more open than any."""
    parts = [part.path for folder in inputs if folder.is_dir() for part in parquet_parts(folder)]
    files = [Path("/dev/stdin") if str(path) == "-" else path for path in (*inputs, *parts)]
    files = [path for path in files if path.is_file() or path.is_dir()]
    _check(flags, files)
    with no_more_open_than(*files):
        yield


def _check(flags: DataFlags, inputs: list[Path]) -> None:
    taken = [path.resolve() for path in inputs]
    for path in filter(None, (flags.out, flags.plot)):
        if path.is_dir():
            raise ValueError(f"{str(path)!r} is a folder.")
        if path.exists() and not path.is_file():
            continue
        if any(_is_same(path.resolve(), other) for other in taken):
            raise ValueError(f"{str(path)!r} would be overwritten, and this command needs it too.")
        if path.suffix.lower() == ".parquet" and set(path.resolve().parents).intersection(taken):
            raise ValueError(
                f"{str(path)!r} would become a part of the data. Choose another folder."
            )
        if not os.access(path.resolve().parent, os.W_OK | os.X_OK):
            raise ValueError(f"{str(path)!r} is in a folder that is missing or cannot be written.")
        taken.append(path.resolve())
    if flags.plot:
        from apg_rs._cli.figures import check_format

        check_format(flags.plot)
