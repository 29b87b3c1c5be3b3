"""The granular SVM's loop.

Its five steps are those of Cheng and Wang, "Granular SVM algorithm based on affinity propagation",
Journal of Frontiers of Computer Science and Technology 14(7), 2020. Here each round trains on a
sample, the centres also move, and the loop goes on for as long as held-out rows show that it pays.
"""

from typing import Any, NamedTuple

import numpy as np

from apg_rs._base.kernels import GranularKernel
from apg_rs._base.parameters import draw_seed
from apg_rs._base.status import Status
from apg_rs._core import DeadlineError
from apg_rs._granular.given_kernel import GivenKernel
from apg_rs._granular.goals import Goal
from apg_rs._granular.history import History
from apg_rs._granular.learned_kernel import LearnedKernel
from apg_rs._granular.plan import GranularPlan
from apg_rs._granular.samples import Samples
from apg_rs._granular.splitting import measure, split
from apg_rs._granular.trainer import Trainer
from apg_rs._numerics.expansion import ExpansionModel
from apg_rs._numerics.model import FittedModel
from apg_rs._numerics.training_set import TrainingSet
from apg_rs._rows.backend import Backend


class GranularFit(NamedTuple):
    history: History
    status: Status
    #: The last round's model, and rows that it was trained without.
    validation: tuple[FittedModel, TrainingSet] | None = None

    @property
    def model(self) -> ExpansionModel:
        return self.history.rounds[-1]["model"]


def fit_granular(
    goal: Goal,
    kernel: GranularKernel | None,
    rows: Backend,
    plan: GranularPlan,
    rng: np.random.Generator,
) -> GranularFit:
    """Without a `kernel`, one is learned."""
    samples, history, job = Samples(rows, plan, rng), History(plan.budget), plan.training
    trainer: Trainer[Any] = (
        GivenKernel(kernel, goal, samples, plan, rng)
        if kernel
        else LearnedKernel(goal, samples, plan, rng)
    )
    sample, status = trainer.first_sample, Status.CONVERGED

    # 1. Cluster the rows into granules, by affinity propagation.
    model = trainer.granulate(samples.to_granulate, plan.sizes[0])
    # 2. Train on their centres.
    model = trainer.train_first(model)
    history.add("exemplars", model, len(sample.training))
    try:
        for size in trainer.later_sizes:
            plan.start_round(history)
            sample = samples.for_round(size)
            # 3. Measure how mixed each granule is, how wide, and how near the boundary.
            members = sample.to_split(size)
            granules = measure(trainer.goal, trainer.kernel_of(model), model, members, job)
            # 4. Split those that are mixed or near the boundary.
            centres, parents = split(granules, size, draw_seed(rng), job)
            # 5. Train again.
            grown = trainer.train_again(model.with_centres(centres, parents), sample)

            if not trainer.accepts(gain := trainer.gain(sample, model, grown, job)):
                break
            model = grown
            history.add("split", model, len(sample.training), len(np.unique(parents)))
            if not len(parents) or trainer.has_converged(gain, sample, size):
                break
    except DeadlineError:
        status = Status.OUT_OF_TIME

    status = Status.worst([status, trainer.finish(model, sample, history)])
    return GranularFit(history, status, (model, sample.held_out) if sample.held_out else None)
