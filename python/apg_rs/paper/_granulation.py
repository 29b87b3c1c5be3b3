"""The ways to make the first granules."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from sklearn.utils.extmath import row_norms

from apg_rs._base.inputs import stack
from apg_rs._base.kernels import Kernel
from apg_rs._base.slices import CACHED_VALUES, CHUNK_VALUES, row_slices
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._core import Job
from apg_rs._numerics.exemplars import find_exemplars
from apg_rs._numerics.expansion import KernelModel
from apg_rs._numerics.training_set import Assignment, TrainingSet
from apg_rs.paper._options import Options


class Granulation(NamedTuple):
    """Granules, with the centre and the class that stand for each in training."""

    centres: Rows
    codes: Indices
    granules: Assignment

    @classmethod
    def by_majority(cls, rows: TrainingSet, centres: Rows, membership: Indices) -> Self:
        squared = _squared(rows.X, np.arange(len(rows)), centres, membership)
        granules = Assignment(membership, squared, centres.shape[0])
        is_positive = granules.total(2.0 * rows.codes - 1) > 0
        return cls(centres, is_positive.astype(np.uint32), granules)


#: Maps (rows, the most granules, kernel, seed, job) to granules.
Granulate = Callable[[TrainingSet, int, Kernel, int, Job], Granulation]


def affinity_propagation(
    rows: TrainingSet, count: int, kernel: Kernel, seed: int, job: Job
) -> Granulation:
    """Each granule is an exemplar and its members. An exemplar is a row, and keeps its label."""
    exemplars = find_exemplars(rows.X, count, seed, job)
    centres = rows.X[exemplars]
    membership = rows.assign(centres, job).membership
    return Granulation.by_majority(rows, centres, membership)._replace(codes=rows.codes[exemplars])


def kmeans(rows: TrainingSet, count: int, kernel: Kernel, seed: int, job: Job) -> Granulation:
    """Lloyd's k-means, from a k-means++ start."""
    whole = Assignment(np.zeros(len(rows), np.uint32), np.zeros(len(rows)), 1)
    centres, _ = rows.split(whole, np.ones(len(rows)), np.array([count]), seed, job)
    return _around_means(rows, rows.assign(centres, job).membership, job)


def kernel_kmeans(
    rows: TrainingSet, count: int, kernel: Kernel, seed: int, job: Job
) -> Granulation:
    """Lloyd's iteration in feature space, from the result of k-means.

    A mean in feature space is no row, so a granule's centre is its mean in input space.
    """
    chosen = np.random.default_rng(seed).permutation(len(rows))[
        : max(Options.MAX_KERNEL_KMEANS_ROWS, 2 * count)
    ]
    sample = rows.take(np.sort(chosen))
    membership = kmeans(sample, count, kernel, seed, job).granules.membership
    for _ in range(Options.KERNEL_KMEANS_ITERATIONS):
        nearness, to_sample = nearness_to_means(kernel, sample, membership, job)
        membership, before = to_sample.argmax(axis=1), membership
        if np.array_equal(membership, before):
            break
    if len(sample) < len(rows):
        chunks = map(rows.take, row_slices(len(rows), CHUNK_VALUES // count))
        membership = np.concatenate([chunk.evaluate(nearness, job).argmax(1) for chunk in chunks])
    return _around_means(rows, membership, job)


def nearness_to_means(
    kernel: Kernel, rows: TrainingSet, membership: Indices, job: Job
) -> tuple[KernelModel, Floats]:
    """The model with the output 1 − ‖φ(x) − m‖² for each cluster's mean m, and its values.

    That is 2 ⟨φ(x), m⟩ − ‖m‖², where ⟨φ(x), m⟩ is the mean of K(x, ·) over the members.
    """
    is_member = np.unique(membership)[:, None] == membership
    means = is_member / is_member.sum(axis=1, keepdims=True)
    products = rows.evaluate(KernelModel(kernel, rows.X, means, np.zeros(len(means))), job)
    norms = (means * products.T).sum(axis=1)
    return KernelModel(kernel, rows.X, 2 * means, -norms), 2 * products - norms


def each_class(granulate: Granulate) -> Granulate:
    """Granulate the two classes apart, each into its share of the granules."""

    def apart(rows: TrainingSet, count: int, kernel: Kernel, seed: int, job: Job) -> Granulation:
        positive = int(np.clip(round(count * rows.codes.mean()), 1, count - 1))
        membership = np.empty(len(rows), np.uint32)
        centres: list[Rows] = []
        for code, share in enumerate([count - positive, positive]):
            members = np.flatnonzero(rows.codes == code)
            found = granulate(rows.take(members), share, kernel, seed, job)
            membership[members] = found.granules.membership + sum(c.shape[0] for c in centres)
            centres.append(found.centres)
        return Granulation.by_majority(rows, stack(centres), membership)

    return apart


def reassign_to_parts(
    rows: TrainingSet, old: Granulation, centres: Rows, parents: Indices
) -> Granulation:
    """The granules after a split: each row goes to the nearest part of its old granule.

    The parts of a granule are adjacent in `centres`. A granule left whole keeps its label.
    """
    _, firsts, counts = np.unique(parents, return_index=True, return_counts=True)
    first, count = firsts[old.granules.membership], counts[old.granules.membership]
    membership, nearest_squared = first.copy(), np.full(len(rows), np.inf)
    for part in range(counts.max()):
        has_part = np.flatnonzero(count > max(part, 1))
        squared = _squared(rows.X, has_part, centres, first[has_part] + part)
        is_nearer = squared < nearest_squared[has_part]
        nearer = has_part[is_nearer]
        membership[nearer], nearest_squared[nearer] = first[nearer] + part, squared[is_nearer]
    new = Granulation.by_majority(rows, centres, membership.astype(np.uint32))
    return new._replace(codes=np.where(counts[parents] == 1, old.codes[parents], new.codes))


def _around_means(rows: TrainingSet, labels: Indices, job: Job) -> Granulation:
    """A granule for each different label."""
    names, membership = np.unique(labels, return_inverse=True)
    granules = Assignment(membership.astype(np.uint32), np.zeros(len(rows)), len(names))
    centres, _ = rows.split(granules, np.ones(len(rows)), np.ones(len(names), np.uint32), 0, job)
    return Granulation.by_majority(rows, centres, granules.membership)


def _squared(X: Rows, rows: Indices, centres: Rows, centre_of: Indices) -> Floats:
    """The squared distance of each of the `rows` from its centre, which `centre_of` gives."""
    size = CACHED_VALUES * X.shape[0] // max(X.size, 1)
    parts = (X[rows[part]] - centres[centre_of[part]] for part in row_slices(len(rows), size))
    return np.concatenate([row_norms(differences, squared=True) for differences in parts])
