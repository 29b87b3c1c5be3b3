"""The model that `apg predict` loads, and its input in batches of encoded rows."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import ClusterMixin

from apg_rs import _io
from apg_rs._base.estimator import Estimator
from apg_rs._base.slices import row_slices
from apg_rs._base.types import Mask, Rows
from apg_rs._cli.options import PredictFlags
from apg_rs._table_model.model import TableModel
from apg_rs._tables.cells import Cells, Vocabulary, counted
from apg_rs._tables.encode.columns import CategoryColumn, GroupColumn, TextColumn
from apg_rs._tables.encode.layouts import NamedColumns, NumberedColumns
from apg_rs._tables.encode.report import EncodingReport
from apg_rs._tables.encode.wild import count_totals
from apg_rs._tables.notation import Notation
from apg_rs._tables.read.files import LibsvmText
from apg_rs._tables.read.parquet import Parquet
from apg_rs._tables.read.reader import TableReader

#: The most values that encoded rows, or their outputs, take at once.
_BATCH_VALUES = 1 << 21


class InputBatch(NamedTuple):
    model: TableModel
    rows: Rows
    truth: Cells | None
    kept: list[Cells]
    #: Of the rows as read, which are among `rows`.
    is_answered: Mask


def use_threads(model: TableModel, threads: int | None) -> None:
    if isinstance(model.estimator_, Estimator):
        model.estimator_.n_jobs = threads


def load(flags: PredictFlags, n_features: int | None = None) -> TableModel:
    loaded, first_index = _io.read(flags.model, n_features)
    model = loaded if isinstance(loaded, TableModel) else TableModel._around(loaded, first_index)
    use_threads(model, flags.threads)
    return model


def _spans(rows: int, model: TableModel, width: int) -> list[slice]:
    size = _BATCH_VALUES // (width + len(model._target.labels) ** 2 + 16)
    return row_slices(rows, size) if rows else []


def libsvm_batches(
    source: LibsvmText, model: TableModel, flags: PredictFlags, report: EncodingReport
) -> Iterator[InputBatch]:
    if flags.keep:
        raise ValueError("LIBSVM's text has no named columns to keep.")
    for parsed, labels in source.batches():
        if not isinstance(model._columns, NumberedColumns):
            raise ValueError(
                "The model was fitted to named columns, and the data is LIBSVM's text."
            )
        if model._columns.first_index is None:
            model._columns.first_index = _first_index(parsed, model._columns.width, flags)
        # LIBSVM's model files do not give their width, and svm-predict counts every index.
        width = parsed.shape[1] - model._columns.start
        if model.report_.get("imported") and width > model._columns.width:
            model = load(flags, width)
        assert isinstance(model._columns, NumberedColumns)
        for span in _spans(len(labels), model, 0):
            truth = None if isinstance(model.estimator_, ClusterMixin) else labels[span]
            rows = model._columns.encode(parsed[span], report)
            yield InputBatch(model, rows, truth, [], np.ones(rows.shape[0], bool))


def _first_index(parsed: Rows, width: int, flags: PredictFlags) -> int:
    """LIBSVM counts the columns from 1, and scikit-learn's `dump_svmlight_file` from 0."""
    if flags.first_index is not None:
        return flags.first_index
    has_zero, has_last = (bool((parsed.indices == index).any()) for index in (0, width))
    if has_zero == has_last and parsed.nnz:
        raise ValueError(
            f"The data does not show whether the model's {width:,} columns count from 0, as "
            "scikit-learn writes them, or from 1, as LIBSVM does. Set --first-index."
        )
    return int(not has_zero)


def table_batches(
    source: TableReader,
    model: TableModel,
    flags: PredictFlags,
    notation: Notation,
    report: EncodingReport,
) -> Iterator[InputBatch]:
    names = source.names
    truth = source.locate([flags.target]) if flags.target else []
    if not truth and (found := Vocabulary(names).find(model._target.name)) >= 0:
        truth = [found]
    kept = source.locate(flags.keep or [])
    table = model._columns
    if isinstance(table, NumberedColumns):
        table = _by_position(
            table, [name for i, name in enumerate(names) if i not in truth + kept], source.advice
        )
    columns = table.among(names)
    indices = source.locate([column.name for column in columns])
    is_text = [isinstance(column, CategoryColumn | GroupColumn | TextColumn) for column in columns]
    texts = list(itertools.compress(indices, is_text))
    numbers = list(itertools.compress(indices, np.logical_not(is_text)))
    order = np.argsort(np.argsort(is_text, kind="stable"))
    # A text file's first column may have a word such as Total, whether or not the model uses it.
    first = [] if isinstance(source, Parquet) else [0]
    batches = source.batches(numbers, [*texts, *kept, *truth, *first])
    ends = list(itertools.accumulate(map(len, (indices, kept, truth, first)), initial=0))
    for batch, following in itertools.pairwise(itertools.chain(batches, [None])):
        assert batch is not None
        features, copied, targets, labels = (batch[a:b] for a, b in itertools.pairwise(ends))
        count = len(batch[0])
        answered = count - (0 if following else count_totals(features + labels))
        for span in _spans(answered, model, table.width):
            cells = [features[i][:answered][span] for i in order]
            rows = table.encode(cells, notation, report, model._fitted.encodes_itself)
            truth_cells = targets[0][:answered][span] if targets else None
            shown = slice(span.start, None if span.stop >= answered else span.stop)
            is_answered = np.arange(count)[shown] < answered
            yield InputBatch(
                model, rows, truth_cells, [cells[shown] for cells in copied], is_answered
            )


def _by_position(columns: NumberedColumns, names: Sequence[str], advice: str) -> NamedColumns:
    if len(names) != columns.width:
        raise ValueError(
            f"The model has {counted(columns.width, 'column')} without names, and the data has "
            f"{len(names)}. Name any others with --target or --keep. {advice}".strip()
        )
    return NamedColumns.unchanged(names, columns.scales)
