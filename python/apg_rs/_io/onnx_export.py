"""An SVM as an ONNX graph: float32 at both ends, and float64 in between.

ONNX's own SVM operators hold coefficients in float32, whose large terms then fail to cancel, and
know only LIBSVM's layout. So the graph has plain operators, traced from the code of the `Kernel`,
the `KernelModel` and the `Calibration`.
"""

from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import is_outlier_detector
from sklearn.utils.extmath import row_norms

from apg_rs._base.calibration import pool
from apg_rs._base.learned_model import FARTHEST, LearnedModel
from apg_rs._base.model import KernelModel
from apg_rs._base.types import Rows
from apg_rs._io.exportable import Exportable
from apg_rs._io.onnx_graph import Graph
from apg_rs._io.onnx_table import encoded
from apg_rs._io.onnx_tensor import Tensor, node
from apg_rs._ridge import KernelRidge
from apg_rs._tables.layouts import NamedColumns

#: A runtime takes longer to open a graph than in proportion to its nodes.
_MOST_TERMS = 256


def write(file: BinaryIO, source: Exportable) -> None:
    graph = Graph()
    values = _evaluate(source.model, _rows(graph, source))
    if source.classes is not None:
        _classify(source, values)
    elif is_outlier_detector(source.estimator):
        _output("label", source.model.choose(values) * 2 - 1, np.int64)
        _output("decision", np.take(values, 0, axis=1), np.float32)
    elif isinstance(source.estimator, KernelRidge) and source.estimator.dual_coef_.ndim == 2:
        _output("prediction", values, np.float32, source.model.n_outputs)
    else:
        _output("prediction", np.take(values, 0, axis=1), np.float32)
    file.write(graph.finish(type(source.estimator).__name__).SerializeToString())


def write_encoder(file: BinaryIO, columns: NamedColumns) -> None:
    graph = Graph()
    _output("features", encoded(graph, columns), np.float32, columns.width)
    file.write(graph.finish("TableEncoder").SerializeToString())


def _output(name: str, value: Any, dtype: DTypeLike, *shape: int) -> None:
    value.graph.output(name, value.name, dtype, *shape)


def _rows(graph: Graph, source: Exportable) -> Any:
    table = source.columns
    if not isinstance(table, NamedColumns):
        given = Tensor(graph, graph.input("X", np.float32, source.estimator.n_features_in_))
        rows = given.astype(np.float64)
        return rows if table is None or table.scales is None else rows / table.scales
    return encoded(graph, table)


@dataclass
class _Pairs:
    """The graph's rows against a model's vectors. Factors go into the constants."""

    rows: Any
    vectors: Rows

    def products(self, factor: float) -> Any:
        return self.rows @ (factor * self.vectors.T)

    def squared_distances(self, factor: float) -> Any:
        # Measured from among the vectors, ‖x‖² + ‖v‖² − 2x·v loses nothing to an offset.
        vectors = self.rows.graph.dense(self.vectors)
        origin = vectors.sum(axis=0) / max(len(vectors), 1)
        rows, vectors = self.rows - origin, vectors - origin
        norms = factor * np.sum(rows * rows, axis=1, keepdims=True)
        return rows @ (-2 * factor * vectors.T) + norms + factor * (vectors**2).sum(axis=1)

    def manhattan_distances(self, factor: float) -> Any:
        """A few columns at a time, or a runtime would hold rows × vectors × columns."""
        vectors = self.rows.graph.dense(self.vectors)
        distances: Any = 0.0
        for part in np.array_split(np.arange(vectors.shape[1]), min(vectors.shape[1], _MOST_TERMS)):
            differences = np.take(self.rows, part[None], axis=1) - vectors[:, part]
            distances = distances + np.sum(np.abs(differences), axis=2, keepdims=False)
        return factor * distances

    def squared_lengths(self) -> Any:
        own = np.sum(self.rows * self.rows, axis=1, keepdims=True)
        return own + row_norms(self.vectors, squared=True)

    def given(self) -> Any:
        return np.take(self.rows, self.vectors.astype(np.int64), axis=1)


def _evaluate(model: KernelModel | LearnedModel, rows: Any) -> Any:
    """Σⱼ βⱼ K(vⱼ, x) + b for each output."""
    if isinstance(model, LearnedModel):
        columns, shifts, factors, mixing, scales = model.linear_map
        rows = (np.take(rows, columns.astype(np.int64), axis=1) - shifts) * factors
        rows = np.clip(rows, -FARTHEST, FARTHEST)
        rows = (rows if mixing is None else rows @ mixing.T) * scales
        exponents = _Pairs(rows, model.embed(model.vectors)).squared_distances(-1.0) * model.widths
        return np.exp(exponents) @ model.coefficients.T + model.intercepts
    if model.kernel.is_linear:
        return rows @ model.directions().T + model.intercepts
    vectors = model.vectors if model.kernel.is_precomputed else model.vectors.astype(np.float64)
    return model.kernel.formula(_Pairs(rows, vectors)) @ model.weights.T + model.intercepts


def _classify(source: Exportable, values: Any) -> None:
    assert source.classes is not None
    count, model = len(source.classes), source.model
    winners, labels = model.choose(values, break_ties=source.breaks_ties), source.classes.tolist()
    is_numeric = np.array(labels).dtype.kind in "biuf"
    classes = np.array(labels) if is_numeric else np.array(list(map(str, labels)), object)
    _output("label", node("Gather", classes, winners), classes.dtype)
    if count == 2:
        _output("decision", np.take(values, 0, axis=1), np.float32)
    elif getattr(source.estimator, "decision_function_shape", None) == "ovo":
        _output("decision", values, np.float32, len(model.intercepts))
    else:
        _output("decision", model.scores(values), np.float32, count)
    if calibration := source.calibration:
        probabilities = calibration.estimate(model, values) if count > 1 else values / values
        if calibration.agrees:
            is_predicted = np.expand_dims(winners, 1) == np.arange(count)
            probabilities = pool(probabilities, is_predicted, count)
        _output("probabilities", probabilities, np.float32, count)
