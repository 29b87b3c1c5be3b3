"""Conformal prediction intervals, as wide as a second model expects each row's error to be.

Lei, G'Sell, Rinaldo, Tibshirani and Wasserman, "Distribution-free predictive inference for
regression", JASA 113(523), 2018, section 5.2.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from apg_rs._auto.ensemble import Ensemble
from apg_rs._auto.trials import Trials
from apg_rs._auto.validation import FOLDS, Validation
from apg_rs._base.budget import TimeBudget
from apg_rs._base.task import Task
from apg_rs._base.types import Floats, Indices, Singles
from apg_rs._core import Job
from apg_rs._solvers.local.metric import Geometry, MetricFreedom
from apg_rs._solvers.rows import InMemory
from apg_rs._solvers.splitter import Split, Splitter

#: The second model learns from at most so many held-out rows, or so many for each second, and from
#: so many columns.
_MOST_ROWS, _ROWS_PER_SECOND, _LEAST_ROWS, _MOST_COLUMNS = 4000, 20_000, 200, 12
#: No row's expected error has a root below this share of the mean one.
_LEAST_ROOT = 0.15
#: Nor does the line of the errors fall below this share of its mean.
_LEAST_UNIT = 0.5


@dataclass(eq=False)
class Intervals:
    """`noise` estimates the root of a row's error from some `columns` and the row's answer."""

    columns: Indices
    #: The answer is rounded to this. Among like rows, a left-out answer falls as the row's own
    #: target rises, so its last digits would give the error away.
    grain: float
    noise: Ensemble
    #: Each held-out row's error over its expected one, ascending.
    scores: Floats
    #: Errors are in units of `offset` + `slope` · the answer. Unlike `noise`, a line keeps growing
    #: past the held-out rows' answers.
    offset: float = 1.0
    slope: float = 0.0

    @classmethod
    def fit(
        cls, validation: Validation, estimates: Floats, rng: np.random.Generator, time: TimeBudget
    ) -> Self:
        """From the `estimates` on the held-out rows."""
        errors, weights = np.abs(estimates - validation.truth)[:, 0], validation.weights
        pairs = zip(validation.encoded, validation.splits, strict=True)
        X = np.vstack([rows.X[split.test] for rows, split in pairs])
        growth, mean_square = _growth(estimates[:, 0], errors, weights), np.mean(errors**2)
        errors = errors / _unit(estimates, *growth)
        roots = np.sqrt(errors / (errors.mean() or 1.0))
        columns, grain = _telling(X, roots), 2 * float(np.sqrt(mean_square)) or 1.0
        X, splitter = (
            _inputs(X, columns, estimates, grain),
            validation.splitter.take(validation.held),
        )
        count = int(np.clip(_ROWS_PER_SECOND * time.seconds, _LEAST_ROWS, _MOST_ROWS))
        rows, is_train = InMemory(X, Task(targets=roots), weights), rng.permutation(len(X)) < count
        train, others = np.flatnonzero(is_train), np.flatnonzero(~is_train)
        noise, judged, expected = _fit_noise(rows.take(train), splitter.take(train), rng, time)
        judged = train[judged]
        # Otherwise the noise model has seen these rows' groups, or their time.
        if splitter.is_independent and len(others):
            judged = np.append(judged, others)
            expected = np.vstack([expected, noise.estimate(X[others], time.untimed())])
        scores, weights = errors[judged] / _squared(expected, noise), weights[judged]
        # Stretches of time differ, and the next may be like the worst.
        stretch_of = validation.split_of[judged] * (splitter.times is not None)
        stretches = (stretch_of == each for each in np.unique(stretch_of))
        by_stretch = [_quantiles(scores[rows], weights[rows], len(scores)) for rows in stretches]
        return cls(columns, grain, noise, np.max(by_stretch, axis=0), *growth)

    def half_widths(self, X: Singles, estimates: Floats, coverage: float, job: Job) -> Floats:
        if (rank := math.ceil(coverage * (len(self.scores) + 1))) > len(self.scores):
            raise ValueError(
                f"{len(self.scores):,} held-out rows are too few for a coverage of {coverage}. The "
                f"most is {math.floor(1e4 * len(self.scores) / (len(self.scores) + 1)) / 1e4}."
            )
        expected = self.noise.estimate(_inputs(X, self.columns, estimates, self.grain), job)
        unit = _unit(estimates, self.offset, self.slope)
        return np.asarray(self.scores[rank - 1] * unit * _squared(expected, self.noise))


def _growth(answers: Floats, errors: Floats, weights: Floats) -> tuple[float, float]:
    """The line through the `errors` by their `answers`, over the mean error.

    It is flat where the answers differ by less than their errors.
    """
    centre, mean = (np.average(each, weights=weights) for each in (answers, errors))
    away = answers - centre
    spread = (weights * (away**2 + errors**2)).sum()
    slope = float((weights * away * errors).sum() / (spread * mean or 1.0))
    return float(1 - slope * centre), slope


def _unit(estimates: Floats, offset: float, slope: float) -> Floats:
    return np.asarray(np.maximum(offset + slope * estimates[:, 0], _LEAST_UNIT))


def _fit_noise(
    rows: InMemory, splitter: Splitter, rng: np.random.Generator, time: TimeBudget
) -> tuple[Ensemble, Indices, Floats]:
    """The model, the rows that were held out in turn, and its answers on those."""
    if len(splits := Split.of_folds(splitter.folds(FOLDS, rng), FOLDS)) < 2:
        constant = Ensemble(np.ones(1), [])
        return constant, np.arange(len(rows)), np.ones((len(rows), 1))
    validation = Validation(rows, None, splitter, splits, [rows] * len(splits))
    trials = Trials(validation, rng, time)
    starts = [Geometry.first(rows.X)] * len(splits)
    trials.ridge("noise", starts, MetricFreedom.SCALES, is_brief=True)
    noise, expected = trials.blend()
    return noise, validation.held, expected


def _quantiles(scores: Floats, weights: Floats, count: int) -> Floats:
    """So many ascending scores, among which each appears in proportion to its weight."""
    order = np.argsort(scores)
    totals = np.cumsum(weights[order])
    wanted = (np.arange(count) + 0.5) * (totals[-1] / count)
    return np.asarray(scores[order[np.searchsorted(totals, wanted)]])


def _telling(X: Singles, roots: Floats) -> Indices:
    """The columns whose values, or whose sizes, correlate most with the `roots`."""

    def correlations(values: Floats) -> Floats:
        values = values - values.mean(axis=0)
        return np.asarray(abs(np.einsum("ij,i", values, roots)) / (values.std(axis=0) + 1e-12))

    wide = X.astype(np.float64)
    strengths = np.maximum(correlations(wide), correlations(np.abs(wide)))
    return np.sort(np.argsort(-strengths, kind="stable")[:_MOST_COLUMNS])


def _inputs(X: Singles, columns: Indices, estimates: Floats, grain: float) -> Singles:
    return np.hstack([X[:, columns], (grain * np.round(estimates / grain)).astype(np.float32)])


def _squared(roots: Floats, noise: Ensemble) -> Floats:
    return np.asarray(np.maximum(roots[:, 0], _LEAST_ROOT * (noise.means[0] or 1.0)) ** 2)
