"""Small and awkward problems beside scikit-learn, where a fixed cost or a bad case would show."""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import apg_rs
import numpy as np
import scipy.sparse as sp
import sklearn.svm
from measure import Tables, best_in_turns, table
from sklearn.metrics.pairwise import rbf_kernel
from workloads import DATA, noisy_rows

#: Nobody waits for a fit that takes both libraries less than this.
NOTICED_SECONDS = 0.01
SHOWN = 6


class Case(NamedTuple):
    data: str
    X: Any
    y: np.ndarray
    estimator: str
    options: dict[str, Any]


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    banana = np.load(DATA / "ida_banana.npz")
    for rows, nu in product((300, 1000), (0.05, 0.1, 0.2, 0.3, 0.5)):
        yield Case(f"banana, {rows:,}", banana["X"][:rows], banana["y"][:rows], "NuSVC", {"nu": nu})
    for classes, columns in product((20, 200), (10, 500)):
        y = np.arange(1500) % classes
        X = rng.normal(size=(classes, columns))[y] + rng.normal(size=(1500, columns))
        yield Case(f"1,500 × {columns}, {classes} classes", X, y, "SVC", {})
    for rows, columns in [(400, 784), (200, 5000), (300, 4), (1000, 4), (1000, 50), (3000, 20)]:
        X, y = noisy_rows(rows, columns)
        X, name = X.astype(float), f"{rows:,} × {columns:,}"
        values = X[:, 3] + np.sin(2 * X[:, 2]) + 0.3 * rng.normal(size=rows)
        for estimator, kernel in product(
            ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"), ("rbf", "linear", "poly", "sigmoid")
        ):
            yield Case(name, X, y if "SVC" in estimator else values, estimator, {"kernel": kernel})
        for options in ({"C": 1e-3}, {"C": 1e3}, {"gamma": 100}, {"tol": 1e-7}):
            yield Case(name, X, y, "SVC", options)
        yield Case(name, rbf_kernel(X), y, "SVC", {"kernel": "precomputed"})
        yield Case(name, rbf_kernel(X), values, "SVR", {"kernel": "precomputed"})
        yield Case(f"{name}, sparse", sp.csr_matrix(X * (np.abs(X) > 1.5)), y, "SVC", {})
        if rows <= 400:
            for estimator in ("SVR", "NuSVR"):
                yield Case(f"{name}, uncentred", X + 10, values, estimator, {"kernel": "linear"})


def sweep() -> Tables:
    def line(case: Case) -> list[Any]:
        ours = getattr(apg_rs, case.estimator)(**case.options)
        theirs = getattr(sklearn.svm, case.estimator)(**case.options, cache_size=2000)
        with warnings.catch_warnings(action="ignore"):
            own, peer = best_in_turns([partial(m.fit, case.X, case.y) for m in (ours, theirs)], 3)
        options = ", ".join(f"{name}={value!r}" for name, value in case.options.items())
        return [f"`{case.estimator}({options})`", case.data, 1e3 * own, 1e3 * peer, peer / own]

    lines = [own for own in map(line, cases()) if max(own[2:4]) > 1e3 * NOTICED_SECONDS]
    yield table(
        f"The {SHOWN} smallest leads among {len(lines)} fits of over 10 ms",
        "estimator | data | ours, ms | scikit-learn, ms | ratio",
        sorted(lines, key=lambda own: own[-1])[:SHOWN],
    )
