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
from apg_rs._base.kernels import GranularKernel
from apg_rs._base.metric import Metric
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._granular.goals import Goal
from apg_rs._granular.options import Options
from apg_rs._numerics.model import FittedModel
from apg_rs._numerics.neighbor_index import NeighborIndex
from apg_rs._numerics.training_set import Assignment, TrainingSet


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


class MeasuredGranules(NamedTuple):
    """Granules, with their rows and centres in the space where the kernel measures distances."""

    rows: TrainingSet
    centres: Rows
    granules: Assignment
    #: Each row's weight in the k-means that splits them.
    weights: Floats
    measures: Measures


def expected_radius(rows: TrainingSet, count: int, kernel: GranularKernel, job: _core.Job) -> float:
    """How wide `count` granules of shuffled `rows` would be, in the kernel's feature space.

    It depends on no model, so it is the same wherever the centres have moved. Two rows of a granule
    are twice the squared distance apart that each is from its centre.
    """
    count = min(count, len(rows) // 2)
    others = rows.take(slice(count, None))
    squared = others.assign(rows.X[:count].astype(np.float64), job).squared_distances / 2
    return float(
        np.sqrt(np.average(kernel.in_feature_space(squared), weights=others.capped_weights))
    )


def without_isolated(rows: TrainingSet, kernel: GranularKernel, job: _core.Job) -> TrainingSet:
    """The rows that are worth a centre."""
    # The row of median length is an ordinary one, however far out some others are.
    ordinary = np.argsort(row_norms(rows.X, squared=True), kind="stable")[[len(rows) // 2]]
    squared = rows.assign(rows.X[ordinary].astype(np.float64), job).squared_distances
    return rows.take(np.flatnonzero(~_isolated(rows, squared, kernel, job)))


def _isolated(
    rows: TrainingSet, squared: Floats, kernel: GranularKernel, job: _core.Job
) -> NDArray[np.bool_]:
    """Which rows are unusually far from their centres, and beyond the kernel's reach of each other.

    Such a row could only be served by a centre of its own, yet clustering would seek it out first.
    """
    is_isolated = np.zeros(len(rows), bool)
    typical = np.median(squared[squared > 0]) if squared.any() else 0.0
    strays = np.flatnonzero(squared > Options.STRAY_DISTANCE**2 * typical)
    if kernel.is_bounded and len(strays):
        X, nearest = rows.X[strays], squared[strays]
        if len(strays) > 1:
            distances = NeighborIndex.build(X, Metric("euclidean"), "auto", job).nearest(X, 2, job)[
                0
            ]
            nearest = np.minimum(nearest, np.square(distances[:, 1]))
        is_far = kernel.in_feature_space(nearest) > Options.UNRELATED_SQUARED_DISTANCE
        is_isolated[strays] = is_far & (nearest > typical)
    return is_isolated


def measure(
    goal: Goal, kernel: GranularKernel, model: FittedModel, rows: TrainingSet, job: _core.Job
) -> MeasuredGranules:
    """Put the rows into the granules of the model's centres, and measure those."""
    values, centres = rows.evaluate(model, job), model.embed(model.vectors)
    rows = replace(rows, X=model.embed(rows.X))
    granules = rows.assign(centres, job)
    nearness, weights = goal.nearness(rows, values), rows.balanced_weights()
    weights *= nearness + Options.MIN_NEARNESS_SHARE * np.average(nearness, weights=weights) + 1e-20
    weights[_isolated(rows, granules.squared_distances, kernel, job)] = 0.0
    squared = kernel.in_feature_space(granules.squared_distances)
    weight = granules.total(weights)
    radius = np.sqrt(granules.total(weights * squared) / np.maximum(weight, 1e-300))
    members = granules.total(np.sign(weights))
    measures = Measures(weight, radius, goal.mixing_degree(rows, values, granules), members)
    return MeasuredGranules(rows, centres, granules, weights, measures)


def split_factors(measures: Measures, growth: int) -> Indices:
    """Into how many parts to split each granule, or 0, so that there are `growth` more in all.

    A granule's need grows with its weight near the boundary, its radius and its mixing degree.
    Each new centre goes to the granule with the most need for each part that it already has.
    """
    need = (
        measures.boundary_weight
        * measures.radius
        * (Options.NEED_WHEN_PURE + measures.mixing_degree)
    )
    parts = np.arange(1, Options.MAX_SPLIT_FACTOR)
    claims = np.where(parts < measures.members[:, None], need[:, None] / parts, 0.0).ravel()
    granted = np.argsort(-claims, kind="stable")[: min(growth, np.count_nonzero(claims))]
    extra = np.bincount(granted // len(parts), minlength=len(need))
    return np.where(extra > 0, extra + 1, 0)


def split(measured: MeasuredGranules, size: int, seed: int, job: _core.Job) -> tuple[Rows, Indices]:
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
