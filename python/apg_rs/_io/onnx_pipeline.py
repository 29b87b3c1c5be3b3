"""A pipeline as an ONNX graph, by skl2onnx. That needs the inputs' types, which the steps imply."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from skl2onnx import convert_sklearn
from skl2onnx._supported_operators import sklearn_operator_name_map
from skl2onnx.common.data_types import FloatTensorType, Int64TensorType, StringTensorType
from skl2onnx.common.exceptions import MissingConverter, MissingShapeCalculator
from sklearn.base import BaseEstimator, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from apg_rs._io.onnx_graph import ML_OPSET, OPSET
from apg_rs._io.onnx_precision import names_of, typical, warn_of_rounding


def write(file: BinaryIO, pipeline: Any) -> None:
    for step in _all_steps(pipeline):
        if type(step) not in sklearn_operator_name_map:
            raise ValueError(
                f"{type(step).__name__} cannot be exported: skl2onnx does not know it."
            )
    first, width = _leading(pipeline)[0], pipeline.n_features_in_
    names = names_of(pipeline)
    if isinstance(first, ColumnTransformer):
        kinds: dict[int, Any] = {}
        for name, step, _ in first.transformers_:
            places = first._transformer_to_input_indices[name]
            if step != "drop" and len(places):
                kinds |= dict(zip(places, _kinds(step, [names[at] for at in places]), strict=True))
    else:
        kinds = dict(enumerate(_kinds(pipeline, names)))
    is_named = isinstance(first, ColumnTransformer) and hasattr(first, "feature_names_in_")
    if is_named:
        inputs = [(names[at], kinds[at]([None, 1])) for at in sorted(kinds)]
    else:
        (kind,) = set(kinds.values()) if len(set(kinds.values())) == 1 else {FloatTensorType}
        inputs = [("X", kind([None, width]))]
    options = {id(pipeline): {"zipmap": False}} if is_classifier(pipeline) else None
    try:
        graph = convert_sklearn(
            pipeline,
            "Pipeline",
            inputs,
            options=options,
            target_opset={"": OPSET, "ai.onnx.ml": ML_OPSET},
        )
    except (RuntimeError, MissingConverter, MissingShapeCalculator) as error:
        raise ValueError(f"skl2onnx cannot export this pipeline: {error}") from error
    file.write(graph.SerializeToString())


def _all_steps(step: Any) -> Iterator[Any]:
    if isinstance(step, Pipeline | ColumnTransformer):
        for _, own, *_ in getattr(step, "steps", None) or step.transformers_:
            yield from _all_steps(own)
    elif isinstance(step, BaseEstimator):
        yield step


def _leading(step: Any) -> list[Any]:
    """The steps in the order in which rows pass them."""
    if isinstance(step, Pipeline):
        return [each for _, own in step.steps for each in _leading(own)]
    return [step] if isinstance(step, BaseEstimator) else []


def _kinds(step: Any, names: Any) -> list[Any]:
    """The type of each column that `step` takes. It warns of those that float32 cannot hold."""
    steps = [each for each in _leading(step) if not hasattr(each, "statistics_")]
    if steps and hasattr(steps[0], "categories_"):
        return [_kind_of(each) for each in steps[0].categories_[: len(names)]]
    if steps and (values := _known_values(steps[0])) is not None:
        warn_of_rounding(values[:, : len(names)], names)
    return [FloatTensorType] * len(names)


def _kind_of(categories: np.ndarray) -> Any:
    if any(isinstance(each, str) for each in categories.tolist()):
        return StringTensorType
    return FloatTensorType if categories.dtype.kind == "f" else Int64TensorType


def _known_values(step: Any) -> Any:
    """Rows like those that it was fitted to, if it tells."""
    own = vars(step)
    if "data_min_" in own:
        return typical(step.data_min_ + step.data_range_ / 2, step.data_range_ / 2)
    if (centres := own.get("mean_", own.get("center_"))) is not None and own.get(
        "scale_"
    ) is not None:
        return typical(centres, step.scale_)
    return getattr(own.get("_model"), "vectors", None)
