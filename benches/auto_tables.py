"""`AutoKernelClassifier` and `AutoKernelRegressor`, beside boosted trees."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import apg_rs
import numpy as np
import pandas as pd
from boosting import LONG, TABLES, fit_trees, for_trees, raw_table
from measure import Rows, Tables, best_time, geometric_mean, in_own_process, table
from sklearn.metrics import root_mean_squared_error
from workloads import DATA, Split

SEEDS = range(3)
SHIFTED = ("demand", "air_quality", "hotel", "chicago", "parkinsons", "wages", "mice")


class Result(NamedTuple):
    #: The percent of wrong labels, or the RMSE.
    error: float
    seconds: float
    #: The percent of values inside the 90% intervals.
    coverage: float


def judged(fit: Callable[[], Any], data: Split, is_regression: bool) -> Result:
    with warnings.catch_warnings(action="ignore"):
        seconds, model = best_time(fit, 1)
        answers = model.predict(data.X_test).ravel()
        if not is_regression:
            return Result(100 * float(np.mean(answers != data.y_test)), seconds, np.nan)
        inside = np.nan
        if hasattr(model, "predict_interval"):
            lower, upper = model.predict_interval(data.X_test).T
            inside = 100 * np.mean((lower <= data.y_test) & (data.y_test <= upper))
    return Result(root_mean_squared_error(data.y_test, answers), seconds, float(inside))


def fit_auto(data: Split, is_regression: bool, seed: int = 0, **options: Any) -> Any:
    make = apg_rs.AutoKernelRegressor if is_regression else apg_rs.AutoKernelClassifier
    # The test rows are drawn at random, and are no later than the others.
    return make(time=None, random_state=seed, **options).fit(data.X, data.y)


def auto(data: Split, is_regression: bool, seed: int, **options: Any) -> Result:
    return judged(partial(fit_auto, data, is_regression, seed, **options), data, is_regression)


def trees(peer: str, data: Split, is_regression: bool) -> Result:
    data = for_trees(data)
    return judged(partial(fit_trees, peer, data, is_regression), data, is_regression)


def against_trees() -> Tables:
    def rows() -> Rows:
        ratios = []
        for name, is_regression in TABLES.items():
            data = raw_table(name), is_regression
            runs = np.array([auto(*data, seed=0), *(trees(peer, *data) for peer in peers)])
            errors, seconds, _ = runs.T
            ratios.append([*errors[0] / errors, *seconds[0] / seconds])
            yield [name, *map("{:#.4g}".format, errors), *map("{:.1f}".format, seconds)]
        yield ["**ours over theirs**", *map(geometric_mean, np.transpose(ratios))]

    peers = "LightGBM", LONG
    yield table(
        "Twelve larger tables",
        "table | our error | LightGBM's | the long one's | our seconds | LightGBM's seconds"
        " | the long one's seconds",
        rows(),
    )


def shifted(name: str) -> Split:
    """Tested on the rows after the 0.85 quantile of `time`, or on a quarter of the groups."""
    frame = pd.read_parquet(DATA / "shift" / f"{name}.parquet")
    if "time" in frame:
        is_test = frame["time"] > frame["time"].quantile(0.85)
    else:
        codes, groups = pd.factorize(frame["group"], sort=True)
        is_test = np.random.default_rng(0).permutation(len(groups))[codes] % 4 == 0
    X, y = frame.drop(columns="target"), frame["target"].to_numpy()
    return Split(X[~is_test], y[~is_test], X[is_test], y[is_test])


def _with_calendar(data: Split) -> Split:
    """For trees: no group, and the time as a number, an hour, a weekday and a day of the year."""

    def converted(X: pd.DataFrame) -> pd.DataFrame:
        if "time" not in X:
            return X.drop(columns="group")
        dates, seconds = X["time"].dt, X["time"].astype("int64")
        return X.assign(
            time=seconds, hour=dates.hour, weekday=dates.day_of_week, day=dates.day_of_year
        )

    return data._replace(X=converted(data.X), X_test=converted(data.X_test))


def true_scores() -> Tables:
    def figures(data: Split, is_regression: bool, seed: int) -> list[float]:
        make = apg_rs.AutoKernelRegressor if is_regression else apg_rs.AutoKernelClassifier
        model = make(split_by="group" if "group" in data.X else None, random_state=seed)
        error, seconds, inside = judged(partial(model.fit, data.X, data.y), data, is_regression)
        reported = model.report_.get("rmse") or 100 * (1 - model.report_["accuracy"])
        plain = best_time(partial(fit_auto, data, is_regression, seed, split_by=None), 1)[0]
        return [error, reported, inside if is_regression else np.nan, seconds / plain]

    def rows() -> Rows:
        found = []
        for name in SHIFTED:
            is_regression = (data := shifted(name)).y.dtype.kind == "f"
            runs = [figures(data, is_regression, seed) for seed in SEEDS]
            error, reported, inside, time = np.mean(runs, axis=0)
            theirs = (trees(peer, _with_calendar(data), is_regression) for peer in peers)
            found.append([*(error / each.error for each in theirs), reported / error, time])
            split, covered = "groups" if "group" in data.X else "time", f"{inside:.0f}"
            ratios = map("{:.2f}".format, found[-1])
            yield [name, split, f"{error:#.3g}", *ratios, covered * is_regression]
        means = (f"{geometric_mean(each):.2f}" for each in np.transpose(found))
        yield ["**geometric mean**", "", "", *means, ""]

    peers = "LightGBM", "CatBoost"
    yield table(
        "The latest rows, and new groups",
        "table | split | our error | over LightGBM's | over CatBoost's | reported over true"
        " | time over a plain fit's | % in the 90% intervals",
        rows(),
    )


def auto_budgets() -> Tables:
    def row(name: str) -> list[Any]:
        data = raw_table(name), TABLES[name]
        found = (auto(*data, 0, max_time=seconds) for seconds in budgets)
        return [name, *(f"{each.error:#.4g} in {each.seconds:.2f} s" for each in found)]

    budgets, names = (0.25, 0.5, 1, 2, 4, 8), ("letter", "protein", "flights", "covtype")
    yield table(
        "Test error under `max_time`", " | ".join(map(str, ["table", *budgets])), map(row, names)
    )


def _costs(name: str) -> list[Any]:
    data = raw_table(name)
    model = fit_auto(data, TABLES[name])
    with TemporaryDirectory() as folder:
        apg_rs.save(model, path := Path(folder, "model.apg"))
        size = path.stat().st_size / 2**20
    works = [(model.predict, len(data.y_test)), (model.predict, 1), (model.explain, 200)]
    times = [best_time(partial(work, data.X_test[:rows]))[0] / rows for work, rows in works]
    boosted = fit_trees("LightGBM", data := for_trees(data), TABLES[name])
    theirs = best_time(partial(boosted.predict, data.X_test))[0] / len(data.y_test)
    return [1e6 * times[0], 1e6 * theirs, 1e3 * times[1], 1e3 * times[2], size]


def _fit_and_predict(name: str) -> None:
    data = raw_table(name)
    fit_auto(data, TABLES[name]).predict(data.X_test)


def auto_costs() -> Tables:
    names = ("adult", "protein", "flights")
    yield table(
        "Predicting and explaining",
        "table | µs a row | LightGBM's | ms for one row | ms to explain a row | file, MB"
        " | peak MB of fit and predict",
        ([name, *_costs(name), in_own_process(_fit_and_predict, name)[1]] for name in names),
    )
