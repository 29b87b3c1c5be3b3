"""Teaching a `Student` the answers of a full model, on made-up rows.

Centres that move learn far more from those than from the labels, which are few and noisy.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg

from apg_rs._auto.ensemble import of_each_class, softmax
from apg_rs._auto.extrapolation import Extrapolation
from apg_rs._auto.intervals import root_mean_square
from apg_rs._auto.mixing_rows import RowMixer
from apg_rs._auto.options import Options, SmallOptions
from apg_rs._auto.routing import Expert
from apg_rs._auto.search import Searched
from apg_rs._auto.student import Inputs, Student, logits_of
from apg_rs._base.budget import TimeBudget
from apg_rs._base.slices import row_slices
from apg_rs._base.status import Status
from apg_rs._base.task import Task
from apg_rs._base.types import Floats, Indices, Singles
from apg_rs._core import Job
from apg_rs._granular.model import LearnedModel
from apg_rs._granular.moving import Batches, StepRule, StepRules, take_steps
from apg_rs._granular.options import Options as GranularOptions
from apg_rs._numerics.linear_map import LinearMap
from apg_rs._numerics.training_set import TrainingSet
from apg_rs._numerics.warp import Warp
from apg_rs._tables.encode.columns import GroupColumn
from apg_rs._tables.encode.layouts import NamedColumns


class TrainedStudent(NamedTuple):
    student: Student
    mixer: RowMixer
    status: Status


def teach(
    searched: Searched,
    columns: NamedColumns,
    centres: int,
    further: Iterator[TrainingSet] | None,
    rng: np.random.Generator,
    budget: TimeBudget,
) -> TrainedStudent:
    """Train a student on the teacher's answers. It has still to be calibrated.

    Its features are those of `ungrouped(columns)`.
    `further` yields samples of real rows that the teacher has not seen.
    """
    case, trials, teacher, _ = searched
    rows, job, kept = case.validation.rows, budget.untimed(), ungrouped(columns)
    has_classes = case.validation.codes is not None
    budget_share = SmallOptions.NOISY_BUDGET_SHARE if trials.is_noisy else 1.0
    features, shares = _ranked_features(searched)
    factors = shares / rows.X[:, features].std(axis=0, dtype=np.float64).clip(1e-30)
    mixer = RowMixer.of(case.validation.labelled(rows), columns.owners, features, factors, rng)

    X = _made_up_rows(searched, columns, mixer, budget_share, rng, job)
    answers = _answers(teacher, X, budget.within(0.0, SmallOptions.ANSWER_TIME_SHARE))
    X, ranges = X[: len(answers)], _ranges(teacher, X, kept)
    inputs, shares = _inputs(searched, features, shares, kept)
    Z = inputs.apply(np.ascontiguousarray(X[:, kept]))

    count = min(centres, max(len(rows) // SmallOptions.MIN_ROWS_PER_CENTRE, answers.shape[1] + 1))
    network = _first_network(Z, shares, answers, has_classes, count, rng)
    steps = np.clip(SmallOptions.STEPS_PER_ROOT * math.sqrt(len(rows)), *SmallOptions.STEPS_RANGE)
    width = Z.shape[1] + SmallOptions.INPUTS_PER_OUTPUT * answers.shape[1]
    cost = 1 + width / SmallOptions.INPUTS_THAT_HALVE_STEPS
    batches = _batches(Z, answers, np.ones(len(Z)), has_classes)
    timed = budget.part(SmallOptions.ANSWER_TIME_SHARE, SmallOptions.DESCENT_END_SHARE)
    network, status = take_steps(
        network, batches, _step_rules(has_classes), int(budget_share * steps / cost), rng, timed
    )
    if further is not None:
        samples = (
            replace(sample, X=inputs.apply(ranges.held(sample.X[:, kept]))) for sample in further
        )
        network = _fine_tuned(network, samples, has_classes, rng, timed)
    student = Student(inputs, network, ranges)
    if not has_classes:
        some = slice(SmallOptions.ERROR_ROWS)
        errors = teacher.expected_errors(X[some], answers[some], job)
        errors *= root_mean_square(np.asarray(teacher.scores))
        student = _with_errors(student, Z[some], answers[some], errors, job)
    return TrainedStudent(student, mixer, status)


def ungrouped(columns: NamedColumns) -> Indices:
    """The features but those of the groups, whose list would name every one of them."""
    is_group = np.array([isinstance(column, GroupColumn) for column in columns.columns])
    return np.flatnonzero(~is_group[columns.owners])


def _fine_tuned(
    start: LearnedModel,
    samples: Iterator[TrainingSet],
    has_classes: bool,
    rng: np.random.Generator,
    job: Job,
) -> LearnedModel:
    """Train on real rows. The first of the `samples` is held out, to choose this or `start`."""

    def loss(network: LearnedModel) -> float:
        outputs = network.evaluate(held_out.X, job.without_deadline())
        truth = held_out.task.outputs()
        if has_classes:
            losses = -of_each_class(truth) * np.log(softmax(outputs, network.n_outputs) + 1e-12)
        else:
            losses = np.square(outputs - truth)
        return float(np.average(losses.sum(axis=1), weights=held_out.weights))

    held_out, network = next(samples), start
    for done, rows in enumerate(samples, 1):
        rules = _step_rules(has_classes, SmallOptions.FINE_TUNING_RATE / math.sqrt(done))
        batches = _batches(rows.X, rows.task.outputs(), rows.weights, has_classes)
        steps = SmallOptions.FINE_TUNING_EPOCHS * len(rows) // GranularOptions.BATCH_ROWS + 1
        network, status = take_steps(network, batches, rules, steps, rng, job)
        if status is Status.OUT_OF_TIME:
            break
    return min(start, network, key=loss)


def _batches(Z: Singles, answers: Floats, weights: Floats, has_classes: bool) -> Batches:
    targets = np.ascontiguousarray(answers) if has_classes else Task(targets=answers[:, 0].copy())
    weights = weights / weights.mean() / GranularOptions.BATCH_ROWS
    return Batches(
        Z, targets, SmallOptions.HUBER_WIDTH, np.arange(len(Z), dtype=np.uint32), weights, len(Z)
    )


def _step_rules(has_classes: bool, factor: float = 1.0) -> StepRules:
    """Logits span more than a standardised target does."""
    output = StepRule(0.2 if has_classes else 0.06, precision=0.001)
    rules = StepRules(
        centres=StepRule(0.03),
        log_widths=StepRule(0.04, precision=0.1),
        coefficients=output,
        intercepts=StepRule(output.rate),
        log_scales=StepRule(0.02, precision=0.1),
        mixing=StepRule(0.02, precision=0.1),
    )
    return StepRules(*(rule._replace(rate=factor * rule.rate) for rule in rules))


def _ranked_features(searched: Searched) -> tuple[Indices, Floats]:
    """Those that matter most to the first ridge, ascending, and each one's share of a distance."""
    case, geometries = searched.case, searched.trials.candidates[0].geometries
    features, X = geometries[0].linear_map.columns, case.validation.rows.X
    spreads = np.mean([geometry.spreads(X) for geometry in geometries], axis=0)
    # A category's place on a line serves only to find its other rows, of which there will be none.
    spreads[np.isin(features, case.features.indices[case.features.is_code])] = 0
    count = np.clip(np.count_nonzero(spreads), 1, SmallOptions.MAX_PLAIN_INPUTS)
    best = np.sort(np.argsort(-spreads, kind="stable")[:count])
    return features[best], np.sqrt(spreads[best]).clip(1e-30)


def _inputs(
    searched: Searched, features: Indices, shares: Floats, kept: Indices
) -> tuple[Inputs, Floats]:
    """Among the features that are `kept`, with each input's share of a distance."""
    warp, warped = None, np.empty(0, np.intp)
    if prior := searched.trials.prior:
        curves = prior.warp.curves
        sizes = np.array(
            [len(curves[feature][0]) if feature in curves else 0 for feature in features]
        )
        order = np.argsort(-shares, kind="stable")
        warped = np.sort(
            order[sizes[order] >= SmallOptions.MIN_KNOTS][: SmallOptions.MAX_WARPED_INPUTS]
        )
    if len(warped):
        knots, heights = map(
            list, zip(*(curves[feature] for feature in features[warped]), strict=True)
        )
        warp = Warp(
            np.searchsorted(kept, features[warped]), knots, heights, warped[:0], np.empty(0)
        )
    return Inputs(np.searchsorted(kept, features), warp), np.append(shares, shares[warped])


def _made_up_rows(
    searched: Searched,
    columns: NamedColumns,
    mixer: RowMixer,
    budget_share: float,
    rng: np.random.Generator,
    job: Job,
) -> Singles:
    """Rare classes get more than their share. All are of new groups, and some of later times."""
    case, validation = searched.case, searched.case.validation
    rows, widest = validation.rows, max(columns.width, len(validation.means))
    wanted = budget_share * min(SmallOptions.ROWS_PER_ROW * len(rows), SmallOptions.MAX_ROWS)
    count = int(max(min(wanted, SmallOptions.MAX_VALUES / widest), SmallOptions.MIN_ROWS))
    weights = validation.labelled(rows).balanced_weights()
    drawn = rng.choice(len(rows), count, p=weights / weights.sum())
    X = mixer.mixed(rows.X, drawn, SmallOptions.SWAPPED_SHARE, rng, job)
    for column, start in zip(columns.columns, columns.starts, strict=False):
        if isinstance(column, GroupColumn):
            X[:, start] = column.spread(np.array([-1]))[0].item()
    if (time := case.later_time) is not None:
        times, later = rows.X[:, time], X[:: SmallOptions.ROWS_PER_LATER_ROW, time]
        # Most forecasts are for the near future.
        later[:] = (
            times.max() + Options.MAX_TREND_SPANS * np.ptp(times) * rng.random(len(later)) ** 3
        )
    return X


def _answers(teacher: Expert, X: Singles, budget: TimeBudget) -> Floats:
    """On as many of the first rows as the time allows."""
    found = []
    for some in row_slices(len(X), SmallOptions.MIN_ROWS):
        found.append(teacher.estimate(X[some], budget.untimed()))
        if budget.remaining() < 0:
            break
    return np.vstack(found)


def _ranges(teacher: Expert, X: Singles, kept: Indices) -> Extrapolation:
    """The teacher's. Where that has none, as for the time, those of the made-up rows `X`."""
    ranges = teacher.ensemble.extrapolation
    assert ranges is not None
    edges = np.where(np.isfinite(ranges.edges), ranges.edges, [X.min(axis=0), X.max(axis=0)])
    return Extrapolation(edges[:, kept], ranges.slopes[:, kept], ranges.limits)


def _first_network(
    Z: Singles,
    shares: Floats,
    answers: Floats,
    has_classes: bool,
    count: int,
    rng: np.random.Generator,
) -> LearnedModel:
    """A constant model to start from.

    Its centres are blurred, so that even one that never moves is no real row.
    """
    width, spreads = Z.shape[1], Z.std(axis=0, dtype=np.float64)
    spreads[spreads == 0] = 1.0
    factors = shares / np.linalg.norm(shares) / spreads
    linear_map = LinearMap(
        np.arange(width), Z.mean(axis=0, dtype=np.float64), factors, np.eye(width), np.ones(width)
    )
    centres = Z[rng.choice(len(Z), count)] + SmallOptions.BLUR * spreads * rng.normal(
        size=(count, width)
    )
    means = answers.mean(axis=0)
    intercepts = logits_of(means) if has_classes else means
    return LearnedModel(
        centres, np.zeros((len(means), count)), intercepts, linear_map, np.ones(count)
    )


def _with_errors(
    student: Student, Z: Singles, answers: Floats, deviations: Floats, job: Job
) -> Student:
    """Add an output for the logarithm of the expected error, fitted by a ridge.

    That error combines the teacher's `deviations` with how far the student is from the teacher.
    """
    network, count = student.network, len(student.network.widths)
    values = replace(network, coefficients=np.eye(count), intercepts=np.zeros(count)).evaluate(
        Z, job
    )
    values = np.hstack([values, Z[:, : len(student.inputs.columns)]])
    missed = np.square(network.evaluate(Z, job) - answers).mean()
    logs = np.log(np.square(deviations) + missed + SmallOptions.MIN_VARIANCE) / 2
    centred = values - values.mean(axis=0)
    gram = centred.T @ centred + SmallOptions.ERROR_RIDGE * np.eye(values.shape[1])
    betas = scipy.linalg.solve(gram, centred.T @ logs, assume_a="pos")
    network = replace(
        network,
        coefficients=np.vstack([network.coefficients, betas[:count]]),
        intercepts=np.append(network.intercepts, logs.mean() - values.mean(axis=0) @ betas),
    )
    return replace(student, network=network, error_slopes=betas[count:], scores=np.empty(0))
