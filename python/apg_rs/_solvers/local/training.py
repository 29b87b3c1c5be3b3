"""An exact SVM in each granule of a partition."""

from typing import NamedTuple

import numpy as np

from apg_rs import _core
from apg_rs._base.kernels import Kernel
from apg_rs._base.local_model import Leaves, LocalModel
from apg_rs._base.status import Status
from apg_rs._solvers.local.growth import Granule, Partition
from apg_rs._solvers.rows import InMemory
from apg_rs._solvers.smo import Limits


class Trainer(NamedTuple):
    """What all the SVMs have in common."""

    kernel: Kernel
    limits: Limits

    def train(
        self, rows: InMemory, partition: Partition, job: _core.Job
    ) -> tuple[LocalModel, Status]:
        """A leaf that has no granule in `partition` gets no SVM, and all its outputs are 0."""
        empty = Granule.of(np.empty(0, np.uint32))
        granules = [partition.granules.get(leaf, empty) for leaf in partition.tree.leaves.tolist()]
        arrays, status = _core.train_leaves(
            job,
            rows.core_rows,
            self.kernel,
            rows.task,
            rows.bounds,
            granules,
            **self.limits.for_core(),
        )
        leaves, is_vector = Leaves(*arrays), np.zeros(len(rows), bool)
        is_vector[leaves.support] = True
        places = is_vector.cumsum(dtype=np.uint32) - is_vector
        leaves = leaves._replace(support=places[leaves.support])
        vectors = rows.X[np.flatnonzero(is_vector)]
        return LocalModel(self.kernel, partition.tree, vectors, leaves, rows.classes), Status[
            status
        ]
