"""Fitting the Gaussian process under a prior that has been learned."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from apg_rs._base.types import Floats, Indices
from apg_rs._core import Job
from apg_rs._gaussian_process.covariance import Basis, Covariance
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
) -> list[GaussianProcessModel]:
    """A model without each set of rows `left_out`. Together they cost little more than one."""
    weights = np.tile(rows.weights, (len(left_out), 1))
    for model_weights, indices in zip(weights, left_out, strict=True):
        model_weights[indices] = 0
    used = np.flatnonzero(weights.any(axis=0))
    if len(used) <= Options.MAX_EXACT_ROWS:
        return _fit(rows, prior, _Sample(used, weights[:, used]), rng, job)

    # No row that is left out may choose the basis.
    common = np.flatnonzero(weights.all(axis=0))
    guess, hardness = _pilot(rows, prior, common, rng, job)
    importances = rows.weights * hardness
    chosen, _ = _draw(common, importances[common], Options.BASIS_ROWS, rng)
    basis = Basis(prior.warp.kernel, prior.warp.apply(rows.X[chosen]), job)
    missed, varying = basis.variances(
        prior.warp.apply(rows.X[rng.choice(used, Options.PROBED_ROWS)])
    )
    if missed > Options.MAX_MISSED_SHARE * varying:
        kept, counts = _draw(used, importances[used], Options.MAX_EXACT_ROWS, rng)
        return _fit(rows, prior, _Sample(kept, weights[:, kept] * counts), rng, job)
    kept, counts = _draw(used, importances[used], Options.MAX_ROWS, rng)
    prior = replace(prior, noise=prior.noise + missed * prior.amplitude)
    return _fit(
        rows, prior, _Sample(kept, weights[:, kept] * counts, basis, guess[:, kept]), rng, job
    )


class _Sample(NamedTuple):
    """The rows to fit to, ascending."""

    rows: Indices
    #: A row for each model.
    weights: Floats
    basis: Basis | None = None
    #: At the rows' log odds, with a row for each output.
    guess: Floats | None = None


def _draw(
    among: Indices, importances: Floats, size: int, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """Some of the rows `among`, ascending, and how many rows each stands for."""
    kept, counts = highest_priorities(priorities(importances, rng), importances, size)
    order = np.argsort(kept)
    return among[kept[order]], counts[order]


def _pilot(
    rows: TrainingSet, prior: Prior, among: Indices, rng: np.random.Generator, job: Job
) -> tuple[Floats, Floats]:
    """A small model's latent values on all rows, and their errors, with a mean of about 1.

    To sample by those is local case-control sampling: Fithian and Hastie, Annals of Statistics
    42(5), 2014.
    """
    kept, counts = _draw(among, rows.take(among).balanced_weights(), Options.PILOT_ROWS, rng)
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
    warped = warp.apply(rows.X[sample.rows])
    covariance = Covariance(warp.kernel, prior.amplitude, warped, sample.basis, job)
    targets, weights = np.tile(targets, (count, 1)), np.repeat(sample.weights, len(targets), axis=0)
    if rows.classes:
        guess = None if sample.guess is None else np.tile(sample.guess, (count, 1))
        betas, intercepts = fit_labels(covariance, targets, weights, guess, rng)
    else:
        betas, intercepts = fit_values(covariance, targets, weights, prior.noise, rng)
    coefficients = covariance.coefficients(betas)
    return [
        GaussianProcessModel(warp, covariance.centres, *part, bool(rows.classes))
        for part in zip(np.split(coefficients, count), np.split(intercepts, count), strict=True)
    ]


def _targets(rows: TrainingSet, some: Indices | slice) -> Floats:
    """A row for each output."""
    if rows.task.targets is not None:
        return rows.task.targets[None, some]
    return np.equal.outer(modelled_classes(rows.classes), rows.codes[some]).astype(np.float64)
