"""Files that were changed at random, and given right checksums.

Loading gives a `ValueError` or a model. That model answers, or raises a `ValueError` too.
"""

import copy
import os
import random
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from apg_rs import load, save
from model_bytes import pack, unpack
from specimens import MAKERS, answers, specimen
from terminal import write

pytestmark = [pytest.mark.usefixtures("in_empty_folder"), pytest.mark.filterwarnings("ignore")]

ROUNDS = int(os.environ.get("APG_RS_FUZZ_ROUNDS", 50))
NUMBERS = [0, 1, -1, 2, 3, 1000, 2**31, 2**63, 10**400, 0.5, 1e308]
VALUES = [*NUMBERS, None, True, "", "rbf", "precomputed", [], [[]], {}, {"float": "nan"}]
WORDS = [*map(str, NUMBERS), "", "nan", "inf", "x", "0:1", "1:", "9999999:1", "5000000000:1", "\n"]
WORDS += ["SV", "#", "qid:1", "\0", "precomputed", "polynomial", "one_class", "c_svc", "nu_svr"]


def places(node):
    """Every container in the JSON, with each of its keys."""
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from places(node[key])


def change_value(header, arrays, rng):
    found = list(places(header["model"])) or [(header, "model")]
    (node, key), (other, other_key) = rng.choice(found), rng.choice(found)
    node[key] = copy.deepcopy(rng.choice([rng.choice(VALUES), other[other_key]]))
    if rng.random() < 0.1:
        del node[key]


def change_array(header, arrays, rng):
    at = rng.randrange(len(arrays))
    array = np.atleast_1d(arrays[at]).copy()
    if rng.random() < 0.5:
        array = rng.choice(
            [array[1:], array[..., 1:], array[:0], array.T, array[None], array.ravel()]
        )
    elif array.size and array.dtype.kind in "iuf":
        array = array.astype(rng.choice([array.dtype, array.dtype, "i8", "u1", "f2", "f8"]))
        number = np.array(rng.choice([-1, 0, 99, 2**31, 2**62, 1e308, np.nan]))
        array.flat[rng.randrange(array.size)] = number.astype(array.dtype)
    arrays[at] = np.ascontiguousarray(array)
    header["arrays"][at] = {"dtype": array.dtype.str, "shape": array.shape, "order": "C"}


def is_refused(content):
    try:
        model = load(write(content, "changed"))
    except ValueError as error:
        refusal = str(error)
    else:
        # As in scikit-learn, n_neighbors=None is allowed in `fit`, and a TypeError in a query.
        with suppress(TypeError if getattr(model, "n_neighbors", 1) is None else ValueError):
            answers(model)
        return False
    assert refusal.startswith("'changed' ")
    return True


@pytest.mark.parametrize("name", MAKERS)
def test_our_reader(name):
    save(specimen(name), "model")
    content, rng, verdicts = Path("model").read_bytes(), random.Random(0), set()
    for _ in range(ROUNDS):
        header, arrays = unpack(content)
        for change in rng.choices([change_value, change_array], k=rng.randint(1, 2)):
            change(header, arrays, rng)
        verdicts.add(is_refused(pack(header, arrays)))
    assert verdicts == {False, True}


@pytest.mark.parametrize("name", ["SVC-sparse", "NuSVC", "NuSVR", "OneClassSVM", "three classes"])
def test_the_reader_of_libsvms_models(name):
    model = specimen(name) if name in MAKERS else copy.copy(specimen("SVC"))
    if name not in MAKERS:
        model.classes_ = np.arange(3)
    save(model, "model.libsvm")
    original, rng = re.split(r"(\s)", Path("model.libsvm").read_text()), random.Random(0)
    verdicts = set()
    for _ in range(ROUNDS):
        words = original.copy()
        for _ in range(rng.randint(1, 2)):
            # Half of the changes go to the header.
            at = rng.randrange(1, rng.choice([original.index("SV"), len(words)]))
            words[at] = rng.choice([rng.choice(WORDS), rng.choice(original)])
        verdicts.add(is_refused("".join(words)))
    assert verdicts == {False, True}


def test_a_cut_of_libsvms_model_at_any_byte_is_noticed():
    save(specimen("OneClassSVM"), "model.libsvm")
    content = Path("model.libsvm").read_bytes()
    for length in range(len("svm_type"), len(content), 7):
        with pytest.raises(ValueError, match="cut short"):
            load(write(content[:length], "model"))
