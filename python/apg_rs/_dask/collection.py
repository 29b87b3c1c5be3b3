"""Telling Dask's collections from other input, without importing Dask."""

from apg_rs._base.types import Data


def is_lazy(data: Data) -> bool:
    """Whether it is a Dask array, DataFrame or Series."""
    return hasattr(type(data), "to_delayed") and hasattr(type(data), "ndim")


def is_frame(data: Data) -> bool:
    """Whether lazy data is a DataFrame or a Series, and not an array."""
    return hasattr(data, "map_partitions")


def in_whole_rows(array: Data) -> Data:
    """A Dask array, chunked along its first axis alone."""
    split = [axis for axis in range(1, array.ndim) if array.numblocks[axis] > 1]
    return array.rechunk(dict.fromkeys(split, -1), method="tasks") if split else array
