"""What lets skl2onnx convert our estimators. Importing this registers them.

Kernel models get our own graph, with the inputs and outputs that skl2onnx gives scikit-learn's. The
others have the attributes that its own converters read.
"""

from typing import Any

import numpy as np
from onnx import helper
from skl2onnx import get_model_alias, update_registered_converter, update_registered_parser
from skl2onnx.common.data_types import (
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
)
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.svm._classes import SVC as SklearnSVC

import apg_rs
from apg_rs._io.onnx.export import answers, labelled
from apg_rs._io.onnx.graph import MIN_OPSET, Graph, Name
from apg_rs._io.onnx.tensor import Tensor

# skl2onnx's private modules are found by the public functions that they define.
_PARSING = update_registered_parser.__globals__
_parse_sklearn = _PARSING["_parse_sklearn"]
_parse_sklearn_classifier = _PARSING["_parse_sklearn_classifier"]
sklearn_parsers_map = _PARSING["sklearn_parsers_map"]
sklearn_operator_name_map = get_model_alias.__globals__["sklearn_operator_name_map"]

_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "nocl": [True, False],
    "output_class_labels": [False, True],
    "raw_scores": [True, False],
}
#: Under this name a scope keeps the classifiers that are no part of an ensemble.
_PARSED = "apg_rs_classifiers"
#: Ours, and skl2onnx's name for the converter that suits it.
_ALIASES = {
    apg_rs.KNeighborsClassifier: "SklearnKNeighborsClassifier",
    apg_rs.KNeighborsRegressor: "SklearnKNeighborsRegressor",
    apg_rs.NearestNeighbors: "SklearnNearestNeighbors",
    apg_rs.KMeans: "SklearnKMeans",
    apg_rs.NCA: "SklearnNeighborhoodComponentsAnalysis",
    apg_rs.LMNN: "SklearnNeighborhoodComponentsAnalysis",
}


def _float_type(operator: Any) -> Any:
    is_double = isinstance(operator.inputs[0].type, DoubleTensorType)
    return DoubleTensorType if is_double else FloatTensorType


def _classes(model: Any) -> np.ndarray:
    """skl2onnx knows whole numbers and text."""
    labels = np.array(model.classes_.tolist())
    return labels.astype(np.int64) if labels.dtype.kind in "biuf" else labels.astype(object)


def _set_shapes(operator: Any) -> None:
    model, rows = operator.raw_operator, operator.inputs[0].get_first_dimension()
    floats, count = _float_type(operator), model._model.n_outputs
    if is_classifier(model):
        labels = StringTensorType if _classes(model).dtype == object else Int64TensorType
        has_pairs = model.decision_function_shape == "ovo"
        types = [labels([rows]), floats([rows, None if has_pairs else len(model.classes_)])]
    else:
        types = [Int64TensorType([rows, 1])] if is_outlier_detector(model) else []
        types.append(floats([rows, count]))
    for output, kind in zip(operator.outputs, types, strict=False):
        output.type = kind


def _convert(scope: Any, operator: Any, container: Any) -> None:
    if container.target_opset < MIN_OPSET:
        raise RuntimeError(f"apg_rs's estimators need a target_opset of at least {MIN_OPSET}.")
    model = operator.raw_operator
    graph = Graph(container.target_opset, scope.get_unique_variable_name)
    floats = np.float64 if _float_type(operator) is DoubleTensorType else np.float32
    kind = np.float64 if isinstance(operator.inputs[0].type, Int64TensorType) else floats
    parts: Any = [
        Tensor(graph, Name(variable.full_name)).astype(kind) for variable in operator.inputs
    ]
    rows = np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]
    found = answers(model._export(), rows, kind)
    if is_classifier(model):
        is_raw = container.get_options(model, {"raw_scores": False})["raw_scores"]
        scores = found["decision"] if is_raw else found.get("probabilities", found["decision"])
        if len(model.classes_) == 2 and scores is found["decision"]:
            # Outside an ensemble, scikit-learn's graph has LIBSVM's signs, but for raw scores.
            is_turned = id(model) in vars(scope).get(_PARSED, ()) and not is_raw
            scores = scores * np.array([1.0, -1.0] if is_turned else [-1.0, 1.0])
        results = [labelled(_classes(model), found["winners"]), scores.astype(floats)]
    elif is_outlier_detector(model):
        results = [np.expand_dims(found["winners"] * 2 - 1, 1), found["decision"].astype(floats)]
    else:
        results = [found["decision"].astype(floats)]
    for output, result in zip(operator.outputs, results, strict=False):
        graph.nodes.append(helper.make_node("Identity", [result.name], [output.full_name]))
    for constant in graph.constants:
        content = list(constant.string_data) or constant
        container.add_initializer(constant.name, constant.data_type, list(constant.dims), content)
    for node in graph.nodes:
        attributes = {
            attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute
        }
        name = scope.get_unique_operator_name(node.op_type)
        container.add_node(
            node.op_type, list(node.input), list(node.output), name=name, **attributes
        )
    # The operators inside the loop are written for this set, and the container does not see them.
    container.node_domain_version_pair_sets.add(("", container.target_opset))


def _parse_classifier(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    """Decision values get a map from the labels if those of scikit-learn's `SVC()` do."""
    if not (hasattr(model, "predict_proba") or getattr(SklearnSVC(), "probability", False)):
        scope.add_options(id(model), scope.get_options(model) | {"zipmap": False})
    vars(scope).setdefault(_PARSED, set()).add(id(model))
    return _parse_sklearn_classifier(scope, model, inputs, custom_parsers)


def _checked(parse: Any) -> Any:
    """A parser that first refuses what skl2onnx's graph of neighbours would silently ignore."""

    def checked(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
        if (weights := vars(model).get("weights")) not in (None, "uniform"):
            raise ValueError(f"skl2onnx's graph of neighbours lacks weights={weights!r}.")
        if ignored := sorted(model.effective_metric_params_.keys() - {"p"}):
            raise ValueError(f"skl2onnx's graph of neighbours lacks the metric_params {ignored}.")
        return parse(scope, model, inputs, custom_parsers)

    return checked


def _parse_neighbors(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    operator = scope.declare_local_operator(get_model_alias(type(model)), model)
    operator.inputs = inputs
    operator.outputs.append(scope.declare_local_variable("index", Int64TensorType()))
    operator.outputs.append(scope.declare_local_variable("distance", _float_type(operator)()))
    return operator.outputs


def _parse_search(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    if options := scope.get_options(model, fail=False):
        scope.add_options(id(model.best_estimator_), options)
    return _parse_sklearn(scope, model.best_estimator_, inputs, custom_parsers)


def _register() -> None:
    # If it was imported under `patch_sklearn`, it has listed the stand-ins.
    for known in (sklearn_operator_name_map, sklearn_parsers_map):
        known |= {kind._choices[1]: known[kind] for kind in known if "_choices" in vars(kind)}
    published = apg_rs.paper.APG_SVM, apg_rs.paper.GSVM, apg_rs.paper.DGSVM, apg_rs.paper.HGSVM
    parsing = {"parser": _parse_classifier, "options": _CLASSIFIER_OPTIONS}
    for kind in (apg_rs.SVC, apg_rs.NuSVC, apg_rs.APGSVC, *published):
        update_registered_converter(kind, "ApgClassifier", _set_shapes, _convert, **parsing)
    for other in (apg_rs.SVR, apg_rs.NuSVR, apg_rs.OneClassSVM, apg_rs.APGSVR, apg_rs.KernelRidge):
        update_registered_converter(other, "ApgRegressor", _set_shapes, _convert)
    sklearn_operator_name_map.update(_ALIASES | {apg_rs.KernelSearchCV: "ApgClassifier"})
    update_registered_parser(apg_rs.KNeighborsClassifier, _checked(_parse_sklearn_classifier))
    update_registered_parser(
        apg_rs.KNeighborsRegressor, _checked(_PARSING["_parse_sklearn_simple_model"])
    )
    update_registered_parser(apg_rs.NearestNeighbors, _checked(_parse_neighbors))
    update_registered_parser(apg_rs.KernelSearchCV, _parse_search)


_register()
