"""Tables, through DuckDB's readers, a batch of rows at a time.

Queries know a column only by its number, and get all else as parameters, so that nothing of the
user's becomes SQL.
"""

import csv
import glob
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np

from apg_rs._base.budget import Report
from apg_rs._io.tables.cells import MISSING, Cells, Notation, counted, loosely

#: Where two separators fit equally well, the comma is the likelier to be part of a cell.
_SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma"}
#: The header is among this many rows.
_HEAD_ROWS = 50
_SPACES_ONLY = re.compile(r"\n[ \t]+(?=\n|\Z)")
_BATCH_CELLS = 1 << 20
_NUMBER_TYPES = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(\d+, ?\d+\)")

#: The cells of the columns asked for: first those that may be numbers, and then those as text.
Batch = list[Cells]


class _Line(NamedTuple):
    separator: str
    cells: list[str]
    #: The lines before it, and those up to its end.
    start: int
    end: int

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def _find_header(head: str, wanted: Sequence[str] | None) -> _Line:
    """The first full row that has the `wanted` names or, without a header, the first row.

    DuckDB's own guess cannot be used: given one row that is too long, it takes all rows above for
    a title, or the whole file for one column.
    """
    keys = set(map(loosely, wanted or ()))
    lines = []
    for separator in _SEPARATORS:
        reader, start, own = csv.reader(io.StringIO(head), delimiter=separator), 0, []
        # An unclosed quote ends the search. The reader proper then names its line.
        with suppress(csv.Error):
            for cells in itertools.islice(reader, _HEAD_ROWS):
                own.append(_Line(separator, cells, start, reader.line_num))
                start = reader.line_num
        own = [line for line in own if line.filled]
        usual = np.median([line.filled for line in own] or [0])
        lines += own[:1] if wanted is None else [line for line in own if 2 * line.filled > usual]
    if not lines:
        raise ValueError("The data has no first row that can be read. A quote may be unclosed.")

    def merit(line: _Line) -> tuple[int, int]:
        found = len(keys.intersection(map(loosely, line.cells)))
        return (found, -line.start) if found else (0, line.filled)

    return max(lines, key=merit)


class Delimited:
    """CSV and its kin. Each piece goes through a scratch file, so that pipes can be read too."""

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        scratch: Path,
        pieces: Iterator[str],
        notation: Notation,
        wanted: Sequence[str] | None,
    ) -> None:
        """`wanted` is None if there is no header."""
        self._database, self._scratch, self._notation = database, scratch, notation
        head = next(pieces)
        header = _find_header(head, wanted)
        self._separator = header.separator
        self._lines_before = header.start if wanted is None else header.end
        lines = head.split("\n", self._lines_before)
        self._pieces = itertools.chain(lines[self._lines_before :], pieces)
        self._titles = sum(
            bool(line.strip(f" {self._separator}")) for line in lines[: header.start]
        )
        self._blank_rows = 0
        self.format = f"{_SEPARATORS[header.separator]}-separated"
        self.names = [
            str(number) if wanted is None else _unquoted(cell) or f"column {number}"
            for number, cell in enumerate(header.cells, 1)
        ]

    def notices(self) -> Iterator[str]:
        if self._titles:
            yield f"Skipped {counted(self._titles, 'line')} above the header."
        if self._blank_rows:
            yield f"Skipped {counted(self._blank_rows, 'row')} of only empty cells."

    def batches(self, columns: Sequence[int], texts: Sequence[int]) -> Iterator[Batch]:
        """Of `columns`, those that are not all numbers in a batch come as text too."""
        cell = "translate(c{0}, ',.', '.,')" if self._notation.decimal_comma else "c{0}"
        number = (
            "CASE WHEN c{0} IS NULL OR list_contains($missing, c{0}) THEN 'nan'::DOUBLE "
            f"WHEN NOT contains(c{{0}}, '_') THEN try_cast({cell} AS DOUBLE) END"
        )
        filled = f"concat({', '.join(f'c{at}' for at in range(len(self.names)))}) ~ '(?s).*\\S.*'"
        marks = {"missing": [*MISSING, *self._notation.missing]} if columns else {}
        for piece in self._pieces:
            self._scratch.write_bytes(_SPACES_ONLY.sub("\n", f"\n{piece}")[1:].encode())
            selection = [filled, *map(number.format, columns), *(f"c{at}" for at in texts)]
            is_filled, *batch = self._select(selection, **marks)
            if others := [at for at in range(len(columns)) if np.ma.is_masked(batch[at])]:
                as_text = self._select([f"c{columns[at]}" for at in others])
                for at, cells in zip(others, as_text, strict=True):
                    batch[at] = cells
            self._lines_before += piece.count("\n")
            self._blank_rows += int(np.count_nonzero(~is_filled))
            if is_filled.any():
                yield [np.ma.filled(cells, "")[is_filled] for cells in batch]

    def _select(self, expressions: list[str], **parameters: Any) -> list[Cells]:
        query = f"""
            SELECT {", ".join(f"{each} AS e{at}" for at, each in enumerate(expressions))}
            FROM read_csv(
                $path, auto_detect = false, header = false, columns = $columns, delim = $separator,
                quote = '"', escape = '"', new_line = '\\n', hive_partitioning = false
            )"""
        parameters |= {
            "path": glob.escape(str(self._scratch)),
            "columns": {f"c{at}": "VARCHAR" for at in range(len(self.names))},
            "separator": self._separator,
        }
        try:
            return list(self._database.execute(query, parameters).fetchnumpy().values())
        except duckdb.InvalidInputException as error:
            raise ValueError(self._explain(str(error))) from None

    def _explain(self, message: str) -> str:
        """DuckDB's message has dozens of lines, and counts from the start of the piece."""
        line = re.search(r"Error on Line: (\d+)", message)
        where = f"Line {self._lines_before + int(line[1]):,}" if line else "A line"
        if found := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
            amount = "more" if int(found[2]) > int(found[1]) else "fewer"
            return (
                f"{where} has {amount} than the {found[1]} cells of the header. "
                f"A cell with a {_SEPARATORS[self._separator]} in it must be in quotes."
            )
        if "unterminated quote" in message:
            return f"{where} has a quote that is not closed, or text after a closing quote."
        return f"{where} cannot be read: {message.partition('Possible')[0][-200:].strip()}"


def _unquoted(name: str) -> str:
    """A quote after a space is taken for part of its cell."""
    name = name.strip()
    return name[1:-1].strip() if re.fullmatch("\".*\"|'.*'", name) else name


class Parquet:
    format = "Parquet"

    def __init__(
        self, database: duckdb.DuckDBPyConnection, path: Path, report: Report | None
    ) -> None:
        if not path.is_file():
            raise ValueError("Parquet must come from a file, and not from a pipe.")
        self._database, self._report = database, report
        self._path = glob.escape(str(path.absolute()))
        with _blaming_parquet():
            self._rows = self._select("SELECT count(*)").fetchall()[0][0]
            schema = self._select("DESCRIBE SELECT *").fetchall()
        self.names = [name.strip() for name, *_ in schema]
        self._is_number = [bool(_NUMBER_TYPES.fullmatch(kind)) for _, kind, *_ in schema]

    def notices(self) -> Iterator[str]:
        yield from ()

    def batches(self, columns: Sequence[int], texts: Sequence[int]) -> Iterator[Batch]:
        """Of `columns`, those that do not have a type of number come as text too."""
        is_number = [self._is_number[at] for at in columns] + [False] * len(texts)
        casts = (
            f"#{at + 1}::{'DOUBLE' if number else 'VARCHAR'} AS e{place}"
            for place, (at, number) in enumerate(zip([*columns, *texts], is_number, strict=True))
        )
        with _blaming_parquet():
            done, result = 0, self._select(f"SELECT {', '.join(casts)}")
            while rows := result.fetchmany(_BATCH_CELLS // len(is_number) + 1):
                cells = zip(np.array(rows, object).T, is_number, strict=True)
                yield [each.astype(np.float64) if number else each for each, number in cells]
                done += len(rows)
                if self._report:
                    self._report(done / self._rows)

    def _select(self, selection: str) -> duckdb.DuckDBPyConnection:
        query = f"{selection} FROM read_parquet($path, hive_partitioning = false)"
        return self._database.execute(query, {"path": self._path})


@contextmanager
def _blaming_parquet() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"The Parquet file is cut short or damaged: {cause}") from None
