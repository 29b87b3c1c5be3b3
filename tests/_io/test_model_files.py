"""Saving and loading: the same bits back, a reason for every bad file, and no half-written one."""

import json
import os
import re
import stat
import tracemalloc
from pathlib import Path

import apg_rs
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from apg_rs import SVC, SVR, KNeighborsClassifier, load, paper, save
from apg_rs._base.resources import new_job
from model_bytes import pack, unpack
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold
from specimens import FOLDER, MAKERS, SIGNS, VALUES, WORDS, X, answers, specimen
from support import curved, posix_only
from terminal import apg, refusal, write

pytestmark = pytest.mark.usefixtures("in_empty_folder")

MANY = curved(500, 3, seed=1)[0]


def content_of(model):
    save(model, "model")
    return Path("model").read_bytes()


def assert_comes_back(model, queries=MANY):
    save(model, "model")
    loaded = load("model")
    assert type(loaded) is type(model)
    np.testing.assert_equal(answers(loaded, queries), answers(model, queries))
    return loaded


def test_every_public_class_has_a_specimen():
    names = {name for name in (*apg_rs.__all__, *paper.__all__) if name[0].isupper()}
    assert names - {"Level"} <= MAKERS.keys()


@pytest.mark.parametrize("name", MAKERS)
def test_a_loaded_model_gives_the_same_bits(name):
    model = specimen(name)
    loaded = assert_comes_back(model)
    assert answers(model)
    assert {key for key in vars(model) if key[0] != "_"} <= vars(loaded).keys()
    if hasattr(model, "get_params"):
        assert len({re.sub("0x[0-9a-fA-F]+", "", repr(each)) for each in (loaded, model)}) == 1


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (SVC(C=np.inf, random_state=np.random.RandomState(0)), SIGNS.astype(">i2")),
        (SVC(gamma=np.float32(0.5), break_ties=True), WORDS),
        (SVC(), np.datetime64("2024-01-01") + SIGNS),
        (SVR(epsilon=100), VALUES),
        (apg_rs.APGSVC(random_state=0), WORDS),
        (KNeighborsClassifier(), np.column_stack([SIGNS, VALUES > 1])),
        (KNeighborsClassifier(metric="minkowski", metric_params={"w": np.arange(1, 4)}), WORDS),
        (KNeighborsClassifier(metric="canberra"), WORDS),
        (apg_rs.KMeans(2, init=X[:2].tolist()), None),
    ],
)
def test_unusual_parameters_and_labels_come_back(model, y):
    model = clone(model).fit(np.asfortranarray(X), y)
    save(model, "model")
    np.testing.assert_array_equal(load("model").predict(MANY), model.predict(MANY), strict=False)


def test_models_of_precomputed_tables_come_back():
    assert_comes_back(SVC(kernel="precomputed").fit(X @ X.T, WORDS), MANY @ X.T)
    clusters = apg_rs.AffinityPropagation(affinity="precomputed", random_state=0).fit(X @ X.T)
    save(clusters, "model")
    np.testing.assert_array_equal(load("model").labels_, clusters.labels_)


def test_sparse_exemplars_come_back():
    model = apg_rs.AffinityPropagation(affinity="cosine", random_state=0)
    assert_comes_back(model.fit(sp.csr_array(X)))


@pytest.mark.parametrize("name", MAKERS)
def test_the_files_of_earlier_releases_give_their_answers(name):
    recorded = json.loads((FOLDER / "answers.json").read_text())[name]
    found = answers(load(FOLDER / f"{name}.apg"))
    assert recorded
    # The auto models sum in float32, whose roundings depend on the instruction set.
    close = {"atol": 1e-4} if "explain" in recorded else {"rtol": 1e-6, "atol": 1e-9}
    for method, values in recorded.items():
        if found[method].dtype.kind == "f":
            np.testing.assert_allclose(found[method], values, **close)
        else:
            assert found[method].tolist() == values
    assert json.loads(apg("info", FOLDER / f"{name}.apg", "--json").stdout)["model"]["class"]


@pytest.mark.parametrize("name", ["APGSVC", "APGSVC-softmax"])
def test_an_earlier_files_coefficients_are_one_row_for_each_class(name):
    model = load(FOLDER / f"{name}.apg")
    values = rbf_kernel(MANY, model.centers_, gamma=model._gamma) @ model.dual_coef_.T
    expected = model._model.evaluate(MANY, new_job(1))
    np.testing.assert_allclose(values + model.intercept_, expected, atol=1e-6)


def test_no_file_of_an_earlier_release_goes_untested():
    assert {path.stem for path in FOLDER.glob("*.apg")} == MAKERS.keys()


def test_a_loaded_model_can_be_fitted_again():
    model = assert_comes_back(SVC(C=3, warm_start=True).fit(X, SIGNS)).fit(X, WORDS)
    np.testing.assert_equal(answers(model), answers(SVC(C=3).fit(X, WORDS)))


def test_the_bytes_are_as_documented():
    content = content_of(specimen("SVC"))
    header, arrays = unpack(content)
    assert pack(header, arrays) == content
    assert header["model"]["kind"] == "SVC"
    place = header["model"]["state"]["dual_coef_"]["array"]
    np.testing.assert_array_equal(arrays[place], specimen("SVC").dual_coef_)


def test_a_cut_at_any_byte_is_called_a_cut():
    content = content_of(apg_rs.KDTree(X[:3]))
    for length in range(len(content)):
        with pytest.raises(ValueError, match="cut short"):
            load(write(content[:length], "model"))


def test_a_change_of_any_byte_is_called_a_change():
    content = content_of(apg_rs.KDTree(X[:3]))
    for at in range(len(content) + 1):
        changed = content[:at] + bytes([(content + b"\0")[at] ^ 1 << at % 8]) + content[at + 1 :]
        with pytest.raises(ValueError, match="altered"):
            load(write(changed, "model"))


def test_a_newer_file_is_called_newer():
    header, arrays = unpack(content_of(specimen("SVC")))
    assert "newer apg_rs" in refusal("info", write(pack(header, arrays, version=4), "model"))
    header["model"]["state"]["novelty"] = 1
    with pytest.raises(ValueError, match="parameter 'novelty', perhaps of a newer"):
        load(write(pack(header, arrays), "model"))


@pytest.mark.parametrize(
    "shape", [[2**31], [2**40, 2**40], [2**70], [-1], [2**24, 0], [1, 2**24, 0]]
)
def test_a_huge_array_is_refused_before_it_is_allocated(shape):
    header, arrays = unpack(content_of(specimen("KNeighborsClassifier")))
    header["arrays"][-1]["shape"] = shape
    write(pack(header, arrays), "model")
    tracemalloc.start()
    with pytest.raises(ValueError, match="claims an array"):
        load("model")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**25


def test_a_file_cannot_name_code():
    header, arrays = unpack(content_of(specimen("SVC")))
    call = {"kind": "os:mkdir", "state": {"path": "made"}}
    with pytest.raises(ValueError, match="unknown kind 'os:mkdir'"):
        load(write(pack(header | {"model": call}, arrays), "model"))
    header["arrays"][0]["dtype"] = "|O"
    with pytest.raises(ValueError, match="unknown type"):
        load(write(pack(header, arrays), "model"))
    assert os.listdir() == ["model"]


class Subclass(SVC):
    pass


@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (SVC, NotFittedError, "not fitted"),
        (lambda: sklearn.svm.SVC().fit(X, SIGNS), TypeError, "own models"),
        (lambda: Subclass().fit(X, SIGNS), TypeError, "own models"),
        (lambda: SVC(kernel=np.inner).fit(X, SIGNS), TypeError, "model.kernel is of type"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(make, error, cause):
    with pytest.raises(error, match=cause):
        save(make(), write("old", "model"))
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_code_that_no_prediction_needs_is_left_out_with_a_warning():
    with pytest.warns(UserWarning, match="model.init is not saved"):
        assert_comes_back(apg_rs.KMeans(2, init=lambda X, k, random_state: X[:k]).fit(X))
    search = apg_rs.KernelSearchCV(Cs=[1], gammas=[1], cv=KFold(2)).fit(X, SIGNS)
    with pytest.warns(UserWarning, match="model.cv is not saved"):
        assert assert_comes_back(search).cv == 5


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_a_write_that_does_not_finish_leaves_the_old_file(error, monkeypatch):
    def fail(_):
        raise error

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(error):
        save(specimen("SVC"), write("old", "model"))
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


@posix_only
def test_replacing_a_file_keeps_its_mode_and_its_links():
    os.chmod(write("old", "model"), 0o600)
    os.symlink("model", "link")
    save(specimen("SVC"), "link")
    assert os.path.islink("link")
    assert stat.S_IMODE(os.stat("model").st_mode) == 0o600
    assert isinstance(load("model"), SVC)
