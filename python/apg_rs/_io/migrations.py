"""Bringing a model from a file of an earlier format up to date."""

from dataclasses import replace
from typing import Any

import numpy as np

from apg_rs._base.calibration import are_even
from apg_rs._io.class_order import sort_classes
from apg_rs._svm import SVC, NuSVC


def upgrade(model: Any, version: int) -> None:
    """Change `model`, which was read from a file of this format, in place."""
    # A search and a table's model each hold their fitted estimator.
    estimator = getattr(model, "best_estimator_", getattr(model, "estimator", model))
    if version < 2 and hasattr(estimator, "_calibration"):
        _from_format_1(estimator)


def _from_format_1(classifier: Any) -> None:
    """Format 1 has no `agrees`, and keeps the classes of a LIBSVM model unsorted."""
    is_imported = isinstance(classifier, SVC | NuSVC) and not hasattr(classifier, "support_")
    if classifier._calibration:
        factors = getattr(classifier, "class_weight_", None)
        is_even = classifier.class_weight is None if factors is None else are_even(factors)
        agrees = is_even and not is_imported
        classifier._calibration = replace(classifier._calibration, agrees=agrees)
    if is_imported and classifier._model.class_sizes is not None:
        sort_classes(classifier)
    elif is_imported:
        is_second = classifier._model.coefficients[0] > 0
        classifier.n_support_ = np.bincount(is_second, minlength=2).astype(np.int32)
