"""The loop as the papers run it: on all rows, with each granule trained on as its centre.

Cheng and Wang, "Granular SVM algorithm based on affinity propagation", Journal of Frontiers of
Computer Science and Technology 14(7), 2020.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from apg_rs._base.budget import TimeBudget
from apg_rs._base.inputs import stack
from apg_rs._base.kernels import Kernel
from apg_rs._base.parameters import draw_seed
from apg_rs._base.record import Record
from apg_rs._base.status import Status
from apg_rs._base.task import Task
from apg_rs._base.types import Floats, Indices, Labels, Rows
from apg_rs._core import Job
from apg_rs._granular.goals import Classes
from apg_rs._granular.history import History
from apg_rs._numerics.expansion import KernelModel
from apg_rs._numerics.smo import Problem
from apg_rs._numerics.training_set import Assignment, TrainingSet
from apg_rs.paper._formulas import LevelMeasures, feature_radius
from apg_rs.paper._granulation import Granulate, Granulation, reassign_to_parts


@dataclass(eq=False)
class Level(Record):
    """The granules of one round, measured against the SVM that was trained on their centres.

    Attributes
    ----------
    centers : ndarray or sparse matrix of shape (n_granules, n_features)
    labels : ndarray of shape (n_granules,)
        The class that each centre was trained with.
    membership : ndarray of shape (n_samples,)
        Each training row's granule. `members` has each granule's rows.
    radius : ndarray of shape (n_granules,)
        c, the largest distance from the centre to a member in the kernel's feature space.
    mixing_degree : ndarray of shape (n_granules,)
        H = 1 − |n₊ − n₋| / n: 0 for a pure granule, and 1 for an evenly mixed one.
    distance : ndarray of shape (n_granules,)
        Y = |f(centre)|, the distance from the hyperplane in units of the margin.
    split_factor : ndarray of shape (n_granules,)
        T, the number of parts that each granule has on the next level. 1 if it was left whole.

    Examples
    --------
    >>> from apg_rs import paper
    >>> model = paper.GSVM(n_granules=2).fit([[0], [1], [2], [8], [9]], [0, 0, 0, 1, 1])
    >>> level = model.levels_[0]
    >>> sorted(level.centers.tolist()), sorted(rows.tolist() for rows in level.members)
    ([[1.0], [8.5]], [[0, 1, 2], [3, 4]])
    """

    centers: Rows
    labels: Labels
    membership: Indices
    radius: Floats
    mixing_degree: Floats
    distance: Floats
    split_factor: Indices

    @property
    def members(self) -> list[Indices]:
        """The numbers of the training rows in each granule."""
        ends = np.bincount(self.membership, minlength=len(self.labels)).cumsum()
        return np.split(np.argsort(self.membership, kind="stable"), ends[:-1])


class MethodRules(NamedTuple):
    """All that sets one published method apart from another."""

    granulate: Granulate
    #: The most rounds of splitting.
    rounds: int = 0
    #: Maps the measures of this level and of the first to each granule's split factor.
    split_factors: Callable[[LevelMeasures, LevelMeasures], Floats] | None = None
    radius: Callable[[KernelModel, TrainingSet, Assignment, Job], Floats] = feature_radius


class LevelsFit(NamedTuple):
    levels: list[Level]
    history: History
    status: Status


def fit_levels(
    rules: MethodRules,
    kernel: Kernel,
    rows: TrainingSet,
    classes: Labels,
    count: int,
    rng: np.random.Generator,
    budget: TimeBudget,
) -> LevelsFit:
    """Granulate, and then train, measure and split in turn. All `rows` have the same weight, C."""
    job, levels, history = budget.untimed(), list[Level](), History(budget)
    granulation = rules.granulate(rows, min(count, len(rows)), kernel, draw_seed(rng), job)
    first, split = None, 0
    while True:
        model, status = _train(granulation, kernel, rows.weights[0], job)
        measures = _measure(rules, model, rows, granulation.granules, job)
        first = first or measures
        levels.append(_level(granulation, measures, classes))
        history.add("split" if history.rounds else "exemplars", model, len(measures.size), split)
        has_stalled = len(levels) > 1 and split == 0
        if rules.split_factors is None or len(levels) > rules.rounds or has_stalled:
            break
        # k-means itself stops at the number of distinct members.
        factors = rules.split_factors(measures, first).clip(0, measures.size)
        if not (factors > 1).any():
            break
        granulation, parts = _split(rows, granulation, factors, draw_seed(rng), job)
        levels[-1].split_factor, split = parts, int(np.count_nonzero(parts > 1))
    return LevelsFit(levels, history, status)


def _sizes(granules: Assignment) -> Indices:
    return np.bincount(granules.membership, minlength=granules.number)


def _train(
    granulation: Granulation, kernel: Kernel, bound: float, job: Job
) -> tuple[KernelModel, Status]:
    """The exact SVM on the centres, with a 0 for each that is no support vector."""
    centres, codes, granules = granulation
    # A part that k-means left without members has no label, and so no say.
    bounds = np.where(_sizes(granules) > 0, bound, 0.0)
    solution = Problem(centres, kernel, Task(codes, 2), bounds).solve(job)
    coefficients = np.zeros((1, granules.number))
    coefficients[:, solution.multipliers.support] = solution.model.coefficients
    return KernelModel(kernel, centres, coefficients, solution.model.intercepts), solution.status


def _measure(
    rules: MethodRules, model: KernelModel, rows: TrainingSet, granules: Assignment, job: Job
) -> LevelMeasures:
    return LevelMeasures(
        _sizes(granules),
        rules.radius(model, rows, granules, job),
        Classes(2).mixing_degree(rows, np.empty(0), granules),
        np.abs(model.evaluate(model.vectors, job)[:, 0]),
    )


def _level(granulation: Granulation, measures: LevelMeasures, classes: Labels) -> Level:
    (centres, codes, granules), (size, radius, mixing_degree, distance) = granulation, measures
    labels, whole = classes[codes], np.ones_like(size)
    return Level(centres, labels, granules.membership, radius, mixing_degree, distance, whole)


def _split(
    rows: TrainingSet, old: Granulation, factors: Floats, seed: int, job: Job
) -> tuple[Granulation, Indices]:
    """The granules left whole, then the parts of the others, and how many parts each has."""
    counts = np.where(factors > 1, factors, 0).astype(np.uint32)
    parts, parents = rows.split(old.granules, np.ones(len(rows)), counts, seed, job)
    whole = np.setdiff1d(np.arange(old.granules.number), parents)
    centres, parents = stack([old.centres[whole], parts]), np.concatenate([whole, parents])
    return reassign_to_parts(rows, old, centres, parents), np.bincount(parents)
