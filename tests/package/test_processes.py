"""Threads, signals, forks and pickles."""

import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pytest
from apg_rs import SVC, KernelSearchCV, _core
from apg_rs._base.resources import thread_count
from catalogue import each, fit, outputs
from interrupts import LONG_WORK, interrupt_after
from sklearn.base import clone
from support import curved, noisy, posix_only


def fitted_outputs(make, n_jobs, columns=4):
    X, values = curved(5000 if columns == 4 else 1500, columns)
    model = make()
    if isinstance(model, KernelSearchCV):
        model.set_params(estimator=SVC(n_jobs=n_jobs))
    else:
        model.set_params(n_jobs=n_jobs)
    fit(model, X, values)
    return model.predict_proba(X) if hasattr(model, "predict_proba") else outputs(model, X)


@pytest.mark.sampled
@pytest.mark.parametrize("columns", [4, 140])
@each()
def test_any_number_of_threads_gives_the_same_bits(make, columns):
    alone = fitted_outputs(make, 1, columns)
    for n_jobs in (2, 7):
        np.testing.assert_array_equal(fitted_outputs(make, n_jobs, columns), alone)


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@each()
def test_a_forked_child_gives_the_same_bits(make):
    expected = fitted_outputs(make, 2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found = pool.apply_async(fitted_outputs, (make, 2)).get(120)
    np.testing.assert_array_equal(found, expected)


@posix_only
@pytest.mark.parametrize("name", LONG_WORK)
def test_ctrl_c_ends_long_work_and_the_estimator_lives_on(name):
    model, work = LONG_WORK[name]()
    with pytest.raises(KeyboardInterrupt), interrupt_after(0.4):
        work()
    X, values = curved(200)
    expected = outputs(fit(clone(model), X, values), X)
    np.testing.assert_array_equal(outputs(fit(model, X, values), X), expected)


@each()
def test_one_model_serves_many_python_threads(make):
    X, values = curved(1200)
    model = fit(make(), X, values)
    with ThreadPoolExecutor(6) as threads:
        parts = list(threads.map(partial(outputs, model), np.split(X, 12)))
    expected = [outputs(model, part) for part in np.split(X, 12)]
    np.testing.assert_array_equal(parts, expected)


def test_fits_from_many_python_threads_do_not_wait_for_one_another():
    script = (
        "import apg_rs, support; from concurrent.futures import ThreadPoolExecutor as Pool;"
        "fit = lambda _: apg_rs.SVC(n_jobs=4).fit(*data).dual_coef_.tobytes();"
        "data = support.noisy(600, 8); assert len(set(Pool(4).map(fit, range(1500)))) == 1"
    )
    folder = Path(__file__).parents[1] / "helpers"
    subprocess.run([sys.executable, "-c", script], cwd=folder, timeout=300, check=True)


def test_thread_limits_are_respected(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    # OpenMP has read the variable when it was loaded.
    monkeypatch.setattr("apg_rs._base.resources._openmp", list)
    assert thread_count(None) == thread_count(-1) == joblib.cpu_count()
    assert thread_count(-2) == max(1, joblib.cpu_count() - 1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(3)) == (1, 3)


@each()
def test_pickles_and_read_only_memory(make, tmp_path):
    X, values = curved(700, 3)
    model = fit(make(), X, values)
    expected = outputs(model, X)
    X = np.asfortranarray(X)
    X.flags.writeable = False
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    for copy in (pickle.loads(pickle.dumps(model)), mapped, fit(make(), X, values)):
        np.testing.assert_array_equal(outputs(copy, X), expected)


@pytest.mark.filterwarnings("ignore:(NCA|LMNN) did not converge")
@each(where=lambda model: "verbose" in model.get_params())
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
        cwd=Path(__file__).parents[1] / "helpers",
        text=True,
    ).split()
    assert printed[0] == name
    assert float(printed[1]) <= 3e-3
