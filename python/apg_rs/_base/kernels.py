"""The kernels. Each is a type that says what it can do, and `src/pairwise/kernel.rs` computes it.

To add one, write its class here and list it in `KERNELS`. mypy names what a `final` class lacks.
"""

import math
import sys
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol, final

import numpy as np

from apg_rs._base.moments import Moments
from apg_rs._base.record import require
from apg_rs._base.types import Floats


class Pairs(Protocol):
    """Some rows against a model's vectors. Each method gives a value for each row and vector."""

    def products(self, factor: float) -> Any:
        """`factor` · x·v"""

    def squared_distances(self, factor: float) -> Any:
        """`factor` · ‖x − v‖²"""

    def manhattan_distances(self, factor: float) -> Any:
        """`factor` · ‖x − v‖₁"""

    def squared_lengths(self) -> Any:
        """‖x‖² + ‖v‖²"""

    def given(self) -> Any:
        """The values of x in the columns that the vectors name."""


class _Traits(Protocol):
    #: As users, model files and the core know it.
    name: ClassVar[str]
    #: As LIBSVM's files know it, if they do.
    libsvm_name: ClassVar[str | None]
    #: Those that it has.
    parameters: ClassVar[tuple[Literal["degree", "gamma", "coef0"], ...]]
    #: Whether its values lie between −1 and 1, whatever the rows.
    is_bounded: ClassVar[bool]

    @property
    @abstractmethod
    def is_definite(self) -> bool:
        """Whether every matrix of its values is known to be positive semi-definite."""


@dataclass(frozen=True)
class Kernel(_Traits):
    """A kernel function with its parameters settled."""

    gamma: float = 0.0
    coef0: float = 0.0
    degree: int = 0

    #: Whether Σⱼ βⱼ K(vⱼ, x) collapses into w·x.
    is_linear: ClassVar[bool] = False
    #: Whether the input holds kernel values in place of rows.
    is_precomputed: ClassVar[bool] = False

    def check(self) -> None:
        is_degree = 0 <= self.degree <= 2**31
        is_valid = 0 <= self.gamma < math.inf and math.isfinite(self.coef0) and is_degree
        require(is_valid, "the kernel's parameters are out of range")

    @classmethod
    def resolve_gamma(cls, gamma: float | str, moments: Callable[[], Moments]) -> float:
        """The number that an estimator's `gamma` stands for, on rows with these `moments`."""
        if "gamma" not in cls.parameters:
            return 0.0
        if not isinstance(gamma, str):
            return float(gamma)
        found = moments()
        if gamma == "auto":
            return 1.0 / found.columns
        spread = cls._spread(found) if found.variance else 1.0
        if not 1 / sys.float_info.max < spread < math.inf:
            raise ValueError(
                "gamma='scale' is not finite: X contains very large values or very small ones, "
                "and needs to be scaled."
            )
        return 1.0 / spread

    @staticmethod
    def _spread(moments: Moments) -> float:
        """What "scale" is the inverse of: about half of what gamma multiplies for two rows."""
        return moments.columns * moments.variance

    @abstractmethod
    def formula(self, pairs: Pairs) -> Any:
        """The kernel's values, in NumPy's terms. The export to ONNX traces this."""


class GranularKernel(Kernel):
    """One that the granular SVM takes."""

    @property
    @abstractmethod
    def ridge(self) -> float:
        """What K among the centres needs on its diagonal, relative to it, to stay accurate."""

    @abstractmethod
    def in_feature_space(self, squared_distances: Floats) -> Floats:
        """The squared distances between the images of rows that have these."""


@final
class Rbf(GranularKernel):
    """exp(−gamma ‖x − y‖²)"""

    name = libsvm_name = "rbf"
    parameters = ("gamma",)
    is_bounded = is_definite = True
    #: Bounded values are computed in float32.
    ridge = 1e-6

    def formula(self, pairs: Pairs) -> Any:
        return np.exp(pairs.squared_distances(-self.gamma))

    def in_feature_space(self, squared_distances: Floats) -> Floats:
        return -2 * np.expm1(-self.gamma * squared_distances)


@final
class Exponential(Kernel):
    """exp(−gamma ‖x − y‖)"""

    name, libsvm_name = "exponential", None
    parameters = ("gamma",)
    is_bounded = is_definite = True

    @staticmethod
    def _spread(moments: Moments) -> float:
        return math.sqrt(moments.columns * moments.variance)

    def formula(self, pairs: Pairs) -> Any:
        return np.exp(np.sqrt(np.maximum(pairs.squared_distances(1.0), 0.0)) * -self.gamma)


@final
class Laplacian(Kernel):
    """exp(−gamma ‖x − y‖₁)"""

    name, libsvm_name = "laplacian", None
    parameters = ("gamma",)
    is_bounded = is_definite = True

    @staticmethod
    def _spread(moments: Moments) -> float:
        """Where most values are 0, their mean distance is below their standard deviation."""
        return moments.columns * math.sqrt(moments.variance * moments.density)

    def formula(self, pairs: Pairs) -> Any:
        return np.exp(pairs.manhattan_distances(-self.gamma))


@final
class Tanimoto(Kernel):
    """x·y / (‖x‖² + ‖y‖² − x·y), and 1 for two rows of zeros"""

    name, libsvm_name = "tanimoto", None
    parameters = ()
    is_bounded = is_definite = True

    def formula(self, pairs: Pairs) -> Any:
        products, lengths = pairs.products(1.0), pairs.squared_lengths()
        are_zeros = (lengths == 0.0).astype(np.float64)
        return (products + are_zeros) / (lengths - products + are_zeros)


@final
class Linear(GranularKernel):
    """x·y"""

    name = libsvm_name = "linear"
    parameters = ()
    is_bounded = False
    is_linear = is_definite = True
    ridge = 1e-11

    def formula(self, pairs: Pairs) -> Any:
        return pairs.products(1.0)

    def in_feature_space(self, squared_distances: Floats) -> Floats:
        return squared_distances


@final
class Polynomial(Kernel):
    """(gamma x·y + coef0)^degree"""

    name, libsvm_name = "poly", "polynomial"
    parameters = ("degree", "gamma", "coef0")
    is_bounded = False

    @property
    def is_definite(self) -> bool:
        return self.coef0 >= 0

    def formula(self, pairs: Pairs) -> Any:
        return (pairs.products(self.gamma) + self.coef0) ** float(self.degree)


@final
class Sigmoid(Kernel):
    """tanh(gamma x·y + coef0)"""

    name = libsvm_name = "sigmoid"
    parameters = ("gamma", "coef0")
    is_bounded = is_definite = False

    def formula(self, pairs: Pairs) -> Any:
        return np.tanh(pairs.products(self.gamma) + self.coef0)


@final
class Precomputed(Kernel):
    """The user's own values, or those of a callable."""

    name = libsvm_name = "precomputed"
    parameters = ()
    is_bounded = is_definite = False
    is_precomputed = True

    def formula(self, pairs: Pairs) -> Any:
        return pairs.given()


KERNELS: dict[str, type[Kernel]] = {
    kind.name: kind
    for kind in (Rbf, Exponential, Laplacian, Tanimoto, Linear, Polynomial, Sigmoid, Precomputed)
}
GRANULAR_KERNELS = {
    name: kind for name, kind in KERNELS.items() if issubclass(kind, GranularKernel)
}


def kind_of(choice: object) -> type[Kernel] | None:
    """The type that an estimator's `kernel` parameter stands for, if it is a valid one."""
    if callable(choice):
        return Precomputed
    return KERNELS.get(choice) if isinstance(choice, str) else None
