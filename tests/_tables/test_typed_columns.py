"""Numbers and dates as people type them, against the same values in their plain form."""

import numpy as np
import pandas as pd
import pytest
from apg_rs import SVR, TableEncoder
from apg_rs._tables.numbers import amount_in
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline

RNG = np.random.default_rng(0)


def encoded(cells):
    return TableEncoder().fit_transform({"x": cells})


@settings(derandomize=True, database=None)
@given(
    cents=st.integers(-(10**13), 10**13),
    marks=st.sampled_from([",.", ".,", " ,", " .", "'."]),
    form=st.sampled_from(["{}", "${}", "{} €", "{}%", "EUR {}", "{} kg"]),
    negative=st.sampled_from(["-{}", "({})", "−{}"]),
)
def test_a_dressed_number_has_its_value(cents, marks, form, negative):
    text = form.format(f"{abs(cents) / 100:,.2f}".translate(str.maketrans(",.", marks)))
    amount = amount_in(negative.format(text) if cents < 0 else text)
    assert amount.value(False) == amount.value(True) == cents / 100


@pytest.mark.parametrize(
    "text", ["1,2,3", "12.03.2024", "1-2", "555-1234", "10.0.0.1", "(1", "V57", "1_000", "1/2", "-"]
)
def test_other_text_is_no_number(text):
    assert amount_in(text) is None


def test_consecutive_years_are_used():
    assert np.corrcoef(encoded(np.arange(1950, 2020))[:, 0], range(70))[0, 1] == pytest.approx(1)


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y", "%Y-%m", "%b %Y"])
def test_the_first_of_each_month_is_a_date(spelling):
    months = pd.date_range("1920-01", periods=60, freq="MS")
    np.testing.assert_array_equal(encoded(months.strftime(spelling)), encoded(months))


def test_years_of_two_digits_keep_their_order():
    births = pd.date_range("1940-01-13", "2005-12-31", 300).floor("D")
    np.testing.assert_array_equal(encoded(births.strftime("%d/%m/%y")), encoded(births))


@pytest.mark.parametrize("spelling", ["%d %b %Y", "%B %d, %Y", "%d.%m.%Y", "%m/%d/%Y"])
def test_another_spelling_is_read_at_prediction(spelling):
    days = pd.date_range("2022-01-01", periods=400)
    encoder = TableEncoder().fit({"x": days.strftime("%Y-%m-%d")})
    found = encoder.transform({"x": days[255:257].strftime(spelling)})
    np.testing.assert_array_equal(found, encoder.transform({"x": days[255:257]}))


def test_a_doubtful_spelling_is_refused_at_prediction():
    encoder = TableEncoder().fit({"x": pd.date_range("2022-01-01", periods=400)})
    with pytest.raises(ValueError, match="day or the month"):
        encoder.transform({"x": ["01/02/2022"]})


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York", "UTC"])
def test_the_local_hour_counts(zone):
    zoned = pd.Series(pd.date_range("2024-01-01", periods=900, freq="7h", tz=zone))
    encoder = TableEncoder().fit({"x": zoned})
    expected = encoded(zoned.dt.tz_localize(None))
    for times in (zoned, zoned.dt.tz_localize(None), zoned.astype(str)):
        np.testing.assert_array_equal(encoder.transform({"x": times}), expected)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Europe/Berlin", "Europe/London"])
def test_a_time_in_another_zone_is_the_same_moment(zone):
    zoned = pd.Series(pd.date_range("2024-01-01", periods=900, freq="7h", tz=zone))
    encoder = TableEncoder().fit({"x": zoned})
    zoned = zoned[zoned.dt.month.isin([1, 7])]
    found = encoder.transform({"x": zoned.dt.tz_convert("UTC")})
    np.testing.assert_array_equal(found, encoder.transform({"x": zoned}))


def test_a_code_among_few_values_is_a_missing_value():
    ratings, is_gap = RNG.integers(1, 6, 500).astype(float), RNG.random(500) < 0.3
    with pytest.warns(UserWarning, match="-999 counts as missing"):
        found = encoded(np.where(is_gap, -999, ratings))
    np.testing.assert_array_equal(found, encoded(np.where(is_gap, np.nan, ratings)))


def test_namibia_is_not_missing():
    regions = ["NA", None, "EU"] * 30
    model = make_pipeline(TableEncoder(), SVR(epsilon=0.01)).fit({"x": regions}, [1, 2, 3] * 30)
    np.testing.assert_allclose(model.predict({"x": regions[:3]}), [1, 2, 3], atol=0.05)


def test_truth_is_one_and_zero():
    ones = np.arange(40) % 3 == 0
    for fitted, given_later in [(ones.astype(int), ones), (ones, ones.astype(int))]:
        encoder = TableEncoder().fit({"x": fitted})
        found = encoder.transform({"x": given_later})
        np.testing.assert_array_equal(found, encoder.transform({"x": fitted}))


def test_days_and_durations_are_not_mistaken_for_each_other():
    days = np.arange(40) % 13
    durations = pd.to_timedelta(days, "D")
    for fitted, given_later in [(days, durations), (durations, days)]:
        with pytest.raises(ValueError, match="same unit"):
            TableEncoder().fit({"x": fitted}).transform({"x": given_later})


def test_a_duration_may_have_words_beside_it():
    cells = [*pd.to_timedelta(range(30), "h").to_pytimedelta(), "n/a", "unknown"]
    with pytest.warns(UserWarning, match="'unknown' among its numbers"):
        assert np.corrcoef(encoded(cells)[:30, 0], range(30))[0, 1] == pytest.approx(1)


@pytest.mark.parametrize("spelling", ["%y/%m/%d", "%d/%m/%y"])
def test_the_order_of_three_pairs_of_digits_is_that_of_the_closer_dates(spelling):
    days = pd.date_range("2020-01-01", "2023-12-31", 200).floor("D")
    np.testing.assert_array_equal(encoded(days.strftime(spelling)), encoded(days))


def test_no_other_row_changes_how_a_date_is_read():
    encoder = TableEncoder().fit(
        {"x": pd.date_range("2022-01-01", periods=400).strftime("%d/%m/%Y")}
    )
    found = encoder.transform({"x": ["13/09/2022", "13 Sept 2022", "September 13th, 2022"]})
    assert (found == encoder.transform({"x": ["2022-09-13"]})).all()
    with pytest.raises(ValueError, match="row 2 has '03/15/2022'"):
        encoder.transform({"x": ["03/04/2022", "03/15/2022"]})
