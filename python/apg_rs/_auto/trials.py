"""Fitting candidates within the time, and keeping their answers on the held-out rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from apg_rs._auto.ensemble import Ensemble, Fold, Link, Logarithm, Member
from apg_rs._auto.probabilities import Sharpening
from apg_rs._auto.step_functions import StepFunctions
from apg_rs._auto.validation import Validation
from apg_rs._base.budget import TimeBudget
from apg_rs._base.learned_model import LearnedModel
from apg_rs._base.local_ridge_model import LocalRidgeModel
from apg_rs._base.status import Status
from apg_rs._base.task import Task
from apg_rs._base.types import Floats, Indices
from apg_rs._core import DeadlineError
from apg_rs._granular import learned_kernel
from apg_rs._granular.probabilities import calibrate_granular
from apg_rs._granular.rounds import Length
from apg_rs._solvers.goals import Classes, Values
from apg_rs._solvers.local.metric import Effort, Geometry, MetricFreedom, learn
from apg_rs._solvers.local.ridge import RidgeFit, fit_local_ridge
from apg_rs._solvers.rows import InMemory
from apg_rs._solvers.splitter import Split

#: For the one fold of many rows, and for each fold of few.
_EFFORT, _EFFORT_ON_FEW = Effort(120, 8), Effort(60, 2)
#: The most of the time left that the first candidate's metric takes, and a later one's.
_FIRST_SHARE, _LATER_SHARE = 0.3, 0.6
#: The most granules that move, their tube for regression, and the fewest seconds for them.
_MOVING_GRANULES, _EPSILON, _MOVING_SECONDS = 128, 0.1, 0.5
#: Their last descent is a short one.
_MOVING_DESCENT = Length(4000, 1e10)
#: A candidate is begun if the time allows for so many fits like the slowest so far.
_FITS_TO_SPARE = 1.5
#: About how many candidates there are, for the progress bar.
_USUAL_COUNT = 7
#: About how many of them get a weight.
_USUAL_MEMBERS = 4
#: A metric from all rows must leave at most this share of the squared error on the latest ones.
_RENEWAL_GAIN = 0.5


@dataclass(eq=False)
class Candidate:
    name: str
    #: Its answers on the held-out rows, and their mean squared error.
    estimates: Floats
    error: float
    seconds: float
    #: One for each split, as are a local ridge's geometries.
    members: list[Member]
    geometries: list[Geometry]
    freedom: MetricFreedom = MetricFreedom.WIDTH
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

    def __init__(self, validation: Validation, rng: np.random.Generator, time: TimeBudget) -> None:
        self.validation, self.rng = validation, rng
        self.candidates: list[Candidate] = []
        self.status = Status.CONVERGED
        self._time, self._fit_seconds = time, 0.0
        #: For each split, any step functions, and all rows as those extend them.
        self._steps: list[StepFunctions | None] = [None] * len(validation.splits)
        self._rows = list(validation.encoded)
        self._steps_logarithm: Logarithm | None = None

    @property
    def rows(self) -> InMemory:
        return self._rows[0]

    def add_steps(self, steps: StepFunctions, logarithm: Logarithm | None) -> None:
        """From now on the rows have further columns, which owe nothing to a split's test rows."""
        self.check_time()
        self._steps_logarithm = logarithm
        for at, split in enumerate(self.validation.splits):
            self._steps[at], self._rows[at] = self._extended(steps, self._rows[at], split.train)

    def check_time(self, seconds: float = 0.0) -> None:
        if self._remaining() < max(seconds, _FITS_TO_SPARE * self._fit_seconds):
            self.status = Status.OUT_OF_TIME
            raise DeadlineError

    def ridge(
        self,
        name: str,
        starts: list[Geometry],
        freedom: MetricFreedom,
        logarithm: Logarithm | None = None,
        *,
        is_brief: bool = False,
    ) -> Candidate:
        """A local ridge. Each split's metric is learned on its training rows, from its start."""
        validation, time = self.validation, self._time
        by_split = [_taught(rows, logarithm) for rows in self._rows]
        if self.candidates:
            self.check_time()
        started, share = time.elapsed(), _LATER_SHARE if self.candidates else _FIRST_SHARE
        seconds = share * (self._remaining() - self._fit_seconds) / len(starts)
        effort, geometries = _EFFORT_ON_FEW if validation.has_few_rows else _EFFORT, []
        effort = effort._replace(steps=effort.steps // 2) if is_brief else effort
        for rows, split, start in zip(by_split, validation.splits, starts, strict=True):
            budget = self._budget(seconds)
            geometry, status = learn(rows, split.train, start, freedom, effort, self.rng, budget)
            geometries.append(geometry)
            self.status = Status.worst([self.status, status])

        learned = time.elapsed()
        fits = list(map(self._fit_ridge, by_split, geometries, validation.splits))
        estimates = np.vstack([fit.left_out for fit in fits])
        link: Link = None
        if validation.codes is not None:
            link = self.sharpening(estimates)
        elif logarithm:
            link = logarithm.smeared(estimates, validation.truth, validation.weights)
        self._fit_seconds = max(self._fit_seconds, time.elapsed() - learned)
        members = [Member(fit.model, link) for fit in fits]
        candidate = self._keep(name, members[0].linked(estimates), started, members, geometries)
        candidate.freedom = freedom
        return candidate

    def moving_granules(self) -> None:
        """The granular SVM under a learned kernel. It is never fitted to a split's test rows."""
        self.check_time(_MOVING_SECONDS)
        started, splits = self._time.elapsed(), self.validation.splits
        seconds = self._remaining() / (len(splits) + (not self.validation.splitter.is_independent))
        members, estimates = [], []
        for rows, (train, test) in zip(self._rows, splits, strict=True):
            members.append(self._fit_moving(rows, train, seconds))
            estimates.append(members[-1].estimate(rows.X[test], self._time.untimed()))
        self._keep("granules that move", np.vstack(estimates), started, members, [])

    def blend(self) -> Blend:
        """Each split's metric stays as it was judged. A mean of the metrics could be worse."""
        validation, answers = self.validation, [each.estimates for each in self.candidates]
        weights = validation.blend(answers, self.rng)
        estimates = validation.blended(answers, weights, self.rng)
        for candidate, weight in zip(self.candidates, weights.tolist(), strict=True):
            candidate.weight = weight
        chosen = [each for each in self.candidates if each.weight]
        folds = self._as_judged(chosen) if validation.leaves_one_out else [self._refitted(chosen)]
        return Blend(Ensemble(validation.means, folds), estimates)

    def sharpening(self, estimates: Floats) -> Sharpening:
        """What makes probabilities of `estimates` on the held-out rows."""
        validation = self.validation
        assert validation.codes is not None
        codes, weights = validation.codes[validation.held], validation.evidence(estimates)
        cluster_size = len(codes) / len(np.unique(validation.clusters))
        return Sharpening.fit(estimates, codes, weights, self._time.seconds, cluster_size)

    def _as_judged(self, chosen: list[Candidate]) -> list[Fold]:
        folds = [Fold([], steps) for steps in self._steps]
        for candidate in chosen:
            for fold, member, rows in zip(folds, candidate.members, self._rows, strict=True):
                if isinstance(model := member.model, LocalRidgeModel):
                    # All of a fold's members share its rows. A map ignores columns added later.
                    model = replace(model, vectors=rows.X)
                fold.members.append(Member(model, member.link, candidate.weight / len(folds)))
        return folds

    def _refitted(self, chosen: list[Candidate]) -> Fold:
        """The same candidates, fitted to all rows."""
        rows, steps, members = self.validation.rows, self._steps[0], []
        splitter = self.validation.splitter
        everyone, nobody = np.arange(len(rows)), np.zeros(len(rows), bool)
        if steps:
            steps, rows = self._extended(steps, rows, everyone)
        for candidate in sorted(chosen, key=lambda each: not each.geometries):
            first, geometries = candidate.members[0], candidate.geometries
            taught = _taught(rows, candidate.logarithm)
            if not geometries:
                # More rows of the same kind would hardly change so small a model.
                if not splitter.is_independent:
                    first = self._fit_moving(rows, everyone, self._time.remaining())
                members.append(replace(first, weight=candidate.weight))
            elif splitter.times is not None and (
                own := self._renewed(candidate, taught, len(chosen))
            ):
                members.append(own)
            else:
                for each in geometries:
                    model, _ = fit_local_ridge(taught, each, nobody, self.rng, self._time.untimed())
                    members.append(Member(model, first.link, candidate.weight / len(geometries)))
        return Fold(members, steps)

    def _renewed(self, candidate: Candidate, rows: InMemory, count: int) -> Member | None:
        """The candidate under a metric from all `rows`, if the latest show something quite new.

        No split has learned from those. But a descent on all rows mostly learns to find a row's
        neighbours in time, so only a large gain counts. It has one of `count` parts of the time.
        """
        validation, judged, everyone = (
            self.validation,
            candidate.geometries[0],
            np.arange(len(rows)),
        )
        time = self._budget(_LATER_SHARE * self._time.remaining() / count)
        effort = _EFFORT._replace(steps=_EFFORT.steps // 2)
        renewed, _ = learn(rows, everyone, judged, candidate.freedom, effort, self.rng, time)
        is_latest = np.isin(everyone, validation.splits[0].test)
        truth, weights = (
            each[: is_latest.sum()] for each in (validation.truth, validation.weights)
        )

        def fitted(geometry: Geometry) -> tuple[Member, float]:
            model, left_out = fit_local_ridge(rows, geometry, is_latest, self.rng, time.untimed())
            member = Member(model, candidate.members[0].link, candidate.weight)
            if candidate.logarithm:
                member.link = candidate.logarithm.smeared(left_out, truth, weights)
            return member, float(np.square(member.linked(left_out) - truth).sum())

        (member, error), (_, error_as_judged) = map(fitted, (renewed, judged))
        return member if error < _RENEWAL_GAIN * error_as_judged else None

    def _extended(
        self, steps: StepFunctions, rows: InMemory, train: Indices
    ) -> tuple[StepFunctions, InMemory]:
        taught, splitter = _taught(rows, self._steps_logarithm), self.validation.splitter
        steps, X = steps.fitted(taught, splitter, train, self.rng)
        return steps, replace(rows, X=X)

    def _fit_ridge(self, rows: InMemory, geometry: Geometry, split: Split) -> RidgeFit:
        """The model, and its answers on the split's test rows."""
        job, is_test = self._time.untimed(), np.zeros(len(rows), bool)
        if self.validation.leaves_one_out:
            is_test[split.test] = True
            return fit_local_ridge(rows, geometry, is_test, self.rng, job)
        training = rows.take(split.train)
        model, _ = fit_local_ridge(training, geometry, is_test[split.train], self.rng, job)
        return RidgeFit(model, model.evaluate(rows.X[split.test], job))

    def _fit_moving(self, rows: InMemory, train: Indices, seconds: float) -> Member:
        rows, time = rows.take(train), self._budget(seconds)
        if (codes := self.validation.codes) is None:
            rows = replace(rows, task=rows.task._replace(epsilon=_EPSILON))
        else:
            rows = replace(rows, task=Task(codes[train], max(rows.classes, 2)))
        goal = Classes(rows.classes) if rows.classes else Values(_EPSILON)
        outcome = learned_kernel.refine(
            goal, rows, _MOVING_GRANULES, self.rng, time, _MOVING_DESCENT
        )
        assert isinstance(outcome.model, LearnedModel)
        member, self.status = Member(outcome.model), Status.worst([self.status, outcome.status])
        if rows.classes:
            member.link = calibrate_granular(outcome, rows, np.ones(rows.classes), self.rng, time)
        return member

    def _remaining(self) -> float:
        """The seconds for further candidates, less those that the last fits may take."""
        if self.validation.leaves_one_out:
            return self._time.remaining()
        refits = min(len(self.candidates) + 1, _USUAL_MEMBERS)
        return self._time.remaining() - refits * self._fit_seconds

    def _budget(self, seconds: float) -> TimeBudget:
        return TimeBudget(self._time.threads, seconds, None)

    def _keep(
        self,
        name: str,
        estimates: Floats,
        started: float,
        members: list[Member],
        own: list[Geometry],
    ) -> Candidate:
        error, seconds = self.validation.error(estimates), self._time.elapsed() - started
        self.candidates.append(Candidate(name, estimates, error, seconds, members, own))
        self._time.report(min(1.0, len(self.candidates) / _USUAL_COUNT))
        return self.candidates[-1]


def _taught(rows: InMemory, logarithm: Logarithm | None) -> InMemory:
    if logarithm is None or (targets := rows.task.targets) is None:
        return rows
    return replace(rows, task=Task(targets=logarithm.apply(targets)))
