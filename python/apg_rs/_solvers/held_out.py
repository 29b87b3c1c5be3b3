"""Calibrating an exact classifier on rows that it was trained without."""

from dataclasses import replace

import numpy as np

from apg_rs._base.calibration import Calibration, own_pairs
from apg_rs._base.outputs import Model
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._core import Job
from apg_rs._solvers.smo import Limits, Problem, Solution

FOLDS = 5
#: A sigmoid needs decision values to two digits, not three.
_HELD_OUT_TOL = 0.02
#: The most decision values that are held at once.
_CHUNK_VALUES = 1 << 22


def calibrate(
    problem: Problem,
    solution: Solution,
    weights: Floats,
    rng: np.random.Generator,
    jobs: list[Job],
) -> tuple[Calibration, Status]:
    """Cross-validate `problem` on one fold of five for each job, and fit sigmoids.

    Each fold starts from `solution`. `weights` says how many rows each row stands for. Also
    returns the status of `solution` or, if that converged, of a fold that ran out of steps or time.
    """
    codes, n_classes = problem.task.labels, problem.task.classes
    assert codes is not None
    fold_of = assign_folds(codes, problem.bounds > 0, rng)
    rows, values, status = [], [], solution.status
    for fold, job in enumerate(jobs):
        held_out = np.flatnonzero(fold_of == fold)
        bounds = np.where(fold_of == fold, 0.0, problem.bounds)
        rest = replace(problem, bounds=bounds, limits=loosened(problem.limits))
        model, _, _, own = _solve_feasibly(rest, job, solution) if len(held_out) else solution
        status = status.with_fold(own)
        rows.append(held_out)
        X, untimed = problem.X[held_out], job.without_deadline()
        values.append(own_decisions(model, X, codes[held_out], n_classes, untimed))
    seen = np.concatenate(rows)
    fitted = Calibration.fit(np.vstack(values), codes[seen], weights[seen], n_classes)
    return fitted, status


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


def assign_folds(
    codes: Indices, weighted: np.ndarray, rng: np.random.Generator, count: int = FOLDS
) -> Indices:
    """Deal each class's rows out to the folds. A class's only row is in none."""
    order = rng.permutation(np.flatnonzero(weighted))
    order = order[np.argsort(codes[order], kind="stable")]
    fold_of = np.full(len(codes), -1)
    fold_of[order] = np.arange(len(order)) % count
    fold_of[np.bincount(codes, weighted)[codes] < 2] = -1
    return fold_of


def _solve_feasibly(problem: Problem, job: Job, start: Solution) -> Solution:
    """Solve a fold. Leaving rows out can make a class too small for ν, which is then lowered."""
    task = problem.task
    if task.nu is not None and task.labels is not None:
        totals = np.bincount(task.labels, problem.bounds)
        least, most = totals[totals > 0].min(), totals.max()
        problem = replace(problem, task=task._replace(nu=min(task.nu, 2 * least / (least + most))))
    return problem.solve(job, start.multipliers)
