"""Fitting the Gaussian process under a prior that has been learned."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from apg_rs._base.types import Floats, Indices
from apg_rs._core import Job
from apg_rs._gaussian_process.covariance import Basis, Covariance
from apg_rs._gaussian_process.effects import EffectCovariance, FittedEffect
from apg_rs._gaussian_process.model import GaussianProcessModel
from apg_rs._gaussian_process.options import Options
from apg_rs._gaussian_process.prior import Prior, modelled_classes
from apg_rs._gaussian_process.solver import fit_labels, fit_values
from apg_rs._numerics.sampling import highest_priorities, priorities
from apg_rs._numerics.training_set import TrainingSet


def fit_gaussian_process(
    rows: TrainingSet,
    prior: Prior,
    left_out: Sequence[Indices],
    rng: np.random.Generator,
    job: Job,
    *,
    detail: float = 1.0,
    known_group: int | None = None,
) -> list[GaussianProcessModel]:
    """A model without each set of rows `left_out`. Together they cost little more than one.

    `detail` is a factor on the most rows that it may use. The effect of the column
    `known_group` is fitted to all rows, however many.
    """
    weights = np.tile(rows.weights, (len(left_out), 1))
    for model_weights, indices in zip(weights, left_out, strict=True):
        model_weights[indices] = 0
    used = np.flatnonzero(weights.any(axis=0))
    if len(used) <= detail * Options.MAX_EXACT_ROWS:
        return _fit(rows, prior, _Sample(used, weights[:, used]), rng, job)
    prior, sample = _thinned(rows, prior, used, weights, detail, rng, job)
    models = _fit(rows, prior, sample, rng, job)
    columns = [effect.column for effect in prior.effects]
    if known_group in columns and len(sample.rows) < len(used):
        index, pairs = columns.index(known_group), zip(models, weights, strict=True)
        return [
            _refit_groups(model, index, rows, model_weights, prior.noise, job)
            for model, model_weights in pairs
        ]
    return models


def _refit_groups(
    model: GaussianProcessModel,
    index: int,
    rows: TrainingSet,
    weights: Floats,
    noise: float,
    job: Job,
) -> GaussianProcessModel:
    """The model with its effect at `index` fitted anew to all rows, and its other terms fixed.

    The groups are then independent, so each takes Newton's steps by itself.
    """
    others = list(model.effects)
    effect, targets = others.pop(index).effect, _targets(rows, slice(None))
    groups = EffectCovariance(effect, rows.X)
    rest = replace(model, effects=others).latent(rows.X, job).T
    values = np.zeros((len(rest), len(groups.knots)))
    for _ in range(Options.MAX_NEWTON_STEPS if rows.classes else 1):
        latent = rest + values[:, groups.knot_of]
        if rows.classes:
            gradients, curvatures = targets - (proba := expit(latent)), proba * (1 - proba)
        else:
            gradients, curvatures = (targets - latent) / noise, np.full_like(latent, 1 / noise)
        steps = groups.sums(weights * gradients) - values / effect.variance
        steps /= groups.sums(weights * curvatures) + 1 / effect.variance
        values += steps.clip(-1, 1) if rows.classes else steps
    return replace(model, effects=[FittedEffect(effect, groups.knots, values), *others])


def _thinned(
    rows: TrainingSet,
    prior: Prior,
    used: Indices,
    weights: Floats,
    detail: float,
    rng: np.random.Generator,
    job: Job,
) -> tuple[Prior, "_Sample"]:
    """The hardest of the rows `used`, perhaps with a basis. What that misses counts as noise."""
    # No row that is left out may choose the basis.
    common = np.flatnonzero(weights.all(axis=0))
    guess, hardness = _pilot(rows, prior, common, int(detail * Options.PILOT_ROWS), rng, job)
    importances = rows.weights * hardness
    chosen, _ = _draw(common, importances[common], int(detail * Options.BASIS_ROWS), rng)
    basis = Basis(prior.warp.kernel, prior.warp.apply(rows.X[chosen]), job)
    missed, varying = basis.variances(
        prior.warp.apply(rows.X[rng.choice(used, Options.PROBED_ROWS)])
    )
    if missed > Options.MAX_MISSED_SHARE * varying:
        kept, counts = _draw(used, importances[used], int(detail * Options.MAX_EXACT_ROWS), rng)
        return prior, _Sample(kept, weights[:, kept] * counts)
    kept, counts = _draw(used, importances[used], int(detail * Options.MAX_ROWS), rng)
    least = Options.MIN_BASIS_NOISE * prior.amplitude if prior.effects else 0.0
    prior = replace(prior, noise=max(prior.noise + missed * prior.amplitude, least))
    return prior, _Sample(kept, weights[:, kept] * counts, basis, guess[:, kept])


class _Sample(NamedTuple):
    """The rows to fit to, ascending."""

    rows: Indices
    #: A row for each model.
    weights: Floats
    basis: Basis | None = None
    #: A first guess at the rows' log odds, with a row for each output.
    guess: Floats | None = None


def _draw(
    among: Indices, importances: Floats, size: int, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """Some of the rows `among`, ascending, and how many rows each stands for."""
    kept, counts = highest_priorities(priorities(importances, rng), importances, size)
    order = np.argsort(kept)
    return among[kept[order]], counts[order]


def _pilot(
    rows: TrainingSet, prior: Prior, among: Indices, size: int, rng: np.random.Generator, job: Job
) -> tuple[Floats, Floats]:
    """A small model's latent values on all rows, and their errors, with a mean of about 1.

    To sample by those is local case-control sampling: Fithian and Hastie, Annals of Statistics
    42(5), 2014.
    """
    kept, counts = _draw(among, rows.take(among).balanced_weights(), size, rng)
    weights = rows.weights[kept] * counts
    (model,) = _fit(rows, prior, _Sample(kept, weights[None] / weights.mean()), rng, job)
    values = model.latent(rows.X, job).T
    errors = np.abs((expit(values) if rows.classes else values) - _targets(rows, slice(None)))
    errors = errors.sum(axis=0)
    errors /= errors[among].mean() or 1.0
    # The model has seen these, so its errors on them say nothing.
    errors[kept] = np.maximum(errors[kept], 1.0)
    return values, Options.MIN_HARDNESS + errors


def _fit(
    rows: TrainingSet, prior: Prior, sample: _Sample, rng: np.random.Generator, job: Job
) -> list[GaussianProcessModel]:
    warp, count, targets = prior.warp, len(sample.weights), _targets(rows, sample.rows)
    X = rows.X[sample.rows]
    effects = [EffectCovariance(effect, X) for effect in prior.effects]
    covariance = Covariance(warp.kernel, prior.amplitude, warp.apply(X), sample.basis, job, effects)
    targets, weights = np.tile(targets, (count, 1)), np.repeat(sample.weights, len(targets), axis=0)
    if rows.classes:
        guess = None if sample.guess is None else np.tile(sample.guess, (count, 1))
        betas, intercepts = fit_labels(covariance, targets, weights, guess, rng)
    else:
        betas, intercepts = fit_values(covariance, targets, weights, prior.noise, rng)
    parts = (
        np.split(stacked, count) for stacked in (betas, covariance.coefficients(betas), intercepts)
    )
    return [
        GaussianProcessModel(
            warp,
            covariance.centres,
            coefficients,
            intercept,
            bool(rows.classes),
            [effect.function(beta) for effect in effects],
        )
        for beta, coefficients, intercept in zip(*parts, strict=True)
    ]


def _targets(rows: TrainingSet, some: Indices | slice) -> Floats:
    """A row for each output."""
    if rows.task.targets is not None:
        return rows.task.targets[None, some]
    return np.equal.outer(modelled_classes(rows.classes), rows.codes[some]).astype(np.float64)
