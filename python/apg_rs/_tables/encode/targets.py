"""The column to predict: classes or values."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from apg_rs._base.inputs import MAX_CLASSES
from apg_rs._base.record import Record, require
from apg_rs._base.types import Floats, Indices, Labels
from apg_rs._tables.cells import Cells, Vocabulary, as_series, distinct, quoted, tally
from apg_rs._tables.encode.inference import ColumnInference
from apg_rs._tables.encode.scaling import centre_and_scale
from apg_rs._tables.encode.wild import wild_notice, wild_values
from apg_rs._tables.notation import MISSING, SPREADSHEET_ERRORS, Custom, Notation
from apg_rs._tables.numbers import amount_in, shows_decimal_comma

#: Up to the first count, whole numbers are taken for classes. Up to the second, they might be.
_MAX_LIKELY_CLASSES = 20
_MAX_POSSIBLE_CLASSES = 100
#: A whole number that float64 may not tell from the next.
_PAST_FLOAT = re.compile(r"^[-+]?\d{16}")
_CODE = re.compile(r"0\d")
_WHOLE = re.compile(r"[-+]?\d+")

#: Rows pile up at a bound if it has this many, and this many times those of the next value.
_MIN_PILE_ROWS = 10
_PILE_RATIO = 5

_BOOLEANS = {"False": 0.0, "True": 1.0}


@dataclass
class ClassTarget(Record):
    """The labels as the training file wrote them, in the order of the estimator's `classes_`."""

    name: str
    labels: list[str]
    #: Whether they are all numbers, among which `NA` is a missing value.
    is_numeric: bool
    #: The labels in the target's own type, if that is not text.
    values: np.ndarray | None = None

    def check(self) -> None:
        require(self.classes.shape == (len(self.labels),), "the labels do not fit their values")

    @property
    def classes(self) -> Labels:
        return np.array(self.labels, object) if self.values is None else self.values

    def typed(self, values: Sequence[Any]) -> Self:
        """With these values for the labels, sorted as scikit-learn sorts classes."""
        if len(set(map(type, values))) > 1 or len(set(values)) < len(values):
            values = self.labels
        array = np.array(values, object if isinstance(values[0], str) else None)
        order = np.argsort(array, kind="stable")
        labels = [self.labels[i] for i in order]
        is_text = array.dtype == object and not isinstance(values[0], str)
        if is_text or array[order].tolist() == labels:
            return replace(self, labels=sorted(labels), values=None)
        return replace(self, labels=labels, values=array[order])

    def as_in_text(self, notation: Notation) -> Self:
        """Typed as a reader of CSV would: booleans and numbers, unless written like 007."""
        if {label.casefold() for label in self.labels} == {"false", "true"}:
            return self.typed([label.casefold() == "true" for label in self.labels])
        if not self.is_numeric or any(map(_CODE.match, self.labels)):
            return self.typed(self.labels)
        if all(map(_WHOLE.fullmatch, self.labels)):
            return self.typed(list(map(int, self.labels)))
        numbers = np.array(list(map(notation.number, self.labels)))
        are_whole = np.abs(numbers).max() < 2**53 and not (numbers % 1).any()
        return self.typed(list(numbers.astype(np.int64) if are_whole else numbers))

    def as_in(self, y: Any, codes: Floats) -> Self:
        """Typed as the user's `y` is, whose rows have these classes."""
        firsts = np.unique(codes, return_index=True)[1][: len(self.labels)]
        if np.asarray(y).dtype.kind == "f" and (series := as_series(y)) is not None:
            # NumPy would get floats for whole numbers with gaps.
            y = series.to_list()
        cells = np.asarray(y, object if isinstance(y, list) else None).reshape(len(codes))
        return self.typed(list(cells[firsts]))

    def encode(self, cells: Cells, notation: Notation, rows_before: int = 0) -> Floats:
        """Each row's class: -1 for an unknown one, and NaN for none."""
        texts, codes = distinct(cells)
        words = Vocabulary(self.labels)
        numbers = Vocabulary([str(notation.number(label)) for label in self.labels])

        def class_of(text: str) -> float:
            is_mark = notation.is_missing(text) if self.is_numeric else text in notation.missing
            is_mark |= text in SPREADSHEET_ERRORS and text not in self.labels
            if is_mark or not text or (text == "?" and text not in self.labels):
                return np.nan
            number = _BOOLEANS.get(text, notation.number(text))
            if (found := words.find(text)) >= 0 or number is None:
                return found
            return numbers.find(str(number)) if self.is_numeric else -1

        return np.array([class_of(text) for text in texts], np.float64)[codes]

    def decode(self, classes: Indices) -> Labels:
        return self.classes[classes]


@dataclass
class ValueTarget(Record):
    """The estimator learns (y − centre) / scale."""

    name: str
    #: Whole numbers by default, so that the numbers of clusters stay whole.
    centre: float = 0
    scale: float = 1
    #: No answer lies outside these.
    low: float = -math.inf
    high: float = math.inf
    #: The values that count as missing.
    wild: list[float] = field(default_factory=list)
    labels: ClassVar[list[str]] = []

    @classmethod
    def of(cls, name: str, values: Floats, weights: Floats, notices: list[str]) -> Self:
        """Rows without weight have no say."""
        is_known = (weights > 0) & ~np.isnan(values)
        if wild := wild_values(values[is_known]):
            notices.append(wild_notice(wild, is_wild := is_known & np.isin(values, wild)))
            is_known &= ~is_wild
        known = values[is_known]
        low, high = _lower_bound(known), -_lower_bound(-known) + 0.0
        return cls(name, *centre_and_scale(known, weights[is_known]), low, high, wild)

    def values(self, cells: Cells, notation: Notation, rows_before: int = 0) -> Floats:
        """Each row's value, or NaN for none."""
        values = notation.numbers(cells, self.name, rows_before)
        return np.where(np.isin(values, self.wild), np.nan, values)

    def encode(self, cells: Cells, notation: Notation, rows_before: int = 0) -> Floats:
        """The same, scaled."""
        return (self.values(cells, notation, rows_before) - self.centre) / self.scale

    def decode(self, values: Floats) -> Floats:
        values = values * self.scale + self.centre
        return np.clip(values, self.low, self.high) if self.is_bounded else values

    def bounded(self, values: Any) -> Any:
        """Scaled `values`, within the bounds."""
        low, high = ((end - self.centre) / self.scale for end in (self.low, self.high))
        return np.clip(values, low, high) if self.is_bounded else values

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.low) or math.isfinite(self.high)


def _lower_bound(values: Floats) -> float:
    """The least value if rows pile up at it, and otherwise 0 if none is negative."""
    different, counts = np.unique(values, return_counts=True)
    if len(different) > 1 and counts[0] >= max(_MIN_PILE_ROWS, _PILE_RATIO * counts[1]):
        return float(different[0])
    return 0.0 if different[0] >= 0 else -math.inf


Target = ClassTarget | ValueTarget


def infer_target(
    name: str, cells: Cells, has_classes: bool | None, inference: ColumnInference
) -> Target:
    """Unless the task is given, the cells decide it."""
    notation, written = inference.notation, tally(cells)
    present = {text: count for text, count in written.items() if not notation.is_missing(text)}
    if not present:
        raise ValueError(f"No row has a value in the target, {name!r}.")
    if (comma := shows_decimal_comma(map(amount_in, present))) is not None:
        notation = replace(notation, custom=Custom.COMMA if comma else Custom.POINT)
    numbers = {text: notation.number(text) for text in present}
    is_code = any(map(_CODE.match, present))
    is_numeric, count = None not in numbers.values(), len(set(numbers.values()))
    if has_classes is None and is_numeric:
        are_whole = all(number is not None and number.is_integer() for number in numbers.values())
        has_classes = is_code or count == 2 or (are_whole and count <= _MAX_LIKELY_CLASSES)
        if (
            are_whole
            and not is_code
            and 2 < count <= _MAX_POSSIBLE_CLASSES
            and inference.is_verbose
        ):
            taken, other = ("classes", "regressor") if has_classes else ("values", "classifier")
            inference.notices.append(
                f"The target's {count} whole numbers count as {taken}. If not, use `a {other}`."
            )
    elif has_classes is None:
        is_few = len(present) <= (_MAX_LIKELY_CLASSES if notation.read(cells).words else 2)
        has_classes = is_few or not inference.are_numbers(present)
    if not has_classes:
        if (reading := notation.read(cells)).words:
            raise reading.refusal(name, 0)
        inference.note_guess(name, reading)
        target = ValueTarget.of(name, reading.values, np.ones(len(cells)), inference.notices)
        # Unscaled, it is the plain estimator that LIBSVM's format can hold.
        return target if inference.scales else ValueTarget(name, wild=target.wild)

    if is_numeric:
        # 1, +1 and 1.0 are one class, written as most rows write it. 7 and 007 are two.
        spellings = {
            (numbers[text], text if is_code or _PAST_FLOAT.search(text) else ""): text
            for text in sorted(present, key=present.__getitem__)
        }
        labels = [spellings[key] for key in sorted(spellings)]
    else:
        marks = {
            "",
            *notation.missing,
            *SPREADSHEET_ERRORS,
            "?" if name in inference.nominal else "",
        }
        labels = sorted(written.keys() - marks)
        inference.note_variants(name, labels)
        for mark in sorted(set(labels).intersection(MISSING)):
            inference.notices.append(
                f"{mark!r} in the target counts as a class. "
                f"If it marks a missing value, set `missing` {mark!r}."
            )
    if len(labels) < 2:
        raise ValueError(f"The target, {name!r}, has only one class: {quoted(labels)}.")
    if len(labels) > MAX_CLASSES:
        raise ValueError(
            f"The target, {name!r}, has {len(labels):,} different labels, past the limit of "
            f"{MAX_CLASSES:,} classes."
        )
    return ClassTarget(name, labels, is_numeric)
