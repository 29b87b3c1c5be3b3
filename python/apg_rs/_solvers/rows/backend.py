"""What the granular loop asks of all the rows. All else it does on samples."""

from typing import Protocol

import numpy as np

from apg_rs._base.moments import Moments
from apg_rs._solvers.rows.basis import Basis, Pass
from apg_rs._solvers.rows.memory import Sampler


class Backend(Protocol):
    """Rows, what to learn of them, and each row's bound: C times its weight."""

    def __len__(self) -> int: ...

    @property
    def classes(self) -> int:
        """How many classes there are, or 0 for regression."""

    @property
    def values_per_row(self) -> int:
        """How many values an average row stores."""

    def moments(self) -> Moments:
        """Those of all values of the rows."""

    def sampler(self, rng: np.random.Generator) -> Sampler:
        """A source of samples, each of which begins with the rows of the smaller ones."""

    def loss_and_gradient(self, basis: Basis) -> Pass:
        """The pass that sums the loss of models over `basis`, and its gradient."""
