"""What the readers of tables share. Nothing of the user's becomes SQL: it goes in as parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from apg_rs._tables.cells import Cells, locate
from apg_rs._tables.notation import Custom, Notation

_BATCH_CELLS = 1 << 20
#: What DuckDB itself takes at once.
_MIN_BATCH_ROWS = 2048


@dataclass(frozen=True)
class Dialect:
    """What the user says of a file's layout."""

    encoding: str
    no_header: bool
    delimiter: str | None
    skip: int | None
    sheet: str | None


class TableReader:
    """A file that can be read once, a batch of rows at a time."""

    format: str
    names: list[str]
    #: The columns that the file declares to be categories.
    nominal: Sequence[str] = ()
    #: What the user should know, once it has been read.
    notices: Sequence[str] = ()
    #: What to try if the columns are not as expected.
    advice = ""
    custom = Custom.POINT

    def batches(self, columns: Sequence[int], texts: Sequence[int]) -> Iterator[list[Cells]]:
        """The cells of `columns`, as text only where they must be, and then those of `texts`."""
        raise NotImplementedError

    def notation(self, given: Notation) -> Notation:
        """With what the file suggests of its decimal mark."""
        return replace(given, custom=self.custom)

    def values_of(self, name: str, texts: list[str]) -> list[Any] | None:
        """Some of a column's `texts` in the type that the file declares, if it declares one."""
        return None

    def locate(self, wanted: Sequence[str]) -> list[int]:
        try:
            return locate(wanted, self.names)
        except ValueError as error:
            raise ValueError(f"{error} {self.advice}".strip()) from None


def connect() -> duckdb.DuckDBPyConnection:
    # The search for common subexpressions takes time with the square of the columns.
    settings: Any = {"autoinstall_known_extensions": False, "threads": 1, "temp_directory": ""}
    database = duckdb.connect(config=settings | {"disabled_optimizers": "common_subexpressions"})
    database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    return database


def stream(relation: duckdb.DuckDBPyRelation) -> Iterator[pa.RecordBatch]:
    yield from relation.to_arrow_reader(max(_MIN_BATCH_ROWS, _BATCH_CELLS // len(relation.columns)))


def as_text(column: pa.Array) -> Cells:
    """Equal cells share one string."""
    encoded = column.dictionary_encode(null_encoding="encode")
    return np.array(encoded.dictionary.to_pylist(), object).take(np.asarray(encoded.indices))
