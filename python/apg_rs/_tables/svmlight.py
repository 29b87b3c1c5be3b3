"""Lines of LIBSVM's text, `label index:value …`, through scikit-learn's reader."""

import io
from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from apg_rs._base.types import Floats, Rows

#: SciPy's sparse products take memory for every column, used or not.
MAX_INDEX = 2**26


def parse(lines: Sequence[str], first_line: int) -> tuple[Rows, Floats]:
    """The rows, with index i in column i, and their labels. An error names its line."""
    try:
        return _parse(lines)
    except (ValueError, OverflowError) as error:
        if len(lines) > 1:
            half = len(lines) // 2
            parse(lines[:half], first_line)
            parse(lines[half:], first_line + half)
        cause = error if isinstance(error, ValueError) else _TOO_WIDE
        raise ValueError(
            f"line {first_line} is not of the form 'label index:value ...': {cause}"
        ) from None


_TOO_WIDE = f"an index is past the limit of {MAX_INDEX:,}"


def _parse(lines: Sequence[str]) -> tuple[Rows, Floats]:
    # Its package is slow to import.
    from sklearn.datasets import load_svmlight_file

    rows, labels = load_svmlight_file(io.BytesIO("\n".join(lines).encode()), zero_based=True)
    if rows.shape[1] > MAX_INDEX + 1:
        raise ValueError(_TOO_WIDE)
    if not (np.isfinite(rows.data).all() and np.isfinite(labels).all()):
        raise ValueError("a number is not finite")
    return sp.csr_array(rows), labels


def first_index(rows: Rows) -> int:
    """The index of the first column: 1, as is the custom, unless 0 is in use."""
    return int(rows.indices.min(initial=1))


def columns_from(rows: Rows, first: int, count: int) -> Rows:
    """That many columns of parsed rows, however many of them the lines mentioned."""
    shape = (rows.shape[0], max(rows.shape[1], first + count))
    return sp.csr_array((rows.data, rows.indices, rows.indptr), shape)[:, first : first + count]
