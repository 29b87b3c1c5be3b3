"""Which way a column moves the answers, in the table's own units.

That is the partial dependence of Friedman, "Greedy function approximation", Annals of Statistics
29(5), 2001: the mean answer over some rows, as all of them take one value after another.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from apg_rs._auto.base import AutoKernel
from apg_rs._base.inputs import input_names
from apg_rs._base.types import Floats, Singles
from apg_rs._tables.encode.columns import CategoryColumn, DateColumn, NumberColumn, rescale
from apg_rs._tables.encode.learning import IDENTITIES

_ROWS = 128
_POINTS = 25
_CATEGORIES = 8
#: The ends of a number's range, as quantiles. Past them few rows have shown the effect.
_ENDS = (0.02, 0.98)
_DAY = 86_400
#: For each cycle, what it is called, the seconds since 1970 to try, and the name of each.
_CYCLES = {
    "year": (
        "month",
        (np.arange(12) + 0.5) * 30.44 * _DAY,
        ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
    ),
    "week": ("weekday", (np.arange(7) + 4.0) * _DAY, "Mon Tue Wed Thu Fri Sat Sun".split()),  # noqa: SIM905
    "day": ("hour", np.arange(24) * 3600.0, np.arange(24.0)),
}


class Dependence(NamedTuple):
    title: str
    #: Numbers, dates, or else names.
    values: Any
    #: For each value, the mean answer, or the mean probability of each class.
    answers: Floats
    is_ordered: bool


class _Sweep(NamedTuple):
    """Values to try, and for each the `features` from `start` on that stand for it."""

    title: str
    values: Any
    start: int
    features: Floats
    is_ordered: bool = True


def dependences(model: AutoKernel) -> Iterator[Dependence]:
    """Of the numbers, categories and dates that matter at all, the most important first."""
    layout, sample = model._encoder._columns, model._sample
    rows, weights = sample[:_ROWS], model._sample_weights[:_ROWS]
    importances = dict(zip(input_names(model), model.feature_importances_, strict=True))

    def effect(sweep: _Sweep) -> Dependence:
        asked = np.tile(rows, (len(sweep.features), 1, 1))
        asked[:, :, sweep.start :][:, :, : sweep.features.shape[1]] = sweep.features[:, None]
        answers = model._answer(asked.reshape(-1, rows.shape[1])).reshape(*asked.shape[:2], -1)
        return Dependence(
            sweep.title, sweep.values, np.average(answers, 1, weights), sweep.is_ordered
        )

    pairs = zip(layout.columns, layout.starts, strict=False)
    for column, start in sorted(pairs, key=lambda pair: -importances[pair[0].name]):
        encoded, sweeps = sample[:, start : start + len(column.features)], list[_Sweep]()
        if isinstance(column, CategoryColumn) and column.categories:
            sweeps = [_of_categories(column, start, encoded, model._n_outputs)]
        elif isinstance(column, NumberColumn):
            sweeps = [_of_numbers(column, start, encoded)]
        elif isinstance(column, DateColumn):
            sweeps = list(_of_dates(column, start, encoded))
        if sweeps and importances[column.name] > 0:
            yield max(
                map(effect, sweeps), key=lambda dependence: np.ptp(dependence.answers, axis=0).max()
            )


def _of_numbers(column: NumberColumn, start: int, encoded: Singles) -> _Sweep:
    """Its further features, for a gap or a word, are 0."""
    is_number = (encoded[:, 1:] < 0.5).all(axis=1)
    scaled = encoded[is_number if is_number.any() else slice(None), 0].astype(np.float64)
    # A small model's rows are blurred a little.
    values = np.unique(column.restored(scaled).round(2 - math.floor(math.log10(column.scale))))
    if len(values) > _POINTS:
        low, high = column.restored(np.quantile(scaled, _ENDS))
        values = np.linspace(low, high, _POINTS)
    features = np.pad(
        rescale(values, *column.scaling)[:, None], ((0, 0), (0, encoded.shape[1] - 1))
    )
    return _Sweep(column.name, values, start, features)


def _of_categories(column: CategoryColumn, start: int, encoded: Singles, outputs: int) -> _Sweep:
    """The most frequent ones."""
    frequencies = encoded.sum(axis=0)
    if column.means is not None:
        has_frequencies = column.means.shape[1] == outputs + IDENTITIES
        means = column.means[:-1]
        frequencies = means[:, -IDENTITIES] if has_frequencies else np.zeros(len(means))
    chosen = np.argsort(-frequencies, kind="stable")[:_CATEGORIES]
    names = [column.categories[i] or "missing" for i in chosen]
    return _Sweep(column.name, names, start, column.table[chosen], is_ordered=False)


def _of_dates(column: DateColumn, start: int, encoded: Singles) -> Iterator[_Sweep]:
    """The trend, and each cycle by itself."""
    width = len(column.trend.features)
    trend = _of_numbers(column.trend, start, encoded[:, :width])
    yield trend._replace(title=column.name, values=trend.values.astype("M8[s]"))
    for i, cycle in enumerate(column.cycles):
        title, seconds, values = _CYCLES[cycle]
        # Rows with a time of day are on average at noon.
        seconds = seconds + _DAY / 2 * (cycle != "day" and "day" in column.cycles)
        waves = column.spread(seconds[:, None])[-1][:, 2 * i : 2 * i + 2]
        yield _Sweep(f"{column.name}, by {title}", values, start + width + 2 * i, waves)
