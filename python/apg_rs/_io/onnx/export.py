"""An SVM as an ONNX graph: float32 at both ends where that is enough, and float64 in between.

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

from apg_rs._base.types import Labels, Rows
from apg_rs._io.onnx.graph import Graph
from apg_rs._io.onnx.precision import answers_type, check_vectors, need_float64
from apg_rs._io.onnx.table import encoded, opset_for
from apg_rs._io.onnx.tensor import Tensor, in_blocks, node
from apg_rs._kernel_machine.export import Export
from apg_rs._numerics.calibration import pool
from apg_rs._ridge.estimator import KernelRidge
from apg_rs._tables.encode.layouts import NamedColumns

#: A runtime takes longer to open a graph than in proportion to its nodes.
_MAX_TERMS = 256
#: The kernel values of a block of rows, which stay in the cache.
BLOCK_VALUES = 1 << 19
_MIN_BLOCK_ROWS = 16


def write(file: BinaryIO, source: Export) -> None:
    graph, estimator = Graph(opset_for(source.columns)), source.estimator
    found, count = answers(source, *_rows(graph, source)), _decision_columns(source)
    decision: Any = found["decision"]
    shape: tuple[int, ...] = (count,)
    if count == 1 and not (isinstance(estimator, KernelRidge) and estimator.dual_coef_.ndim == 2):
        decision, shape = np.take(decision, 0, axis=1), ()
    if np.isfinite(source.bounds).any():
        decision = np.minimum(np.maximum(decision, source.bounds[0]), source.bounds[1])
    if source.classes is not None:
        output_label(source.classes, found["winners"])
    elif "winners" in found:
        output("label", found["winners"] * 2 - 1, np.int64)
    if "winners" in found:
        output("decision", decision, np.float32, *shape)
    else:
        # The largest coefficient is about as large as the targets' spread, or larger.
        spreads = np.abs(source.model.coefficients).max(axis=1, initial=0.0)
        output("prediction", decision, answers_type(source.model.intercepts, spreads), *shape)
    if "probabilities" in found:
        output("probabilities", found["probabilities"], np.float32, len(estimator.classes_))
    file.write(graph.finish(type(estimator).__name__).SerializeToString())


def answers(source: Export, rows: Any, kind: DTypeLike) -> dict[str, Any]:
    """The "decision" values of `rows` of this `kind`, and any "winners" and "probabilities"."""
    model, classes = source.model, 0 if source.classes is None else len(source.classes)

    def of_block(block: Any) -> dict[str, tuple[Any, DTypeLike, int]]:
        values, columns = model.formula(block.astype(np.float64), Pairs), _decision_columns(source)
        decision = model.scores(values) if _has_votes(source) else values
        found: dict[str, tuple[Any, DTypeLike, int]] = {"decision": (decision, np.float64, columns)}
        if classes or is_outlier_detector(source.estimator):
            winners = model.choose(values, break_ties=source.breaks_ties and classes > 0)
            found["winners"] = winners, np.int64, 0
        if source.calibration:
            found["probabilities"] = _probabilities(source, values, winners), np.float64, classes
        return found

    widest = max(model.vectors.shape[0], classes**2, 1)
    most = max(BLOCK_VALUES // widest, _MIN_BLOCK_ROWS)
    return in_blocks(rows, kind, source.estimator.n_features_in_, most, of_block)


def labelled(classes: Labels, winners: Any) -> Any:
    return node("Gather", classes, winners)


def _has_votes(source: Export) -> bool:
    """Whether the decision values are the classes' votes, and not the outputs."""
    return bool(source.model.paired_classes) and not source.shows_pairs


def _decision_columns(source: Export) -> int:
    return (source.model.paired_classes or 0) if _has_votes(source) else source.model.n_outputs


def write_encoder(file: BinaryIO, columns: NamedColumns) -> None:
    graph = Graph(opset_for(columns))
    output("features", encoded(graph, columns), np.float32, columns.width)
    file.write(graph.finish("TableEncoder").SerializeToString())


def output(name: str, value: Any, dtype: DTypeLike, *shape: int) -> None:
    value.graph.output(name, value.name, dtype, *shape)


def output_label(classes: Labels, winners: Any) -> None:
    labels = classes.tolist()
    is_numeric = np.array(labels).dtype.kind in "biuf"
    classes = np.array(labels) if is_numeric else np.array(list(map(str, labels)), object)
    output(
        "label",
        labelled(classes, winners),
        np.int64 if classes.dtype.kind == "i" else classes.dtype,
    )


def _rows(graph: Graph, source: Export) -> tuple[Any, DTypeLike]:
    table, vectors = source.columns, source.model.vectors
    is_rounded = need_float64(vectors) if vectors.ndim == 2 else np.zeros(1, bool)
    if isinstance(table, NamedColumns):
        return encoded(graph, table, None if table.is_scaled else is_rounded), np.float64
    kind = np.float64 if is_rounded.any() else np.float32
    given = Tensor(graph, graph.input("X", kind, source.estimator.n_features_in_))
    if table is None or table.scales is None:
        return given, kind
    return given.astype(np.float64) / table.scales, np.float64


@dataclass
class Pairs:
    """The graph's rows against a model's vectors. Factors go into the constants."""

    rows: Any
    vectors: Rows

    def products(self, factor: float) -> Any:
        return self.rows @ (factor * self.vectors.T)

    def squared_distances(self, factor: float) -> Any:
        # Measured from among the vectors, ‖x‖² + ‖v‖² − 2x·v loses nothing to an offset.
        vectors = self.rows.graph.dense(self.vectors)
        origin = np.median(vectors, axis=0) if len(vectors) else 0.0
        rows, vectors = self.rows - origin, vectors - origin
        norms = factor * np.sum(rows * rows, axis=1, keepdims=True)
        # With the norms and a 1 as two more columns, one product is the whole sum.
        squares = (vectors**2).sum(axis=1)
        terms = [-2 * factor * vectors.T, np.ones(len(vectors)), factor * squares]
        check_vectors(squares)
        return np.concatenate([rows, norms, norms * 0.0 + 1.0], axis=1) @ np.vstack(terms)

    def manhattan_distances(self, factor: float) -> Any:
        """A few columns at a time, or a runtime would hold rows × vectors × columns."""
        vectors = self.rows.graph.dense(self.vectors)
        distances: Any = 0.0
        for part in np.array_split(np.arange(vectors.shape[1]), min(vectors.shape[1], _MAX_TERMS)):
            differences = np.take(self.rows, part[None], axis=1) - vectors[:, part]
            distances = distances + np.sum(np.abs(differences), axis=2, keepdims=False)
        return factor * distances

    def squared_lengths(self) -> Any:
        row_lengths = np.sum(self.rows * self.rows, axis=1, keepdims=True)
        return row_lengths + row_norms(self.vectors, squared=True)

    def given(self) -> Any:
        return np.take(self.rows, self.vectors.astype(np.int64), axis=1)


def _probabilities(source: Export, values: Any, winners: Any) -> Any:
    assert source.classes is not None
    assert source.calibration
    count = len(source.classes)
    proba = source.calibration.estimate(source.model, values) if count > 1 else values / values
    if not source.calibration.agrees:
        return proba
    return pool(proba, np.expand_dims(winners, 1) == np.arange(count), count)
