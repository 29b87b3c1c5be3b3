"""LIBSVM's model files, as `svm-train` writes them and `svm-predict` reads them.

A file has a header of named lines, and then a line for each vector: its coefficients, and its
entries as `index:value`. Vectors are grouped by class. Each pair of classes has the output
f = Σ βⱼ K(vⱼ, x) − rho, which is positive for the one that is listed first.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier, is_outlier_detector

from apg_rs._base.calibration import Calibration
from apg_rs._base.inputs import MAX_CLASSES
from apg_rs._base.kernels import KERNELS, Kernel
from apg_rs._base.model import KernelModel
from apg_rs._base.types import Floats, Indices, Labels
from apg_rs._io.class_order import reordered, sort_classes
from apg_rs._io.consistency import check_kernel, check_kernel_model, check_svm, require
from apg_rs._io.exportable import Exportable
from apg_rs._svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from apg_rs._svm.base import LIBSVM_ATTRIBUTES
from apg_rs._tables import svmlight

MAGIC = b"svm_type"

_TYPES = {
    "c_svc": SVC,
    "nu_svc": NuSVC,
    "one_class": OneClassSVM,
    "epsilon_svr": SVR,
    "nu_svr": NuSVR,
}
_KERNELS = {kind.libsvm_name: kind for kind in KERNELS.values() if kind.libsvm_name}
#: Labels are C's `int`.
_LABELS = range(-(2**31), 2**31)


def write(file: BinaryIO, source: Exportable) -> None:
    """Write a model, or raise with the reason why this format cannot express it."""
    first_index = source.columns.libsvm_index() if source.columns else 1
    if np.isfinite(source.bounds).any():
        raise ValueError(
            "LIBSVM's format cannot keep the answers within the target's bounds. Export to ONNX, "
            "or fit with --no-scale."
        )
    model, classes = source.model, source.classes
    if not isinstance(model, KernelModel):
        raise ValueError("LIBSVM has no kernel like that of gamma='learn'. Export it to ONNX.")
    if model.kernel.libsvm_name is None:
        raise ValueError(f"LIBSVM has no {model.kernel.name} kernel. Export the model to ONNX.")
    if classes is None and model.n_outputs > 1:
        raise ValueError("A LIBSVM model has one target, and this has several. Export it to ONNX.")
    header: dict[str, Any] = {
        line: getattr(source.estimator, name)
        for name, line in LIBSVM_ATTRIBUTES.items()
        if hasattr(source.estimator, name)
    }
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


def _in_libsvm_layout(source: Exportable) -> tuple[KernelModel, Calibration | None, Indices]:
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


def read(content: bytearray, n_features: int | None) -> tuple[Any, int]:
    """The estimator of a model file, and the index of its first column."""
    lines = content.decode().splitlines()
    end = next((at for at, line in enumerate(lines) if line.strip() == "SV"), None)
    require(end is not None, "it is cut short, before the line 'SV'")
    # Nothing else shows a cut inside the last vector.
    require(content.endswith((b"\n", b"\r")), "it is cut short, or its last line has no line end")
    header = _Header((words[0], words[1:]) for line in lines[:end] if (words := line.split()))
    make = _TYPES[header.choice("svm_type", _TYPES)]
    kind = _KERNELS[header.choice("kernel_type", _KERNELS)]
    settings = {key: header.numbers(key, 1, key == "degree").item() for key in kind.parameters}
    estimator, kernel = make(kernel=kind.name, **settings), kind(**settings)
    classes = header.numbers("nr_class", 1, whole=True).item()
    least, most = (1, MAX_CLASSES) if is_classifier(estimator) else (2, 2)
    require(least <= classes <= most, f"nr_class is {classes}, and not from {least} to {most}")
    pairs = classes * (classes - 1) // 2

    assert end is not None
    coefficients, rows = _read_vectors(lines, end + 1, classes - 1)
    total = header.numbers("total_sv", 1, whole=True).item()
    require(rows.shape[0] >= total, f"it is cut short, at {rows.shape[0]} of {total} vectors")
    require(rows.shape[0] == total, f"it has {rows.shape[0]} vectors, but total_sv is {total}")
    vectors, first_index, estimator.n_features_in_ = _columns(rows, kernel, n_features)
    model = KernelModel(kernel, vectors, coefficients, -header.numbers("rho", pairs))
    if is_classifier(estimator):
        _read_classes(estimator, header, model, classes)
    else:
        estimator._keep_model(model)
        estimator.n_support_ = np.array([total], np.int32)
        for attribute, line in LIBSVM_ATTRIBUTES.items():
            if line in header:
                setattr(estimator, attribute, header.numbers(line, len(header[line])))
    if is_outlier_detector(estimator):
        estimator.offset_ = -model.intercepts
    check_kernel(kernel)
    check_kernel_model(estimator._model)
    check_svm(estimator)
    return estimator, first_index


class _Header(dict[str, list[str]]):
    """The words after each name."""

    def __missing__(self, key: str) -> list[str]:
        raise ValueError(f"it has no line {key!r}")

    def choice(self, key: str, options: dict[str, Any]) -> str:
        word = " ".join(self[key])
        require(word in options, f"its {key} is {word!r}, and not one of {', '.join(options)}")
        return word

    def numbers(self, key: str, count: int, whole: bool = False) -> Any:
        require(len(self[key]) == count, f"{key} has {len(self[key])} values, and not {count}")
        numbers = np.array(self[key], np.int64 if whole else np.float64)
        require(np.isfinite(numbers).all(), f"{key} is not finite")
        return numbers


def _read_vectors(lines: list[str], start: int, count: int) -> tuple[Floats, Any]:
    """`count` rows of coefficients, and the vectors."""
    coefficients, entries = [], []
    for number, line in enumerate(lines[start:], start + 1):
        words = line.split(None, count)
        require(not 0 < len(words) < count, f"line {number} has too few coefficients")
        coefficients += words[:count]
        entries.append(" ".join(["0", *words[count:]]) if words else "")
    rows, _ = svmlight.parse(entries, start + 1)
    return np.array(coefficients, np.float64).reshape(rows.shape[0], count).T.copy(), rows


def _columns(rows: Any, kernel: Kernel, n_features: int | None) -> tuple[Any, int, int]:
    """The vectors, their first index and their width, of which a file gives only a lower bound."""
    if kernel.is_precomputed:
        serials = rows[:, [0]].toarray().ravel()
        require(np.isin(serials, serials.clip(1, 2**31).round()).all(), "a row's number is wrong")
        first_index, least = 1, int(serials.max(initial=1))
    else:
        first_index = svmlight.first_index(rows)
        least = max(rows.shape[1] - first_index, 1)
    width = least if n_features is None else n_features
    require(width >= least, f"it uses {least} columns, but n_features is {n_features}")
    if kernel.is_precomputed:
        return serials.astype(np.intp) - 1, first_index, width
    return svmlight.columns_from(rows, first_index, width), first_index, width


def _read_classes(estimator: Any, header: _Header, model: KernelModel, count: int) -> None:
    labels, sizes = (header.numbers(key, count, whole=True) for key in ("label", "nr_sv"))
    require(len(set(labels)) == count, "a label is repeated")
    require(
        sizes.min() >= 0 and sum(sizes.tolist()) == model.vectors.shape[0],
        "the classes' numbers of vectors do not add up",
    )
    estimator.classes_ = labels
    estimator.probability, estimator._calibration = "probA" in header, None
    if estimator.probability:
        slopes, offsets = (
            -header.numbers(key, len(model.intercepts)) for key in ("probA", "probB")
        )
        # The file does not say whether class weights moved the decision.
        estimator._calibration = Calibration(slopes, offsets, agrees=False)
    if count > 1:
        estimator._model = replace(model, paired_classes=count, class_sizes=sizes)
        sort_classes(estimator)
        return
    # Trained on one class, LIBSVM writes no function. A constant one always chooses that class.
    estimator._keep_model(replace(model, coefficients=np.empty((1, 0)), intercepts=-np.ones(1)))
    estimator.n_support_ = sizes.astype(np.int32)
    if estimator.probability:
        estimator._calibration = Calibration(np.zeros(1), np.zeros(1), agrees=False)
