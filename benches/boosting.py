"""The twelve raw tables, and the boosted trees that are run on them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, StratifiedKFold
from workloads import DATA, WORKLOADS, Split

#: For each table, whether its target is a quantity.
TABLES = dict.fromkeys(
    ("adult", "flights", "covtype", "ijcnn1", "cod_rna", "letter", "electricity"), False
) | dict.fromkeys(("diamonds", "pol", "elevators", "kin40k", "protein"), True)
LONG, BAGGED = "LightGBM, long", "LightGBM, bagged"


def raw_table(name: str, seed: int = 0) -> Split:
    """Unscaled, and as a data frame if it is stored as one. The `seed` splits such a one."""
    if name in WORKLOADS:
        data = replace(WORKLOADS[name], scaling="none").load()
        return data if TABLES[name] else _numbered(data)
    frame = pd.read_parquet(DATA / "tables" / f"{name}.parquet")
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy()
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) * 4 // 5])
    data = Split(X.iloc[train], y[train], X.iloc[test], y[test])
    return _numbered(data) if y.dtype == object else data


def _numbered(data: Split) -> Split:
    classes, codes = np.unique(data.y, return_inverse=True)
    return data._replace(y=codes, y_test=np.searchsorted(classes, data.y_test))


def for_trees(data: Split) -> Split:
    """Categories as categories, and a date as the day of the year and the weekday."""
    if not isinstance(data.X, pd.DataFrame):
        return data
    frame = pd.concat([data.X, data.X_test])
    if "date" in frame:
        dates = pd.to_datetime(frame.pop("date")).dt
        frame = frame.assign(day=dates.dayofyear, weekday=dates.weekday)
    frame.columns = [f"x{i}" for i in range(frame.shape[1])]
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = frame[name].astype("string").fillna("missing").astype(str).astype("category")
    return data._replace(X=frame[: len(data.y)], X_test=frame[len(data.y) :])


def fit_trees(peer: str, data: Split, is_regression: bool) -> Any:
    """The long LightGBM stops after 50 rounds without gain on a tenth of the rows."""
    import catboost
    import lightgbm

    if peer == "CatBoost":
        make = catboost.CatBoostRegressor if is_regression else catboost.CatBoostClassifier
        names = list(data.X.select_dtypes("category")) if hasattr(data.X, "columns") else None
        return make(cat_features=names, verbose=False, allow_writing_files=False).fit(*data[:2])
    make = lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier
    if peer == "LightGBM":
        return make(verbose=-1).fit(data.X, data.y)
    if peer == BAGGED:
        return _bagged(make, data, is_regression)
    is_held = np.random.default_rng(0).permutation(len(data.y)) < len(data.y) // 10
    return make(n_estimators=2000, num_leaves=127, learning_rate=0.05, verbose=-1).fit(
        data.X[~is_held],
        data.y[~is_held],
        eval_X=data.X[is_held],
        eval_y=data.y[is_held],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )


class _Mean(NamedTuple):
    models: list[Any]

    def predict(self, X: Any) -> Any:
        return np.mean([model.predict(X) for model in self.models], axis=0)

    def predict_proba(self, X: Any) -> Any:
        return np.mean([model.predict_proba(X) for model in self.models], axis=0)


def _bagged(make: Any, data: Split, is_regression: bool) -> _Mean:
    """Five models, each stopped after 50 rounds without gain on its own fifth of the rows."""
    import lightgbm

    sampling = {"colsample_bytree": 0.6, "subsample": 0.8, "subsample_freq": 1}
    folds = (KFold if is_regression else StratifiedKFold)(5, shuffle=True, random_state=0)
    return _Mean(
        [
            make(n_estimators=2000, learning_rate=0.05, verbose=-1, **sampling).fit(
                data.X.iloc[train],
                data.y[train],
                eval_X=data.X.iloc[held],
                eval_y=data.y[held],
                callbacks=[lightgbm.early_stopping(50, verbose=False)],
            )
            for train, held in folds.split(data.X, data.y)
        ]
    )
