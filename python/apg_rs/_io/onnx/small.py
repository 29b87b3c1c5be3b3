"""A small auto model as an ONNX graph, from raw columns to probabilities or intervals."""

from typing import Any, BinaryIO

import numpy as np

from apg_rs._auto.export import SmallExport
from apg_rs._auto.intervals import quantile
from apg_rs._io.onnx.export import BLOCK_VALUES, Pairs, output, output_label
from apg_rs._io.onnx.graph import Graph
from apg_rs._io.onnx.precision import answers_type
from apg_rs._io.onnx.table import encoded, opset_for
from apg_rs._io.onnx.tensor import in_blocks

_COVERAGE = 0.9
#: A warp has about this many knots for each column.
_VALUES_PER_INPUT = 32


def write(file: BinaryIO, source: SmallExport) -> None:
    graph, student = Graph(opset_for(source.columns)), source.student
    width = 1 if source.classes is None else len(source.classes)

    def of_block(block: Any) -> dict[str, Any]:
        found = student.formula(block.astype(np.float64), Pairs)
        return {str(i): (values, np.float64, width) for i, values in enumerate(found)}

    # The model takes its features in float32, and a warp may be steep between two of those.
    rows = encoded(graph, source.columns).astype(np.float32)
    most = BLOCK_VALUES // max(
        len(student.network.widths), _VALUES_PER_INPUT * student.inputs.width
    )
    found = in_blocks(rows, np.float32, source.columns.width, most + 1, of_block).values()
    (_output_values if source.classes is None else _output_classes)(source, *found)
    file.write(graph.finish(source.title).SerializeToString())


def _output_classes(source: SmallExport, proba: Any) -> None:
    assert source.classes is not None
    scores, count = proba * source.factors, len(source.classes)
    output_label(source.classes, np.argmax(scores, axis=1))
    if count == 2:
        output("decision", np.take(scores, 1, axis=1) - np.take(scores, 0, axis=1), np.float32)
    else:
        output("decision", scores, np.float32, count)
    output("probabilities", proba, np.float32, count)


def _output_values(source: SmallExport, values: Any, errors: Any) -> None:
    target, scores = source.target, np.asarray(source.student.scores)
    assert target is not None
    values, halves = target.bounded(values), quantile(scores, _COVERAGE) * np.array([-1.0, 1.0])
    deviations = target.scale * source.student.deviation.of(np.take(errors, 0, axis=1))
    kind = answers_type(np.array([target.centre]), np.array([target.scale]))
    output("prediction", np.take(target.decode(values), 0, axis=1), kind)
    output("interval", target.decode(values + errors * halves), kind, 2)
    output("std", deviations, kind)
