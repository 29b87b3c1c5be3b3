"""Putting the classes of a one-against-one model in another order.

LIBSVM lists the classes as it met them in the data, and scikit-learn needs them sorted.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from apg_rs._base.types import Indices
from apg_rs._numerics.calibration import Calibration
from apg_rs._numerics.expansion import KernelModel
from apg_rs._numerics.model import pair_number, pair_sign


def reordered(
    model: KernelModel, calibration: Calibration | None, order: Indices
) -> tuple[KernelModel, Calibration | None]:
    """The same functions, with the old class `order[i]` as class i. Both are in LIBSVM's layout."""
    assert model.class_sizes is not None
    count = len(order)
    old_classes = np.repeat(np.arange(count), model.class_sizes)
    new_classes = np.argsort(order)[old_classes]
    columns = np.argsort(new_classes, kind="stable")
    # For each new row and vector: the vector's class and its opponent, by new and old number.
    vector_class, rows = new_classes[columns], np.arange(count - 1)[:, None]
    other = rows + (rows >= vector_class)
    old_class, old_other = order[vector_class], order[other]
    coefficients = model.coefficients[old_other - (old_other > old_class), columns]
    coefficients *= np.where((vector_class < other) == (old_class < old_other), 1.0, -1.0)

    first, second = (order[classes] for classes in np.triu_indices(count, 1))
    outputs, signs = pair_number(first, second, count), np.where(first < second, 1.0, -1.0)
    model = replace(
        model,
        vectors=model.vectors[columns],
        coefficients=coefficients,
        intercepts=signs * model.intercepts[outputs],
        class_sizes=model.class_sizes[order],
    )
    return model, calibration and replace(
        calibration,
        slopes=calibration.slopes[outputs],
        offsets=signs * calibration.offsets[outputs],
    )


def sort_classes(classifier: Any) -> None:
    """Sort the `classes_` of a classifier whose model is in LIBSVM's layout. No label changes."""
    order = np.argsort(classifier.classes_)
    model, calibration = reordered(classifier._model, classifier._calibration, order)
    classifier.classes_ = classifier.classes_[order]
    classifier.n_support_ = np.asarray(model.class_sizes, np.int32)
    model = replace(model, tie_order=np.argsort(order))
    if len(order) == 2:
        sign = pair_sign(2)
        model = replace(model.scaled(sign), paired_classes=None, class_sizes=None)
        calibration = calibration and replace(calibration, offsets=sign * calibration.offsets)
    classifier._calibration = calibration
    classifier._keep_model(model)
