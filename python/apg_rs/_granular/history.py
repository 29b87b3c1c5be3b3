"""What a granular SVM records of its rounds."""

from typing import Literal, TypedDict

from apg_rs._base.budget import TimeBudget
from apg_rs._base.estimator import State
from apg_rs._base.status import Status
from apg_rs._granular.model import LearnedModel
from apg_rs._kernel_machine.base import KernelEstimator
from apg_rs._numerics.expansion import ExpansionModel

Stage = Literal["exemplars", "split", "all rows", "exact"]


class Round(TypedDict):
    """One entry of `history_`."""

    stage: Stage
    granules: int
    split: int
    rows: int
    seconds: float
    model: ExpansionModel


class History:
    def __init__(self, budget: TimeBudget) -> None:
        self.rounds: list[Round] = []
        self._elapsed = budget.elapsed

    def add(self, stage: Stage, model: ExpansionModel, rows: int, split: int = 0) -> None:
        """Add the round that just ended, with its numbers of training rows and split granules."""
        seconds = self._elapsed() - sum(earlier["seconds"] for earlier in self.rounds)
        size = model.vectors.shape[0]
        self.rounds.append(
            Round(stage=stage, granules=size, split=split, rows=rows, seconds=seconds, model=model)
        )


class GranularEstimator(KernelEstimator):
    """Ours or a published one: its model is a sum over centres, which was made in rounds."""

    history_: list[Round]

    def _keep_rounds(self, history: History, status: Status) -> None:
        self.history_, model = history.rounds, history.rounds[-1]["model"]
        self.dual_coef_, self.intercept_ = model.coefficients, model.intercepts
        if isinstance(model, LearnedModel):
            self.components_, self.gammas_ = model.linear_map.matrix(model.vectors), model.widths
        self.centers_, self._model = model.vectors, model
        status.warn()

    def _state(self) -> State:
        """The first rounds' centres are training rows, which no prediction needs."""
        history: list[State] = list(map(dict, self.history_))
        for earlier in history[:-1]:
            earlier.pop("model", None)
        return super()._state() | {"history_": history}
