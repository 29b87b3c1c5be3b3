"""Learning the warps, the amplitude and the noise, by descent on the marginal likelihood.

Each step takes a few neighbourhoods of rows, as in Chen and others, "Stochastic gradient descent in
correlated settings", NeurIPS 2020. So its cost does not grow with the rows.
`src/gaussian_process/likelihood.rs` has the gradient.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from apg_rs import _core
from apg_rs._base.record import Finite, Record, require
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Indices, Mask, Singles
from apg_rs._gaussian_process.bins import Bins
from apg_rs._gaussian_process.options import Options
from apg_rs._numerics.adam import flatten, for_each_parameter, unflatten
from apg_rs._numerics.training_set import TrainingSet
from apg_rs._numerics.warp import Warp


@dataclass(eq=False)
class Prior(Record):
    """Targets, or log odds, have the covariance `amplitude` · exp(−the warped distance)."""

    warp: Warp
    amplitude: Finite
    #: The variance of a target about that function. It is not used for classes.
    noise: Finite

    def check(self) -> None:
        require(self.amplitude > 0 and self.noise > 0, "a variance is not above 0")


class PriorParameters(NamedTuple):
    """Logarithms. A bin's width is its first one times a factor from each of the last four."""

    amplitude: Floats
    noise: Floats
    common: Floats
    columns: Floats
    #: A stretch is a few adjacent bins.
    stretches: Floats
    bins: Floats


_PRECISIONS = (
    Options.AMPLITUDE_PRECISION,
    Options.NOISE_PRECISION,
    Options.COMMON_PRECISION,
    Options.COLUMN_PRECISION,
    Options.STRETCH_PRECISION,
    Options.BIN_PRECISION,
)


def learn_prior(
    rows: TrainingSet,
    among: Indices,
    bins: Bins,
    budget: tuple[int, int],
    rng: np.random.Generator,
    job: _core.Job,
) -> tuple[Prior, Status]:
    """Descend on the rows `among`. The `budget` is the steps, and the neighbourhoods in each."""
    (steps, blocks), pool = budget, _Pool.of(rows, among, bins, rng)
    places = np.arange(len(bins.widths)) - bins.starts[bins.features]
    stretch_of = np.cumsum(places % Options.BINS_PER_STRETCH == 0) - 1
    first = _first_parameters(bins, stretch_of[-1] + 1, has_classes=bool(rows.classes))
    start = flatten(first)
    parameters = unflatten(values := start.copy(), first)
    precisions = for_each_parameter(_PRECISIONS, first)
    adam = _core.Adam(job, [Options.LEARNING_RATE] * len(values), steps, Options.ADAM_DECAYS)
    job, status = job.without_deadline(), Status.CONVERGED

    def current_widths() -> Floats:
        *_, common, columns, stretches, singles = parameters
        logs = common + columns[bins.owners] + stretches[stretch_of] + singles
        return np.asarray(bins.widths * np.exp(logs))

    for step in range(steps):
        if (done := adam.progress()) >= 1:
            status = Status.OUT_OF_TIME
            break
        widths = current_widths()
        if step % Options.STEPS_PER_SEARCH == 0:
            batches = pool.batches(widths, blocks, rng, job)
        by_widths, *by_variances = pool.gradient(next(batches), widths, parameters, job)
        by_logs = by_widths * widths
        by_groups = np.bincount(bins.owners, by_logs), np.bincount(stretch_of, by_logs)
        gradient = flatten([by_variances, by_logs.sum(), *by_groups, by_logs])
        adam.step(values, gradient + precisions * (values - start), min(1.0, 2 * (1 - done)), 1e-8)
        parameters.amplitude[0] = min(parameters.amplitude[0], math.log(Options.MAX_AMPLITUDE))
        least = parameters.amplitude[0] + math.log(Options.MIN_NOISE)
        parameters.noise[0] = max(parameters.noise[0], least)
    amplitude, noise = math.exp(parameters.amplitude[0]), math.exp(parameters.noise[0])
    return Prior(bins.warp(current_widths()), amplitude, noise), status


def _first_parameters(bins: Bins, stretches: int, *, has_classes: bool) -> PriorParameters:
    amplitude = Options.FIRST_LOGISTIC_AMPLITUDE if has_classes else Options.FIRST_AMPLITUDE
    columns = int(bins.owners.max()) + 1
    shared = np.log([[amplitude], [Options.FIRST_NOISE], [Options.FIRST_WIDTH / columns]])
    sizes = columns, stretches, len(bins.widths)
    return PriorParameters(*shared, *map(np.zeros, sizes))


class _Batch(NamedTuple):
    """A row for each neighbourhood."""

    rows: Indices
    targets: Singles


class _Study(NamedTuple):
    """What one output learns from: some of a pool's rows, and the targets of all."""

    rows: Indices
    targets: Singles


@dataclass(frozen=True, eq=False)
class _Pool:
    """Training rows, by where in the bins they lie."""

    bins: Bins
    #: For each row and number, its bin and how far along that it is.
    bin_of: Indices
    fractions: Singles
    codes: Singles
    weights: Singles
    studies: list[_Study]
    has_classes: bool
    #: The rows that each row of a study stands for.
    scale: float

    @classmethod
    def of(cls, rows: TrainingSet, among: Indices, bins: Bins, rng: np.random.Generator) -> Self:
        count, most = len(among), Options.MAX_POOL_VALUES // len(bins.starts)
        among = rng.permutation(among)[: min(Options.MAX_POOL_ROWS, most)]
        X, task = rows.X[among], rows.task.take(among)
        bin_of = np.empty((len(X), len(bins.numbers)), np.intp)
        fractions = np.empty(bin_of.shape, np.float32)
        for i, (column, knots, start) in enumerate(
            zip(bins.numbers, bins.knots, bins.starts, strict=False)
        ):
            positions = np.interp(X[:, column], knots, np.arange(len(knots)))
            whole = np.minimum(positions.astype(np.intp), len(knots) - 2)
            bin_of[:, i], fractions[:, i] = start + whole, positions - whole
        if task.labels is None:
            studies = [_Study(np.arange(len(X)), np.asarray(task.targets, np.float32))]
        else:
            studies = [
                _case_control(task.labels == code) for code in modelled_classes(task.classes)
            ]
        weights = rows.weights[among].clip(1 / Options.MAX_WEIGHT, Options.MAX_WEIGHT)
        return cls(
            bins,
            bin_of,
            fractions,
            X[:, bins.categories],
            weights.astype(np.float32),
            studies,
            bool(task.classes),
            count / len(among),
        )

    def batches(
        self, widths: Floats, blocks: int, rng: np.random.Generator, job: _core.Job
    ) -> Iterator[_Batch]:
        """For each of the next steps, the nearest rows of each of `blocks` random ones."""
        size = min(Options.NEIGHBOURHOOD_ROWS, len(self.weights))
        sizes = np.array([len(study.rows) for study in self.studies])
        counts = rng.multinomial(Options.STEPS_PER_SEARCH * blocks, sizes / sizes.sum())
        found = []
        for study, count in zip(self.studies, counts, strict=True):
            kernel, warped = self._warped(study.rows, widths)
            centres = warped[rng.integers(len(warped), size=count)]
            nearest = study.rows[kernel.nearest(job, centres, warped, size)]
            found.append((nearest, study.targets[nearest]))
        order = rng.permutation(counts.sum()).reshape(-1, blocks)
        rows, targets = (np.vstack(arrays)[order] for arrays in zip(*found, strict=True))
        return map(_Batch, rows, targets)

    def gradient(
        self, batch: _Batch, widths: Floats, parameters: PriorParameters, job: _core.Job
    ) -> tuple[Floats, float, float]:
        """An estimate for all training rows: by the widths, the log amplitude and the log noise."""
        rows, numbers = batch.rows.ravel(), self.bin_of.shape[1]
        kernel, warped = self._warped(rows, widths)
        by_rows, by_amplitude, by_noise = kernel.likelihood_gradient(
            job,
            warped,
            batch.targets.ravel(),
            self.weights[rows],
            amplitude=math.exp(parameters.amplitude[0]),
            noise=None if self.has_classes else math.exp(parameters.noise[0]),
            size=batch.rows.shape[1],
        )
        by_numbers, bin_of = by_rows[:, :numbers], self.bin_of[rows].ravel()
        whole, partly = (
            np.bincount(bin_of, values.ravel(), len(widths)).astype(np.float64)
            for values in (by_numbers, by_numbers * self.fractions[rows])
        )
        # A wider bin moves the rows of all later bins. A number's gradients sum to 0 over its rows,
        # so that is the same as moving those up to it the other way.
        by_widths = partly - self._running_sums(whole)
        by_widths[len(widths) - self.codes.shape[1] :] = by_rows[:, numbers:].sum(axis=0)
        scale = self.scale * sum(len(study.rows) for study in self.studies) / len(rows)
        return scale * by_widths, scale * by_amplitude, scale * by_noise

    def _warped(self, rows: Indices, widths: Floats) -> tuple[_core.WarpedKernel, Singles]:
        lows, singles = (
            (self._running_sums(widths) - widths).astype(np.float32),
            widths.astype(np.float32),
        )
        bin_of = self.bin_of[rows]
        numbers = lows[bin_of] + self.fractions[rows] * singles[bin_of]
        kernel = _core.WarpedKernel(widths[len(widths) - self.codes.shape[1] :].tolist())
        return kernel, np.ascontiguousarray(np.hstack([numbers, self.codes[rows]]))

    def _running_sums(self, values: Floats) -> Floats:
        """Of a value for each bin, starting anew with each feature."""
        sums = values.cumsum(dtype=np.float64)
        return np.asarray(sums - (sums - values)[self.bins.starts][self.bins.features])


def modelled_classes(classes: int) -> range:
    """Each has an output, against the rest. Of two, the second is enough."""
    return range(classes == 2, classes)


def _case_control(is_positive: Mask) -> _Study:
    """All rows of the rarer side, and the first of the others.

    That changes only the intercept of a logistic model: Prentice and Pyke, Biometrika 66(3), 1979.
    """
    is_case = is_positive if is_positive.mean() < 0.5 else ~is_positive
    cases = int(is_case.sum())
    controls = max(Options.CONTROLS_PER_CASE * cases, Options.NEIGHBOURHOOD_ROWS - cases)
    rows = np.flatnonzero(is_case | (np.cumsum(~is_case) <= controls))
    return _Study(rows, is_positive.astype(np.float32))
