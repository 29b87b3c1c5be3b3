"""The kinds of column. Each reads its cells as values, and spreads those into features.

`spread` and `rescale` are traced for ONNX, so they keep to the functions that `Tensor` has.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from apg_rs._base.record import Matrix, Record, require
from apg_rs._base.types import Floats, Indices
from apg_rs._tables.cells import Cells, Notation, Vocabulary, distinct, quoted, vectors
from apg_rs._tables.encode.dates import PERIODS, SPELLINGS, seconds
from apg_rs._tables.encode.report import EncodingReport

#: A logarithm past this shrinks once more, so that even 1e300 is only 26 units out.
_LARGE_LOG = 5.0


def rescale(x: Any, fill: Any, low: Any, high: Any, unit: Any, centre: Any, scale: Any) -> Any:
    """Standardises x, after its tails past `low` and `high` have shrunk to logarithms of `unit`."""
    x = np.where(np.isnan(x), fill, x)
    within = np.minimum(np.maximum(x, low), high)
    logs = np.log(1.0 + np.minimum(np.abs(x - within) / unit, 1e300))
    tails = _LARGE_LOG * np.log(1.0 + logs / _LARGE_LOG)
    return (within + np.sign(x - within) * unit * tails - centre) / scale


@dataclass
class NumberColumn(Record):
    """A number to `rescale`, and perhaps a feature that is 1 where it is missing."""

    name: str
    fill: float = math.nan
    centre: float = 0.0
    scale: float = 1.0
    low: float = -math.inf
    high: float = math.inf
    unit: float = 1.0
    marks_missing: bool = False

    @property
    def numbers(self) -> list["NumberColumn"]:
        """How to rescale each of a column's first features."""
        return [self]

    @property
    def scaling(self) -> tuple[float, ...]:
        return self.fill, self.low, self.high, self.unit, self.centre, self.scale

    @property
    def features(self) -> list[str]:
        return [self.name, f"{self.name}_missing"] if self.marks_missing else [self.name]

    def read(self, cells: Cells, notation: Notation, report: EncodingReport) -> Floats:
        return notation.numbers(cells, self.name, report.rows)[:, None]

    def spread(self, values: Any) -> list[Any]:
        return [values, np.isnan(values).astype(np.float64)] if self.marks_missing else [values]


@dataclass
class CategoryColumn(Record):
    """A feature of 0 or 1 for each category, or else its `means`. "" stands for a missing value."""

    name: str
    categories: list[str]
    #: Each category's target encoding, and in a last row that of an unseen one.
    means: Matrix | None = None
    numbers: ClassVar[list[NumberColumn]] = []

    def check(self) -> None:
        fits = self.means is None or len(self.means) == len(self.categories) + 1
        require(fits, "the target encoding does not fit the categories")

    @property
    def features(self) -> list[str]:
        if self.means is None:
            return [f"{self.name}_{category or 'missing'}" for category in self.categories]
        return [f"{self.name}_target{i}" for i in range(self.means.shape[1])]

    @cached_property
    def table(self) -> Floats:
        count = len(self.categories)
        return np.eye(count + 1, count) if self.means is None else self.means

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.categories)

    def find(self, text: str) -> int:
        """Its category's index, or -1."""
        return self._vocabulary.find(text)

    def read(self, cells: Cells, notation: Notation, report: EncodingReport) -> Indices:
        texts, codes = distinct(cells)
        texts = ["" if notation.is_missing(text) else text for text in texts]
        found = list(map(self.find, texts))
        indices: Indices = np.array(found, np.intp)[codes]
        if -1 in found:
            report.unseen[self.name] += int(np.sum(indices < 0))
            report.add_examples(self.name, [texts[i] for i, index in enumerate(found) if index < 0])
        return indices

    def spread(self, indices: Any) -> list[Any]:
        return [self.table.take(indices, axis=0)]


@dataclass
class DateColumn(Record):
    """The seconds as a trend, and a sine and a cosine for each of some `PERIODS`."""

    name: str
    spelling: str
    trend: NumberColumn = field(default_factory=lambda: NumberColumn(""))
    cycles: list[str] = field(default_factory=list)

    def check(self) -> None:
        is_known = self.spelling in SPELLINGS and PERIODS.keys() >= set(self.cycles)
        require(is_known, "a date has an unknown spelling or cycle, perhaps of a newer apg_rs")

    @property
    def numbers(self) -> list[NumberColumn]:
        return [self.trend]

    @property
    def features(self) -> list[str]:
        waves = [f"{self.name}_{cycle}_{wave}" for cycle in self.cycles for wave in ("sin", "cos")]
        return self.trend.features + waves

    def read(self, cells: Cells, notation: Notation, report: EncodingReport) -> Floats:
        texts, codes = distinct(cells)
        values = [np.nan if notation.is_missing(t) else seconds(t, self.spelling) for t in texts]
        if None in values:
            stray = values.index(None)
            raise ValueError(
                f"Column {self.name!r} holds dates like {self.spelling or '%Y-%m-%d'}, but row "
                f"{report.rows + np.argmax(codes == stray) + 1:,} has {quoted([texts[stray]])}."
            )
        return np.array(values, np.float64)[codes, None]

    def spread(self, values: Any) -> list[Any]:
        if not self.cycles:
            return self.trend.spread(values)
        rates = np.repeat([2 * math.pi / PERIODS[cycle] for cycle in self.cycles], 2)
        waves = np.sin(values * rates + np.tile([0, math.pi / 2], len(self.cycles)))
        return [*self.trend.spread(values), np.where(np.isnan(waves), 0.0, waves)]


@dataclass
class VectorColumn(Record):
    """Lists of a fixed length. Each element is a separate number."""

    name: str
    numbers: list[NumberColumn]

    @property
    def features(self) -> list[str]:
        marker = [f"{self.name}_missing"] if self.numbers[0].marks_missing else []
        return [f"{self.name}_{i}" for i in range(len(self.numbers))] + marker

    def read(self, cells: Cells, notation: Notation, report: EncodingReport) -> Floats:
        rows, length = vectors(cells, notation), len(self.numbers)
        if rows is None or rows.shape[1] not in (0, length) or np.isinf(rows).any():
            raise ValueError(f"Column {self.name!r} must hold lists of {length} finite numbers.")
        return rows if rows.shape[1] else np.full((len(rows), length), np.nan)

    def spread(self, values: Any) -> list[Any]:
        return [values, *self.numbers[0].spread(np.take(values, [0], axis=1))[1:]]


Column = NumberColumn | CategoryColumn | DateColumn | VectorColumn
