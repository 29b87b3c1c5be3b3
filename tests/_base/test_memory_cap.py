"""Under a cap on memory, work ends with its result or with a `MemoryError`, and never aborts."""

import multiprocessing
import sys

import apg_rs
import numpy as np
import psutil
import pytest
import scipy.sparse as sp
from support import noisy

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA and fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
REFUSED = 3


def exit_code(work, X, y, megabytes):
    def capped():
        import resource

        # This starts the threads, whose stacks are not what is tested.
        work(X[:200], y[:200])
        limit = psutil.Process().memory_info().data + (megabytes << 20)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        try:
            work(X, y)
        except MemoryError:
            sys.exit(REFUSED)

    child = multiprocessing.get_context("fork").Process(target=capped)
    child.start()
    child.join()
    return child.exitcode


def searcher(X, algorithm="auto"):
    return apg_rs.NearestNeighbors(algorithm=algorithm).fit(X)


def many_classes(X):
    return apg_rs.SVC().fit(X[:600], np.arange(len(X[:600])) // 2)


TOO_LARGE = {
    "all neighbours": lambda X, y: searcher(X).kneighbors(X, len(X)),
    "a radius around all, tree": lambda X, y: searcher(X).radius_neighbors(X, 99),
    "a radius around all, brute": lambda X, y: searcher(X, "brute").radius_neighbors(X, 99),
    "all pairs": lambda X, y: apg_rs.AffinityPropagation(n_neighbors=20_000).fit(X[:20_000]),
    "distances to centres": lambda X, y: apg_rs.KMeans(len(X) // 100).fit(X[:999]).transform(X),
    "pairs of classes": lambda X, y: many_classes(X).decision_function(X),
}
ORDINARY = {
    "SVC": lambda X, y: apg_rs.SVC(max_time=0.3).fit(X, y),
    "sparse SVC": lambda X, y: apg_rs.SVC(max_time=0.3).fit(sp.csr_array(X), y),
    "APGSVC": lambda X, y: apg_rs.APGSVC(max_granules=20).fit(X, y),
    "LocalSVC": lambda X, y: apg_rs.LocalSVC(max_time=0.5).fit(X, y),
    "KMeans": lambda X, y: apg_rs.KMeans(max_iter=2).fit(X),
    "k-d tree": lambda X, y: searcher(X).kneighbors(X, 1),
    "brute force": lambda X, y: searcher(X, "brute").kneighbors(X[:9]),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_request_too_large_is_refused(name):
    assert exit_code(TOO_LARGE[name], *noisy(99_000), megabytes=300) == REFUSED


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_work_is_refused_until_it_fits(name):
    X, y = noisy(1_000_000, 3)
    codes = (exit_code(ORDINARY[name], X, y, megabytes) for megabytes in range(1, 1000, 40))
    assert next(codes) == REFUSED
    assert next(code for code in codes if code != REFUSED) == 0
