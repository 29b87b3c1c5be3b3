"""An SVM as an ONNX graph: float32 at both ends, and float64 in between.

ONNX's own SVM operators hold coefficients in float32, whose large terms then fail to cancel, and
know only LIBSVM's layout. So the graph states the formulas of `KernelModel` and `Calibration` in
plain operators.
"""

from typing import BinaryIO

import numpy as np
from sklearn.base import is_outlier_detector

from apg_rs._calibration import _KEPT_SHARE, _LEAST_PROBABILITY
from apg_rs._io.exportable import Exportable
from apg_rs._io.onnx_graph import Graph, Tensor
from apg_rs._io.tables import CategoryColumn, NamedColumns, NumberColumn
from apg_rs._io.tables.cells import MISSING
from apg_rs._model import KernelModel

#: The exponential of this is still finite.
_LARGEST_LOGIT = 700.0


def write(file: BinaryIO, source: Exportable) -> None:
    graph = Graph()
    values = _evaluate(source.model, _rows(graph, source))
    if source.classes is not None:
        _classify(source, values)
    elif is_outlier_detector(source.estimator):
        graph.output("label", (values.take(0, 1) > 0.0).cast(np.int64) * 2 - 1, np.int64)
        graph.output("decision", values.take(0, 1), np.float32)
    else:
        graph.output("prediction", values.take(0, 1), np.float32)
    file.write(graph.finish(type(source.estimator).__name__).SerializeToString())


def _rows(graph: Graph, source: Exportable) -> Tensor:
    table = source.columns
    if not isinstance(table, NamedColumns):
        rows = graph.input("X", np.float32, source.estimator.n_features_in_).cast(np.float64)
        return rows if table is None or table.scales is None else rows / table.scales
    inputs = [
        graph.input(column.name, np.float32 if isinstance(column, NumberColumn) else object, 1)
        for column in table.columns
    ]
    encoded = [
        _scale(column, cells)
        if isinstance(column, NumberColumn)
        else _one_hot(column, cells, table)
        for column, cells in zip(table.columns, inputs, strict=True)
    ]
    return graph.node("Concat", *encoded, axis=1)


def _scale(column: NumberColumn, cells: Tensor) -> Tensor:
    filled = cells.apply("IsNaN").apply("Where", np.float32(column.fill), cells)
    return (filled.cast(np.float64) - column.centre) / column.scale


def _one_hot(column: CategoryColumn, cells: Tensor, table: NamedColumns) -> Tensor:
    places = {category: place for place, category in enumerate(column.categories)}
    if "" in places:
        places |= dict.fromkeys([*MISSING, *table.missing], places[""])
    codes = cells.apply(
        "LabelEncoder",
        domain="ai.onnx.ml",
        keys_strings=list(places),
        values_int64s=list(places.values()),
        default_int64=-1,
    )
    return codes.apply("Equal", np.arange(column.width)).cast(np.float64)


def _evaluate(model: KernelModel, rows: Tensor) -> Tensor:
    """Σⱼ βⱼ K(vⱼ, x) + b for each output."""
    is_linear = model.kernel.name == "linear"
    terms = rows if is_linear else _kernel_values(model, rows)
    weights = model.directions() if is_linear else model.weights
    return terms.apply("MatMul", weights.T).apply("Add", model.intercepts)


def _kernel_values(model: KernelModel, rows: Tensor) -> Tensor:
    name, gamma, coef0, degree = model.kernel
    if name == "precomputed":
        return rows.take(model.vectors.astype(np.int64), 1)
    vectors = rows.graph.dense(model.vectors)
    if name == "rbf":
        # Measured from among the vectors, ‖x‖² + ‖v‖² − 2x·v loses nothing to an offset.
        origin = vectors.sum(axis=0) / max(len(vectors), 1)
        rows, vectors = rows - origin, vectors - origin
        exponents: Tensor = rows @ (2 * gamma * vectors.T) - (rows * rows).sum() * gamma
        return exponents.apply("Sub", gamma * (vectors**2).sum(axis=1)).apply("Exp")
    products: Tensor = rows @ (gamma * vectors.T) + coef0
    return products.apply("Pow", float(degree)) if name == "poly" else products.apply("Tanh")


def _classify(source: Exportable, values: Tensor) -> None:
    assert source.classes is not None
    graph, count, model = values.graph, len(source.classes), source.model
    decision, shape = values, [count]
    if count == 2:
        decision, shape = values.take(0, 1), []
        winners = (decision > model.thresholds[0]).cast(np.int64)
    elif model.paired_classes:
        votes = (values > model.thresholds).cast(np.float64) @ model._sides.T + np.arange(
            float(count)
        )
        confidence = values @ model._sides.T
        decision = votes + confidence / ((confidence.apply("Abs") + 1.0) * 3.0)
        if model.tie_order is not None:
            votes = votes - np.argsort(model.tie_order) / count
        winners = (decision if source.breaks_ties else votes).argmax()
        if getattr(source.estimator, "decision_function_shape", None) == "ovo":
            decision, shape = values, [len(model.intercepts)]
    else:
        winners = values.argmax()
    labels = source.classes.tolist()
    is_numeric = np.array(labels).dtype.kind in "biuf"
    classes = np.array(labels) if is_numeric else np.array(list(map(str, labels)), object)
    graph.output("label", graph.node("Gather", classes, winners), classes.dtype)
    graph.output("decision", decision, np.float32, *shape)
    if source.calibration:
        logits = values * source.calibration.slopes + source.calibration.offsets
        odds = _couple(_expit(logits), count) if model.paired_classes else _expit(logits, count)
        probabilities = odds / odds.sum()
        if source.calibration.agrees:
            probabilities = _make_agree(probabilities, winners, count)
        graph.output("probabilities", probabilities, np.float32, count)


def _expit(logits: Tensor, classes: int | None = None) -> Tensor:
    """With two classes, the one output gives a column for each."""
    logits = logits * [-1.0, 1.0] if classes == 2 else logits
    return ((logits * -1.0).apply("Min", _LARGEST_LOGIT).apply("Exp") + 1.0).apply("Reciprocal")


def _couple(pairwise: Tensor, count: int) -> Tensor:
    """As in `_calibration`, but for the sum. ONNX has no solver, so this is Gauss-Jordan's."""
    graph, identity = pairwise.graph, np.eye(count)
    pairwise = pairwise.apply("Clip", _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    first, second = np.triu_indices(count, 1)
    places = np.zeros((count, count), np.int64)
    places[first, second] = places[second, first] = np.arange(len(first))
    above = np.triu(1 - identity)
    beats = pairwise.take(places, 1) * (above - above.T) + above.T
    form = beats * beats.apply("Transpose", perm=[0, 2, 1]) * -1.0 + 1.0
    form = form + (beats * beats).sum() * identity
    system = graph.node("Pad", form, [0, 0, 0, 0, 0, 1], 1.0)
    # The form is positive definite, and needs no pivoting.
    for step in range(count):
        line = system.take([step], 1)
        factors = system.take([step], 2) - identity[:, [step]]
        system = system - factors * (line / line.take([step], 2))
    return system.take(count, 2).apply("Max", 0.0)


def _make_agree(probabilities: Tensor, winners: Tensor, count: int) -> Tensor:
    """As in `_calibration`: where another class is likelier than the predicted one, pool them."""
    winners = winners.apply("Unsqueeze", [1])
    is_own = winners.apply("Equal", np.arange(count)).cast(np.float64)
    own = (probabilities * is_own).sum()
    ranked = probabilities.apply("TopK", [count], outputs=2)
    means = (ranked.apply("CumSum", 1) + own) / np.arange(2.0, count + 2)
    level = means.apply("ReduceMax", axes=[1])
    pooled = probabilities.apply("Min", level) * (is_own * -1.0 + 1.0)
    pooled = pooled + is_own * level * ((own + 1e-3) * _KEPT_SHARE + 1.0)
    return pooled / pooled.sum()
