"""A fitted model under a learned kernel, f(x) = Σⱼ βⱼ exp(−sⱼ ‖A(x − vⱼ)‖²) + b."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from apg_rs._base.inputs import to_core
from apg_rs._base.kernels import Rbf
from apg_rs._base.record import FiniteRows, Matrix, Vector, require
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._core import Job, Network
from apg_rs._numerics.adam import flatten
from apg_rs._numerics.expansion import ExpansionModel, KernelModel, MakePairs
from apg_rs._numerics.linear_map import LinearMap


class NetworkParameters(NamedTuple):
    """What the core descends on, in its order."""

    centres: Floats
    log_widths: Floats
    #: A row for each centre.
    coefficients: Floats
    intercepts: Floats
    log_scales: Floats
    #: Empty if columns are not mixed.
    mixing: Floats


@dataclass(eq=False)
class LearnedModel(ExpansionModel):
    """`coefficients` has a row for each output, and `widths` has each vector's sⱼ."""

    vectors: FiniteRows
    coefficients: Matrix
    intercepts: Vector
    linear_map: LinearMap
    widths: Vector

    kernel = Rbf(1.0)
    paired_classes = None

    def check(self) -> None:
        self.expansion().check()
        self.linear_map.check_columns(self.vectors.shape[1])
        has_widths = len(self.widths) == self.vectors.shape[0] > 0 and (self.widths > 0).all()
        require(has_widths, "there is not one width above 0 for each vector")

    def describe(self, summary: dict[str, Any]) -> None:
        summary["vectors"] = self.vectors.shape[0]

    def formula(self, rows: Any, make_pairs: MakePairs) -> Any:
        pairs = make_pairs(self.linear_map.formula(rows), self.embed(self.vectors))
        values = np.exp(pairs.squared_distances(-1.0) * self.widths)
        return values @ self.coefficients.T + self.intercepts

    def with_centres(self, centres: Rows, parents: Indices) -> Self:
        vectors = self.linear_map.restored(centres / self.linear_map.scales, self.vectors)
        widths = np.append(self.widths, self.widths[parents])
        return replace(super().with_centres(vectors, parents), widths=widths)

    def expansion(self) -> KernelModel:
        """The vectors, coefficients and intercepts, without the map and the widths."""
        return KernelModel(self.kernel, self.vectors, self.coefficients, self.intercepts)

    def embed(self, X: Rows) -> Rows:
        return self.linear_map.apply(X)

    def parameters(self) -> NetworkParameters:
        mapping = self.linear_map
        return NetworkParameters(
            mapping.mixed(self.vectors),
            np.log(self.widths),
            self.coefficients.T,
            self.intercepts,
            np.log(mapping.scales),
            np.empty(0) if mapping.mixing is None else mapping.mixing,
        )

    def with_parameters(self, new: NetworkParameters) -> "LearnedModel":
        mixing = new.mixing if new.mixing.size else None
        mapping = self.linear_map._replace(mixing=mixing, scales=np.exp(new.log_scales))
        vectors = mapping.restored(new.centres, self.vectors)
        coefficients = new.coefficients.T.copy()
        return LearnedModel(vectors, coefficients, new.intercepts, mapping, np.exp(new.log_widths))

    def for_core(self) -> tuple[int, int, bool, list[float], list[float], Floats]:
        _, shifts, factors, mixing, _ = self.linear_map
        shape = len(self.widths), self.n_outputs, mixing is not None
        return *shape, shifts.tolist(), factors.tolist(), flatten(self.parameters())

    def _outputs(self, X: Rows, job: Job, signs_only: bool) -> Floats:
        if "_network" not in vars(self):
            self._network = Network(self.for_core())
        return self._network.evaluate(job, to_core(self.linear_map.select(X)))
