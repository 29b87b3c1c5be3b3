"""`KernelRidge` beside scikit-learn's, and beside the exact SVM."""

import math

import numpy as np
import sklearn.kernel_ridge
from apg_rs import KernelRidge
from measure import (
    Rows,
    Tables,
    best_time,
    exact,
    first_rows,
    in_own_process,
    load,
    run,
    score,
    table,
)
from workloads import WORKLOADS


def ridge() -> Tables:
    def rows() -> Rows:
        for name, size in [("protein", 2000), ("kin40k", 15_000), ("protein", 15_000)]:
            data, options = first_rows(load(name), size), {"gamma": WORKLOADS[name].gamma}
            ours, theirs = (
                run(make(0.1, kernel="rbf", **options), data)
                for make in (KernelRidge, sklearn.kernel_ridge.KernelRidge)
            )
            difference = np.abs(ours.predicted - theirs.predicted).max() / data.y.std()
            times = ours.fit, theirs.fit, theirs.fit / ours.fit
            scores = (score(name, each.score) for each in (ours, theirs))
            yield [name, f"{size:,}", *times, ours.model.n_iter_, *scores, f"{difference:.0e}"]

    yield table(
        "`KernelRidge(alpha=0.1)`, seconds",
        "workload | rows | ours | scikit-learn | ratio | iterations | our score | its score "
        "| largest difference / spread",
        rows(),
    )


def _fit_large(name: str, size: int) -> tuple[float, int, str]:
    """Classes are targets of 0 and 1, one for each."""
    X, y, X_test, y_test = WORKLOADS[name].load()
    X, y, is_regression = (
        X[:size].copy() if size < len(y) else X,
        y[:size],
        WORKLOADS[name].regression,
    )
    classes = np.unique(y)
    model = KernelRidge(0.1, kernel="rbf", gamma=WORKLOADS[name].gamma)
    seconds, _ = best_time(lambda: model.fit(X, y if is_regression else y[:, None] == classes), 1)
    found = model.predict(X_test)
    if is_regression:
        return seconds, model.n_iter_, score(name, math.sqrt(np.mean((found - y_test) ** 2)))
    return seconds, model.n_iter_, score(name, 100 * np.mean(classes[found.argmax(1)] == y_test))


def large_ridge() -> Tables:
    def rows() -> Rows:
        for name, size in [("protein", 41_157), ("covtype", 100_000)]:
            found, peak = in_own_process(_fit_large, name, size)
            reference = exact("ours", name, size)
            yield [name, f"{size:,}", *found, peak, reference.fit, score(name, reference.score)]

    yield table(
        "`KernelRidge` where the matrix would not fit",
        "workload | rows | seconds | iterations | score | peak, MB "
        "| exact SVM's seconds | its score",
        rows(),
    )
