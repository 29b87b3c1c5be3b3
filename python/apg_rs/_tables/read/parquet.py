"""A Parquet file, or a folder of them as one table."""

import glob
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import duckdb
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from apg_rs._base.budget import OnProgress
from apg_rs._tables.cells import Cells, as_cells, locate, quoted
from apg_rs._tables.read.reader import TableReader, as_text, connect, stream

_SUFFIXES = (".parquet", ".parq", ".pq")
#: What such a folder's name has for a missing value.
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"
_NUMBER = r"(U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(\d+, ?\d+\))"
#: How to read the types that are not read as text.
_CASTS = {
    _NUMBER: "{}::DOUBLE",
    rf"{_NUMBER}\[\d*\]": "{}::DOUBLE[]",
    "INTERVAL": "epoch_us({})",
    "TIMESTAMP WITH TIME ZONE": "epoch_us({})",
}
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
#: pandas stores a period as its number. The first day of number n is NumPy's a * n + b.
_PERIODS = {
    "Q": ("M", 3, 0),
    "M": ("M", 1, 0),
    **{f"W-{day}": ("D", 7, i - 10) for i, day in enumerate(_WEEKDAYS)},
    "D": ("D", 1, 0),
    "h": ("h", 1, 0),
    "min": ("m", 1, 0),
    "s": ("s", 1, 0),
}


class ParquetFile(NamedTuple):
    """One file of a table, and the cells that folders such as year=2024 give its rows."""

    path: Path
    keys: dict[str, str | None]


def parquet_parts(path: Path, notices: list[str] | None = None) -> list[ParquetFile]:
    """A file, or all that pandas reads in a folder. part.9 comes before part.10."""

    def in_order(file: Path) -> list[tuple[list[str], str]]:
        return [
            ([word.zfill(20) for word in re.split(r"(\d+)", part)], part) for part in file.parts
        ]

    def keys(file: Path) -> dict[str, str | None]:
        pairs = (unquote(name).split("=", 1) for name in file.relative_to(path).parent.parts)
        return {pair[0]: None if pair[1] == _NO_KEY else pair[1] for pair in pairs if pair[1:]}

    if not (path := path.absolute()).is_dir():
        return [ParquetFile(path, {})]
    # With a schema given, listing the files opens none of them.
    found = pyarrow.dataset.dataset(str(path), pa.schema([]), "parquet").files
    files = sorted(map(Path, found), key=in_order)
    if not (parts := [ParquetFile(file, keys(file)) for file in files if is_parquet(file)]):
        raise ValueError(f"The folder {str(path)!r} has no Parquet file.")
    if notices is not None and (others := set(files).difference(part.path for part in parts)):
        names = sorted(file.name for file in others)
        notices.append(f"Skipped the folder's files that are not Parquet: {quoted(names, 3)}.")
    return parts


def is_parquet(file: Path) -> bool:
    """A folder counts. A damaged file is known by its name, and is then an error."""
    if not file.is_file():
        return file.is_dir()
    with file.open("rb") as opened:
        return opened.read(4) == b"PAR1" or file.suffix.lower() in _SUFFIXES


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


class Parquet(TableReader):
    """The first file names the columns. The others may have them in another order or type."""

    format = "Parquet"

    def __init__(self, source: Path | ParquetFile, on_progress: OnProgress | None = None) -> None:
        self.notices: list[str] = []
        self._parts = (
            [source] if isinstance(source, ParquetFile) else parquet_parts(source, self.notices)
        )
        first, self._on_progress = self._parts[0], on_progress
        with naming(first.path):
            self._schema = pa.parquet.read_schema(first.path)
        stored = [name.strip() for name in self._schema.names]
        self.names = stored + [key for key in first.keys if key not in stored]
        self.nominal = [
            name
            for name, field in zip(stored, self._schema, strict=True)
            if pa.types.is_dictionary(field.type)
            or _pandas_type(self._schema, field) == "categorical"
        ]

    def stored(self, wanted: Sequence[str]) -> Iterator[pa.Table]:
        """These columns as the files hold them, each in a type that suits all files."""

        def select(part: ParquetFile, table: pa.Table) -> pa.Table:
            for key in (key for key in part.keys if key not in table.column_names):
                cell = pa.scalar(part.keys[key], pa.string())
                table = table.append_column(key, pa.repeat(cell, len(table)))
            indices = locate(wanted, [name.strip() for name in table.column_names])
            return pa.table([table[i] for i in indices], list(map(str, range(len(indices)))))

        empty = (
            select(part, pa.parquet.read_schema(part.path).empty_table()) for part in self._parts
        )
        schema = pa.unify_schemas([table.schema for table in empty], promote_options="permissive")
        for part in self._parts:
            with naming(part.path), pa.parquet.ParquetFile(part.path) as opened:
                for batch in opened.iter_batches():
                    yield select(part, pa.table(batch)).cast(schema)

    def values_of(self, name: str, texts: list[str]) -> list[Any] | None:
        if (index := self.names.index(name)) >= len(self._schema):
            return None
        kind = self._schema.field(index).type
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        try:
            return list(pa.array(texts).cast(kind).to_numpy(zero_copy_only=False))
        except pa.ArrowException:
            # Another file has another type, or Arrow cannot read this one from text.
            return texts

    def batches(self, columns: Sequence[int], texts: Sequence[int]) -> Iterator[list[Cells]]:
        wanted = [self.names[i] for i in (*columns, *texts)]
        with connect() as database:
            for done, (file, keys) in enumerate(self._parts):
                with naming(file), pa.parquet.ParquetFile(file) as opened:
                    # DuckDB renames columns that differ only in case, and drops a duration's unit.
                    schema, rows, seen = opened.schema_arrow, opened.metadata.num_rows, 0
                    names = [name.strip() for name in schema.names]
                    keys = {key: cell for key, cell in keys.items() if key not in names}
                    indices = locate(wanted, [*names, *keys])
                    path = glob.escape(str(file.absolute()))
                    table = database.read_parquet(path, hive_partitioning=False)
                    for key, cell in keys.items():
                        constant = duckdb.ConstantExpression(cell).cast("VARCHAR")
                        table = table.select(duckdb.StarExpression(), constant)
                        schema = schema.append(pa.field(key, pa.string()))
                    types = list(map(str, table.types))
                    casts = [_cast(i, types[i]) for i in indices[: len(columns)]]
                    casts += [_cast(i, "") for i in indices[len(columns) :]]
                    for batch in stream(table.select(", ".join(casts))):
                        pairs = zip(batch.columns, indices, strict=True)
                        yield [_cells(column, schema, schema.field(i)) for column, i in pairs]
                        seen += len(batch)
                        if self._on_progress:
                            self._on_progress((done + seen / rows) / len(self._parts))


def _cast(index: int, kind: str) -> str:
    casts = (cast for pattern, cast in _CASTS.items() if re.fullmatch(pattern, kind))
    return next(casts, "{}::VARCHAR").format(f"#{index + 1}")


def _pandas_type(schema: pa.Schema, field: pa.Field) -> str:
    """What pandas has noted of a column, in a file that it wrote."""
    return _pandas_types(schema.metadata and schema.metadata.get(b"pandas")).get(field.name, "")


@lru_cache(1)
def _pandas_types(notes: bytes | None) -> dict[str, str]:
    columns = json.loads(notes or "{}").get("columns", [])
    return {
        column.get("field_name"): column[
            "pandas_type" if column["pandas_type"] == "categorical" else "numpy_type"
        ]
        for column in columns
    }


def _cells(column: pa.Array, schema: pa.Schema, field: pa.Field) -> Cells:
    if pa.types.is_string(column.type):
        return as_text(column)
    period = re.match(r"period\[(W-\w+|\w+)", _pandas_type(schema, field))
    if period and period[1] == "Y":
        return as_cells(column.to_numpy(zero_copy_only=False) + 1970)
    if period and period[1] in _PERIODS:
        unit, length, first = _PERIODS[period[1]]
        return as_cells(
            (length * column.to_numpy(zero_copy_only=False) + first)
            .astype(f"M8[{unit}]")
            .astype("M8[s]")
        )
    if pa.types.is_duration(field.type):
        return as_cells(column.cast(pa.int64(), safe=False).cast(field.type))
    if pa.types.is_timestamp(field.type):
        return as_cells(column.cast(pa.timestamp("us", field.type.tz)))
    if pa.types.is_int64(column.type):
        # Parquet's own interval, as `_CASTS` reads it.
        return as_cells(column.cast(pa.duration("us")))
    return as_cells(column.to_numpy(zero_copy_only=False))
