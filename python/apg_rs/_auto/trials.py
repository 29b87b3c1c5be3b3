"""The candidates so far, their answers on the held-out rows, and the time that is left."""

import itertools
import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from apg_rs._auto.blending import Stack
from apg_rs._auto.ensemble import Ensemble, Link, Logarithm, Member, MemberGroup
from apg_rs._auto.options import Options
from apg_rs._auto.plan import SearchPlan
from apg_rs._auto.population import Population
from apg_rs._auto.validation import Validation
from apg_rs._base.budget import TimeBudget
from apg_rs._base.side_by_side import side_by_side
from apg_rs._base.status import Status
from apg_rs._base.types import Floats
from apg_rs._core import DeadlineError
from apg_rs._gaussian_process.model import GaussianProcessModel
from apg_rs._gaussian_process.prior import Prior
from apg_rs._local_ridge.geometry import Geometry
from apg_rs._local_ridge.model import LocalRidgeModel
from apg_rs._numerics.gain import Gain
from apg_rs._numerics.sharpening import Sharpening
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
        self,
        validation: Validation,
        rng: np.random.Generator,
        plan: SearchPlan,
        budget: TimeBudget,
        population: Population | None = None,
    ) -> None:
        self.validation, self.rng, self.plan, self.population = validation, rng, plan, population
        self.candidates: list[Candidate] = []
        # Branches share these two.
        self._statuses, self._added = [Status.CONVERGED], itertools.count(1)
        self.budget, self.fit_seconds = budget, 0.0

    @property
    def rows(self) -> TrainingSet:
        return self.validation.encoded[0]

    def check_time(self, seconds: float = 0.0) -> None:
        if self.remaining() < max(seconds, Options.FITS_TO_SPARE * self.fit_seconds):
            raise DeadlineError

    @property
    def status(self) -> Status:
        return Status.worst(self._statuses)

    def note(self, status: Status) -> None:
        self._statuses.append(status)

    def in_branches(self, *branches: Callable[[Self], None]) -> None:
        """Run each of `branches` on a copy, and keep what they add in this order."""

        def run(branch: Callable[[Self], None], copied: Self) -> None:
            try:
                branch(copied)
            except DeadlineError:
                copied.note(Status.OUT_OF_TIME)

        count, copies = len(self.candidates), [copy(self) for _ in branches]
        for copied, rng in zip(copies, self.rng.spawn(len(copies)), strict=True):
            copied.rng, copied.candidates = rng, list(self.candidates)
        tasks = [partial(run, *pair) for pair in zip(branches, copies, strict=True)]
        side_by_side(tasks, self.stages_at_once)
        for copied in copies:
            self.candidates += copied.candidates[count:]

    def blend(self) -> Blend:
        """Each split's metric stays as it was validated. A mean of the metrics could be worse."""
        validation, candidates = self.validation, self.candidates
        shares = np.array([candidate.share for candidate in candidates])
        rows = Options.BLEND_ROWS_FACTOR * self._calibration_rows
        stack = Stack(validation, [candidate.estimates for candidate in candidates], shares, rows)
        weights = stack.weights()
        for candidate, weight in zip(candidates, weights.tolist(), strict=True):
            candidate.weight = weight
        chosen = [candidate.final_members for candidate in candidates if candidate.weight]
        members = list(itertools.chain(*side_by_side(chosen, self.stages_at_once)))
        ensemble = Ensemble(
            validation.means, [MemberGroup(members)], is_geometric=validation.codes is not None
        )
        return Blend(ensemble, stack.blended(weights))

    @property
    def is_noisy(self) -> bool:
        """Whether all candidates so far leave so much error that longer descents cannot pay."""
        validation = self.validation
        least = min(
            (validation.error(candidate.estimates) for candidate in self.candidates), default=0.0
        )
        return least > Options.NOISY_SHARE * validation.error(validation.baseline)

    @property
    def stages_at_once(self) -> int:
        """Under a time limit they take turns, so that each can tell how long its steps take."""
        return self.budget.threads if self.budget.seconds == math.inf else 1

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

    def remaining(self) -> float:
        """The seconds for further candidates, less those that the last fits may take."""
        if self.validation.leaves_one_out:
            return self.budget.remaining()
        refits = min(len(self.candidates) + 1, Options.USUAL_MEMBERS)
        return self.budget.remaining() - refits * self.fit_seconds

    def keep(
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
        return self.add(name, members, members[0].linked(outputs), started)

    def add(self, name: str, members: list[Member], estimates: Floats, started: float) -> Candidate:
        self.candidates.append(Candidate(name, estimates, self.budget.elapsed() - started, members))
        self.budget.report(min(1.0, next(self._added) / Options.USUAL_CANDIDATES))
        return self.candidates[-1]
