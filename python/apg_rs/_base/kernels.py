"""The kernels. Each is a type that says what it can do, and `src/pairwise/kernel.rs` computes it.

To add one, write its class here and list it in `KERNELS`. mypy names what a `final` class lacks.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol, final

import numpy as np

from apg_rs._base.types import Floats


class Pairs(Protocol):
    """Some rows against a model's vectors. Each method gives a value for each row and vector."""

    def products(self, factor: float) -> Any:
        """`factor` · x·v"""

    def squared_distances(self, factor: float) -> Any:
        """`factor` · ‖x − v‖²"""

    def given(self) -> Any:
        """The values of x in the columns that the vectors name."""


class _Traits(Protocol):
    #: As users, model files and the core know it.
    name: ClassVar[str]
    #: As LIBSVM's files know it, if they do.
    libsvm_name: ClassVar[str | None]
    #: Those that it has.
    parameters: ClassVar[tuple[Literal["degree", "gamma", "coef0"], ...]]
    #: Whether its values lie between 0 and 1, whatever the rows.
    is_bounded: ClassVar[bool]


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
        """The squared distances between the images of rows that are so far apart."""


@final
class Rbf(GranularKernel):
    """exp(−gamma ‖x − y‖²)"""

    name = libsvm_name = "rbf"
    parameters = ("gamma",)
    is_bounded = True
    #: Bounded values are computed in float32.
    ridge = 1e-6

    def formula(self, pairs: Pairs) -> Any:
        return np.exp(pairs.squared_distances(-self.gamma))

    def in_feature_space(self, squared_distances: Floats) -> Floats:
        return -2 * np.expm1(-self.gamma * squared_distances)


@final
class Linear(GranularKernel):
    """x·y"""

    name = libsvm_name = "linear"
    parameters = ()
    is_bounded = False
    is_linear = True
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

    def formula(self, pairs: Pairs) -> Any:
        return (pairs.products(self.gamma) + self.coef0) ** float(self.degree)


@final
class Sigmoid(Kernel):
    """tanh(gamma x·y + coef0)"""

    name = libsvm_name = "sigmoid"
    parameters = ("gamma", "coef0")
    is_bounded = False

    def formula(self, pairs: Pairs) -> Any:
        return np.tanh(pairs.products(self.gamma) + self.coef0)


@final
class Precomputed(Kernel):
    """The user's own values, or those of a callable."""

    name = libsvm_name = "precomputed"
    parameters = ()
    is_bounded = False
    is_precomputed = True

    def formula(self, pairs: Pairs) -> Any:
        return pairs.given()


KERNELS: dict[str, type[Kernel]] = {
    kind.name: kind for kind in (Rbf, Linear, Polynomial, Sigmoid, Precomputed)
}
GRANULAR_KERNELS = {
    name: kind for name, kind in KERNELS.items() if issubclass(kind, GranularKernel)
}


def kind_of(choice: object) -> type[Kernel] | None:
    """The type that an estimator's `kernel` parameter stands for, if it is a valid one."""
    if callable(choice):
        return Precomputed
    return KERNELS.get(choice) if isinstance(choice, str) else None
