"""A pipeline as an ONNX graph, by skl2onnx.

That ignores some parameters of some steps without a word. So the graph is run on made-up rows like
the training rows, and is written only if it agrees with the pipeline.
"""

import warnings
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, BinaryIO

import numpy as np
import onnxruntime
import pandas as pd
import scipy.sparse as sp
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import (
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
)
from sklearn.base import BaseEstimator, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder

from apg_rs._base.inputs import has_input_names, input_names
from apg_rs._base.pipelines import best_of
from apg_rs._io.onnx.converters import sklearn_operator_name_map
from apg_rs._io.onnx.graph import ML_OPSET, OPSET
from apg_rs._io.onnx.precision import need_float64

_ROWS = 512
#: A graph is refused if more of the rows are off, by over `_TOLERANCE` of the spread.
_MAX_WRONG_SHARE = 0.01
_TOLERANCE = 0.02
_TYPES = {
    "float32": FloatTensorType,
    "float64": DoubleTensorType,
    "int64": Int64TensorType,
    "object": StringTensorType,
}
_OUTPUTS = ("label", "probabilities", "decision", "variable")
_ADVICE = "Save it as an .apg file, or leave out the step or the option that skl2onnx lacks."


def write(file: BinaryIO, pipeline: Any) -> None:
    for step in _all_steps(pipeline):
        if type(step) not in sklearn_operator_name_map:
            raise ValueError(
                f"{type(step).__name__} cannot be exported: skl2onnx does not know it."
            )
    first = _in_order(pipeline)[0]
    names, columns = input_names(first), _made_up(pipeline, first.n_features_in_)
    numbers = [values[:, None] for values in columns.values() if values.dtype.kind == "f"]
    floats = np.float64 if any(need_float64(values)[0] for values in numbers) else np.float32
    given = {names[i]: _for_graph(columns[i], floats)[:, None] for i in sorted(columns)}
    if not (isinstance(first, ColumnTransformer) and has_input_names(first)):
        whole = [given.get(name, np.zeros((_ROWS, 1), floats)) for name in names]
        kinds = {column.dtype for column in whole}
        given = {"X": np.hstack(whole).astype(kinds.pop() if len(kinds) == 1 else floats)}
    if taken := [name for name in given if name in _OUTPUTS]:
        raise ValueError(f"The column {taken[0]!r} has the name of a graph's output. Rename it.")
    try:
        with warnings.catch_warnings(action="ignore"):
            content = _converted(pipeline, given).SerializeToString()
            table = pd.DataFrame({name: columns.get(i, 0) for i, name in enumerate(names)})
            found, wanted = _run(content, given), _answers(pipeline, table)
    except Exception as error:
        # Neither skl2onnx nor onnxruntime has a common type for its errors.
        cause = " ".join(str(error).split())[:300]
        raise ValueError(f"skl2onnx cannot export this pipeline ({cause}). {_ADVICE}") from error
    is_off = np.abs(found[:, -wanted.shape[1] :] - wanted) > _TOLERANCE * wanted.std() + 1e-4
    if is_off.any(axis=1).mean() > _MAX_WRONG_SHARE:
        raise ValueError(f"skl2onnx's graph of this pipeline gives other answers. {_ADVICE}")
    file.write(content)


def _all_steps(step: Any) -> Iterator[Any]:
    if isinstance(step, Pipeline | ColumnTransformer):
        for _, child, *_ in step.steps if isinstance(step, Pipeline) else step.transformers_:
            yield from _all_steps(child)
    elif isinstance(step, BaseEstimator):
        yield step


def _in_order(step: Any) -> list[Any]:
    """The steps that rows pass one after another."""
    if isinstance(step, Pipeline):
        return [leaf for _, child in step.steps for leaf in _in_order(child)]
    if (best := best_of(step)) is not step:
        return _in_order(best)
    return [step] if isinstance(step, BaseEstimator) else []


def _branches(columns: Any) -> Iterator[tuple[str, Any, list[int]]]:
    """The name, the step and the columns' indices, for each that takes part."""
    for name, step, _ in columns.transformers_:
        indices = columns._transformer_to_input_indices[name]
        if step != "drop" and len(indices):
            yield name, step, list(map(int, indices))


def _made_up(step: Any, width: int) -> dict[int, np.ndarray]:
    """Values for each of the columns that `step` uses, of the kind that it was fitted to."""
    steps, rng = _in_order(step) or [FunctionTransformer()], np.random.default_rng(0)
    if isinstance(steps[0], ColumnTransformer):
        first, found = steps[0], dict[int, np.ndarray]()
        outputs = max(span.stop for span in first.output_indices_.values())
        centres, spreads = _location_and_spread(steps[1:], outputs)
        for name, child, indices in _branches(first):
            branch = _made_up(child, len(indices))
            if child == "passthrough" or isinstance(child, FunctionTransformer | SimpleImputer):
                # Such columns reach the next step as they are, and only that knows their size.
                branch_outputs = range(outputs)[first.output_indices_[name]]
                for i, output in zip(branch, branch_outputs, strict=False):
                    if branch[i].dtype.kind == "f":
                        branch[i] = centres[output] + spreads[output] * branch[i]
            found |= {indices[i]: values for i, values in branch.items()}
        return found
    imputer = steps.pop(0) if isinstance(steps[0], SimpleImputer) else None
    encoder = steps[0] if steps and isinstance(steps[0], OneHotEncoder | OrdinalEncoder) else None
    if encoder and len(categories := encoder.categories_) >= width:
        takes_unseen = encoder.handle_unknown != "error"
        columns = [
            rng.choice(_with_unseen(category) if takes_unseen else category, _ROWS)
            for category in categories[:width]
        ]
    else:
        centres, spreads = _location_and_spread(steps, width)
        columns = list((centres + spreads * rng.normal(size=(_ROWS, width))).T)
    for column in columns:
        if imputer is not None and column.dtype.kind in "fO":
            column[rng.random(_ROWS) < 0.25] = imputer.missing_values
    return dict(enumerate(columns))


def _with_unseen(categories: np.ndarray) -> np.ndarray:
    """With a tenth more, of a category that is not among them."""
    is_text = any(isinstance(category, str) for category in categories.tolist())
    unseen = "\N{REPLACEMENT CHARACTER}" if is_text else np.nanmax(categories.astype(float)) + 1
    more = np.full(len(categories) // 10 + 1, unseen, object if is_text else categories.dtype)
    return np.concatenate([categories, more])


def _location_and_spread(steps: list[Any], width: int) -> tuple[Any, Any]:
    """Of the first columns that the first of `steps` was fitted to, as far as it tells."""
    state = vars(steps[0]) if steps else {}
    centres, spreads = state.get("mean_", state.get("center_")), state.get("scale_")
    held = [state["_model"].vectors if "_model" in state else None]
    held += [state["_search"].rows if "_search" in state else None]
    held += [state.get("quantiles_"), state.get("cluster_centers_")]
    if "data_min_" in state:
        centres, spreads = state["data_min_"] + state["data_range_"] / 2, state["data_range_"] / 4
    for rows in (rows for rows in held if isinstance(rows, np.ndarray) and len(rows)):
        centres, spreads = rows.mean(axis=0), rows.std(axis=0)
    centres, spreads = 0.0 if centres is None else centres, 1.0 if spreads is None else spreads
    return np.resize(centres, width), np.resize(spreads, width)


def _for_graph(values: np.ndarray, floats: type = np.float32) -> np.ndarray:
    """In a graph, a missing string is the empty one."""
    if any(isinstance(value, str) for value in values.tolist()):
        return np.array(
            [value if isinstance(value, str) else "" for value in values.tolist()], object
        )
    return values.astype(np.int64 if values.dtype.kind in "biu" else floats)


def _converted(pipeline: Any, given: dict[str, np.ndarray]) -> Any:
    """The graph of a copy that is put in the terms that skl2onnx knows."""
    pipeline = Pipeline(
        [(f"step{i}", leaf) for i, leaf in enumerate(_in_order(deepcopy(pipeline)))]
    )
    if isinstance(first := pipeline[0], ColumnTransformer):
        names = input_names(first) if has_input_names(first) else range(first.n_features_in_)
        first.transformers_ = [
            (name, step, [names[i] for i in indices]) for name, step, indices in _branches(first)
        ]
    for step in _all_steps(pipeline):
        if isinstance(step, SimpleImputer) and step.statistics_.dtype == object:
            step.missing_values = ""
        elif isinstance(step, OneHotEncoder):
            step.categories_ = [_for_graph(c) if c.dtype == object else c for c in step.categories_]
    has_scores = is_classifier(pipeline) and not hasattr(pipeline, "predict_proba")
    options = {"zipmap": False, "raw_scores": has_scores} if is_classifier(pipeline) else {}
    graph = convert_sklearn(
        pipeline,
        "Pipeline",
        [
            (name, _TYPES[values.dtype.name]([None, values.shape[1]]))
            for name, values in given.items()
        ],
        options={id(pipeline[-1]): options},
        target_opset={"": OPSET, "ai.onnx.ml": ML_OPSET},
    )
    if has_scores:
        scores = graph.graph.output[-1]
        graph.graph.node.add(op_type="Identity", input=[scores.name], output=["decision"])
        scores.name = "decision"
    return graph


def _run(content: bytes, given: dict[str, np.ndarray]) -> np.ndarray:
    """The last output. skl2onnx may have respelt the inputs' names."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    inputs = zip((port.name for port in session.get_inputs()), given.values(), strict=True)
    return np.reshape(session.run(None, dict(inputs))[-1], (_ROWS, -1))


def _answers(pipeline: Any, table: Any) -> np.ndarray:
    methods = ("predict_proba", "decision_function", "transform", "predict")
    found = getattr(pipeline, next(name for name in methods if hasattr(pipeline, name)))(table)
    return np.reshape(found.toarray() if sp.issparse(found) else np.asarray(found), (_ROWS, -1))
