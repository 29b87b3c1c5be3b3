"""Weka's format, which declares the columns and then has rows that are nearly CSV."""

import re

from apg_rs._tables.read.header import Header, unquoted

START = re.compile(r"(?:\s*+%.*+)*+\s*+@relation\b", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""^[ \t]*@attribute\s+('.*?'|".*?"|[^\s{]+)\s*(\{)?""", re.I | re.M)
_QUOTED_OR_COMMENT = re.compile(
    r"""(?<![^,\n]) [ \t]*+ (?P<quote>['"])
    (?P<cell> (?: \\. | (?!(?P=quote)) . )*+ ) (?P=quote) [ \t]*
    | %.*""",
    re.VERBOSE,
)


def arff_header(head: str) -> Header:
    parts = re.split(r"(?im)^[ \t]*@data\b.*\n?", head, maxsplit=1)
    found = [(unquoted(name), brace) for name, brace in _ATTRIBUTE.findall(parts[0])]
    if len(parts) < 2 or not found or re.search(r"(?m)^\{", parts[1]):
        raise ValueError("ARFF needs @attribute lines and then @data, whose rows are not sparse.")
    names, nominal = [name for name, _ in found], [name for name, brace in found if brace]
    return Header(names, parts[0].count("\n") + 1, [], nominal)


def as_csv(rows: str) -> str:
    """Without comments, and with one kind of quote."""

    def cell(found: re.Match[str]) -> str:
        if not found["quote"]:
            return ""
        text = re.sub(r"\\(\W)", r"\1", found["cell"]).replace('"', '""')
        return f'"{text}"'

    return _QUOTED_OR_COMMENT.sub(cell, rows)
