"""Class probabilities from decision values.

Each output gets a sigmoid, as in Platt, "Probabilistic outputs for support vector machines"
(1999). Pairs of classes are coupled by the second method of Wu, Lin and Weng, "Probability
estimates for multi-class classification by pairwise coupling", JMLR 5, 2004.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, log_expit, softmax

from apg_rs._model import KernelModel, pair_number
from apg_rs._types import Floats, Indices

_NEWTON_STEPS = 50
#: No pair is taken for certain, which keeps the coupling's equations regular.
_LEAST_PROBABILITY = 1e-7
#: The share of the unadjusted probabilities that survives pooling, and keeps rows in order.
_KEPT_SHARE = 1e-6
#: The most values in the coupling's equations at once.
_COUPLING_VALUES = 1 << 22


@dataclass(eq=False)
class Calibration:
    """For each output f, P(positive) = 1 / (1 + exp(−slope · f − offset))."""

    slopes: Floats
    offsets: Floats
    #: Whether a row's likeliest class is made to be the predicted one. Class weights move the
    #: decision away from the likeliest class on purpose, so with them it must not be.
    agrees: bool = True

    @classmethod
    def fit(
        cls, values: Floats, codes: Indices, weights: Floats, n_classes: int, *, pairs: bool
    ) -> Self:
        """Fit to rows' `values`: one output, one for each class, or as from `own_pairs`."""
        outputs: Indices
        if n_classes == 2:
            outputs, positive = np.zeros_like(values, np.intp), codes[:, None] == 1
        elif pairs:
            outputs, positive = _own_pairs(codes, n_classes)
        else:
            outputs = np.broadcast_to(np.arange(n_classes), values.shape)
            positive = codes[:, None] == outputs
        n_outputs = n_classes * (n_classes - 1) // 2 if pairs or n_classes == 2 else n_classes
        weights = np.repeat(weights / weights.mean() if len(weights) else weights, values.shape[1])
        return cls(
            *_fit_sigmoids(values.ravel(), positive.ravel(), weights, outputs.ravel(), n_outputs)
        )

    def probabilities(self, model: KernelModel, values: Floats, break_ties: bool) -> Floats:
        """A column for each class, from the model's outputs."""
        logits = values * self.slopes + self.offsets
        if values.shape[1] == 1:
            probabilities = expit(np.hstack([-logits, logits]))
        elif not model.paired_classes:
            probabilities = softmax(log_expit(logits), axis=1)
        else:
            n_classes = model.paired_classes
            step = max(1, _COUPLING_VALUES // n_classes**2)
            chunks = np.split(expit(logits), range(step, len(logits), step))
            probabilities = np.vstack([_couple(chunk, n_classes) for chunk in chunks])
        if not self.agrees:
            return np.asarray(probabilities)
        return _make_agree(probabilities, model.choose(values, break_ties=break_ties))


def are_even(class_weights: Floats) -> bool:
    """Whether these class weights leave the decision where it would be without them."""
    return bool(np.ptp(class_weights) == 0)


def own_pairs(values: Floats, codes: Indices, n_classes: int) -> Floats:
    """From each row's one-against-one `values`, those of the pairs that its class is in."""
    return np.take_along_axis(values, _own_pairs(codes, n_classes)[0], axis=1)


def _own_pairs(codes: Indices, n_classes: int) -> tuple[Indices, np.ndarray]:
    """The outputs of each row's pairs, and whether its class is their positive one."""
    own, lines = codes[:, None], np.arange(n_classes - 1)
    others = lines + (lines >= own)
    return pair_number(own, others, n_classes), own < others


def _fit_sigmoids(
    values: Floats, positive: np.ndarray, weights: Floats, outputs: Indices, n_outputs: int
) -> tuple[Floats, Floats]:
    """The slope and offset of most likelihood for each output, by damped Newton steps."""

    def total(terms: np.ndarray) -> Floats:
        return np.bincount(outputs, weights * terms, n_outputs).astype(np.float64)

    # Platt's soft targets keep the slope finite when the classes are separated.
    positives, negatives = total(positive), total(~positive)
    high, low = (positives + 1) / (positives + 2), 1 / (negatives + 2)
    targets = np.where(positive, high[outputs], low[outputs])
    spread = np.sqrt(total(values**2) / (positives + negatives + 1e-300))
    spread[spread == 0] = 1.0
    values = values / spread[outputs]

    def loss(slopes: Floats, offsets: Floats) -> tuple[Floats, Floats]:
        logits = slopes[outputs] * values + offsets[outputs]
        logs = log_expit(logits)
        return total((1 - targets) * logits - logs), np.exp(logs)

    slopes, offsets, damping = np.ones(n_outputs), np.zeros(n_outputs), np.ones(n_outputs)
    losses, fitted = loss(slopes, offsets)
    for _ in range(_NEWTON_STEPS):
        errors, variances = fitted - targets, fitted * (1 - fitted)
        by_slope, by_offset = total(errors * values), total(errors)
        a, b, c = (total(variances * term) for term in (values**2, values, np.ones(1)))
        a, c = a * (1 + 1e-9) + 1e-12, c * (1 + 1e-9) + 1e-12
        slope_step = (c * by_slope - b * by_offset) / (a * c - b * b)
        offset_step = (a * by_offset - b * by_slope) / (a * c - b * b)
        if np.all(damping * (slope_step * by_slope + offset_step * by_offset) <= 1e-4 * losses):
            break
        new_slopes, new_offsets = slopes - damping * slope_step, offsets - damping * offset_step
        new_losses, new_fitted = loss(new_slopes, new_offsets)
        better = new_losses <= losses
        slopes, offsets = (
            np.where(better, new_slopes, slopes),
            np.where(better, new_offsets, offsets),
        )
        losses, fitted = (
            np.minimum(new_losses, losses),
            np.where(better[outputs], new_fitted, fitted),
        )
        damping = np.where(better, 1.0, damping / 4)

    # Held-out values of tiny or random data can run against the labels. They then tell nothing.
    useless = slopes <= 0
    priors = np.log((positives + 1) / (negatives + 1))
    return np.where(useless, 1e-3, slopes) / spread, np.where(useless, priors, offsets)


def _couple(pairwise: Floats, n_classes: int) -> Floats:
    """The p that minimises Σ (rⱼᵢ pᵢ − rᵢⱼ pⱼ)² with Σp = 1, where rᵢⱼ = P(i | i or j)."""
    first, second = np.triu_indices(n_classes, 1)
    pairwise = pairwise.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    beats = np.zeros((len(pairwise), n_classes, n_classes))
    beats[:, first, second], beats[:, second, first] = pairwise, 1 - pairwise
    # On Σp = 1, adding 1 to every entry leaves the minimum in place and makes the form definite.
    form = 1 - beats * beats.transpose(0, 2, 1)
    diagonal = np.arange(n_classes)
    form[:, diagonal, diagonal] += (beats**2).sum(axis=1)
    solution = np.linalg.solve(form, np.ones((len(form), n_classes, 1)))[..., 0].clip(0)
    return np.asarray(solution / solution.sum(axis=1, keepdims=True))


def _make_agree(probabilities: Floats, predicted: Indices) -> Floats:
    """Where another class is likelier than the predicted one, pool them, the predicted on top."""
    rows = np.flatnonzero(probabilities.argmax(axis=1) != predicted)
    old, own = probabilities[rows], (np.arange(len(rows)), predicted[rows])
    # The least change that does it: the level is the mean of the predicted and all above the level.
    ranked = -np.sort(-old, axis=1)
    means = (ranked.cumsum(axis=1) + old[own][:, None]) / np.arange(2, old.shape[1] + 2)
    level = means.max(axis=1)
    new = np.minimum(old, level[:, None])
    new[own] = level * (1 + _KEPT_SHARE * (old[own] + 1e-3))
    probabilities[rows] = new / new.sum(axis=1, keepdims=True)
    return probabilities
