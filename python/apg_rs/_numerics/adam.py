"""Parameters as Adam takes them. The one implementation, `src/adam.rs`, steps a flat vector."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from apg_rs._base.types import Floats

#: A named tuple of arrays.
Arrays = TypeVar("Arrays", bound=tuple[Any, ...])


def flatten(arrays: Iterable[Any]) -> Floats:
    return np.concatenate([np.ravel(array) for array in arrays])


def unflatten(values: NDArray[Any], like: Arrays) -> Arrays:
    """The inverse of `flatten`, as views of `values` in the shapes of `like`."""
    parts = np.split(values, np.cumsum([array.size for array in like[:-1]]))
    return type(like)(*map(np.reshape, parts, map(np.shape, like)))


def for_each_parameter(values: Iterable[Any], like: Arrays) -> Floats:
    """A flat vector, from a value for each array of `like`, such as its learning rate."""
    return flatten(map(np.broadcast_to, values, map(np.shape, like)))
