"""CSV, its kin and ARFF, through DuckDB's reader."""

import glob
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from apg_rs._base.budget import OnProgress
from apg_rs._base.files import naming_errors
from apg_rs._tables.cells import MISSING, Cells, Notation, Vocabulary, counted
from apg_rs._tables.read.header import ARFF, Header, arff_header, doubts, find_header
from apg_rs._tables.read.reader import TableReader, as_text, connect, stream

DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
_SNIFFED_LINES = 60
_FOOTER_LINES = 5
_MAX_ROW_BYTES = 1 << 24
#: Numbers in columns that are made of spaces.
_ALIGNED = re.compile(r"\s*([-+.\d]+ )*[-+.\d]+ {2,}[-+.\d]")
_READ = """read_csv(
    $path, auto_detect = false, header = false, columns = $columns, delim = $delimiter,
    quote = $quote, escape = $escape, new_line = '\\n', hive_partitioning = false,
    max_line_size = $limit, buffer_size = $limit, store_rejects = $rejects,
    rejects_limit = $rejects::INT
)"""
#: What is wrong with a line, by DuckDB's type of error.
_FAULTS = {
    "TOO MANY COLUMNS": "has more than the {cells} of the header. {advice}",
    "MISSING COLUMNS": "has fewer than the {cells} of the header. {advice}",
    "LINE SIZE OVER MAXIMUM": f"is past the limit of {_MAX_ROW_BYTES:,} bytes.",
}


@dataclass(frozen=True)
class Dialect:
    """What the user says of a text file."""

    encoding: str
    no_header: bool
    delimiter: str | None
    skip: int | None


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
        self._pieces, self._scratch, self._notation = pieces, scratch, notation
        self._head, self._on_progress = next(pieces), on_progress
        self._marks = pa.array([*MISSING, *notation.missing])
        if ARFF.match(self._head):
            self.format, header = "ARFF", arff_header(self._head)
        else:
            header = self._header(dialect, wanted)
            words = {mark: word for word, mark in DELIMITERS.items()}
            self.format = f"{words.get(header.delimiter, repr(header.delimiter))}-separated"
            if not dialect.no_header and dialect.skip is None:
                header.notices.extend(doubts(header, wanted, notation))
        self._found, self.names, self.nominal = header, header.names, header.nominal
        self.notices: list[str] = header.notices
        self.advice = (
            f"The data was read as {self.format}, with rows from line {header.lines + 1:,}. "
            "If that is wrong, set `delimiter`, `skip`, `no_header` or `decimal_comma`."
        )

    def _header(self, dialect: Dialect, wanted: Sequence[str]) -> Header:
        def under(delimiter: str) -> Header:
            head = self._tidy(self._head, delimiter)
            return find_header(head, delimiter, dialect.skip, not dialect.no_header, wanted)

        def readable(delimiters: Iterable[str]) -> Iterator[Header]:
            # Under a wrong delimiter, a wide row is one cell, and too long for the csv module.
            for delimiter in delimiters:
                with suppress(ValueError):
                    yield under(delimiter)

        def found(header: Header) -> int:
            find = Vocabulary(header.names).find
            return sum(find(name) >= 0 for name in wanted)

        if dialect.delimiter is not None:
            mark = DELIMITERS.get(dialect.delimiter, dialect.delimiter.replace("\\t", "\t"))
            if len(mark) != 1 or mark in '"\r\n':
                raise ValueError(f"`delimiter` is one character, or {', '.join(DELIMITERS)}.")
            return under(mark)
        guesses = list(readable(self._sniff(dialect.skip)))
        guesses = guesses or list(readable(DELIMITERS.values())) or [under(",")]
        best = max(guesses, key=lambda header: (found(header), len(header.names) > 1))
        if dialect.no_header and len(best.names) > 1:
            is_aligned = best.delimiter == "\t" and _ALIGNED.match(self._head)
            return under(" ") if is_aligned else best
        # The wanted names overrule the sniffer, which also does not try spaces.
        return max([best, *readable(DELIMITERS.values())], key=found)

    def _sniff(self, skip: int | None) -> list[str]:
        """DuckDB's guesses at the delimiter. One allows for titles, and one for uneven rows."""
        text = self._head.split("\n", skip or 0)[-1]
        lines = (line for line in re.sub(r'"[^"]*"', "x", text).split("\n") if line.strip())
        sample = "\n".join(itertools.islice(lines, _SNIFFED_LINES)) + "\n"
        query = """SELECT Delimiter FROM sniff_csv($path, header = false, all_varchar = true,
            quote = '', comment = '', null_padding = $padded, max_line_size = $limit)"""
        guesses: list[str] = []
        with connect() as database:
            for is_padded in (False, True):
                masked = sample.replace(",", ".") if self._notation.decimal_comma else sample
                self._scratch.write_text(sample if is_padded else masked, "utf-8", newline="")
                given = {"path": glob.escape(str(self._scratch)), "limit": _MAX_ROW_BYTES}
                with suppress(duckdb.Error):
                    guesses += database.execute(query, given | {"padded": is_padded}).fetchall()[0]
        return list(dict.fromkeys([*guesses, ","]))

    def _tidy(self, text: str, delimiter: str, is_arff: bool = False) -> str:
        """Without comments and lines of only spaces, and with one space between aligned cells."""
        if delimiter == " ":
            return re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text))
        blank = r"[ \t]*%.*| +" if is_arff else " +" if delimiter == "\t" else r"[ \t]+"
        return re.sub(rf"\n(?:{blank})(?=\n|\Z)", "\n", f"\n{text}")[1:]

    def _copy(self) -> int:
        """Write the rows to the scratch file, and count their lines."""
        header, lines = self._found, 1
        body = self._head.split("\n", header.lines)[header.lines :]
        with naming_errors(self._scratch), self._scratch.open("wb") as file:
            for piece in itertools.chain(body, self._pieces):
                file.write(self._tidy(piece, header.delimiter, self.format == "ARFF").encode())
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
        given: dict[str, Any] = {"delimiter": header.delimiter, "quote": header.quote}
        given["escape"] = header.escape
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
        """Or text, unless they all are."""
        plain = pc.utf8_trim_whitespace(column)
        plain = pc.if_else(pc.is_in(plain, self._marks), None, plain)
        if self._notation.decimal_comma:
            plain = pc.replace_substring(pc.replace_substring(plain, ".", "_"), ",", ".")
        try:
            numbers: Cells = plain.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return as_text(column)
        return numbers


def _filled_length(batch: pa.RecordBatch) -> int:
    """Up to the last row with anything in it."""
    end = 0
    for column in batch.columns:
        is_filled = pc.not_equal(pc.utf8_trim_whitespace(column[end:]), "")
        end += pc.indices_nonzero(is_filled).to_numpy().astype(int).max(initial=-1) + 1
        if end == len(batch):
            break
    return int(end)
