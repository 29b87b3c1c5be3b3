"""A fitted local ridge: a linear map, a tree of granules in its space, and a ridge in each leaf."""

from dataclasses import dataclass

import numpy as np

from apg_rs._base.inputs import MAX_CLASSES
from apg_rs._base.kernels import Exponential, Kernel, Rbf
from apg_rs._base.record import Matrix, require
from apg_rs._base.resources import new_job
from apg_rs._base.types import Floats, Rows
from apg_rs._core import Job, LocalRidge
from apg_rs._numerics.linear_map import LinearMap
from apg_rs._numerics.model import FittedModel
from apg_rs._numerics.tree import Leaves, Tree
from apg_rs._numerics.warp import Warp


@dataclass(eq=False)
class LocalRidgeModel(FittedModel):
    """The outputs estimate a target, or else each class's probability.

    `vectors` are the training rows before the map, so that models under several maps share them.
    """

    kernel: Kernel
    linear_map: LinearMap
    tree: Tree
    vectors: Matrix
    leaves: Leaves
    outputs: int
    #: What the rows go through before the map.
    warp: Warp | None = None

    paired_classes = None

    def check(self) -> None:
        require(isinstance(self.kernel, Exponential | Rbf), "a local ridge has no kernel")
        require(0 < self.outputs <= MAX_CLASSES, "the number of outputs is out of range")
        self.linear_map.check_columns(self.vectors.shape[1])
        if self.warp:
            self.warp.check_columns(self.vectors.shape[1])
        self.packed(new_job(None))

    @property
    def n_outputs(self) -> int:
        return self.outputs

    def embed(self, X: Rows) -> Rows:
        return self.linear_map.single(self.warp.in_place(X) if self.warp else X)

    def _outputs(self, X: Rows, job: Job, signs_only: bool) -> Floats:
        if "_mapped" not in vars(self):
            self._mapped = self.embed(self.vectors)
        return self.packed(job).evaluate(job, self._mapped, self.embed(X))

    def packed(self, job: Job) -> LocalRidge:
        """The core's form of the model. Making it checks that the arrays fit one another."""
        if "_ridge" not in vars(self):
            shape = len(self.vectors), len(self.linear_map.columns)
            tree, leaves = self.tree.for_core(), self.leaves.for_core(np.float32)
            self._ridge = LocalRidge(job, self.kernel, tree, shape, leaves, self.outputs)
        return self._ridge
