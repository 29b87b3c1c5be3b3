"""A program that was written for any release keeps working. test_model_files guards its files."""

import json
import pickle
from importlib.metadata import version

import pytest
from specimens import MAKERS, specimen
from surface import FOLDER, is_required, surface

#: Each was an error, as it still is, so no program can have used it.
NEVER_WORKED = {
    "fitted table-values lacks predict_proba",
    *(f"apg tune lacks --model {name}" for name in ("auto", "knn")),
    *(f"apg tune lacks --task {name}" for name in ("outliers", "clusters")),
}


def breaks(released, current):
    """What is gone, and what a program would now have to give."""
    found = [name for name in released if name not in current]
    for name in released.keys() & current.keys():
        found += [f"{name} lacks {each}" for each in released[name] if each not in current[name]]
        if not name.startswith("fitted"):
            added = set(current[name]) - set(released[name])
            found += [f"{name} needs {each}" for each in added if is_required(each)]
    return found


@pytest.mark.parametrize("release", sorted(path.stem for path in FOLDER.glob("*.json")))
def test_all_that_was_released_is_still_there(release):
    released = json.loads((FOLDER / f"{release}.json").read_text())
    assert len(released) > 100
    assert set(breaks(released, surface())) <= NEVER_WORKED


@pytest.mark.parametrize(
    ("now", "is_a_break"),
    [
        ({}, True),
        ({"f": ["0:x"]}, True),
        ({"f": ["0:x", "k=2"]}, True),
        ({"f": ["0:y", "1:x", "k=1"]}, True),
        ({"f": ["0:x", "k=1", "new"]}, True),
        ({"f": ["0:x", "k=1", "new=0", "**more"], "g": ["0:x"]}, False),
    ],
)
def test_what_counts_as_a_break(now, is_a_break):
    assert bool(breaks({"f": ["0:x", "k=1"]}, now)) == is_a_break


@pytest.mark.parametrize("name", MAKERS)
def test_a_pickle_warns_in_another_version(name):
    content, own = pickle.dumps(specimen(name)), version("apg_rs")
    pickle.loads(content)
    other = "9" * len(own)
    with pytest.warns(UserWarning, match=f"pickled by apg_rs {other}"):
        pickle.loads(content.replace(own.encode(), other.encode()))
