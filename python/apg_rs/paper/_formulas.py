"""What is measured of a granule, and into how many parts each method then splits it.

The test "Y < 1 + c or H > δ" is the paper's. All else is our reconstruction: our copy of the paper
lacks its formulas for c, H and T, and DGSVM and HGSVM follow their abstracts only.
"""

from typing import NamedTuple

import numpy as np

from apg_rs._base.kernels import GranularKernel
from apg_rs._base.types import Floats, Indices, Mask
from apg_rs._core import Job
from apg_rs._numerics.expansion import KernelModel
from apg_rs._numerics.training_set import Assignment, TrainingSet


class LevelMeasures(NamedTuple):
    """One number for each granule."""

    #: n, the number of members.
    size: Indices
    #: c, H and Y.
    radius: Floats
    mixing_degree: Floats
    distance: Floats

    @property
    def reaches_margin(self) -> Mask:
        """Y < 1 + c."""
        return self.distance < 1 + self.radius


def feature_radius(model: KernelModel, rows: TrainingSet, granules: Assignment, job: Job) -> Floats:
    """c: the largest distance from the centre to a member, in the kernel's feature space."""
    assert isinstance(model.kernel, GranularKernel)
    return np.sqrt(model.kernel.in_feature_space(granules.largest(granules.squared_distances)))


def mixed_or_near(now: LevelMeasures, first: LevelMeasures, *, para: float, delta: float) -> Floats:
    """APG_SVM: where Y < 1 + c or H > δ, T = ⌈(H + 1 / (1 + Y)) / para⌉ and at least 2."""
    need = now.mixing_degree + 1 / (1 + now.distance)
    is_split = now.reaches_margin | (now.mixing_degree > delta)
    return np.where(is_split, np.maximum(np.ceil(need / para), 2), 1)


def dense_and_near(now: LevelMeasures, first: LevelMeasures, *, para: float) -> Floats:
    """DGSVM: where Y < 1 + c, T = ⌈D / (1 + Y) / para⌉."""
    return np.where(now.reaches_margin, np.ceil(density(now, first) / (1 + now.distance) / para), 1)


def dense_and_wide(now: LevelMeasures, first: LevelMeasures, *, para: float) -> Floats:
    """HGSVM: where Y < 1 + c, T = ⌈D · c / c₀ / para⌉, with c₀ the first level's median c."""
    width = now.radius / _typical(first.radius)
    return np.where(now.reaches_margin, np.ceil(density(now, first) * width / para), 1)


def density(now: LevelMeasures, first: LevelMeasures) -> Floats:
    """D = d / (d + d₀), where d = n / c and d₀ is the first level's median d. 0 without a radius.

    Parts have fewer members than their parent in nearly as wide a ball. So D falls from level to
    level, and the splitting ends by itself.
    """
    densities, at_first = (
        np.divide(size, radius, out=np.zeros_like(radius), where=radius > 0)
        for size, radius, _, _ in (now, first)
    )
    return np.asarray(densities / (densities + _typical(at_first)))


def _typical(values: Floats) -> float:
    """The median over the granules that are more than a point."""
    return float(np.median(values[values > 0])) if values.any() else 1.0
