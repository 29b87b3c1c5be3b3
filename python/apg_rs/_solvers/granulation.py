"""Steps on granules: make them, train on their exemplars, measure them, choose how to split.

They follow Cheng and Wang, "Granular SVM algorithm based on affinity propagation", Journal of
Frontiers of Computer Science and Technology 14(7), 2020. The formulas are our own.
"""

from typing import NamedTuple

import numpy as np

from apg_rs import _core
from apg_rs._base.inputs import to_core
from apg_rs._base.kernels import GranularKernel, Kernel
from apg_rs._base.metric import Metric
from apg_rs._base.model import KernelModel
from apg_rs._base.task import Task
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._solvers.goals import Goal
from apg_rs._solvers.rows import Granules, InMemory
from apg_rs._solvers.smo import Limits, Problem, Solution

#: A granule is split into at most this many parts in one round.
_MAX_SPLIT_FACTOR = 8
#: Even rows far from the boundary need a few centres, to hold the model on their side.
_LEAST_NEARNESS = 0.02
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
    return rows.X[find_exemplars(rows.X, count, seed, job)].astype(np.float64)


def train_on_exemplars(
    goal: Goal, kernel: Kernel, centres: Rows, rows: InMemory, job: _core.Job
) -> KernelModel:
    """An exact SVM for each output, in which each granule counts as its centre."""
    task = goal.exemplar_task(rows, rows.assign(centres, job))
    # With a granule's whole weight, the SVM would overfit the label of its majority.
    bound, signs = np.median(rows.bounds), goal.signs
    coefficients, intercepts = np.zeros((len(signs), centres.shape[0])), np.zeros(len(signs))
    for output, class_signs in enumerate(signs):
        sides = np.ones(centres.shape[0]) if task.labels is None else class_signs[task.labels]
        if not sides.any():
            continue
        own = task if task.labels is None else Task((sides > 0).astype(np.uint32), 2)
        problem = Problem(
            centres, kernel, own, bound * np.abs(sides), Limits(0.01, 100 * len(sides))
        )
        solution = problem.solve(job)
        coefficients[output] = over_all_rows(solution, len(sides))
        intercepts[output] = solution.model.intercepts[0]
    return KernelModel(kernel, centres, coefficients, intercepts, goal.paired_classes)


def over_all_rows(solution: Solution, rows: int) -> Floats:
    """The coefficients of a solution with one output, with a 0 for each row outside its support."""
    coefficients = np.zeros(rows)
    coefficients[solution.multipliers.support] = solution.model.coefficients[0]
    return coefficients


def measure(
    goal: Goal, kernel: GranularKernel, rows: InMemory, values: Floats, granules: Granules
) -> tuple[Measures, Floats]:
    """The granules' measures, and each row's weight in the k-means that splits them."""
    weights = rows.bounds * (goal.nearness(rows, values) + _LEAST_NEARNESS)
    squared = kernel.in_feature_space(granules.squared_distances)
    weight = granules.total(weights)
    radius = np.sqrt(granules.total(weights * squared) / np.maximum(weight, 1e-300))
    members = granules.total(np.ones(len(rows)))
    return Measures(weight, radius, goal.mixing_degree(rows, values, granules), members), weights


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
