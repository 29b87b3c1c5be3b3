"""Calibrating a classifier on rows that it was trained without."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from apg_rs._base.calibration import Calibration, own_pairs
from apg_rs._base.outputs import Model
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._core import Job, cross_validate_svm
from apg_rs._solvers.copies import splitter_for
from apg_rs._solvers.rows import InMemory
from apg_rs._solvers.smo import Limits, Problem, Solution
from apg_rs._solvers.splitter import NO_FOLD

FOLDS = 5
#: A sigmoid needs decision values to two digits, not three.
_HELD_OUT_TOL = 0.02
#: So many support vectors of each class settle its two parameters.
_HELD_OUT_VECTORS = 400
#: Values beyond the margin say little, and so many are kept: in all, and for each side of a pair.
_SAFE_VALUES, _LEAST_SAFE_VALUES = 8000, 100
#: The most decision values that are held at once.
_CHUNK_VALUES = 1 << 22


def calibrate(
    problem: Problem,
    solution: Solution,
    weights: Floats,
    rng: np.random.Generator,
    job: Job,
    vectors: int = _HELD_OUT_VECTORS,
) -> tuple[Calibration, Status]:
    """Cross-validate `problem` from its `solution`, and fit sigmoids.

    A pair of classes goes through as many of the folds as hold out so many support `vectors` of
    each. `weights` says how many rows each row stands for. Also returns the status of `solution`
    or, if that converged, of a fold that ran out of steps or time.
    """
    codes, n_classes = problem.task.labels, problem.task.classes
    assert codes is not None
    splitter = splitter_for(InMemory(problem.X, problem.task, problem.bounds), job)
    if splitter is None:
        seen = HeldOutValues.of(solution.model, problem.X, codes, weights, job.without_deadline())
        return seen.calibration(solution.model), solution.status
    fold_of = splitter.folds(FOLDS, rng, among=problem.bounds > 0)
    values, status = cross_validate_svm(
        job,
        problem.for_core(),
        solution.multipliers.for_core(),
        (np.where(fold_of == NO_FOLD, FOLDS, fold_of).astype(np.uint32), FOLDS, vectors),
        **loosened(problem.limits).for_core(),
    )
    rows = np.flatnonzero(~np.isnan(values).all(axis=1))
    values, codes, weights = values[rows], codes[rows], weights[rows]
    counts = _thin(values, codes, rng)
    # With two classes, scikit-learn makes the second the positive one.
    fitted = Calibration.fit(
        -values if n_classes == 2 else values, codes, weights, n_classes, counts
    )
    return fitted, solution.status.with_fold(Status[status])


def _thin(values: Floats, codes: Indices, rng: np.random.Generator) -> Floats:
    """How many each of `values` stands for, if those beyond their margin are only sampled."""
    opponents = values.shape[1]
    is_safe = np.where(np.arange(opponents) >= codes[:, None], values, -values) > 1
    sides = (codes[:, None] * opponents + np.arange(opponents))[is_safe]
    wanted = max(_SAFE_VALUES / (opponents * (opponents + 1)), _LEAST_SAFE_VALUES)
    counts = np.ones(values.shape)
    counts[is_safe] = np.maximum(np.bincount(sides) / wanted, 1.0)[sides]
    return np.where((rng.random(values.shape) * counts < 1) & ~np.isnan(values), counts, 0.0)


class HeldOutValues(NamedTuple):
    """Rows' outputs from a classifier that was trained without them: of pairs, their own."""

    values: Floats
    codes: Indices
    weights: Floats

    @classmethod
    def of(cls, model: Model, X: Rows, codes: Indices, weights: Floats, job: Job) -> Self:
        if model.paired_classes:
            return cls(own_decisions(model, X, codes, model.paired_classes, job), codes, weights)
        return cls(model.evaluate(X, job, signs_only=True), codes, weights)

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def calibration(self, model: Model) -> Calibration:
        """For a `model` with the same outputs."""
        if model.paired_classes or model.n_outputs == 1:
            return Calibration.fit(*self, model.paired_classes or 2)
        return Calibration.fit_softmax(*self)


def own_decisions(model: Model, X: Rows, codes: Indices, n_classes: int, job: Job) -> Floats:
    """Each row's outputs for the pairs that its class is in, to float32's precision."""
    step = max(1, _CHUNK_VALUES // model.n_outputs)
    chunks = (slice(start, start + step) for start in range(0, max(len(codes), 1), step))
    return np.vstack(
        [
            own_pairs(model.evaluate(X[chunk], job, signs_only=True), codes[chunk], n_classes)
            for chunk in chunks
        ]
    )


def loosened(limits: Limits) -> Limits:
    """For a model that only scores held-out rows."""
    return limits._replace(tol=max(limits.tol, _HELD_OUT_TOL))
