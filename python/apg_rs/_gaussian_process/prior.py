"""Learning the warps, the amplitude and the noise, by descent on the marginal likelihood.

Each step takes a few neighbourhoods of rows, as in Chen and others, "Stochastic gradient descent in
correlated settings", NeurIPS 2020. So its cost does not grow with the rows.
`src/gaussian_process/descent.rs` takes the steps.
"""

import math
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
    index_in_feature = np.arange(len(bins.widths)) - bins.starts[bins.features]
    stretch_of = np.cumsum(index_in_feature % Options.BINS_PER_STRETCH == 0) - 1
    first = _first_parameters(bins, effects, stretch_of[-1] + 1, has_classes=bool(rows.classes))
    start, precisions = flatten(first), for_each_parameter(_PRECISIONS, first)
    *_, common, columns, stretches, singles = unflatten(np.arange(len(start)), first)
    terms = np.column_stack(
        [common.repeat(len(singles)), columns[bins.owners], stretches[stretch_of], singles]
    )
    pool, values = _Pool.of(rows, among, bins, effects, terms, rng), start.copy()
    adam = _core.Adam(
        job, [Options.LEARNING_RATE] * len(values), descent.steps, Options.ADAM_DECAYS
    )
    job = job.without_deadline()
    while not adam.is_over():
        steps = min(Options.STEPS_PER_SEARCH, adam.steps_left)
        batches, targets = pool.batches(values, (steps, descent.blocks), rng, job)
        pool.core.descend(
            job,
            adam,
            values,
            batches,
            targets,
            means=start,
            precisions=precisions * batches[0].size / pool.total_rows,
            max_amplitude=Options.MAX_AMPLITUDE,
            min_noise=max(descent.min_noise, Options.MIN_NOISE),
        )
    found = unflatten(np.exp(values), first)
    amplitude, *variances = found.amplitudes.tolist()
    effects = [
        replace(effect, variance=value) for effect, value in zip(effects, variances, strict=True)
    ]
    warp = bins.warp(bins.widths * np.exp(values[terms].sum(axis=1)))
    status = Status.OUT_OF_TIME if adam.steps_left else Status.CONVERGED
    return Prior(warp, amplitude, found.noise.item(), effects), status


def _first_parameters(
    bins: Bins, effects: list[Effect], stretches: int, *, has_classes: bool
) -> PriorParameters:
    amplitude = Options.FIRST_LOGISTIC_AMPLITUDE if has_classes else Options.FIRST_AMPLITUDE
    columns = int(bins.owners.max()) + 1
    amplitudes = np.log([amplitude, *(effect.variance for effect in effects)])
    shared = np.log([[Options.FIRST_NOISE], [Options.FIRST_WIDTH / columns]])
    sizes = columns, stretches, len(bins.widths)
    return PriorParameters(amplitudes, *shared, *map(np.zeros, sizes))


class _OutputSample(NamedTuple):
    """What one output learns from: some of a pool's rows, and the targets of all."""

    rows: Indices
    targets: Singles


@dataclass(frozen=True, eq=False)
class _Pool:
    """Training rows, by where in the bins they lie."""

    core: _core.PriorPool
    #: For each column that has an effect, each row's rank in it.
    ranks: list[Indices]
    samples: list[_OutputSample]
    #: The training rows that the samples' rows stand for, together.
    total_rows: float

    @classmethod
    def of(
        cls,
        rows: TrainingSet,
        among: Indices,
        bins: Bins,
        effects: list[Effect],
        terms: Indices,
        rng: np.random.Generator,
    ) -> Self:
        """`terms` has for each part of the `bins` the parameters that scale its width."""
        count, most = len(among), Options.MAX_POOL_VALUES // len(bins.starts)
        among, columns = rng.permutation(among), sorted({effect.column for effect in effects})
        if count > (most := min(Options.MAX_POOL_ROWS, most)) and columns:
            # Whole runs are drawn, or no two rows of a small group would meet.
            runs = rows.X[among, columns[0]].argsort(kind="stable").argsort() // Options.RUN_ROWS
            among = among[rng.permutation(count)[runs].argsort(kind="stable")]
        among = among[:most]
        X, task = rows.X[among], rows.task.take(among)
        bin_of = np.empty((len(X), len(bins.numbers)), np.uint32)
        fractions = np.empty(bin_of.shape, np.float32)
        for i, (column, knots, start) in enumerate(
            zip(bins.numbers, bins.knots, bins.starts, strict=False)
        ):
            positions = np.interp(X[:, column], knots, np.arange(len(knots)))
            whole = np.minimum(positions.astype(np.intp), len(knots) - 2)
            bin_of[:, i], fractions[:, i] = start + whole, positions - whole
        if task.labels is None:
            samples = [_OutputSample(np.arange(len(X)), np.asarray(task.targets, np.float32))]
        else:
            samples = [
                _case_control(task.labels == code) for code in modelled_classes(task.classes)
            ]
        weights = rows.weights[among].clip(1 / Options.MAX_WEIGHT, Options.MAX_WEIGHT)
        coordinates = np.column_stack(
            [fractions, X[:, bins.categories], *(effect.positions(X) for effect in effects)]
        )
        core = _core.PriorPool(
            bin_of,
            np.ascontiguousarray(coordinates, np.float32),
            weights.astype(np.float32),
            effects=len(effects),
            has_classes=bool(task.classes),
            widths=bins.widths,
            features=bins.features.astype(np.uint32),
            terms=terms.astype(np.uint32),
        )
        ranks = [X[:, column].argsort(kind="stable").argsort() for column in columns]
        return cls(
            core, ranks, samples, count / len(X) * sum(len(sample.rows) for sample in samples)
        )

    def batches(
        self, values: Floats, shape: tuple[int, int], rng: np.random.Generator, job: _core.Job
    ) -> tuple[Indices, Singles]:
        """Rows and their targets. The `shape` is the steps, and the neighbourhoods in each."""
        size = min(Options.NEIGHBOURHOOD_ROWS, len(self.samples[0].targets))
        sizes = np.array([len(sample.rows) for sample in self.samples])
        counts, found = rng.multinomial(math.prod(shape), sizes / sizes.sum()), []
        for sample, count in zip(self.samples, counts, strict=True):
            among = sample.rows.astype(np.uint32)
            nearest = self.core.nearest(job, values, rng.choice(among, count), among, size)
            for i, ranks in enumerate(self.ranks):
                some = slice(2 * i, None, 2 * len(self.ranks))
                nearest[some] = _in_runs(nearest[some], ranks[among])
            found.append((among[nearest], sample.targets[among[nearest]]))
        order = rng.permutation(counts.sum()).reshape(shape)
        rows, targets = (np.vstack(arrays)[order] for arrays in zip(*found, strict=True))
        return rows, targets


def _in_runs(neighbourhoods: Indices, ranks: Indices) -> Indices:
    """Each neighbourhood refilled with its first rows' runs: a few rows of adjacent `ranks`."""
    order, size = ranks.argsort(), neighbourhoods.shape[1]
    run_of, found = order.argsort() // Options.RUN_ROWS, np.empty_like(neighbourhoods)
    for out, runs in zip(found, run_of[neighbourhoods], strict=True):
        runs = runs[np.sort(np.unique(runs, return_index=True)[1])]
        indices = (runs[:, None] * Options.RUN_ROWS + np.arange(Options.RUN_ROWS)).ravel()
        out[:] = order[indices[indices < len(order)][:size]]
    return found


def modelled_classes(classes: int) -> range:
    """Each has an output, against the rest. Of two, the second is enough."""
    return range(1 if classes == 2 else 0, classes)


def _case_control(is_positive: Mask) -> _OutputSample:
    """All rows of the rarer side, and the first of the others.

    That changes only the intercept of a logistic model: Prentice and Pyke, Biometrika 66(3), 1979.
    """
    is_case = is_positive if is_positive.mean() < 0.5 else ~is_positive
    cases = int(is_case.sum())
    controls = max(Options.CONTROLS_PER_CASE * cases, Options.NEIGHBOURHOOD_ROWS - cases)
    rows = np.flatnonzero(is_case | (np.cumsum(~is_case) <= controls))
    return _OutputSample(rows, is_positive.astype(np.float32))
