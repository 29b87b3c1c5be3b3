"""The refinement loop of every granular SVM.

1. Granulate the rows.
2. Train an SVM on the granules' centres.
3. Split some granules by k-means.
4. Train again, with the parts' centres in place of their parents'. Go to 3.

The steps are those of Cheng and Wang, "Granular SVM algorithm based on affinity propagation",
Journal of Frontiers of Computer Science and Technology 14(7), 2020. A subclass plugs in the rules.
"""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from apg_rs._base.budget import TRAINING_SHARE, TimeBudget
from apg_rs._base.inputs import stack
from apg_rs._base.model import KernelModel
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._core import DeadlineError
from apg_rs._solvers.rows import Granules, InMemory

Stage = Literal["exemplars", "split", "all rows", "exact"]


class Round(TypedDict):
    """One entry of `history_`."""

    stage: Stage
    granules: int
    split: int
    rows: int
    seconds: float
    model: KernelModel


class Choice(NamedTuple):
    """What to split."""

    rows: InMemory
    granules: Granules
    #: Each row's weight in k-means.
    weights: Floats
    #: Into how many parts to split each granule, or 0.
    factors: Indices


class Trained(NamedTuple):
    """A model with a vector for each granule, and the number of rows behind it."""

    model: KernelModel
    rows: int


class Loop(ABC):
    """One fit."""

    def __init__(self, rng: np.random.Generator, time: TimeBudget) -> None:
        self.rng, self.time = rng, time
        self.history: list[Round] = []
        self.status = Status.CONVERGED

    def refine(self) -> KernelModel:
        """The last round's model."""
        self._record("exemplars", self._train(self._granulate()))
        try:
            while choice := self._choose(self.model):
                centres, parents = self._split(choice)
                split = int(np.count_nonzero(np.bincount(parents) > 1))
                self._record("split", self._retrain(centres, parents), split)
        except DeadlineError:
            self.status = Status.OUT_OF_TIME
        return self.model

    @property
    def model(self) -> KernelModel:
        return self.history[-1]["model"]

    @abstractmethod
    def _granulate(self) -> Rows:
        """The centres of the first granules."""

    @abstractmethod
    def _train(self, centres: Rows) -> Trained:
        """The first model."""

    @abstractmethod
    def _choose(self, model: KernelModel) -> Choice | None:
        """The granules of `model` to split, or None to stop."""

    @abstractmethod
    def _retrain(self, centres: Rows, parents: Indices) -> Trained:
        """The model after a split. `parents` has the granule that each centre came from."""

    def _split(self, choice: Choice) -> tuple[Rows, Indices]:
        """The centres of the granules left whole, then those of the parts, and their parents."""
        rows, granules, weights, factors = choice
        job = self.time.until(TRAINING_SHARE)
        parts, parents = rows.split(granules, weights, factors, self._seed(), job)
        whole = np.setdiff1d(np.arange(granules.number), parents)
        return stack([self.model.vectors[whole], parts]), np.concatenate([whole, parents])

    def _seed(self) -> int:
        return int(self.rng.integers(2**63))

    def _record(self, stage: Stage, trained: Trained, split: int = 0) -> None:
        model, rows = trained
        seconds = self.time.elapsed() - sum(earlier["seconds"] for earlier in self.history)
        granules = model.coefficients.shape[1]
        self.history.append(
            Round(
                stage=stage, granules=granules, split=split, rows=rows, seconds=seconds, model=model
            )
        )
