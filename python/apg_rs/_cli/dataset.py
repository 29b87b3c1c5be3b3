"""Reading a whole file to learn from."""

from dataclasses import dataclass

import numpy as np

from apg_rs._cli.options import Reading, Roles
from apg_rs._cli.sources import LibsvmText, open_data
from apg_rs._cli.survey import Survey
from apg_rs._cli.tables import Delimited, Parquet
from apg_rs._inputs import stack
from apg_rs._io import svmlight
from apg_rs._io.tables import ClassTarget, Gaps, NamedColumns, NumberedColumns, ValueTarget
from apg_rs._io.tables.cells import Cells, Notation, counted, distinct, locate, quoted
from apg_rs._types import Labels, Rows


@dataclass(frozen=True)
class Dataset:
    """Encoded rows with their targets, and how they came from the file."""

    format: str
    columns: NamedColumns | NumberedColumns
    target: ClassTarget | ValueTarget
    X: Rows
    y: Labels


def read(reading: Reading, roles: Roles, notices: list[str]) -> Dataset:
    notation = Notation(tuple(reading.missing or ()), reading.decimal_comma)
    survey = Survey(notation, not roles.no_scale, notices)
    with open_data(reading, notation, [roles.target] if roles.target else []) as source:
        columns: NamedColumns | NumberedColumns
        if isinstance(source, LibsvmText):
            columns, X, name, cells = _read_libsvm(source, roles)
        else:
            columns, X, name, cells = _read_table(source, roles, survey)
    target = survey.target(name, cells, roles.task)
    y = target.encode(cells, notation)
    if (unlabelled := np.isnan(y)).any():
        notices.append(f"Left out {counted(int(unlabelled.sum()), 'row')} without a target.")
        X, y = X[np.flatnonzero(~unlabelled)], y[~unlabelled]
    if isinstance(target, ClassTarget):
        y = y.astype(np.intp)
        if lone := [target.labels[at] for at in np.flatnonzero(np.bincount(y) == 1)]:
            notices.append(f"A class of the target has only one row: {quoted(lone, 6)}.")
    return Dataset(source.format, columns, target, X, y)


def _read_libsvm(source: LibsvmText, roles: Roles) -> tuple[NumberedColumns, Rows, str, Cells]:
    if roles.ignore or roles.categorical or roles.numeric:
        raise ValueError("LIBSVM's text has no named columns to ignore or to give a type.")
    parts, labels = zip(*source.batches(), strict=True)
    first = min(map(svmlight.first_index, parts))
    width = max(1, max(part.shape[1] for part in parts) - first)
    X = stack([svmlight.columns_from(part, first, width) for part in parts])
    columns = NumberedColumns(first, width)
    # Such files are usually scaled already, and text features must keep their weights.
    if not roles.no_scale and np.abs(X.data).max(initial=0) > 1:
        sizes = np.zeros(width)
        np.maximum.at(sizes, X.indices, np.abs(X.data))
        columns.scales = np.where(sizes > 0, sizes, 1.0)
    return columns, columns.scale(X), "label", np.concatenate(labels)


def _read_table(
    source: Delimited | Parquet, roles: Roles, survey: Survey
) -> tuple[NamedColumns, Rows, str, Cells]:
    names = source.names
    if roles.target is None:
        raise ValueError(f"Set --target to one of the columns: {quoted(names)}.")
    (target,) = locate([roles.target], names)
    ignored, categorical, numeric = (
        set(locate(each or [], names)) for each in (roles.ignore, roles.categorical, roles.numeric)
    )
    used = [at for at in range(len(names)) if at != target and at not in ignored]
    locate([names[at] for at in used], names)
    others, texts = [at for at in used if at not in categorical], [*categorical, target]
    batches = [list(map(_compact, batch)) for batch in source.batches(others, texts)]
    survey.notices.extend(source.notices())
    if not batches:
        raise ValueError("The data has a header, but no rows.")
    table = dict(zip(others + texts, map(np.concatenate, zip(*batches, strict=True)), strict=True))
    del batches

    judges = dict.fromkeys(categorical, survey.categories) | dict.fromkeys(numeric, survey.numbers)
    judged = {at: judges.get(at, survey.column)(names[at], table[at]) for at in used}
    kept = {at: column for at, column in judged.items() if column}
    if not kept:
        raise ValueError("No column is left to learn from.")
    columns, gaps = NamedColumns(list(kept.values()), list(survey.notation.missing)), Gaps()
    X = columns.encode([table[at] for at in kept], survey.notation, gaps)
    survey.notices.extend(gaps.notices())
    return columns, X, names[target], table[target]


def _compact(cells: Cells) -> Cells:
    """The same cells, with one string for all that are equal."""
    if cells.dtype != object:
        return cells
    texts, codes = distinct(cells)
    return np.array(texts, object)[codes]
