"""The encoding of a table's columns in an ONNX graph, with an input for each."""

from typing import Any

import numpy as np

from apg_rs._base.types import Mask
from apg_rs._io.onnx.graph import OPSET, STRING_OPSET, Graph
from apg_rs._io.onnx.precision import need_float64, typical
from apg_rs._io.onnx.tensor import Tensor, node
from apg_rs._tables.encode.columns import CategoryColumn, DateColumn, NumberColumn, rescale
from apg_rs._tables.encode.layouts import Layout, NamedColumns
from apg_rs._tables.notation import MISSING, SPREADSHEET_ERRORS, numeric_markers, without


def opset_for(table: Layout | None) -> int:
    has_text = isinstance(table, NamedColumns) and table.names_of(CategoryColumn)
    return STRING_OPSET if has_text else OPSET


def encoded(graph: Graph, table: NamedColumns, is_rounded: Mask | None = None) -> Any:
    """`is_rounded` marks the features that need float64, where no scaling of them shows that."""
    table.check_for_onnx()
    if is_rounded is None:
        is_rounded, (indices, arguments) = np.zeros(table.width, bool), table.scaling
        is_rounded[indices] = need_float64(typical(*arguments[-2:]))
    names = []
    for i, column in enumerate(table.columns):
        is_wide = isinstance(column, DateColumn) or is_rounded[table.owners == i].any()
        dtype = (
            object if isinstance(column, CategoryColumn) else np.float64 if is_wide else np.float32
        )
        names.append(graph.input(column.name, dtype, max(len(column.numbers), 1)))
    blocks = []
    for column, name in zip(table.columns, names, strict=True):
        if isinstance(column, CategoryColumn):
            blocks.append(_categories(column, Tensor(graph, name), table.missing))
        else:
            values: Any = Tensor(graph, name).astype(np.float64)
            markers = [] if isinstance(column, DateColumn) else numeric_markers(table.missing)
            codes = column.codes if isinstance(column, NumberColumn) else []
            blocks += column.spread(without(values, markers + codes))
    arguments = np.repeat(np.array(NumberColumn("").scaling)[:, None], table.width, axis=1)
    arguments[:, table.scaling[0]] = table.scaling[1]
    return rescale(np.concatenate(blocks, axis=1), *arguments)


def _categories(column: CategoryColumn, cells: Any, missing: list[str]) -> Any:
    indices = {category: index for index, category in enumerate(column.categories)}
    if "" in indices:
        indices = dict.fromkeys([*MISSING, *SPREADSHEET_ERRORS, *missing], indices[""]) | indices
    for category in column.categories:
        forms = category, category.replace(" ", "_"), category.replace("_", " ")
        cases = str, str.lower, str.upper, str.title, str.capitalize
        spellings = [case(form) for form in forms for case in cases]
        indices = {
            spelling: column.find(spelling) for spelling in spellings if column.find(spelling) >= 0
        } | indices
    # The operator needs a key, and a small model may have kept no category.
    indices = indices or {"": len(column.categories)}
    # Split nowhere, a string is trimmed. Where all are blank, that leaves nothing at all.
    words = node("StringSplit", cells, maxsplit=0, outputs=2)
    blanks = node("Expand", np.array([[[""]]], object), node("Shape", np.expand_dims(cells, 2)))
    codes = node(
        "LabelEncoder",
        node("Gather", node("Concat", words, blanks, axis=2), 0, axis=2),
        domain="ai.onnx.ml",
        keys_strings=list(indices),
        values_int64s=list(indices.values()),
        default_int64=len(column.categories),
    )
    return node("Gather", column.table, node("Gather", codes, 0, axis=1))
