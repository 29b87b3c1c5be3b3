"""Records: the parts of a fitted model that a model file holds, each of which checks itself.

A file's checksum guards against accidents, and these checks against design. Whatever native code
would trust, or would size an allocation by, is checked here first. A field's annotation says what
it may hold, and a record's `check` says how the fields must fit one another.
"""

import inspect
import math
from functools import cache, partial
from types import UnionType
from typing import Annotated, Any, TypeAlias, Union, get_args, get_origin, get_type_hints

import numpy as np
import scipy.sparse as sp

from apg_rs._base.types import Floats, Indices, Rows


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def is_array(value: Any, dimensions: int, kinds: str) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == dimensions and value.dtype.kind in kinds


def is_finite(value: Any, dimensions: int) -> bool:
    return is_array(value, dimensions, "f") and bool(np.isfinite(value).all())


def are_finite_rows(value: Any) -> bool:
    return is_finite(value.data, 1) if sp.issparse(value) else is_finite(value, 2)


def are_columns(columns: Indices, width: int) -> bool:
    """Whether they are ascending indices below `width`, and at least one."""
    return len(columns) > 0 and bool((np.diff(columns, prepend=-1, append=width) > 0).all())


Finite: TypeAlias = Annotated[float, math.isfinite]
Vector: TypeAlias = Annotated[Floats, partial(is_finite, dimensions=1)]
Matrix: TypeAlias = Annotated[Floats, partial(is_finite, dimensions=2)]
FiniteRows: TypeAlias = Annotated[Rows, are_finite_rows]
Signed: TypeAlias = Annotated[Indices, partial(is_array, dimensions=1, kinds="i")]
Unsigned: TypeAlias = Annotated[Indices, partial(is_array, dimensions=1, kinds="u")]


class Record:
    """The base of dataclasses. A named tuple is a record too, if it defines `check`."""

    def check(self) -> None:
        """Raise a `ValueError` unless the fields, whose types are right, fit one another."""


def without_caches(record: Any) -> dict[str, Any]:
    """A record's fields, to pickle. What it has cached may depend on the CPU."""
    return {name: vars(record)[name] for name in field_types(record.__class__)}


def check_record(record: Any) -> None:
    """Each field has the type that its class declares, and together they pass its `check`."""
    for name, hint in field_types(record.__class__).items():
        fault = f"{name!r} has the wrong type or shape, or is not finite"
        require(_has_type(getattr(record, name), hint), fault)
    record.check()


@cache
def field_types(cls: Any) -> dict[str, Any]:
    hints = get_type_hints(cls, include_extras=True)
    return {name: hints.get(name, Any) for name in inspect.signature(cls).parameters}


def _has_type(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Annotated:
        return _has_type(value, arguments[0]) and bool(arguments[1](value))
    if origin in (Union, UnionType):
        return any(_has_type(value, choice) for choice in arguments)
    if origin is list:
        return isinstance(value, list) and all(_has_type(item, *arguments) for item in value)
    if origin is float and isinstance(value, int):
        return abs(value) < 2**63
    return origin is Any or isinstance(value, origin)
