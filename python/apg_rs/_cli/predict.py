"""`apg predict`: a batch of rows in, and its predictions out."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClusterMixin

from apg_rs import _io
from apg_rs._base.types import Floats, Mask, Rows
from apg_rs._cli import writers
from apg_rs._cli.options import Reading, Results
from apg_rs._cli.outputs import guarded_outputs
from apg_rs._cli.reading import opened
from apg_rs._cli.report import show, telling
from apg_rs._cli.scheduler import connect
from apg_rs._dask.worker import task_threads
from apg_rs._table_model import TableModel
from apg_rs._table_model.scores import decision_values, score_for
from apg_rs._tables.cells import Cells, Notation, Vocabulary, counted, distinct, quoted
from apg_rs._tables.columns import CategoryColumn
from apg_rs._tables.files import LibsvmText
from apg_rs._tables.gaps import Gaps
from apg_rs._tables.layouts import NamedColumns, NumberedColumns
from apg_rs._tables.parquet import Parquet, Part, is_parquet, naming
from apg_rs._tables.reader import Table
from apg_rs._tables.targets import ClassTarget
from apg_rs._tables.wild import count_totals

#: The most values that encoded rows, or their outputs, take at once.
_BATCH_VALUES = 1 << 21
#: Stands for the target in `Gaps`. No column of a file has this name.
_TARGET = ""


@dataclass(frozen=True)
class Request:
    model: Path
    probabilities: bool
    scores: bool
    threshold: float | None
    interval: float | None
    explain: bool
    keep: list[str] | None
    target: str | None
    first_index: int | None
    threads: int | None


class _Batch(NamedTuple):
    model: TableModel
    rows: Rows
    truth: Cells | None
    kept: list[Cells]
    #: Of the rows as read, which are among `rows`.
    is_answered: Mask


class _Answers(NamedTuple):
    """For a batch: the kept cells, the model's answers, and whatever else is needed of it."""

    kept: list[Cells]
    is_answered: Mask
    answers: Any
    scores: Floats | None
    probabilities: Floats | None
    truth: Floats | None
    #: The ends of the intervals and the columns' shares, where they were asked for.
    further: list[Floats]


@dataclass(frozen=True)
class _Predictor:
    """All that it takes to answer for a source, here or on a worker."""

    model: TableModel
    request: Request
    notation: Notation
    needs_probabilities: bool

    def answer(self, source: Table | LibsvmText, gaps: Gaps) -> Iterator[_Answers]:
        request = self.request
        if isinstance(source, LibsvmText):
            batches = _libsvm_batches(source, self.model, request, gaps)
        else:
            batches = _table_batches(source, self.model, request, self.notation, gaps)
        for model, encoded, cells, kept, is_answered in batches:
            rows, truth = model._fitted.given(encoded), self._truth(cells, gaps)
            is_ranked = truth is not None and _is_binary(model)
            cuts_scores = request.threshold is not None and not _has_probabilities(model)
            scores: Any = None
            proba: Any = model.estimator_.predict_proba(rows) if self.needs_probabilities else None
            if is_ranked or cuts_scores or request.scores:
                scores = decision_values(model.estimator_, rows)
            if request.threshold is not None:
                answers = (scores if cuts_scores else proba[:, 1]) > request.threshold
            else:
                answers = scores > 0 if is_ranked and np.all(scores) else model._answers(rows)
            answers = answers.astype(np.intp) if answers.dtype == bool else answers
            further = self._further(rows, answers)
            yield _Answers(kept, is_answered, answers, scores, proba, truth, further)

    def _further(self, rows: Rows, answers: Any) -> list[Floats]:
        model, further = self.model, []
        if (coverage := self.request.interval) is not None:
            further.append(model._target.decode(model.estimator_.predict_interval(rows, coverage)))
        if self.request.explain:
            expected = model.expected_value_
            own = expected[answers] if np.ndim(expected) else np.full(len(answers), expected)
            further += [own, model._shares(rows)]
        return further

    def _truth(self, cells: Cells | None, gaps: Gaps) -> Floats | None:
        if cells is None:
            return None
        target = self.model._target
        truth = target.encode(cells, self.notation, gaps.rows - len(cells))
        if isinstance(target, ClassTarget) and (truth < 0).any():
            gaps.unseen[_TARGET] += int(np.sum(truth < 0))
            gaps.exemplify(_TARGET, distinct(cells[truth < 0])[0])
        return truth


def _is_binary(model: TableModel) -> bool:
    return len(getattr(model._target, "labels", ())) == 2


def _has_probabilities(model: TableModel) -> bool:
    return hasattr(model, "predict_proba")


def _as_written(model: TableModel, answers: Any) -> Cells:
    """Labels as the training file spelled them, or values in the target's unit."""
    target = model._target
    if isinstance(target, ClassTarget):
        return np.asarray(np.array(target.labels, object)[answers])
    return target.decode(answers)


def _headings(model: TableModel, request: Request) -> list[str]:
    """They are refused if the model cannot fill them."""
    labels = getattr(model._target, "labels", [])
    if request.probabilities and not _has_probabilities(model):
        raise ValueError("This model gives no probabilities.")
    if request.target and isinstance(model.estimator_, ClusterMixin):
        raise ValueError("--target does not apply to clusters, which have no score.")
    if request.scores and len(labels) < 2:
        raise ValueError("--scores needs a model of classes or of outliers.")
    if request.threshold is not None and not (_is_binary(model) and np.isfinite(request.threshold)):
        raise ValueError(
            "--threshold needs a finite number, and a model of two classes or outliers."
        )
    if _has_probabilities(model) and not 0 <= (request.threshold or 0) <= 1:
        raise ValueError("--threshold is a probability, from 0 to 1.")
    if request.explain and not hasattr(model, "explain"):
        raise ValueError("--explain needs an auto model.")
    if request.interval is not None and not hasattr(model, "predict_interval"):
        raise ValueError("--interval needs an auto model for regression.")
    if request.interval is not None and not 0 < request.interval < 1:
        raise ValueError("--interval takes a share above 0 and below 1, such as 0.9.")
    if request.scores and hasattr(model.estimator_, "decision_function_shape"):
        model.estimator_.decision_function_shape = "ovr"
    scores = ["score"] if _is_binary(model) else [f"score_{label}" for label in labels]
    proba = [f"probability_{label}" for label in labels]
    return [
        *(request.keep or ()),
        "prediction",
        *scores * request.scores,
        *proba * request.probabilities,
        *["lower", "upper"] * (request.interval is not None),
        *(
            ["expected", *(f"share_{name}" for name in model._columns.names)]
            if request.explain
            else ()
        ),
    ]


def run(request: Request, reading: Reading, results: Results) -> None:
    with guarded_outputs(results, request.model, reading.data):
        _run(request, reading, results)


def _stored(request: Request, reading: Reading) -> Iterator[Any]:
    """The kept columns in their own types, if the data is Parquet."""
    if request.keep and str(reading.data) != "-" and is_parquet(reading.data):
        yield from Parquet(reading.data).stored(request.keep)


def _run(request: Request, reading: Reading, results: Results) -> None:
    model = _load(request)
    headings, named = _headings(model, request), model._columns
    named = named if isinstance(named, NamedColumns) else NamedColumns([], [], True)
    notation = named.notation(
        reading.missing or (), decimal_comma=reading.decimal_comma, has_flags=True
    )
    is_wanted = request.probabilities or request.threshold is not None
    is_wanted |= bool(results.plot) and _is_binary(model)
    predictor = _Predictor(model, request, notation, is_wanted and _has_probabilities(model))
    gaps, score = Gaps(), score_for(model._target)
    remarks: list[str] = []
    if request.threshold is not None:
        label = quoted(getattr(model._target, "labels", [])[1:])
        measure = "its probability" if _has_probabilities(model) else "the decision value"
        remarks.append(f"The answer is {label} where {measure} is above {request.threshold}.")

    source = _here if reading.scheduler is None else _on_cluster
    with (
        source(reading, predictor, gaps, remarks) as batches,
        writers.writing(results.out, headings, _stored(request, reading)) as writer,
    ):
        for kept, is_answered, answers, scores, proba, truth, further in batches:
            if truth is not None:
                ranking = (scores if _is_binary(model) else None, proba)
                classes = ranking if isinstance(model._target, ClassTarget) else ()
                score.add(truth, np.ones(len(truth)), answers, *classes)
            tables: Any = [scores] * request.scores + [proba] * request.probabilities + further
            numbers = [own for table in tables for own in table.reshape(len(answers), -1).T]
            predictions = _as_written(model, answers), model._target.decode(answers)
            writer.write(writers.Lines(kept, *predictions, numbers, is_answered))
            if totals := int(np.sum(~is_answered)):
                remarks.append(
                    f"The data ends in {counted(totals, 'row')} of totals, with no answer."
                )
        if score.summary() and (wild := getattr(model._target, "wild", None)):
            listed = " or ".join(f"{value:g}" for value in wild)
            remarks.append(f"As in the fit, a target of {listed} counts as missing.")
        if results.plot and not score.summary():
            raise ValueError("--plot needs the target, which no row of the data has.")

    notices: list[str] = []
    with telling(notices):
        notices += [*remarks, *gaps.notices()]
    unknown = gaps.unseen.pop(_TARGET, 0)
    problems = list(gaps.warnings())
    if unknown:
        known = quoted(getattr(model._target, "labels", ()), 12)
        problems.append(
            f"The target has a label that the model lacks in {counted(unknown, 'row')}, such as "
            f"{quoted(gaps.examples[_TARGET])}. It knows {known}."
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
    columns = predictor.model._columns
    wanted = columns.names if isinstance(columns, NamedColumns) else []
    with opened(reading, predictor.notation, wanted) as source:
        yield predictor.answer(source, gaps)
    remarks += source.notices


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


def _answer_file(file: Part, predictor: _Predictor) -> tuple[list[_Answers], Gaps]:
    _use_threads(predictor.model, task_threads(None))
    gaps = Gaps()
    with naming(file.path):
        return list(predictor.answer(Parquet(file), gaps)), gaps


def _use_threads(model: TableModel, threads: int | None) -> None:
    if hasattr(model.estimator_, "n_jobs"):
        model.estimator_.n_jobs = threads


def _load(request: Request, n_features: int | None = None) -> TableModel:
    loaded, first_index = _io.read(request.model, n_features)
    model = loaded if isinstance(loaded, TableModel) else TableModel._around(loaded, first_index)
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
        if not isinstance(model._columns, NumberedColumns):
            raise ValueError(
                "The model was fitted to named columns, and the data is LIBSVM's text."
            )
        if model._columns.first_index is None:
            model._columns.first_index = _first_index(parsed, model._columns.width, request)
        # LIBSVM's model files do not give their width, and svm-predict counts every index.
        width = parsed.shape[1] - model._columns.start
        if model.report_.get("imported") and width > model._columns.width:
            model = _load(request, width)
        assert isinstance(model._columns, NumberedColumns)
        for span in _spans(len(labels), model, 0):
            truth = None if isinstance(model.estimator_, ClusterMixin) else labels[span]
            rows = model._columns.encode(parsed[span], gaps)
            yield _Batch(model, rows, truth, [], np.ones(rows.shape[0], bool))


def _first_index(parsed: Rows, width: int, request: Request) -> int:
    """LIBSVM counts the columns from 1, and scikit-learn's `dump_svmlight_file` from 0."""
    if request.first_index is not None:
        return request.first_index
    has_zero, has_last = (bool((parsed.indices == index).any()) for index in (0, width))
    if has_zero == has_last and parsed.nnz:
        raise ValueError(
            f"The data does not show whether the model's {width:,} columns count from 0, as "
            "scikit-learn writes them, or from 1, as LIBSVM does. Set --first-index."
        )
    return int(not has_zero)


def _table_batches(
    source: Table, model: TableModel, request: Request, notation: Notation, gaps: Gaps
) -> Iterator[_Batch]:
    names = source.names
    truth = source.locate([request.target]) if request.target else []
    if not truth and (found := Vocabulary(names).find(model._target.name)) >= 0:
        truth = [found]
    kept = source.locate(request.keep or [])
    table = model._columns
    if isinstance(table, NumberedColumns):
        table = _by_position(
            table, [name for at, name in enumerate(names) if at not in truth + kept], source.advice
        )
    places = source.locate(table.names)
    is_text = [isinstance(column, CategoryColumn) for column in table.columns]
    texts = list(itertools.compress(places, is_text))
    numbers = list(itertools.compress(places, np.logical_not(is_text)))
    order = np.argsort(np.argsort(is_text, kind="stable"))
    # A text file's first column may have a word such as Total, whether or not the model uses it.
    first = [] if isinstance(source, Parquet) else [0]
    batches = source.batches(numbers, [*texts, *kept, *truth, *first])
    ends = list(itertools.accumulate(map(len, (places, kept, truth, first)), initial=0))
    for batch, following in itertools.pairwise(itertools.chain(batches, [None])):
        assert batch is not None
        features, copied, targets, labels = (batch[a:b] for a, b in itertools.pairwise(ends))
        count = len(batch[0])
        answered = count - (0 if following else count_totals(features + labels))
        for span in _spans(answered, model, table.width):
            rows = table.encode([features[at][:answered][span] for at in order], notation, gaps)
            own_truth = targets[0][:answered][span] if targets else None
            shown = slice(span.start, None if span.stop >= answered else span.stop)
            is_answered = np.arange(count)[shown] < answered
            yield _Batch(model, rows, own_truth, [cells[shown] for cells in copied], is_answered)


def _by_position(columns: NumberedColumns, names: Sequence[str], advice: str) -> NamedColumns:
    if len(names) != columns.width:
        raise ValueError(
            f"The model has {counted(columns.width, 'column')} without names, and the data has "
            f"{len(names)}. Name any others with --target or --keep. {advice}".strip()
        )
    return NamedColumns.unchanged(names, columns.scales)
