"""The fitted model: a weighted sum of local ridges, Gaussian processes and granules that moved."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from apg_rs import _core
from apg_rs._auto.extrapolation import Extrapolation
from apg_rs._auto.lookup import Lookup
from apg_rs._auto.options import Options
from apg_rs._auto.step_functions import StepFunctions
from apg_rs._auto.trend import Trend
from apg_rs._base.record import Finite, Record, Vector, are_columns, require, without_caches
from apg_rs._base.types import Floats, Singles
from apg_rs._core import Job
from apg_rs._gaussian_process.model import GaussianProcessModel
from apg_rs._granular.model import LearnedModel
from apg_rs._local_ridge.model import LocalRidgeModel
from apg_rs._numerics.calibration import Calibration
from apg_rs._numerics.sharpening import Sharpening
from apg_rs._numerics.warp import Warp

#: How far an answer's logarithm may lie above those of the training rows.
_HEADROOM = 0.5


@dataclass
class Logarithm(Record):
    """log(sign · (y − origin)), which evens out a skewed target."""

    sign: Finite
    origin: Finite
    #: The largest logarithm of the training rows. No answer is far above it.
    highest: Finite
    #: The factor from the median, which exp gives, to the mean: Duan, "Smearing estimate", JASA
    #: 78(383), 1983.
    smearing: Finite = 1.0

    @classmethod
    def suiting(cls, targets: Floats) -> Self | None:
        """For standardised `targets`. The origin is that of a lognormal with their quantiles."""
        skewness = np.mean(((targets - targets.mean()) / (targets.std() or 1.0)) ** 3)
        if abs(skewness) < Options.MIN_LOGARITHM_SKEWNESS:
            return None
        values = np.sign(skewness) * targets
        low, middle, high = np.quantile(
            values, [Options.LOGARITHM_TAIL, 0.5, 1 - Options.LOGARITHM_TAIL]
        )
        bend = low + high - 2 * middle
        origin = low - (middle - low) ** 2 / bend if bend > 1e-3 else low - 1
        origin = min(origin, values.min() - (0.05 * (middle - values.min()) or 0.1))
        sign = float(np.sign(skewness))
        return cls(sign, float(sign * origin), float(np.log(values.max() - origin)))

    def smeared(self, outputs: Floats, truth: Floats, weights: Floats) -> Self:
        """With the factor that gives held-out `outputs` the mean of their `truth`."""
        given, wanted = self.undo(outputs) - self.origin, truth - self.origin
        ratio = np.average(wanted[:, 0], 0, weights) / np.average(given[:, 0], 0, weights)
        return replace(self, smearing=self.smearing * float(ratio))

    def apply(self, targets: Floats) -> Floats:
        return np.log(self.sign * (targets - self.origin))

    def for_core(self) -> tuple[str, list[float]]:
        return "logarithm", [self.origin, self.sign * self.smearing, self.highest + _HEADROOM]

    def undo(self, outputs: Floats) -> Floats:
        sizes = np.exp(np.minimum(outputs, self.highest + _HEADROOM))
        return np.asarray(self.origin + self.sign * self.smearing * sizes)


#: What turns a model's outputs into estimates of the targets.
Link = Logarithm | Sharpening | Calibration | None


@dataclass(eq=False)
class Member(Record):
    model: LocalRidgeModel | GaussianProcessModel | LearnedModel | Trend
    link: Link = None
    weight: float = 1.0

    def check(self) -> None:
        fits = (
            not isinstance(self.link, Calibration) or len(self.link.slopes) == self.model.n_outputs
        )
        require(fits, "a member's probabilities do not fit its outputs")

    def estimate(self, X: Singles, job: Job) -> Floats:
        return self.linked(self.model.evaluate(X, job))

    def linked(self, outputs: Floats) -> Floats:
        match self.link:
            case None:
                return outputs
            case Logarithm():
                return self.link.undo(outputs)
            case Sharpening():
                proba = self.link.probabilities(outputs)
            case Calibration():
                assert isinstance(self.model, LearnedModel)
                proba = self.link.estimate(self.model, outputs)
        return proba[:, -outputs.shape[1] :]


@dataclass(eq=False)
class MemberGroup(Record):
    """Members that take the same rows: the encoded ones, as any `steps` extend them."""

    members: list[Member]
    steps: StepFunctions | None = None


@dataclass(eq=False)
class Ensemble(Record):
    """The targets' `means`, plus each member's weight times its departure from them."""

    means: Vector
    folds: list[MemberGroup]
    lookup: Lookup | None = None
    extrapolation: Extrapolation | None = None
    #: For classes, what tells how far a row lies outside the training rows.
    warp: Warp | None = None
    #: Whether the sum is of the logarithms of probabilities.
    is_geometric: bool = False

    def check_shape(self, width: int, outputs: int) -> None:
        """Raise unless it maps rows of this `width` to that many `outputs`."""
        require(len(self.means) == outputs, "the blend does not have the estimator's outputs")
        fits = not self.extrapolation or self.extrapolation.edges.shape == (2, width)
        require(fits, "the columns' ranges do not fit the blend")
        if self.warp:
            self.warp.check_columns(width)
        for fold in self.folds:
            fits = not fold.steps or are_columns(fold.steps.columns, width)
            require(fits, "the steps do not fit the columns")
            for member in fold.members:
                member.model.check_columns(
                    width + (len(fold.steps.columns) + 1 if fold.steps else 0)
                )
                require(member.model.n_outputs == outputs, "a member does not fit the blend")

    def with_doubt(self, X: Singles, proba: Floats) -> Floats:
        """Far from the training rows, probabilities fall back toward the classes' shares.

        They stop short of where another class would lead, or the most extreme case of a rare class
        would pass for normal.
        """
        if not self.warp or not (distances := self.warp.distance_outside(X)).any():
            return proba
        shares = of_each_class(self.means[None])
        leads = proba.max(axis=1, keepdims=True) - proba
        lags = (shares - shares[0, proba.argmax(axis=1), None]).clip(0)
        ties = np.divide(leads, leads + lags, np.ones_like(leads), where=lags > 0).min(axis=1)
        doubts = -np.expm1(-np.square(distances)) * Options.MAX_DOUBT * ties
        return np.asarray(proba + doubts[:, None] * (shares - proba))

    def within_range(self, X: Singles) -> Singles:
        return self.extrapolation.held(X) if self.extrapolation else X

    def estimate(self, X: Singles, job: Job, along_paths: bool = False) -> Floats:
        """A column for a standardised target or the second of two classes, or one for each.

        `along_paths` is quicker where most rows differ from the one before in a single column.
        """
        if "_packed" not in vars(self):
            self._origin = on_scale(self.means[None], self.means, self.is_geometric)
            self._packed = [self._pack(fold.members, job) for fold in self.folds]
        held, total = self.within_range(X), self._origin + np.zeros((len(X), 1))
        for fold, (blend, others) in zip(self.folds, self._packed, strict=True):
            extended = fold.steps.extend(held) if fold.steps else held
            total += blend.departures(job, extended, along_paths)
            for member in others:
                found = on_scale(member.estimate(extended, job), self.means, self.is_geometric)
                total += member.weight * (found - self._origin)
        if self.is_geometric:
            total = from_logarithms(total, len(self.means))
        if self.extrapolation:
            total = np.asarray(self.extrapolation.extended(X, total))
        if self.lookup:
            self.lookup.correct(X, total)
        return total

    def _pack(self, members: list[Member], job: Job) -> tuple[_core.Blend, list[Member]]:
        """Those that the core sums in one call, and the others."""
        packed, others = [], []
        for member in members:
            model, link = member.model, member.link
            if isinstance(model, LocalRidgeModel | GaussianProcessModel) and not isinstance(
                link, Calibration
            ):
                named = link.for_core() if link else ("identity", [])
                packed.append((model.packed(job), named, member.weight))
            else:
                others.append(member)
        floors = _floors(self.means)[0].tolist() if self.is_geometric else []
        return _core.Blend(packed, self._origin[0].tolist(), floors), others

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)


def of_each_class(estimates: Floats) -> Floats:
    """Probabilities with a column for each class. A single column is the second of two."""
    return np.concatenate([1 - estimates, estimates], 1) if estimates.shape[1] == 1 else estimates


def on_scale(estimates: Floats, means: Floats, is_geometric: bool) -> Floats:
    """As a blend adds them: unchanged, or as logarithms with a column for each class."""
    if not is_geometric:
        return estimates
    return np.asarray(np.log(of_each_class(estimates) + _floors(means)))


def _floors(means: Floats) -> Floats:
    """What is added to probabilities before the logarithm. Far below its mean, one is noise."""
    return np.asarray(Options.PROBABILITY_FLOOR * of_each_class(means[None]) + np.finfo(float).tiny)


def from_logarithms(logarithms: Floats, outputs: int) -> Floats:
    return np.asarray(softmax(logarithms, logarithms.shape[1])[:, -outputs:])


def softmax(logits: Any, outputs: int) -> Any:
    """A column for each class. One output is the log odds of the second of two.

    The export to ONNX traces it.
    """
    if outputs == 1:
        logits = logits * np.array([0.0, 1.0])
    exponentials = np.exp(logits - np.max(logits, axis=1, keepdims=True))
    return exponentials / np.sum(exponentials, axis=1, keepdims=True)
