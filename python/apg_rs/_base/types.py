"""Names for the kinds of array that the package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Singles: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
#: Class labels of any type.
Labels: TypeAlias = NDArray[Any]
#: What a user passes for X: an array, a data frame, nested lists or a sparse matrix.
Data: TypeAlias = Any
#: Checked rows: a float32 or float64 array, or CSR with sorted, distinct indices.
Rows: TypeAlias = Any
#: Rows as the core takes them: an array, or CSR as (columns, indptr, indices, data).
CoreRows: TypeAlias = (
    NDArray[np.floating[Any]] | tuple[int, NDArray[np.int64], NDArray[np.int32], Floats]
)
Seed: TypeAlias = int | np.random.RandomState | None
