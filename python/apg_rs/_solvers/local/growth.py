"""Growing the tree, a level at a time: measure each granule, and split those mixed and large."""

import math
import os
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from apg_rs import _core
from apg_rs._base.inputs import to_core
from apg_rs._base.local_model import Tree
from apg_rs._base.metric import Metric
from apg_rs._base.types import Floats, Indices, Mask, Rows
from apg_rs._solvers.goals import class_mixing, class_totals
from apg_rs._solvers.granulation import granulate
from apg_rs._solvers.rows import Granules, InMemory

#: A halo has at most this share of its granule's members, or of the size that granules should have.
HALO_SHARE, _LEAST_HALO_SHARE = float(os.environ.get("HS", 0.5)), float(os.environ.get("LH", 0.2))
#: A granule is split into at most this many parts at once.
_MAX_FACTOR = int(os.environ.get("MF", 32))
#: Parts are uneven, so their mean is kept to this share of the size.
_MEAN_SHARE = float(os.environ.get("MS", 0.6))
#: The centres are found on this many members for each part, and on at least this many in all.
_ROWS_PER_PART, _LEAST_SAMPLE = 32, 256
#: A split is lopsided if one part has over this share of the members.
_LOPSIDED = 0.9


class Granule(NamedTuple):
    """The rows in one cell, the nearest of those outside it, and how far outside they are."""

    members: Indices
    halo: Indices
    distances: NDArray[np.float32]

    @classmethod
    def of(cls, members: Indices) -> Self:
        """Without a halo."""
        return cls(members.astype(np.uint32), np.empty(0, np.uint32), np.empty(0, np.float32))

    @property
    def rows(self) -> Indices:
        return np.concatenate([self.members, self.halo])


class Partition(NamedTuple):
    """A tree, and the granules at some or all of its leaves, by node."""

    tree: Tree
    granules: dict[int, Granule]


def mixing_degree(rows: InMemory, granules: list[Granule]) -> Floats:
    """0 for a granule that needs no SVM, even with its halo: of one class, or within one tube."""
    own = [granule.rows for granule in granules]
    sizes = np.array([len(each) for each in own])
    task = rows.task.take(np.concatenate(own))
    if task.targets is None:
        membership = np.repeat(np.arange(len(own)), sizes)
        # Rows are counted, since a class of small weight must not be rounded away.
        return class_mixing(class_totals(task, np.ones(len(membership)), membership, len(own)))
    highest, lowest = (
        f.reduceat(task.targets, sizes.cumsum() - sizes) for f in (np.maximum, np.minimum)
    )
    excess = highest - lowest - 2 * task.epsilon
    return np.asarray(np.divide(excess, highest - lowest, np.zeros(len(own)), where=excess > 0))


def split_factor(members: int, size: int) -> int:
    """Into how many parts to split now, so that the fewest even levels lead down to `size`."""
    leaves = members / (_MEAN_SHARE * size)
    levels = math.ceil(math.log(leaves, _MAX_FACTOR))
    return min(members, math.ceil(leaves ** (1 / levels)))


def grow(
    rows: InMemory,
    start: Partition,
    size: int,
    rng: np.random.Generator,
    job: _core.Job,
    measure: Callable[[InMemory, list[Granule]], Floats] = mixing_degree,
) -> Partition:
    """Split the granules of `start` until each is pure, or has at most `size` members.

    After a lopsided split the large part is cut at a median. If that is lopsided too, its rows are
    mostly equal, and it is left whole. So the depth grows with the logarithm of the rows.
    """
    tree, granules = start.tree, dict(start.granules)
    #: The nodes of this level, and how many lopsided splits in a row led to each.
    level = dict.fromkeys(granules, 0)
    while large := [
        node for node in level if len(granules[node].members) > size and level[node] < 2
    ]:
        is_mixed = measure(rows, [granules[node] for node in large]) > 0
        nodes = np.array(large)[is_mixed]
        if not len(nodes):
            break
        chosen, halves = (
            [granules[node] for node in nodes],
            np.array([level[node] > 0 for node in nodes]),
        )
        factors = np.where(halves, 2, [split_factor(len(each.members), size) for each in chosen])
        parts = _find_parts(rows, chosen, factors, halves, tree.n_nodes == 1, rng, job)
        least_halo = math.ceil(_LEAST_HALO_SHARE * size)
        divided = divide(rows, chosen, parts, HALO_SHARE, least_halo, job)

        kept = np.flatnonzero([len(part.members) for part in divided])
        parents, above, level = nodes[parts.parents[kept]], level, {}
        for node, (at, parent) in enumerate(zip(kept, parents.tolist(), strict=True), tree.n_nodes):
            is_lopsided = len(divided[at].members) > _LOPSIDED * len(granules[parent].members)
            granules[node], level[node] = divided[at], (above[parent] + 1) * is_lopsided
        for node in set(parents.tolist()):
            del granules[node]
        tree = Tree.joined([tree, Tree(parents, parts.centres[kept], parts.offsets[kept])])
    return Partition(tree, granules)


def divide(
    rows: InMemory,
    granules: list[Granule],
    parts: Tree,
    halo_share: float,
    least_halo: int,
    job: _core.Job,
) -> list[Granule]:
    """The granule of each of `parts`, whose parents are places in `granules`."""
    found = _core.divide_granules(
        job, rows.core_rows, granules, parts.for_core(), halo_share, least_halo
    )
    return [Granule(*each) for each in found]


def _find_parts(
    rows: InMemory,
    granules: list[Granule],
    factors: Indices,
    halves: Mask,
    is_root: bool,
    rng: np.random.Generator,
    job: _core.Job,
) -> Tree:
    """The parts' centres, from a sample: by affinity propagation at the root, else by k-means."""
    wanted = np.maximum(_ROWS_PER_PART * factors, _LEAST_SAMPLE)
    drawn = [
        np.sort(rng.choice(each.members, min(count, len(each.members)), replace=False))
        for each, count in zip(granules, wanted, strict=True)
    ]
    sample, seed = rows.take(np.concatenate(drawn)), int(rng.integers(2**63))
    membership = np.repeat(np.arange(len(drawn), dtype=np.uint32), [len(each) for each in drawn])
    if is_root:
        centres = granulate(sample, int(factors[0]), seed, job)
        parents: Indices = np.zeros(centres.shape[0], np.uint32)
    else:
        whole = Granules(membership, np.zeros(len(sample)), len(drawn))
        centres, parents = sample.split(whole, np.ones(len(sample)), factors, seed, job)
    offsets = np.zeros(len(parents))
    for at in np.flatnonzero(halves):
        if len(pair := np.flatnonzero(parents == at)) == 2:
            offsets[pair[1]] = _median_offset(sample.X[membership == at], centres[pair], job)
    return Tree(parents, centres, offsets)


def _median_offset(X: Rows, pair: Rows, job: _core.Job) -> float:
    """The offset of the second centre of `pair` that parts the rows most evenly."""
    first, second = _core.distances(job, to_core(X), to_core(pair), Metric("euclidean")).T
    leads, counts = np.unique((first - second) * (first + second), return_counts=True)
    if len(leads) < 2:
        return 0.0
    last = np.abs(counts.cumsum()[:-1] - X.shape[0] / 2).argmin()
    return float(leads[last : last + 2].mean())
