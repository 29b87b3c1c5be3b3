"""Work that takes far longer than a second, and pressing Ctrl-C during it."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import apg_rs
import numpy as np
from workloads import noisy_rows

#: An estimator, and the call that keeps it busy.
Work = tuple[Any, Callable[[], Any]]


def _fitting(make: Callable[..., Any], **parameters: Any) -> Work:
    model = make(**parameters)
    return model, partial(model.fit, *noisy_rows(400_000, 30))


def _asking(make: Callable[..., Any], method: str, **parameters: Any) -> Work:
    X, y = noisy_rows(400_000, 30)
    model = make(**parameters).fit(X[:8000], y[:8000])
    return model, partial(getattr(model, method), np.tile(X, (5, 1)))


_SEEDED = {"random_state": 0}
LONG_WORK: dict[str, Callable[[], Work]] = {
    "SVC.fit": partial(_fitting, apg_rs.SVC, gamma=1.0),
    "SVC.decision_function": partial(_asking, apg_rs.SVC, "decision_function", gamma=1.0),
    "APGSVC.fit": partial(_fitting, apg_rs.APGSVC, max_granules=8192, gamma=1.0, **_SEEDED),
    "APG_SVM.fit": partial(_fitting, apg_rs.paper.APG_SVM, **_SEEDED),
    "AutoKernelClassifier.fit": partial(_fitting, apg_rs.AutoKernelClassifier, **_SEEDED),
    "KernelRidge.fit": partial(_fitting, apg_rs.KernelRidge, kernel="rbf"),
    "KernelSearchCV.fit": partial(_fitting, apg_rs.KernelSearchCV, **_SEEDED),
    "AffinityPropagation.fit": partial(_fitting, apg_rs.AffinityPropagation, **_SEEDED),
    "KMeans.fit": partial(_fitting, apg_rs.KMeans, n_clusters=100, n_init=5, **_SEEDED),
    "NCA.fit": partial(_fitting, apg_rs.NCA),
    "LMNN.fit": partial(_fitting, apg_rs.LMNN),
    **{
        f"kneighbors, {algorithm}": partial(
            _asking, apg_rs.NearestNeighbors, "kneighbors", algorithm=algorithm
        )
        for algorithm in ("kd_tree", "cover_tree", "brute")
    },
}


@contextmanager
def interrupt_after(seconds: float) -> Iterator[None]:
    # A process that was started in the background inherits SIGINT as ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
