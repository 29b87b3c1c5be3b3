"""CSV, its kin and ARFF, through DuckDB's reader."""

import glob
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from apg_rs._base.budget import OnProgress
from apg_rs._base.files import naming_errors
from apg_rs._tables.cells import Cells, counted, normalise_word
from apg_rs._tables.notation import MISSING, Custom, Notation
from apg_rs._tables.numbers import DOUBTFUL, MIN_DECIDING_SHARE, amount_in, shows_decimal_comma
from apg_rs._tables.read import arff
from apg_rs._tables.read.header import Header, find_header, head_rows
from apg_rs._tables.read.reader import Dialect, TableReader, as_text, connect, stream

DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
_SNIFFED_LINES = 60
_FOOTER_LINES = 5
_MAX_ROW_BYTES = 1 << 24
#: Numbers that are aligned by spaces, among which a tab is one more space.
_ALIGNED = re.compile(r"\s*([-+.\d]+ )*[-+.\d]+ {2,}[-+.\d]")
_READ = """read_csv(
    $path, auto_detect = false, header = false, columns = $columns, delim = $delimiter,
    quote = '"', escape = '"', nullstr = $nulls, allow_quoted_nulls = false,
    new_line = '\\n', hive_partitioning = false,
    max_line_size = $limit, buffer_size = $limit, store_rejects = $rejects,
    rejects_limit = $rejects::INT
)"""
_SNIFF = """SELECT Delimiter FROM sniff_csv(
    $path, header = false, all_varchar = true, quote = '', comment = '', null_padding = true,
    max_line_size = $limit
)"""
#: What is wrong with a line, by DuckDB's type of error.
_FAULTS = {
    "TOO MANY COLUMNS": "has more than the {cells} of the header. {advice}",
    "MISSING COLUMNS": "has fewer than the {cells} of the header. {advice}",
    "LINE SIZE OVER MAXIMUM": f"is past the limit of {_MAX_ROW_BYTES:,} bytes.",
}


class Delimited(TableReader):
    """DuckDB reads a plain copy in `scratch`, as it knows neither pipes nor every encoding."""

    def __init__(
        self,
        pieces: Iterator[str],
        scratch: Path,
        dialect: Dialect,
        notation: Notation,
        wanted: Sequence[str],
        on_progress: OnProgress | None,
    ) -> None:
        self._pieces, self._scratch, self._on_progress = pieces, scratch, on_progress
        self._head, self._marks = next(pieces), pa.array([*MISSING, *notation.missing])
        self.format, self._delimiter, self._nulls = "ARFF", ",", [""]
        self._has_decimal_comma = notation.decimal_comma
        self._is_arff = bool(arff.START.match(self._head))
        header = arff.arff_header(self._head) if self._is_arff else self._header(dialect, wanted)
        self._found, self.names, self.nominal = header, header.names, header.nominal
        self.notices: list[str] = header.notices
        self.advice = (
            f"The data was read as {self.format}, with rows from line {header.lines + 1:,}. "
            "If that is wrong, set `delimiter`, `skip` or `no_header`."
        )

    def _header(self, dialect: Dialect, wanted: Sequence[str]) -> Header:
        given = dialect.delimiter or self._sniff(dialect.skip or 0, wanted)
        self._delimiter = mark = DELIMITERS.get(given, given.replace("\\t", "\t"))
        if len(mark) != 1 or mark in '"\r\n':
            raise ValueError(f"`delimiter` is one character, or {', '.join(DELIMITERS)}.")
        word = next((word for word in DELIMITERS if DELIMITERS[word] == mark), repr(mark))
        self.format, head = f"{word}-separated", self._tidy(self._head)
        rows = head_rows(head, mark, dialect.skip or 0)
        header = find_header(rows, dialect, wanted)
        self.custom = _custom([row.cells for row in rows if row.start >= header.lines], mark)
        # R quotes every name and word, and leaves a missing value as a bare NA.
        lines = head.split("\n", header.lines)
        if lines[1:] and lines[-2].startswith('"') and lines[-2].endswith('"') and '"' in lines[-1]:
            self._nulls.append("NA")
        return header

    def _sniff(self, skip: int, wanted: Sequence[str]) -> str:
        """DuckDB's guess at the delimiter, from lines that are below any title."""
        names = {normalise_word(name) for name in wanted if not name.isdigit()}
        for row in head_rows(self._head, ",", skip) if names else ():
            if names <= set(map(normalise_word, row.cells)):
                return ","
        text = re.sub(r'"[^"]*"', "x", self._head.split("\n", skip)[-1])
        lines = list(itertools.islice(filter(str.strip, io.StringIO(text)), _SNIFFED_LINES))
        sample = "".join(lines[len(lines) // 2 :])
        if max(_even_lines(lines, mark) for mark in ";\t|") >= _even_lines(lines, ","):
            # They are decimal commas, or in lists.
            sample = sample.replace(",", ".")
        self._scratch.write_text(f"{sample.rstrip() or 'x'}\n", "utf-8", newline="")
        given = {"path": glob.escape(str(self._scratch)), "limit": _MAX_ROW_BYTES}
        with connect() as database:
            delimiter: str = database.execute(_SNIFF, given).fetchall()[0][0]
        is_found = delimiter in sample and not (delimiter == "\t" and _ALIGNED.match(sample))
        # DuckDB does not try spaces.
        return delimiter if is_found else " "

    def _tidy(self, text: str) -> str:
        """Without lines of only spaces, and with one space between aligned cells."""
        if self._delimiter == " ":
            return re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text))
        text = arff.as_csv(text) if self._is_arff else text
        blank = " +" if self._delimiter == "\t" else r"[ \t]+"
        return re.sub(rf"\n(?:{blank})(?=\n|\Z)", "\n", f"\n{text}")[1:]

    def _copy(self) -> int:
        """Write the rows to the scratch file, and count their lines."""
        header, lines = self._found, 1
        body = self._head.split("\n", header.lines)[header.lines :]
        with naming_errors(self._scratch), self._scratch.open("wb") as file:
            for piece in itertools.chain(body, self._pieces):
                file.write(self._tidy(piece).encode())
                lines += piece.count("\n")
        return lines

    def batches(self, columns: Sequence[int], texts: Sequence[int]) -> Iterator[list[Cells]]:
        """Rows of only empty cells keep their places, except at the end."""
        lines, done, blank = self._copy(), 0, 0
        for batch in self._read(lines):
            cells = [self._numbers(batch[i]) for i in columns]
            cells += [as_text(batch[i]) for i in texts]
            if end := _filled_length(batch):
                if blank:
                    yield [np.full(blank, None) for _ in cells]
                yield [cell[:end] for cell in cells]
            blank, done = len(batch) - end + (0 if end else blank), done + len(batch)
            if self._on_progress:
                self._on_progress(done / lines)
        if blank:
            self.notices.append(f"Skipped {counted(blank, 'row')} of only empty cells at the end.")

    def _read(self, lines: int) -> Iterator[pa.RecordBatch]:
        header = self._found
        given: dict[str, Any] = {"delimiter": self._delimiter, "nulls": self._nulls}
        given |= {"path": glob.escape(str(self._scratch)), "limit": _MAX_ROW_BYTES}
        given["columns"] = {f"c{i}": "VARCHAR" for i in range(len(self.names))}
        with connect() as database:
            try:
                yield from stream(database.sql(f"FROM {_READ}", params=given | {"rejects": False}))
            except (duckdb.Error, pa.ArrowException, OSError):
                # Read again, for the fault as data and not as dozens of lines of prose.
                database.execute(
                    f"SELECT count(c0) FROM {_READ}", given | {"rejects": True}
                ).fetchall()
                faults = database.execute("SELECT line, error_type FROM reject_errors").fetchall()
                if not faults:
                    raise
                line, kind = min(faults)
                fault = _FAULTS.get(kind, "has a quote that is not closed, or text after one.")
                cells = counted(len(self.names), "cell")
                advice = f"{self.advice} A cell with that separator in it must be in quotes."
                if kind == "MISSING COLUMNS" and line >= lines - _FOOTER_LINES:
                    advice = f"If it is a footer, delete it. {advice}"
                fault = fault.format(cells=cells, advice=advice)
                raise ValueError(f"Line {header.lines + line:,} {fault}") from None

    def _numbers(self, column: pa.Array) -> Cells:
        """Or text, unless they all are plain numbers whose decimal mark is beyond doubt."""
        plain = pc.utf8_trim_whitespace(column)
        plain = pc.if_else(pc.is_in(plain, self._marks), None, plain)
        if self._has_decimal_comma or self._delimiter != "," or len(self.names) == 1:
            doubtful, commas, points = (
                pc.sum(pc.match_substring_regex(plain, pattern), min_count=0).as_py()
                for pattern in (DOUBTFUL, ",", r"\.")
            )
            are_decimals = not commas and points - doubtful > MIN_DECIDING_SHARE * doubtful
            if doubtful and (self._has_decimal_comma or not are_decimals):
                return as_text(column)
            plain = pc.replace_substring(plain, ",", ".") if commas else plain
        try:
            numbers: Cells = plain.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return as_text(column)
        return numbers


def _even_lines(lines: list[str], mark: str) -> int:
    """How many lines have `mark` as often as is most usual, which is at least once."""
    counts = Counter(line.count(mark) for line in lines if mark in line)
    return max(counts.values(), default=0)


def _custom(rows: list[list[str]], delimiter: str) -> Custom:
    """By the decimal mark that most columns show in the first rows."""
    columns = zip(*rows, strict=False)
    shown = [shows_decimal_comma(amount_in(cell.strip()) for cell in cells) for cells in columns]
    if delimiter == "," or shown.count(False) > shown.count(True):
        return Custom.POINT
    return Custom.COMMA if True in shown else Custom.EITHER if delimiter == ";" else Custom.POINT


def _filled_length(batch: pa.RecordBatch) -> int:
    """Up to the last row with anything in it."""
    end = 0
    for column in batch.columns:
        is_filled = pc.not_equal(pc.utf8_trim_whitespace(column[end:]), "")
        end += pc.indices_nonzero(is_filled).to_numpy().astype(int).max(initial=-1) + 1
        if end == len(batch):
            break
    return int(end)
