"""A fitted local ridge: a linear map, a tree of granules in its space, and a ridge in each leaf."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from apg_rs._base.kernels import Kernel
from apg_rs._base.learned_model import LinearMap
from apg_rs._base.local_model import Tree
from apg_rs._base.outputs import Model
from apg_rs._base.types import Floats, Indices, Rows, Singles
from apg_rs._core import Job, LocalRidge


class RidgeLeaves(NamedTuple):
    """The leaves' ridges, one after another in each field."""

    #: How many outputs each leaf has, which are the classes it has seen, and how many vectors.
    output_counts: Indices
    sizes: Indices
    #: The numbers of those outputs, and of those vectors.
    outputs: Indices
    support: Indices
    #: A row for each output, with a column for each vector.
    coefficients: Singles
    intercepts: Singles


@dataclass(eq=False)
class LocalRidgeModel(Model):
    """The outputs estimate a target, or else each class's probability.

    `vectors` are the training rows before the map, so that models under several maps share them.
    """

    kernel: Kernel
    linear_map: LinearMap
    tree: Tree
    vectors: Rows
    leaves: RidgeLeaves
    outputs: int

    paired_classes = None

    @property
    def n_outputs(self) -> int:
        return self.outputs

    def embed(self, X: Rows) -> Rows:
        return self.linear_map.single(X)

    def _outputs(self, X: Rows, job: Job, signs_only: bool) -> Floats:
        if "_mapped" not in vars(self):
            self._mapped = self.embed(self.vectors)
        return self.packed(job).evaluate(job, self._mapped, self.embed(X))

    def packed(self, job: Job) -> LocalRidge:
        """The core's form of the model. Making it checks that the arrays fit one another."""
        if "_ridge" not in vars(self):
            kinds = [np.uint32] * 4 + [np.float32] * 2
            arrays = (
                np.require(*each, ("C", "A", "E")) for each in zip(self.leaves, kinds, strict=True)
            )
            shape = len(self.vectors), len(self.linear_map.columns)
            self._ridge = LocalRidge(
                job, self.kernel, self.tree.for_core(), shape, RidgeLeaves(*arrays), self.outputs
            )
        return self._ridge
