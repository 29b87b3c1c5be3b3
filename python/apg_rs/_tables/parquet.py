"""A Parquet file, or a folder of them as one table."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet

from apg_rs._base.budget import Report
from apg_rs._tables.cells import Cells, as_cells, locate
from apg_rs._tables.reader import Table, as_text, connect, stream

_SUFFIXES = (".parquet", ".parq", ".pq")
_NUMBER = r"(U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(\d+, ?\d+\))"
#: How to read the types that are not read as text.
_CASTS = {_NUMBER: "{}::DOUBLE", rf"{_NUMBER}\[\d*\]": "{}::DOUBLE[]", "INTERVAL": "epoch({})"}


def parquet_files(path: Path) -> list[Path]:
    """A file, or a folder's in the order of their names, where part.9 comes before part.10."""

    def is_data(path: Path) -> bool:
        return path.suffix.lower() in _SUFFIXES and not path.name.startswith((".", "_"))

    def in_order(path: Path) -> tuple[list[str], str]:
        return [word.zfill(20) for word in re.split(r"(\d+)", path.name)], path.name

    if not path.is_dir():
        return [path]
    entries = sorted(path.iterdir(), key=in_order)
    # Skipping these would lose rows, and reading them the column that is in their names.
    for entry in entries:
        if entry.is_dir() and ("=" in entry.name or is_data(entry)):
            raise ValueError(f"{str(entry)!r} is a folder. The files must lie side by side.")
    if files := list(filter(is_data, entries)):
        return files
    raise ValueError(f"The folder {str(path)!r} has no file whose name ends in .parquet.")


@contextmanager
def naming(file: Path) -> Iterator[None]:
    """Say in which file an error was met."""
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        cause = f"The Parquet file is cut short or damaged: {str(error).splitlines()[0]}"
        raise ValueError(f"In {str(file)!r}: {cause}") from None
    except ValueError as error:
        where = f"In {str(file)!r}: "
        raise ValueError(where + str(error).removeprefix(where)) from None


class Parquet(Table):
    """The first file names the columns. The others may have them in another order or type."""

    format = "Parquet"

    def __init__(self, path: Path, report: Report | None = None) -> None:
        self._files, self._report = parquet_files(path), report
        with naming(self._files[0]):
            self._schema = pa.parquet.read_schema(self._files[0])
        self.names = [name.strip() for name in self._schema.names]

    def values_of(self, name: str, texts: list[str]) -> list[Any] | None:
        kind = self._schema.field(self.names.index(name)).type
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        try:
            return list(pa.array(texts).cast(kind).to_numpy(zero_copy_only=False))
        except pa.ArrowException:
            # Another file has another type, or Arrow cannot read this one from text.
            return texts

    def batches(self, columns: Sequence[int], texts: Sequence[int]) -> Iterator[list[Cells]]:
        wanted = [self.names[at] for at in (*columns, *texts)]
        with connect() as database:
            for done, file in enumerate(self._files):
                with naming(file), pa.parquet.ParquetFile(file) as opened:
                    # DuckDB renames columns that differ only in case, and drops a duration's unit.
                    schema, rows, seen = opened.schema_arrow, opened.metadata.num_rows, 0
                    places = locate(wanted, [name.strip() for name in schema.names])
                    path = glob.escape(str(file.absolute()))
                    table = database.read_parquet(path, hive_partitioning=False)
                    types = list(map(str, table.types))
                    casts = [_cast(at, types[at]) for at in places[: len(columns)]]
                    casts += [_cast(at, "") for at in places[len(columns) :]]
                    for batch in stream(table.select(", ".join(casts))):
                        own = zip(batch.columns, places, strict=True)
                        yield [_cells(column, schema.field(at).type) for column, at in own]
                        seen += len(batch)
                        if self._report:
                            self._report((done + seen / rows) / len(self._files))


def _cast(place: int, kind: str) -> str:
    casts = (cast for pattern, cast in _CASTS.items() if re.fullmatch(pattern, kind))
    return next(casts, "{}::VARCHAR").format(f"#{place + 1}")


def _cells(column: pa.Array, stored: pa.DataType) -> Cells:
    if pa.types.is_string(column.type):
        return as_text(column)
    if pa.types.is_duration(stored):
        column = column.cast(pa.int64(), safe=False).cast(stored)
    return as_cells(column.to_numpy(zero_copy_only=False))
