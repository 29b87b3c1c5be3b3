"""What the granular loop asks of all the rows. All else it does on samples."""

from typing import Protocol

import numpy as np

from apg_rs._base.kernels import Kernel
from apg_rs._base.moments import Moments
from apg_rs._base.task import warn_of_scale
from apg_rs._numerics.basis import Basis, Pass
from apg_rs._numerics.training_set import Sampler

_SCALE_ROWS = 1024


class Backend(Protocol):
    """Rows, what to learn of them, and their weights, which include the factor C."""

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


def check_scale(rows: Backend, kernel: Kernel) -> None:
    """Warn if the targets are too large for C, as a sample shows them."""
    sample, counts = rows.sampler(np.random.default_rng(0))(_SCALE_ROWS)
    assert sample.task.targets is not None
    warn_of_scale(kernel, sample.task.targets, float((counts * sample.weights).sum()))
