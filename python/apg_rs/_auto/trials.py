"""Fitting candidates within the time, and keeping their answers on the held-out rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from apg_rs._auto.blending import Stack
from apg_rs._auto.cases import Case
from apg_rs._auto.ensemble import Ensemble, Link, Logarithm, Member, MemberGroup
from apg_rs._auto.options import Options
from apg_rs._auto.plan import SearchPlan
from apg_rs._auto.trend import Trend
from apg_rs._auto.validation import Validation
from apg_rs._base.budget import TimeBudget
from apg_rs._base.status import Status
from apg_rs._base.task import Task
from apg_rs._base.types import Floats, Indices
from apg_rs._core import DeadlineError, Job
from apg_rs._gaussian_process.bins import Bins, Features
from apg_rs._gaussian_process.fit import fit_gaussian_process
from apg_rs._gaussian_process.model import GaussianProcessModel
from apg_rs._gaussian_process.prior import Prior, PriorDescent, learn_prior
from apg_rs._granular.fit import fit_granular
from apg_rs._granular.goals import Classes
from apg_rs._granular.model import LearnedModel
from apg_rs._granular.plan import GranularPlan, StepBudget
from apg_rs._granular.probabilities import calibrate_granular
from apg_rs._local_ridge.fit import RidgeFit, fit_local_ridge
from apg_rs._local_ridge.geometry import Geometry, MetricStepBudget, MetricTrainable, learn_geometry
from apg_rs._local_ridge.model import LocalRidgeModel
from apg_rs._numerics.gain import Gain
from apg_rs._numerics.sharpening import Sharpening
from apg_rs._numerics.splitter import Split
from apg_rs._numerics.training_set import TrainingSet


@dataclass(eq=False)
class Candidate:
    name: str
    #: Its answers on the held-out rows.
    estimates: Floats
    seconds: float
    #: One for each split, as are a local ridge's geometries and a Gaussian process's priors.
    members: list[Member]
    geometries: list[Geometry] = field(default_factory=list)
    priors: list[Prior] = field(default_factory=list)
    #: Gives the members that have been fitted to all rows, if `members` have not.
    refit: Callable[[], list[Member]] | None = None
    #: Its part in the blend, before any held-out row is seen.
    share: float = 1.0
    weight: float = 0.0

    @property
    def logarithm(self) -> Logarithm | None:
        link = self.members[0].link
        return link if isinstance(link, Logarithm) else None

    def final_members(self) -> list[Member]:
        """Fitted to all rows. They share the candidate's weight."""
        members = self.refit() if self.refit else self.members
        return [replace(member, weight=self.weight / len(members)) for member in members]


class Blend(NamedTuple):
    ensemble: Ensemble
    #: Its answers on the held-out rows.
    estimates: Floats


class Trials:
    """Every candidate but the first raises a `DeadlineError` where the time does not allow it."""

    def __init__(
        self, validation: Validation, rng: np.random.Generator, plan: SearchPlan, budget: TimeBudget
    ) -> None:
        self.validation, self.rng, self.plan = validation, rng, plan
        self.candidates: list[Candidate] = []
        self.status = Status.CONVERGED
        self._budget, self._fit_seconds = budget, 0.0

    @property
    def rows(self) -> TrainingSet:
        return self.validation.encoded[0]

    def check_time(self, seconds: float = 0.0) -> None:
        if self._remaining() < max(seconds, Options.FITS_TO_SPARE * self._fit_seconds):
            self.status = Status.OUT_OF_TIME
            raise DeadlineError

    def ridge(
        self,
        name: str,
        starts: list[Geometry],
        trainable: MetricTrainable,
        logarithm: Logarithm | None = None,
        *,
        is_brief: bool = False,
    ) -> Candidate:
        """A local ridge. Each split's metric is learned on its training rows, from its start."""
        validation, budget = self.validation, self._budget
        by_split = [_with_log_targets(rows, logarithm) for rows in validation.encoded]
        if self.candidates:
            self.check_time()
        started = budget.elapsed()
        share = (
            Options.LATER_METRIC_TIME_SHARE if self.candidates else Options.FIRST_METRIC_TIME_SHARE
        )
        seconds = share * (self._remaining() - self._fit_seconds) / len(starts)
        steps, blocks = Options.FOLD_METRIC_DESCENT if self._is_folded else Options.METRIC_DESCENT
        descent = MetricStepBudget(steps // 2 if is_brief else steps, blocks)
        clusters = None if validation.splitter.is_independent else validation.splitter.clusters()

        def learn(rows: TrainingSet, among: Indices, start: Geometry, seconds: float) -> Geometry:
            job = Job(budget.threads, seconds)
            geometry, status = learn_geometry(
                rows, among, start, trainable, descent, self.rng, job, clusters
            )
            self.status = Status.worst([self.status, status])
            return geometry

        trains = (split.train for split in validation.splits)
        geometries = list(map(partial(learn, seconds=seconds), by_split, trains, starts))
        learned = budget.elapsed()
        fits = list(map(self._fit_ridge, by_split, geometries, validation.splits))
        estimates = np.vstack([fit.left_out for fit in fits])
        candidate = self._keep(name, [fit.model for fit in fits], estimates, logarithm, started)
        self._fit_seconds = max(self._fit_seconds, budget.elapsed() - learned)

        def refit() -> list[Member]:
            rows, finals = _with_log_targets(validation.rows, logarithm), geometries
            if validation.splitter.times is not None:
                # No split has learned from the latest rows, which may show something new.
                seconds = Options.FIRST_METRIC_TIME_SHARE * self._remaining()
                finals = [learn(rows, np.arange(len(rows)), geometries[0], seconds)]
            nobody, job = np.zeros(len(rows), bool), budget.untimed()
            models = (fit_local_ridge(rows, each, nobody, self.rng, job).model for each in finals)
            return [Member(model, candidate.members[0].link) for model in models]

        candidate.geometries, candidate.refit = (
            geometries,
            None if validation.leaves_one_out else refit,
        )
        return candidate

    def gaussian_process(
        self, features: list[Features], case: Case, logarithm: Logarithm | None
    ) -> list[Prior]:
        """Of each split's `features`. Returns no priors if none varies, or time runs out."""
        self.check_time()
        validation, budget, started = self.validation, self._budget, self._budget.elapsed()
        is_forecast, everyone = validation.splitter.times is not None, np.arange(len(self.rows))
        # A forecast's last prior is learned from all rows, with none left to test.
        splits = validation.splits + [Split(everyone, everyone[:0])] * is_forecast
        by_split = list(
            zip(
                [*validation.encoded, validation.rows],
                splits,
                features + features[:1],
                strict=False,
            )
        )
        bins = [Bins.of(rows.X, split.train, some) for rows, split, some in by_split]
        if not all(len(each.widths) for each in bins):
            return []
        seconds = Options.PROCESS_TIME_SHARE * self._remaining()
        job, priors, models = Job(budget.threads, seconds), [], []
        outputs, place_of = np.empty_like(validation.truth), np.zeros_like(everyone)
        place_of[validation.held] = np.arange(len(outputs))
        steps, blocks = Options.FOLD_PRIOR_DESCENT if self._is_folded else Options.PRIOR_DESCENT
        detail = Options.GENERAL_DETAIL if case.is_unfamiliar else 1.0
        descent = PriorDescent(steps, blocks, Options.MIN_GENERAL_NOISE * case.is_unfamiliar)
        for (rows, split, _), some in zip(by_split, bins, strict=True):
            rows = self._with_classes(_with_log_targets(rows, logarithm))
            brief = Job(budget.threads, Options.PRIOR_TIME_SHARE * seconds / len(splits))
            prior, status = learn_prior(
                rows, split.train, some, case.effects, descent, self.rng, brief
            )
            self.status = Status.worst([self.status, status])
            priors.append(prior)
            tests, left_out = self._process_tests(split)
            finals = [everyone[:0]] * (not (is_forecast and tests))
            try:
                fitted = fit_gaussian_process(
                    rows,
                    prior,
                    left_out + finals,
                    self.rng,
                    job,
                    detail=detail,
                    knows_groups=case.known_groups,
                )
            except DeadlineError:
                self.status = Status.OUT_OF_TIME
                return []
            models += fitted[len(tests) :]
            for model, test in zip(fitted, tests, strict=False):
                outputs[place_of[test]] = model.evaluate(rows.X[test], budget.untimed())
        candidate = self._keep("Gaussian process", models, outputs, logarithm, started)
        candidate.priors, candidate.share = priors, Options.PROCESS_SHARES
        return priors[: len(validation.splits)]

    def trend(self, column: int, features: Indices) -> None:
        """A line in the time, `column`, with the other `features` held fixed."""
        validation, started, job = self.validation, self._budget.elapsed(), self._budget.untimed()
        fit = partial(Trend.fit, column=column, others=features[features != column])
        pairs = zip(validation.encoded, validation.splits, strict=True)
        estimates = [fit(rows, train).evaluate(rows.X[test], job) for rows, (train, test) in pairs]
        member = Member(fit(validation.rows, np.arange(len(validation.rows))))
        self._add("trend", [member], np.vstack(estimates), started).share = 0.0

    def moving_granules(self) -> None:
        """The granular SVM under a learned kernel. It is never fitted to a split's test rows.

        More independent rows would hardly change so small a model.
        """
        self.check_time(Options.MIN_MOVING_SECONDS)
        validation, started, members, estimates = self.validation, self._budget.elapsed(), [], []
        seconds = self._remaining() / (
            len(validation.splits) + (not validation.splitter.is_independent)
        )
        for rows, (train, test) in zip(validation.encoded, validation.splits, strict=True):
            members.append(self._fit_moving(self._with_classes(rows).take(train), seconds))
            estimates.append(members[-1].estimate(rows.X[test], self._budget.untimed()))
        candidate = self._add("granules that move", members, np.vstack(estimates), started)
        if not validation.splitter.is_independent:
            rows = self._with_classes(validation.rows)
            candidate.refit = lambda: [self._fit_moving(rows, self._budget.remaining())]

    def blend(self) -> Blend:
        """Each split's metric stays as it was validated. A mean of the metrics could be worse."""
        validation, candidates = self.validation, self.candidates
        shares = np.array([each.share for each in candidates])
        rows = Options.BLEND_ROWS_FACTOR * self._calibration_rows
        stack = Stack(validation, [each.estimates for each in candidates], shares, rows)
        weights = stack.weights()
        for candidate, weight in zip(candidates, weights.tolist(), strict=True):
            candidate.weight = weight
        members = [member for each in candidates if each.weight for member in each.final_members()]
        ensemble = Ensemble(
            validation.means, [MemberGroup(members)], is_geometric=validation.codes is not None
        )
        return Blend(ensemble, stack.blended(weights))

    @property
    def _is_folded(self) -> bool:
        return self.validation.has_few_rows or len(self.validation.splits) > 1

    @property
    def prior(self) -> Prior | None:
        """One that the Gaussian process has learned, whatever its weight in the blend."""
        return next((prior for candidate in self.candidates for prior in candidate.priors), None)

    def better(self, old: Candidate, new: Candidate) -> Candidate:
        before, after = map(self.validation.losses, (old.estimates, new.estimates))
        return new if Gain.between(before, after, self.validation.weights).mean > 0 else old

    def _sharpening(self, estimates: Floats) -> Sharpening:
        """What makes probabilities of `estimates` on the held-out rows."""
        validation = self.validation
        assert validation.codes is not None
        codes, weights = validation.codes[validation.held], validation.evidence(estimates)
        cluster_size = len(codes) / len(np.unique(validation.clusters))
        return Sharpening.fit(estimates, codes, weights, self._calibration_rows, cluster_size)

    @property
    def _calibration_rows(self) -> float:
        outputs = len(self.validation.means)
        return max(self.plan.calibration_values / outputs, Options.MIN_CALIBRATION_ROWS)

    def _fit_ridge(self, rows: TrainingSet, geometry: Geometry, split: Split) -> RidgeFit:
        """The model, and its answers on the split's test rows."""
        job, is_test = self._budget.untimed(), np.zeros(len(rows), bool)
        if self.validation.leaves_one_out:
            is_test[split.test] = True
            return fit_local_ridge(rows, geometry, is_test, self.rng, job)
        training = rows.take(split.train)
        model, _ = fit_local_ridge(training, geometry, is_test[split.train], self.rng, job)
        return RidgeFit(model, model.evaluate(rows.X[split.test], job))

    def _process_tests(self, split: Split) -> tuple[list[Indices], list[Indices]]:
        """The split's test rows in parts, and for each the rows that its model must not see."""
        count, test = len(self.rows), split.test
        if not self.validation.leaves_one_out:
            return (
                ([test], [np.setdiff1d(np.arange(count), split.train)]) if len(test) else ([], [])
            )
        # It must see nearly as many rows as the ridges do, to be judged beside them.
        parts = min(math.ceil(len(test) / count / Options.PROCESS_TEST_SHARE), len(test))
        tests = [test[i::parts] for i in range(parts)]
        return tests, tests

    def _fit_moving(self, rows: TrainingSet, seconds: float) -> Member:
        budget = TimeBudget(self._budget.threads, seconds, None)
        plan = GranularPlan.of(rows, Options.MOVING_GRANULES, budget, learns_kernel=True)
        plan = replace(plan, last_descent=StepBudget(*Options.MOVING_LAST_DESCENT))
        fit = fit_granular(Classes(rows.classes), None, rows, plan, self.rng)
        assert isinstance(fit.model, LearnedModel)
        self.status = Status.worst([self.status, fit.status])
        link = calibrate_granular(fit, rows, np.ones(rows.classes), self.rng, plan.untimed)
        return Member(fit.model, link)

    def _with_classes(self, rows: TrainingSet) -> TrainingSet:
        """Two classes as labels, where a ridge has them as targets."""
        codes = self.validation.codes
        return rows if codes is None else replace(rows, task=Task(codes, max(rows.classes, 2)))

    def _remaining(self) -> float:
        """The seconds for further candidates, less those that the last fits may take."""
        if self.validation.leaves_one_out:
            return self._budget.remaining()
        refits = min(len(self.candidates) + 1, Options.USUAL_MEMBERS)
        return self._budget.remaining() - refits * self._fit_seconds

    def _keep(
        self,
        name: str,
        models: Sequence[LocalRidgeModel | GaussianProcessModel],
        outputs: Floats,
        logarithm: Logarithm | None,
        started: float,
    ) -> Candidate:
        """From a model for each split, and their `outputs` on the held-out rows."""
        validation = self.validation
        link: Link = None
        if validation.codes is not None and isinstance(models[0], LocalRidgeModel):
            link = self._sharpening(outputs)
        elif logarithm:
            # A past stretch's bias says nothing of the next one's.
            misses = logarithm.apply(validation.truth) - outputs
            link = logarithm.smeared(
                outputs + validation.drifts(misses), validation.truth, validation.weights
            )
        members = [Member(model, link) for model in models]
        return self._add(name, members, members[0].linked(outputs), started)

    def _add(
        self, name: str, members: list[Member], estimates: Floats, started: float
    ) -> Candidate:
        self.candidates.append(
            Candidate(name, estimates, self._budget.elapsed() - started, members)
        )
        self._budget.report(min(1.0, len(self.candidates) / Options.USUAL_CANDIDATES))
        return self.candidates[-1]


def _with_log_targets(rows: TrainingSet, logarithm: Logarithm | None) -> TrainingSet:
    if logarithm is None or (targets := rows.task.targets) is None:
        return rows
    return replace(rows, task=Task(targets=logarithm.apply(targets)))
