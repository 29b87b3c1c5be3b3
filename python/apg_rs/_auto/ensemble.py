"""The fitted model: a weighted sum of local ridges, and perhaps of granules that moved."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from apg_rs._auto.copies import Lookup
from apg_rs._auto.extrapolation import Extrapolation
from apg_rs._auto.probabilities import Sharpening
from apg_rs._auto.step_functions import StepFunctions
from apg_rs._base.calibration import Calibration
from apg_rs._base.learned_model import LearnedModel
from apg_rs._base.local_ridge_model import LocalRidgeModel
from apg_rs._base.types import Floats, Singles
from apg_rs._core import Job

#: A target's logarithm is tried if its third standardised moment is at least this large.
_SKEWNESS = 0.75
#: The quantile that, with its mirror and the median, places the logarithm's origin.
_TAIL = 0.05


@dataclass
class Logarithm:
    """log(sign · (y − origin)), which evens out a skewed target."""

    sign: float
    origin: float
    #: The largest logarithm of the training rows. No answer is far above it.
    highest: float
    #: The factor from the median, which exp gives, to the mean: Duan, "Smearing estimate", JASA
    #: 78(383), 1983.
    smearing: float = 1.0

    @classmethod
    def suiting(cls, targets: Floats) -> Self | None:
        """For standardised `targets`. The origin is that of a lognormal with their quantiles."""
        skewness = np.mean(((targets - targets.mean()) / (targets.std() or 1.0)) ** 3)
        if abs(skewness) < _SKEWNESS:
            return None
        values = np.sign(skewness) * targets
        low, middle, high = np.quantile(values, [_TAIL, 0.5, 1 - _TAIL])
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

    def undo(self, outputs: Floats) -> Floats:
        sizes = np.exp(np.minimum(outputs, self.highest + 0.5))
        return np.asarray(self.origin + self.sign * self.smearing * sizes)


#: What turns a model's outputs into estimates of the targets.
Link = Logarithm | Sharpening | Calibration | None


@dataclass(eq=False)
class Member:
    model: LocalRidgeModel | LearnedModel
    link: Link = None
    weight: float = 1.0

    def estimate(self, X: Singles, job: Job) -> Floats:
        return self.linked(self.model.evaluate(X, job))

    def linked(self, outputs: Floats) -> Floats:
        match self.link:
            case None:
                return outputs
            case Logarithm():
                return self.link.undo(outputs)
            case Sharpening():
                odds = self.link.probabilities(outputs)
            case Calibration():
                odds = self.link.estimate(self.model, outputs)
        return odds[:, -outputs.shape[1] :]


@dataclass(eq=False)
class Fold:
    """The members that one fold's rows have judged. They take rows that `steps` has extended."""

    members: list[Member]
    steps: StepFunctions | None = None


@dataclass(eq=False)
class Ensemble:
    """The targets' `means`, plus each member's weight times its departure from them."""

    means: Floats
    folds: list[Fold]
    lookup: Lookup | None = None
    extrapolation: Extrapolation | None = None

    def within_range(self, X: Singles) -> Singles:
        return self.extrapolation.held(X) if self.extrapolation else X

    def estimate(self, X: Singles, job: Job) -> Floats:
        """A column for a standardised target or the second of two classes, or one for each."""
        total, held = np.tile(self.means, (len(X), 1)), self.within_range(X)
        for fold in self.folds:
            extended = fold.steps.extend(held) if fold.steps else held
            for member in fold.members:
                total += member.weight * (member.estimate(extended, job) - self.means)
        if self.extrapolation:
            total = self.extrapolation.extended(X, total)
        if self.lookup:
            self.lookup.correct(X, total)
        return total
