"""The fit under `max_granules`, from top to bottom: hold out, search, teach, calibrate."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from apg_rs._auto.attribution import sample_of
from apg_rs._auto.deviation import Deviation
from apg_rs._auto.ensemble import of_each_class, softmax
from apg_rs._auto.options import Options, SmallOptions
from apg_rs._auto.plan import SearchPlan
from apg_rs._auto.preparation import Target, prepare, single
from apg_rs._auto.remote import Rest
from apg_rs._auto.search import Searched, search_case
from apg_rs._auto.student import Student, logits_of
from apg_rs._auto.teaching import teach, ungrouped
from apg_rs._auto.validation import Validation
from apg_rs._base.budget import TimeBudget
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Singles
from apg_rs._core import Job
from apg_rs._numerics.sampling import even_quantiles
from apg_rs._numerics.splitter import Split
from apg_rs._numerics.training_set import TrainingSet
from apg_rs._tables.cells import counted
from apg_rs._tables.encode.columns import CategoryColumn, Column, GroupColumn
from apg_rs._tables.encode.layouts import NamedColumns
from apg_rs._tables.encode.report import EncodingReport
from apg_rs._tables.encode.training import TrainingTable


class Distillation(NamedTuple):
    """A student and its teacher, each with the columns that encode its rows."""

    student: Student
    columns: NamedColumns
    #: Made-up rows against which answers are explained, and how many rows each stands for.
    sample: tuple[Singles, Floats]
    teacher: Searched
    teacher_columns: NamedColumns
    #: How many real rows the two have had.
    rows: int
    status: Status


class SmallFit(NamedTuple):
    distilled: Distillation
    #: The rows that neither model saw, and the answers of each on them.
    validation: Validation
    estimates: Floats
    teacher_estimates: Floats


def fit_small(
    table: TrainingTable,
    rest: Rest | None,
    target: Target,
    centres: int,
    rng: np.random.Generator,
    budget: TimeBudget,
) -> SmallFit:
    """Distil a full model into `centres` centres, and calibrate that on rows that neither saw.

    With groups or a time, the `rest` of the rows on Dask is not used: it may share those with the
    held-out rows.
    """
    table, job = table.as_observations(), budget.untimed()
    train, test = _split(table, rng)
    is_forecast = table.splitter.times is not None
    first = _distil(
        table.take(train),
        rest if table.splitter.is_independent else None,
        target,
        centres,
        rng,
        budget.within(0.0, 0.5 if is_forecast else 1.0),
    )

    held = table.take(test)
    validation = _validation(held, first.columns, target)
    teacher_estimates = first.teacher.expert.estimate(
        single(held.as_new_rows(first.teacher_columns)), job
    )
    calibrate = _scale_temperature if table.classes else _conformalise
    calibrated, estimates = calibrate(first, validation, target, job)

    # Without the latest rows, a forecast would start from a level that has passed.
    last = (
        _distil(table, None, target, centres, rng, budget.within(0.5, 1.0))
        if is_forecast
        else first
    )
    status = Status.worst([first.status, last.status])
    return SmallFit(
        last._replace(student=calibrated(last), status=status),
        validation,
        estimates,
        teacher_estimates,
    )


def _split(table: TrainingTable, rng: np.random.Generator) -> Split:
    least = min(SmallOptions.MIN_HELD_OUT_ROWS, len(table) / SmallOptions.MIN_PARTS)
    count = np.clip(len(table) / SmallOptions.PARTS, least, SmallOptions.MAX_HELD_OUT_ROWS)
    # A few groups, or a short stretch, would say little of others.
    parts = Options.STRETCH_PARTS if table.structure.has_groups_or_time else int(len(table) / count)
    split = next(iter(table.splitter.splits(parts, 1, rng)), None)
    if split is None and table.structure.has_groups_or_time:
        raise ValueError(table.why_none_is_held_out())
    if split is None or len(split.train) < Options.MIN_ROWS:
        raise ValueError(
            f"With {counted(len(table), 'different sample')}, none can be spared to calibrate a "
            "small model. Leave out `max_granules`."
        )
    return split


def _distil(
    table: TrainingTable,
    rest: Rest | None,
    target: Target,
    centres: int,
    rng: np.random.Generator,
    budget: TimeBudget,
) -> Distillation:
    """Search for a teacher on the `table`, and train a student on its answers."""
    share = SmallOptions.TEACHER_TIME_SHARE
    columns, (case, *_), _ = prepare(table, target.task, rng)
    teacher = search_case(case, target, rng, SearchPlan.of(budget.within(0.0, share)))
    sizes = [len(case.validation.rows)]

    def further(rest: Rest) -> Iterator[TrainingSet]:
        for X, y, weights in rest.samples(columns, table.inference.notation, table.y):
            sizes.append(len(y))
            yield TrainingSet(X, target.task(y), weights)

    student, mixer, status = teach(
        teacher, columns, centres, further(rest) if rest else None, rng, budget.within(share, 1.0)
    )

    rows, weights = sample_of(case.validation, rng)
    rows, weights = rows[: SmallOptions.SAMPLE_ROWS], weights[: SmallOptions.SAMPLE_ROWS].copy()
    sample = single(mixer.disguised(rows, rng, budget.untimed())[:, ungrouped(columns)])
    private = [
        _without_rare_categories(column, table)
        for column in columns.columns
        if not isinstance(column, GroupColumn)
    ]
    network = replace(student.network, vectors=single(student.network.vectors))
    status = Status.worst([status, teacher.trials.status])
    return Distillation(
        replace(student, network=network),
        replace(columns, columns=private),
        (sample, weights),
        teacher,
        columns,
        sum(sizes),
        status,
    )


def _without_rare_categories(column: Column, table: TrainingTable) -> Column:
    """Without the categories of one row or one group, which may name it and show its target."""
    if not isinstance(column, CategoryColumn):
        return column
    codes = column.read(table.raw[column.name], table.inference.notation, EncodingReport())
    if (groups := table.structure.groups) is not None:
        codes = np.unique(np.column_stack([codes, groups]), axis=0)[:, 0]
    counts = np.bincount(codes[codes >= 0], minlength=len(column.categories))
    if len(kept := np.flatnonzero(counts > 1)) == len(counts):
        return column
    categories = [column.categories[i] for i in kept]
    return replace(column, categories=categories, means=column.table[np.append(kept, -1)])


def _validation(held: TrainingTable, columns: NamedColumns, target: Target) -> Validation:
    rows = TrainingSet(single(held.as_new_rows(columns)), target.task(held.y), held.weights)
    all_rows = np.arange(len(held))
    return Validation(
        rows, held.y if held.classes else None, held.splitter, [Split(all_rows, all_rows)], [rows]
    )


#: A function that applies the calibration to a student, and the calibrated held-out estimates.
#: It is a function because a forecast's final student is a second one, fitted to all rows.
Calibrated = tuple[Callable[[Distillation], Student], Floats]


def _scale_temperature(
    distilled: Distillation, validation: Validation, target: Target, job: Job
) -> Calibrated:
    """One factor on how far the logits are from those of the classes' shares.

    Guo, Pleiss, Sun and Weinberger, "On calibration of modern neural networks", ICML 2017.
    """
    logits = distilled.student.outputs(validation.rows.X, job)
    centre = logits_of(distilled.teacher.expert.ensemble.means)
    outputs, truth = len(centre), of_each_class(validation.truth)

    def proba(log_factor: float) -> Floats:
        return np.asarray(softmax(centre + math.exp(log_factor) * (logits - centre), outputs))

    evidence = validation.evidence(proba(0.0)[:, -outputs:])[:, None]

    def loss(log_factor: float) -> float:
        prior = SmallOptions.TEMPERATURE_PRECISION * log_factor**2 / 2
        return float(prior - (evidence * truth * np.log(proba(log_factor) + 1e-12)).sum())

    log_factor = minimize_scalar(loss, bounds=(-2.0, 2.0)).x

    def calibrated(distilled: Distillation) -> Student:
        network, factor = distilled.student.network, math.exp(log_factor)
        intercepts = centre + factor * (network.intercepts - centre)
        network = replace(
            network, coefficients=factor * network.coefficients, intercepts=intercepts
        )
        return replace(distilled.student, network=network)

    return calibrated, proba(log_factor)[:, -outputs:]


def _conformalise(
    distilled: Distillation, validation: Validation, target: Target, job: Job
) -> Calibrated:
    """Split conformal calibration: the scores are the held-out errors over the expected ones."""
    estimates, errors = distilled.student.estimate_with_errors(
        validation.rows.X, target.bounded, job
    )
    ratios = np.abs(estimates - validation.truth)[:, 0] / errors
    scores = even_quantiles(ratios, validation.weights, len(ratios))
    deviation = Deviation.fit(ratios * errors, errors, validation.weights)
    return lambda final: replace(final.student, scores=scores, deviation=deviation), estimates
