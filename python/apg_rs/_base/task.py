"""What to learn from the rows."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from apg_rs._base.kernels import Kernel
from apg_rs._base.moments import location_and_spread
from apg_rs._base.status import is_warning
from apg_rs._base.types import Floats, Indices

#: Targets get a warning if their spread is over this, and over this share of the bounds' sum.
_LARGE_SPREAD = 100.0
_REACHED_SHARE = 0.1


class Task(NamedTuple):
    """What to learn: classes from `labels`, a function from `targets`, or else one class."""

    labels: Indices | None = None
    classes: int = 0
    targets: Floats | None = None
    nu: float | None = None
    epsilon: float = 0.0

    @staticmethod
    def joined(parts: list["Task"]) -> "Task":
        """One task on the rows of all `parts`, which all have labels or all have targets."""
        values: Any = [part.targets if part.labels is None else part.labels for part in parts]
        if parts[0].labels is None:
            return parts[0]._replace(targets=np.concatenate(values))
        return parts[0]._replace(labels=np.concatenate(values))

    def take(self, rows: Indices | slice) -> "Task":
        """The same task on some of the rows."""
        return self._replace(
            labels=None if self.labels is None else self.labels[rows],
            targets=None if self.targets is None else self.targets[rows],
        )

    def outputs(self) -> Floats:
        """A column of the targets, or one of 0 and 1 for each class."""
        if self.targets is not None:
            return self.targets[:, None]
        assert self.labels is not None
        return np.equal.outer(self.labels, range(self.classes)).astype(np.float64)


def scale_bounds(C: float, weights: Floats) -> Floats:
    """Each row's bound: C times its weight. Without weight that is 0, even if C is infinite."""
    return np.multiply(C, weights, out=np.zeros_like(weights), where=weights > 0)


def warn_of_scale(kernel: Kernel, targets: Floats, total_bound: float) -> None:
    """Under a kernel of at most 1, a model can vary by only a small share of the bounds' sum."""
    (spread,) = location_and_spread(targets[:, None])[1]
    is_large = spread > max(_LARGE_SPREAD, _REACHED_SHARE * total_bound)
    if kernel.is_bounded and is_large and is_warning():
        warnings.warn(
            f"The target's scale, about {spread:.3g}, is too large for C, so the model is nearly "
            "constant. Standardise the target, as with TransformedTargetRegressor, or raise C.",
            stacklevel=3,
        )
