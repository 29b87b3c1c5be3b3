"""Growing the tree, a level at a time: measure each granule, and split those mixed and large."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from apg_rs import _core
from apg_rs._base.inputs import to_core
from apg_rs._base.parameters import draw_seed
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._numerics.exemplars import granulate
from apg_rs._numerics.training_set import Assignment, TrainingSet
from apg_rs._numerics.tree import Tree

#: A halo has at most this share of its granule's members, or else the next share of `size`.
_HALO_SHARE = 0.75
_MIN_HALO_SHARE = 0.2
_MAX_SPLIT_FACTOR = 32
#: Parts are uneven, so their mean is kept to this share of the size.
_MEAN_SIZE_SHARE = 0.6
_SAMPLE_ROWS_PER_PART = 32
_MIN_SAMPLE_ROWS = 256
#: A sparse centre has at most this many times the entries of an average row.
_CENTRE_ENTRIES = 4
#: A split is unbalanced if one part has over this share of the members.
_UNBALANCED = 0.9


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

    @classmethod
    def root(cls, rows: TrainingSet, granule: Granule | None = None) -> Self:
        """One granule. The default has all the rows that have weight."""
        return cls(Tree.root(rows.X), {0: granule or Granule.of(np.flatnonzero(rows.weights))})


def class_mixing(totals: Floats) -> Floats:
    """(1 − the largest class's share) · K / (K − 1): 0 when pure, 1 when evenly mixed."""
    weights, count = totals.sum(axis=1), totals.shape[1]
    largest = np.divide(totals.max(axis=1), weights, out=np.ones_like(weights), where=weights > 0)
    return np.asarray((1 - largest) * count / (count - 1))


def mixing_degree(rows: TrainingSet, granules: list[Granule]) -> Floats:
    """0 for a granule that needs no SVM, even with its halo: of one class, or within one tube."""
    labels, targets = rows.task.labels, rows.task.targets
    if labels is not None:
        # Rows are counted, since a class of small weight must not be rounded away.
        counts = [np.bincount(labels[granule.rows], minlength=rows.classes) for granule in granules]
        return class_mixing(np.array(counts, np.float64))
    assert targets is not None
    spans = np.array([np.ptp(targets[granule.rows]) for granule in granules])
    excess = spans - 2 * rows.task.epsilon
    return np.asarray(np.divide(excess, spans, np.zeros(len(spans)), where=excess > 0))


def split_factor(members: int, size: int) -> int:
    """Into how many parts to split now, so that the fewest even levels lead down to `size`."""
    leaves = members / (_MEAN_SIZE_SHARE * size)
    levels = math.ceil(math.log(leaves, _MAX_SPLIT_FACTOR))
    return min(members, math.ceil(leaves ** (1 / levels)))


def grow(
    rows: TrainingSet,
    start: Partition,
    size: int,
    rng: np.random.Generator,
    job: _core.Job,
    measure: Callable[[TrainingSet, list[Granule]], Floats] = mixing_degree,
) -> Partition:
    """Split the granules of `start` until each is pure, or has at most `size` members.

    Parts are made about even, so the depth grows with the logarithm of the rows. A granule that
    still comes of two unbalanced splits in a row is left whole: its rows are mostly equal, or are
    sparse and share no column with any centre.
    """
    tree, granules = start.tree, dict(start.granules)
    #: The nodes of this level, and how many unbalanced splits in a row led to each.
    level = dict.fromkeys(granules, 0)
    while large := [
        node for node in level if len(granules[node].members) > size and level[node] < 2
    ]:
        is_mixed = measure(rows, [granules[node] for node in large]) > 0
        nodes = np.array(large)[is_mixed]
        if not len(nodes):
            break
        chosen = [granules[node] for node in nodes]
        factors = np.array([split_factor(len(granule.members), size) for granule in chosen])
        parts = _find_parts(rows, chosen, factors, tree.n_nodes == 1, rng, job)
        least_halo = math.ceil(_MIN_HALO_SHARE * size)
        divided = _divide(rows, chosen, parts, _HALO_SHARE, least_halo, job)

        kept = np.flatnonzero([len(part.members) for part in divided])
        parents, above, level = nodes[parts.parents[kept]], level, {}
        for node, (i, parent) in enumerate(zip(kept, parents.tolist(), strict=True), tree.n_nodes):
            is_unbalanced = len(divided[i].members) > _UNBALANCED * len(granules[parent].members)
            granules[node], level[node] = divided[i], above[parent] + 1 if is_unbalanced else 0
        for node in set(parents.tolist()):
            del granules[node]
        tree = Tree.joined([tree, Tree(parents, parts.centres[kept], parts.offsets[kept])])
    return Partition(tree, granules)


def halo_widths(partition: Partition) -> Floats:
    """For each node, how far outside it the halo of any leaf under it reaches."""
    tree, widths = partition.tree, np.zeros(partition.tree.n_nodes)
    for node, granule in partition.granules.items():
        widths[node] = granule.distances.max(initial=0.0)
    for node, parent in reversed(list(enumerate(tree.parents, 1))):
        widths[parent] = max(widths[parent], widths[node])
    return widths


def route(rows: TrainingSet, tree: Tree, widths: Floats, job: _core.Job) -> Partition:
    """Assign rows to an existing tree. A node's halo has the rows within `widths[node]` of it."""
    granules = Partition.root(rows).granules
    for parent in np.unique(tree.parents).tolist():
        indices = np.flatnonzero(tree.parents == parent)
        parts = Tree(np.zeros_like(indices), tree.centres[indices], tree.offsets[indices])
        divided = _divide(rows, [granules.pop(parent)], parts, 0.0, len(rows), job)
        for node, (members, halo, distances) in zip((indices + 1).tolist(), divided, strict=True):
            # Any number of rows may tie at the edge, give or take a rounding.
            is_near = distances < 0.9999 * widths[node]
            granules[node] = Granule(members, halo[is_near], distances[is_near])
    return Partition(tree, granules)


def _divide(
    rows: TrainingSet,
    granules: list[Granule],
    parts: Tree,
    halo_share: float,
    least_halo: int,
    job: _core.Job,
) -> list[Granule]:
    """The granule of each of `parts`, whose parents are indices in `granules`."""
    found = _core.divide_granules(
        job, rows.core_rows, granules, parts.for_core(), halo_share, least_halo
    )
    return [Granule(*arrays) for arrays in found]


def _find_parts(
    rows: TrainingSet,
    granules: list[Granule],
    factors: Indices,
    is_root: bool,
    rng: np.random.Generator,
    job: _core.Job,
) -> Tree:
    """Even parts, from a sample: by affinity propagation at the root, and else by k-means."""
    wanted = np.maximum(_SAMPLE_ROWS_PER_PART * factors, _MIN_SAMPLE_ROWS)
    drawn = [
        np.sort(rng.choice(granule.members, min(count, len(granule.members)), replace=False))
        for granule, count in zip(granules, wanted, strict=True)
    ]
    sample, seed = rows.take(np.concatenate(drawn)), draw_seed(rng)
    membership = np.repeat(np.arange(len(drawn), dtype=np.uint32), [len(rows) for rows in drawn])
    if is_root:
        centres = granulate(sample, int(factors[0]), seed, job)
        parents: Indices = np.zeros(centres.shape[0], np.uint32)
    else:
        whole = Assignment(membership, np.zeros(len(sample)), len(drawn))
        centres, parents = sample.split(whole, np.ones(len(sample)), factors, seed, job)
        if sp.issparse(centres):
            centres = _truncated(centres, _CENTRE_ENTRIES * sample.values_per_row)
    offsets = _core.balance_parts(job, sample.core_rows, membership, to_core(centres), parents)
    return Tree(parents, centres, offsets)


def _truncated(centres: Rows, entries: int) -> Rows:
    """Each with only its largest entries, as in Schütze and Silverstein, SIGIR 1997."""
    for start, end in pairwise(centres.indptr):
        values = centres.data[start:end]
        values[np.argsort(-np.abs(values), kind="stable")[entries:]] = 0.0
    centres.eliminate_zeros()
    return centres
