"""Models as JSON and arrays, and back. Only the kinds in `schema` can be made from a file."""

import math
import warnings
from typing import Any

import narwhals as nw
import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from apg_rs._base.inputs import MAX_COLUMNS
from apg_rs._base.record import is_array, require
from apg_rs._base.types import Rows
from apg_rs._io.native import schema
from apg_rs._io.native.migrations import RETIRED_KINDS, upgrade_state
from apg_rs._io.native.sklearn_steps import NAMED, STEPS, parameters_of

#: Parameters that may be code, and that no prediction needs.
_DISPENSABLE = ("callback", "cv", "init", "scoring")
_SPARSE = {"csr_array": sp.csr_array, "csr_matrix": sp.csr_matrix}
_TWISTER_WORDS = 624
_STEP_NAMES = ", ".join(name.removeprefix("sklearn.") for name in STEPS)


class Flattener:
    """Turns values into JSON, and collects their arrays. A shared array is collected once."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self._numbers: dict[int, int] = {}

    def flatten(self, value: Any, where: str) -> Any:
        """`where` names the value in an error."""
        match value:
            case np.generic() if not isinstance(value, str):
                return {"scalar": self._number(np.asarray(value))}
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case None | int() | float() | str():
                return value
            case np.ndarray() if value.dtype != object:
                return {"array": self._number(value)}
            case np.ndarray(ndim=1):
                return {"object_array": self.flatten(value.tolist(), where)}
            case list() | range():
                return [self.flatten(item, where) for item in value]
            case tuple() if type(value) is tuple:
                return {"tuple": self.flatten(list(value), where)}
            case dict():
                pairs = value.items()
                return {"dict": [self.flatten(list(item), f"{where}.{item[0]}") for item in pairs]}
            case np.random.RandomState():
                return {"random_state": self.flatten(list(value.get_state())[1:], where)}
            case slice():
                return {"slice": self.flatten([value.start, value.stop, value.step], where)}
            case type() | np.ufunc() if value in NAMED.values():
                return {"named": next(name for name, named in NAMED.items() if named is value)}
            case _ if nw.dependencies.is_pandas_index(value) or nw.dependencies.is_pandas_series(
                value
            ):
                # As a choice of columns.
                return self.flatten(value.tolist(), where)
            case _ if sp.issparse(value):
                rows = value.tocsr()
                parts = [rows.shape[1], rows.indptr, rows.indices, rows.data]
                return {type(rows).__name__: self.flatten(parts, where)}
        name = schema.name_of(type(value))
        if name is None:
            raise TypeError(
                f"{where} is of type {type(value).__name__}. A model file holds only apg_rs's own "
                f"classes, arrays, plain data and these of scikit-learn: {_STEP_NAMES}."
            )
        is_template = isinstance(value, BaseEstimator) and not _is_fitted(value)
        fields = parameters_of(value) if is_template else schema.KINDS[name].state(value)
        state = {}
        for key, item in fields.items():
            is_splitter = key == "cv" and not isinstance(item, int | np.integer | None)
            if key in _DISPENSABLE and (callable(item) or is_splitter):
                warnings.warn(
                    f"{where}.{key} is not saved, and loads as its default.", stacklevel=2
                )
            else:
                state[key] = self.flatten(item, f"{where}.{key}")
        return {"unfitted" if is_template else "kind": name, "state": state}

    def _number(self, array: NDArray[Any]) -> int:
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return self._numbers[id(array)]


def _is_fitted(estimator: BaseEstimator) -> bool:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def rebuild(node: Any, arrays: list[NDArray[Any]]) -> Any:
    """The inverse of `Flattener.flatten`."""
    match node:
        case None | int() | float() | str():
            return node
        case list():
            return [rebuild(item, arrays) for item in node]
        case {"scalar": int(number)}:
            return arrays[number].reshape(())[()]
        case {"float": str(text)}:
            return float(text)
        case {"array": int(number)}:
            return arrays[number]
        case {"object_array": list(items)}:
            return np.fromiter(rebuild(items, arrays), object, len(items))
        case {"tuple": list(items)}:
            return tuple(rebuild(items, arrays))
        case {"dict": list(items)}:
            return dict(rebuild(items, arrays))
        case {"slice": list(items)}:
            return slice(*rebuild(items, arrays))
        case {"named": str(name)}:
            return NAMED[name]
        case {"random_state": list(items)}:
            return _random_state(*rebuild(items, arrays))
        case {"csr_array": list(parts)} | {"csr_matrix": list(parts)}:
            return _sparse_rows(_SPARSE[next(iter(node))], *rebuild(parts, arrays))
        case {"kind": str(name), "state": dict(state)}:
            state = {key: rebuild(item, arrays) for key, item in state.items()}
            if name in RETIRED_KINDS:
                return RETIRED_KINDS[name](**state)
            upgrade_state(name, state)
            return _kind(name).restore(state)
        case {"unfitted": str(name), "state": dict(state)}:
            require(not isinstance(_kind(name), schema.RecordKind), f"{name!r} is not an estimator")
            return _kind(name).unfitted({key: rebuild(item, arrays) for key, item in state.items()})
    raise ValueError(f"it has a value of the unknown form {list(node)}")


def _kind(name: str) -> Any:
    require(name in schema.KINDS, f"it has the unknown kind {name!r}, perhaps of a newer apg_rs")
    return schema.KINDS[name]


def _random_state(
    words: NDArray[np.uint32], position: int, has_gauss: int, gauss: float
) -> np.random.RandomState:
    # NumPy would read from any position that it is given.
    if not 0 <= position <= _TWISTER_WORDS or not words.any():
        raise ValueError("it has an impossible random state")
    generator = np.random.RandomState()
    generator.set_state(("MT19937", words, position, has_gauss, gauss))
    return generator


def _sparse_rows(
    make: type, columns: int, starts: NDArray[Any], indices: NDArray[Any], values: NDArray[Any]
) -> Rows:
    """Compressed sparse rows. SciPy's own code follows their indices without a look."""
    require(
        is_array(starts, 1, "i")
        and is_array(indices, 1, "i")
        and is_array(values, 1, "biuf")
        and 0 < columns <= MAX_COLUMNS
        and starts[0] == 0
        and (starts[:-1] <= starts[1:]).all()
        and starts[-1] <= len(indices) == len(values)
        and ((indices >= 0) & (indices < columns)).all(),
        "a sparse matrix has indices out of range",
    )
    # SciPy sorts in place, so the matrix must not share its indices with another part of the file.
    return make((values, indices, starts), shape=(len(starts) - 1, columns), copy=True)
