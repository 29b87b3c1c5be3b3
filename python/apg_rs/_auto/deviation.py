"""The standard deviation of a target about its answer, from the error that is expected there."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from apg_rs._auto.options import Options
from apg_rs._base.record import Record, require
from apg_rs._base.types import Floats


@dataclass(eq=False)
class Deviation(Record):
    """`factor` · √(expected² + `floor`²).

    The floor is for rare events. Most rows where those are unlikely have almost no error, and a
    few have a large one. An expected error is the usual one, and misses those few.
    """

    factor: float = 1.0
    floor: float = 0.0

    def check(self) -> None:
        require(self.factor >= 0 and self.floor >= 0, "a standard deviation is negative")

    @classmethod
    def fit(cls, errors: Floats, expected: Floats, weights: Floats) -> Self:
        """It matches the held-out `errors`' mean square, and as far as it can that of each third.

        Row by row, the likelihood would favour no floor for the many rows without any error.
        """
        mean = partial(np.average, axis=-1, weights=weights)
        floors = np.sqrt(mean(expected**2)) * Options.DEVIATION_FLOORS
        shapes = expected**2 + floors[:, None] ** 2
        scales, misfits = mean(errors**2) / mean(shapes), np.zeros(len(floors))
        for third in np.array_split(np.argsort(expected, kind="stable"), min(3, len(errors))):
            observed = np.average(errors[third] ** 2, weights=weights[third])
            variances = scales * np.average(shapes[:, third], axis=1, weights=weights[third])
            variances = variances.clip(np.finfo(float).tiny)
            misfits += observed / variances + np.log(variances)
        best = misfits.argmin()
        return cls(float(np.sqrt(scales[best])), float(floors[best]))

    def of(self, expected: Any) -> Any:
        """In NumPy's terms. The export to ONNX traces this."""
        return self.factor * np.sqrt(expected * expected + self.floor**2)
