"""Steps on granules: make them, train on their exemplars, measure them, choose how to split."""

from typing import NamedTuple

import numpy as np

from apg_rs import _core
from apg_rs._backends import Granules, InMemory
from apg_rs._cluster.exemplars import find_exemplars
from apg_rs._granular.goals import Goal
from apg_rs._kernel import Kernel
from apg_rs._model import KernelModel
from apg_rs._svm.solver import Problem, Solution
from apg_rs._task import Task
from apg_rs._types import Floats, Indices, Rows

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


def granulate(rows: InMemory, count: int, seed: int, job: _core.Job) -> Rows:
    """At most `count` exemplars, by affinity propagation over all classes together."""
    return rows.X[find_exemplars(rows.X, count, seed, job)].astype(np.float64)


def train_on_exemplars(
    goal: Goal, kernel: Kernel, centres: Rows, rows: InMemory, job: _core.Job
) -> KernelModel:
    """An exact SVM for each output, in which each granule counts as its centre."""
    task = goal.exemplar_task(rows, rows.assign(centres, job))
    # With the granules' full weight, the SVM would take their majorities for the truth.
    bound, signs = np.median(rows.bounds), goal.signs
    coefficients, intercepts = np.zeros((len(signs), centres.shape[0])), np.zeros(len(signs))
    for output, class_signs in enumerate(signs):
        sides = np.ones(centres.shape[0]) if task.labels is None else class_signs[task.labels]
        if not sides.any():
            continue
        own = task if task.labels is None else Task((sides > 0).astype(np.uint32), 2)
        problem = Problem(centres, kernel, own, bound * np.abs(sides), 0.01, 100 * len(sides))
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
    goal: Goal, kernel: Kernel, rows: InMemory, values: Floats, granules: Granules
) -> tuple[Measures, Floats]:
    """The granules' measures, and the weight with which each row draws centres to itself."""
    pull = rows.bounds * (goal.nearness(rows, values) + _LEAST_NEARNESS)
    squared = kernel.in_feature_space(granules.squared_distances)
    weight = granules.total(pull)
    radius = np.sqrt(granules.total(pull * squared) / np.maximum(weight, 1e-300))
    members = granules.total(np.ones(len(rows)))
    return Measures(weight, radius, goal.mixing_degree(rows, values, granules), members), pull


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
