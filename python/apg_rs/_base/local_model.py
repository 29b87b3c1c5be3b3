"""A fitted local model: a tree of granules, with an SVM in each leaf."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from apg_rs._base.inputs import stack, to_core
from apg_rs._base.kernels import Kernel
from apg_rs._base.outputs import Model
from apg_rs._base.types import CoreRows, Floats, Indices, Rows
from apg_rs._core import Job, LocalExpansion


class Tree(NamedTuple):
    """The nodes under the root, which is node 0. Place i in each field is for node i + 1.

    A row descends to the child with the least squared distance from its centre, plus its offset.
    """

    parents: Indices
    centres: Rows
    offsets: Floats

    @classmethod
    def root(cls, X: Rows) -> Self:
        """The tree of one granule, for rows like `X`."""
        return cls(np.empty(0, np.uint32), X[:0].astype(np.float64), np.empty(0))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        parents, centres, offsets = zip(*parts, strict=True)
        return cls(
            np.concatenate(parents).astype(np.uint32), stack(list(centres)), np.hstack(offsets)
        )

    @property
    def n_nodes(self) -> int:
        return len(self.parents) + 1

    @property
    def leaves(self) -> Indices:
        """The nodes without children, ascending."""
        return np.flatnonzero(np.bincount(self.parents, minlength=self.n_nodes) == 0)

    def for_core(self) -> tuple[Indices, CoreRows, Floats]:
        parents = np.require(self.parents, np.uint32, ("C", "A", "E"))
        return parents, to_core(self.centres), np.require(self.offsets, np.float64, ("C", "A", "E"))


class Leaves(NamedTuple):
    """The leaves' SVMs, one after another in each field, and each in LIBSVM's layout."""

    #: How many classes each leaf has seen. For regression, all rows are of the class 0.
    class_counts: Indices
    #: Those classes, and how many support vectors each has.
    classes: Indices
    class_sizes: Indices
    #: The numbers of those vectors.
    support: Indices
    coefficients: Floats
    intercepts: Floats


@dataclass(eq=False)
class LocalModel(Model):
    """`leaves` are in the order of the tree's. Neighbouring ones share some of the `vectors`.

    The outputs are for the pairs of all `n_classes`, or one for regression, which has 0. Where a
    leaf has seen only one class of a pair, that class wins by a constant.
    """

    kernel: Kernel
    tree: Tree
    vectors: Rows
    leaves: Leaves
    n_classes: int

    def __post_init__(self) -> None:
        self.paired_classes = self.n_classes if self.n_classes > 2 else None

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.__post_init__()

    @property
    def n_outputs(self) -> int:
        return max(1, self.n_classes * (self.n_classes - 1) // 2)

    def descend(self, X: Rows, job: Job) -> Indices:
        """Each row's place among the leaves."""
        return self.packed(job).descend(job, to_core(X))

    def _outputs(self, X: Rows, job: Job, signs_only: bool) -> Floats:
        values = self.packed(job).evaluate(job, to_core(X), signs_only)
        # With two classes, scikit-learn makes the second the positive one.
        return np.negative(values, out=values) if self.n_classes == 2 else values

    def packed(self, job: Job) -> LocalExpansion:
        """The core's form of the model. Making it checks that the arrays fit one another."""
        if "_expansion" not in vars(self):
            kinds = [np.uint32] * 4 + [np.float64] * 2
            arrays = (
                np.require(*each, ("C", "A", "E")) for each in zip(self.leaves, kinds, strict=True)
            )
            tree, vectors = self.tree.for_core(), to_core(self.vectors)
            self._expansion = LocalExpansion(
                job, self.kernel, tree, vectors, Leaves(*arrays), self.n_classes
            )
        return self._expansion

    @classmethod
    def grafted(cls, top: Tree, branches: list[Self]) -> Self:
        """The model with one of `branches` in place of each leaf of `top`."""
        if top.n_nodes == 1:
            return branches[0]
        trees, nodes = [top], top.n_nodes
        for leaf, branch in zip(top.leaves, branches, strict=True):
            parents = branch.tree.parents.astype(np.intp)
            trees.append(branch.tree._replace(parents=np.where(parents, parents + nodes - 1, leaf)))
            nodes += len(parents)
        # A branch that is one leaf stays at its node of `top`, and so comes before the others.
        in_order = sorted(branches, key=lambda branch: branch.tree.n_nodes > 1)
        starts = np.cumsum([0, *(branch.vectors.shape[0] for branch in in_order)], dtype=np.uint32)
        leaves = [
            branch.leaves._replace(support=branch.leaves.support + start)
            for branch, start in zip(in_order, starts, strict=False)
        ]
        return cls(
            branches[0].kernel,
            Tree.joined(trees),
            stack([branch.vectors for branch in in_order]),
            Leaves(*map(np.concatenate, zip(*leaves, strict=True))),
            branches[0].n_classes,
        )
