"""The range of every estimator parameter, stated once and checked at the start of `fit`."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from apg_rs._base.kernels import KERNELS
from apg_rs._base.types import Seed


class InvalidParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. Like scikit-learn's, it is both kinds of error."""


class Rule(NamedTuple):
    """The values that a parameter may take, in words and as a test."""

    description: str
    accepts: Callable[[Any], bool]

    def otherwise(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )


def number(description: str, accepts: Callable[[Any], bool], kind: type = Real) -> Rule:
    return Rule(description, lambda value: isinstance(value, kind) and accepts(value))


def one_of(*options: str) -> Rule:
    return Rule(
        " or ".join(map(repr, options)), lambda value: isinstance(value, str) and value in options
    )


NONE = Rule("None", lambda value: value is None)
BOOLEAN = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
FINITE = number("a finite number", math.isfinite)
POSITIVE = number("a finite number above 0", lambda value: 0 < value < math.inf)
NON_NEGATIVE = number("a finite number of at least 0", lambda value: 0 <= value < math.inf)
COUNT = number("an integer of at least 1", lambda value: value >= 1, Integral)
ABOVE_ZERO = number("a number above 0", lambda value: value > 0)
CALLABLE = Rule("a callable", callable)
ARRAY = Rule("an array", lambda value: np.ndim(value) > 0)
DICT = Rule("a dict", lambda value: isinstance(value, dict))
WORDS = NONE.otherwise(
    Rule(
        "a list of strings",
        lambda value: isinstance(value, list | tuple) and all(isinstance(x, str) for x in value),
    )
)
COLUMN = NONE.otherwise(Rule("'auto' or a column's name", lambda value: isinstance(value, str)))

RULES = {
    "break_ties": BOOLEAN,
    "C": ABOVE_ZERO,
    "cache_size": POSITIVE,
    "categorical": WORDS,
    "class_weight": NONE.otherwise(one_of("balanced")).otherwise(DICT),
    "coef0": FINITE,
    "decision_function_shape": one_of("ovr", "ovo"),
    "degree": number("an integer from 0 to 2**31", lambda value: 0 <= value <= 2**31, Integral),
    "epsilon": NON_NEGATIVE,
    "gamma": one_of("scale", "auto").otherwise(NON_NEGATIVE),
    "granule_size": one_of("auto").otherwise(COUNT),
    "kernel": one_of(*KERNELS).otherwise(CALLABLE),
    "max_granules": NONE.otherwise(COUNT),
    "max_iter": number("an integer of at least -1", lambda value: value >= -1, Integral),
    "max_time": NONE.otherwise(number("a number of seconds above 0", lambda value: value > 0)),
    "missing": WORDS,
    "n_jobs": NONE.otherwise(
        number("an integer other than 0, at most 4096", lambda n: n != 0 and n <= 4096, Integral)
    ),
    "nu": number("a number above 0 and at most 1", lambda value: 0 < value <= 1),
    "numeric": WORDS,
    "text": WORDS,
    "probability": Rule(BOOLEAN.description, BOOLEAN.otherwise(one_of("deprecated")).accepts),
    "random_state": NONE.otherwise(
        number("an integer from 0 to 2**32 - 1", lambda value: 0 <= value < 2**32, Integral)
    ).otherwise(Rule("a RandomState", lambda value: isinstance(value, np.random.RandomState))),
    "shrinking": BOOLEAN,
    "split_by": COLUMN,
    "time": COLUMN,
    "tol": POSITIVE,
    "verbose": BOOLEAN.otherwise(number("a level of at least 0", lambda n: n >= 0, Integral)),
    "warm_start": BOOLEAN,
}


def generator(random_state: Seed) -> np.random.Generator:
    """A generator for `random_state`, which means what it means in scikit-learn."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31))


def draw_seed(rng: np.random.Generator) -> int:
    """For a generator in the core."""
    return int(rng.integers(2**63))
