"""An ONNX graph, and the names of its values."""

import hashlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from apg_rs._base.version import __version__

#: Old enough for every runtime in use. All three are those of ONNX 1.12.
OPSET = 17
ML_OPSET = 3
_IR_VERSION = 8
#: The oldest set of operators for which skl2onnx can have our nodes.
MIN_OPSET = 11
#: The first set that can trim a string. It is that of ONNX 1.15, whose IR version is one more.
STRING_OPSET = 20
#: Before set 13, the second input of each of these operators was this attribute.
_ONCE_ATTRIBUTES = {"ReduceSum": "axes", "Split": "split", "Unsqueeze": "axes"}
#: Protocol buffers cannot pass 2 GiB, and the nodes need a little of that.
_MAX_BYTES = 2_000_000_000


def element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Name(str):
    """That of a value in a graph."""


class Graph:
    """Inputs, nodes, constants and outputs. Every input and output has a first axis of rows."""

    def __init__(self, opset: int = OPSET, unique: Callable[[str], str] = str) -> None:
        """`unique` changes a name that a larger graph has already."""
        self.opset, self._unique = opset, unique
        self._inputs: list[ValueInfoProto] = []
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._names: set[str] = set()
        self._known: dict[bytes, Name] = {}
        self._bytes = 0

    def input(self, name: str, dtype: DTypeLike, width: int) -> Name:
        value = self._name(name)
        self._inputs.append(_describe(value, dtype, (width,)))
        return value

    def output(self, name: str, value: Name, dtype: DTypeLike, *shape: int) -> None:
        if name in self._names:
            raise ValueError(
                f"The column {name!r} has the name of one of the graph's outputs. Rename it."
            )
        output, cast = self._name(name), self.node("Cast", value, to=element_type(dtype))
        self.nodes.append(helper.make_node("Identity", [cast], [output]))
        self._outputs.append(_describe(output, dtype, shape))

    def node(self, kind: str, *operands: Any, outputs: int = 1, **attributes: Any) -> Name:
        """The first output of an operator. Operands that are no names become constants."""
        return self.outputs_of(kind, *operands, outputs=outputs, **attributes)[0]

    def outputs_of(self, kind: str, *operands: Any, outputs: int, **attributes: Any) -> list[Name]:
        if self.opset < 13 and kind in _ONCE_ATTRIBUTES:
            attributes[_ONCE_ATTRIBUTES[kind]], operands = operands[1], operands[:1]
        inputs = [
            operand if isinstance(operand, Name) else self._constant(operand)
            for operand in operands
        ]
        results = [self._name(f"{kind}_{len(self._names)}") for _ in range(outputs)]
        self.nodes.append(helper.make_node(kind, inputs, results, **attributes))
        return results

    def scan(
        self,
        blocks: Name,
        kind: DTypeLike,
        width: int,
        body: Callable[[Name], list[tuple[Name, DTypeLike, list[int]]]],
    ) -> list[Name]:
        """For each output of `body`, its values on each of the `blocks`, stacked.

        `body` also gives each one's type, and its shape after the rows.
        """
        outer, self.nodes, block = self.nodes, [], self._name("block")
        results = [(self.node("Identity", name), kind, shape) for name, kind, shape in body(block)]
        given, *found = (
            helper.make_tensor_value_info(name, element_type(kind), [None, *shape])
            for name, kind, shape in [(block, kind, [width]), *results]
        )
        inner, self.nodes = helper.make_graph(self.nodes, f"{block}_body", [given], found), outer
        return self.outputs_of("Scan", blocks, outputs=len(found), body=inner, num_scan_inputs=1)

    def dense(self, matrix: Any) -> Any:
        """A matrix that is to become a constant, unless the file has no room for it."""
        if self._bytes + 8 * math.prod(matrix.shape) > _MAX_BYTES:
            raise ValueError(
                f"An ONNX file holds at most 2 GB, and this model needs a dense array of shape "
                f"{matrix.shape}."
            )
        return matrix.toarray() if sp.issparse(matrix) else matrix

    def finish(self, title: str) -> ModelProto:
        graph = helper.make_graph(self.nodes, title, self._inputs, self._outputs, self.constants)
        opsets = {node.domain: ML_OPSET for node in self.nodes} | {"": self.opset}
        return helper.make_model(
            graph,
            ir_version=_IR_VERSION + (self.opset >= STRING_OPSET),
            opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
            producer_name="apg_rs",
            producer_version=__version__,
        )

    def _constant(self, value: Any) -> Name:
        array = self.dense(value if sp.issparse(value) else np.asarray(value))
        # NumPy 1 on Windows makes int32 of Python's integers.
        array = array.astype(np.int64) if array.dtype.kind == "i" else array
        tensor = numpy_helper.from_array(array)
        key = hashlib.sha256(tensor.SerializeToString()).digest()
        if key not in self._known:
            tensor.name = self._known[key] = self._name(f"constant_{len(self.constants)}")
            self.constants.append(tensor)
            self._bytes += array.nbytes
        return self._known[key]

    def _name(self, name: str) -> Name:
        """Inputs are named by the user's columns, and the names that come later give way."""
        while not name or name in self._names:
            name += "_"
        self._names.add(name)
        return Name(self._unique(name))


def _describe(name: Name, dtype: DTypeLike, shape: tuple[int, ...]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), ["rows", *shape])
