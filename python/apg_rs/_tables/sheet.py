"""A table as the cells of each column, whichever kind of data frame or array it came as."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from apg_rs._base.inputs import names_of, positions
from apg_rs._base.types import Indices, Mask
from apg_rs._tables.cells import Cells, locate
from apg_rs._tables.layouts import cells_of, column_names

#: The cells of each column, by its name.
Sheet = dict[str, Cells]


def sheet_of(X: Any) -> tuple[Sheet, set[str]]:
    """Also returns the columns that are declared to hold categories."""
    keys = column_names(X := named(X) if column_names(X) is None else X) or []
    if not (names := list(map(str, keys))):
        raise ValueError("X has no columns.")
    locate(names, names)
    nominal = set() if isinstance(X, list) else {str(key) for key in keys if _is_nominal(X[key])}
    sheet = {name: cells_of(X, key) for name, key in zip(names, keys, strict=True)}
    if len(lengths := set(map(len, sheet.values()))) != 1 or not min(lengths):
        raise ValueError(f"The columns must have rows, and as many each: not {sorted(lengths)}.")
    return sheet, nominal


def named(X: Any, fitted: Any = None) -> dict[str, Any]:
    """An array's columns, by the names that a `fitted` estimator knows, or as x0, x1, …"""
    array = check_array(X, dtype=None, ensure_all_finite=False)
    if fitted is not None and array.shape[1] != fitted.n_features_in_:
        raise ValueError(
            f"X has {array.shape[1]} features, but {type(fitted).__name__} is expecting "
            f"{fitted.n_features_in_} features as input."
        )
    names = positions(array.shape[1]) if fitted is None else names_of(fitted)
    return dict(zip(names, array.T, strict=True))


def is_numeric_array(X: Any) -> bool:
    return column_names(X) is None and np.asarray(X).dtype.kind in "biuf"


def length(sheet: Sheet) -> int:
    return len(next(iter(sheet.values())))


def take(sheet: Sheet, rows: Indices | Mask) -> Sheet:
    return {name: cells[rows] for name, cells in sheet.items()}


def _is_nominal(column: Any) -> bool:
    """Whether pandas, polars or Arrow says that it holds categories."""
    kind = str(getattr(column, "dtype", getattr(column, "type", ""))).lower()
    return kind.startswith(("categor", "enum", "dictionary"))
