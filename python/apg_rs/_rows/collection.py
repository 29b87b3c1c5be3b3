"""Telling Dask's collections from other input, without importing Dask."""

import sys

from apg_rs._base.types import Data


def is_lazy(data: Data) -> bool:
    """Whether it is a Dask array, DataFrame or Series."""
    array = sys.modules.get("dask.array")
    return is_frame(data) or (array is not None and isinstance(data, array.Array))


def is_frame(data: Data) -> bool:
    """Whether it is a Dask DataFrame or Series."""
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(data, frames.DataFrame | frames.Series)


def in_whole_rows(array: Data) -> Data:
    """A Dask array, chunked along its first axis alone."""
    split = [axis for axis in range(1, array.ndim) if array.numblocks[axis] > 1]
    return array.rechunk(dict.fromkeys(split, -1), method="tasks") if split else array
