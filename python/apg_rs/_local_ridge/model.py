"""A fitted local ridge: a linear map, a tree of granules in its space, and a ridge in each leaf."""

from dataclasses import dataclass

import numpy as np

from apg_rs._base.inputs import MAX_CLASSES
from apg_rs._base.kernels import Exponential, Kernel, Rbf
from apg_rs._base.record import Matrix, require
from apg_rs._base.resources import new_job
from apg_rs._base.types import Floats, Rows
from apg_rs._core import Embedding, Job, LocalRidge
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
        return embedding(self.warp, self.linear_map).apply(np.asarray(X, np.float32))

    def _outputs(self, X: Rows, job: Job, signs_only: bool) -> Floats:
        return self.packed(job).evaluate(job, np.asarray(X, np.float32))

    def packed(self, job: Job) -> LocalRidge:
        """The core's form of the model. Making it checks that the arrays fit one another."""
        if "_ridge" not in vars(self):
            space = embedding(self.warp, self.linear_map)
            vectors = np.asarray(self.vectors, np.float32)
            tree, leaves = self.tree.for_core(), self.leaves.for_core(np.float32)
            self._ridge = LocalRidge(job, self.kernel, space, tree, vectors, leaves, self.outputs)
        return self._ridge


def embedding(warp: Warp | None, linear_map: LinearMap) -> Embedding:
    """The map, of rows whose numbers have first been through any `warp`."""
    (columns, shifts, factors, mixing, scales), curves = linear_map, warp.curves if warp else {}
    steps = shifts, factors, np.empty(0) if mixing is None else mixing.T.ravel(), scales
    return Embedding(
        [(column, curves.get(column)) for column in columns.tolist()],
        [np.asarray(step, np.float64) for step in steps],
    )
