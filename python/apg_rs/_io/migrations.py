"""Bringing a model from a file of an earlier format up to date."""

from dataclasses import replace
from typing import Any

import numpy as np

from apg_rs._base.calibration import are_even
from apg_rs._granular import APGSVC
from apg_rs._io.class_order import sort_classes
from apg_rs._io.consistency import require
from apg_rs._io.table_checks import check_model
from apg_rs._svm import SVC, NuSVC
from apg_rs._table_model import TableModel
from apg_rs._table_model.fitting import Fitted
from apg_rs._tables.cells import Notation, as_cells


def upgrade(model: Any, version: int) -> None:
    """Change `model`, which was read from a file of this format, in place."""
    # A search and a table's model each hold their fitted estimator.
    estimator = getattr(model, "best_estimator_", getattr(model, "estimator", model))
    if version < 2 and hasattr(estimator, "_calibration"):
        _from_format_1(estimator)
    if version < 3 and isinstance(estimator, APGSVC) and hasattr(estimator, "_model"):
        # They were stored for each pair of up to ten classes.
        fitted: Any = estimator._model
        estimator.dual_coef_, estimator.intercept_ = fitted.coefficients, fitted.intercepts


def table_model(
    columns: Any, target: Any, estimator: Any, report: dict[str, Any], labels: Any = None
) -> TableModel:
    """Formats 1 and 2 hold no parameters, and have labels as text unless `labels` was set."""
    model = TableModel(estimator, scale=columns.is_scaled)
    if labels is not None:
        values = np.unique(labels)
        places = target.encode(as_cells(values), Notation())
        require(sorted(places) == list(range(len(target.labels))), "the labels do not fit")
        target = replace(target, values=values[np.argsort(places)])
    check_model(model._keep(Fitted(columns, estimator), target, report))
    return model._pin_columns()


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
