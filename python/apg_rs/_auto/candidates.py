"""Fitting each kind of candidate to each split. Each adds itself to the trials."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from apg_rs._auto.cases import Case
from apg_rs._auto.ensemble import Logarithm, Member
from apg_rs._auto.options import Options
from apg_rs._auto.trend import Trend
from apg_rs._auto.trials import Candidate, Trials
from apg_rs._auto.validation import Validation
from apg_rs._base.budget import TimeBudget
from apg_rs._base.side_by_side import side_by_side
from apg_rs._base.task import Task
from apg_rs._base.types import Indices
from apg_rs._core import Job
from apg_rs._gaussian_process.bins import Bins, Features
from apg_rs._gaussian_process.fit import fit_gaussian_process
from apg_rs._gaussian_process.prior import Prior, PriorDescent, learn_prior
from apg_rs._granular.fit import fit_granular
from apg_rs._granular.goals import Classes
from apg_rs._granular.model import LearnedModel
from apg_rs._granular.plan import GranularPlan, StepBudget
from apg_rs._granular.probabilities import calibrate_granular
from apg_rs._local_ridge.fit import RidgeFit, fit_local_ridge
from apg_rs._local_ridge.geometry import Geometry, MetricStepBudget, MetricTrainable, learn_geometry
from apg_rs._local_ridge.model import LocalRidgeModel
from apg_rs._numerics.splitter import Split
from apg_rs._numerics.training_set import TrainingSet


def try_ridge(
    trials: Trials,
    name: str,
    starts: list[Geometry],
    trainable: MetricTrainable,
    logarithm: Logarithm | None = None,
    *,
    is_brief: bool = False,
) -> Candidate:
    """A local ridge. Each split's metric is learned on its training rows, from its start."""
    validation, budget, is_first = trials.validation, trials.budget, not trials.candidates
    if not is_first:
        trials.check_time()
    share = Options.FIRST_METRIC_TIME_SHARE if is_first else Options.LATER_METRIC_TIME_SHARE
    started = budget.elapsed()
    seconds = share * (trials.remaining() - trials.fit_seconds) / len(starts)
    steps, blocks = Options.FOLD_METRIC_DESCENT if validation.is_folded else Options.METRIC_DESCENT
    descent = MetricStepBudget(steps // 2 if is_brief or trials.is_noisy else steps, blocks)
    clusters, population = validation.metric_clusters, trials.population
    is_final = validation.leaves_one_out and not (population and population.has_copies)
    rngs = trials.rng.spawn(len(starts))

    def learn(
        rows: TrainingSet, among: Indices, start: Geometry, seconds: float, i: int
    ) -> Geometry:
        job = Job(budget.threads, seconds)
        geometry, status = learn_geometry(
            rows, among, start, trainable, descent, rngs[i], job, clusters
        )
        trials.note(status)
        return geometry

    def of_split(i: int) -> tuple[Geometry, RidgeFit, float]:
        rows, split = _with_log_targets(validation.encoded[i], logarithm), validation.splits[i]
        geometry, learned = learn(rows, split.train, starts[i], seconds, i), budget.elapsed()
        if population and is_final:
            model = population.fit_ridge(geometry, logarithm, split.test, rngs[i], budget.threads)
            fit = RidgeFit(model, model.evaluate(rows.X[split.test], budget.untimed()))
        else:
            fit = _fit_ridge(validation, rows, geometry, split, rngs[i], budget.untimed())
        return geometry, fit, budget.elapsed() - learned

    def refit() -> list[Member]:
        rows, finals = _with_log_targets(validation.rows, logarithm), geometries
        if validation.splitter.times is not None:
            # No split has learned from the latest rows, which may show something new.
            seconds = Options.FIRST_METRIC_TIME_SHARE * trials.remaining()
            finals = (learn(rows, np.arange(len(rows)), geometries[0], seconds, 0),)
        return [
            Member(
                _fit_to_all(trials, rows, geometry, logarithm, rngs[0]), candidate.members[0].link
            )
            for geometry in finals
        ]

    found = side_by_side([partial(of_split, i) for i in range(len(starts))], trials.stages_at_once)
    geometries, fits, durations = zip(*found, strict=True)
    outputs = np.vstack([fit.left_out for fit in fits])
    candidate = trials.keep(name, [fit.model for fit in fits], outputs, logarithm, started)
    trials.fit_seconds = max(trials.fit_seconds, sum(durations))
    candidate.geometries = list(geometries)
    candidate.refit = None if is_final else refit
    return candidate


def _fit_to_all(
    trials: Trials,
    rows: TrainingSet,
    geometry: Geometry,
    logarithm: Logarithm | None,
    rng: np.random.Generator,
) -> LocalRidgeModel:
    none_checked, budget = np.zeros(len(rows), bool), trials.budget
    if trials.population:
        return trials.population.fit_ridge(
            geometry, logarithm, np.flatnonzero(none_checked), rng, budget.threads
        )
    return fit_local_ridge(rows, geometry, none_checked, rng, budget.untimed()).model


def _fit_ridge(
    validation: Validation,
    rows: TrainingSet,
    geometry: Geometry,
    split: Split,
    rng: np.random.Generator,
    job: Job,
) -> RidgeFit:
    """The model, and its answers on the split's test rows."""
    is_test = np.zeros(len(rows), bool)
    if validation.leaves_one_out:
        is_test[split.test] = True
        return fit_local_ridge(rows, geometry, is_test, rng, job)
    model, _ = fit_local_ridge(rows.take(split.train), geometry, is_test[split.train], rng, job)
    return RidgeFit(model, model.evaluate(rows.X[split.test], job))


def try_process(
    trials: Trials, features: list[Features], case: Case, logarithm: Logarithm | None
) -> list[Prior]:
    """A Gaussian process of each split's `features`. Returns their priors, if any varies."""
    trials.check_time()
    validation, budget, started = trials.validation, trials.budget, trials.budget.elapsed()
    splits, encoded, all_rows = validation.splits, validation.encoded, np.arange(len(trials.rows))
    if is_forecast := validation.splitter.times is not None:
        # Its last prior is learned from all rows, with none left to test.
        splits, encoded = [*splits, Split(all_rows, all_rows[:0])], [*encoded, validation.rows]
        features = [*features, features[0]]
    encoded = [validation.labelled(_with_log_targets(rows, logarithm)) for rows in encoded]
    bins = list(
        map(Bins.of, (rows.X for rows in encoded), (split.train for split in splits), features)
    )
    if not all(len(split_bins.widths) for split_bins in bins):
        return []
    seconds, rngs = Options.PROCESS_TIME_SHARE * trials.remaining(), trials.rng.spawn(len(splits))
    job = Job(budget.threads, seconds)
    steps, blocks = Options.FOLD_PRIOR_DESCENT if validation.is_folded else Options.PRIOR_DESCENT
    steps = int(Options.NOISY_PRIOR_SHARE * steps) if trials.is_noisy else steps
    min_noise = Options.MIN_GENERAL_NOISE if case.is_unfamiliar else 0.0
    descent = PriorDescent(steps, blocks, min_noise)

    def learn(i: int) -> Prior:
        brief = Job(budget.threads, Options.PRIOR_TIME_SHARE * seconds / len(splits))
        prior, status = learn_prior(
            encoded[i], splits[i].train, bins[i], case.effects, descent, rngs[i], brief
        )
        trials.note(status)
        return prior

    priors = side_by_side([partial(learn, i) for i in range(len(splits))], trials.stages_at_once)
    detail = Options.GENERAL_DETAIL if case.is_unfamiliar else 1.0
    fit = partial(fit_gaussian_process, job=job, detail=detail, known_group=case.known_group)
    models, outputs, held_index_of = [], np.empty_like(validation.truth), np.zeros_like(all_rows)
    held_index_of[validation.held] = np.arange(len(outputs))
    # One after another, since each stores its kernel's values.
    for rows, split, prior, rng in zip(encoded, splits, priors, rngs, strict=True):
        tests, left_out = _process_tests(validation, split)
        if not (is_forecast and tests):
            # The model that is kept leaves no row out.
            left_out = [*left_out, all_rows[:0]]
        fitted = fit(rows, prior, left_out, rng)
        models += fitted[len(tests) :]
        for model, test in zip(fitted, tests, strict=False):
            outputs[held_index_of[test]] = model.evaluate(rows.X[test], budget.untimed())
    candidate = trials.keep("Gaussian process", models, outputs, logarithm, started)
    candidate.priors, candidate.share = priors, Options.PROCESS_SHARES
    return priors[: len(validation.splits)]


def _process_tests(validation: Validation, split: Split) -> tuple[list[Indices], list[Indices]]:
    """The split's test rows in parts, and for each the rows that its model must not see."""
    count, test = len(validation.rows), split.test
    if not validation.leaves_one_out:
        return ([test], [np.setdiff1d(np.arange(count), split.train)]) if len(test) else ([], [])
    # It must see nearly as many rows as the ridges do, to be judged beside them.
    parts = min(math.ceil(len(test) / count / Options.PROCESS_TEST_SHARE), len(test))
    tests = [test[i::parts] for i in range(parts)]
    return tests, tests


def try_trend(trials: Trials, column: int, features: Indices) -> None:
    """A line in the time, `column`, with the other `features` held fixed."""
    validation, started, job = trials.validation, trials.budget.elapsed(), trials.budget.untimed()
    fit = partial(Trend.fit, column=column, others=features[features != column])
    pairs = zip(validation.encoded, validation.splits, strict=True)
    estimates = [fit(rows, train).evaluate(rows.X[test], job) for rows, (train, test) in pairs]
    member = Member(fit(validation.rows, np.arange(len(validation.rows))))
    trials.add("trend", [member], np.vstack(estimates), started).share = 0.0


def try_moving_granules(trials: Trials) -> None:
    """The granular SVM under a learned kernel. It is never fitted to a split's test rows.

    More independent rows would hardly change so small a model.
    """
    trials.check_time(Options.MIN_MOVING_SECONDS)
    validation, budget, members, estimates = trials.validation, trials.budget, [], []
    started, needs_refit = budget.elapsed(), not validation.splitter.is_independent
    seconds = trials.remaining() / (len(validation.splits) + needs_refit)
    for rows, (train, test) in zip(validation.encoded, validation.splits, strict=True):
        members.append(_fit_moving(trials, validation.labelled(rows).take(train), seconds))
        estimates.append(members[-1].estimate(rows.X[test], budget.untimed()))
    candidate = trials.add("granules that move", members, np.vstack(estimates), started)
    if needs_refit:
        rows = validation.labelled(validation.rows)
        candidate.refit = lambda: [_fit_moving(trials, rows, budget.remaining())]


def _fit_moving(trials: Trials, rows: TrainingSet, seconds: float) -> Member:
    budget = TimeBudget(trials.budget.threads, seconds, None)
    plan = GranularPlan.of(rows, Options.MOVING_GRANULES, budget, learns_kernel=True)
    plan = replace(plan, last_descent=StepBudget(*Options.MOVING_LAST_DESCENT))
    fit = fit_granular(Classes(rows.classes), None, rows, plan, trials.rng)
    assert isinstance(fit.model, LearnedModel)
    trials.note(fit.status)
    link = calibrate_granular(fit, rows, np.ones(rows.classes), trials.rng, plan.untimed)
    return Member(fit.model, link)


def _with_log_targets(rows: TrainingSet, logarithm: Logarithm | None) -> TrainingSet:
    if logarithm is None or (targets := rows.task.targets) is None:
        return rows
    return replace(rows, task=Task(targets=logarithm.apply(targets)))
