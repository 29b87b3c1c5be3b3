"""An exact SVM in each granule of a partition."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from apg_rs import _core
from apg_rs._base.kernels import Kernel
from apg_rs._base.local_model import Leaves, LocalModel
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Indices
from apg_rs._solvers.held_out import loosened, own_decisions
from apg_rs._solvers.local.growth import Granule, Partition
from apg_rs._solvers.rows import InMemory
from apg_rs._solvers.smo import Limits


class Trained(NamedTuple):
    model: LocalModel
    #: The solver's steps in all granules together.
    steps: int
    status: Status


class Trainer(NamedTuple):
    """What all the SVMs have in common."""

    kernel: Kernel
    limits: Limits

    def train(self, rows: InMemory, partition: Partition, job: _core.Job) -> Trained:
        """A leaf that has no granule in `partition` gets no SVM, and all its outputs are 0."""
        empty = Granule.of(np.empty(0, np.uint32))
        granules = [partition.granules.get(leaf, empty) for leaf in partition.tree.leaves.tolist()]
        arrays, steps, status = _core.train_leaves(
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
        model = LocalModel(self.kernel, partition.tree, vectors, leaves, rows.classes)
        return Trained(model, steps, Status[status])

    def predict_held_out(
        self, rows: InMemory, partition: Partition, held_out: Indices, job: _core.Job
    ) -> tuple[Floats, Trained]:
        """Train without the rows `held_out`, and score them: for classes, on their own pairs."""
        bounds = rows.bounds.copy()
        bounds[held_out] = 0.0
        quick = self._replace(limits=loosened(self.limits))
        trained = quick.train(replace(rows, bounds=bounds), partition, job)
        own, untimed = rows.take(held_out), job.without_deadline()
        if not rows.classes:
            return trained.model.evaluate(own.X, untimed), trained
        return own_decisions(trained.model, own.X, own.codes, rows.classes, untimed), trained
