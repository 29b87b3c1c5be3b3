"""What the granular loop asks of all the rows. All else it does on samples."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import numpy as np

from apg_rs import _core
from apg_rs._inputs import to_core
from apg_rs._kernel import Kernel, Moments
from apg_rs._types import Floats, Rows

if TYPE_CHECKING:
    from apg_rs._backends.memory import InMemory

#: The ridge on K, relative to its diagonal: what float32 and float64 need to stay accurate.
_RIDGE = {"rbf": 1e-6, "linear": 1e-11}

#: Maps (job, corner width, some outputs' signs and parameters) to losses and gradients.
Pass = Callable[[_core.Job, float, Floats, Floats], tuple[Floats, Floats]]
#: Maps a size to that many rows, and to how many rows each of them stands for.
Sampler = Callable[[int], tuple["InMemory", Floats]]


class Basis(NamedTuple):
    """A model's centres, packed by the core for rows like those of `sample`."""

    kernel: Kernel
    centres: Rows
    sample: Rows
    packed: _core.Basis

    @classmethod
    def pack(cls, kernel: Kernel, centres: Rows, sample: Rows, job: _core.Job) -> Self:
        packed = _core.Basis(job, kernel, to_core(centres), to_core(sample), _RIDGE[kernel.name])
        return cls(kernel, centres, sample, packed)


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
