"""A tree of granules, and the layout of the models in its leaves, be they SVMs or ridges."""

from typing import NamedTuple, Self

import numpy as np

from apg_rs._base.inputs import borrowable, stack, to_core
from apg_rs._base.record import FiniteRows, Unsigned, Vector, require
from apg_rs._base.types import CoreRows, Floats, Indices, Rows


class Tree(NamedTuple):
    """The nodes under the root, which is node 0. Index i in each field is for node i + 1.

    A row descends to the child with the least squared distance from its centre, plus its offset.
    """

    parents: Unsigned
    centres: FiniteRows
    offsets: Vector

    def check(self) -> None:
        require(len(self.parents) == len(self.offsets), "the tree's nodes do not fit one another")

    @classmethod
    def root(cls, X: Rows) -> Self:
        """The tree of one granule, for rows like `X`."""
        return cls(np.empty(0, np.uint32), X[:0].astype(np.float64), np.empty(0))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        parents, centres, offsets = zip(*parts, strict=True)
        return cls(np.hstack(parents).astype(np.uint32), stack(list(centres)), np.hstack(offsets))

    @property
    def n_nodes(self) -> int:
        return len(self.parents) + 1

    @property
    def leaves(self) -> Indices:
        """The nodes without children, ascending."""
        return np.flatnonzero(np.bincount(self.parents, minlength=self.n_nodes) == 0)

    def for_core(self) -> tuple[Indices, CoreRows, Floats]:
        return borrowable(self.parents, np.uint32), to_core(self.centres), borrowable(self.offsets)


class Leaves(NamedTuple):
    """The leaves' models, one after another in each field. `src/local/leaves.rs` has the layout."""

    #: How many classes each leaf has seen. For regression, all rows are of the class 0.
    class_counts: Unsigned
    #: Those classes, and how many vectors each has. A ridge's vectors all count for the first.
    classes: Unsigned
    class_sizes: Unsigned
    #: The indices of those vectors.
    support: Unsigned
    coefficients: Vector
    intercepts: Vector

    def check(self) -> None:
        require(len(self.classes) == len(self.class_sizes), "the leaves' arrays do not fit")

    def for_core(self, dtype: type) -> "Leaves":
        return Leaves(*map(borrowable, self, [np.uint32] * 4 + [dtype] * 2))


def graft(top: Tree, trees: list[Tree], leaves: list[Leaves]) -> tuple[Tree, Leaves]:
    """With one of `trees` in place of each leaf of `top`. All `leaves` share their vectors."""
    joined, nodes = [top], top.n_nodes
    for leaf, tree in zip(top.leaves, trees, strict=True):
        parents = tree.parents.astype(np.intp)
        joined.append(tree._replace(parents=np.where(parents, parents + nodes - 1, leaf)))
        nodes += len(parents)
    # A branch that is one leaf stays at its node of `top`, and so comes before the others.
    in_order = [leaves[i] for i in np.argsort([tree.n_nodes > 1 for tree in trees], kind="stable")]
    return Tree.joined(joined), Leaves(*map(np.concatenate, zip(*in_order, strict=True)))
