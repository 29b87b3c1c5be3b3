"""Weinberger and Saul, "Distance metric learning for large margin nearest neighbor
classification", JMLR 10, 2009."""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from apg_rs import _core
from apg_rs._base.metric import Metric
from apg_rs._base.parameters import COUNT, number
from apg_rs._base.types import Floats, Indices, Seed
from apg_rs._metric_learning.base import MetricLearner, Optimiser
from apg_rs._metric_learning.options import Options
from apg_rs._numerics.neighbor_index import NeighborIndex


class LMNN(MetricLearner):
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
    n_components : int, optional
        The columns of the mapped rows. By default, as many as X has.
    init : {"auto", "identity", "pca", "lda", "random"} or array, default="auto"
        The map to start from. "auto" is "lda" for fewer components than classes, else "pca"
        for fewer than columns, else "identity". A named map is scaled to suit the data.
    warm_start : bool, default=False
        Start from the last fit's map.
    tol : float, default=1e-5
        Stop when an iteration gains less than this share of the loss.
    callback : callable, optional
        Called after each iteration with the flattened map and the iteration's number.
    random_state : int or RandomState, optional
        For the "random" and "pca" starts.
    n_jobs : int, optional
        The number of threads. None and -1 mean all cores. It never changes the result.
    verbose : bool, default=False
        Show a progress bar on standard error, and warn if `max_iter` ends the descent.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The map: a row x becomes `components_ @ x`.
    n_iter_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from apg_rs import LMNN
    >>> LMNN(n_components=2).fit_transform(*load_iris(return_X_y=True)).shape
    (150, 2)
    """

    _parameter_rules: ClassVar = MetricLearner._parameter_rules | {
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
        self._set_parameters(locals())

    def _learn(
        self, optimiser: Optimiser, start: Floats, codes: Indices, may_scale: bool
    ) -> Floats:
        rows, job, sizes = optimiser.rows, self._job, np.bincount(codes)
        self._check_classes(sizes)
        edges = [0, *np.cumsum(sizes).tolist()]
        targets = find_targets(rows, edges, min(self.n_neighbors, sizes.max() - 1), job)
        if may_scale:
            mapped = rows @ start.T
            distance = np.mean(
                [np.sum((mapped - mapped[neighbours]) ** 2) for neighbours in targets.T]
            )
            start = start * np.sqrt(
                Options.LMNN_FIRST_DISTANCE * len(rows) / distance if distance else 1.0
            )

        loss = partial(_core.lmnn_loss, job, targets=targets, push=self.push_weight)
        current, most, before = start, Options.LMNN_FIRST_ITERATIONS, -2
        # A run that stops at its first step has nothing to learn from its fresh impostors.
        while before + 1 < optimiser.iterations < self.max_iter:
            before, impostors = optimiser.iterations, find_impostors(rows @ current.T, edges, job)
            current = optimiser.run(partial(loss, impostors=impostors), current, most)
            most *= 2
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


def _nearest(rows: Floats, queries: Floats, k: int, job: _core.Job) -> tuple[Floats, Indices]:
    search = NeighborIndex.build(rows, Metric("euclidean"), "auto", job)
    return search.nearest(queries, min(k, len(rows)), job)


def find_targets(rows: Floats, edges: list[int], k: int, job: _core.Job) -> Indices:
    """For each row the `k` nearest others of its class, and its own index where there are none."""
    self_index = np.arange(len(rows))[:, None]
    targets = np.repeat(self_index, k + 1, axis=1)
    for begin, end in pairwise(edges):
        found = _nearest(rows[begin:end], rows[begin:end], k + 1, job)[1]
        targets[begin:end, : found.shape[1]] = begin + found
    others_first = np.argsort(targets == self_index, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(targets, others_first, axis=1).astype(np.uint32)


def find_impostors(rows: Floats, edges: list[int], job: _core.Job) -> Indices:
    """For each row the nearest of other classes, and its own index where there are too few.

    One half of the classes searches the other, and then each half is halved in turn.
    """
    distances = np.full((len(rows), Options.LMNN_IMPOSTORS), np.inf)
    impostors = np.repeat(
        np.arange(len(rows), dtype=np.uint32)[:, None], Options.LMNN_IMPOSTORS, axis=1
    )
    groups = [edges]
    while groups:
        group = groups.pop()
        if len(group) <= 2:
            continue
        middle = len(group) // 2
        groups += [group[: middle + 1], group[middle:]]
        halves = slice(group[0], group[middle]), slice(group[middle], group[-1])
        for half, other in (halves, halves[::-1]):
            new_distances, found = _nearest(rows[other], rows[half], Options.LMNN_IMPOSTORS, job)
            both = np.hstack([distances[half], new_distances])
            best = np.argsort(both, axis=1, kind="stable")[:, : Options.LMNN_IMPOSTORS]
            distances[half] = np.take_along_axis(both, best, axis=1)
            candidates = np.hstack([impostors[half], other.start + found])
            impostors[half] = np.take_along_axis(candidates, best, axis=1)
    return impostors
