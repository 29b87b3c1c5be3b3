"""Steps on granules: make them, measure them, and split those that need it most.

They follow Cheng and Wang, "Granular SVM algorithm based on affinity propagation", Journal of
Frontiers of Computer Science and Technology 14(7), 2020. The formulas are our own.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import row_norms

from apg_rs import _core
from apg_rs._base.inputs import to_core
from apg_rs._base.kernels import GranularKernel
from apg_rs._base.metric import Metric
from apg_rs._base.outputs import Model
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._solvers.goals import Goal
from apg_rs._solvers.rows import Granules, InMemory
from apg_rs._solvers.search import Search

#: A row strays if it is this many times as far from its centre as the median row.
_STRAY = 4.0
#: The squared distance in feature space from which two rows are all but unrelated. It is at most 2.
_UNRELATED = 1.95
#: A granule is split into at most this many parts in one round.
_MAX_SPLIT_FACTOR = 16
#: Even rows far from the boundary need a few centres, to hold the model on their side. They
#: count with this share of the mean nearness.
_LEAST_NEARNESS = 0.05
#: What a granule near the boundary needs on top of its mixing degree.
_NEED_WHEN_PURE = 0.25


class Measures(NamedTuple):
    """One number for each granule."""

    #: The weight of the members that are near the boundary, or on its wrong side.
    boundary_weight: Floats
    #: Their root-mean-square distance from the centre, in the kernel's feature space.
    radius: Floats
    #: 0 for a pure granule, and 1 for an evenly mixed one.
    mixing_degree: Floats
    #: How many members there are to split.
    members: Floats


class Measured(NamedTuple):
    """Granules, with their rows and centres in the space where the kernel measures distances."""

    rows: InMemory
    centres: Rows
    granules: Granules
    #: Each row's weight in the k-means that splits them.
    weights: Floats
    measures: Measures


def find_exemplars(X: Rows, count: int, seed: int, job: _core.Job) -> Indices:
    """The rows of about `count` exemplars and no more, ascending.

    This is affinity propagation (Frey and Dueck, Science 315, 2007) on a small graph, without the
    local search: the first granules need to be quick rather than the best.
    """
    exemplars, membership, *_ = _core.affinity_propagation(
        job,
        to_core(X),
        Metric("euclidean"),
        np.ones(X.shape[0]),
        count,
        neighbors=16,
        damping=0.6,
        max_sweeps=40,
        stable_sweeps=5,
        polish="never",
        seed=seed,
    )
    largest = np.argsort(-np.bincount(membership), kind="stable")[:count]
    return np.sort(exemplars[largest])


def granulate(rows: InMemory, count: int, seed: int, job: _core.Job) -> Rows:
    """At most `count` exemplars, by affinity propagation over all classes together."""
    chosen = find_exemplars(rows.X, count, seed, job)
    if 4 * len(chosen) < count < len(rows) / 4:
        # Beside a few rows that lie far out together, all others look like one cluster.
        chosen = np.union1d(chosen, np.arange(count - len(chosen)))
    return rows.X[chosen].astype(np.float64)


def expected_radius(rows: InMemory, count: int, kernel: GranularKernel, job: _core.Job) -> float:
    """How wide `count` granules of shuffled `rows` would be, in the kernel's feature space.

    It depends on no model, so it is the same wherever the centres have moved. Two rows of a granule
    are twice the squared distance apart that each is from its centre.
    """
    count = min(count, len(rows) // 2)
    others = rows.take(slice(count, None))
    squared = others.assign(rows.X[:count].astype(np.float64), job).squared_distances / 2
    return float(
        np.sqrt(np.average(kernel.in_feature_space(squared), weights=others.capped_bounds))
    )


def without_isolated(rows: InMemory, kernel: GranularKernel, job: _core.Job) -> InMemory:
    """The rows that are worth a centre."""
    # The row of median length is an ordinary one, however far out some others are.
    ordinary = np.argsort(row_norms(rows.X, squared=True), kind="stable")[[len(rows) // 2]]
    squared = rows.assign(rows.X[ordinary].astype(np.float64), job).squared_distances
    return rows.take(np.flatnonzero(~_isolated(rows, squared, kernel, job)))


def _isolated(
    rows: InMemory, squared: Floats, kernel: GranularKernel, job: _core.Job
) -> NDArray[np.bool_]:
    """Which rows are unusually far from their centres, and beyond the kernel's reach of each other.

    Such a row could only be served by a centre of its own, yet clustering would seek it out first.
    """
    is_isolated = np.zeros(len(rows), bool)
    typical = np.median(squared[squared > 0]) if squared.any() else 0.0
    strays = np.flatnonzero(squared > _STRAY**2 * typical)
    if kernel.is_bounded and len(strays):
        X, nearest = rows.X[strays], squared[strays]
        if len(strays) > 1:
            distances = Search.build(X, Metric("euclidean"), "auto", job).nearest(X, 2, job)[0]
            nearest = np.minimum(nearest, np.square(distances[:, 1]))
        is_far = kernel.in_feature_space(nearest) > _UNRELATED
        is_isolated[strays] = is_far & (nearest > typical)
    return is_isolated


def measure(
    goal: Goal, kernel: GranularKernel, model: Model, rows: InMemory, job: _core.Job
) -> Measured:
    """Put the rows into the granules of the model's centres, and measure those."""
    values, centres = rows.evaluate(model, job), model.embed(model.vectors)
    rows = replace(rows, X=model.embed(rows.X))
    granules = rows.assign(centres, job)
    nearness, weights = goal.nearness(rows, values), rows.evened_bounds()
    weights *= nearness + _LEAST_NEARNESS * np.average(nearness, weights=weights) + 1e-20
    weights[_isolated(rows, granules.squared_distances, kernel, job)] = 0.0
    squared = kernel.in_feature_space(granules.squared_distances)
    weight = granules.total(weights)
    radius = np.sqrt(granules.total(weights * squared) / np.maximum(weight, 1e-300))
    members = granules.total(np.sign(weights))
    measures = Measures(weight, radius, goal.mixing_degree(rows, values, granules), members)
    return Measured(rows, centres, granules, weights, measures)


def split_factors(measures: Measures, growth: int) -> Indices:
    """Into how many parts to split each granule, or 0, so that there are `growth` more in all.

    A granule's need grows with its weight near the boundary, its radius and its mixing degree.
    Each new centre goes to the granule with the most need for each part that it already has.
    """
    need = measures.boundary_weight * measures.radius * (_NEED_WHEN_PURE + measures.mixing_degree)
    parts = np.arange(1, _MAX_SPLIT_FACTOR)
    claims = np.where(parts < measures.members[:, None], need[:, None] / parts, 0.0).ravel()
    granted = np.argsort(-claims, kind="stable")[: min(growth, np.count_nonzero(claims))]
    extra = np.bincount(granted // len(parts), minlength=len(need))
    return np.where(extra > 0, extra + 1, 0)


def split(measured: Measured, size: int, seed: int, job: _core.Job) -> tuple[Rows, Indices]:
    """New centres by k-means, for up to `size` in all, and their parents.

    A parent may have moved to where it serves best, so it stays, in place of its nearest part.
    """
    rows, centres, granules, weights, measures = measured
    factors = split_factors(measures, size - granules.number)
    parts, parents = rows.split(granules, weights, factors, seed, job)
    if not len(parents):
        return parts, parents
    order = np.lexsort((row_norms(parts - centres[parents], squared=True), parents))
    new = order[1:][parents[order[1:]] == parents[order[:-1]]]
    return parts[new], parents[new]
