"""A table as the cells of each column, whether it came as a frame, dicts or an array."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing, check_array

from apg_rs._base.inputs import default_names, input_names
from apg_rs._base.types import Indices, Mask
from apg_rs._tables.cells import Cells, as_cells, as_series, locate

#: The cells of each column, by its name.
Columns = dict[str, Cells]
_LAZY_FRAMES = (
    nw.dependencies.is_polars_lazyframe,
    nw.dependencies.is_dask_dataframe,
    nw.dependencies.is_duckdb_relation,
)


def column_names(X: Any) -> list[Any] | None:
    """Those of a data frame, a dict or a list of dicts, and None for an array."""
    if isinstance(X, list) and X and isinstance(X[0], dict):
        return list(dict.fromkeys(key for record in X for key in record))
    # SciPy's DOK matrix is a dict too.
    if isinstance(X, dict) and not sp.issparse(X):
        return list(X)
    if _is_arrow(X):
        return list(X.column_names)
    return list(X.columns) if _is_frame(X) else None


def get_columns(X: Any, keys: Sequence[Any]) -> list[Any]:
    """Some of `column_names`, each in the type that `X` holds it in."""
    return [[record.get(key) for record in X] if isinstance(X, list) else X[key] for key in keys]


def read_columns(X: Any) -> tuple[Columns, set[str]]:
    """Also returns the columns that are declared to hold categories."""
    keys = column_names(X := name_array_columns(X) if column_names(X) is None else X) or []
    given = dict(zip(check_names(keys), get_columns(X, keys), strict=True))
    raw = {name: as_cells(column) for name, column in given.items()}
    if len(lengths := set(map(len, raw.values()))) != 1 or not min(lengths):
        raise ValueError(f"The columns must have rows, and as many each: not {sorted(lengths)}.")
    return raw, {name for name, column in given.items() if _is_nominal(column)}


def check_names(keys: Sequence[Any]) -> list[str]:
    """As text. There must be some, and none twice."""
    if not (names := list(map(str, keys))):
        raise ValueError("X has no columns.")
    locate(names, names)
    return names


def name_array_columns(X: Any, fitted: Any = None) -> dict[str, Any]:
    """An array's columns, by the names that a `fitted` estimator knows, or as x0, x1, …"""
    array = check_array(X, dtype=None, ensure_all_finite=False)
    if fitted is not None and array.shape[1] != fitted.n_features_in_:
        raise ValueError(
            f"X has {array.shape[1]} features, but {type(fitted).__name__} is expecting "
            f"{fitted.n_features_in_} features as input."
        )
    names = default_names(array.shape[1]) if fitted is None else input_names(fitted)
    return dict(zip(names, array.T, strict=True))


def is_numeric_array(X: Any) -> bool:
    return column_names(X) is None and np.asarray(X).dtype.kind in "biuf"


def count_rows(X: Any) -> int:
    return len(next(iter(X.values()), ()) if isinstance(X, dict) else X)


def take_rows(X: Any, rows: Indices | Mask) -> Any:
    """In the form of `X`."""
    if isinstance(X, dict):
        return {key: _safe_indexing(column, rows) for key, column in X.items()}
    return X.take(np.arange(len(X))[rows]) if _is_arrow(X) else _safe_indexing(X, rows)


def _is_frame(X: Any) -> bool:
    """A lazy one is refused: its rows may come in another order each time, and y's do not."""
    if nw.dependencies.is_pandas_like_dataframe(X) or nw.dependencies.is_polars_dataframe(X):
        return True
    if any(is_lazy(X) for is_lazy in _LAZY_FRAMES):
        raise TypeError(f"X is a lazy {type(X).__name__}. Collect or compute it first.")
    return False


def _is_arrow(X: Any) -> bool:
    pyarrow = nw.dependencies.get_pyarrow()
    return bool(pyarrow and isinstance(X, pyarrow.Table | pyarrow.RecordBatch))


def _is_nominal(column: Any) -> bool:
    if isinstance(getattr(column, "dtype", None), np.dtype):
        return False
    if (series := as_series(column)) is not None:
        return series.dtype in (nw.Categorical, nw.Enum)
    pandas = nw.dependencies.get_pandas()
    return bool(pandas and isinstance(column, pandas.Categorical | pandas.CategoricalIndex))
