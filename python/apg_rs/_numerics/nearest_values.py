"""The nearest of some values on a line."""

import numpy as np

from apg_rs._base.types import Floats


def distances_to(ascending: Floats, asked: Floats) -> Floats:
    """From each of `asked`."""
    padded, after = np.concatenate([[-np.inf], ascending, [np.inf]]), ascending.searchsorted(asked)
    return np.asarray(np.minimum(asked - padded[after], padded[after + 1] - asked))
