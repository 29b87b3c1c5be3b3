"""Checking what users pass to `fit` and `predict`, and handing it to the core."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from apg_rs._base.types import CoreRows, Data, Floats, Indices, Labels, Rows

#: One against one needs a problem for each pair of classes: half a million at this limit.
MAX_CLASSES = 1000
MAX_COLUMNS = 2**31 - 1

_FLOATS = [np.float64, np.float32]


def check_training_rows(
    estimator: Any, X: Data, y: ArrayLike | None, **options: Any
) -> tuple[Rows, Any]:
    """Validate `X` and `y`, and record the width and the column names on `estimator`."""
    options = {"accept_sparse": "csr", "dtype": _FLOATS} | options
    try:
        if estimator.__sklearn_tags__().target_tags.required:
            X, y = validate_data(estimator, X, y, **options)
        else:
            X = validate_data(estimator, X, **options)
    except ValueError as error:
        if str(error).startswith(("could not convert string", "Input X contains NaN")):
            error.add_note("If X has text or gaps, put apg_rs.TableEncoder before this estimator.")
        raise
    return canonical(X), y


def check_rows(estimator: Any, X: Data, *, for_core: bool, **options: Any) -> Rows:
    """Validate rows to predict on against what `estimator` was fitted to.

    scikit-learn's validation can take longer than the scoring. So a plain array skips it, if it is
    `for_core`, which looks for NaN and infinity as it reads each row.
    """
    is_plain = (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype in _FLOATS
        and X.size > 0
        and X.shape[1] == estimator.n_features_in_
        and not has_input_names(estimator)
    )
    if for_core and is_plain:
        return X
    options = {"accept_sparse": "csr", "dtype": _FLOATS} | options
    return canonical(validate_data(estimator, X, reset=False, **options))


def default_names(count: int) -> list[str]:
    """What the columns of an array are called."""
    return [f"x{i}" for i in range(count)]


def has_input_names(estimator: Any) -> bool:
    """Whether it was fitted to columns with names. A pipeline has this as a property."""
    return hasattr(estimator, "feature_names_in_")


def input_names(estimator: Any) -> list[str]:
    """Of the columns that it was fitted to."""
    if has_input_names(estimator):
        return list(estimator.feature_names_in_)
    return default_names(estimator.n_features_in_)


def canonical(X: Rows) -> Rows:
    """`X`, or a copy with sorted and distinct indices if it is sparse without them."""
    if sp.issparse(X):
        if X.shape[1] > MAX_COLUMNS:
            raise ValueError(f"X has {X.shape[1]} columns, past the limit of {MAX_COLUMNS}.")
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    return X


def to_core(X: Rows) -> CoreRows:
    """Checked rows in the form that the core borrows. Row-major floats are not copied."""
    if sp.issparse(X):
        starts, indices = borrowable(X.indptr, np.int64), borrowable(X.indices, np.int32)
        return X.shape[1], starts, indices, borrowable(X.data)
    return np.require(X, np.float32 if X.dtype == np.float32 else np.float64, ("C", "A", "E"))


def borrowable(values: Any, dtype: type = np.float64) -> Any:
    """`values`, or a copy if they are misaligned, as arrays that come off the network can be."""
    return np.require(values, dtype, ("C", "A", "E"))


def from_core(rows: CoreRows) -> Rows:
    """The inverse of `to_core`."""
    if isinstance(rows, tuple):
        columns, indptr, indices, data = rows
        return sp.csr_array((data, indices, indptr), shape=(len(indptr) - 1, columns))
    return rows


def dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, np.float64)


def stack(parts: list[Rows]) -> Rows:
    """The rows of all `parts`, which are all dense or all sparse."""
    return sp.vstack(parts, format="csr") if sp.issparse(parts[0]) else np.vstack(parts)


def check_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """One finite weight for each row, none negative and not all zero."""
    weights = read_weights(sample_weight, n_rows)
    require_weight(weights)
    return weights


def read_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """The same for some of the rows, which may all have the weight zero."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights: Floats = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, order="C", input_name="sample_weight"
    )
    check_weight_shape(weights.shape, n_rows)
    if weights.min() < 0:
        warnings.warn("Negative values in sample_weight count as zero.", stacklevel=4)
        return np.maximum(weights, 0.0)
    return weights


def check_weight_shape(shape: tuple[int, ...], n_rows: int) -> None:
    if shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {shape}, but X has {n_rows} rows.")


def require_weight(weights: Floats) -> None:
    if weights.max() == 0:
        raise ValueError("Invalid input - all samples have zero or negative weights.")


def check_targets(y: ArrayLike) -> Floats:
    """Finite regression targets."""
    targets: Floats = check_array(
        column_or_1d(y, warn=True), ensure_2d=False, dtype=np.float64, order="C", input_name="y"
    )
    return targets


def encode_labels(y: ArrayLike) -> tuple[Labels, Indices]:
    """The sorted classes, and each row's index among them."""
    classes, codes = distinct_labels(y)
    check_classes(classes)
    return classes, codes


def distinct_labels(y: ArrayLike) -> tuple[Labels, Indices]:
    """The same for some of the rows, which may all be of one class."""
    labels = column_or_1d(y, warn=True)
    if labels.dtype.kind == "f":
        assert_all_finite(labels, input_name="y")
    if labels.dtype == object and len({isinstance(label, str) for label in labels}) > 1:
        row = next(i for i, label in enumerate(labels) if not isinstance(label, str))
        raise ValueError(
            f"y is text, but has {labels[row]!r} at position {row}. Leave out the rows that have "
            "no label."
        )
    if labels.dtype.kind not in "biuU":
        check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes)} different labels, past the limit of {MAX_CLASSES} classes. "
            "If they are quantities, use a regression model such as SVR or APGSVR."
        )
    return classes, np.searchsorted(classes, labels).astype(np.uint32)


def check_classes(classes: Labels) -> None:
    if len(classes) < 2:
        raise ValueError("The number of classes has to be greater than one; got 1 class.")


def weigh_classes(
    class_weight: dict[Any, float] | str | None, classes: Labels, counts: Indices, totals: Floats
) -> Floats:
    """A factor for each class, given its rows and their weight. Two must be left with weight."""
    factors = np.ones(len(classes))
    if class_weight == "balanced":
        # As in scikit-learn's SVMs, classes are balanced by their rows and not by their weights.
        factors = counts.sum() / (len(classes) * counts)
    elif isinstance(class_weight, dict):
        names = classes.tolist()
        unnamed = [name for name in names if name not in class_weight]
        if unnamed and len(names) - len(unnamed) != len(class_weight):
            raise ValueError(f"The classes, {unnamed}, are not in class_weight")
        factors = np.array([class_weight.get(name, 1.0) for name in names], dtype=np.float64)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError("class_weight must hold finite numbers of at least 0.")
    if np.count_nonzero(totals * factors) < 2:
        raise ValueError(
            "Invalid input - all samples with positive weights belong to the same class."
        )
    return factors
