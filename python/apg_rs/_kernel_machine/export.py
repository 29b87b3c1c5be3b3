"""What LIBSVM's format and ONNX need to know of a model, whichever estimator holds it."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from apg_rs._base.types import Labels
from apg_rs._numerics.calibration import Calibration
from apg_rs._numerics.expansion import ExpansionModel

if TYPE_CHECKING:
    from apg_rs._tables.encode.layouts import Layout


@dataclass(frozen=True)
class Export:
    estimator: Any
    model: ExpansionModel
    classes: Labels | None = None
    calibration: Calibration | None = None
    #: Whether tied votes go to the most confident class, and not to the first.
    breaks_ties: bool = True
    #: Whether the decision values are those of the pairs of classes, and not the classes' votes.
    shows_pairs: bool = False
    columns: "Layout | None" = None
    #: No value is answered outside these.
    bounds: tuple[float, float] = (-math.inf, math.inf)
