"""Learning the warps, the amplitude and the noise, by descent on the marginal likelihood.

Each step takes a few neighbourhoods of rows, as in Chen and others, "Stochastic gradient descent in
correlated settings", NeurIPS 2020. So its cost does not grow with the rows.
`src/gaussian_process/likelihood.rs` has the gradient.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from apg_rs import _core
from apg_rs._base.record import Finite, Record, require
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Indices, Mask, Singles
from apg_rs._gaussian_process.bins import Bins
from apg_rs._gaussian_process.effects import Effect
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
    effects: list[Effect] = field(default_factory=list)

    def check(self) -> None:
        require(self.amplitude > 0 and self.noise > 0, "a variance is not above 0")


class PriorParameters(NamedTuple):
    """Logarithms. A bin's width is its first one times a factor from each of the last four."""

    #: The kernel's, and then each effect's variance.
    amplitudes: Floats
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


class PriorDescent(NamedTuple):
    steps: int
    #: The neighbourhoods in a step.
    blocks: int
    #: Over the largest amplitude.
    min_noise: float = 0.0


def learn_prior(
    rows: TrainingSet,
    among: Indices,
    bins: Bins,
    effects: list[Effect],
    descent: PriorDescent,
    rng: np.random.Generator,
    job: _core.Job,
) -> tuple[Prior, Status]:
    """Descend on the rows `among`. The `effects` have their first variances."""
    (steps, blocks, min_noise), pool = descent, _Pool.of(rows, among, bins, effects, rng)
    places = np.arange(len(bins.widths)) - bins.starts[bins.features]
    stretch_of = np.cumsum(places % Options.BINS_PER_STRETCH == 0) - 1
    first = _first_parameters(bins, effects, stretch_of[-1] + 1, has_classes=bool(rows.classes))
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
        gradient = flatten([*by_variances, by_logs.sum(), *by_groups, by_logs])
        adam.step(values, gradient + precisions * (values - start), min(1.0, 2 * (1 - done)), 1e-8)
        parameters.amplitudes.clip(max=math.log(Options.MAX_AMPLITUDE), out=parameters.amplitudes)
        least = parameters.amplitudes.max() + math.log(max(min_noise, Options.MIN_NOISE))
        parameters.noise[0] = max(parameters.noise[0], least)
    (amplitude, *variances), noise = (
        np.exp(parameters.amplitudes).tolist(),
        math.exp(parameters.noise[0]),
    )
    effects = [
        replace(each, variance=found) for each, found in zip(effects, variances, strict=True)
    ]
    return Prior(bins.warp(current_widths()), amplitude, noise, effects), status


def _first_parameters(
    bins: Bins, effects: list[Effect], stretches: int, *, has_classes: bool
) -> PriorParameters:
    amplitude = Options.FIRST_LOGISTIC_AMPLITUDE if has_classes else Options.FIRST_AMPLITUDE
    columns = int(bins.owners.max()) + 1
    amplitudes = np.log([amplitude, *(effect.variance for effect in effects)])
    shared = np.log([[Options.FIRST_NOISE], [Options.FIRST_WIDTH / columns]])
    sizes = columns, stretches, len(bins.widths)
    return PriorParameters(amplitudes, *shared, *map(np.zeros, sizes))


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
    #: For each effect, each row's position, as a column.
    positions: list[Singles]
    #: For each column that has an effect, each row's rank in it.
    ranks: list[Indices]
    weights: Singles
    studies: list[_Study]
    has_classes: bool
    #: The rows that each row of a study stands for.
    scale: float

    @classmethod
    def of(
        cls,
        rows: TrainingSet,
        among: Indices,
        bins: Bins,
        effects: list[Effect],
        rng: np.random.Generator,
    ) -> Self:
        count, most = len(among), Options.MAX_POOL_VALUES // len(bins.starts)
        among, columns = rng.permutation(among), sorted({effect.column for effect in effects})
        if count > (most := min(Options.MAX_POOL_ROWS, most)) and columns:
            # Whole runs are drawn, or no two rows of a small group would meet.
            runs = rows.X[among, columns[0]].argsort(kind="stable").argsort() // Options.RUN_ROWS
            among = among[rng.permutation(count)[runs].argsort(kind="stable")]
        among = among[:most]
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
            [effect.positions(X).astype(np.float32)[:, None] for effect in effects],
            [X[:, column].argsort(kind="stable").argsort() for column in columns],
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
            nearest: Indices = kernel.nearest(job, centres, warped, size).astype(np.intp)
            for i, ranks in enumerate(self.ranks):
                some = slice(2 * i, None, 2 * len(self.ranks))
                nearest[some] = _in_runs(nearest[some], ranks[study.rows])
            nearest = study.rows[nearest]
            found.append((nearest, study.targets[nearest]))
        order = rng.permutation(counts.sum()).reshape(-1, blocks)
        rows, targets = (np.vstack(arrays)[order] for arrays in zip(*found, strict=True))
        return map(_Batch, rows, targets)

    def gradient(
        self, batch: _Batch, widths: Floats, parameters: PriorParameters, job: _core.Job
    ) -> tuple[Floats, Floats, float]:
        """An estimate for all training rows: by the widths, the log amplitudes, the log noise."""
        rows, numbers = batch.rows.ravel(), self.bin_of.shape[1]
        kernel, warped = self._warped(rows, widths)
        by_rows, by_amplitudes, by_noise = kernel.likelihood_gradient(
            job,
            warped,
            [positions[rows] for positions in self.positions],
            batch.targets.ravel(),
            self.weights[rows],
            amplitudes=np.exp(parameters.amplitudes).tolist(),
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
        return scale * by_widths, scale * np.array(by_amplitudes), scale * by_noise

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


def _in_runs(neighbourhoods: Indices, ranks: Indices) -> Indices:
    """As many rows again, made of the first rows' runs. A run is a few rows of adjacent `ranks`."""
    order, size = ranks.argsort(), neighbourhoods.shape[1]
    run_of, found = order.argsort() // Options.RUN_ROWS, np.empty_like(neighbourhoods)
    for out, runs in zip(found, run_of[neighbourhoods], strict=True):
        runs = runs[np.sort(np.unique(runs, return_index=True)[1])]
        places = (runs[:, None] * Options.RUN_ROWS + np.arange(Options.RUN_ROWS)).ravel()
        out[:] = order[places[places < len(order)][:size]]
    return found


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
