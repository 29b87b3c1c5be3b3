"""A fitted local model: a tree of granules, with an SVM in each leaf."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from apg_rs._base.inputs import MAX_CLASSES, stack, to_core
from apg_rs._base.kernels import Kernel
from apg_rs._base.record import FiniteRows, require
from apg_rs._base.resources import new_job
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._core import Job, LocalExpansion
from apg_rs._numerics.model import FittedModel, pair_sign
from apg_rs._numerics.tree import Leaves, Tree, graft


@dataclass(eq=False)
class LocalModel(FittedModel):
    """`leaves` are in the order of the tree's. Neighbouring ones share some of the `vectors`.

    The outputs are for the pairs of all `n_classes`, or one for regression, which has 0. Where a
    leaf has seen only one class of a pair, that class wins by a constant.
    """

    kernel: Kernel
    tree: Tree
    vectors: FiniteRows
    leaves: Leaves
    n_classes: int

    def check(self) -> None:
        require(not self.kernel.is_precomputed, "a local model has no kernel")
        is_count = self.n_classes == 0 or 2 <= self.n_classes <= MAX_CLASSES
        require(is_count, "the number of classes is out of range")
        self.packed(new_job(None))

    def describe(self, summary: dict[str, Any]) -> None:
        super().describe(summary)
        summary["granules"] = len(self.tree.leaves)

    @cached_property
    def paired_classes(self) -> int | None:  # type: ignore[override]
        return self.n_classes if self.n_classes > 2 else None

    @property
    def n_outputs(self) -> int:
        return max(1, self.n_classes * (self.n_classes - 1) // 2)

    def descend(self, X: Rows, job: Job) -> Indices:
        """Each row's index among the leaves."""
        return self.packed(job).descend(job, to_core(X))

    def _outputs(self, X: Rows, job: Job, signs_only: bool) -> Floats:
        values = self.packed(job).evaluate(job, to_core(X), signs_only)
        return np.multiply(values, pair_sign(self.n_classes), out=values)

    def packed(self, job: Job) -> LocalExpansion:
        """The core's form of the model. Making it checks that the arrays fit one another."""
        if "_expansion" not in vars(self):
            arrays = self.tree.for_core(), to_core(self.vectors), self.leaves.for_core(np.float64)
            self._expansion = LocalExpansion(job, self.kernel, *arrays, self.n_classes)
        return self._expansion

    @classmethod
    def grafted(cls, top: Tree, branches: list[Self]) -> Self:
        """The model with one of `branches` in place of each leaf of `top`."""
        if top.n_nodes == 1:
            return branches[0]
        starts = np.cumsum([0, *(branch.vectors.shape[0] for branch in branches)], dtype=np.uint32)
        shifted = [
            branch.leaves._replace(support=branch.leaves.support + start)
            for branch, start in zip(branches, starts, strict=False)
        ]
        tree, leaves = graft(top, [branch.tree for branch in branches], shifted)
        vectors = stack([branch.vectors for branch in branches])
        return cls(branches[0].kernel, tree, vectors, leaves, branches[0].n_classes)
