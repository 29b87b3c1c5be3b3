"""What holds for the tests, and for the examples in the manual and the docstrings."""

import gc
from itertools import groupby

import pytest


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="Run every case of every test.")


def pytest_collection_modifyitems(config, items):
    """Without --all, leave out the `exhaustive` cases, and most of those of `sampled` tests."""
    if config.getoption("--all"):
        return
    usual = [item for item in items if not item.get_closest_marker("exhaustive")]
    kept = set()
    for _, group in groupby(usual, lambda item: item.nodeid.partition("[")[0]):
        cases = list(group)
        marker = cases[0].get_closest_marker("sampled")
        kept.update(_covering(cases)[: (*marker.args, None)[0]] if marker else cases)
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


def _covering(cases):
    """A few of `cases`, among which every value of every `parametrize` and fixture occurs."""
    values, seen, chosen = {case: _values(case) for case in cases}, set(), []
    while values[best := max(cases, key=lambda case: len(values[case] - seen))] - seen:
        chosen.append(best)
        seen |= values[best]
    return chosen


def _values(case):
    """One for each `parametrize`, which may set several arguments, and for each fixture."""
    given = {name: id(value) for name, value in case.callspec.params.items()}
    axes = (marker.args[0] for marker in case.iter_markers("parametrize"))
    axes = [(names,) if isinstance(names, str) else names for names in axes]
    rows = {tuple((name, given.pop(name)) for name in names) for names in axes if names[0] in given}
    return rows | set(given.items())


def pytest_collection_finish():
    """Thousands of collected tests would otherwise be searched for garbage again and again."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _examples_in_empty_folder(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
