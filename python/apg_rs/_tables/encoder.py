"""`TableEncoder`."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from apg_rs._base.inputs import positions
from apg_rs._base.parameters import BOOLEAN, NONE, Rule, check_parameters, one_of
from apg_rs._base.pickling import Versioned
from apg_rs._base.types import Floats, Labels, Seed
from apg_rs._tables.cells import Notation, locate, target_cells
from apg_rs._tables.gaps import Gaps
from apg_rs._tables.layouts import cells_of, column_names
from apg_rs._tables.learning import Kinds, Lesson, learn
from apg_rs._tables.survey import Survey
from apg_rs._tables.targets import judge_target

_WORDS = NONE.otherwise(
    Rule(
        "a list of strings",
        lambda value: isinstance(value, list | tuple) and all(isinstance(x, str) for x in value),
    )
)
_HAS_CLASSES = {"auto": None, "classes": True, "values": False}


class TableEncoder(TransformerMixin, Versioned, BaseEstimator):
    """Turns a pandas, polars or Arrow table into numbers that suit a kernel.

    Numbers are standardised, with heavy tails shrunk and a mark where they are missing. Categories
    get a column each or, past 40, a cross-fitted target encoding. Dates become a trend and cycles,
    and lists of numbers a column for each place. The rest is left out, with a warning.

    Parameters
    ----------
    categorical, numeric : list of str, optional
        Columns to use as that kind, whatever they look like.
    missing : list of str, optional
        Further marks of a missing value, besides such as "", "NA" and "?".
    decimal_comma : bool, default=False
        Whether numbers that come as text are written like 1,5.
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

    def __init__(
        self,
        *,
        categorical: Sequence[str] | None = None,
        numeric: Sequence[str] | None = None,
        missing: Sequence[str] | None = None,
        decimal_comma: bool = False,
        scale: bool = True,
        target_type: str = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.categorical = categorical
        self.numeric = numeric
        self.missing = missing
        self.decimal_comma = decimal_comma
        self.scale = scale
        self.target_type = target_type
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Judge the columns. Without `y`, a column keeps its 100 most frequent categories."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """Unlike in `transform`, a rare category's encoding owes nothing to the row's target."""
        rules = dict.fromkeys(("categorical", "numeric", "missing"), _WORDS)
        rules |= dict.fromkeys(("decimal_comma", "scale"), BOOLEAN)
        check_parameters(self, target_type=one_of(*_HAS_CLASSES), **rules)
        survey = Survey(Notation(tuple(self.missing or ()), self.decimal_comma), self.scale, [])
        is_array = column_names(X) is None
        keys = column_names(X := _named(X) if is_array else X) or []
        names = list(map(str, keys))
        locate(names, names)
        sheet = {name: cells_of(X, key) for name, key in zip(names, keys, strict=True)}
        if not isinstance(X, list):
            survey.nominal = {str(key) for key in keys if _is_nominal(X[key])}
        kinds = Kinds(self.categorical or (), self.numeric or ())

        def lesson() -> Lesson:
            cells = target_cells(np.asarray(y))
            target = judge_target("y", cells, _HAS_CLASSES[self.target_type], survey)
            return Lesson(target, target.encode(cells, survey.notation), seed=self.random_state)

        self._columns, rows = learn(sheet, kinds, None if y is None else lesson, survey, Gaps())
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if not is_array:
            self.feature_names_in_ = np.array(names, object)
        if survey.notices:
            warnings.warn(" ".join(survey.notices), stacklevel=3)
        return rows

    def transform(self, X: Any) -> Floats:
        """Columns are matched by name. `X` may also be one record as a dict, or a list of them."""
        check_is_fitted(self)
        if column_names(X) is None or not hasattr(self, "feature_names_in_"):
            X = _named(X, getattr(self, "feature_names_in_", None), self.n_features_in_)
        return self._columns.transform(X, self.decimal_comma)

    @property
    def source_columns_(self) -> Labels:
        return np.array(self._columns.names, object)[self._columns.owners]

    def get_feature_names_out(self, input_features: Any = None) -> Labels:
        """Each output's name, which starts with its column's."""
        check_is_fitted(self)
        names, seen = [], Counter[str]()
        for name in (each for own in self._columns.columns for each in own.features):
            names.append(f"{name}__{seen[name]}" if seen[name] else name)
            seen[name] += 1
        return np.array(names, object)


def _is_nominal(column: Any) -> bool:
    """Whether pandas, polars or Arrow says that it holds categories."""
    kind = str(getattr(column, "dtype", getattr(column, "type", ""))).lower()
    return kind.startswith(("categor", "enum", "dictionary"))


def _named(X: Any, names: Any = None, width: int | None = None) -> dict[str, Any]:
    array = check_array(X, dtype=None, ensure_all_finite=False)
    if width not in (None, array.shape[1]):
        raise ValueError(
            f"X has {array.shape[1]} features, but TableEncoder is expecting {width} features as "
            "input."
        )
    return dict(zip(positions(array.shape[1]) if names is None else names, array.T, strict=True))
