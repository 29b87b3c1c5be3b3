"""Checks on what a file holds. A checksum guards against accidents, and these against design.

Whatever native code would trust, or would size an allocation by, is checked here first.
"""

from dataclasses import asdict
from functools import cache
from types import UnionType
from typing import Any, ClassVar, Union, get_args, get_origin, get_type_hints

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import is_classifier

from apg_rs._base.calibration import Calibration
from apg_rs._base.inputs import MAX_CLASSES, MAX_COLUMNS
from apg_rs._base.kernels import Kernel
from apg_rs._base.learned_model import LearnedModel, LinearMap
from apg_rs._base.local_model import Leaves, LocalModel, Tree
from apg_rs._base.metric import Metric
from apg_rs._base.model import KernelModel
from apg_rs._base.parameters import POSITIVE, RULES
from apg_rs._base.resources import job
from apg_rs._base.types import Rows


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def is_array(value: Any, dimensions: int, kinds: str) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == dimensions and value.dtype.kind in kinds


def is_finite(value: Any, dimensions: int) -> bool:
    return is_array(value, dimensions, "f") and bool(np.isfinite(value).all())


def _are_rows(value: Any) -> bool:
    return is_finite(value.data, 1) if sp.issparse(value) else is_finite(value, 2)


def check_fields(record: Any) -> None:
    """Each field of a record has the type that its class declares."""
    for name, hint in _field_types(record.__class__):
        require(_has_type(getattr(record, name), hint), f"{name!r} has the wrong type")


@cache
def _field_types(cls: Any) -> list[tuple[str, Any]]:
    hints = get_type_hints(cls).items()
    return [(name, hint) for name, hint in hints if get_origin(hint) is not ClassVar]


def _has_type(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        return any(_has_type(value, each) for each in arguments)
    if origin is list:
        return isinstance(value, list) and all(_has_type(each, *arguments) for each in value)
    if origin is float and isinstance(value, int):
        return abs(value) < 2**63
    return origin is Any or isinstance(value, origin)


def sparse_rows(
    make: type, columns: int, starts: NDArray[Any], indices: NDArray[Any], values: NDArray[Any]
) -> Rows:
    """Compressed sparse rows. SciPy's own code follows their indices without a look."""
    require(
        is_array(starts, 1, "i")
        and is_array(indices, 1, "i")
        and is_array(values, 1, "biuf")
        and 0 < columns <= MAX_COLUMNS
        and starts[0] == 0
        and (starts[:-1] <= starts[1:]).all()
        and starts[-1] <= len(indices) == len(values)
        and ((indices >= 0) & (indices < columns)).all(),
        "a sparse matrix has indices out of range",
    )
    # SciPy sorts in place, so the matrix must not share its indices with another part of the file.
    return make((values, indices, starts), shape=(len(starts) - 1, columns), copy=True)


def check_kernel(kernel: Kernel) -> None:
    require(
        all(RULES[name].accepts(value) for name, value in asdict(kernel).items()),
        "the kernel's parameters are out of range",
    )


def check_calibration(calibration: Calibration) -> None:
    check_fields(calibration)
    slopes, offsets = calibration.slopes, calibration.offsets
    require(
        is_finite(slopes, 1) and is_finite(offsets, 1) and len(slopes) == len(offsets),
        "the probabilities' parameters are not finite numbers in pairs",
    )


def check_kernel_model(model: KernelModel) -> None:
    require(isinstance(model.kernel, Kernel), "a model has no kernel")
    vectors, sizes, classes = model.vectors, model.class_sizes, model.paired_classes
    if model.kernel.is_precomputed:
        has_vectors = is_array(vectors, 1, "iu") and (vectors >= 0).all()
    else:
        has_vectors = _are_rows(vectors)
    require(
        has_vectors and is_finite(model.coefficients, 2) and is_finite(model.intercepts, 1),
        "the vectors, coefficients and intercepts are not arrays of finite numbers",
    )
    rows = outputs = len(model.intercepts)
    if classes is not None:
        require(
            isinstance(classes, int) and classes > 2 and outputs == classes * (classes - 1) // 2,
            "there is not one intercept for each pair of classes",
        )
    if sizes is not None:
        rows = len(sizes) - 1
        require(
            is_array(sizes, 1, "i")
            and len(sizes) == classes
            and sizes.min() >= 0
            and sum(sizes.tolist()) == vectors.shape[0],
            "the classes' numbers of vectors do not add up",
        )
    require(
        model.tie_order is None
        or (
            is_array(model.tie_order, 1, "i")
            and sorted(model.tie_order.tolist()) == list(range(classes or 2))
            and (classes or outputs == 1)
        ),
        "the order of ties does not list each class once",
    )
    require(
        rows > 0 and model.coefficients.shape == (rows, vectors.shape[0]),
        "the coefficients do not fit the vectors and the intercepts",
    )


def check_learned_model(model: LearnedModel) -> None:
    check_kernel_model(model.expansion())
    check_map(model.linear_map, model.vectors.shape[1])
    require(
        is_finite(model.widths, 1)
        and len(model.widths) == model.vectors.shape[0] > 0
        and (model.widths > 0).all(),
        "there is not one width above 0 for each vector",
    )


def are_columns(columns: Any, width: int) -> bool:
    """Whether they are some of that many, ascending."""
    return (
        is_array(columns, 1, "i")
        and len(columns) > 0
        and bool((np.diff(columns, prepend=-1, append=width) > 0).all())
    )


def check_map(linear_map: LinearMap, width: int) -> None:
    require(isinstance(linear_map, LinearMap), "a model has no map")
    columns, shifts, factors, mixing, scales = linear_map
    require(
        are_columns(columns, width)
        and all(
            is_finite(each, 1) and each.shape == columns.shape for each in (shifts, factors, scales)
        )
        and (mixing is None or (is_finite(mixing, 2) and mixing.shape == columns.shape * 2))
        and (scales > 0).all(),
        "the map does not fit the vectors' columns",
    )


def check_tree(tree: Tree) -> None:
    require(
        isinstance(tree, Tree)
        and is_array(tree.parents, 1, "u")
        and _are_rows(tree.centres)
        and is_finite(tree.offsets, 1),
        "the tree's nodes are not arrays of finite numbers",
    )


def check_local_model(model: LocalModel) -> None:
    leaves = model.leaves
    check_tree(model.tree)
    require(
        isinstance(model.kernel, Kernel) and not model.kernel.is_precomputed,
        "a model has no kernel",
    )
    require(
        isinstance(leaves, Leaves)
        and _are_rows(model.vectors)
        and all(is_finite(each, 1) for each in leaves[4:])
        and all(is_array(each, 1, "u") for each in leaves[:4]),
        "the granules are not arrays of finite numbers",
    )
    require(
        type(model.n_classes) is int and model.n_classes in (0, *range(2, MAX_CLASSES + 1)),
        "the number of classes is out of range",
    )
    model.packed(job(None))


def check_estimator(estimator: Any) -> None:
    """The public attributes that estimators of any kind rely on."""
    own, width = vars(estimator), getattr(estimator, "n_features_in_", 1)
    require(RULES["n_jobs"].accepts(own.get("n_jobs")), "n_jobs is out of range")
    require(type(width) is int and 0 < width <= MAX_COLUMNS, "n_features_in_ is out of range")
    if "feature_names_in_" in own:
        names = own["feature_names_in_"]
        require(
            is_array(names, 1, "O")
            and [*map(type, names)] == [str] * len(names)
            and len(names) == width,
            "there is not one name for each column",
        )
    if "components_" in own:
        require(
            _are_rows(own["components_"]) and own["components_"].shape[1] == width,
            "the map does not have the estimator's columns",
        )


def check_clusters(estimator: Any) -> None:
    require(is_array(estimator.labels_, 1, "i"), "the labels are not whole numbers")
    affinity = getattr(estimator, "affinity", "euclidean")
    if affinity != "precomputed":
        centres = estimator.cluster_centers_
        require(
            POSITIVE.accepts(getattr(estimator, "p", 2)) and Metric.named(affinity),
            "the metric is unknown",
        )
        require(
            _are_rows(centres)
            and centres.shape[0]
            and centres.shape[1] == estimator.n_features_in_,
            "the centres are not finite rows with the estimator's columns",
        )


def check_ridge(estimator: Any) -> None:
    model, rows, coefficients = estimator._model, estimator.X_fit_, estimator.dual_coef_
    require(isinstance(model, KernelModel), "the estimator has no kernel model")
    require(
        _are_rows(rows)
        and rows.shape[1] == estimator.n_features_in_
        and (is_finite(coefficients, 1) or is_finite(coefficients, 2))
        and (len(coefficients), coefficients.size)
        == (rows.shape[0], rows.shape[0] * model.n_outputs),
        "the coefficients do not fit the training rows",
    )
    if model.kernel.is_precomputed and not estimator._takes_kernel_values:
        require((model.vectors < rows.shape[0]).all(), "the vectors are not the training rows")
    else:
        check_svm(estimator)


def check_svm(estimator: Any) -> None:
    model = estimator._model
    require(
        isinstance(model, KernelModel | LearnedModel | LocalModel),
        "the estimator has no kernel model",
    )
    vectors, outputs, width = model.vectors, model.n_outputs, estimator.n_features_in_
    require(
        (vectors < width).all() if vectors.ndim == 1 else vectors.shape[1] == width > 0,
        "the vectors do not have the estimator's columns",
    )
    if is_classifier(estimator):
        # LIBSVM can make a model of one class, which never chooses a second.
        is_constant = (
            isinstance(model, KernelModel)
            and outputs == 1
            and not vectors.shape[0]
            and model.intercepts[0] < 0
        )
        count = model.paired_classes or max(outputs, 2)
        require(
            estimator.classes_.shape in ((count,), (count - is_constant,)),
            "the classes do not fit the model's outputs",
        )
    calibration = getattr(estimator, "_calibration", None)
    require(
        calibration is None or len(calibration.slopes) == outputs,
        "the probabilities' parameters do not fit the model's outputs",
    )
