"""`TableEncoder`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from apg_rs._base.parameters import BOOLEAN, NONE, Rule, check_parameters, generator, one_of
from apg_rs._base.pickling import Versioned
from apg_rs._base.types import Floats, Indices, Labels, Seed
from apg_rs._tables.cells import Cells, Notation, as_cells, locate
from apg_rs._tables.columns import CategoryColumn
from apg_rs._tables.gaps import Gaps
from apg_rs._tables.layouts import NamedColumns, cells_of, column_names
from apg_rs._tables.survey import Survey
from apg_rs._tables.targets import ClassTarget, Target, judge_target

#: Target encoding has so many folds, and adds so many average rows to each category.
_FOLDS, _SMOOTHING = 5, 10.0
_WORDS = NONE.otherwise(
    Rule(
        "a list of strings",
        lambda value: isinstance(value, list | tuple) and all(isinstance(x, str) for x in value),
    )
)
_HAS_CLASSES = {"auto": None, "classes": True, "values": False}


class TableEncoder(TransformerMixin, Versioned, BaseEstimator):
    """Turns a pandas, polars or Arrow table into numbers that suit a kernel.

    Numbers are standardised, with shrunken tails and a mark where they are missing. Categories get
    a column each or, past 40, a cross-fitted target encoding. Dates become a trend and cycles, and
    lists of numbers a column for each place. The rest is left out, with a warning.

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
        """Unlike in `transform`, no row's target encoding comes from its own target."""
        rules = dict.fromkeys(("categorical", "numeric", "missing"), _WORDS)
        rules |= dict.fromkeys(("decimal_comma", "scale"), BOOLEAN)
        check_parameters(self, target_type=one_of(*_HAS_CLASSES), **rules)
        survey = Survey(Notation(tuple(self.missing or ()), self.decimal_comma), self.scale, [])
        is_array = column_names(X) is None
        keys = column_names(X := _named(X) if is_array else X) or []
        names = list(map(str, keys))
        locate(names, names)
        sheet = {name: cells_of(X, key) for name, key in zip(names, keys, strict=True)}
        target = None
        if y is not None:
            y = np.asarray(y)
            cells = as_cells(y[:, 0] if y.shape[1:] == (1,) else y)
            target = judge_target("y", cells, _HAS_CLASSES[self.target_type], survey)
            y = target.encode(cells, survey.notation)
        if not isinstance(X, list):
            survey.nominal = {str(key) for key in keys if _is_nominal(X[key])}
        rows = self._learn(sheet, target, y, survey, Gaps())
        if is_array:
            del self.feature_names_in_
        if survey.notices:
            warnings.warn(" ".join(survey.notices), stacklevel=3)
        return rows

    def _learn(
        self, sheet: dict[str, Cells], target: Target | None, y: Any, survey: Survey, gaps: Gaps
    ) -> Floats:
        """`y` is encoded by `target`. A row teaches no target encoding if its `y` is NaN."""
        names, lengths = list(sheet), {len(each) for each in [*sheet.values(), *[y] * bool(target)]}
        if len(lengths) != 1 or not min(lengths):
            raise ValueError(
                f"The columns must have rows, and as many each: not {sorted(lengths)}."
            )
        classes = len(target.labels) if isinstance(target, ClassTarget) else 0
        survey = replace(survey, outputs=classes if classes > 2 else int(bool(target)))
        judges: dict[int, Any] = dict.fromkeys(
            locate(self.categorical or (), names), survey.categories
        )
        judges |= dict.fromkeys(locate(self.numeric or (), names), survey.numbers)
        judged = (judges.get(at, survey.column)(name, sheet[name]) for at, name in enumerate(names))
        columns = NamedColumns(list(filter(None, judged)), list(survey.notation.missing), True)
        if not columns.columns:
            raise ValueError("No column is left to learn from.")
        crossed = {}
        for start, column in zip(columns.starts, columns.columns, strict=False):
            if isinstance(column, CategoryColumn) and column.means is not None:
                places = column.read(sheet[column.name], survey.notation, Gaps())
                crossed[start] = self._cross_fit(column.means, places, y)
        rows = columns.encode([sheet[name] for name in columns.names], survey.notation, gaps)
        for start, block in crossed.items():
            rows[:, start : start + block.shape[1]] = block
        self._columns, self.n_features_in_ = columns, len(names)
        self.feature_names_in_ = np.array(names, object)
        return rows

    def _cross_fit(self, means: Floats, places: Indices, y: Floats) -> Floats:
        """Fills `means`, and returns each row's from the other folds, both standardised.

        Micci-Barreca, "A preprocessing scheme for high-cardinality categorical attributes",
        SIGKDD Explorations 3(1), 2001.
        """
        outputs = [y] if means.shape[1] == 1 else [y == each for each in range(means.shape[1])]
        encoder = TargetEncoder([np.arange(len(means))], "continuous", smooth=_SMOOTHING)

        def fitted(rows: Indices) -> Floats:
            found = (
                encoder.fit(places[rows, None], 1.0 * each[rows]).encodings_[0] for each in outputs
            )
            return np.column_stack(list(found))

        labelled = generator(self.random_state).permutation(np.flatnonzero(~np.isnan(y)))
        means[:] = fitted(labelled)
        block = means[places]
        for fold in range(_FOLDS):
            own, others = labelled[fold::_FOLDS], np.delete(labelled, np.s_[fold::_FOLDS])
            block[own] = fitted(others)[places[own]]
        # All outputs together count as much as one number.
        centre, scale = block[labelled].mean(axis=0), np.sqrt(block[labelled].var(axis=0).sum())
        means[:] = (means - centre) / (scale or 1.0)
        return np.asarray((block - centre) / (scale or 1.0))

    def transform(self, X: Any) -> Floats:
        """Columns are matched by name. `X` may also be one record as a dict, or a list of them."""
        check_is_fitted(self)
        if column_names(X) is None or not hasattr(self, "feature_names_in_"):
            X = _named(X, getattr(self, "feature_names_in_", None), self.n_features_in_)
        return self._columns.transform(X, self.decimal_comma)

    @property
    def source_columns_(self) -> Labels:
        return np.repeat(np.array(self._columns.names, object), np.diff(self._columns.starts))

    def get_feature_names_out(self, input_features: Any = None) -> Labels:
        """Each output's name, which starts with its column's."""
        check_is_fitted(self)
        return np.array([each for own in self._columns.columns for each in own.features], object)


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
    return {f"x{at}" if names is None else names[at]: each for at, each in enumerate(array.T)}
