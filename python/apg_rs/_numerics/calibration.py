"""Class probabilities from decision values.

Each output gets a sigmoid, as in Platt, "Probabilistic outputs for support vector machines"
(1999). Pairs of classes are coupled by the second method of Wu, Lin and Weng, "Probability
estimates for multi-class classification by pairwise coupling", JMLR 5, 2004. Outputs that
are one for each class get a softmax with a temperature and offsets: see Guo and others, "On
calibration of modern neural networks", ICML 2017.

The export to ONNX runs `estimate` and `pool` on its own tensors, so they index and assign nothing.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from apg_rs._base.record import Record, Vector, require
from apg_rs._base.slices import CHUNK_VALUES, row_slices
from apg_rs._base.types import Floats, Indices
from apg_rs._numerics.model import FittedModel, pair_number, pair_sign

_MAX_STEPS = 50
_MATCHING_STEPS = 6
#: In typical leads: how far apart a row's outputs can count.
_MAX_LEAD = 100.0
#: No pair is taken for certain, which keeps the coupling's equations regular.
_MIN_PROBABILITY = 1e-7
#: The share of the unadjusted probabilities that survives pooling, and keeps rows in order.
_KEPT_SHARE = 1e-6


@dataclass(eq=False)
class Calibration(Record):
    """For each output f, P(positive) = 1 / (1 + exp(−slope · f − offset))."""

    slopes: Vector
    offsets: Vector
    #: Whether a row's likeliest class is made to be the predicted one. Class weights move the
    #: decision away from the likeliest class on purpose, so with them it must not be.
    agrees: bool = True
    #: Whether the classes' probabilities go as exp(slope · f + offset), and not each one's sigmoid.
    is_softmax: bool = False

    def check(self) -> None:
        require(len(self.slopes) == len(self.offsets), "a sigmoid lacks its slope or its offset")

    @classmethod
    def fit(
        cls, values: Floats, codes: Indices, weights: Floats, n_classes: int, counts: Any = 1
    ) -> Self:
        """Fit to one output, or to `class_pair_values`. `counts` says how often each occurs."""
        outputs, positive = _class_pairs(codes, n_classes)
        n_outputs = n_classes * (n_classes - 1) // 2
        weights = (weights / weights.mean() if len(weights) else weights)[:, None] * counts
        weights = np.broadcast_to(weights, values.shape)
        used = weights > 0
        arrays = values[used], positive[used], weights[used], outputs[used]
        return cls(*_fit_sigmoids(*arrays, n_outputs))

    @classmethod
    def fit_softmax(cls, values: Floats, codes: Indices, weights: Floats) -> Self:
        """Fit to rows' `values`, which are one for each class."""
        count, true_class = values.shape[1], (np.arange(len(codes)), codes)
        values, shares = values - values[true_class][:, None], weights / weights.sum()
        # Soft targets keep the slope finite when the classes are separated.
        doubt = 1 / (len(codes) + 2)
        totals = (1 - doubt) * np.bincount(codes, shares, count) + doubt / count
        unit = float(np.median(np.abs(values).max(axis=1))) or 1.0
        values = np.clip(values / unit, -_MAX_LEAD, _MAX_LEAD)
        wanted = doubt * float((shares * values.mean(axis=1)).sum())

        def loss(parameters: Floats) -> tuple[float, Floats]:
            slope, offsets = math.exp(parameters[0]), parameters[1:]
            logits = slope * values + offsets
            largest = logits.max(axis=1)
            masses = np.exp(logits - largest[:, None])
            sums = masses.sum(axis=1)
            masses *= (shares / sums)[:, None]
            total = (shares * (largest + np.log(sums))).sum() - slope * wanted
            by_slope = slope * ((masses * values).sum() - wanted)
            by_offsets = masses.sum(axis=0) - totals
            return total - (totals * offsets).sum(), np.append(by_slope, by_offsets)

        start, limits = np.append(1.0, np.zeros(count)), [(-7, 10)] + [(None, None)] * count
        options = {"maxfun": _MAX_STEPS, "gtol": 1e-3 * float(totals.min()), "ftol": 1e-6}
        found = minimize(loss, start, method="L-BFGS-B", jac=True, bounds=limits, options=options).x
        return cls(np.full(count, math.exp(found[0]) / unit), found[1:], is_softmax=True)

    def with_class_shares(
        self, model: FittedModel, values: Floats, codes: Indices, weights: Floats
    ) -> Self:
        """With the offsets at which these rows' probabilities add up to their classes' weights.

        For one output, or a softmax. This is iterative proportional fitting.
        """
        found, totals = self, np.bincount(codes, weights, max(len(self.offsets), 2)).clip(1e-300)
        for _ in range(_MATCHING_STEPS):
            expected = (weights[:, None] * found.estimate(model, values)).sum(axis=0)
            steps = np.log(totals / expected.clip(totals / 10))
            found = replace(
                found, offsets=found.offsets + (steps if self.is_softmax else np.diff(steps))
            )
        return found

    def probabilities(self, model: FittedModel, values: Floats, break_ties: bool) -> Floats:
        """A column for each class, from the model's outputs."""
        slices = row_slices(len(values), CHUNK_VALUES // (model.paired_classes or 1) ** 2)
        probabilities = np.vstack([self.estimate(model, values[rows]) for rows in slices])
        if self.agrees:
            predicted = model.choose(values, break_ties=break_ties)
            rows = np.flatnonzero(probabilities.argmax(axis=1) != predicted)
            count = probabilities.shape[1]
            is_predicted = predicted[rows, None] == np.arange(count)
            probabilities[rows] = pool(probabilities[rows], is_predicted, count)
        return probabilities

    def estimate(self, model: FittedModel, values: Any) -> Any:
        """The same, whether or not they agree with the predicted class."""
        logits = values * self.slopes + self.offsets
        if len(self.slopes) == 1:
            return expit(logits * np.array([-1.0, 1.0]))
        if model.paired_classes:
            return _couple(expit(logits), model.paired_classes)
        logs = logits if self.is_softmax else log_expit(logits)
        return _normalised(np.exp(logs - np.max(logs, axis=1, keepdims=True)))


def are_even(class_weights: Floats) -> bool:
    """Whether these class weights leave the decision where it would be without them."""
    return bool(np.ptp(class_weights) == 0)


def class_pair_values(values: Floats, codes: Indices, n_classes: int) -> Floats:
    """From each row's one-against-one `values`, those of the pairs that its class is in."""
    return np.take_along_axis(values, _class_pairs(codes, n_classes)[0], axis=1)


def least_margins(values: Floats, codes: Indices, n_classes: int) -> Floats:
    """From `class_pair_values`, each row's margin in the pair where its class does worst."""
    is_positive = _class_pairs(codes, n_classes)[1]
    return np.asarray(np.where(is_positive, values, -values).min(axis=1))


def _class_pairs(codes: Indices, n_classes: int) -> tuple[Indices, np.ndarray]:
    """The outputs of each row's pairs, and whether its class is their positive one."""
    true_class, opponents = codes[:, None], np.arange(n_classes - 1)
    others = opponents + (opponents >= true_class)
    is_positive = pair_sign(n_classes) * (others - true_class) > 0
    return pair_number(true_class, others, n_classes), is_positive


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
    for _ in range(_MAX_STEPS):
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
        slopes = np.where(better, new_slopes, slopes)
        offsets = np.where(better, new_offsets, offsets)
        losses = np.minimum(new_losses, losses)
        fitted = np.where(better[outputs], new_fitted, fitted)
        damping = np.where(better, 1.0, damping / 4)

    # Held-out values of tiny or random data can run against the labels. They then tell nothing.
    useless = slopes <= 0
    priors = np.log((positives + 1) / (negatives + 1))
    return np.where(useless, 1e-3, slopes) / spread, np.where(useless, priors, offsets)


def _couple(pairwise: Any, n_classes: int) -> Any:
    """The p that minimises Σ (rⱼᵢ pᵢ − rᵢⱼ pⱼ)² with Σp = 1, where rᵢⱼ = P(i | i or j)."""
    classes, identity = np.arange(n_classes), np.eye(n_classes)
    outputs, above = pair_number(classes[:, None], classes, n_classes), np.triu(1 - identity)
    pairwise = np.clip(pairwise, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    r = np.take(pairwise, outputs.clip(0), axis=1) * (above - above.T) + above.T
    # On Σp = 1, adding 1 to every entry leaves the minimum in place and makes the form definite.
    form = 1.0 - r * np.transpose(r, (0, 2, 1)) + np.sum(r * r, axis=1, keepdims=True) * identity
    solution = np.linalg.solve(form, np.ones((1, n_classes, 1)))
    return _normalised(np.maximum(np.take(solution, 0, axis=2), 0.0))


def pool(probabilities: Any, is_predicted: Any, n_classes: int) -> Any:
    """Level the classes that are likelier than the predicted one with it, and put it just on top.

    The least change that does so takes the mean of the predicted class and all above that mean.
    """
    predicted = np.sum(np.where(is_predicted, probabilities, 0.0), axis=1, keepdims=True)
    ranked = -np.sort(-probabilities, axis=1)
    means = (np.cumsum(ranked, axis=1) + predicted) / np.arange(2.0, n_classes + 2)
    level = np.max(means, axis=1, keepdims=True)
    on_top = level * (1.0 + _KEPT_SHARE * (predicted + 1e-3))
    return _normalised(np.where(is_predicted, on_top, np.minimum(probabilities, level)))


def _normalised(scores: Any) -> Any:
    return scores / np.sum(scores, axis=1, keepdims=True)
