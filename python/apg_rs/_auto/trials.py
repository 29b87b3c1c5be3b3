"""Fitting candidates within the time, and keeping their answers on the held-out rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from apg_rs._auto.blending import Stack
from apg_rs._auto.ensemble import Ensemble, Link, Logarithm, Member, MemberGroup
from apg_rs._auto.options import Options
from apg_rs._auto.plan import SearchPlan
from apg_rs._auto.validation import Validation
from apg_rs._base.budget import TimeBudget
from apg_rs._base.status import Status
from apg_rs._base.task import Task
from apg_rs._base.types import Floats
from apg_rs._core import DeadlineError, Job
from apg_rs._gaussian_process.bins import Bins, Features
from apg_rs._gaussian_process.fit import fit_gaussian_process
from apg_rs._gaussian_process.model import GaussianProcessModel
from apg_rs._gaussian_process.prior import Prior, learn_prior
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
    trainable: MetricTrainable = MetricTrainable.WIDTH
    weight: float = 0.0

    @property
    def logarithm(self) -> Logarithm | None:
        link = self.members[0].link
        return link if isinstance(link, Logarithm) else None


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
        by_split = [_with_log_targets(rows, logarithm) for rows in self.validation.encoded]
        if self.candidates:
            self.check_time()
        started, share = (
            budget.elapsed(),
            Options.LATER_METRIC_TIME_SHARE if self.candidates else Options.FIRST_METRIC_TIME_SHARE,
        )
        seconds = share * (self._remaining() - self._fit_seconds) / len(starts)
        descent, geometries = _metric_descent(validation.has_few_rows, is_brief), []
        for rows, split, start in zip(by_split, validation.splits, starts, strict=True):
            job = Job(budget.threads, seconds)
            geometry, status = learn_geometry(
                rows, split.train, start, trainable, descent, self.rng, job
            )
            geometries.append(geometry)
            self.status = Status.worst([self.status, status])

        learned = budget.elapsed()
        fits = list(map(self._fit_ridge, by_split, geometries, validation.splits))
        estimates = np.vstack([fit.left_out for fit in fits])
        candidate = self._keep(name, [fit.model for fit in fits], estimates, logarithm, started)
        self._fit_seconds = max(self._fit_seconds, budget.elapsed() - learned)
        candidate.geometries, candidate.trainable = geometries, trainable
        return candidate

    def gaussian_process(
        self, features: list[Features], logarithm: Logarithm | None
    ) -> list[Prior]:
        """Of each split's `features`. Returns no priors if none varies, or time runs out."""
        self.check_time()
        validation, budget, started = self.validation, self._budget, self._budget.elapsed()
        pairs = list(zip(validation.encoded, validation.splits, strict=True))
        by_split = [
            Bins.of(rows.X, split.train, some)
            for (rows, split), some in zip(pairs, features, strict=True)
        ]
        if not all(len(bins.widths) for bins in by_split):
            return []
        seconds, priors, fits = Options.PROCESS_TIME_SHARE * self._remaining(), [], []
        job, few = Job(budget.threads, seconds), validation.has_few_rows
        descent = Options.PRIOR_DESCENT_ON_FEW_ROWS if few else Options.PRIOR_DESCENT
        for (rows, split), bins in zip(pairs, by_split, strict=True):
            rows = self._with_classes(_with_log_targets(rows, logarithm))
            brief = Job(budget.threads, Options.PRIOR_TIME_SHARE * seconds / len(pairs))
            prior, status = learn_prior(rows, split.train, bins, descent, self.rng, brief)
            self.status = Status.worst([self.status, status])
            priors.append(prior)
            try:
                fits.append(self._fit_process(rows, prior, split, job))
            except DeadlineError:
                self.status = Status.OUT_OF_TIME
                return []
        models, outputs = zip(*fits, strict=True)
        candidate = self._keep("Gaussian process", models, np.vstack(outputs), logarithm, started)
        candidate.priors = priors
        return priors

    def moving_granules(self) -> None:
        """The granular SVM under a learned kernel. It is never fitted to a split's test rows."""
        self.check_time(Options.MIN_MOVING_SECONDS)
        validation, started, members, estimates = self.validation, self._budget.elapsed(), [], []
        fits = len(validation.splits) + (not validation.splitter.is_independent)
        seconds = self._remaining() / fits
        for rows, (train, test) in zip(validation.encoded, validation.splits, strict=True):
            members.append(self._fit_moving(self._with_classes(rows).take(train), seconds))
            estimates.append(members[-1].estimate(rows.X[test], self._budget.untimed()))
        self._add("granules that move", members, np.vstack(estimates), started)

    def blend(self) -> Blend:
        """Each split's metric stays as it was validated. A mean of the metrics could be worse."""
        validation, candidates = self.validation, self.candidates
        shares = np.array([Options.PROCESS_SHARES if each.priors else 1.0 for each in candidates])
        rows = Options.BLEND_ROWS_FACTOR * self._calibration_rows
        stack = Stack(validation, [each.estimates for each in candidates], shares, rows)
        weights = stack.weights()
        for candidate, weight in zip(self.candidates, weights.tolist(), strict=True):
            candidate.weight = weight
        chosen = [candidate for candidate in self.candidates if candidate.weight]
        members = [member for each in chosen for member in self._final_members(each, len(chosen))]
        ensemble = Ensemble(
            validation.means, [MemberGroup(members)], is_geometric=validation.codes is not None
        )
        return Blend(ensemble, stack.blended(weights))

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

    def _final_members(self, candidate: Candidate, count: int) -> list[Member]:
        """Fitted to all rows, as some are already."""
        validation, members = self.validation, candidate.members
        if validation.splitter.times is not None:
            # What is quite new to the first ridge is so to the models without a metric too.
            ridge = candidate if candidate.geometries else self.candidates[0]
            if renewed := self._renewed(ridge, count):
                return [replace(renewed, weight=candidate.weight)]
        if isinstance(members[0].model, LearnedModel) and not validation.splitter.is_independent:
            # More independent rows would hardly change so small a model.
            members = [
                self._fit_moving(self._with_classes(validation.rows), self._budget.remaining())
            ]
        elif candidate.geometries and not validation.leaves_one_out:
            rows = _with_log_targets(validation.rows, candidate.logarithm)
            nobody, job = np.zeros(len(rows), bool), self._budget.untimed()
            members = [
                replace(member, model=fit_local_ridge(rows, geometry, nobody, self.rng, job).model)
                for member, geometry in zip(members, candidate.geometries, strict=True)
            ]
        return [replace(member, weight=candidate.weight / len(members)) for member in members]

    def _renewed(self, candidate: Candidate, count: int) -> Member | None:
        """The candidate under a metric from all rows, if the latest show something quite new.

        No split has learned from those. But a descent on all rows mostly learns to find a row's
        neighbours in time, so only a large gain counts. It has one of `count` parts of the time.
        """
        validation, validated = self.validation, candidate.geometries[0]
        rows = _with_log_targets(validation.rows, candidate.logarithm)
        everyone = np.arange(len(rows))
        job = Job(
            self._budget.threads, Options.LATER_METRIC_TIME_SHARE * self._budget.remaining() / count
        )
        descent = _metric_descent(has_few_rows=False, is_brief=True)
        renewed, _ = learn_geometry(
            rows, everyone, validated, candidate.trainable, descent, self.rng, job
        )
        is_latest, job = np.isin(everyone, validation.splits[0].test), job.without_deadline()
        truth, weights = validation.truth[: is_latest.sum()], validation.weights[: is_latest.sum()]

        def fitted(geometry: Geometry) -> tuple[Member, float]:
            model, left_out = fit_local_ridge(rows, geometry, is_latest, self.rng, job)
            member = Member(model, candidate.members[0].link)
            if candidate.logarithm:
                member.link = candidate.logarithm.smeared(left_out, truth, weights)
            return member, float(np.square(member.linked(left_out) - truth).sum())

        (member, error), (_, error_as_validated) = map(fitted, (renewed, validated))
        return member if error < Options.RENEWAL_GAIN * error_as_validated else None

    def _fit_ridge(self, rows: TrainingSet, geometry: Geometry, split: Split) -> RidgeFit:
        """The model, and its answers on the split's test rows."""
        job, is_test = self._budget.untimed(), np.zeros(len(rows), bool)
        if self.validation.leaves_one_out:
            is_test[split.test] = True
            return fit_local_ridge(rows, geometry, is_test, self.rng, job)
        training = rows.take(split.train)
        model, _ = fit_local_ridge(training, geometry, is_test[split.train], self.rng, job)
        return RidgeFit(model, model.evaluate(rows.X[split.test], job))

    def _fit_process(
        self, rows: TrainingSet, prior: Prior, split: Split, job: Job
    ) -> tuple[GaussianProcessModel, Floats]:
        """The model of all rows, and answers on the split's test rows by models without those."""
        parts = min(
            math.ceil(len(split.test) / len(rows) / Options.PROCESS_TEST_SHARE), len(split.test)
        )
        if self.validation.leaves_one_out:
            # It must see nearly as many rows as the ridges do, to be judged beside them.
            tests = left_out = [split.test[i::parts] for i in range(parts)]
        else:
            tests, left_out = [split.test], [np.setdiff1d(np.arange(len(rows)), split.train)]
        nobody = np.empty(0, np.intp)
        model, *others = fit_gaussian_process(rows, prior, [nobody, *left_out], self.rng, job)
        pairs = zip(others, tests, strict=True)
        outputs = np.vstack([other.evaluate(rows.X[test], job) for other, test in pairs])
        # A split's rows ascend.
        return model, outputs[np.argsort(np.concatenate(tests))]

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
            link = logarithm.smeared(outputs, validation.truth, validation.weights)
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


def _metric_descent(has_few_rows: bool, is_brief: bool) -> MetricStepBudget:
    steps, blocks = Options.METRIC_DESCENT_ON_FEW_ROWS if has_few_rows else Options.METRIC_DESCENT
    return MetricStepBudget(steps // 2 if is_brief else steps, blocks)


def _with_log_targets(rows: TrainingSet, logarithm: Logarithm | None) -> TrainingSet:
    if logarithm is None or (targets := rows.task.targets) is None:
        return rows
    return replace(rows, task=Task(targets=logarithm.apply(targets)))
