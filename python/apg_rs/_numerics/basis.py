"""A model's centres, packed for passes over rows."""

from collections.abc import Callable
from typing import NamedTuple, Self

from apg_rs import _core
from apg_rs._base.inputs import to_core
from apg_rs._base.kernels import GranularKernel, Kernel
from apg_rs._base.types import Floats, Rows

#: Maps a job, the Huber width and a row (β, b) for each output to the loss and its gradient.
Pass = Callable[[_core.Job, float, Floats], tuple[float, Floats]]


class Basis(NamedTuple):
    """A model's centres, packed by the core for rows like those of `sample`."""

    kernel: Kernel
    centres: Rows
    sample: Rows
    packed: _core.Basis

    @classmethod
    def pack(cls, kernel: Kernel, centres: Rows, sample: Rows, job: _core.Job) -> Self:
        assert isinstance(kernel, GranularKernel)
        packed = _core.Basis(job, kernel, to_core(centres), to_core(sample), kernel.ridge)
        return cls(kernel, centres, sample, packed)
