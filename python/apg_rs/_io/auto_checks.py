"""Checks on what a file holds of an `AutoKernelClassifier` or regressor, as in `consistency`."""

import math
from dataclasses import astuple
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from apg_rs._auto.copies import Lookup
from apg_rs._auto.ensemble import Ensemble, Logarithm, Member
from apg_rs._auto.intervals import Intervals
from apg_rs._auto.probabilities import Sharpening
from apg_rs._auto.step_functions import StepFunctions
from apg_rs._base.inputs import MAX_CLASSES
from apg_rs._base.kernels import Exponential, Rbf
from apg_rs._base.local_ridge_model import LocalRidgeModel, RidgeLeaves
from apg_rs._base.resources import job
from apg_rs._io.consistency import (
    are_columns,
    check_fields,
    check_map,
    check_tree,
    is_array,
    is_finite,
    require,
)
from apg_rs._tables import TableEncoder
from apg_rs._tables.targets import ValueTarget


def check_local_ridge(model: LocalRidgeModel) -> None:
    leaves = model.leaves
    require(isinstance(model.kernel, Exponential | Rbf), "a local ridge has no kernel")
    require(
        isinstance(leaves, RidgeLeaves)
        and is_finite(model.vectors, 2)
        and all(is_array(each, 1, "u") for each in leaves[:4])
        and all(is_finite(each, 1) for each in leaves[4:]),
        "the granules are not arrays of finite numbers",
    )
    require(
        type(model.outputs) is int and 0 < model.outputs <= MAX_CLASSES,
        "the number of outputs is out of range",
    )
    check_map(model.linear_map, model.vectors.shape[1])
    check_tree(model.tree)
    model.packed(job(None))


def check_link(link: Logarithm | Sharpening) -> None:
    check_fields(link)
    require(all(map(math.isfinite, astuple(link))), "a link's parameters are not finite")


def check_lookup(lookup: Lookup) -> None:
    require(
        is_array(lookup.keys, 1, "u")
        and is_finite(lookup.targets, 1)
        and 0 < len(lookup.keys) == len(lookup.targets),
        "there is not one target for each known row",
    )


def check_steps(steps: StepFunctions) -> None:
    require(
        is_array(steps.columns, 1, "i")
        and 0 < len(steps.columns) == len(steps.edges) == len(steps.heights)
        and all(is_finite(each, 1) for each in (*steps.edges, *steps.heights))
        and all(len(a) + 1 == len(b) for a, b in zip(steps.edges, steps.heights, strict=True)),
        "the step functions do not have a height for each interval",
    )


def check_estimator(estimator: Any) -> None:
    encoder, sample = estimator._encoder, estimator._sample
    require(
        isinstance(encoder, TableEncoder)
        and encoder.n_features_in_ == estimator.n_features_in_
        and is_finite(sample, 2)
        and sample.dtype == np.float32
        and len(sample) > 0
        and sample.shape[1] == encoder._columns.width
        and is_finite(estimator._sample_weights, 1)
        and len(estimator._sample_weights) == len(sample),
        "the encoder does not fit the estimator",
    )
    estimator._explainer()
    if is_classifier(estimator):
        count, factors = len(estimator.classes_), estimator._factors
        require(
            isinstance(estimator._sharpening, Sharpening)
            and is_finite(factors, 1)
            and estimator.classes_.shape == factors.shape
            and count > 1,
            "the probabilities' parameters do not fit the classes",
        )
        _check_ensemble(estimator._ensemble, sample.shape[1], count if count > 2 else 1)
        return
    intervals = estimator._intervals
    require(
        isinstance(estimator._target, ValueTarget)
        and isinstance(intervals, Intervals)
        and is_finite(intervals.scores, 1)
        and intervals.grain > 0
        and are_columns(intervals.columns, sample.shape[1]),
        "the intervals do not fit the columns",
    )
    _check_ensemble(estimator._ensemble, sample.shape[1], 1)
    _check_ensemble(intervals.noise, len(intervals.columns) + 1, 1)


def _check_ensemble(ensemble: Ensemble, width: int, outputs: int) -> None:
    require(
        isinstance(ensemble, Ensemble)
        and is_finite(ensemble.means, 1)
        and len(ensemble.means) == outputs,
        "the blend does not have the estimator's outputs",
    )
    if far := ensemble.extrapolation:
        require(
            all(is_array(each, 2, "f") and each.shape == (2, width) for each in astuple(far)[:2])
            and is_finite(far.slopes, 2)
            and far.limits.shape == (2,),
            "the columns' ranges do not fit the blend",
        )
    for fold in ensemble.folds:
        own = width
        if fold.steps:
            require(are_columns(fold.steps.columns, width), "the steps do not fit the columns")
            own += len(fold.steps.columns) + 1
        require(
            all(_fits(member, own, outputs) for member in fold.members),
            "a member of the blend does not fit the others",
        )


def _fits(member: Member, width: int, outputs: int) -> bool:
    counts = {member.model.n_outputs, len(getattr(member.link, "slopes", range(outputs)))}
    return counts == {outputs} and bool(member.model.vectors.shape[1] == width)
