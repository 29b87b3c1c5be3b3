"""Reading a model that `svm-train` wrote, as one of our estimators."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_outlier_detector

from apg_rs._base.inputs import MAX_CLASSES
from apg_rs._base.kernels import KERNELS, Kernel
from apg_rs._base.record import check_record, require
from apg_rs._base.types import Floats
from apg_rs._exact.classifiers import SVC, NuSVC
from apg_rs._exact.one_class import OneClassSVM
from apg_rs._exact.regressors import SVR, NuSVR
from apg_rs._io.libsvm import CARRIED_LINES
from apg_rs._io.libsvm.class_order import sort_classes
from apg_rs._numerics.calibration import Calibration
from apg_rs._numerics.expansion import KernelModel
from apg_rs._tables import svmlight

LIBSVM_MAGIC = b"svm_type"

_TYPES = {
    "c_svc": SVC,
    "nu_svc": NuSVC,
    "one_class": OneClassSVM,
    "epsilon_svr": SVR,
    "nu_svr": NuSVR,
}
_KERNELS = {kind.libsvm_name: kind for kind in KERNELS.values() if kind.libsvm_name}


def read_libsvm(content: bytearray, n_features: int | None) -> tuple[Any, int]:
    """The estimator of a model file, and the index of its first column."""
    lines = content.decode().splitlines()
    end = next((i for i, line in enumerate(lines) if line.strip() == "SV"), None)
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
        for attribute, line in CARRIED_LINES.items():
            if line in header:
                setattr(estimator, attribute, header.numbers(line, len(header[line])))
    if is_outlier_detector(estimator):
        estimator.offset_ = -model.intercepts
    check_record(kernel)
    check_record(estimator._model)
    estimator._check_state()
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
