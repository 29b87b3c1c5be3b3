"""Where the rows of a delimited text begin, and what their columns are called."""

import csv
import io
import itertools
import re
from collections.abc import Sequence
from contextlib import suppress
from statistics import median_low
from typing import NamedTuple

from apg_rs._tables.cells import Notation, counted, normalise_word, quoted

#: The header is among this many rows.
_HEAD_ROWS = 50
ARFF = re.compile(r"(?:\s*+%.*+)*+\s*+@relation\b", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""^[ \t]*@attribute\s+('.*?'|".*?"|[^\s{]+)\s*(\{)?""", re.I | re.M)


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    #: The lines before the first row.
    lines: int
    notices: list[str]
    nominal: Sequence[str] = ()
    quote: str = '"'
    escape: str = '"'


class _Row(NamedTuple):
    cells: list[str]
    filled: int
    #: The lines before it, and those up to its end.
    start: int
    end: int


def find_header(
    head: str, delimiter: str, skip: int | None, has_names: bool, wanted: Sequence[str]
) -> Header:
    """The first full row that has the `wanted` names, or the first after `skip` lines.

    DuckDB's guess is not used: given one row that is too long, it takes all above for a title.
    """
    rows = _rows(head, delimiter, skip or 0)
    width = median_low(len(row.cells) for row in rows)
    filled = median_low(row.filled for row in rows)
    keys = set(map(normalise_word, wanted))

    def merit(row: _Row) -> tuple[int, int]:
        return len(keys.intersection(map(normalise_word, row.cells))), min(len(row.cells), width)

    def is_comment(row: _Row) -> bool:
        return bool(re.match("[#%] " if len(row.cells) == width else "[#%]", row.cells[0]))

    if skip is not None:
        first = rows[0]
    elif has_names:
        first = max((row for row in rows if 2 * row.filled > filled), key=merit)
    else:
        first = next((row for row in rows if not is_comment(row)), rows[0])
    titles = counted(rows.index(first), "line")
    notices = [] if first is rows[0] else [f"Skipped {titles} above the table."]
    if not has_names:
        return Header(delimiter, [str(i + 1) for i in range(width)], first.start, notices)
    names = list(map(_unquoted, first.cells))
    # R's write.table gives no heading to its row names, which are quoted or count from 1.
    has_row_names = re.match(f'"|1{re.escape(delimiter)}', head.split("\n", first.end)[-1])
    if len(names) == len(rows[-1].cells) - 1 and has_row_names and rows[-1].cells[-1]:
        names.insert(0, "")
    names = [name or f"column {i}" for i, name in enumerate(names, 1)]
    return Header(delimiter, names, first.end, notices)


def _rows(head: str, delimiter: str, skip: int) -> list[_Row]:
    lines = itertools.islice(io.StringIO(head), skip, None)
    reader, start, rows = csv.reader(lines, delimiter=delimiter), skip, []
    # An unclosed quote ends the search. The reader proper then names its line.
    with suppress(csv.Error):
        for cells in itertools.islice(reader, _HEAD_ROWS):
            if filled := sum(bool(cell.strip()) for cell in cells):
                rows.append(_Row(cells, filled, start, skip + reader.line_num))
            start = skip + reader.line_num
    if not rows:
        raise ValueError("The data has no first row: a quote is unclosed, or `skip` too large.")
    return rows


def doubts(header: Header, wanted: Sequence[str], notation: Notation) -> list[str]:
    """A notice if the header may be a row of data, and an error if nothing says that it is not."""
    numbers = [notation.number(name) for name in header.names]
    known = [number for number in numbers if number is not None]
    are_numbers = all(notation.number(name) is not None for name in wanted)
    is_likely = 2 * len(known) >= len(numbers) or (wanted and are_numbers)
    if not is_likely or (len(wanted) > 1 and set(wanted) <= set(header.names)):
        return []
    doubt = (
        f"The header, {quoted(header.names, 4)}, looks like a row of data. If it is, set "
        "`no_header`, which names the columns 1, 2, 3 and so on. If not, set `skip` 0."
    )
    # Years or wavelengths are likely names.
    are_whole = len(set(known)) == len(known) and all(number.is_integer() for number in known)
    if are_numbers and not are_whole and known != sorted(set(known)):
        raise ValueError(doubt)
    return [doubt]


def arff_header(head: str) -> Header:
    """Weka's format declares the columns, and then has rows that are separated by commas."""
    parts = re.split(r"(?im)^[ \t]*@data\b.*\n?", head, maxsplit=1)
    found = [(_unquoted(name), brace) for name, brace in _ATTRIBUTE.findall(parts[0])]
    if len(parts) < 2 or not found or re.search(r"(?m)^\{", parts[1]):
        raise ValueError("ARFF needs @attribute lines and then @data, whose rows are not sparse.")
    quote = re.search(r"""(?m)(?:^|, ?)(['"])""", parts[1]) or re.search(r"""\{ ?(")""", parts[0])
    names, nominal = [name for name, _ in found], [name for name, brace in found if brace]
    return Header(
        ",", names, parts[0].count("\n") + 1, [], nominal, quote[1] if quote else "'", "\\"
    )


def _unquoted(name: str) -> str:
    """A quote after a space is taken for part of its cell."""
    name = name.strip()
    return name[1:-1].strip() if re.fullmatch("\".*\"|'.*'", name) else name
