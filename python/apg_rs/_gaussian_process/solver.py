"""The posterior's mode, for several outputs that share each product with the covariance K.

The function is an intercept plus K·β. Both losses lead to systems in I + S·K·S, where S² is the
loss's curvature: Rasmussen and Williams, "Gaussian Processes for Machine Learning", 2006, section
3.4. A row of weight 0 has no part in its output.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg.lapack import dpotrs
from scipy.special import expit, logit

from apg_rs._base.types import Floats, Indices, Singles
from apg_rs._gaussian_process.covariance import Covariance
from apg_rs._gaussian_process.options import Options
from apg_rs._numerics.conjugate_gradients import Iterate, conjugate_gradients, root_mean_squares


def fit_values(
    covariance: Covariance, targets: Floats, weights: Floats, noise: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """β and the intercept for each row of `targets` and `weights`, under the squared loss."""
    means, roots = _means(targets, weights), np.sqrt(weights / noise)
    system = _System.of(covariance, Options.ROWS_PER_LANDMARK, rng)
    limits = np.full(len(targets), Options.TOLERANCE)
    is_exact = covariance.basis is None
    max_iter = Options.MAX_EXACT_ITERATIONS if is_exact else Options.MAX_BASIS_ITERATIONS
    max_iter = Options.MAX_EFFECT_ITERATIONS if covariance.effects else max_iter
    return roots * system.solve(roots, roots * (targets - means[:, None]), limits, max_iter), means


def fit_labels(
    covariance: Covariance,
    labels: Floats,
    weights: Floats,
    guess: Floats | None,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """The same for `labels` of 0 and 1, by Newton's method on the logistic loss.

    It starts from any `guess` at the log odds.
    """
    system = _System.of(covariance, Options.LOGISTIC_ROWS_PER_LANDMARK, rng)
    rarest = 0.5 / labels.shape[1] ** 2
    intercepts = logit(_means(labels, weights).clip(rarest, 1 - rarest))[:, None]
    betas, values = np.zeros(labels.shape), np.zeros(labels.shape)

    def objectives(betas: Floats, values: Floats) -> Floats:
        # As logaddexp does, but with vector instructions.
        margins = ((1 - 2 * labels) * (intercepts + values)).astype(np.float32)
        losses = np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins)))
        return np.asarray((weights * losses + betas * values / 2).sum(axis=1))

    def newton_step(log_odds: Floats) -> Floats:
        """The step from `betas` to the mode, with the loss taken as quadratic about `log_odds`."""
        proba = expit(log_odds)
        # Where the loss is nearly straight, its parabola's mode would lie absurdly far off.
        least = np.maximum(np.abs(labels - proba) / Options.MAX_NEWTON_MOVE, Options.MIN_CURVATURE)
        curvatures = weights * np.maximum(proba * (1 - proba), least)
        gradients = weights * (labels - proba) + curvatures * (log_odds - intercepts - values)
        roots = np.sqrt(curvatures)
        sides = np.divide(gradients - betas, roots, np.zeros_like(roots), where=roots > 0)
        limits = Options.NEWTON_TOLERANCE * root_mean_squares(sides)
        return np.asarray(roots * system.solve(roots, sides, limits, Options.MAX_NEWTON_ITERATIONS))

    for _ in range(Options.MAX_NEWTON_STEPS):
        step = newton_step(intercepts + values if guess is None else guess)
        change = covariance.times(step)
        tried = np.array(
            [objectives(betas + t * step, values + t * change) for t in Options.STEP_LENGTHS]
        )
        lengths = np.take(Options.STEP_LENGTHS, tried.argmin(axis=0))[:, None]
        betas, values = betas + lengths * step, values + lengths * change
        if guess is None and (tried.min(axis=0) >= (1 - Options.MIN_NEWTON_GAIN) * tried[0]).all():
            break
        guess = None
    return betas, intercepts[:, 0]


def _means(targets: Floats, weights: Floats) -> Floats:
    return np.asarray((weights * targets).sum(axis=1) / (weights.sum(axis=1) + 1e-300))


@dataclass(frozen=True, eq=False)
class _System:
    """I + S·K·S, preconditioned by K ≈ FFᵀ + a diagonal, through Woodbury's identity.

    Cutajar and others, "Preconditioning kernel matrices", ICML 2016.
    """

    covariance: Covariance
    factor: Singles
    diagonal: Floats

    @classmethod
    def of(cls, covariance: Covariance, rows_per_landmark: int, rng: np.random.Generator) -> Self:
        rank = int(np.clip(len(covariance.rows) // rows_per_landmark, *Options.LANDMARKS_RANGE))
        return cls(covariance, *covariance.approximation(rank, rng))

    def solve(self, roots: Floats, sides: Floats, limits: Floats, max_iter: int) -> Floats:
        """Each row of `roots` is the diagonal of an S."""
        factor, diagonals = self.factor, 1 + roots**2 * self.diagonal
        inners = [self._inner(scales) for scales in roots / np.sqrt(diagonals)]

        def multiply(vectors: Floats, outputs: Indices) -> Floats:
            return vectors + roots[outputs] * self.covariance.times(roots[outputs] * vectors)

        def precondition(vectors: Floats, outputs: Indices) -> Floats:
            scales = roots[outputs] / diagonals[outputs]
            projected = (scales * vectors).astype(np.float32) @ factor
            solved = [
                dpotrs(inners[output], row, lower=True)[0]
                for output, row in zip(outputs, projected, strict=True)
            ]
            return np.asarray(
                vectors / diagonals[outputs] - scales * (np.array(solved, np.float32) @ factor.T)
            )

        start = Iterate(np.zeros_like(sides), sides)
        return conjugate_gradients(
            multiply, precondition, start, limits, max_iter, keeps_last=True
        ).solutions

    def _inner(self, scales: Floats) -> Floats:
        """The factor of I + (scales · F)ᵀ(scales · F), with a margin for float32's rounding."""
        scaled = self.factor * scales.astype(np.float32)[:, None]
        inner = (scaled.T @ scaled).astype(np.float64)
        inner.flat[:: len(inner) + 1] = 1 + (1 + Options.JITTER) * inner.diagonal()
        return np.asfortranarray(np.linalg.cholesky(inner), np.float64)
