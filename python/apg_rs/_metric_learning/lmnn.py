"""`LMNN`."""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from apg_rs import _core
from apg_rs._docs import documenter
from apg_rs._jobs import job
from apg_rs._metric import Metric
from apg_rs._metric_learning.base import PASSAGES, Descent, LinearMap
from apg_rs._neighbors.search import Search
from apg_rs._parameters import COUNT, number
from apg_rs._types import Floats, Indices, Seed

#: A row is pushed away from so many of the nearest rows of other classes.
_RIVALS = 48
#: Rivals are found again after so many iterations, and then after twice as many each time.
_FIRST_ITERATIONS = 6
#: The targets' mean squared distance at the start, where the margin is 1.
_FIRST_DISTANCE = 2.0


@documenter(**PASSAGES)
class LMNN(LinearMap):
    """Large margin nearest neighbours: the map that keeps other classes beyond a row's targets.

    A row's targets are the nearest rows of its class in X. Of the other classes' rows, the 48
    nearest under the current map count, so memory grows in proportion to the rows.

    Parameters
    ----------
    n_neighbors : int, default=3
        The targets of each row. Smaller classes get fewer, with a warning.
    push_weight : float, default=0.5
        The share of the loss for pushing other classes away. The rest pulls the targets in.
    max_iter : int, default=50
    $map

    Attributes
    ----------
    $map_attributes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from apg_rs import LMNN
    >>> LMNN(n_components=2).fit_transform(*load_iris(return_X_y=True)).shape
    (150, 2)
    """

    _rules = {  # noqa: RUF012
        "n_neighbors": COUNT,
        "push_weight": number("a number above 0 and at most 1", lambda value: 0 < value <= 1),
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_neighbors: int = 3,
        push_weight: float = 0.5,
        init: str | ArrayLike = "auto",
        warm_start: bool = False,
        max_iter: int = 50,
        tol: float = 1e-5,
        callback: Callable[[Floats, int], object] | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.push_weight = push_weight
        self.init = init
        self.warm_start = warm_start
        self.max_iter = max_iter
        self.tol = tol
        self.callback = callback
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn(self, descent: Descent, start: Floats, codes: Indices, may_scale: bool) -> Floats:
        rows, work, sizes = descent.rows, job(self.n_jobs), np.bincount(codes)
        self._check_classes(sizes)
        edges = [0, *np.cumsum(sizes).tolist()]
        targets = find_targets(rows, edges, min(self.n_neighbors, sizes.max() - 1), work)
        if may_scale:
            mapped = rows @ start.T
            distance = np.mean([np.sum((mapped - mapped[own]) ** 2) for own in targets.T])
            start = start * np.sqrt(_FIRST_DISTANCE * len(rows) / distance if distance else 1.0)

        loss = partial(_core.lmnn_loss, work, targets=targets, push=self.push_weight)
        current, most, before = start, _FIRST_ITERATIONS, -2
        # A run that stops at its first step has nothing to learn from its fresh rivals.
        while before + 1 < descent.iterations < self.max_iter:
            before, rivals = descent.iterations, find_rivals(rows @ current.T, edges, work)
            current, most = descent.run(partial(loss, rivals=rivals), current, most), 2 * most
        return current

    def _check_classes(self, sizes: Indices) -> None:
        if len(sizes) < 2 or sizes.max() < 2:
            raise ValueError(
                "LMNN needs at least two classes, one of them with two rows or more; got "
                f"{len(sizes)} class(es), the largest with {sizes.max()}."
            )
        if small := np.count_nonzero(sizes <= self.n_neighbors):
            warnings.warn(
                f"n_neighbors={self.n_neighbors} is lowered for {small} of the classes, which have "
                f"too few rows. The smallest has {sizes.min()}.",
                stacklevel=4,
            )


def _nearest(rows: Floats, queries: Floats, k: int, work: _core.Job) -> tuple[Floats, Indices]:
    search = Search.build(rows, Metric("euclidean"), "auto", work)
    return search.nearest(queries, min(k, len(rows)), work)


def find_targets(rows: Floats, edges: list[int], k: int, work: _core.Job) -> Indices:
    """For each row the `k` nearest others of its class, and its own number where there are none."""
    own = np.arange(len(rows))[:, None]
    targets = np.repeat(own, k + 1, axis=1)
    for begin, end in pairwise(edges):
        found = _nearest(rows[begin:end], rows[begin:end], k + 1, work)[1]
        targets[begin:end, : found.shape[1]] = begin + found
    others_first = np.argsort(targets == own, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(targets, others_first, axis=1).astype(np.uint32)


def find_rivals(rows: Floats, edges: list[int], work: _core.Job) -> Indices:
    """For each row the nearest of other classes, and its own number where there are too few.

    One half of the classes searches the other, and then each half is halved in turn.
    """
    distances = np.full((len(rows), _RIVALS), np.inf)
    rivals = np.repeat(np.arange(len(rows), dtype=np.uint32)[:, None], _RIVALS, axis=1)
    groups = [edges]
    while groups:
        group = groups.pop()
        if len(group) <= 2:
            continue
        middle = len(group) // 2
        groups += [group[: middle + 1], group[middle:]]
        halves = slice(group[0], group[middle]), slice(group[middle], group[-1])
        for own, other in (halves, halves[::-1]):
            new_distances, found = _nearest(rows[other], rows[own], _RIVALS, work)
            both = np.hstack([distances[own], new_distances])
            best = np.argsort(both, axis=1, kind="stable")[:, :_RIVALS]
            distances[own] = np.take_along_axis(both, best, axis=1)
            rivals[own] = np.take_along_axis(np.hstack([rivals[own], other.start + found]), best, 1)
    return rivals
