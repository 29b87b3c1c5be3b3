"""Writing predictions a batch at a time, as CSV or as Parquet."""

import csv
import io
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from apg_rs._base.files import replacing
from apg_rs._base.types import Mask
from apg_rs._cli.terminal import printable
from apg_rs._tables.cells import Cells

#: What a spreadsheet would compute. A signed number, or a word such as -ve, is harmless.
_FORMULA = re.compile(
    r"=.|(?![-+](\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?%?$)[-+@](?![^\W\d]*$)", re.DOTALL | re.IGNORECASE
)


class Lines(NamedTuple):
    #: The cells that are copied from the data, as text.
    kept: list[Cells]
    #: The predictions as the training file spelled them, and in their own type.
    written: Cells
    typed: Cells
    numbers: list[Cells]
    #: For each of the rows that are kept, whether it has an answer.
    is_answered: Mask

    def spread(self, cells: list[Any]) -> list[Any]:
        """With a gap for each row that has no answer."""
        answers = iter(cells)
        return [next(answers) if has else None for has in self.is_answered.tolist()]


class CsvWriter:
    """The heading waits for the first rows, so that a file which is refused prints nothing."""

    def __init__(self, file: BinaryIO, headings: list[str]) -> None:
        self._is_terminal, self._text = file.isatty(), io.TextIOWrapper(file, "utf-8", newline="")
        self._writer = csv.writer(self._text, lineterminator="\n")
        self._pending = [self._as_text(np.array(headings, object))]

    def write(self, rows: Lines) -> None:
        answers = map(rows.spread, map(self._as_text, [rows.written, *rows.numbers]))
        columns = [*map(self._as_text, rows.kept), *answers]
        self._writer.writerows([*self._pending, *zip(*columns, strict=True)])
        self._pending = []

    def finish(self) -> None:
        self._writer.writerows(self._pending)

    def close(self) -> None:
        self._text.detach()

    def _as_text(self, cells: Cells) -> list[Any]:
        """The cells, with nothing that a spreadsheet or a terminal would act on."""
        values: list[Any] = cells.tolist()
        if cells.dtype != object:
            return values
        texts = set(filter(None, values))
        safe = {text: f"'{text}" for text in texts if _FORMULA.match(text.strip())}
        if safe:
            warnings.warn("Text that a spreadsheet would run has ' before it.", stacklevel=1)
        if self._is_terminal:
            safe = {text: printable(safe.get(text, text)) for text in texts}
        return [safe.get(text, text) for text in values] if safe else values


class ParquetWriter:
    """Kept cells are unchanged: the `stored` columns of a Parquet input, or else text."""

    def __init__(self, file: BinaryIO, headings: list[str], stored: Iterator[pa.Table]) -> None:
        self._file, self._headings, self._stored = file, headings, stored
        self._waiting = next(stored, None)
        self._writer: Any = None

    def write(self, rows: Lines) -> None:
        if self._waiting is None:
            kept = [pa.array(cells, pa.string()) for cells in rows.kept]
        else:
            kept = self._take(len(rows.is_answered)).columns
        indices = pa.array(rows.is_answered.cumsum() - 1, mask=~rows.is_answered)
        answers = [
            pa.array(cells, pa.string() if cells.dtype == object else None).take(indices)
            for cells in (rows.typed, *rows.numbers)
        ]
        self._append(pa.Table.from_arrays([*kept, *answers], self._headings))

    def finish(self) -> None:
        if self._writer is None:
            self._append(pa.Table.from_arrays([pa.nulls(0)] * len(self._headings), self._headings))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _take(self, count: int) -> pa.Table:
        table: pa.Table = self._waiting
        while len(table) < count:
            table = pa.concat_tables([table, next(self._stored)])
        self._waiting = table[count:]
        return table[:count]

    def _append(self, table: pa.Table) -> None:
        self._writer = self._writer or pa.parquet.ParquetWriter(self._file, table.schema)
        self._writer.write_table(table)


@contextmanager
def writing(
    path: Path | None, headings: list[str], stored: Iterator[pa.Table]
) -> Iterator[CsvWriter | ParquetWriter]:
    """To `path`, whole or not at all, or to standard output."""
    with ExitStack() as stack:
        is_file = path is not None and str(path) != "-"
        file = stack.enter_context(
            replacing(path) if path and is_file else nullcontext(sys.stdout.buffer)
        )
        is_parquet = path is not None and path.suffix.lower() == ".parquet"
        writer = ParquetWriter(file, headings, stored) if is_parquet else CsvWriter(file, headings)
        stack.callback(writer.close)
        yield writer
        writer.finish()
