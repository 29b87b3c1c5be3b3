"""What a model file holds of scikit-learn's pipelines and their usual steps.

Their private state changes between releases, so a file has none of it. Loading fits the installed
class to a few made-up rows of the right form, which sets up whatever it needs, and then puts the
documented attributes from the file in place of what it learned.
"""

import warnings
from collections import UserList
from collections.abc import Callable
from numbers import Integral
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import get_tags

from apg_rs._base.estimator import State, check_inputs
from apg_rs._base.record import is_array, require

_MAX_DUMMY_VALUES = 1 << 27
_INPUTS = ("n_features_in_", "feature_names_in_")
_WORDS = ("drop", "passthrough")


class SklearnStep(NamedTuple):
    """One of scikit-learn's classes. A file has its parameters and its `attributes`."""

    home: str
    attributes: str
    #: Fits an instance to made-up rows. It gets the file's attributes and facts.
    fit_on_dummy_data: Callable[[Any, State], None]
    #: What else that needs to know.
    facts: Callable[[Any], State] = lambda _: {}

    def holds(self, cls: type) -> bool:
        return is_at(self.home, cls)

    def state(self, step: Any) -> State:
        fitted, names = vars(step), (*self.attributes.split(), *_INPUTS)
        found = {name: fitted[name] for name in names if name in fitted}
        output = fitted.get("_sklearn_output_config", {}).get("transform")
        return {"parameters": parameters_of(step), "output": output} | found | self.facts(step)

    def unfitted(self, parameters: State) -> Any:
        """A parameter that scikit-learn has dropped since is left out."""
        cls = resolve_name(self.home)
        return cls(
            **{name: parameters[name] for name in cls._get_param_names() if name in parameters}
        )

    def restore(self, state: State) -> Any:
        step = self.unfitted(state["parameters"])
        with warnings.catch_warnings(action="ignore"):
            self.fit_on_dummy_data(step, state)
        for name in self.attributes.split():
            require(_has_form(state.get(name), vars(step).get(name)), f"{name} has the wrong form")
        vars(step).update(
            {name: state[name] for name in (*self.attributes.split(), *_INPUTS) if name in state}
        )
        if "n_features_in_" in state:
            check_inputs(step)
        # This fails on parameters that should be estimators, and are none.
        get_tags(step)
        if state["output"] is not None:
            require(state["output"] in ("default", "pandas", "polars"), "an output is unknown")
            # The steps inside have their own setting, which `set_output` would overwrite.
            step._sklearn_output_config = {"transform": state["output"]}
        return step


def is_at(home: str, cls: type) -> bool:
    """Whether `home` names this very class, and not its base, whose behaviour it may change."""
    return home.endswith(f":{cls.__name__}") and resolve_name(home) is cls


def parameters_of(step: Any) -> State:
    """A pipeline's cache is on the machine that fitted it."""
    return {name: value for name, value in step.get_params(deep=False).items() if name != "memory"}


def _has_form(value: Any, example: Any) -> bool:
    if isinstance(example, np.ndarray) and example.dtype.kind in "iuf":
        return is_array(value, example.ndim, "iuf") and value.shape == example.shape
    return (value is None) == (example is None)


def _rows(count: int, state: State) -> np.ndarray:
    width = state["n_features_in_"]
    require(0 < count * width <= _MAX_DUMMY_VALUES, "a step's size is out of range")
    return np.random.default_rng(0).random((count, width))


def _fit_with(step: Any, X: Any, y: Any = None, **changes: Any) -> None:
    """Fit under other parameters, and then put its own back."""
    original = {name: vars(step)[name] for name in changes}
    vars(step).update(changes)
    step.fit(X, y)
    vars(step).update(original)


def _scaler(step: Any, state: State) -> None:
    if "n_features_in_" in state:
        step.fit(_rows(2, state))
    require(np.ndim(state.get("n_samples_seen_", 0)) < 2, "n_samples_seen_ has the wrong form")
    vars(step).pop("n_samples_seen_", None)
    if "n_samples_seen_" in state:
        step.n_samples_seen_ = state["n_samples_seen_"]


def _quantiles(step: Any, state: State) -> None:
    _fit_with(step, _rows(len(state["quantiles_"]), state), subsample=None)


def _pca(step: Any, state: State) -> None:
    count = len(state["components_"])
    require(state["n_components_"] == count, "n_components_ does not fit the components")
    _fit_with(step, _rows(count + 1, state), n_components=count, svd_solver="full")
    state["components_"] = _with_strides(state["components_"], state["strides"])


def _with_strides(matrix: np.ndarray, strides: list[int]) -> np.ndarray:
    """Some solvers leave a view with gaps. A product with a plain copy would round otherwise."""
    spans = [(length - 1) * step for length, step in zip(matrix.shape, strides, strict=True)]
    size, start = sum(map(abs, spans)) + matrix.itemsize, -sum(min(span, 0) for span in spans)
    require(size <= 8 * _MAX_DUMMY_VALUES, "a step's size is out of range")
    view = np.ndarray(matrix.shape, matrix.dtype, np.zeros(size, np.uint8), start, strides)
    view[:] = matrix
    return view


def _imputer(step: Any, state: State) -> None:
    """A row of the statistics, and one with gaps where the indicator has a column."""
    statistics, kind = state["statistics_"], np.dtype(state["dtype"])
    require(is_array(statistics, 1, "biufO"), "statistics_ has the wrong form")
    require(
        len(statistics) == state["n_features_in_"] and kind.kind in "biufO",
        "the imputer's columns are wrong",
    )
    rows = np.ones((2, len(statistics)), kind)
    if kind.kind == "O":
        rows[:] = statistics
    else:
        rows[:, :] = 2 if step.missing_values == 1 else 1
    if len(state["marked"]):
        rows[1, state["marked"]] = step.missing_values
    step.fit(rows)
    step.statistics_ = statistics


def _imputer_facts(imputer: Any) -> State:
    marked = imputer.indicator_.features_.tolist() if imputer.add_indicator else []
    return {"dtype": imputer._fit_dtype.name, "marked": marked}


def _encoder(step: Any, state: State) -> None:
    """Each frequent category is in some row, and the others are in none."""
    categories, frequent = state["categories_"], state["frequent"]
    require(
        isinstance(categories, list)
        and len(categories) == len(frequent) == state["n_features_in_"]
        and all(is_array(category, 1, "biufOUSM") for category in categories),
        "categories_ has the wrong form",
    )
    require(np.dtype(step.dtype).kind in "biuf", "an encoder's dtype is not of numbers")
    count = max(map(len, frequent))
    require(count * len(frequent) <= _MAX_DUMMY_VALUES, "a step's size is out of range")
    given = [category.astype(object) for category in categories]
    rows = np.column_stack([np.resize(a[b], count) for a, b in zip(given, frequent, strict=True)])
    is_pooling = step.min_frequency is not None or step.max_categories is not None
    _fit_with(
        step, rows, categories=given, max_categories=None, min_frequency=1 if is_pooling else None
    )


def _encoder_facts(encoder: Any) -> State:
    rare = getattr(encoder, "infrequent_categories_", [None] * len(encoder.categories_))
    frequent = []
    for categories, pooled in zip(encoder.categories_, rare, strict=True):
        # NaN is in no set, but its text is.
        texts = set() if pooled is None else set(map(repr, pooled.tolist()))
        frequent.append(
            np.flatnonzero([repr(category) not in texts for category in categories.tolist()])
        )
    if not all(map(len, frequent)):
        raise ValueError(
            f"{type(encoder).__name__} cannot be saved: all categories of one column are "
            "infrequent. Leave that column out."
        )
    return {"frequent": frequent}


def _is_transformer(step: Any) -> bool:
    return isinstance(step, BaseEstimator) and hasattr(step, "transform")


def _are_columns(columns: Any) -> bool:
    """Whether they are names, or else numbers, in a form that scikit-learn takes."""
    if isinstance(columns, slice):
        columns = [end for end in (columns.start, columns.stop) if end is not None]
    items = list(columns) if isinstance(columns, list | tuple | np.ndarray) else [columns]
    return any(
        all(isinstance(column, kind) for column in items) for kind in (str, Integral | np.bool_)
    )


def _columns(step: Any, state: State) -> None:
    """Every transformer passes its columns through."""
    fitted, indices = state["transformers_"], state["places"]
    for name, transformer, columns in fitted:
        require(_are_columns(columns), f"{name!r} has no columns")
        is_idle = transformer in _WORDS or not indices[name]
        require(is_idle or _is_transformer(transformer), f"{name!r} is no transformer")
    passing = [(name, "passthrough", indices[name]) for name, _, _ in step.transformers]
    remainder = "drop" if step.remainder == "drop" else "passthrough"
    _fit_with(
        step, _rows(1, state), transformers=passing, remainder=remainder, n_jobs=None, verbose=False
    )
    require(
        [entry[0] for entry in fitted] == [transformer[0] for transformer in step.transformers_]
        and isinstance(state["output_indices_"], dict),
        "the fitted transformers are not those listed",
    )


def _columns_facts(step: Any) -> State:
    def plain(columns: Any) -> Any:
        return columns.data if isinstance(columns, UserList) else columns

    indices = {
        name: list(map(int, indices))
        for name, indices in step._transformer_to_input_indices.items()
    }
    fitted = [
        (name, transformer, plain(columns)) for name, transformer, columns in step.transformers_
    ]
    return {"places": indices, "transformers_": fitted}


def _target(step: Any, state: State) -> None:
    require(is_regressor(state["regressor_"]), "its regressor is of another kind")
    require(hasattr(state["transformer_"], "inverse_transform"), "the target cannot be restored")
    y = np.zeros((1, 1) if state["has_columns"] else 1)
    nothing = dict.fromkeys(("regressor", "transformer", "func", "inverse_func"))
    _fit_with(step, np.zeros((1, 1)), y, **nothing)


def _function(step: Any, state: State) -> None:
    functions = (step.func, step.inverse_func)
    require(
        all(function is None or isinstance(function, np.ufunc) for function in functions),
        "a function is not one of NumPy's",
    )
    require(not (step.kw_args or step.inv_kw_args), "a function has arguments")
    _fit_with(step, np.ones((1, 1)), check_inverse=False)
    vars(step).pop("n_features_in_", None)


def _pipeline(step: Any, state: State) -> None:
    steps = [
        transformer
        for _, transformer in step.steps
        if transformer is not None and transformer != "passthrough"
    ]
    require(
        isinstance(step.steps, list)
        and steps
        and all(map(_is_transformer, steps[:-1]))
        and isinstance(steps[-1], BaseEstimator)
        and all(isinstance(name, str) for name, _ in step.steps),
        "a pipeline's steps do not follow one another",
    )


def _preprocessing(
    name: str, attributes: str, fit_on_dummy_data: Any = _scaler, **others: Any
) -> SklearnStep:
    return SklearnStep(f"sklearn.preprocessing:{name}", attributes, fit_on_dummy_data, **others)


def _seen(scaler: Any) -> State:
    return {"n_samples_seen_": scaler.n_samples_seen_}


_STEPS = [
    SklearnStep("sklearn.pipeline:Pipeline", "", _pipeline),
    _preprocessing("StandardScaler", "mean_ var_ scale_", facts=_seen),
    _preprocessing("MinMaxScaler", "min_ scale_ data_min_ data_max_ data_range_", facts=_seen),
    _preprocessing("MaxAbsScaler", "scale_ max_abs_", facts=_seen),
    _preprocessing("RobustScaler", "center_ scale_"),
    _preprocessing("Normalizer", ""),
    _preprocessing("QuantileTransformer", "quantiles_ references_", _quantiles),
    _preprocessing("OneHotEncoder", "categories_", _encoder, facts=_encoder_facts),
    _preprocessing("OrdinalEncoder", "categories_", _encoder, facts=_encoder_facts),
    _preprocessing("FunctionTransformer", "", _function),
    SklearnStep("sklearn.impute:SimpleImputer", "statistics_", _imputer, _imputer_facts),
    SklearnStep(
        "sklearn.decomposition:PCA",
        "components_ mean_ explained_variance_ explained_variance_ratio_ singular_values_ "
        "noise_variance_ n_components_ n_samples_",
        _pca,
        lambda step: {"strides": list(step.components_.strides)},
    ),
    SklearnStep(
        "sklearn.compose:ColumnTransformer",
        "transformers_ output_indices_ sparse_output_",
        _columns,
        _columns_facts,
    ),
    SklearnStep(
        "sklearn.compose:TransformedTargetRegressor",
        "regressor_ transformer_",
        _target,
        lambda step: {"has_columns": step._training_dim > 1},
    ),
]
#: By their names in a file.
STEPS = {f"sklearn.{step.home.partition(':')[2]}": step for step in _STEPS}

#: The functions and the types that a parameter can be, by their names in a file.
NAMED: dict[str, Any] = {kind.__name__: kind for kind in (bool, int, float, str, object)} | {
    f"numpy.{name}": getattr(np, name)
    for name in (
        *("exp", "expm1", "log", "log1p", "sqrt", "square", "sinh", "arcsinh"),
        *("number", "integer", "floating", "float32", "float64", "bool_"),
        *("int8", "int16", "int32", "int64", "uint8"),
    )
}
