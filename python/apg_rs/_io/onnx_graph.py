"""Building an ONNX graph by writing its formulas."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

import apg_rs

#: Old enough for every runtime in use. All three are those of ONNX 1.12.
_OPSET, _ML_OPSET, _IR_VERSION = 17, 3, 8
#: Protocol buffers cannot pass 2 GiB, and the nodes need a little of that.
_MAX_BYTES = 2_000_000_000


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _operator(kind: str) -> Callable[["Tensor", Any], "Tensor"]:
    return lambda self, other: self.apply(kind, other)


@dataclass(frozen=True)
class Tensor:
    """A value in a graph. The other operand of an operator may be a constant."""

    graph: "Graph"
    name: str

    __add__, __sub__, __mul__ = _operator("Add"), _operator("Sub"), _operator("Mul")
    __truediv__, __matmul__, __gt__ = _operator("Div"), _operator("MatMul"), _operator("Greater")

    def apply(self, kind: str, *operands: Any, **attributes: Any) -> "Tensor":
        return self.graph.node(kind, self, *operands, **attributes)

    def cast(self, dtype: DTypeLike) -> "Tensor":
        return self.apply("Cast", to=_element_type(dtype))

    def take(self, places: Any, axis: int) -> "Tensor":
        return self.apply("Gather", places, axis=axis)

    def sum(self, axis: int = 1) -> "Tensor":
        """The axis stays, with a length of 1."""
        return self.apply("ReduceSum", [axis])

    def argmax(self) -> "Tensor":
        return self.apply("ArgMax", axis=1, keepdims=0)


class Graph:
    """Inputs, nodes, constants and outputs. Every input and output has a first axis of rows."""

    def __init__(self) -> None:
        self._inputs: list[ValueInfoProto] = []
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._names: set[str] = set()
        self._bytes = 0

    def input(self, name: str, dtype: DTypeLike, width: int) -> Tensor:
        tensor = self._tensor(name)
        self._inputs.append(_describe(tensor, dtype, (width,)))
        return tensor

    def output(self, name: str, value: Tensor, dtype: DTypeLike, *shape: int) -> None:
        tensor = self._tensor(name)
        self._nodes.append(helper.make_node("Identity", [value.cast(dtype).name], [tensor.name]))
        self._outputs.append(_describe(tensor, dtype, shape))

    def node(self, kind: str, *operands: Any, outputs: int = 1, **attributes: Any) -> Tensor:
        """The first output of an operator."""
        inputs = [each if isinstance(each, Tensor) else self._constant(each) for each in operands]
        results = [self._tensor(f"{kind}_{len(self._nodes)}") for _ in range(outputs)]
        names = ([tensor.name for tensor in tensors] for tensors in (inputs, results))
        self._nodes.append(helper.make_node(kind, next(names), next(names), **attributes))
        return results[0]

    def dense(self, matrix: Any) -> Any:
        """A matrix that is to become a constant, unless the file has no room for it."""
        if self._bytes + 8 * math.prod(matrix.shape) > _MAX_BYTES:
            raise ValueError(
                f"An ONNX file holds at most 2 GB, and this model needs a dense array of shape "
                f"{matrix.shape}."
            )
        return matrix.toarray() if sp.issparse(matrix) else matrix

    def finish(self, title: str) -> ModelProto:
        graph = helper.make_graph(self._nodes, title, self._inputs, self._outputs, self._constants)
        opsets = {node.domain: _ML_OPSET for node in self._nodes} | {"": _OPSET}
        return helper.make_model(
            graph,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
            producer_name="apg_rs",
            producer_version=apg_rs.__version__,
        )

    def _constant(self, value: Any) -> Tensor:
        array = self.dense(value if sp.issparse(value) else np.asarray(value))
        tensor = self._tensor(f"constant_{len(self._constants)}")
        self._constants.append(numpy_helper.from_array(array, tensor.name))
        self._bytes += array.nbytes
        return tensor

    def _tensor(self, name: str) -> Tensor:
        """Inputs are named by the user's columns, and the names that come later give way."""
        while not name or name in self._names:
            name += "_"
        self._names.add(name)
        return Tensor(self, name)


def _describe(tensor: Tensor, dtype: DTypeLike, shape: tuple[int, ...]) -> ValueInfoProto:
    return helper.make_tensor_value_info(tensor.name, _element_type(dtype), ["rows", *shape])
