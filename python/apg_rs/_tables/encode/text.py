"""The few linear functions of a text's terms that become its features.

Each function returns weights with a row for each term, and a last row that is added to all.
"""

import numpy as np

from apg_rs._base.resources import one_blas_thread
from apg_rs._base.types import Floats, Indices, Singles
from apg_rs._tables.encode.terms import Bags

DIRECTIONS = 8
#: The further directions that are followed, and for how many rounds.
SPARE_DIRECTIONS = 4
POWER_ITERATIONS = 3
#: The documents that show the directions.
MAX_DIRECTION_DOCUMENTS = 20_000
#: The ridge's penalties, each of which starts from the solution of the last.
PENALTIES = (30.0, 10.0, 3.0, 1.0, 0.3, 0.1)
STEPS_PER_PENALTY = 5


def main_directions(bags: Bags) -> Singles:
    """Principal components, which together vary as much as one number.

    Halko, Martinsson and Tropp, "Finding structure with randomness", SIAM Review 53(2), 2011.
    """
    count, terms = bags.documents.shape[0], bags.terms.shape[1]
    weights = np.zeros((terms + 1, DIRECTIONS), np.float32)
    if not terms:
        return weights
    sample = bags.take(np.arange(0, count, count // MAX_DIRECTION_DOCUMENTS + 1))
    basis = np.random.default_rng(0).standard_normal(
        (terms, DIRECTIONS + SPARE_DIRECTIONS), np.float32
    )
    with one_blas_thread:
        for _ in range(POWER_ITERATIONS):
            scores = sample.times(basis)
            scores = np.linalg.qr(scores - scores.mean(axis=0))[0]
            basis = sample.transposed_times(scores - scores.mean(axis=0))
        variances, rotation = np.linalg.eigh(basis.T.astype(np.float64) @ basis)
        kept = np.flatnonzero(variances > 1e-6 * max(variances[-1], 1.0))[::-1][:DIRECTIONS]
        weights[:-1, : len(kept)] = basis @ (rotation[:, kept] / np.sqrt(variances[kept]))
    # The sign of an eigenvector is arbitrary.
    weights *= np.sign(weights[np.abs(weights).argmax(axis=0), range(DIRECTIONS)])
    scores = sample.times(weights[:-1])
    weights[-1] = -scores.mean(axis=0)
    return np.asarray(weights / (np.sqrt(scores.var(axis=0).sum()) or 1.0), np.float32)


def cross_fitted_ridge(
    bags: Bags, targets: Floats, weights: Floats, fold_of: Indices
) -> tuple[Singles, Floats]:
    """The mean of the folds' ridges, and each row's answer by the one that did not see it.

    The answers are departures from the mean, in units of the targets' spread. All folds and outputs
    take their conjugate gradient steps together, and the penalty falls for as long as that helps.
    """
    count, outputs = targets.shape
    folds, fold_of = np.unique(fold_of, return_inverse=True)
    if len(folds) < 2:
        return np.zeros((bags.terms.shape[1] + 1, outputs), np.float32), np.zeros_like(targets)
    seen = np.repeat(
        weights[:, None] * (fold_of[:, None] != np.arange(len(folds))), outputs, axis=1
    )
    seen, totals = seen.astype(np.float32), seen.sum(axis=0) + 1e-30

    def mean(values: Singles) -> Singles:
        return np.asarray(np.einsum("ij,ij->j", seen, values) / totals, np.float32)

    def centred(values: Singles) -> Singles:
        return np.asarray(np.subtract(values, mean(values)))

    def pulled_back(values: Singles) -> Singles:
        return bags.transposed_times(np.multiply(seen, centred(values)))

    def held_out(values: Singles) -> Singles:
        return centred(values).reshape(count, -1, outputs)[np.arange(count), fold_of]

    spread = np.sqrt(targets.var(axis=0).sum()) or 1.0
    wanted = np.tile((targets - targets.mean(axis=0)) / spread, len(folds)).astype(np.float32)
    truth, gradient = held_out(wanted), pulled_back(wanted)
    solution, answers = np.zeros_like(gradient), np.zeros_like(wanted)
    best = np.inf, solution, answers
    for penalty in PENALTIES:
        residual = gradient - penalty * solution
        direction, size = residual.copy(), _dots(residual, residual)
        for _ in range(STEPS_PER_PENALTY):
            change = bags.times(direction)
            curved = np.add(pulled_back(change), np.float32(penalty) * direction)
            step = size / (_dots(direction, curved) + 1e-30)
            solution, answers = np.add(solution, step * direction), np.add(answers, step * change)
            residual -= step * curved
            size, last_size = _dots(residual, residual), size
            direction *= size / (last_size + 1e-30)
            direction += residual
        gradient = residual + penalty * solution
        error = np.average(np.square(held_out(answers) - truth).sum(axis=1), weights=weights)
        if error >= best[0]:
            break
        best = error, solution, answers
    _, solution, answers = best
    by_fold = np.vstack([solution, -mean(answers)]).reshape(-1, len(folds), outputs)
    return by_fold.mean(axis=1), held_out(answers).astype(np.float64)


def _dots(a: Singles, b: Singles) -> Singles:
    """Of each column."""
    return np.asarray(np.einsum("ij,ij->j", a, b))
