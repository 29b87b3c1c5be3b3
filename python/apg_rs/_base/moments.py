"""The moments from which `gamma="scale"` comes, and the columns' robust spreads."""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from apg_rs._base.slices import row_slices
from apg_rs._base.types import Floats, Rows

#: Values for each step of a pass over dense rows, which must not be copied whole.
_CHUNK_VALUES = 1 << 16
#: A code fills this share of its column, beside other values that lie far from it.
_MIN_CODE_SHARE = 0.5
_MIN_OTHER_VALUES = 10
_MIN_CODE_SPREADS = 20.0
#: A residual beyond this many times the median is an outlier, and counts as that much.
_OUTLIER_MEDIANS = 10


class Moments(NamedTuple):
    """The shape of some rows, and the mean and the variance of all their values.

    Both are measured from one of the values, which makes a constant X's variance exactly 0.
    """

    rows: int
    columns: int
    mean: float
    variance: float
    #: The share of the values that are not 0.
    density: float

    @classmethod
    def of(cls, X: Rows) -> Self:
        size = X.shape[0] * X.shape[1]
        if sp.issparse(X):
            origin = X.data[0] if X.nnz == size else 0.0
            chunks = [X.data]
        else:
            origin = X[0, 0]
            chunks = [X[rows] for rows in row_slices(len(X), _CHUNK_VALUES // X.shape[1])]
        total = squares = np.float64(0.0)
        density = sum(np.count_nonzero(chunk != 0) for chunk in chunks) / size
        with np.errstate(all="ignore"):
            for chunk in chunks:
                shifted = np.subtract(chunk, origin, dtype=np.float64, order="C").ravel()
                total += shifted.sum()
                squares += np.einsum("i,i", shifted, shifted)
            variance = np.maximum(squares / size - (total / size) ** 2, 0.0)
            mean = float(origin + total / size)
        return cls(X.shape[0], X.shape[1], mean, float(variance), density)

    @classmethod
    def pooled(cls, parts: list[Self]) -> Self:
        rows, columns, means, variances, densities = map(np.array, zip(*parts, strict=True))
        with np.errstate(all="ignore"):
            shifts = means - means[0]
            shift = np.average(shifts, weights=rows)
            variance = np.average(variances + (shifts - shift) ** 2, weights=rows)
        mean, density = means[0] + shift, np.average(densities, weights=rows)
        return cls(int(rows.sum()), int(columns[0]), *map(float, (mean, variance, density)))


def location_and_spread(columns: Floats) -> tuple[Floats, Floats]:
    """Each column's median, and what would be its standard deviation if it were normal.

    That comes from the middle four fifths, so outliers do not count. In case more are outliers, or
    all those are equal as in a rare indicator, it is held to the median of the distances above 0.
    """
    low, median, high = np.quantile(columns, [0.1, 0.5, 0.9], axis=0)
    distances = np.sort(np.abs(columns - median), axis=0)
    middles = (np.count_nonzero(distances == 0, axis=0) + len(columns)) // 2
    typical = np.take_along_axis(distances, middles[None].clip(max=len(columns) - 1), axis=0)[0]
    return median, np.where(high > low, np.minimum(high - low, 8 * typical), typical) / 2.56


def without_codes(columns: Floats) -> Floats:
    """Where one value fills most of a column, far from the others, those are repeated in its place.

    Such a value, like -9999, marks a gap and says nothing of the column's location or spread.
    """
    columns, medians = columns.copy(), np.median(columns, axis=0)
    for i in np.flatnonzero((columns == medians).mean(axis=0) >= _MIN_CODE_SHARE):
        others = columns[columns[:, i] != medians[i], i]
        if len(np.unique(others)) >= _MIN_OTHER_VALUES:
            (centre,), (spread,) = location_and_spread(others[:, None])
            if abs(centre - medians[i]) > _MIN_CODE_SPREADS * spread:
                columns[:, i] = np.resize(others, len(columns))
    return columns


def clip_outliers(residuals: Floats, epsilon: float) -> Floats:
    """Clipped, so that a few wild targets do not decide a mean."""
    limit = _OUTLIER_MEDIANS * (np.median(np.abs(residuals)) + epsilon) or np.inf
    return np.asarray(residuals.clip(-limit, limit))
