"""`patch_sklearn`, and `python -m apg_rs`."""

import doctest
import pickle
import re
import subprocess
import sys
from contextlib import redirect_stdout
from functools import wraps
from io import StringIO
from pkgutil import resolve_name

import apg_rs
import pytest
import sklearn.neighbors
import sklearn.svm
from apg_rs._patch import _NAMES, _OUR_NAMES
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.discovery import all_displays, all_estimators, all_functions
from support import noisy

THEIRS = sklearn.svm.SVC
NAMES = " ".join(_NAMES.values()).split()
OURS = {getattr(apg_rs, _OUR_NAMES.get(name, name)) for name in NAMES}
IMPORT = re.compile(rf">>> from ({'|'.join(_NAMES)}) import .*\b({'|'.join(NAMES)})\b")
EXAMPLES = {
    name: each.__doc__
    for name, each in [*all_estimators(), *all_functions(), *all_displays()]
    if IMPORT.search(each.__doc__ or "")
}


@pytest.fixture
def patched():
    apg_rs.patch_sklearn()
    yield
    apg_rs.unpatch_sklearn()


def test_the_patch_can_be_repeated_and_undone(patched):
    apg_rs.patch_sklearn()
    model = sklearn.svm.SVC(C=3).fit([[0], [1]], [0, 1])
    assert {type(each) for each in (model, clone(model), pickle.loads(pickle.dumps(model)))} == {
        apg_rs.SVC
    }
    assert isinstance(model, sklearn.svm.SVC)
    assert isinstance(THEIRS(), sklearn.svm.SVC)
    assert not isinstance(model, sklearn.svm.NuSVC)
    apg_rs.unpatch_sklearn()
    apg_rs.unpatch_sklearn()
    assert sklearn.svm.SVC is THEIRS


def test_an_unsupported_argument_falls_back_with_a_line_in_the_log(patched, caplog):
    assert type(sklearn.svm.SVC(degree=2**40)) is THEIRS
    assert "SVC stays scikit-learn's. The 'degree' parameter" in caplog.text
    with pytest.raises(TypeError, match="colour"):
        sklearn.svm.SVC(colour="red")


def test_a_subclass_is_one_of_ours(patched):
    class Own(sklearn.svm.SVC):
        pass

    assert isinstance(Own().fit([[0], [1]], [0, 1]), apg_rs.SVC)
    assert isinstance(Own(), sklearn.svm.SVC)
    assert not isinstance(sklearn.svm.SVC(), Own)
    ask = delayed(lambda: isinstance(Own(), apg_rs.SVC))
    assert Parallel(2)([ask(), ask()]) == [True, True]


def test_there_are_examples():
    assert len(EXAMPLES) > 20


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", EXAMPLES)
def test_scikit_learns_examples_run_on_our_classes(name, patched, monkeypatch):
    made, space = [], {}
    for kind in OURS:
        monkeypatch.setattr(kind, "__init__", recording(kind.__init__, made))
    monkeypatch.setattr(
        "matplotlib.pyplot.show", lambda: sys.modules["matplotlib.pyplot"].close("all")
    )
    with redirect_stdout(StringIO()):
        for example in doctest.DocTestParser().get_examples(EXAMPLES[name]):
            if doctest.SKIP not in example.options:
                exec(example.source, space)
    assert made


def recording(initialise, made):
    @wraps(initialise)
    def recorded(self, *arguments, **options):
        made.append(self)
        initialise(self, *arguments, **options)

    return recorded


SCRIPT = """
import sys
import helper
from sklearn.cluster import DBSCAN, KMeans
from sklearn.manifold import Isomap
from sklearn.datasets import load_iris
if __name__ == "__main__":
    X = load_iris().data[50:]
    DBSCAN().fit(X), Isomap(n_neighbors=20).fit(X).transform(X)
    print(type(KMeans(2).fit(X)).__module__.split(".")[0], *sys.argv[1:])
    sys.exit(helper.STATUS)
"""


@pytest.mark.sampled(1)
@pytest.mark.parametrize("is_module", [False, True])
def test_a_program_runs_unchanged(is_module, tmp_path):
    (tmp_path / "program.py").write_text(SCRIPT)
    (tmp_path / "helper.py").write_text("STATUS = 3")
    words = ["-m", "program"] if is_module else [tmp_path / "program.py"]
    done = subprocess.run(
        [sys.executable, "-m", "apg_rs", *words, "-m", "--help"],
        cwd=tmp_path if is_module else None,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.stdout, done.returncode) == ("apg_rs -m --help\n", 3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_a_pickle_of_scikit_learns_estimator_works_under_the_patch(name):
    home = next(module for module, names in _NAMES.items() if name in names.split())
    X, y = noisy(60)
    theirs = resolve_name(f"{home}:{name}")().fit(X, y)
    method = next(each for each in ("predict", "transform", "kneighbors") if hasattr(theirs, each))
    content = pickle.dumps(theirs)
    apg_rs.patch_sklearn()
    try:
        loaded = pickle.loads(pickle.dumps(pickle.loads(content)))
        assert_allclose(getattr(loaded, method)(X), getattr(theirs, method)(X), 1e-12)
    finally:
        apg_rs.unpatch_sklearn()


@pytest.mark.parametrize("columns", [4, 20])
@pytest.mark.parametrize("algorithm", ["auto", "ball_tree", "brute"])
def test_bray_curtis_neighbours_of_signed_rows_are_scikit_learns(algorithm, columns):
    X, options = noisy(80, columns)[0], {"metric": "braycurtis", "algorithm": algorithm}
    ours, theirs = (home.NearestNeighbors(**options).fit(X) for home in (apg_rs, sklearn.neighbors))
    assert_array_equal(ours.kneighbors()[1], theirs.kneighbors()[1])
