"""Threads, signals, forks and pickles."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import joblib
import numpy as np
import pytest
from apg_rs import APGSVC, APGSVR, SVC, SVR, _core
from apg_rs._jobs import thread_count
from support import curved, noisy

MAKERS = [
    SVC,
    SVR,
    partial(SVC, probability=True, random_state=0),
    partial(APGSVC, max_granules=200, random_state=0),
    partial(APGSVR, max_granules=200, random_state=0),
]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGINT")


def fitted_scores(make, n_jobs, columns=4):
    X, target = curved(5000 if columns == 4 else 1500, columns)
    model = make(n_jobs=n_jobs).fit(X, np.digitize(target, [-0.5, 0.5]))
    return getattr(model, "predict_proba", getattr(model, "decision_function", model.predict))(X)


@pytest.mark.parametrize("columns", [4, 140])
@pytest.mark.parametrize("make", MAKERS)
def test_any_number_of_threads_gives_the_same_bits(make, columns):
    alone = fitted_scores(make, 1, columns)
    for n_jobs in (2, 7):
        np.testing.assert_array_equal(fitted_scores(make, n_jobs, columns), alone)


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("make", [MAKERS[0], MAKERS[3]])
def test_a_forked_child_gives_the_same_answer(make):
    expected = fitted_scores(make, 2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fitted_scores, (make, 2)).get(120), expected)


@posix_only
@pytest.mark.parametrize("work", ["exact", "granular", "predict"])
def test_ctrl_c_ends_long_work_and_the_estimator_lives_on(work):
    # Left alone, each of these takes minutes.
    X, y = noisy(400_000, 30)
    model = APGSVC(max_granules=8192, gamma=1.0) if work == "granular" else SVC(gamma=1.0)
    call = partial(model.fit, X, y)
    if work == "predict":
        call = partial(model.fit(X[:8000], y[:8000]).decision_function, np.tile(X, (5, 1)))
    # A process that was started in the background inherits SIGINT as ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.4, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert model.fit(X[:200], y[:200]).score(X[:200], y[:200]) > 0.6


def test_one_model_serves_many_python_threads():
    X, y = noisy(3000)
    model = SVC().fit(X, y)
    with ThreadPoolExecutor(6) as threads:
        parts = list(threads.map(model.decision_function, np.split(X, 12)))
    np.testing.assert_array_equal(np.concatenate(parts), model.decision_function(X))


def test_thread_limits_are_respected(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert thread_count(None) == thread_count(-1) == joblib.cpu_count()
    assert thread_count(-2) == max(1, joblib.cpu_count() - 1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(3)) == (1, 3)


@pytest.mark.parametrize("make", MAKERS)
def test_pickles_and_read_only_memory(make, tmp_path):
    X, y = noisy(700, 3)
    model = make().fit(X, y)
    expected = model.predict(X)
    X = np.asfortranarray(X)
    X.flags.writeable = False
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    for copy in (pickle.loads(pickle.dumps(model)), mapped, make().fit(X, y)):
        np.testing.assert_array_equal(copy.predict(X), expected)


@pytest.mark.parametrize("make", [SVC, MAKERS[3]])
def test_verbose_draws_a_bar_on_standard_error(make, capsys):
    make().fit(*noisy(300))
    assert capsys.readouterr() == ("", "")
    make(verbose=True).fit(*noisy(300))
    out, err = capsys.readouterr()
    assert out == ""
    assert "100%" in err


@pytest.mark.skipif(_core.instruction_set() not in ("avx512", "avx2"), reason="needs x86 vectors")
@pytest.mark.parametrize("name", ["avx2", "sse2"])
def test_the_solver_is_exact_on_narrower_vectors(name):
    script = (
        "import apg_rs, support; from apg_rs import _core; X, y = support.noisy(3000, 5);"
        "print(_core.instruction_set(), support.dual(apg_rs.SVC(gamma=0.3).fit(X, y), X, y)[1])"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script],
        env=os.environ | {"APG_RS_SIMD": name},
        cwd=os.path.dirname(__file__),
        text=True,
    ).split()
    assert printed[0] == name
    assert float(printed[1]) <= 3e-3
