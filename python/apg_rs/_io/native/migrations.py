"""Bringing a model from a file of an earlier format up to date."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from apg_rs._auto.deviation import Deviation
from apg_rs._auto.intervals import root_mean_square
from apg_rs._auto.routing import Expert
from apg_rs._base.estimator import State
from apg_rs._base.pipelines import best_of
from apg_rs._base.record import check_record, require
from apg_rs._exact.classifiers import SVC, NuSVC
from apg_rs._granular.estimators import APGSVC
from apg_rs._io.libsvm.class_order import sort_classes
from apg_rs._kernel_machine.classifiers import KernelClassifier
from apg_rs._numerics.calibration import are_even
from apg_rs._numerics.tree import Leaves
from apg_rs._table_model.fitting import FittedTable
from apg_rs._table_model.model import TableModel
from apg_rs._tables.cells import as_cells
from apg_rs._tables.notation import Notation


def upgrade(model: Any, version: int) -> None:
    """Change `model`, which was read from a file of this format, in place."""
    # A search and a table's model each hold their fitted estimator.
    estimator = model.estimator_ if isinstance(model, TableModel) else best_of(model)
    if version < 2 and isinstance(estimator, KernelClassifier):
        _from_format_1(estimator)
    if version < 3 and isinstance(estimator, APGSVC):
        # They were stored for each pair of up to ten classes.
        fitted: Any = estimator._model
        estimator.dual_coef_, estimator.intercept_ = fitted.coefficients, fitted.intercepts


def upgrade_state(kind: str, state: State) -> None:
    """Change, in place, what a file of format 2 has of one object."""
    if kind == "intervals" and "grain" in state:
        state["rounding_step"] = state.pop("grain")
        state["deviation"] = Deviation(root_mean_square(state["scores"]))
    if kind.startswith("AutoKernel") and "sample" in state:
        state.setdefault("sample_weights", np.ones(len(state["sample"])))
    if kind.startswith("AutoKernel") and "blend" in state:
        check_record(expert := Expert([], state.pop("blend"), state.pop("intervals", None)))
        state["experts"] = [expert]


def _ridge_leaves(output_counts: Any, sizes: Any, outputs: Any, **others: Any) -> Leaves:
    """Format 2 has a size for each leaf, which now counts for the leaf's first class."""
    class_sizes, is_used = np.zeros_like(outputs), output_counts > 0
    class_sizes[(output_counts.cumsum() - output_counts)[is_used]] = sizes[is_used]
    check_record(leaves := Leaves(output_counts, outputs, class_sizes, **others))
    return leaves


def _table_model(
    columns: Any, target: Any, estimator: Any, report: dict[str, Any], labels: Any = None
) -> TableModel:
    """Formats 1 and 2 hold no parameters, and have labels as text unless `labels` was set."""
    model = TableModel(estimator, scale=columns.is_scaled)
    if labels is not None:
        values = np.unique(labels)
        indices = target.encode(as_cells(values), Notation())
        require(sorted(indices) == list(range(len(target.labels))), "the labels do not fit")
        target = replace(target, values=values[np.argsort(indices)])
    model._keep(FittedTable(columns, estimator), target, report)._check_state()
    return model._pin_columns()


def _from_format_1(classifier: Any) -> None:
    """Format 1 has no `agrees`, and keeps the classes of a LIBSVM model unsorted."""
    is_imported = isinstance(classifier, SVC | NuSVC) and "support_" not in vars(classifier)
    if classifier._calibration:
        factors = vars(classifier).get("class_weight_")
        is_even = classifier.class_weight is None if factors is None else are_even(factors)
        agrees = is_even and not is_imported
        classifier._calibration = replace(classifier._calibration, agrees=agrees)
    if is_imported and classifier._model.class_sizes is not None:
        sort_classes(classifier)
    elif is_imported:
        is_second = classifier._model.coefficients[0] > 0
        classifier.n_support_ = np.bincount(is_second, minlength=2).astype(np.int32)


#: The kinds that only earlier formats have, and what makes today's object from each one's fields.
RETIRED_KINDS: dict[str, Callable[..., Any]] = {
    "ridge_leaves": _ridge_leaves,
    "table_model": _table_model,
}
