"""A sheet of an Excel workbook, through calamine."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from apg_rs._tables.cells import Cells, Vocabulary, as_cells, quoted, text_of
from apg_rs._tables.read.header import HEAD_ROWS, Row, find_header
from apg_rs._tables.read.reader import Dialect, TableReader

#: calamine holds a sheet whole, with its empty cells, and a copy of a text for each cell.
MAX_BYTES = 1 << 30
MAX_CELLS = 20_000_000
_PIECE_BYTES = 1 << 22
_COLUMN = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]+)\d""")
_ROW = re.compile(rb"""\sr\s*=\s*["'][A-Za-z]*(\d{1,12})""")
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si[\s/>]")
_SHARED_CELL = re.compile(rb"""\st=["']s["'][^<]*<(?:\w+:)?v>(\d{1,12})""")


class Workbook(TableReader):
    """Cells keep their types, and a formula gives the value that was saved with it."""

    def __init__(self, content: bytes, dialect: Dialect, wanted: Sequence[str]) -> None:
        try:
            if zipfile.is_zipfile(io.BytesIO(content)):
                _check_size(zipfile.ZipFile(io.BytesIO(content)))
            book = CalamineWorkbook.from_filelike(io.BytesIO(content))
            name = _sheet_name(book, dialect.sheet)
            sheet = _sheet(book, name)
        except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise ValueError(f"The workbook is damaged, or has a password: {error}.") from None
        top, skip = (sheet.start or (0, 0))[0], dialect.skip or 0
        self._rows = _rows(sheet)[max(skip - top, 0) :]
        head = [list(map(text_of, cells)) for cells in self._rows[:HEAD_ROWS]]
        if not any(map(any, head)):
            raise ValueError(f"The sheet {quoted([name])} is empty.")
        header = find_header([Row(row, i, i + 1) for i, row in enumerate(head)], dialect, wanted)
        del self._rows[: header.lines]
        self.format = f"sheet {quoted([name])}"
        self.names = header.names
        self.notices = header.notices
        self.advice = (
            f"The {self.format} was read with rows from row {max(top, skip) + header.lines + 1:,}. "
            "If that is wrong, set `sheet`, `skip` or `no_header`."
        )

    def batches(self, columns: Sequence[int], texts: Sequence[int]) -> Iterator[list[Cells]]:
        if self._rows:
            cells = [_cells([row[i] for row in self._rows]) for i in columns]
            yield cells + [np.array([text_of(row[i]) for row in self._rows], object) for i in texts]


def _cells(column: list[Any]) -> Cells:
    """An empty cell comes as empty text."""
    if all(type(cell) in (float, int) or cell == "" for cell in column):
        return np.array([np.nan if cell == "" else cell for cell in column], np.float64)
    return as_cells(np.array([None if cell == "" else cell for cell in column], object))


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=True)


def _rows(sheet: CalamineSheet) -> list[list[Any]]:
    """A cell that is merged down a column counts in each of its rows."""
    rows, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    done: dict[int, int] = {}
    for (first, column), (last, _) in sorted(sheet.merged_cell_ranges or ()):
        first, last, column = first - top, min(last - top, len(rows) - 1), column - left
        if done.get(column, 0) <= first < last and 0 <= column < len(rows[first]):
            for row in rows[first + 1 : last + 1]:
                row[column] = rows[first][column]
            done[column] = last
    return rows


def _sheet_name(book: CalamineWorkbook, wanted: str | None) -> str:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is not None:
        if (index := Vocabulary(names).find(wanted)) < 0:
            raise ValueError(f"There is no sheet {wanted!r}. Those found are {quoted(names)}.")
        return names[index]
    shown = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if len(shown) > 1:
        shown = [name for name in shown if _sheet(book, name).height] or shown[:1]
    if len(shown) != 1:
        raise ValueError(
            f"The workbook has the sheets {quoted(shown or names)}. Set `sheet` to one."
        )
    return shown[0]


def _check_size(archive: zipfile.ZipFile) -> None:
    """A small file can stand for more than any memory holds, in three ways."""
    parts = archive.infolist()
    if not any(part.filename.lower() == "xl/workbook.xml" for part in parts):
        raise ValueError(
            "The data is a zip archive, and no .xlsx workbook. Save the table as one, or as CSV."
        )
    _check(sum(part.file_size for part in parts), MAX_BYTES, "bytes")
    is_shared = [part.filename.lower() == "xl/sharedstrings.xml" for part in parts]
    shared = archive.read(parts[is_shared.index(True)]) if any(is_shared) else b""
    lengths = np.diff(
        [*(found.start() for found in _SHARED_TEXT.finditer(shared)), len(shared), len(shared)]
    )
    for part in parts:
        rows = columns = characters = 0
        for piece in _pieces(archive.open(part)):
            rows = max(rows, *map(int, set(_ROW.findall(piece))), 0)
            columns = max(columns, *map(_column_number, set(_COLUMN.findall(piece))), 0)
            texts = np.array(_SHARED_CELL.findall(piece), np.int64)
            characters += int(lengths.take(texts, mode="clip").sum())
            _check(rows * columns, MAX_CELLS, "cells in a sheet, with the empty ones")
            _check(characters, MAX_BYTES, "bytes")


def _check(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise ValueError(
            f"The workbook unpacks past the limit of {limit:,} {what}. Save the table as CSV."
        )


def _pieces(part: IO[bytes]) -> Iterator[bytes]:
    """Each begins with the end of the last, where a tag may have been cut."""
    piece = b""
    with part:
        while more := part.read(_PIECE_BYTES):
            yield (piece := piece[-100:] + more)


def _column_number(letters: bytes) -> int:
    return sum(
        (letter - ord("A") + 1) * 26**place
        for place, letter in enumerate(letters[:9].upper()[::-1])
    )
