"""The auto models on tables that other people chose, and on free text.

Nearly all tables, and the errors, are TabArena's: Erickson and others, NeurIPS 2025.
"""

import math
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import apg_rs
import numpy as np
import pandas as pd
import results
from apg_rs._auto import search
from apg_rs._auto.options import Options
from apg_rs._auto.trials import Trials
from apg_rs._gaussian_process.options import Options as ProcessOptions
from boosting import BAGGED, fit_trees, for_trees
from measure import Rows, Tables, best_time, geometric_mean, table
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from workloads import DATA, Split

PEERS = ("CatBoost", BAGGED, "LightGBM")
#: With fewer rows, all three folds are tested, and otherwise the first.
FEW_ROWS = 2500
SEEDS = range(3)
MANY_ROWS = 50_000
MANY_CELLS = 5_000_000
MEAN = "**geometric mean**"


class PublicTable(NamedTuple):
    is_regression: bool
    folds: list[Split]

    @classmethod
    def read(cls, folder: str, name: str, is_regression: bool) -> "PublicTable":
        X = pd.read_parquet(DATA / folder / f"{name}.parquet")
        y = X.pop("target")
        y = y.to_numpy(float) if is_regression else pd.factorize(y, sort=True)[0]
        splitter = (KFold if is_regression else StratifiedKFold)(3, shuffle=True, random_state=0)
        pairs = list(splitter.split(X, y))[: 3 if len(y) < FEW_ROWS else 1]
        return cls(is_regression, [Split(X.iloc[a], y[a], X.iloc[b], y[b]) for a, b in pairs])

    def error(self, model: Any, fold: Split) -> float:
        """The RMSE, or 1 − ROC AUC for two classes, or the log loss for more."""
        if self.is_regression:
            return float(root_mean_squared_error(fold.y_test, model.predict(fold.X_test)))
        proba = model.predict_proba(fold.X_test)
        if proba.shape[1] == 2:
            return float(1 - roc_auc_score(fold.y_test, proba[:, 1]))
        return float(log_loss(fold.y_test, proba, labels=range(proba.shape[1])))

    def judged(self, fit: Callable[[Split], Any]) -> list[float]:
        """The mean error, and the mean seconds to fit."""
        found = []
        with warnings.catch_warnings(action="ignore"):
            for fold in self.folds:
                seconds, model = best_time(partial(fit, fold), 1)
                found.append([self.error(model, fold), seconds])
        return np.mean(found, axis=0).tolist()

    def fit_auto(self, fold: Split, seed: int = 0, **options: Any) -> Any:
        make = apg_rs.AutoKernelRegressor if self.is_regression else apg_rs.AutoKernelClassifier
        return make(random_state=seed, **options).fit(fold.X, fold.y)


def arena() -> dict[str, PublicTable]:
    index = pd.read_csv(DATA / "arena" / "index.csv")
    pairs = zip(index["name"], index["task"] == "regression", strict=True)
    return {name: PublicTable.read("arena", name, is_regression) for name, is_regression in pairs}


def public_peers() -> Tables:
    """These take long and do not change with our code, so `public_tables` reads them back."""

    def row(name: str, data: PublicTable) -> list[Any]:
        data = data._replace(folds=list(map(for_trees, data.folds)))
        fits = (partial(fit_trees, peer, is_regression=data.is_regression) for peer in PEERS)
        errors, seconds = zip(*map(data.judged, fits), strict=True)
        return [name, *errors, *seconds]

    headings = ["table", *PEERS, *(f"{peer}, seconds" for peer in PEERS)]
    yield table("The peers", " | ".join(headings), map(row, *zip(*arena().items(), strict=True)))


def _stored_peers() -> dict[str, list[float]]:
    """For each table, the errors of `PEERS` and then their seconds."""
    return {name: figures for name, *figures in results.read()["public_peers"].tables[0].rows}


def small_models() -> Tables:
    """The rows to predict are the test rows, repeated up to `MANY_ROWS`."""

    def measures(data: PublicTable, **options: Any) -> list[float]:
        models = []

        def fit(fold: Split, seed: int) -> Any:
            models.append(data.fit_auto(fold, seed, **options))
            return models[-1]

        error, seconds = np.mean([data.judged(partial(fit, seed=seed)) for seed in (0, 1)], axis=0)
        model, rows = models[0], data.folds[0].X_test
        many = rows.iloc[np.arange(min(MANY_ROWS, MANY_CELLS // rows.shape[1])) % len(rows)]
        with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            apg_rs.save(model, path := Path(folder, "model.apg"))
            return [
                error,
                seconds,
                best_time(partial(model.predict, many), 2)[0],
                path.stat().st_size,
            ]

    def rows() -> Rows:
        found = []
        for name, data in arena().items():
            full, small = np.array(measures(data)), np.array(measures(data, max_granules=256))
            error, seconds, predicting, _ = small / full
            found.append([error, seconds, 1 / predicting, small[3] / 1e3, full[3] / 1e3])
            yield [name, f"{error:.3f}", *found[-1][1:]]
        error, *others = map(geometric_mean, np.transpose(found))
        yield [MEAN, f"{error:.3f}", *others]

    headings = "table | error | time to fit | speed to predict | its file, kB | the full model's"
    yield table("256 centres, over the full model", headings, rows())


def public_tables() -> Tables:
    def intervals(data: PublicTable, fold: Split, seed: int) -> list[float]:
        lower, upper = data.fit_auto(fold, seed).predict_interval(fold.X_test).T
        inside = np.mean((lower <= fold.y_test) & (fold.y_test <= upper))
        return [100 * inside, np.mean(upper - lower) / fold.y_test.std()]

    def rows() -> Rows:
        found = []
        for name, data in tables.items():
            fits = (partial(data.fit_auto, seed=seed) for seed in SEEDS)
            error, seconds = np.mean(list(map(data.judged, fits)), axis=0)
            *errors, their_seconds = peers[name][: len(PEERS) + 1]
            found.append([*(error / np.array(errors)), seconds / their_seconds])
            yield [
                name,
                f"{error:#.4g}",
                *map("{:.3f}".format, found[-1][:-1]),
                seconds,
                found[-1][-1],
            ]
        *ratios, times = np.transpose(found)
        yield [
            MEAN,
            "",
            *(f"{geometric_mean(each):.3f}" for each in ratios),
            "",
            geometric_mean(times),
        ]
        yield [
            "ours is lower on",
            "",
            *(f"{np.sum(each < 1)} of {len(each)}" for each in ratios),
            "",
            "",
        ]

    tables, peers = arena(), _stored_peers()
    headings = [
        "table",
        "our error",
        *(f"over {peer}" for peer in PEERS),
        "seconds",
        "over CatBoost's",
    ]
    yield table("Public tables", " | ".join(headings), rows())
    with warnings.catch_warnings(action="ignore"):
        yield table(
            "90% intervals",
            "table | percent inside | width, in standard deviations of the target",
            (
                [name, *np.mean([intervals(data, fold, 0) for fold in data.folds], axis=0).tolist()]
                for name, data in tables.items()
                if data.is_regression
            ),
        )


def _without_ridge(left_out: str) -> Any:
    fit = search.try_ridge

    def ridge(trials: Trials, name: str, *arguments: Any, **options: Any) -> Any:
        """The first candidate stands in, and is never better than the best."""
        return (
            trials.candidates[0] if name == left_out else fit(trials, name, *arguments, **options)
        )

    return patch.object(search, "try_ridge", ridge)


def auto_ablation() -> Tables:
    changes = {
        "the Gaussian process, and its warps": patch.object(Options, "MAX_PROCESS_CLASSES", -1),
        **{
            name: _without_ridge(name)
            for name in ("even scales", "logarithm", "warped", "mixing", "RBF")
        },
        "the granules that move": patch.object(Options, "MAX_MOVING_CLASSES", -1),
        "numbers as categories too": patch.object(ProcessOptions, "MIN_ROWS_PER_VALUE", math.inf),
        "the prior on the blend's shares": patch.object(Options, "SHARE_PRECISION", 0.0),
        "target encoding": patch("apg_rs._tables.encode.learning.may_use_targets", lambda _: False),
        "the lookup of copies": patch("apg_rs._auto.preparation.do_rows_recur", lambda _: False),
    }

    def measured() -> np.ndarray:
        return np.array([data.judged(data.fit_auto) for data in tables.values()])

    def row(name: str, change: Any) -> list[Any]:
        with change:
            errors, seconds = (measured() / whole).T
        worst = f"{list(tables)[errors.argmax()]}, {errors.max():.2f}"
        return [name, f"{geometric_mean(errors):.3f}", worst, geometric_mean(seconds)]

    tables = arena()
    whole = measured()
    yield table(
        "Each part left out, over the whole model",
        "without | error | the table that loses most | time",
        (row(*pair) for pair in changes.items()),
    )


def free_text() -> Tables:
    def rival(is_regression: bool, fold: Split) -> Any:
        terms = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
        linear = (
            RidgeCV(np.logspace(-2, 2, 9))
            if is_regression
            else LogisticRegressionCV(
                Cs=[0.3, 1, 3, 10, 30], cv=3, scoring="roc_auc", solver="liblinear"
            )
        )
        columns = make_column_transformer(*((terms, name) for name in fold.X))
        return make_pipeline(columns, linear).fit(fold.X, fold.y)

    def row(name: str, is_regression: bool) -> list[Any]:
        data = PublicTable.read("text", name, is_regression)
        filled = [
            fold._replace(X=fold.X.fillna(""), X_test=fold.X_test.fillna("")) for fold in data.folds
        ]
        ours = data.judged(data.fit_auto)
        theirs = data._replace(folds=filled).judged(partial(rival, is_regression))
        return [name, f"{ours[0]:#.3g}", f"{theirs[0]:#.3g}", ours[1], theirs[1]]

    yield table(
        "Free text",
        "table | our error | the rival's | our seconds | the rival's seconds",
        [row("reviews", False), row("artworks", True)],
    )
