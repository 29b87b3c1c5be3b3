"""`apg predict`: a batch of rows in, and its predictions out."""

import itertools
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClusterMixin

from apg_rs._auto.base import AutoKernel
from apg_rs._auto.estimators import AutoKernelRegressor
from apg_rs._base.types import Floats, Mask, Rows
from apg_rs._cli import writers
from apg_rs._cli.batches import libsvm_batches, load, table_batches, use_threads
from apg_rs._cli.options import PredictFlags
from apg_rs._cli.outputs import guarded_outputs
from apg_rs._cli.reading import opened
from apg_rs._cli.report import printing_notices, show
from apg_rs._cli.scheduler import connect
from apg_rs._kernel_machine.classifiers import PairwiseClassifier
from apg_rs._rows.worker import task_threads
from apg_rs._table_model.model import TableModel
from apg_rs._table_model.scores import decision_values, score_for
from apg_rs._tables.cells import Cells, counted, distinct, quoted
from apg_rs._tables.encode.layouts import NamedColumns
from apg_rs._tables.encode.report import EncodingReport
from apg_rs._tables.encode.targets import ClassTarget, ValueTarget
from apg_rs._tables.notation import Notation
from apg_rs._tables.read.files import LibsvmText
from apg_rs._tables.read.parquet import Parquet, ParquetFile, is_parquet, naming
from apg_rs._tables.read.reader import TableReader

#: Stands for the target in `EncodingReport`. No column of a file has this name.
_TARGET = ""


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
    #: Of two classes, the index of the one that the threshold, the scores and the shares are for.
    positive: int

    def answer(
        self, source: TableReader | LibsvmText, report: EncodingReport
    ) -> Iterator[_Answers]:
        flags, notation = self.flags, self.notation
        if isinstance(source, LibsvmText):
            batches = libsvm_batches(source, self.model, flags, report)
        else:
            notation = source.notation(notation)
            batches = table_batches(source, self.model, flags, notation, report)
        for model, encoded, cells, kept, is_answered in batches:
            rows, truth = model._fitted.given(encoded), self._truth(cells, notation, report)
            is_ranked = truth is not None and _is_binary(model)
            cuts_scores = flags.threshold is not None and not _has_probabilities(model)
            scores: Any = None
            proba: Any = model.estimator_.predict_proba(rows) if self.needs_probabilities else None
            if is_ranked or cuts_scores or flags.scores:
                scores = decision_values(model.estimator_, rows)
            if flags.threshold is not None:
                cut = self.oriented(scores) if cuts_scores else proba[:, self.positive]
                answers = (cut > flags.threshold) == self.positive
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
            further += [base if self.positive else 1 - base, self.oriented(model._shares(rows))]
        return further

    def oriented(self, values: Any) -> Any:
        """Decision values or shares, which are the second class's, for the positive one."""
        return values if self.positive or values is None else 0.0 - values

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


def _positive(model: TableModel, flags: PredictFlags) -> int:
    if flags.positive is None:
        return 1
    labels = model._target.labels
    if not _is_binary(model) or flags.positive not in labels:
        known = f"one of {quoted(labels)}" if _is_binary(model) else "a model of two classes"
        raise ValueError(f"--positive needs {known}.")
    return labels.index(flags.positive)


def _class_remarks(model: TableModel, flags: PredictFlags, positive: int) -> Iterator[str]:
    """Which of two classes the output is about."""
    if not _is_binary(model):
        return
    label = quoted([model._target.labels[positive]])
    other = "" if flags.positive else " For the other class, set --positive."
    if flags.threshold is not None:
        measure = "its probability" if _has_probabilities(model) else "the decision value"
        yield f"The answer is {label} where {measure} is above {flags.threshold}.{other}"
    if flags.explain:
        yield f"The shares add up to the probability of {label}.{other}"


def run(flags: PredictFlags) -> None:
    with guarded_outputs(flags, flags.model, flags.data):
        _run(flags)


def _stored(flags: PredictFlags) -> Iterator[Any]:
    """The kept columns in their own types, if the data is Parquet."""
    if flags.keep and str(flags.data) != "-" and is_parquet(flags.data):
        yield from Parquet(flags.data).stored(flags.keep)


def _run(flags: PredictFlags) -> None:
    model = load(flags)
    headings, named = _headings(model, flags), model._columns
    named = named if isinstance(named, NamedColumns) else NamedColumns([], [], True)
    notation = named.notation(flags.missing or (), decimal_comma=flags.decimal_comma)
    is_wanted = flags.probabilities or flags.threshold is not None
    is_wanted |= bool(flags.plot) and _is_binary(model)
    positive = _positive(model, flags)
    predictor = _Predictor(
        model, flags, notation, is_wanted and _has_probabilities(model), positive
    )
    reported = flags.positive or (model.report_.get("held_out") or {}).get("positive")
    report, score = EncodingReport(), score_for(model._target, reported)
    remarks = list(_class_remarks(model, flags, positive))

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
            asked = itertools.compress(
                [predictor.oriented(scores), proba], [flags.scores, flags.probabilities]
            )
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
    use_threads(predictor.model, task_threads(None))
    report = EncodingReport()
    with naming(file.path):
        return list(predictor.answer(Parquet(file), report)), report
