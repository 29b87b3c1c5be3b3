"""Calibrating a classifier on rows that it was trained without."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from apg_rs._base.slices import CHUNK_VALUES, row_slices
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._core import Job, cross_validate_svm
from apg_rs._numerics.calibration import Calibration, class_pair_values
from apg_rs._numerics.copies import splitter_for
from apg_rs._numerics.model import FittedModel, pair_sign
from apg_rs._numerics.smo import Problem, Solution, SolverLimits
from apg_rs._numerics.splitter import NO_FOLD
from apg_rs._numerics.training_set import TrainingSet

FOLDS = 5
#: A sigmoid needs decision values to two digits, not three.
_HELD_OUT_TOL = 0.02
#: Of each class. They are enough to settle a sigmoid's two parameters.
_HELD_OUT_VECTORS = 400
#: Values beyond the margin say little, so only a sample is kept: in all, and for each side.
_SAFE_VALUES = 8000
_MIN_SAFE_VALUES_PER_SIDE = 100


def calibrate_svm(
    problem: Problem,
    solution: Solution,
    weights: Floats,
    rng: np.random.Generator,
    job: Job,
    vectors: int = _HELD_OUT_VECTORS,
) -> tuple[Calibration, Status]:
    """Cross-validate `problem` from its `solution`, and fit sigmoids.

    A pair of classes goes through as many of the folds as hold out `vectors` support vectors of
    each. `weights` says how many rows each row stands for. Also returns the status of `solution`
    or, if that converged, of a fold that ran out of steps or time.
    """
    codes, n_classes = problem.task.labels, problem.task.classes
    assert codes is not None
    splitter = splitter_for(TrainingSet(problem.X, problem.task, problem.bounds), job)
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
    held_out = HeldOutValues(pair_sign(n_classes) * values[rows], codes[rows], weights[rows])
    calibration = held_out.calibration(solution.model, _thin(values[rows], codes[rows], rng))
    return calibration, solution.status.with_fold(Status[status])


def _thin(values: Floats, codes: Indices, rng: np.random.Generator) -> Floats:
    """How many each of `values` stands for, if those beyond their margin are only sampled."""
    opponents = values.shape[1]
    is_safe = np.where(np.arange(opponents) >= codes[:, None], values, -values) > 1
    sides = (codes[:, None] * opponents + np.arange(opponents))[is_safe]
    wanted = max(_SAFE_VALUES / (opponents * (opponents + 1)), _MIN_SAFE_VALUES_PER_SIDE)
    counts = np.ones(values.shape)
    counts[is_safe] = np.maximum(np.bincount(sides) / wanted, 1.0)[sides]
    return np.where((rng.random(values.shape) * counts < 1) & ~np.isnan(values), counts, 0.0)


class HeldOutValues(NamedTuple):
    """Rows' outputs from a classifier that was trained without them. Every SVM calibrates on these.

    Of one-against-one outputs, a row has only those of the pairs that its class is in.
    """

    values: Floats
    codes: Indices
    weights: Floats

    @classmethod
    def of(cls, model: FittedModel, X: Rows, codes: Indices, weights: Floats, job: Job) -> Self:
        """To float32's precision."""
        if not (count := model.paired_classes):
            return cls(model.evaluate(X, job, signs_only=True), codes, weights)
        values = [
            class_pair_values(model.evaluate(X[rows], job, signs_only=True), codes[rows], count)
            for rows in row_slices(len(codes), CHUNK_VALUES // model.n_outputs)
        ]
        return cls(np.vstack(values), codes, weights)

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def calibration(self, model: FittedModel, counts: Floats | int = 1) -> Calibration:
        """For a `model` with the same outputs. Each value stands for its number in `counts`."""
        if model.paired_classes or model.n_outputs == 1:
            return Calibration.fit(*self, model.paired_classes or 2, counts)
        return Calibration.fit_softmax(*self)


def loosened(limits: SolverLimits) -> SolverLimits:
    """For a model that only scores held-out rows."""
    return limits._replace(tol=max(limits.tol, _HELD_OUT_TOL))
