"""The splitter's promises on random tables, and what counts as a copy."""

import numpy as np
import pytest
import scipy.sparse as sp
from apg_rs._core import Job
from apg_rs._numerics.copies import EqualRows
from apg_rs._numerics.splitter import NO_FOLD, SplitRule, Splitter
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.model_selection import StratifiedKFold


@st.composite
def splitters(draw):
    rng, rows = np.random.default_rng(draw(st.integers(0, 999))), draw(st.integers(1, 120))
    counts = st.none() | st.integers(1, 150)
    units, times = (draw(counts) for _ in range(2))
    units = units and rng.integers(units, size=rows)
    times = times and np.where(rng.random(rows) < 0.1, np.nan, rng.integers(times, size=rows))
    return Splitter(rng.geometric(0.6, rows) - 1, units, times)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(splitters(), st.floats(0.05, 0.9))
def test_no_unit_is_on_both_sides_and_no_training_row_is_later(splitter, share):
    rng = np.random.default_rng(0)
    splits, held = splitter.splits(3, 3, rng), splitter.hold_out(share, rng)
    tested = [row for split in splits for row in split.test]
    assert len(set(tested)) == len(tested)
    for train, test in [*splits, *filter(None, [held])]:
        assert len(train) > 0 < len(test)
        units = np.arange(len(splitter)) if splitter.units is None else splitter.units
        assert not set(units[train]) & set(units[test])
        if splitter.times is not None:
            assert not np.isnan(splitter.times[test]).any()
            assert not (splitter.times[train] >= splitter.times[test].min()).any()


@settings(max_examples=200, deadline=None, derandomize=True)
@given(splitters())
def test_a_unit_has_one_fold_and_a_class_in_one_unit_has_none(splitter):
    fold_of = splitter.folds(4, np.random.default_rng(0))
    units = np.arange(len(splitter)) if splitter.units is None else splitter.units
    assert all(np.ptp(fold_of[units == each]) == 0 for each in units)
    assert set(fold_of) <= {NO_FOLD, 0, 1, 2, 3}
    for each in set(splitter.strata):
        if not np.ptp(units[splitter.strata == each]):
            assert (fold_of[splitter.strata == each] == NO_FOLD).all()


@pytest.mark.parametrize("size", [1, 5])
def test_each_class_gives_its_share(size):
    strata = np.repeat([0, 1, 2], [1000, 100, 50])
    splitter, rng = Splitter(strata, np.arange(1150) // size), np.random.default_rng(0)
    assert np.bincount(strata[splitter.hold_out(0.2, rng).test]).tolist() == [200, 20, 10]
    for _, test in splitter.splits(5, 5, rng):
        assert np.bincount(strata[test]).tolist() == [200, 20, 10]


def test_the_latest_rows_are_tested_whatever_their_order():
    times = np.random.default_rng(0).permutation(600).astype(float)
    splitter, rng = Splitter(np.zeros(600, int), None, times), np.random.default_rng(0)
    assert sorted(times[splitter.hold_out(0.2, rng).test]) == list(range(480, 600))
    assert [times[test].min() for _, test in splitter.splits(3, 3, rng)] == [500, 400, 300]


def test_a_number_of_folds_means_scikit_learns_unless_there_are_copies():
    y = np.arange(90) % 3
    found = Splitter(y).as_in_scikit_learn(3, y, y, None, by_class=True)
    assert_array_equal([test for _, test in found], [t for _, t in StratifiedKFold(3).split(y, y)])
    copied = Splitter(y, np.arange(90) % 30).as_in_scikit_learn(3, y, y, None, by_class=True)
    assert all(not set(train % 30) & set(test % 30) for train, test in copied)


def test_chunks_that_lie_apart_agree_on_groups_and_on_the_time():
    rng = np.random.default_rng(0)
    keys, times = rng.integers(300, size=6000).astype(np.uint64), rng.random(6000)
    rule = SplitRule.of(Splitter(np.zeros(6000, int), None, times), 0.2, has_groups=True)
    chunks = np.array_split(np.arange(6000), 7)
    sides = np.hstack([rule.sides(0 * own, keys[own], times[own], 5, rng) for own in chunks])
    is_train, is_test = sides == rule.TRAIN, sides == rule.TEST
    assert not set(keys[is_train]) & set(keys[is_test])
    assert times[is_train].max() < times[is_test].min()
    assert is_test.mean() == pytest.approx(0.2 / 3, rel=0.25)


def equal_rows(X, y, weights=None):
    X = X if sp.issparse(X) else X.astype(float)
    return EqualRows.find(X, y, np.ones(len(y)) if weights is None else weights, Job(1))


@pytest.mark.parametrize("columns", [1, 5])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_equal_rows_of_continuous_columns_are_copies(columns, form):
    rng = np.random.default_rng(0)
    X, y, rows = rng.normal(size=(200, columns)), rng.integers(2, size=200), np.arange(700) % 200
    assert_array_equal(equal_rows(form(X[rows]), y[rows]).units(), rows)
    assert equal_rows(form(X), y).units() is None


@pytest.mark.parametrize("noise", [0, 0.3])
def test_equal_rows_of_few_values_are_draws_and_their_copies_are_not(noise):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2000, 7))
    y = (X.sum(axis=1) + (rng.random(2000) < noise)) % 2
    assert equal_rows(X, y).units() is None
    assert len(equal_rows(X, y).observations().rows) == 2000
    assert len(equal_rows(np.tile(X, (3, 1)), np.tile(y, 3)).observations().rows) == 2000


def test_huge_counts_are_expanded_to_a_limit_and_keep_their_sums():
    X, y, counts = np.array([[0], [0], [1], [1]]), np.arange(4) % 2, np.array([1e9, 7, 3e8, 5e8])
    rows, weights = equal_rows(X, y, counts).observations()
    assert len(rows) < 70_000
    np.testing.assert_allclose(np.bincount(rows, weights), counts)
