"""Conformal prediction intervals, as wide as a second model expects each row's error to be.

Lei, G'Sell, Rinaldo, Tibshirani and Wasserman, "Distribution-free predictive inference for
regression", JASA 113(523), 2018, section 5.2.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from apg_rs._auto.candidates import try_ridge
from apg_rs._auto.cases import Case
from apg_rs._auto.deviation import Deviation
from apg_rs._auto.ensemble import Ensemble
from apg_rs._auto.known import Known
from apg_rs._auto.options import Options
from apg_rs._auto.trials import Trials
from apg_rs._auto.validation import Validation
from apg_rs._base.record import Record, Signed, Vector, are_columns, require
from apg_rs._base.task import Task
from apg_rs._base.types import Floats, Indices, Singles
from apg_rs._core import Job
from apg_rs._gaussian_process.model import Posterior
from apg_rs._gaussian_process.prior import Prior
from apg_rs._local_ridge.geometry import Geometry, MetricTrainable
from apg_rs._numerics.sampling import even_quantiles
from apg_rs._numerics.splitter import Split, Splitter
from apg_rs._numerics.training_set import TrainingSet


@dataclass(eq=False)
class Intervals(Record):
    """`noise` estimates the root of a row's error from some `columns` and the row's answer."""

    columns: Signed
    #: The answer is rounded to this. Among like rows, a left-out answer falls as the row's own
    #: target rises, so its last digits would give the error away.
    rounding_step: float
    noise: Ensemble
    #: Each held-out row's error over its expected one, ascending.
    scores: Vector
    #: Errors are in units of `offset` + `slope` · the answer. Unlike `noise`, a line keeps growing
    #: past the held-out rows' answers.
    offset: float = 1.0
    slope: float = 0.0
    #: Errors also scale with this process's deviation, which grows away from the training rows.
    posterior: Posterior | None = None
    #: A floor on that deviation: the least among the held-out rows, below which nothing is tested.
    least_deviation: float = 0.0
    #: The rows without a date, if no training row was so. Their targets could be any.
    undated: Known | None = None
    deviation: Deviation = field(default_factory=Deviation)

    def check(self) -> None:
        require(self.rounding_step > 0, "the intervals' rounding step is not above 0")
        self.noise.check_shape(len(self.columns) + 1, 1)

    def check_columns(self, width: int) -> None:
        fits = not self.posterior or self.posterior.vectors.shape[1] == width
        fits &= not self.undated or self.undated.column < width
        require(fits and are_columns(self.columns, width), "the intervals do not fit the columns")

    @classmethod
    def fit(cls, trials: Trials, estimates: Floats, case: Case) -> Self:
        """From the `estimates` on the held-out rows."""
        validation, rng, plan = trials.validation, trials.rng, trials.plan
        errors, weights = np.abs(estimates - validation.truth)[:, 0], validation.weights
        pairs = zip(validation.encoded, validation.splits, strict=True)
        X = np.vstack([rows.X[split.test] for rows, split in pairs])
        mean_square = float(np.average(errors**2, weights=weights))
        posterior, least, deviations = None, 0.0, np.ones(len(errors))
        if trials.prior:
            posterior, deviations = _posterior(trials.prior, validation, plan.intervals.untimed())
            least = float(deviations.min())
        growth = _growth(estimates[:, 0], errors / deviations, weights, mean_square)
        units = deviations * _unit(estimates, *growth)
        errors = errors / units
        roots = np.sqrt(errors / (errors.mean() or 1.0))
        usable = case.steady if len(case.steady) else case.drifting
        columns = usable[_select_error_features(X[:, usable], roots)]
        rounding_step = 2 * float(np.sqrt(mean_square)) or 1.0
        X = _inputs(X, columns, estimates, rounding_step)
        splitter = validation.splitter.take(validation.held)
        rows = TrainingSet(X, Task(targets=roots), weights)
        is_train = rng.permutation(len(X)) < plan.interval_rows
        train, others = np.flatnonzero(is_train), np.flatnonzero(~is_train)
        noise, scored, expected = _fit_noise(rows.take(train), splitter.take(train), trials)
        scored = train[scored]
        # Otherwise the noise model has seen these rows' groups, or their time.
        if splitter.is_independent and len(others):
            scored = np.append(scored, others)
            expected = np.vstack([expected, noise.estimate(X[others], plan.intervals.untimed())])
        expected = _squared(expected, noise)
        scores, weights = errors[scored] / expected, weights[scored]
        expected *= units[scored]
        # Stretches of time differ, and the next may be like the worst.
        stretch_of = (
            np.zeros_like(scored) if splitter.times is None else validation.split_of[scored]
        )
        stretches = (stretch_of == stretch for stretch in np.unique(stretch_of))
        by_stretch = [
            even_quantiles(scores[rows], weights[rows], len(scores)) for rows in stretches
        ]
        return cls(
            columns,
            rounding_step,
            noise,
            np.max(by_stretch, axis=0),
            *growth,
            posterior,
            least,
            case.undated,
            Deviation.fit(scores * expected, expected, weights),
        )

    def expected_errors(self, X: Singles, held: Singles, estimates: Floats, job: Job) -> Floats:
        """Up to a common factor. `held` is `X` with each column held within its range."""
        inputs = _inputs(held, self.columns, estimates, self.rounding_step)
        errors = _squared(self.noise.estimate(inputs, job), self.noise)
        errors *= _unit(estimates, self.offset, self.slope)
        if self.posterior:
            errors *= self.posterior.deviations(X, job).clip(self.least_deviation)
        if self.undated:
            usual = root_mean_square(self.scores) or 1.0
            errors = np.maximum(errors, self.undated.holds(X) / usual)
        return errors


def quantile(scores: Floats, coverage: float) -> float:
    """Half an interval's width, over the expected error. With too few `scores` it is infinite."""
    rank = math.ceil(coverage * (len(scores) + 1))
    return float(scores[rank - 1]) if rank <= len(scores) else math.inf


def root_mean_square(scores: Floats) -> float:
    return math.sqrt(np.mean(np.square(scores)))


def _posterior(prior: Prior, validation: Validation, job: Job) -> tuple[Posterior, Floats]:
    """The posterior, and its deviations on the held-out rows.

    Those lie as far from its training rows as new rows will.
    """
    X = validation.rows.X
    splits = validation.splits
    is_independent = validation.splitter.is_independent
    if is_independent:
        # All rows are about as near to their groups and dates.
        prior = replace(prior, effects=[])
    if validation.leaves_one_out:
        return (posterior := Posterior(prior, X)), posterior.deviations(X[validation.held], job)
    by_split = [Posterior.of_sample(prior, X, split.train) for split in splits]
    pairs = zip(by_split, splits, strict=True)
    deviations = np.concatenate(
        [posterior.deviations(X[split.test], job) for posterior, split in pairs]
    )
    return by_split[0] if is_independent else Posterior(prior, X), deviations


def _growth(
    answers: Floats, errors: Floats, weights: Floats, mean_square: float
) -> tuple[float, float]:
    """The line through the `errors` by their `answers`, over the mean error.

    It is flat where the answers differ by less than the root of their errors' `mean_square`.
    """
    centre, mean = (np.average(values, weights=weights) for values in (answers, errors))
    away = answers - centre
    spread = (weights * (away**2 + mean_square)).sum()
    slope = float((weights * away * errors).sum() / (spread * mean or 1.0))
    return float(1 - slope * centre), slope


def _unit(estimates: Floats, offset: float, slope: float) -> Floats:
    return np.asarray(np.maximum(offset + slope * estimates[:, 0], Options.MIN_UNIT_SHARE))


def _fit_noise(
    rows: TrainingSet, splitter: Splitter, earlier: Trials
) -> tuple[Ensemble, Indices, Floats]:
    """The model, the rows that were held out in turn, and its answers on those."""
    rng, plan = earlier.rng, earlier.plan
    if len(splits := Split.of_folds(splitter.folds(Options.FOLDS, rng), Options.FOLDS)) < 2:
        constant = Ensemble(np.ones(1), [])
        return constant, np.arange(len(rows)), np.ones((len(rows), 1))
    validation = Validation(
        rows, None, splitter, splits, [rows] * len(splits), earlier.validation.has_groups
    )
    trials = Trials(validation, rng, plan, plan.intervals)
    starts = [Geometry.first(rows.X)] * len(splits)
    try_ridge(trials, "noise", starts, MetricTrainable.SCALES, is_brief=True)
    noise, expected = trials.blend()
    return noise, validation.held, expected


def _select_error_features(X: Singles, roots: Floats) -> Indices:
    """The columns whose values, or whose sizes, correlate most with the `roots`."""

    def correlations(values: Floats) -> Floats:
        values = values - values.mean(axis=0)
        return np.asarray(abs(np.einsum("ij,i", values, roots)) / (values.std(axis=0) + 1e-12))

    wide = X.astype(np.float64)
    strengths = np.maximum(correlations(wide), correlations(np.abs(wide)))
    return np.sort(np.argsort(-strengths, kind="stable")[: Options.MAX_ERROR_FEATURES])


def _inputs(X: Singles, columns: Indices, estimates: Floats, rounding_step: float) -> Singles:
    return np.hstack(
        [X[:, columns], (rounding_step * np.round(estimates / rounding_step)).astype(np.float32)]
    )


def _squared(roots: Floats, noise: Ensemble) -> Floats:
    return np.asarray(
        np.maximum(roots[:, 0], Options.MIN_ROOT_SHARE * (noise.means[0] or 1.0)) ** 2
    )
