"""Fitting candidates within the time, and keeping their answers on the held-out rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from apg_rs._auto.ensemble import Ensemble, Link, Logarithm, Member, MemberGroup
from apg_rs._auto.options import Options
from apg_rs._auto.plan import SearchPlan
from apg_rs._auto.step_functions import StepFunctions
from apg_rs._auto.validation import Validation
from apg_rs._base.budget import TimeBudget
from apg_rs._base.status import Status
from apg_rs._base.task import Task
from apg_rs._base.types import Floats, Indices
from apg_rs._core import DeadlineError, Job
from apg_rs._granular.fit import fit_granular
from apg_rs._granular.goals import Classes, Values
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
    #: One for each split, as are a local ridge's geometries.
    members: list[Member]
    geometries: list[Geometry]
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
        #: For each split, any step functions, and all rows as those extend them.
        self._steps: list[StepFunctions | None] = [None] * len(validation.splits)
        self._rows = list(validation.encoded)
        self._steps_logarithm: Logarithm | None = None

    @property
    def rows(self) -> TrainingSet:
        return self._rows[0]

    def add_steps(self, steps: StepFunctions, logarithm: Logarithm | None) -> None:
        """From now on the rows have further columns, which owe nothing to a split's test rows."""
        self.check_time()
        self._steps_logarithm = logarithm
        for i, split in enumerate(self.validation.splits):
            self._steps[i], self._rows[i] = self._extended(steps, self._rows[i], split.train)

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
        by_split = [_with_log_targets(rows, logarithm) for rows in self._rows]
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
        link: Link = None
        if validation.codes is not None:
            link = self.sharpening(estimates)
        elif logarithm:
            link = logarithm.smeared(estimates, validation.truth, validation.weights)
        self._fit_seconds = max(self._fit_seconds, budget.elapsed() - learned)
        members = [Member(fit.model, link) for fit in fits]
        candidate = self._keep(name, members[0].linked(estimates), started, members, geometries)
        candidate.trainable = trainable
        return candidate

    def moving_granules(self) -> None:
        """The granular SVM under a learned kernel. It is never fitted to a split's test rows."""
        self.check_time(Options.MIN_MOVING_SECONDS)
        started, splits = self._budget.elapsed(), self.validation.splits
        seconds = self._remaining() / (len(splits) + (not self.validation.splitter.is_independent))
        members, estimates = [], []
        for rows, (train, test) in zip(self._rows, splits, strict=True):
            members.append(self._fit_moving(rows, train, seconds))
            estimates.append(members[-1].estimate(rows.X[test], self._budget.untimed()))
        self._keep("granules that move", np.vstack(estimates), started, members, [])

    def blend(self) -> Blend:
        """Each split's metric stays as it was validated. A mean of the metrics could be worse."""
        validation, answers = (
            self.validation,
            [candidate.estimates for candidate in self.candidates],
        )
        weights = validation.blend(answers, self.rng)
        estimates = validation.blended(answers, weights, self.rng)
        for candidate, weight in zip(self.candidates, weights.tolist(), strict=True):
            candidate.weight = weight
        chosen = [candidate for candidate in self.candidates if candidate.weight]
        folds = (
            self._as_validated(chosen) if validation.leaves_one_out else [self._refitted(chosen)]
        )
        return Blend(Ensemble(validation.means, folds), estimates)

    def better(self, old: Candidate, new: Candidate) -> Candidate:
        before, after = map(self.validation.losses, (old.estimates, new.estimates))
        return new if Gain.between(before, after, self.validation.weights).mean > 0 else old

    def sharpening(self, estimates: Floats) -> Sharpening:
        """What makes probabilities of `estimates` on the held-out rows."""
        validation = self.validation
        assert validation.codes is not None
        codes, weights = validation.codes[validation.held], validation.evidence(estimates)
        cluster_size = len(codes) / len(np.unique(validation.clusters))
        rows = max(self.plan.calibration_values / estimates.shape[1], Options.MIN_CALIBRATION_ROWS)
        return Sharpening.fit(estimates, codes, weights, rows, cluster_size)

    def _as_validated(self, chosen: list[Candidate]) -> list[MemberGroup]:
        folds = [MemberGroup([], steps) for steps in self._steps]
        for candidate in chosen:
            for fold, member, rows in zip(folds, candidate.members, self._rows, strict=True):
                if isinstance(model := member.model, LocalRidgeModel):
                    # All of a fold's members share its rows. A map ignores columns added later.
                    model = replace(model, vectors=rows.X)
                fold.members.append(Member(model, member.link, candidate.weight / len(folds)))
        return folds

    def _refitted(self, chosen: list[Candidate]) -> MemberGroup:
        """The same candidates, fitted to all rows."""
        rows, steps, members = self.validation.rows, self._steps[0], []
        splitter = self.validation.splitter
        everyone, nobody = np.arange(len(rows)), np.zeros(len(rows), bool)
        if steps:
            steps, rows = self._extended(steps, rows, everyone)
        for candidate in sorted(chosen, key=lambda candidate: not candidate.geometries):
            first, geometries = candidate.members[0], candidate.geometries
            logged = _with_log_targets(rows, candidate.logarithm)
            if not geometries:
                # More rows of the same kind would hardly change so small a model.
                if not splitter.is_independent:
                    first = self._fit_moving(rows, everyone, self._budget.remaining())
                members.append(replace(first, weight=candidate.weight))
            elif splitter.times is not None and (
                renewed := self._renewed(candidate, logged, len(chosen))
            ):
                members.append(renewed)
            else:
                for geometry in geometries:
                    model, _ = fit_local_ridge(
                        logged, geometry, nobody, self.rng, self._budget.untimed()
                    )
                    members.append(Member(model, first.link, candidate.weight / len(geometries)))
        return MemberGroup(members, steps)

    def _renewed(self, candidate: Candidate, rows: TrainingSet, count: int) -> Member | None:
        """The candidate under a metric from all `rows`, if the latest show something quite new.

        No split has learned from those. But a descent on all rows mostly learns to find a row's
        neighbours in time, so only a large gain counts. It has one of `count` parts of the time.
        """
        validation, validated, everyone = (
            self.validation,
            candidate.geometries[0],
            np.arange(len(rows)),
        )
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
            member = Member(model, candidate.members[0].link, candidate.weight)
            if candidate.logarithm:
                member.link = candidate.logarithm.smeared(left_out, truth, weights)
            return member, float(np.square(member.linked(left_out) - truth).sum())

        (member, error), (_, error_as_validated) = map(fitted, (renewed, validated))
        return member if error < Options.RENEWAL_GAIN * error_as_validated else None

    def _extended(
        self, steps: StepFunctions, rows: TrainingSet, train: Indices
    ) -> tuple[StepFunctions, TrainingSet]:
        logged, splitter = _with_log_targets(rows, self._steps_logarithm), self.validation.splitter
        steps, X = steps.fitted(logged, splitter, train, self.rng)
        return steps, replace(rows, X=X)

    def _fit_ridge(self, rows: TrainingSet, geometry: Geometry, split: Split) -> RidgeFit:
        """The model, and its answers on the split's test rows."""
        job, is_test = self._budget.untimed(), np.zeros(len(rows), bool)
        if self.validation.leaves_one_out:
            is_test[split.test] = True
            return fit_local_ridge(rows, geometry, is_test, self.rng, job)
        training = rows.take(split.train)
        model, _ = fit_local_ridge(training, geometry, is_test[split.train], self.rng, job)
        return RidgeFit(model, model.evaluate(rows.X[split.test], job))

    def _fit_moving(self, rows: TrainingSet, train: Indices, seconds: float) -> Member:
        rows, budget = rows.take(train), TimeBudget(self._budget.threads, seconds, None)
        if (codes := self.validation.codes) is None:
            rows = replace(rows, task=rows.task._replace(epsilon=Options.MOVING_EPSILON))
        else:
            rows = replace(rows, task=Task(codes[train], max(rows.classes, 2)))
        goal = Classes(rows.classes) if rows.classes else Values(Options.MOVING_EPSILON)
        plan = GranularPlan.of(rows, Options.MOVING_GRANULES, budget, learns_kernel=True)
        plan = replace(plan, last_descent=StepBudget(*Options.MOVING_LAST_DESCENT))
        fit = fit_granular(goal, None, rows, plan, self.rng)
        assert isinstance(fit.model, LearnedModel)
        member, self.status = Member(fit.model), Status.worst([self.status, fit.status])
        if rows.classes:
            member.link = calibrate_granular(
                fit, rows, np.ones(rows.classes), self.rng, plan.untimed
            )
        return member

    def _remaining(self) -> float:
        """The seconds for further candidates, less those that the last fits may take."""
        if self.validation.leaves_one_out:
            return self._budget.remaining()
        refits = min(len(self.candidates) + 1, Options.USUAL_MEMBERS)
        return self._budget.remaining() - refits * self._fit_seconds

    def _keep(
        self,
        name: str,
        estimates: Floats,
        started: float,
        members: list[Member],
        geometries: list[Geometry],
    ) -> Candidate:
        seconds = self._budget.elapsed() - started
        self.candidates.append(Candidate(name, estimates, seconds, members, geometries))
        self._budget.report(min(1.0, len(self.candidates) / Options.USUAL_CANDIDATES))
        return self.candidates[-1]


def _metric_descent(has_few_rows: bool, is_brief: bool) -> MetricStepBudget:
    steps, blocks = Options.METRIC_DESCENT_ON_FEW_ROWS if has_few_rows else Options.METRIC_DESCENT
    return MetricStepBudget(steps // 2 if is_brief else steps, blocks)


def _with_log_targets(rows: TrainingSet, logarithm: Logarithm | None) -> TrainingSet:
    if logarithm is None or (targets := rows.task.targets) is None:
        return rows
    return replace(rows, task=Task(targets=logarithm.apply(targets)))
