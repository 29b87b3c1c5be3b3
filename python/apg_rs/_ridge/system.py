"""What is asked of a ridge solver, and what it answers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Indices


@dataclass(frozen=True)
class RidgeSystem:
    """All but the kernel matrix. Every weight is above 0."""

    targets: Floats
    alphas: Floats
    weights: Floats
    #: For the iterative solver: the residuals' root mean square, over the targets' spread.
    tol: float = 1e-4
    max_iter: int = 1000

    def groups(self, ratio: float) -> Iterator[tuple[Indices, "RidgeSystem"]]:
        """Outputs whose alphas differ by at most this `ratio`, and the system of those."""
        left = np.argsort(self.alphas, kind="stable")
        while len(left):
            group, left = np.split(
                left, [np.sum(self.alphas[left] / ratio <= self.alphas[left[0]])]
            )
            yield group, replace(self, targets=self.targets[group], alphas=self.alphas[group])


class RidgeSolution(NamedTuple):
    coefficients: Floats
    status: Status
    iterations: int = 1
    #: Under the linear kernel, each output's Σⱼ βⱼ xⱼ, if known better than by that sum.
    directions: Floats | None = None

    @classmethod
    def joined(cls, parts: list[tuple[Indices, "RidgeSolution"]]) -> "RidgeSolution":
        """From the results for `RidgeSystem.groups`."""
        outputs, results = zip(*parts, strict=True)
        coefficients, statuses, iterations, _ = zip(*results, strict=True)
        order = np.argsort(np.concatenate(outputs))
        return cls(np.vstack(coefficients)[order], Status.worst(statuses), max(iterations))
