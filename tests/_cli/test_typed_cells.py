"""Cells as people type them give the model of the plain ones: in a file, its frame and Parquet."""

import csv
import json

import apg_rs
import numpy as np
import pandas as pd
import pytest
from terminal import apg, columns_of, fit, plants, predict, refusal, text_of, without, write

pytestmark = pytest.mark.usefixtures("in_empty_folder")

RNG = np.random.default_rng(0)
PRICES = (RNG.uniform(-300, 4000, 80) * 4).round() / 4
TABLE = without(plants(), "crop")
DRESSES = {
    "thousands": "{:,.2f}".format,
    "dollars": lambda price: f"{'-' if price < 0 else ''}${abs(price):,.2f}",
    "percent": "{:.2f}%".format,
    "a unit": "{} kg".format,
    "French": lambda price: f"{price:,.2f}".replace(",", "\N{NARROW NO-BREAK SPACE}").replace(
        ".", ","
    ),
    "German": lambda price: f"{price:,.2f} €".translate(str.maketrans(",.", ".,")),
    "Swiss": lambda price: f"CHF {price:,.2f}".replace(",", "'"),
    "brackets": lambda price: f"({-price:,.2f})" if price < 0 else f"{price:,.2f}",
    "a true minus": lambda price: f"{price}".replace("-", "−"),
}


def answers(content, *flags, target="kind"):
    fit(content, *flags, target=target)
    return predict(content, *["-p"] * (target == "kind")).stdout


def kinds(content):
    return json.loads(fit(content, "--json").stdout)["columns"]


@pytest.mark.parametrize("dress", DRESSES)
def test_dressed_numbers_are_numbers_as_a_feature_and_as_the_target(dress):
    plain, dressed = TABLE | {"price": PRICES}, TABLE | {"price": [*map(DRESSES[dress], PRICES)]}
    assert answers(dressed) == answers(plain) != answers(TABLE)
    assert answers(dressed, target="price") == answers(plain, target="price")


def test_a_spreadsheets_error_is_a_missing_value():
    failed, empty = (TABLE | {"price": [mark, *PRICES[1:]]} for mark in ("#DIV/0!", ""))
    assert answers(failed) == answers(empty)


def test_another_currency_at_prediction_is_refused():
    fit(TABLE | {"price": [f"${abs(price)}" for price in PRICES]})
    euros = write(TABLE | {"price": [f"€{abs(price)}" for price in PRICES]})
    assert "same unit" in refusal("predict", "model.apg", euros)


def test_points_between_thousands_are_known_by_the_other_numbers():
    counts = np.abs(PRICES).astype(int)
    dotted = [f"{count:,}".replace(",", ".") for count in counts]
    table = without(TABLE, "height", "leaf width")
    assert answers(text_of(table | {"n": dotted}, delimiter=";")) == answers(table | {"n": counts})


def test_points_that_may_be_between_thousands_get_a_notice():
    dotted = [f"{1 + at % 7}.{at * 37 % 1000:03}" for at in range(80)]
    table = without(TABLE, "height", "leaf width") | {"n": dotted}
    assert "--decimal-comma" in fit(text_of(table, delimiter=";")).stderr


@pytest.mark.parametrize("word", ["3+", ">20", "not_applicable", "V57", "inf"])
def test_a_word_among_numbers_is_a_category_and_the_numbers_keep_their_order(word):
    numbers = np.arange(120) % 12
    cells = [word if number == 11 else str(number) for number in numbers]
    table = {"children": cells, "y": np.where(numbers == 11, -5.0, numbers) + RNG.random(120) / 99}
    assert f"{word!r} among its numbers" in fit(table, "-C", 100, target="y").stderr
    found = columns_of(predict({"children": ["2", "4.5", "9", word]}).stdout)["prediction"]
    np.testing.assert_allclose(np.array(found, float), [2, 4.5, 9, -5], atol=0.6)


def test_a_bare_na_among_quoted_labels_is_missing():
    text = text_of(TABLE, quoting=csv.QUOTE_ALL).replace('"moss"', "NA").replace("fern", "NA")
    report = json.loads(fit(text, "--json").stdout)
    assert (report["classes"], report["rows"]) == (["NA", "reed"], 80 - TABLE["kind"].count("moss"))


def test_arff_has_the_declared_classes():
    labels = ["ill % a comment", "'ill'", ' "ill"', "well", " 'well' %", '"well"']
    rows = "".join(f"{at % 6},{labels[at % 6]}\n" for at in range(60))
    text = f"@relation r\n@attribute x real\n@attribute kind {{ill,well}}\n@data\n{rows}"
    assert json.loads(fit(text, "--json").stdout)["classes"] == ["ill", "well"]


def test_serial_days_under_the_name_of_a_date_are_dates():
    days = 45_000 + RNG.integers(0, 900, 80)
    written = (np.datetime64("1899-12-30") + days).astype(str)
    flags = "--time", "none"
    assert answers(TABLE | {"date": days}, *flags) == answers(TABLE | {"date": written}, *flags)


DECLARED = {
    "a dictionary of numbers": pd.Categorical((100 + np.arange(80) % 30).astype(str)),
    "float32 categories": pd.Categorical(np.float32([0.1, 0.2, 0.7, 1.3] * 20)),
    "months": pd.period_range("1920-01", periods=80, freq="M"),
    "quarters": pd.period_range("1990Q1", periods=80, freq="Q"),
    "weeks": pd.period_range("2020-01-01", periods=80, freq="W"),
    "weeks to Wednesday": pd.period_range("2020-01-01", periods=80, freq="W-WED"),
    "years": pd.period_range("1900", periods=80, freq="Y"),
    "minutes": pd.period_range("2020-01-01", periods=80, freq="min"),
    "truth": np.arange(80) % 3 == 0,
    "durations": pd.to_timedelta(np.arange(80) % 17, "D"),
    "zoned times": pd.date_range("2024-03-01", periods=80, freq="19h", tz="Europe/Oslo"),
}


@pytest.mark.parametrize("column", DECLARED)
def test_parquet_and_its_frame_give_one_model(column):
    frame = pd.DataFrame(TABLE | {"x": DECLARED[column]})
    fit(frame.to_parquet(), "--time", "none")
    written = predict(frame.to_parquet(), "-p")
    assert "warning" not in written.stderr
    found = np.array(list(columns_of(written.stdout).values())[1:], float).T
    loaded = apg_rs.load("model.apg")
    np.testing.assert_allclose(loaded.predict_proba(frame), found)
    encoder = apg_rs.TableEncoder().fit(frame.drop(columns="kind"))
    assert "x" in encoder.source_columns_
    np.testing.assert_allclose(
        encoder.transform(frame), loaded._columns.transform(frame), atol=1e-12
    )


def test_a_table_without_a_useful_column_names_those_left_out():
    table = {"tag": [f"t{at}" for at in range(80)], "one": [1] * 80, "kind": TABLE["kind"]}
    error = refusal("fit", write(table), "-t", "kind", "-o", "model.apg")
    assert "'tag'" in error
    assert "'one', which has only one value" in error


def test_free_text_is_found_and_can_be_overruled():
    notes = [f"a {kind} in plot {at}" for at, kind in enumerate(TABLE["kind"])]
    assert kinds(TABLE | {"note": notes})["text"] == ["note"]
    assert json.loads(fit(TABLE, "--text", "soil", "--json").stdout)["columns"]["text"] == ["soil"]
    assert "soil" in apg("info", "model.apg").stdout


THOUSANDS = [f"{count:,}" for count in RNG.integers(1000, 9999, 80)]


def test_one_typing_slip_does_not_change_a_columns_decimal_mark():
    plain = [cell.replace(",", "") for cell in THOUSANDS[1:]]
    assert answers(TABLE | {"n": ["12,34", *THOUSANDS[1:]]}) == answers(
        TABLE | {"n": ["12.34+", *plain]}
    )


def test_a_model_reads_a_doubtful_cell_as_it_read_its_training_rows():
    table = {"n": [cell.replace(",", ".") for cell in THOUSANDS], "y": PRICES}
    fit(text_of(table, delimiter=";"), target="y")
    expected = predict("n\n4.25\n").stdout
    for text in ("n\n4.250\n", "n;other\n4.250;2,5\n", "n;other\n4.250;1\n120;1\n"):
        assert predict(text).stdout.startswith(expected)
    assert "decimal mark" in refusal("predict", "model.apg", write("n;other\n4.250;1\n12,34;1\n"))


def test_a_header_with_the_wanted_names_settles_the_delimiter():
    notes = [f"a {kind}; in plot; {at}" for at, kind in enumerate(TABLE["kind"])]
    fit({"note": notes, "kind": TABLE["kind"]})
    assert columns_of(predict({"note": notes}).stdout)["prediction"] == TABLE["kind"]
