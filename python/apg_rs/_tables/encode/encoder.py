"""`TableEncoder`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from apg_rs._base.estimator import Estimator
from apg_rs._base.inputs import has_input_names
from apg_rs._base.parameters import BOOLEAN, generator, one_of
from apg_rs._base.record import require
from apg_rs._base.types import Floats, Indices, Labels, Seed
from apg_rs._tables.cells import target_cells
from apg_rs._tables.encode.frames import column_names, count_rows, name_array_columns, read_columns
from apg_rs._tables.encode.inference import ColumnInference
from apg_rs._tables.encode.layouts import NamedColumns
from apg_rs._tables.encode.learning import (
    Encoding,
    Kinds,
    infer_columns,
    may_use_targets,
    target_outputs,
)
from apg_rs._tables.encode.split_columns import Structure
from apg_rs._tables.encode.targets import infer_target
from apg_rs._tables.encode.training import TrainingTable
from apg_rs._tables.notation import Notation

_HAS_CLASSES = {"auto": None, "classes": True, "values": False}


class TableEncoder(TransformerMixin, Estimator):
    """Turns a pandas, polars or Arrow table into numbers that suit a kernel.

    Numbers are standardised, with heavy tails shrunk and a mark where they are missing. Categories
    get a column each or, past 40, a cross-fitted target encoding. Dates become a trend and cycles,
    and lists of numbers a column for each element. Free text becomes its main directions, and a
    cross-fitted linear model's answer. The rest is left out, with a warning.

    Parameters
    ----------
    categorical, numeric : list of str, optional
        Columns to use as that kind, whatever they look like.
    text : list of str, optional
        The columns of free text, and no others. By default they are found.
    missing : list of str, optional
        Further marks of a missing value, besides such as "", "NA" and "?".
    decimal_comma : bool, default=False
        Whether 1,250 is 1.25, in a column of text whose other cells do not tell.
    scale : bool, default=True
        False leaves numbers as they are.
    target_type : {"auto", "classes", "values"}, default="auto"
        "auto" takes text, two values or up to 20 whole numbers for classes.
    random_state : int or RandomState, default=0
        Draws the folds of the target encoding.

    Attributes
    ----------
    feature_names_in_ : ndarray of str
        Unless `X` was an array, whose columns are called x0, x1 and so on.
    source_columns_ : ndarray of str
        For each output, the column that it comes from.

    Examples
    --------
    >>> from apg_rs import TableEncoder
    >>> table = {"age": [31, None, 58], "town": ["Ayr", "Ely", "Ayr"]}
    >>> TableEncoder().fit(table).get_feature_names_out().tolist()
    ['age', 'age_missing', 'town_Ayr', 'town_Ely']
    """

    _fitted_attribute = "_columns"
    _saved_parts: ClassVar = {"columns": "_columns"}
    _parameter_rules: ClassVar = {
        "decimal_comma": BOOLEAN,
        "scale": BOOLEAN,
        "target_type": one_of(*_HAS_CLASSES),
    }

    def __init__(
        self,
        *,
        categorical: Sequence[str] | None = None,
        numeric: Sequence[str] | None = None,
        text: Sequence[str] | None = None,
        missing: Sequence[str] | None = None,
        decimal_comma: bool = False,
        scale: bool = True,
        target_type: str = "auto",
        random_state: Seed = 0,
    ) -> None:
        self._set_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Infer the kinds. Without `y`, a column keeps its 100 most frequent categories."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """Unlike in `transform`, a row's target encoding owes nothing to its own target."""
        self._start_fit()
        raw, nominal = read_columns(X)
        notation = Notation(tuple(self.missing or ()), self.decimal_comma)
        inference = ColumnInference(notation, self.scale, [], nominal)
        inferred = infer_columns(
            raw, Kinds.of(self.categorical, self.numeric, self.text), inference
        )
        if y is None or not any(map(may_use_targets, inferred)):
            encoding = Encoding.of(raw, inferred, 0, inference)
            columns, rows = encoding.columns, encoding.X
        else:
            y, classes, labelled = self._targets(y, count_rows(raw), inference)
            encoding = Encoding.of(raw, inferred, target_outputs(classes), inference)
            table = TrainingTable({}, inference, encoding, y, classes, np.ones(len(y)), Structure())
            columns, rows = table.encode(generator(self.random_state), labelled)
        assert isinstance(columns, NamedColumns)
        self._keep(columns, list(raw), has_names=column_names(X) is not None)
        inference.warn()
        return np.asarray(rows)

    def _targets(self, y: Any, count: int, inference: ColumnInference) -> tuple[Any, int, Indices]:
        """Each row's value or class, the number of classes, and the rows that have a target."""
        if len(cells := target_cells(np.asarray(y))) != count:
            raise ValueError(f"X has {count:,} rows, and y has {len(cells):,}.")
        target = infer_target("y", cells, _HAS_CLASSES[self.target_type], inference)
        encoded, classes = target.encode(cells, inference.notation), len(target.labels)
        y = np.nan_to_num(encoded).astype(np.intp if classes else np.float64)
        return y, classes, np.flatnonzero(~np.isnan(encoded))

    def _keep(self, columns: NamedColumns, names: list[str], *, has_names: bool) -> Self:
        self._columns, self.n_features_in_ = columns, len(names)
        if has_names:
            self.feature_names_in_ = np.array(names, object)
        return self

    def _check_state(self) -> None:
        super()._check_state()
        has_columns = isinstance(self._columns, NamedColumns) and self._columns.width > 0
        require(has_columns, "the encoder has no columns")

    def transform(self, X: Any) -> Floats:
        """Columns are matched by name. `X` may also be one record as a dict, or a list of them."""
        check_is_fitted(self)
        if column_names(X) is None or not has_input_names(self):
            X = name_array_columns(X, self)
        return self._columns.transform(X, self.decimal_comma)

    @property
    def source_columns_(self) -> Labels:
        return np.array(self._columns.names, object)[self._columns.owners]

    def get_feature_names_out(self, input_features: Any = None) -> Labels:
        """Each output's name, which starts with its column's."""
        check_is_fitted(self)
        names, seen = [], Counter[str]()
        for name in (feature for column in self._columns.columns for feature in column.features):
            names.append(f"{name}__{seen[name]}" if seen[name] else name)
            seen[name] += 1
        return np.array(names, object)
