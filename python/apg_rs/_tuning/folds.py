"""The folds of a search, also where a class has too few rows to be in all of them."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from apg_rs._base.inputs import encode_labels, weigh_classes
from apg_rs._base.resources import new_job
from apg_rs._base.types import Data, Floats, Indices, Labels, Mask, Rows
from apg_rs._numerics.copies import EqualRows
from apg_rs._numerics.splitter import Split, Splitter


def split(
    cv: Any,
    estimator: Any,
    X: Data,
    rows: Rows,
    y: Labels,
    weights: Floats | None,
    groups: ArrayLike | None,
) -> list[Split]:
    """The folds that can be trained on. Those that score the most classes come first.

    `rows` are those of `X` as the estimator gets them.
    """
    classes, codes = encode_labels(y) if is_classifier(estimator) else (None, None)
    numbers, ones = np.arange(len(y)), np.ones(len(y))
    targets = y.reshape(len(y), -1)[:, 0].astype(np.float64) if codes is None else codes
    splitter = Splitter(0 * numbers, EqualRows.find(rows, targets, ones, new_job(None)).units())
    folds = splitter.as_in_scikit_learn(cv, X, y, groups, by_class=codes is not None)
    if not folds or not all(len(train) and len(test) for train, test in folds):
        raise ValueError("cv must give at least one fold, with rows to train on and to score.")
    if classes is None or codes is None:
        return folds

    weights = ones if weights is None else weights
    totals = np.bincount(codes, weights).astype(np.float64)
    class_weight = estimator.get_params().get("class_weight")
    factors = weigh_classes(class_weight, classes, np.bincount(codes), totals)

    def present(rows: Indices) -> Mask:
        return factors * np.bincount(codes[rows], weights[rows], len(classes)) > 0

    trained = np.array([present(train) for train, _ in folds])
    usable = [fold for fold, has_class in zip(folds, trained, strict=True) if has_class.sum() > 1]
    if not usable:
        raise ValueError("No fold of cv has rows of two classes to train on.")
    if lacking := classes[present(numbers) & ~trained.all(axis=0)][:10].tolist():
        message = f"Some folds have no row of the classes {lacking} to train on."
        if left_out := len(folds) - len(usable):
            message += f" Those with only one class, {left_out} of {len(folds)}, are left out."
        warnings.warn(message, stacklevel=3)
    return sorted(usable, key=lambda fold: -present(fold[1]).sum())
