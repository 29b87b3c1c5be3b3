"""A value in an ONNX graph that NumPy's functions take for an array, and add nodes to.

So the export runs the model's own code, and states no formula a second time. The protocols are
those of NEP 13 and NEP 18. A function that is not listed here is a `TypeError`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike
from scipy.special import expit, log_expit

from apg_rs._io.onnx.graph import Graph, Name, element_type

#: The exponential of this is still finite.
_LARGEST_LOGIT = 700.0


class Tensor(NDArrayOperatorsMixin):
    """Its first axis has the rows."""

    def __init__(self, graph: Graph, name: Name) -> None:
        self.graph, self.name = graph, name

    def __array_ufunc__(self, function: Any, method: str, *operands: Any) -> Any:
        if function in _OPERATORS:
            return node(_OPERATORS[function], *operands)
        return self.__array_function__(function, (), operands, {})

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> Any:
        if function not in _FUNCTIONS:
            return NotImplemented
        return _FUNCTIONS[function](*operands, **options)

    def astype(self, dtype: DTypeLike) -> "Tensor":
        return node("Cast", self, to=element_type(dtype))


def node(kind: str, *operands: Any, **attributes: Any) -> Tensor:
    """ONNX's operator of this name, on at least one tensor and any constants."""
    graph = next(operand.graph for operand in operands if isinstance(operand, Tensor))
    inputs = [operand.name if isinstance(operand, Tensor) else operand for operand in operands]
    return Tensor(graph, graph.node(kind, *inputs, **attributes))


def _expit(x: Any) -> Any:
    return 1.0 / (1.0 + np.exp(np.minimum(-x, _LARGEST_LOGIT)))


def _log_expit(x: Any) -> Any:
    return np.minimum(x, 0.0) - np.log(1.0 + np.exp(-np.abs(x)))


def _sort(x: Tensor, axis: int) -> Tensor:
    return node("TopK", x, _length(x, axis), axis=axis, largest=0, outputs=2)


def _clip(x: Any, low: float, high: float) -> Any:
    if x.graph.opset > 11:
        return node("Clip", x, low, high)
    return np.minimum(np.maximum(x, low), high)


def _length(x: Tensor, axis: int) -> Tensor:
    return node("Gather", node("Shape", x), [axis])


def _max(x: Tensor, axis: int, keepdims: bool) -> Tensor:
    if x.graph.opset < 18:
        return node("ReduceMax", x, axes=[axis], keepdims=keepdims)
    return node("ReduceMax", x, [axis], keepdims=keepdims)


def _split(x: Tensor, ends: Any, axis: int) -> list[Tensor]:
    """The last of `ends` is the length, and no empty part follows it."""
    sizes = np.diff(ends, prepend=0).tolist()
    names = x.graph.outputs_of("Split", x.name, sizes, outputs=len(sizes), axis=axis)
    return [Tensor(x.graph, name) for name in names]


def in_blocks(
    rows: Any,
    kind: DTypeLike,
    width: int,
    most: int,
    body: Callable[[Any], dict[str, tuple[Any, DTypeLike, int]]],
) -> dict[str, Any]:
    """What `body` gives, a block of at most `most` rows at a time, so that memory stays level.

    It names each result, with its type and its columns, or 0 for none. The blocks are equal, and
    the last is padded.
    """
    count = _length(rows, 0)
    some = count + (count == 0).astype(np.int64)
    blocks = (some + (most - 1)) / most
    size = (some + blocks - 1) / blocks
    padded = node("Pad", rows, np.concatenate([[0, 0], blocks * size - count, [0]], axis=0))
    stacked = node("Reshape", padded, np.concatenate([blocks, size, [width]], axis=0))
    results: dict[str, tuple[Any, DTypeLike, int]] = {}

    def traced(block: Name) -> list[tuple[Name, DTypeLike, list[int]]]:
        results.update(body(Tensor(rows.graph, block)))
        return [(value.name, kind, [n] if n else []) for value, kind, n in results.values()]

    found = [
        Tensor(rows.graph, name) for name in rows.graph.scan(stacked.name, kind, width, traced)
    ]
    return {
        name: node(
            "Slice", node("Reshape", stacked_values, [-1, columns] if columns else [-1]), [0], count
        )
        for (name, (_, _, columns)), stacked_values in zip(results.items(), found, strict=True)
    }


def _solve(matrices: Any, columns: Any) -> Any:
    """By Gauss-Jordan elimination, without pivoting: for positive definite `matrices`."""
    size = columns.shape[1]
    system = node("Pad", matrices, [0, 0, 0, 0, 0, 1]) + np.pad(
        columns, ((0, 0), (0, 0), (size, 0))
    )
    for step in range(size):
        row = np.take(system, [step], axis=1)
        factors = np.take(system, [step], axis=2) - np.eye(size)[:, [step]]
        system = system - factors * (row / np.take(row, [step], axis=2))
    return np.take(system, [size], axis=2)


_OPERATORS = {
    np.absolute: "Abs",
    np.add: "Add",
    np.divide: "Div",
    np.equal: "Equal",
    np.exp: "Exp",
    np.greater: "Greater",
    np.isnan: "IsNaN",
    np.log: "Log",
    np.matmul: "MatMul",
    np.maximum: "Max",
    np.minimum: "Min",
    np.multiply: "Mul",
    np.negative: "Neg",
    np.power: "Pow",
    np.sign: "Sign",
    np.sin: "Sin",
    np.sqrt: "Sqrt",
    np.subtract: "Sub",
    np.tanh: "Tanh",
}
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    expit: _expit,
    log_expit: _log_expit,
    np.argmax: lambda x, axis: node("ArgMax", x, axis=axis, keepdims=0),
    np.clip: _clip,
    np.concatenate: lambda parts, axis: node("Concat", *parts, axis=axis),
    np.cumsum: lambda x, axis: node("CumSum", x, axis),
    np.expand_dims: lambda x, axis: node("Unsqueeze", x, [axis]),
    np.linalg.solve: _solve,
    np.max: _max,
    np.sort: _sort,
    np.split: _split,
    np.sum: lambda x, axis, keepdims: node("ReduceSum", x, [axis], keepdims=keepdims),
    np.take: lambda x, indices, axis: node("Gather", x, indices, axis=axis),
    np.transpose: lambda x, axes: node("Transpose", x, perm=axes),
    np.where: lambda *operands: node("Where", *operands),
}
