"""An estimator together with the meaning of its columns and its target."""

import warnings
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_outlier_detector
from sklearn.utils import check_array

from apg_rs._base.pickling import Versioned
from apg_rs._base.types import Data, Floats, Indices, Labels, Rows
from apg_rs._io.consistency import require
from apg_rs._io.tables.cells import Cells, Notation, Vocabulary, as_cells, distinct, locate
from apg_rs._io.tables.columns import Gaps, NamedColumns, NumberedColumns


@dataclass
class ClassTarget:
    """The labels as the training file wrote them, in the order of the estimator's `classes_`."""

    name: str
    labels: list[str]
    #: Whether they are all numbers, among which `NA` is a missing value.
    is_numeric: bool

    def encode(self, cells: Cells, notation: Notation, rows_before: int = 0) -> Floats:
        """Each row's class: -1 for an unknown one, and NaN for none."""
        texts, codes = distinct(cells)
        words = Vocabulary(self.labels)
        numbers = Vocabulary([str(notation.number(label)) for label in self.labels])

        def place(text: str) -> float:
            is_mark = notation.is_missing(text) if self.is_numeric else text in notation.missing
            if is_mark or not text:
                return np.nan
            if (found := words.find(text)) >= 0 or (number := notation.number(text)) is None:
                return found
            return numbers.find(str(number)) if self.is_numeric else -1

        return np.array([place(text) for text in texts], np.float64)[codes]

    def decode(self, classes: Indices) -> Labels:
        return np.array(self.labels, object)[classes]


@dataclass
class ValueTarget:
    """The estimator learns (y − centre) / scale."""

    name: str
    #: Whole numbers by default, so that the numbers of clusters stay whole.
    centre: float = 0
    scale: float = 1

    def encode(self, cells: Cells, notation: Notation, rows_before: int = 0) -> Floats:
        """Each row's scaled value, or NaN for none."""
        return (notation.numbers(cells, self.name, rows_before) - self.centre) / self.scale

    def decode(self, values: Floats) -> Floats:
        return values * self.scale + self.centre


@dataclass(eq=False)
class TableModel(Versioned):
    """What `apg fit` makes, as `apg_rs.load` returns it.

    `predict` and `predict_proba` take a pandas or polars data frame, or a dict of columns, and
    match the columns by name. A model of LIBSVM's text takes a dense or sparse matrix.

    Attributes
    ----------
    estimator : estimator
        The fitted model of the encoded rows.
    classes_ : ndarray of str
        For classification, the labels as they were written.
    report : dict
        How the model was made: its "rows", its "held_out" score and any "tuning".
    """

    columns: NamedColumns | NumberedColumns
    target: ClassTarget | ValueTarget
    estimator: Any
    report: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(
            self.columns.width == self.estimator.n_features_in_
            and len(getattr(self.target, "labels", ())) == len(_classes(self.estimator)),
            "the estimator does not fit the table's columns and labels",
        )

    @classmethod
    def around(cls, estimator: Any, first_index: int | None = None) -> Self:
        """An estimator as it was fitted in Python or, given its `first_index`, by LIBSVM."""
        if not hasattr(estimator, "predict"):
            raise ValueError(f"A {type(estimator).__name__} makes no predictions.")
        columns: NamedColumns | NumberedColumns
        if hasattr(estimator, "feature_names_in_"):
            columns = NamedColumns.unchanged(estimator.feature_names_in_.tolist())
        else:
            columns = NumberedColumns(int(first_index != 0), estimator.n_features_in_)
        classes = _classes(estimator)
        labels = list(map(str, classes.tolist()))
        target = ClassTarget("", labels, classes.dtype.kind in "iuf") if labels else ValueTarget("")
        return cls(columns, target, estimator, {"imported": first_index is not None})

    @property
    def classes_(self) -> Labels:
        if not isinstance(self.target, ClassTarget):
            raise AttributeError("A regression model has no classes_")
        return np.array(self.target.labels, object)

    def predict(self, table: Data) -> Labels:
        """Each row's label as it was written, or its value in the target's unit."""
        return self.target.decode(self.answers(self._encode(table)))

    def predict_proba(self, table: Data) -> Floats:
        """Each row's probability of each of `classes_`."""
        return np.asarray(self.estimator.predict_proba(self._encode(table)))

    def answers(self, rows: Rows) -> Any:
        """For encoded rows, each one's place among the labels, or its scaled value."""
        predicted = self.estimator.predict(rows)
        if isinstance(self.target, ValueTarget):
            return predicted
        return np.searchsorted(_classes(self.estimator), predicted)

    def _encode(self, table: Data) -> Rows:
        columns, gaps = self.columns, Gaps()
        if isinstance(columns, NumberedColumns):
            rows = sp.csr_array(check_array(table, accept_sparse="csr", dtype=np.float64))
            if rows.shape[1] != columns.width:
                raise ValueError(f"X has {rows.shape[1]} columns, and the model {columns.width}.")
            return columns.scale(rows)
        if not (isinstance(table, dict) or hasattr(table, "columns")):
            raise TypeError(
                f"Columns are matched by name: pass a data frame or a dict of {columns.names}."
            )
        keys = list(table if isinstance(table, dict) else table.columns)
        places = locate(columns.names, [str(key) for key in keys])
        cells = [as_cells(table[keys[place]]) for place in places]
        rows = columns.encode(cells, Notation(tuple(columns.missing)), gaps)
        for message in gaps.warnings():
            warnings.warn(message, stacklevel=3)
        return rows


def _classes(estimator: Any) -> Labels:
    return np.asarray(
        (-1, 1) if is_outlier_detector(estimator) else getattr(estimator, "classes_", ())
    )
