"""How to bring a column of numbers to a common scale, whatever its tails and codes."""

import re

import numpy as np

from apg_rs._base.types import Floats

#: In robust standard deviations: the plain one from which tails count as heavy.
_HEAVY_TAIL_DEVIATION = 3
_HEAVY_TAIL_START = 3
_LIGHT_TAIL_START = 1e6
#: Repeated values are codes if they widen the spread of the different values by this factor.
_CODE_SPREAD_RATIO = 30
#: If one quartile is this much farther from the median than the other, all is a tail.
_SKEWED_QUARTILE_RATIO = 2
#: Of a normal distribution lie within this many standard deviations.
_THREE_QUARTERS = 1.15
#: Up to this many different numbers, each may have a meaning of its own.
FEW_VALUES = 10
#: Among those, a code such as -999 lies this many times the others' range from them.
_CODE_GAP = 10
_CODE_LIKE = re.compile(r"-\d{2,}|9{2,}\d?")


def centre_and_scale(numbers: Floats, weights: Floats | None = None) -> tuple[float, float]:
    """Huge numbers are shrunk first, or their squares would overflow."""
    if not (size := float(np.abs(numbers).max(initial=0))):
        return 0.0, 1.0
    shrunk = numbers / size
    mean = np.average(shrunk, weights=weights)
    variance = np.average(np.square(shrunk - mean), weights=weights)
    return float(mean) * size, float(np.sqrt(variance)) * size or 1.0


def _robust_deviation(numbers: Floats, median: float) -> float:
    away = np.sort(np.abs(numbers[numbers != median] - median))
    return float(away[3 * len(away) // 4]) / _THREE_QUARTERS if len(away) else 1.0


def tails(numbers: Floats, median: float, deviation: float) -> tuple[float, float, float]:
    """Where the two tails begin, and their unit."""
    unit = _robust_deviation(numbers, median)
    if len(different := np.unique(numbers)) > FEW_VALUES:
        # A frequent code such as -9999 would pass for the bulk, and leave the rest no room.
        middle = float(np.median(different))
        if unit > _CODE_SPREAD_RATIO * (spread := _robust_deviation(different, middle)):
            return middle - _HEAVY_TAIL_START * spread, middle + _HEAVY_TAIL_START * spread, spread
    if deviation <= _HEAVY_TAIL_DEVIATION * unit:
        return median - _LIGHT_TAIL_START * unit, median + _LIGHT_TAIL_START * unit, unit
    least, lower, upper = np.quantile(numbers, [0.05, 0.25, 0.75]).tolist()
    if least < lower < median and upper - median > _SKEWED_QUARTILE_RATIO * (median - lower):
        return least, least, lower - least
    return median - _HEAVY_TAIL_START * unit, median + _HEAVY_TAIL_START * unit, unit


def codes_among(numbers: Floats) -> list[float]:
    """Those that stand for a missing value among a few others, which they would crowd together."""
    different = np.unique(numbers)
    if len(different) > 2 * FEW_VALUES:
        return []
    is_like = np.array([bool(_CODE_LIKE.fullmatch(f"{value:.15g}")) for value in different], bool)
    if not 1 < len(others := different[~is_like]) <= FEW_VALUES:
        return []
    gaps = np.maximum(others[0] - different, different - others[-1])
    return list(different[is_like & (gaps / _CODE_GAP > np.ptp(others))].tolist())
