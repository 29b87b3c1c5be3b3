"""Learning the metric and the ridge of a local ridge, by descent on its leave-one-out error.

Each step takes a few neighbourhoods of rows, which stand in for the granules to come. So its cost
does not grow with the rows, and what it learns suits their density. The descent is Adam
(Kingma and Ba, 2015), and `src/local/ridge/descent.rs` takes its steps.
"""

import math
from enum import Enum, auto
from typing import NamedTuple, Self

import numpy as np

from apg_rs import _core
from apg_rs._base.budget import CYCLES_PER_SECOND
from apg_rs._base.kernels import Exponential, Kernel
from apg_rs._base.resources import one_blas_thread
from apg_rs._base.status import Status
from apg_rs._base.task import Task
from apg_rs._base.types import Floats, Indices, Rows, Singles
from apg_rs._local_ridge.model import embedding
from apg_rs._local_ridge.options import Options
from apg_rs._numerics.adam import flatten, for_each_parameter, unflatten
from apg_rs._numerics.linear_map import LinearMap
from apg_rs._numerics.training_set import TrainingSet
from apg_rs._numerics.warp import Warp


class MetricTrainable(Enum):
    """What is learned besides the ridge. Each includes those before it."""

    WIDTH = auto()
    SCALES = auto()
    MIXING = auto()


class MetricStepBudget(NamedTuple):
    steps: int
    #: The most neighbourhoods in a step.
    blocks: int


class RidgeProblem(NamedTuple):
    """What the core solves: mapped rows, and the ridge over each one's weight."""

    kernel: Kernel
    rows: Singles
    task: Task
    noise: Singles


class Geometry(NamedTuple):
    """All that a local ridge has to tune."""

    kernel: Kernel
    linear_map: LinearMap
    ridge: float
    #: What the rows go through before the map.
    warp: Warp | None = None

    @classmethod
    def first(cls, X: Rows) -> Self:
        """For standardised rows. A column of two values counts as 0 and 1, however rare one is."""
        lows, highs, sample = X.min(axis=0), X.max(axis=0), _spread_sample(X)
        is_indicator = ((sample == lows) | (sample == highs)).all(axis=0) & (highs > lows)
        factors = 1 / np.where(is_indicator, highs - lows, 1.0).astype(np.float64)
        distance = math.sqrt(2 * (sample.var(axis=0, dtype=np.float64) * factors**2).sum()) or 1.0
        columns, ones = np.arange(len(factors)), np.ones(len(factors))
        linear_map = LinearMap(
            columns, 0 * ones, factors * Options.FIRST_DISTANCE / distance, None, ones
        )
        return cls(Exponential(1.0), linear_map, Options.FIRST_RIDGE)

    def restarted(self, kernel: Kernel, X: Rows) -> Self:
        """The same shape under another kernel, whose width and ridge have to be found anew."""
        distance = math.sqrt(2) * math.hypot(*self.spreads(X)) or 1.0
        scales = self.linear_map.scales * Options.RESTARTED_DISTANCE / distance
        linear_map = self.linear_map._replace(scales=scales)
        return self._replace(kernel=kernel, linear_map=linear_map, ridge=Options.FIRST_RIDGE)

    def warped(self, warp: Warp, X: Rows) -> Self:
        """An unmixed map of warped rows. It takes their relative widths, and keeps its spread."""
        columns, shifts, factors, _, scales = self.linear_map
        is_warped = np.isin(columns, warp.numbers)
        spreads = warp.apply(_spread_sample(X))[
            :, np.searchsorted(warp.numbers, columns[is_warped])
        ]
        spreads = spreads.std(axis=0, dtype=np.float64)
        factor = math.hypot(*self.spreads(X)[is_warped]) / (math.hypot(*spreads) or 1.0) or 1.0
        scale = np.exp(np.log(scales).mean())
        shifts, scales = np.where(is_warped, 0.0, shifts), np.where(is_warped, scale, scales)
        factors = np.where(is_warped, factor / scale, factors)
        return self._replace(
            linear_map=LinearMap(columns, shifts, factors, None, scales), warp=warp
        )

    def embed(self, X: Rows) -> Singles:
        return embedding(self.warp, self.linear_map).apply(np.asarray(X, np.float32))

    def spreads(self, X: Rows) -> Floats:
        """The standard deviation of each mapped column."""
        return np.asarray(self.embed(_spread_sample(X)).std(axis=0, dtype=np.float64))

    def problem(self, mapped: Singles, rows: TrainingSet) -> RidgeProblem:
        noise = np.clip(self.ridge / rows.weights, Options.MIN_RIDGE, 1 / Options.MIN_RIDGE**2)
        return RidgeProblem(self.kernel, mapped, rows.task, noise.astype(np.float32))


def _spread_sample(X: Rows) -> Singles:
    return np.asarray(X[:: math.ceil(len(X) / Options.SPREAD_ROWS)])


class MetricParameters(NamedTuple):
    """What the descent trains."""

    log_ridge: Floats
    #: A term in every column's `log_scales`.
    log_sharpness: Floats
    log_scales: Floats
    #: Empty if columns are not mixed.
    mixing: Floats

    @classmethod
    def of(cls, geometry: Geometry) -> Self:
        _, _, _, mixing, scales = geometry.linear_map
        mixing = np.empty(0) if mixing is None else mixing.copy()
        return cls(np.log([geometry.ridge]), np.zeros(1), np.log(scales), mixing)

    def applied(self, start: Geometry) -> Geometry:
        linear_map = start.linear_map._replace(
            mixing=self.mixing if self.mixing.size else None,
            scales=np.exp(self.log_scales + self.log_sharpness),
        )
        ridge = min(max(math.exp(self.log_ridge[0]), Options.MIN_RIDGE), Options.MAX_RIDGE)
        return start._replace(linear_map=linear_map, ridge=ridge)


#: Each parameter's largest step.
_RATES = {
    MetricTrainable.WIDTH: (0.3, 0.2, 0.0, 0.0),
    MetricTrainable.SCALES: (0.15, 0.075, 0.15, 0.0),
    MetricTrainable.MIXING: (0.15, 0.075, 0.15, 0.02),
}


def learn_geometry(
    rows: TrainingSet,
    among: Indices,
    start: Geometry,
    trainable: MetricTrainable,
    budget: MetricStepBudget,
    rng: np.random.Generator,
    job: _core.Job,
    clusters: Indices | None = None,
) -> tuple[Geometry, Status]:
    """Descend on the rows `among`. Near the job's deadline, the steps shrink sooner.

    Rows with the same number in `clusters` are left out together.
    """
    if trainable is MetricTrainable.MIXING and start.linear_map.mixing is None:
        start = start._replace(linear_map=_mixable(start.linear_map))
    values = flatten(parameters := MetricParameters.of(start))
    parameters = unflatten(values, parameters)
    rates = for_each_parameter(_RATES[trainable], parameters).tolist()
    adam = _core.Adam(job, rates, budget.steps, Options.ADAM_DECAYS)
    pooled, pool = _pool(rows, among, start, rng, CYCLES_PER_SECOND * job.remaining())
    labels = (pooled if clusters is None else clusters[pooled]).astype(np.uint32)
    size = len(pool) if len(pool) <= Options.ONE_NEIGHBOURHOOD_ROWS else Options.NEIGHBOURHOOD_ROWS
    blocks, job, loss = min(budget.blocks, math.ceil(len(pool) / size)), job.without_deadline(), 0.0
    problem = RidgeProblem(start.kernel, pool.X, pool.task, (1 / pool.weights).astype(np.float32))
    limits = {
        "ridges": (Options.MIN_RIDGE, Options.MAX_RIDGE),
        "precisions": (Options.SCALE_PRECISION / len(among), Options.MIXING_PRECISION / len(among)),
    }
    with one_blas_thread:
        while not adam.is_over():
            linear_map = parameters.applied(start).linear_map
            shape = min(Options.STEPS_PER_SEARCH, adam.steps_left), blocks, size
            batches = _neighbourhoods(pool, labels, linear_map, shape, rng, job).astype(np.uint32)
            loss = _core.descend_metric(job, adam, values, loss, problem, labels, batches, **limits)
    return parameters.applied(start), Status.OUT_OF_TIME if adam.steps_left else Status.CONVERGED


def _mixable(linear_map: LinearMap) -> LinearMap:
    """The same map, in which the columns are mixed after the scales that they have so far."""
    count = len(linear_map.columns)
    factors = linear_map.factors * linear_map.scales
    return linear_map._replace(factors=factors, mixing=np.eye(count), scales=np.ones(count))


def _pool(
    rows: TrainingSet, among: Indices, geometry: Geometry, rng: np.random.Generator, cycles: float
) -> tuple[Indices, TrainingSet]:
    """A sample of `among`: its indices, and its rows after the untrained steps of the map."""
    mapping = geometry.linear_map
    values = min(Options.MAX_POOL_VALUES, cycles / Options.CYCLES_PER_POOL_VALUE)
    count = max(Options.MIN_POOL_ROWS, int(values / len(mapping.columns)))
    if count < len(among):
        among = np.sort(rng.choice(among, count, replace=False))
    fixed = mapping._replace(mixing=None, scales=np.ones(len(mapping.columns)))
    return among, TrainingSet(
        geometry._replace(linear_map=fixed).embed(rows.X[among]),
        rows.task.take(among),
        rows.weights[among],
    )


def _mapped(X: Singles, linear_map: LinearMap) -> Singles:
    """The rows of a pool, after the trained steps of the map: mixing and scales."""
    if linear_map.mixing is None:
        return X * linear_map.scales.astype(np.float32)
    return X @ (linear_map.mixing.T * linear_map.scales).astype(np.float32)


def _neighbourhoods(
    pool: TrainingSet,
    clusters: Indices,
    linear_map: LinearMap,
    shape: tuple[int, int, int],
    rng: np.random.Generator,
    job: _core.Job,
) -> Indices:
    """For each of the next steps, the nearest rows of some random ones, a cluster at a time.

    The `shape` is the steps, the neighbourhoods in a step, and the rows in each.
    """
    steps, blocks, size = shape
    if size == len(pool):
        return np.tile(clusters.argsort(kind="stable"), (steps, 1, 1))
    mapped, weights = _mapped(pool.X, linear_map), pool.balanced_weights()
    centres = rng.choice(len(pool), steps * blocks, p=weights / weights.sum())
    has_large = np.bincount(clusters).max() > Options.MAX_CLUSTER_ROWS
    count = min(len(pool), size * (Options.SPARE_NEIGHBOURS if has_large else 1))
    found = _core.nearest_rows(job, mapped[centres], mapped, count)
    if has_large:
        turns = _earlier_equals(clusters[found]) // Options.MAX_CLUSTER_ROWS
        found = np.take_along_axis(found, turns.argsort(kind="stable")[:, :size], 1)
    found = np.take_along_axis(found, clusters[found].argsort(kind="stable"), 1)
    return found.reshape(shape)


def _earlier_equals(labels: Indices) -> Indices:
    """For each entry, how many before it in its row are equal to it."""
    order, indices = labels.argsort(kind="stable"), np.arange(labels.shape[1])
    is_first = np.diff(np.take_along_axis(labels, order, 1).astype(np.intp), prepend=-1) != 0
    counts = np.empty_like(order)
    np.put_along_axis(counts, order, indices - np.maximum.accumulate(is_first * indices, 1), 1)
    return counts
