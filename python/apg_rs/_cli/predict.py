"""`apg predict`: a batch of rows in, and its predictions out."""

import csv
import io
import itertools
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from apg_rs import _io
from apg_rs._base.types import Floats, Rows
from apg_rs._cli.folders import connect
from apg_rs._cli.options import Reading, Results
from apg_rs._cli.outputs import check_outputs
from apg_rs._cli.report import show, telling
from apg_rs._cli.scores import ClassScore, score_for
from apg_rs._cli.sources import LibsvmText, Source, Table, open_data, open_parquet
from apg_rs._dask.worker import task_threads
from apg_rs._io.atomic import replacing
from apg_rs._io.tables import CategoryColumn, Gaps, NamedColumns, NumberedColumns, TableModel
from apg_rs._io.tables.cells import Cells, Notation, Vocabulary, counted, locate

#: The most values that encoded rows, or their outputs, take at once.
_BATCH_VALUES = 1 << 21
#: What a spreadsheet would run. Signed numbers and words like -ve are harmless.
_FORMULA = re.compile(r"=.|[-+@].*[(|!]", re.DOTALL)


@dataclass(frozen=True)
class Request:
    model: Path
    probabilities: bool
    keep: list[str] | None
    target: str | None
    threads: int | None


class _Batch(NamedTuple):
    model: TableModel
    rows: Rows
    truth: Cells | None
    kept: list[Cells]


class _Answers(NamedTuple):
    """For a batch: the kept cells, the model's answers, and any probabilities and true targets."""

    kept: list[Cells]
    answers: Any
    probabilities: Floats | None
    truth: Floats | None


@dataclass(frozen=True)
class _Predictor:
    """All that it takes to answer for a source, here or on a worker."""

    model: TableModel
    request: Request
    notation: Notation

    def answer(self, source: Source, gaps: Gaps) -> Iterator[_Answers]:
        if isinstance(source, LibsvmText):
            batches = _libsvm_batches(source, self.model, self.request, gaps)
        else:
            batches = _table_batches(source, self.model, self.request, self.notation, gaps)
        for model, rows, cells, kept in batches:
            answers, before = model.answers(rows), gaps.rows - rows.shape[0]
            truth = None if cells is None else model.target.encode(cells, self.notation, before)
            odds = model.estimator.predict_proba(rows) if self.request.probabilities else None
            yield _Answers(kept, answers, odds, truth)


def run(request: Request, reading: Reading, results: Results) -> None:
    check_outputs(results, request.model, reading.data)
    model = _load(request)
    if request.probabilities and not hasattr(model.estimator, "predict_proba"):
        raise ValueError("This model gives no probabilities.")
    marks = model.columns.missing if isinstance(model.columns, NamedColumns) else []
    notation = Notation((*marks, *(reading.missing or ())), reading.decimal_comma)
    headings = [*(request.keep or ()), "prediction"]
    if request.probabilities:
        headings += [f"probability_{label}" for label in model.classes_]
    gaps, score = Gaps(), score_for(model.target)
    remarks: list[str] = []

    opened = _here if reading.scheduler is None else _on_cluster
    with (
        opened(reading, _Predictor(model, request, notation), gaps, remarks) as batches,
        _csv_writer(results.out) as writer,
    ):
        # The heading waits for the first rows, so that a file which is refused prints nothing.
        pending = [_as_text(np.array(headings, object))]
        for kept, answers, probabilities, truth in batches:
            if truth is not None:
                score.add(truth, answers)
            columns = list(map(_as_text, [*kept, model.target.decode(answers)]))
            if probabilities is not None:
                columns += probabilities.T.tolist()
            writer.writerows([*pending, *zip(*columns, strict=True)])
            pending = []
        if results.plot and not score.summary():
            raise ValueError("--plot needs the target, which no row of the data has.")
        writer.writerows(pending)

    notices: list[str] = []
    with telling(notices):
        notices += [*remarks, *gaps.notices()]
    problems = list(gaps.warnings())
    if isinstance(score, ClassScore) and (unknown := int(score.confusion[-1].sum())):
        problems.append(
            f"The target has a label that the model lacks in {counted(unknown, 'row')}."
        )
    for problem in problems:
        warnings.warn(problem, stacklevel=1)
    summary = {"rows": gaps.rows, "score": score.summary(), "notices": notices + problems}
    show(summary, results.as_json, err=True)
    if results.plot:
        from apg_rs._cli.figures import draw_score

        draw_score(results.plot, score)


@contextmanager
def _here(
    reading: Reading, predictor: _Predictor, gaps: Gaps, remarks: list[str]
) -> Iterator[Iterator[_Answers]]:
    columns = predictor.model.columns
    wanted = columns.names if isinstance(columns, NamedColumns) else []
    with open_data(reading, predictor.notation, wanted) as source:
        yield predictor.answer(source, gaps)
    remarks += source.notices()


@contextmanager
def _on_cluster(
    reading: Reading, predictor: _Predictor, gaps: Gaps, remarks: list[str]
) -> Iterator[Iterator[_Answers]]:
    def batches() -> Iterator[_Answers]:
        for own, own_gaps in cluster.stream(_answer_file, cluster.files, cluster.share(predictor)):
            gaps.add(own_gaps)
            yield from own

    with connect(str(reading.scheduler), reading.data) as cluster:
        yield batches()


def _answer_file(file: Path, predictor: _Predictor) -> tuple[list[_Answers], Gaps]:
    _use_threads(predictor.model, task_threads(None))
    gaps = Gaps()
    with open_parquet(file) as source:
        return list(predictor.answer(source, gaps)), gaps


def _use_threads(model: TableModel, threads: int | None) -> None:
    if hasattr(model.estimator, "n_jobs"):
        model.estimator.n_jobs = threads


def _load(request: Request, n_features: int | None = None) -> TableModel:
    loaded, first_index = _io.read(request.model, n_features)
    model = loaded if isinstance(loaded, TableModel) else TableModel.around(loaded, first_index)
    _use_threads(model, request.threads)
    return model


def _spans(rows: int, model: TableModel, width: int) -> Iterator[slice]:
    step = _BATCH_VALUES // (width + len(getattr(model, "classes_", ())) ** 2 + 16) + 1
    return (slice(start, start + step) for start in range(0, rows, step))


def _libsvm_batches(
    source: LibsvmText, model: TableModel, request: Request, gaps: Gaps
) -> Iterator[_Batch]:
    if request.keep:
        raise ValueError("LIBSVM's text has no named columns to keep.")
    for parsed, labels in source.batches():
        if not isinstance(model.columns, NumberedColumns):
            raise ValueError(
                "The model was fitted to named columns, and the data is LIBSVM's text."
            )
        # LIBSVM's model files do not give their width, and svm-predict counts every index.
        width = parsed.shape[1] - model.columns.first_index
        if model.report.get("imported") and width > model.columns.width:
            model = _load(request, width)
        assert isinstance(model.columns, NumberedColumns)
        for span in _spans(len(labels), model, 0):
            yield _Batch(model, model.columns.encode(parsed[span], gaps), labels[span], [])


def _table_batches(
    source: Table, model: TableModel, request: Request, notation: Notation, gaps: Gaps
) -> Iterator[_Batch]:
    names = source.names
    truth = locate([request.target], names) if request.target else []
    if not truth and (found := Vocabulary(names).find(model.target.name)) >= 0:
        truth = [found]
    kept = locate(request.keep or [], names)
    table = model.columns
    if isinstance(table, NumberedColumns):
        table = _by_position(
            table, [name for at, name in enumerate(names) if at not in truth + kept]
        )
    places = locate(table.names, names)
    is_text = [isinstance(column, CategoryColumn) for column in table.columns]
    texts = list(itertools.compress(places, is_text))
    numbers = list(itertools.compress(places, np.logical_not(is_text)))
    order = np.argsort(np.argsort(is_text, kind="stable"))
    for batch in source.batches(numbers, texts + kept + truth):
        for span in _spans(len(batch[0]), model, table.width):
            cells = [column[span] for column in batch]
            rows = table.encode([cells[at] for at in order], notation, gaps)
            rest = cells[len(places) :]
            yield _Batch(model, rows, rest[-1] if truth else None, rest[: len(kept)])


def _by_position(columns: NumberedColumns, names: Sequence[str]) -> NamedColumns:
    if len(names) != columns.width:
        raise ValueError(
            f"The model has {counted(columns.width, 'column')} without names, and the data has "
            f"{len(names)}. Name any others with --target or --keep."
        )
    return NamedColumns.unchanged(names, columns.scales)


def _as_text(cells: Cells) -> list[Any]:
    """The cells, with an apostrophe before any that a spreadsheet would take for a formula."""
    values: list[Any] = cells.tolist()
    if cells.dtype != object:
        return values
    formulas = {text for text in set(values) if text and _FORMULA.match(text.lstrip())}
    if not formulas:
        return values
    warnings.warn("Text that a spreadsheet would run is written with ' before it.", stacklevel=1)
    return [f"'{text}" if text in formulas else text for text in values]


@contextmanager
def _csv_writer(path: Path | None) -> Iterator[Any]:
    with replacing(path) if path and str(path) != "-" else nullcontext(sys.stdout.buffer) as file:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        try:
            yield csv.writer(text, lineterminator="\n")
        finally:
            text.detach()
