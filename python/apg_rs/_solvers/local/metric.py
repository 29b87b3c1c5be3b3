"""Learning the metric and the ridge of a local ridge, by descent on its leave-one-out error.

Each step takes a few neighbourhoods of rows, which stand in for the granules to come. So its cost
does not grow with the rows, and what it learns suits their density. The descent is Adam
(Kingma and Ba, 2015), and `src/ridge/gradient.rs` has the gradient.
"""

import math
from enum import Enum, auto
from typing import NamedTuple, Self

import numpy as np

from apg_rs import _core
from apg_rs._base.budget import TimeBudget
from apg_rs._base.kernels import Exponential, Kernel
from apg_rs._base.learned_model import LinearMap
from apg_rs._base.metric import Metric
from apg_rs._base.resources import one_blas_thread
from apg_rs._base.status import Status
from apg_rs._base.task import Task
from apg_rs._base.types import Floats, Indices, Rows, Singles
from apg_rs._solvers.rows import InMemory
from apg_rs._solvers.search import Search

#: Two typical rows start so far apart, and the ridge starts here.
_FIRST_DISTANCE, _FIRST_RIDGE = 0.3, 0.05
#: Under another kernel they start again so far apart.
_RESTARTED_DISTANCE = 1.0
#: With less, float32 could not factor a granule's matrix. With more, the model is a constant.
_LEAST_RIDGE, _MOST_RIDGE = 1e-4, 1e3
#: The rows that tell the columns' spreads.
_SPREAD_ROWS = 4096
#: The rows in a neighbourhood. Up to the second number, all rows are one.
_BLOCK, _ONE_BLOCK = 128, 192
#: Neighbourhoods are found again under the new metric after so many steps.
_STEPS_PER_SEARCH = 30
#: They are searched among at most so many values, or so many for each second, but so many rows.
_POOL_VALUES, _POOL_VALUES_PER_SECOND, _LEAST_POOL = 1 << 22, 1e7, 2048
#: How much of the gradient's running mean, and of its square's, each step keeps.
_DECAYS = 0.8, 0.97


class MetricFreedom(Enum):
    """What is learned besides the ridge. Each includes those before it."""

    WIDTH = auto()
    SCALES = auto()
    MIXING = auto()


class Effort(NamedTuple):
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

    @classmethod
    def first(cls, X: Rows) -> Self:
        """For standardised rows. A column of two values counts as 0 and 1, however rare one is."""
        lows, highs, sample = X.min(axis=0), X.max(axis=0), _spread_sample(X)
        is_indicator = ((sample == lows) | (sample == highs)).all(axis=0) & (highs > lows)
        factors = 1 / np.where(is_indicator, highs - lows, 1.0).astype(np.float64)
        distance = math.sqrt(2 * (sample.var(axis=0) * factors**2).sum()) or 1.0
        columns, ones = np.arange(len(factors)), np.ones(len(factors))
        linear_map = LinearMap(columns, 0 * ones, factors * _FIRST_DISTANCE / distance, None, ones)
        return cls(Exponential(1.0), linear_map, _FIRST_RIDGE)

    def restarted(self, kernel: Kernel, X: Rows) -> Self:
        """The same shape under another kernel, whose width and ridge have to be found anew."""
        distance = math.sqrt(2) * math.hypot(*self.spreads(X)) or 1.0
        scales = self.linear_map.scales * _RESTARTED_DISTANCE / distance
        return type(self)(kernel, self.linear_map._replace(scales=scales), _FIRST_RIDGE)

    def spreads(self, X: Rows) -> Floats:
        """The standard deviation of each mapped column."""
        return np.asarray(self.linear_map.apply(_spread_sample(X)).std(axis=0))

    def problem(self, mapped: Singles, rows: InMemory) -> RidgeProblem:
        noise = np.clip(self.ridge / rows.bounds, _LEAST_RIDGE, 1 / _LEAST_RIDGE**2)
        return RidgeProblem(self.kernel, mapped, rows.task, noise.astype(np.float32))


def _spread_sample(X: Rows) -> Floats:
    return np.asarray(X[:: math.ceil(len(X) / _SPREAD_ROWS)], np.float64)


class _Parameters(NamedTuple):
    """What moves. Or a value for each of those."""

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
        ridge = min(max(math.exp(self.log_ridge[0]), _LEAST_RIDGE), _MOST_RIDGE)
        return Geometry(start.kernel, linear_map, ridge)


#: Each parameter's largest step.
_RATES = {
    MetricFreedom.WIDTH: (0.3, 0.2, 0.0, 0.0),
    MetricFreedom.SCALES: (0.15, 0.075, 0.15, 0.0),
    MetricFreedom.MIXING: (0.15, 0.075, 0.15, 0.02),
}
#: The precisions of normal priors: on the scales' logarithms about their mean, and on the mixing
#: about the identity.
_SCALE_PRECISION, _MIXING_PRECISION = 2.0, 100.0


def learn(
    rows: InMemory,
    among: Indices,
    start: Geometry,
    freedom: MetricFreedom,
    effort: Effort,
    rng: np.random.Generator,
    time: TimeBudget,
) -> tuple[Geometry, Status]:
    """Descend on the rows `among`. Where `time` is short, the steps shrink sooner."""
    if freedom is MetricFreedom.MIXING and start.linear_map.mixing is None:
        start = start._replace(linear_map=_mixable(start.linear_map))
    pool = _pool(rows, among, start.linear_map, rng, time)
    values, job, status = _Parameters.of(start), time.untimed(), Status.CONVERGED
    means, squares = ([np.zeros_like(each) for each in values] for _ in range(2))
    size = len(pool) if len(pool) <= _ONE_BLOCK else _BLOCK
    blocks, typical_loss = min(effort.blocks, math.ceil(len(pool) / size)), 0.0
    with one_blas_thread:
        for step in range(effort.steps):
            # The first tenth of the time is a grace, so that a slow start changes nothing.
            by_time = 1.1 * time.elapsed() / max(time.seconds, 1e-9) - 0.1
            if (done := max(step / effort.steps, by_time)) >= 1:
                status = Status.OUT_OF_TIME
                break
            geometry = values.applied(start)
            if step % _STEPS_PER_SEARCH == 0:
                batches = _neighbourhoods(pool, geometry.linear_map, blocks, size, rng, job)
            loss, slopes = _gradient(
                pool.take(batches[step % _STEPS_PER_SEARCH]), geometry, size, job
            )
            # The likelihood of n errors is −n/2 · log(loss), which sets the priors' weight.
            typical_loss += (loss - typical_loss) / min(step + 1, 10)
            _add_priors(slopes, values, 2 * typical_loss / len(among))
            unbiased = math.sqrt(1 - _DECAYS[1] ** (step + 1)) / (1 - _DECAYS[0] ** (step + 1))
            pace = min(1.0, 2 * (1 - done)) * unbiased
            moved = zip(values, slopes, means, squares, _RATES[freedom], strict=True)
            for value, slope, mean, square, rate in moved:
                mean += (1 - _DECAYS[0]) * (slope - mean)
                square += (1 - _DECAYS[1]) * (slope * slope - square)
                value -= pace * rate * mean / (np.sqrt(square) + 1e-5 * typical_loss + 1e-30)
            values.log_ridge[0] = math.log(values.applied(start).ridge)
    return values.applied(start), status


def _mixable(linear_map: LinearMap) -> LinearMap:
    """The same map, in which the columns are mixed after the scales that they have so far."""
    count = len(linear_map.columns)
    factors = linear_map.factors * linear_map.scales
    return linear_map._replace(factors=factors, mixing=np.eye(count), scales=np.ones(count))


def _pool(
    rows: InMemory, among: Indices, mapping: LinearMap, rng: np.random.Generator, time: TimeBudget
) -> InMemory:
    """Some of the rows `among`, after the steps of `mapping` that stay."""
    values = min(_POOL_VALUES, _POOL_VALUES_PER_SECOND * time.seconds)
    count = max(_LEAST_POOL, int(values / len(mapping.columns)))
    if count < len(among):
        among = np.sort(rng.choice(among, count, replace=False))
    fixed = mapping._replace(mixing=None, scales=np.ones(len(mapping.columns)))
    return InMemory(fixed.single(rows.X[among]), rows.task.take(among), rows.bounds[among])


def _mapped(X: Singles, linear_map: LinearMap) -> Singles:
    """The rows of a pool, after the steps that move."""
    if linear_map.mixing is None:
        return X * linear_map.scales.astype(np.float32)
    return X @ (linear_map.mixing.T * linear_map.scales).astype(np.float32)


def _neighbourhoods(
    pool: InMemory,
    linear_map: LinearMap,
    blocks: int,
    size: int,
    rng: np.random.Generator,
    job: _core.Job,
) -> Indices:
    """For each of the next steps, the `size` nearest rows of each of `blocks` random ones."""
    if size == len(pool):
        return np.tile(np.arange(size), (_STEPS_PER_SEARCH, 1))
    mapped, odds = _mapped(pool.X, linear_map), pool.evened_bounds()
    centres = rng.choice(len(pool), _STEPS_PER_SEARCH * blocks, p=odds / odds.sum())
    search = Search.build(mapped, Metric("euclidean"), "brute", job)
    return search.nearest(mapped[centres], size, job)[1].reshape(_STEPS_PER_SEARCH, -1)


def _gradient(
    batch: InMemory, geometry: Geometry, size: int, job: _core.Job
) -> tuple[float, _Parameters]:
    mapped, weights = _mapped(batch.X, geometry.linear_map), batch.bounds.astype(np.float32)
    problem = geometry.problem(mapped, batch)
    loss, by_rows, by_ridge = _core.leave_one_out_gradient(job, problem, weights, size)
    by_scales = np.einsum("ij,ij->j", by_rows, mapped).astype(np.float64)
    by_mixing = np.empty(0)
    if geometry.linear_map.mixing is not None:
        by_mixing = (by_rows.T @ batch.X) * geometry.linear_map.scales[:, None]
    return loss, _Parameters(np.array([by_ridge]), by_scales.sum()[None], by_scales, by_mixing)


def _add_priors(slopes: _Parameters, values: _Parameters, weight: float) -> None:
    slopes.log_scales[:] += (
        weight * _SCALE_PRECISION * (values.log_scales - values.log_scales.mean())
    )
    if values.mixing.size:
        slopes.mixing[:] += (
            weight * _MIXING_PRECISION * (values.mixing - np.eye(len(values.mixing)))
        )
