"""Writing a model as `svm-train` would."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier, is_outlier_detector

from apg_rs._base.types import Indices, Labels
from apg_rs._exact.classifiers import NuSVC
from apg_rs._exact.regressors import NuSVR
from apg_rs._io.libsvm import CARRIED_LINES
from apg_rs._io.libsvm.class_order import reordered
from apg_rs._kernel_machine.export import Export
from apg_rs._numerics.calibration import Calibration
from apg_rs._numerics.expansion import KernelModel

#: Labels are C's `int`.
_LABELS = range(-(2**31), 2**31)


def write_libsvm(file: BinaryIO, source: Export) -> None:
    """Write a model, or raise with the reason why this format cannot express it."""
    first_index = source.columns.libsvm_index() if source.columns else 1
    if np.isfinite(source.bounds).any():
        raise ValueError(
            "LIBSVM's format cannot keep the answers within the target's bounds. Export to ONNX, "
            "or fit with `scale=False`."
        )
    model, classes = source.model, source.classes
    if not isinstance(model, KernelModel):
        raise ValueError("LIBSVM has no kernel like that of gamma='learn'. Export it to ONNX.")
    if model.kernel.libsvm_name is None:
        raise ValueError(f"LIBSVM has no {model.kernel.name} kernel. Export the model to ONNX.")
    if classes is None and model.n_outputs > 1:
        raise ValueError("A LIBSVM model has one target, and this has several. Export it to ONNX.")
    state = vars(source.estimator)
    header = {line: state[name] for name, line in CARRIED_LINES.items() if name in state}
    if classes is not None:
        model, calibration, order = _in_libsvm_layout(source)
        header["label"] = np.array(whole_numbers(classes))[order]
        if calibration:
            header |= {"probA": -calibration.slopes, "probB": -calibration.offsets}
        header["nr_sv"] = model.class_sizes
    header = {
        "svm_type": _type_of(source.estimator),
        "kernel_type": model.kernel.libsvm_name,
        **{name: getattr(model.kernel, name) for name in model.kernel.parameters},
        "nr_class": 2 if classes is None else len(classes),
        "total_sv": model.coefficients.shape[1],
        "rho": -model.intercepts,
        **header,
        "SV": [],
    }
    lines = ([key, *np.ravel(values).tolist()] for key, values in header.items())
    for words in itertools.chain(lines, _vector_lines(model, first_index)):
        file.write(f"{' '.join(map(str, words))}\n".encode())


def _in_libsvm_layout(source: Export) -> tuple[KernelModel, Calibration | None, Indices]:
    """A classifier's model and calibration, and the order in which they have its classes."""
    assert source.classes is not None
    assert isinstance(source.model, KernelModel)
    model, calibration, order = source.model, source.calibration, np.arange(len(source.classes))
    if len(order) == 1:
        model = replace(model, intercepts=np.empty(0), class_sizes=np.zeros(1, np.intp))
        calibration = calibration and Calibration(np.empty(0), np.empty(0))
    elif len(order) == 2:
        model, order = _grouped_by_sign(model), order[::-1]
    elif not model.paired_classes:
        model, calibration = _as_pairs(model), None
    elif source.breaks_ties:
        raise ValueError(
            "LIBSVM's format gives tied votes to the first class, and this model gives them "
            "to the most confident. Export it to ONNX, or use the exact SVC without break_ties."
        )
    if model.tie_order is None:
        return model, calibration, order
    return *reordered(model, calibration, np.argsort(order)[model.tie_order]), model.tie_order


def _type_of(estimator: Any) -> str:
    if is_outlier_detector(estimator):
        return "one_class"
    if is_classifier(estimator):
        return "nu_svc" if isinstance(estimator, NuSVC) else "c_svc"
    return "nu_svr" if isinstance(estimator, NuSVR) else "epsilon_svr"


def whole_numbers(classes: Labels) -> list[int]:
    try:
        numbers = [float(label) for label in classes.tolist()]
    except (TypeError, ValueError):
        numbers = []
    labels = [int(number) for number in numbers if number.is_integer() and int(number) in _LABELS]
    if len(set(labels)) < len(classes):
        raise ValueError(
            f"LIBSVM's format needs labels that are different 32-bit integers, and these are "
            f"{classes[:5].tolist()}{' and more' * (len(classes) > 5)}."
        )
    return labels


def _grouped_by_sign(model: KernelModel) -> KernelModel:
    """A model of two classes, with the vectors that speak for the positive one first."""
    is_negative = model.coefficients[0] < 0
    order = np.argsort(is_negative, kind="stable")
    return replace(
        model,
        vectors=model.vectors[order],
        coefficients=model.coefficients[:, order],
        class_sizes=np.bincount(is_negative, minlength=2),
    )


def _as_pairs(model: KernelModel) -> KernelModel:
    """A model with an output for each class as one of differences: the largest wins every vote.

    A pair can use only its own classes' vectors, so each class but the last gets a copy of all.
    """
    classes, count = model.coefficients.shape
    first, second = np.triu_indices(classes, 1)
    coefficients = np.zeros((classes - 1, classes - 1, count))
    coefficients[second - 1, first] = model.coefficients[first] - model.coefficients[second]
    return KernelModel(
        model.kernel,
        model.vectors[np.tile(np.arange(count), classes - 1)],
        coefficients.reshape(classes - 1, -1),
        model.intercepts[first] - model.intercepts[second],
        classes,
        np.array([count] * (classes - 1) + [0]),
    )


def _vector_lines(model: KernelModel, first_index: int) -> Iterator[list[Any]]:
    is_precomputed = model.kernel.is_precomputed
    rows = None if is_precomputed else sp.csr_array(model.vectors)
    for number, coefficients in enumerate(model.coefficients.T.tolist()):
        if rows is None:
            entries = [f"0:{model.vectors[number] + 1}"]
        else:
            span = slice(*rows.indptr[number : number + 2])
            pairs = zip(rows.indices[span].tolist(), rows.data[span].tolist(), strict=True)
            entries = [f"{index + first_index}:{value}" for index, value in pairs]
        yield coefficients + entries
