"""Where the rows of a table begin, and what their columns are called."""

import csv
import io
import itertools
import re
from collections.abc import Sequence
from contextlib import suppress
from statistics import median_low
from typing import NamedTuple

from apg_rs._tables.cells import counted, normalise_word, quoted
from apg_rs._tables.notation import Notation
from apg_rs._tables.read.reader import Dialect

#: The header is among this many rows.
HEAD_ROWS = 50


class Header(NamedTuple):
    names: list[str]
    #: The lines before the first row.
    lines: int
    notices: list[str]
    nominal: Sequence[str] = ()


class Row(NamedTuple):
    cells: list[str]
    #: The lines before it, and those up to its end.
    start: int
    end: int

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def find_header(rows: list[Row], dialect: Dialect, wanted: Sequence[str]) -> Header:
    """The first full row with the `wanted` names. What is above it is a title.

    DuckDB's guess is not used: given one row that is too long, it takes all above for a title.
    """
    if not (rows := [row for row in rows if row.filled]):
        raise ValueError("The data has no first row: a quote is unclosed, or `skip` too large.")
    width = median_low(len(row.cells) for row in rows)
    filled = median_low(row.filled for row in rows)
    keys = set(map(normalise_word, wanted))

    def merit(row: Row) -> tuple[int, int]:
        return len(keys.intersection(map(normalise_word, row.cells))), min(len(row.cells), width)

    def is_comment(row: Row) -> bool:
        return bool(re.match("[#%] " if len(row.cells) == width else "[#%]", row.cells[0]))

    if dialect.skip is not None:
        first = rows[0]
    elif dialect.no_header:
        first = next((row for row in rows if not is_comment(row)), rows[0])
    else:
        first = max((row for row in rows if 2 * row.filled > filled), key=merit)
    titles = counted(rows.index(first), "line")
    notices = [] if first is rows[0] else [f"Skipped {titles} above the table."]
    if dialect.no_header:
        return Header([str(i + 1) for i in range(width)], first.start, notices)
    names = list(map(unquoted, first.cells))
    if dialect.skip is None:
        notices += _doubts(names, wanted)
    # R's write.table gives no heading to its row names, which are all different.
    body = [row.cells for row in rows if row.start >= first.end]
    is_longer = body and all(len(cells) == len(names) + 1 for cells in body) and body[-1][-1]
    are_names = len(names) > 1 or all(cells[0].isdigit() for cells in body)
    if is_longer and are_names and len({cells[0] for cells in body}) == len(body):
        names.insert(0, "")
    return Header([name or f"column {i}" for i, name in enumerate(names, 1)], first.end, notices)


def head_rows(head: str, delimiter: str, skip: int) -> list[Row]:
    """The first rows of a delimited text."""
    lines = itertools.islice(io.StringIO(head), skip, None)
    reader, start, rows = csv.reader(lines, delimiter=delimiter), skip, []
    # An unclosed quote ends the search. The reader proper then names its line.
    with suppress(csv.Error):
        for cells in itertools.islice(reader, HEAD_ROWS):
            rows.append(Row(cells, start, start := skip + reader.line_num))
    return rows


def _doubts(names: list[str], wanted: Sequence[str]) -> list[str]:
    """A notice if the header may be a row of data, and an error if nothing says that it is not."""
    number = Notation().number
    known = [value for name in names if name and (value := number(name)) is not None]
    are_numbers = all(number(name) is not None for name in wanted)
    is_likely = 2 * len(known) >= len(names) or (wanted and are_numbers)
    if not is_likely or (len(wanted) > 1 and set(wanted) <= set(names)):
        return []
    doubt = (
        f"The header, {quoted(names, 4)}, looks like a row of data. If it is, set "
        "`no_header`, which names the columns 1, 2, 3 and so on. If not, set `skip` 0."
    )
    # Years or wavelengths are likely names.
    are_whole = len(set(known)) == len(known) and all(value.is_integer() for value in known)
    if are_numbers and not are_whole and known != sorted(set(known)):
        raise ValueError(doubt)
    return [doubt]


def unquoted(name: str) -> str:
    """A quote after a space is taken for part of its cell."""
    name = name.strip()
    return name[1:-1].strip() if re.fullmatch("\".*\"|'.*'", name) else name
