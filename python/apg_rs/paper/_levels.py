"""The loop as the papers run it: on all rows, with each granule trained on as its centre."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from apg_rs._base.budget import TimeBudget
from apg_rs._base.kernels import Kernel
from apg_rs._base.model import KernelModel
from apg_rs._base.task import Task
from apg_rs._base.types import Floats, Indices, Labels, Rows
from apg_rs._core import Job
from apg_rs._solvers.goals import Classes
from apg_rs._solvers.granulation import over_all_rows
from apg_rs._solvers.loop import Choice, Loop, Trained
from apg_rs._solvers.rows import Granules, InMemory
from apg_rs._solvers.smo import Problem
from apg_rs.paper._formulas import Measures, feature_radius
from apg_rs.paper._granulation import Granulate, Granulation, among_parts


@dataclass(eq=False)
class Level:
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


class Rules(NamedTuple):
    """All that sets one published method apart from another."""

    granulate: Granulate
    #: The most rounds of splitting.
    rounds: int = 0
    #: Maps the measures of this level and of the first to each granule's split factor.
    split_factors: Callable[[Measures, Measures], Floats] | None = None
    radius: Callable[[KernelModel, InMemory, Granules, Job], Floats] = feature_radius


class Levels(Loop):
    """`rows` are of the two `classes`, and all have the same bound."""

    #: The latest granules and their measures, and the measures of the first.
    _granulation: Granulation
    _measures: Measures
    _first: Measures

    def __init__(
        self,
        rules: Rules,
        kernel: Kernel,
        rows: InMemory,
        classes: Labels,
        n_granules: int,
        rng: np.random.Generator,
        time: TimeBudget,
    ) -> None:
        super().__init__(rng, time)
        self.rules, self.kernel, self.rows, self.classes = rules, kernel, rows, classes
        self.n_granules, self.job = min(n_granules, len(rows)), time.untimed()
        self.levels: list[Level] = []

    def _granulate(self) -> Rows:
        self._granulation = self.rules.granulate(
            self.rows, self.n_granules, self.kernel, self._seed(), self.job
        )
        return self._granulation.centres

    def _train(self, centres: Rows) -> Trained:
        _, codes, granules = self._granulation
        size = np.bincount(granules.membership, minlength=granules.number)
        # A part that k-means left without members has no label, and so no say.
        bounds = self.rows.bounds[0] * (size > 0)
        solution = Problem(centres, self.kernel, Task(codes, 2), bounds).solve(self.job)
        coefficients = over_all_rows(solution, granules.number)[None]
        model = KernelModel(self.kernel, centres, coefficients, solution.model.intercepts)
        self.status = solution.status
        self._measure(model, size)
        return Trained(model, granules.number)

    def _measure(self, model: KernelModel, size: Indices) -> None:
        centres, codes, granules = self._granulation
        radius = self.rules.radius(model, self.rows, granules, self.job)
        mixing_degree = Classes(2).mixing_degree(self.rows, np.empty(0), granules)
        distance = np.abs(model.evaluate(centres, self.job)[:, 0])
        self._measures = Measures(size, radius, mixing_degree, distance)
        if not self.levels:
            self._first = self._measures
        labels, whole = self.classes[codes], np.ones_like(size)
        self.levels.append(
            Level(centres, labels, granules.membership, radius, mixing_degree, distance, whole)
        )

    def _choose(self, model: KernelModel) -> Choice | None:
        done = len(self.history) - 1
        has_stalled = done > 0 and self.history[-1]["split"] == 0
        if self.rules.split_factors is None or done == self.rules.rounds or has_stalled:
            return None
        # k-means itself stops at the number of distinct members.
        factors = self.rules.split_factors(self._measures, self._first).clip(0, self._measures.size)
        factors = np.where(factors > 1, factors, 0).astype(np.uint32)
        if not factors.any():
            return None
        return Choice(self.rows, self._granulation.granules, np.ones(len(self.rows)), factors)

    def _retrain(self, centres: Rows, parents: Indices) -> Trained:
        self.levels[-1].split_factor = np.bincount(parents)
        self._granulation = among_parts(self.rows, self._granulation, centres, parents)
        return self._train(centres)
