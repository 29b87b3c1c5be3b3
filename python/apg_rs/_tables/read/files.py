"""Opening a data file. Its first bytes tell its format, whatever its name."""

import bz2
import gzip
import io
import itertools
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import numpy as np

from apg_rs._base.budget import OnProgress
from apg_rs._base.types import Rows
from apg_rs._tables import svmlight
from apg_rs._tables.cells import Cells
from apg_rs._tables.notation import Notation
from apg_rs._tables.read.delimited import Delimited
from apg_rs._tables.read.parquet import Parquet
from apg_rs._tables.read.reader import Dialect, TableReader

_PIECE_CHARACTERS = 1 << 22
_MAX_LINE_CHARACTERS = 1 << 26
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
#: A zip archive, as .xlsx is, and the older .xls.
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
#: Compressed text is refused once it is past this size, and this many times its file's.
MAX_UNPACKED_CHARACTERS = 1 << 28
MAX_UNPACKED_RATIO = 200
#: Comments, blank lines and lines of only a label, up to the end or to a label with an index.
_LIBSVM_START = re.compile(
    r"""(?: [ \t]*+ (?: [-+]? \.? \d [-+.\deE]*+ [ \t]*+ )? (?: \# .* )? (?: \n | \Z ) )*+
    (?: \Z | [ \t]*+ [-+.\deE]++ [ \t]++ (?P<index> qid | \d+ ) : )""",
    re.VERBOSE,
)


class LibsvmText:
    """Lines of `label index:value …`."""

    format, notices = "LIBSVM", ()

    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces = pieces

    def batches(self) -> Iterator[tuple[Rows, Cells]]:
        """Rows with index i in column i, and their labels as they are written."""
        first_line = 1
        for piece in self._pieces:
            lines = piece.removesuffix("\n").split("\n")
            rows, _ = svmlight.parse(lines, first_line)
            words = (line.partition("#")[0].split(None, 1) for line in lines)
            yield rows, np.array([word[0] for word in words if word], object)
            first_line += len(lines)


@contextmanager
def open_data(
    path: Path,
    dialect: Dialect,
    notation: Notation,
    wanted: Sequence[str],
    on_progress: OnProgress | None,
) -> Iterator[TableReader | LibsvmText]:
    """The file, which can be read once. The `wanted` columns show where a table's header is."""
    if str(path) != "-" and path.is_dir():
        yield Parquet(path, on_progress)
        return
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
        start = file.peek(8)
        if start.startswith(b"\x89APG"):
            raise ValueError(f"{str(path)!r} is a model, and not data.")
        if start.startswith(_WORKBOOKS):
            from apg_rs._tables.read.workbook import Workbook

            yield Workbook(file.read(), dialect, wanted)
            return
        if dialect.sheet is not None:
            raise ValueError(f"`sheet` is for a workbook, and {str(path)!r} is none.")
        if start.startswith(b"PAR1"):
            if not path.is_file():
                raise ValueError("Parquet must come from a file, and not from a pipe.")
            yield Parquet(path, on_progress)
            return
        unpack = next(
            (opener for key, opener in _DECOMPRESSORS.items() if start.startswith(key)), None
        )
        source = _CountingReader(file, on_progress)
        text = _decoded(unpack(source) if unpack else io.BufferedReader(source), dialect.encoding)
        pieces = _pieces(stack.enter_context(text), source)
        head = next(pieces, "").removeprefix("\ufeff")
        if not head.strip():
            raise ValueError(f"{str(path)!r} is empty.")
        pieces = itertools.chain([head], pieces)
        lines = None if dialect.delimiter or dialect.skip else _LIBSVM_START.match(head)
        if lines and (lines["index"] or not dialect.no_header):
            yield LibsvmText(pieces)
        else:
            # After an error, Windows cannot delete the copy while DuckDB still has it open.
            folder = TemporaryDirectory(prefix="apg-", ignore_cleanup_errors=True)
            scratch = Path(stack.enter_context(folder), "rows.csv")
            yield Delimited(pieces, scratch, dialect, notation, wanted, on_progress)


def _decoded(file: Any, encoding: str) -> TextIO:
    try:
        return io.TextIOWrapper(file, encoding)
    except LookupError:
        raise ValueError(f"`encoding` is {encoding!r}, which is not a text encoding.") from None


class _CountingReader(io.RawIOBase):
    """Knows how much of a file, or of a pipe, has been read."""

    def __init__(self, file: Any, on_progress: OnProgress | None) -> None:
        self._file, self._on_progress, self.count = file, on_progress, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        """One read at a time. Python acts on a signal only between them, and a pipe may block."""
        self.count += (count := int(self._file.readinto1(buffer)))
        if self._on_progress:
            self._on_progress(self.count / os.fstat(self._file.fileno()).st_size)
        return count


def _pieces(text: TextIO, source: _CountingReader) -> Iterator[str]:
    """Whole lines, which end in a line feed whatever the file's own custom."""
    advice, size = "Set `encoding`, such as cp1252 or utf-16.", 0
    try:
        while piece := text.read(_PIECE_CHARACTERS):
            if len(rest := text.readline(_MAX_LINE_CHARACTERS)) == _MAX_LINE_CHARACTERS:
                raise ValueError(
                    f"A line is past the limit of {_MAX_LINE_CHARACTERS:,} characters."
                )
            if "\0" in piece:
                raise ValueError(
                    f"The data has zero bytes: it is not {text.encoding} text. {advice}"
                )
            size += len(piece) + len(rest)
            if size > max(MAX_UNPACKED_CHARACTERS, MAX_UNPACKED_RATIO * source.count):
                raise ValueError(
                    f"The data unpacks past the limit of {MAX_UNPACKED_CHARACTERS:,} characters, "
                    f"and {MAX_UNPACKED_RATIO} times its own size. Unpack it first."
                )
            yield piece + rest
    except UnicodeError:
        raise ValueError(f"The data is not {text.encoding} text. {advice}") from None
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"The data is cut short or damaged: {error}.") from None
