"""`TableEncoder`, against scikit-learn's encoders and across kinds of table."""

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from apg_rs import SVC, TableEncoder, save
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from terminal import visits

TABLE, Y = visits(), np.random.default_rng(1).normal(size=300)


def records(table):
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def accuracy(X, y):
    return cross_val_score(make_pipeline(TableEncoder(), SVC()), X, y, cv=3).mean()


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, records])
def test_every_kind_of_table_gives_the_same_numbers(make):
    expected, found = TableEncoder(), TableEncoder()
    assert_allclose(found.fit_transform(make(TABLE), Y), expected.fit_transform(TABLE, Y))
    assert_allclose(found.transform(make(TABLE)), expected.transform(TABLE))


@pytest.mark.parametrize("names", [list(TABLE), ["signs", "age"], ["signs"]])
def test_a_record_gives_its_row(names):
    table = {name: TABLE[name] for name in names}
    encoder = TableEncoder().fit(table, Y)
    rows = [encoder.transform(each) for each in records(table)]
    assert_allclose(np.vstack(rows), encoder.transform(table), atol=1e-9)


def test_the_names_lead_back_to_the_columns():
    encoder = TableEncoder().set_output(transform="pandas")
    frame = encoder.fit_transform(pd.DataFrame(TABLE), Y)
    assert list(frame)[:6] == [
        "age",
        "age_missing",
        "ward_east",
        "ward_west",
        "doctor_target0",
        "arrived",
    ]
    assert [name.partition("_")[0] for name in frame] == encoder.source_columns_.tolist()
    assert frame["age_missing"].tolist() == frame["signs_missing"].tolist()[::-1] == [1] + [0] * 299


def test_plain_numbers_and_categories_are_scikit_learns():
    frame = pd.DataFrame({"x": np.random.default_rng(0).random(300), "ward": TABLE["ward"]})
    frame["floor"] = pd.Categorical(np.arange(300) % 3)
    numbers = StandardScaler().fit_transform(frame[["x"]])
    bits = OneHotEncoder(sparse_output=False).fit_transform(frame[["ward", "floor"]])
    assert_allclose(TableEncoder().fit_transform(frame), np.hstack([numbers, bits]))


@pytest.mark.parametrize("spoil", ["outliers", "heavy tails"])
def test_extreme_numbers_do_no_harm(spoil):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4))
    y = X[:, 0] * X[:, 1] + X[:, 2] > 0
    spoilt = np.where(rng.random(X.shape) < 0.01, 1e9, X) if spoil == "outliers" else np.exp(2 * X)
    standard = cross_val_score(make_pipeline(StandardScaler(), SVC()), spoilt, y, cv=3).mean()
    assert accuracy(spoilt, y) > 0.9 > 0.8 > standard


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.floats(-1e300, 1e300), min_size=4, max_size=20, unique=True))
def test_scaling_keeps_the_order_and_stays_finite(values):
    encoder = TableEncoder(numeric=["x"]).fit({"x": values[::2]})
    scaled = encoder.transform({"x": sorted(values)})[:, 0]
    assert np.isfinite(scaled).all()
    assert (np.diff(scaled) >= 0).all()


@pytest.mark.parametrize("y", [Y, Y > 0, np.digitize(Y, [-0.5, 0.5])])
def test_target_encoding_is_scikit_learns_but_for_its_unit(y):
    frame = pd.DataFrame(TABLE)[["doctor"]]
    ours = TableEncoder().fit(frame, y).transform(frame)
    theirs = TargetEncoder(smooth=10).fit(frame, y).transform(frame)
    assert_allclose(StandardScaler().fit_transform(ours), StandardScaler().fit_transform(theirs))


def test_no_row_is_encoded_by_its_own_target():
    rng = np.random.default_rng(0)
    table, noise = {"shop": [f"s{at}" for at in rng.integers(900, size=3000)]}, rng.random(3000)
    encoder = TableEncoder()
    assert abs(np.corrcoef(encoder.fit_transform(table, noise)[:, 0], noise)[0, 1]) < 0.1
    assert np.corrcoef(encoder.transform(table)[:, 0], noise)[0, 1] > 0.4


@pytest.mark.parametrize("part", ["hour", "day_of_week", "month"])
def test_dates_show_their_cycles(part):
    frame = pd.DataFrame(visits(1200))[["arrived"]]
    values = getattr(frame["arrived"].dt, part)
    assert accuracy(frame, values > values.median()) > 0.9


def test_identifiers_and_free_text_are_left_out_with_a_warning():
    table = {"id": range(300), "note": [f"seen {at} times" for at in range(300)], "x": Y}
    with pytest.warns(UserWarning, match="'id'.*`numeric`.*'note'.*`categorical`"):
        assert TableEncoder().fit(table).get_feature_names_out().tolist() == ["x"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"age": "old"}, "'age' holds numbers, but row 1 has 'old'"),
        ({"age": np.inf}, "row 1 has 'inf'"),
        ({"arrived": "soon"}, "'arrived' holds dates"),
        ({"signs": [1, 2]}, "lists of 3 finite numbers"),
        ({"signs": "high"}, "lists of 3 finite numbers"),
    ],
)
def test_a_cell_of_another_kind_is_refused(change, cause):
    with pytest.raises(ValueError, match=cause):
        TableEncoder().fit(TABLE, Y).transform(records(TABLE)[1] | change)


def test_onnx_gives_the_same_numbers(tmp_path):
    encoder = TableEncoder().fit(TABLE, Y)
    save(encoder, tmp_path / "encoder.onnx")
    table = TABLE | {
        "doctor": ["Dr New", *TABLE["doctor"][1:]],
        "age": [1e6, *TABLE["age"][::-1][1:]],
    }
    inputs = {
        "age": np.array(table["age"], np.float32)[:, None],
        "ward": np.array(table["ward"], object)[:, None],
        "doctor": np.array(table["doctor"], object)[:, None],
        "arrived": np.array(table["arrived"], "M8[s]").astype(np.float64)[:, None],
        "signs": np.array([each or [np.nan] * 3 for each in table["signs"]], np.float32),
    }
    (found,) = onnxruntime.InferenceSession(tmp_path / "encoder.onnx").run(None, inputs)
    with pytest.warns(UserWarning, match="Dr New"):
        assert_allclose(found, encoder.transform(table), atol=1e-5)


def test_an_array_is_matched_by_position():
    frame = pd.DataFrame({"a": Y, "b": Y**2})
    encoder = TableEncoder().fit(frame)
    assert_array_equal(encoder.transform(frame.to_numpy()), encoder.transform(frame[["b", "a"]]))


def test_a_skewed_column_without_heavy_tails_is_only_standardised():
    X = np.random.default_rng(0).exponential(size=(1000, 1))
    assert_allclose(
        TableEncoder().fit(X).transform(3 * X), StandardScaler().fit(X).transform(3 * X)
    )


def test_a_null_among_arrows_categories_is_missing():
    column = pa.chunked_array([pa.array(["a", None, "b"]).dictionary_encode()])
    encoder = TableEncoder().fit(pa.table({"v": column}))
    assert encoder.get_feature_names_out().tolist() == ["v_missing", "v_a", "v_b"]


def test_gaps_among_durations_and_within_a_list():
    stays = [None, pd.Timedelta("1s"), pd.NaT, pd.Timedelta("3s")]
    encoder = TableEncoder(scale=False).fit({"v": [[1, 2], [3, 4], [5, 6], [7, 8]], "t": stays})
    assert encoder.transform({"v": [1.0, None], "t": pd.Timedelta("1min")}).tolist() == [[1, 5, 60]]


@pytest.mark.parametrize("y", [np.ones(300), np.column_stack([Y, Y])])
def test_any_y_will_do_where_no_column_needs_it(y):
    table = {name: TABLE[name] for name in ("age", "ward")}
    assert_array_equal(TableEncoder().fit_transform(table, y), TableEncoder().fit_transform(table))


def test_long_codes_stay_apart_and_names_stay_unique():
    table = {"code": 2**60 + np.arange(3), "a": [1, None, 3], "a_missing": [4, 5, 7]}
    names = TableEncoder(categorical=["code"]).fit(table).get_feature_names_out()
    assert len(set(names)) == len(names) == 6


def test_a_stray_among_dates_is_named():
    table = {"x": Y, "day": ["0000-00-00", *map(str, TABLE["arrived"][1:])]}
    with pytest.warns(UserWarning, match="'0000-00-00' among its dates"):
        assert "day_missing" in TableEncoder().fit(table).get_feature_names_out()


@pytest.mark.parametrize("share", [0.3, 0.6])
def test_a_frequent_code_leaves_the_other_values_room(share):
    rng = np.random.default_rng(0)
    values, is_code = rng.normal(size=900), rng.random(900) < share
    encoded = TableEncoder().fit_transform({"v": np.where(is_code, -9999, values)})[:, 0]
    assert encoded[~is_code].std() > 0.05
    assert np.corrcoef(encoded[~is_code], values[~is_code])[0, 1] > 0.999


@pytest.mark.parametrize(
    "cells", [np.array([1, 2.5, -999.9], "f4"), np.ma.masked_equal([1, 2.5, 7], 7)]
)
def test_a_gap_may_be_a_marker_in_float32_or_a_mask(cells, tmp_path):
    encoder = TableEncoder(missing=["-999.9"])
    expected = [[-1, 0], [1, 0], [0, 1]]
    assert_allclose(encoder.fit_transform({"v": cells}), expected)
    save(encoder, tmp_path / "encoder.onnx")
    given = {"v": np.array([[1], [2.5], [-999.9]], "f4")}
    assert_allclose(
        onnxruntime.InferenceSession(tmp_path / "encoder.onnx").run(None, given)[0], expected
    )


def test_a_column_of_years_is_exported_without_a_warning(tmp_path):
    years = {"year": np.random.default_rng(0).integers(2007, 2010, 300)}
    save(TableEncoder().fit(years), tmp_path / "encoder.onnx")
    assert (tmp_path / "encoder.onnx").stat().st_size


def test_an_estimator_that_is_given_text_names_the_encoder():
    with pytest.raises(ValueError, match="could not convert") as caught:
        SVC().fit(pd.DataFrame({"town": ["Ayr", "Ely"]}), [0, 1])
    assert "TableEncoder" in caught.value.__notes__[0]
