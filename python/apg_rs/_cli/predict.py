"""`apg predict`: a batch of rows in, and its predictions out."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClusterMixin

from apg_rs import _io
from apg_rs._auto.base import AutoKernel
from apg_rs._auto.estimators import AutoKernelRegressor
from apg_rs._base.estimator import Estimator
from apg_rs._base.slices import row_slices
from apg_rs._base.types import Floats, Mask, Rows
from apg_rs._cli import writers
from apg_rs._cli.options import PredictFlags
from apg_rs._cli.outputs import guarded_outputs
from apg_rs._cli.reading import opened
from apg_rs._cli.report import printing_notices, show
from apg_rs._cli.scheduler import connect
from apg_rs._kernel_machine.classifiers import PairwiseClassifier
from apg_rs._rows.worker import task_threads
from apg_rs._table_model.model import TableModel
from apg_rs._table_model.scores import decision_values, score_for
from apg_rs._tables.cells import Cells, Vocabulary, counted, distinct, quoted
from apg_rs._tables.encode.columns import CategoryColumn, GroupColumn, TextColumn
from apg_rs._tables.encode.layouts import NamedColumns, NumberedColumns
from apg_rs._tables.encode.report import EncodingReport
from apg_rs._tables.encode.targets import ClassTarget, ValueTarget
from apg_rs._tables.encode.wild import count_totals
from apg_rs._tables.notation import Notation
from apg_rs._tables.read.files import LibsvmText
from apg_rs._tables.read.parquet import Parquet, ParquetFile, is_parquet, naming
from apg_rs._tables.read.reader import TableReader

#: The most values that encoded rows, or their outputs, take at once.
_BATCH_VALUES = 1 << 21
#: Stands for the target in `EncodingReport`. No column of a file has this name.
_TARGET = ""


class _InputBatch(NamedTuple):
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
    flags: PredictFlags
    notation: Notation
    needs_probabilities: bool

    def answer(
        self, source: TableReader | LibsvmText, report: EncodingReport
    ) -> Iterator[_Answers]:
        flags, notation = self.flags, self.notation
        if isinstance(source, LibsvmText):
            batches = _libsvm_batches(source, self.model, flags, report)
        else:
            notation = source.notation(notation)
            batches = _table_batches(source, self.model, flags, notation, report)
        for model, encoded, cells, kept, is_answered in batches:
            rows, truth = model._fitted.given(encoded), self._truth(cells, notation, report)
            is_ranked = truth is not None and _is_binary(model)
            cuts_scores = flags.threshold is not None and not _has_probabilities(model)
            scores: Any = None
            proba: Any = model.estimator_.predict_proba(rows) if self.needs_probabilities else None
            if is_ranked or cuts_scores or flags.scores:
                scores = decision_values(model.estimator_, rows)
            if flags.threshold is not None:
                answers = (scores if cuts_scores else proba[:, 1]) > flags.threshold
            else:
                answers = scores > 0 if is_ranked and np.all(scores) else model._answers(rows)
            answers = answers.astype(np.intp) if answers.dtype == bool else answers
            further = self._further(rows, answers)
            yield _Answers(kept, is_answered, answers, scores, proba, truth, further)

    def _further(self, rows: Rows, answers: Any) -> list[Floats]:
        model, further = self.model, []
        if (coverage := self.flags.interval) is not None:
            further.append(model._target.decode(model.estimator_.predict_interval(rows, coverage)))
        if self.flags.explain:
            expected = model.expected_value_
            base = expected[answers] if np.ndim(expected) else np.full(len(answers), expected)
            further += [base, model._shares(rows)]
        return further

    def _truth(
        self, cells: Cells | None, notation: Notation, report: EncodingReport
    ) -> Floats | None:
        if cells is None:
            return None
        target = self.model._target
        truth = target.encode(cells, notation, report.rows - len(cells))
        if isinstance(target, ClassTarget) and (truth < 0).any():
            report.unseen[_TARGET] += int(np.sum(truth < 0))
            report.add_examples(_TARGET, distinct(cells[truth < 0])[0])
        return truth


def _is_binary(model: TableModel) -> bool:
    return len(model._target.labels) == 2


def _has_probabilities(model: TableModel) -> bool:
    return hasattr(model, "predict_proba")


def _as_written(model: TableModel, answers: Any) -> Cells:
    """Labels as the training file spelled them, or values in the target's unit."""
    target = model._target
    if isinstance(target, ClassTarget):
        return np.asarray(np.array(target.labels, object)[answers])
    return target.decode(answers)


def _headings(model: TableModel, flags: PredictFlags) -> list[str]:
    """They are refused if the model cannot fill them."""
    labels = model._target.labels
    if flags.probabilities and not _has_probabilities(model):
        raise ValueError("This model gives no probabilities.")
    if flags.target and isinstance(model.estimator_, ClusterMixin):
        raise ValueError("--target does not apply to clusters, which have no score.")
    if flags.scores and len(labels) < 2:
        raise ValueError("--scores needs a model of classes or of outliers.")
    if flags.threshold is not None and not (_is_binary(model) and np.isfinite(flags.threshold)):
        raise ValueError(
            "--threshold needs a finite number, and a model of two classes or outliers."
        )
    if _has_probabilities(model) and not 0 <= (flags.threshold or 0) <= 1:
        raise ValueError("--threshold is a probability, from 0 to 1.")
    if flags.explain and not isinstance(model.estimator_, AutoKernel):
        raise ValueError("--explain needs an auto model.")
    if flags.interval is not None and not isinstance(model.estimator_, AutoKernelRegressor):
        raise ValueError("--interval needs an auto model for regression.")
    if flags.interval is not None and not 0 < flags.interval < 1:
        raise ValueError("--interval takes a share above 0 and below 1, such as 0.9.")
    if flags.scores and isinstance(model.estimator_, PairwiseClassifier):
        model.estimator_.decision_function_shape = "ovr"
    scores = ["score"] if _is_binary(model) else [f"score_{label}" for label in labels]
    proba = [f"probability_{label}" for label in labels]
    headings = [*(flags.keep or ()), "prediction"]
    headings += scores if flags.scores else []
    headings += proba if flags.probabilities else []
    headings += ["lower", "upper"] if flags.interval is not None else []
    if flags.explain:
        headings += ["expected", *(f"share_{name}" for name in model._columns.names)]
    return headings


def run(flags: PredictFlags) -> None:
    with guarded_outputs(flags, flags.model, flags.data):
        _run(flags)


def _stored(flags: PredictFlags) -> Iterator[Any]:
    """The kept columns in their own types, if the data is Parquet."""
    if flags.keep and str(flags.data) != "-" and is_parquet(flags.data):
        yield from Parquet(flags.data).stored(flags.keep)


def _run(flags: PredictFlags) -> None:
    model = _load(flags)
    headings, named = _headings(model, flags), model._columns
    named = named if isinstance(named, NamedColumns) else NamedColumns([], [], True)
    notation = named.notation(flags.missing or (), decimal_comma=flags.decimal_comma)
    is_wanted = flags.probabilities or flags.threshold is not None
    is_wanted |= bool(flags.plot) and _is_binary(model)
    predictor = _Predictor(model, flags, notation, is_wanted and _has_probabilities(model))
    report, score = EncodingReport(), score_for(model._target)
    remarks: list[str] = []
    if flags.threshold is not None:
        label = quoted(model._target.labels[1:])
        measure = "its probability" if _has_probabilities(model) else "the decision value"
        remarks.append(f"The answer is {label} where {measure} is above {flags.threshold}.")

    source = _here if flags.scheduler is None else _on_cluster
    with (
        source(flags, predictor, report, remarks) as batches,
        writers.writing(flags.out, headings, _stored(flags)) as writer,
    ):
        for kept, is_answered, answers, scores, proba, truth, further in batches:
            if truth is not None:
                ranking = (scores if _is_binary(model) else None, proba)
                classes = ranking if isinstance(model._target, ClassTarget) else ()
                score.add(truth, np.ones(len(truth)), answers, *classes)
            asked = itertools.compress([scores, proba], [flags.scores, flags.probabilities])
            tables: Any = [*asked, *further]
            numbers = [column for table in tables for column in table.reshape(len(answers), -1).T]
            predictions = _as_written(model, answers), model._target.decode(answers)
            writer.write(writers.Lines(kept, *predictions, numbers, is_answered))
            if totals := int(np.sum(~is_answered)):
                remarks.append(
                    f"The data ends in {counted(totals, 'row')} of totals, with no answer."
                )
        if score.summary() and isinstance(model._target, ValueTarget) and model._target.wild:
            listed = " or ".join(f"{value:g}" for value in model._target.wild)
            remarks.append(f"As in the fit, a target of {listed} counts as missing.")
        if flags.plot and not score.summary():
            raise ValueError("--plot needs the target, which no row of the data has.")

    notices: list[str] = []
    with printing_notices(notices):
        notices += [*remarks, *report.notices()]
    unknown = report.unseen.pop(_TARGET, 0)
    problems = list(report.warnings())
    if unknown:
        known = quoted(model._target.labels, 12)
        problems.append(
            f"The target has a label that the model lacks in {counted(unknown, 'row')}, such as "
            f"{quoted(report.examples[_TARGET])}. It knows {known}."
        )
    for problem in problems:
        warnings.warn(problem, stacklevel=1)
    summary = {
        "rows": report.rows,
        "score": score.summary(),
        "notices": notices + problems,
    }
    show(summary, flags.as_json, err=True)
    if flags.plot:
        from apg_rs._cli.figures import draw_score

        draw_score(flags.plot, model, score)


@contextmanager
def _here(
    flags: PredictFlags, predictor: _Predictor, report: EncodingReport, remarks: list[str]
) -> Iterator[Iterator[_Answers]]:
    columns = predictor.model._columns
    wanted = (
        [column.name for column in columns.among([])] if isinstance(columns, NamedColumns) else []
    )
    with opened(flags, predictor.notation, wanted) as source:
        yield predictor.answer(source, report)
    remarks += source.notices


@contextmanager
def _on_cluster(
    flags: PredictFlags, predictor: _Predictor, report: EncodingReport, remarks: list[str]
) -> Iterator[Iterator[_Answers]]:
    def batches() -> Iterator[_Answers]:
        for answers, file_report in cluster.stream(
            _answer_file, cluster.files, cluster.share(predictor)
        ):
            report.add(file_report)
            yield from answers

    with connect(str(flags.scheduler), flags.data) as cluster:
        yield batches()


def _answer_file(file: ParquetFile, predictor: _Predictor) -> tuple[list[_Answers], EncodingReport]:
    _use_threads(predictor.model, task_threads(None))
    report = EncodingReport()
    with naming(file.path):
        return list(predictor.answer(Parquet(file), report)), report


def _use_threads(model: TableModel, threads: int | None) -> None:
    if isinstance(model.estimator_, Estimator):
        model.estimator_.n_jobs = threads


def _load(flags: PredictFlags, n_features: int | None = None) -> TableModel:
    loaded, first_index = _io.read(flags.model, n_features)
    model = loaded if isinstance(loaded, TableModel) else TableModel._around(loaded, first_index)
    _use_threads(model, flags.threads)
    return model


def _spans(rows: int, model: TableModel, width: int) -> list[slice]:
    size = _BATCH_VALUES // (width + len(model._target.labels) ** 2 + 16)
    return row_slices(rows, size) if rows else []


def _libsvm_batches(
    source: LibsvmText, model: TableModel, flags: PredictFlags, report: EncodingReport
) -> Iterator[_InputBatch]:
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
            model = _load(flags, width)
        assert isinstance(model._columns, NumberedColumns)
        for span in _spans(len(labels), model, 0):
            truth = None if isinstance(model.estimator_, ClusterMixin) else labels[span]
            rows = model._columns.encode(parsed[span], report)
            yield _InputBatch(model, rows, truth, [], np.ones(rows.shape[0], bool))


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


def _table_batches(
    source: TableReader,
    model: TableModel,
    flags: PredictFlags,
    notation: Notation,
    report: EncodingReport,
) -> Iterator[_InputBatch]:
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
            rows = table.encode([features[i][:answered][span] for i in order], notation, report)
            truth_cells = targets[0][:answered][span] if targets else None
            shown = slice(span.start, None if span.stop >= answered else span.stop)
            is_answered = np.arange(count)[shown] < answered
            yield _InputBatch(
                model, rows, truth_cells, [cells[shown] for cells in copied], is_answered
            )


def _by_position(columns: NumberedColumns, names: Sequence[str], advice: str) -> NamedColumns:
    if len(names) != columns.width:
        raise ValueError(
            f"The model has {counted(columns.width, 'column')} without names, and the data has "
            f"{len(names)}. Name any others with --target or --keep. {advice}".strip()
        )
    return NamedColumns.unchanged(names, columns.scales)
