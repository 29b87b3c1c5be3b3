"""An exact SVM in each granule of a partition."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from apg_rs import _core
from apg_rs._base.kernels import Kernel
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Indices
from apg_rs._local_svm.model import LocalModel
from apg_rs._numerics.growth import Granule, Partition
from apg_rs._numerics.held_out import HeldOutValues, loosened
from apg_rs._numerics.smo import SolverLimits
from apg_rs._numerics.training_set import TrainingSet
from apg_rs._numerics.tree import Leaves


class TrainedLeaves(NamedTuple):
    model: LocalModel
    #: The solver's steps in all granules together.
    steps: int
    status: Status


class LeafTrainer(NamedTuple):
    """What all the SVMs have in common."""

    kernel: Kernel
    limits: SolverLimits

    def train(self, rows: TrainingSet, partition: Partition, job: _core.Job) -> TrainedLeaves:
        """A leaf that has no granule in `partition` gets no SVM, and all its outputs are 0."""
        empty = Granule.of(np.empty(0, np.uint32))
        granules = [partition.granules.get(leaf, empty) for leaf in partition.tree.leaves.tolist()]
        problem = rows.core_rows, self.kernel, rows.task, rows.weights
        arrays, steps, status = _core.train_leaves(
            job, *problem, granules, **self.limits.for_core()
        )
        leaves, is_vector = Leaves(*arrays), np.zeros(len(rows), bool)
        is_vector[leaves.support] = True
        indices = is_vector.cumsum(dtype=np.uint32) - is_vector
        leaves = leaves._replace(support=indices[leaves.support])
        vectors = rows.X[np.flatnonzero(is_vector)]
        model = LocalModel(self.kernel, partition.tree, vectors, leaves, rows.classes)
        return TrainedLeaves(model, steps, Status[status])

    def predict_held_out(
        self, rows: TrainingSet, partition: Partition, held_out: Indices, job: _core.Job
    ) -> tuple[Floats, TrainedLeaves]:
        """Train without the rows `held_out`, and score them: for classes, as in `HeldOutValues`."""
        weights = rows.weights.copy()
        weights[held_out] = 0.0
        quick = self._replace(limits=loosened(self.limits))
        trained = quick.train(replace(rows, weights=weights), partition, job)
        test, job = rows.take(held_out), job.without_deadline()
        if not rows.classes:
            return trained.model.evaluate(test.X, job), trained
        return HeldOutValues.of(
            trained.model, test.X, test.codes, test.weights, job
        ).values, trained
