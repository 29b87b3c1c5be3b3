"""An ONNX graph, and the names of its values."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from apg_rs._base.version import __version__

#: Old enough for every runtime in use. All three are those of ONNX 1.12.
_OPSET, _ML_OPSET, _IR_VERSION = 17, 3, 8
#: Protocol buffers cannot pass 2 GiB, and the nodes need a little of that.
_MAX_BYTES = 2_000_000_000


def element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Name(str):
    """That of a value in a graph."""


class Graph:
    """Inputs, nodes, constants and outputs. Every input and output has a first axis of rows."""

    def __init__(self) -> None:
        self._inputs: list[ValueInfoProto] = []
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._names: set[str] = set()
        self._bytes = 0

    def input(self, name: str, dtype: DTypeLike, width: int) -> Name:
        value = self._name(name)
        self._inputs.append(_describe(value, dtype, (width,)))
        return value

    def output(self, name: str, value: Name, dtype: DTypeLike, *shape: int) -> None:
        output, cast = self._name(name), self.node("Cast", value, to=element_type(dtype))
        self._nodes.append(helper.make_node("Identity", [cast], [output]))
        self._outputs.append(_describe(output, dtype, shape))

    def node(self, kind: str, *operands: Any, outputs: int = 1, **attributes: Any) -> Name:
        """The first output of an operator. Operands that are no names become constants."""
        inputs = [each if isinstance(each, Name) else self._constant(each) for each in operands]
        results = [self._name(f"{kind}_{len(self._nodes)}") for _ in range(outputs)]
        self._nodes.append(helper.make_node(kind, inputs, results, **attributes))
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
            producer_version=__version__,
        )

    def _constant(self, value: Any) -> Name:
        array = self.dense(value if sp.issparse(value) else np.asarray(value))
        name = self._name(f"constant_{len(self._constants)}")
        self._constants.append(numpy_helper.from_array(array, name))
        self._bytes += array.nbytes
        return name

    def _name(self, name: str) -> Name:
        """Inputs are named by the user's columns, and the names that come later give way."""
        while not name or name in self._names:
            name += "_"
        self._names.add(name)
        return Name(name)


def _describe(name: Name, dtype: DTypeLike, shape: tuple[int, ...]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), ["rows", *shape])
