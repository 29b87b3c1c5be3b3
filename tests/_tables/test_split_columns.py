"""Which column holds the groups and which the time, by default and as the user says."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from apg_rs import SVC, SVR, AutoKernelClassifier, AutoKernelRegressor, TableModel
from terminal import fit

pytestmark = pytest.mark.usefixtures("in_empty_folder")

ROWS = np.arange(900)
RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.normal(size=900)})
Y = X.x + RNG.normal(0, 0.3, 900)
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(ROWS // 3, "D")
BIRTHS = pd.Timestamp("1930-01-01") + pd.to_timedelta(RNG.integers(27_000, size=900), "D")


def fitted(columns, estimator=None, **options):
    with warnings.catch_warnings(action="ignore"):
        return TableModel(estimator or SVR(), **options).fit(X.assign(**columns), Y)


@pytest.mark.parametrize(
    ("columns", "split_by", "time"),
    [
        ({"patient_id": ROWS // 5}, "patient_id", None),
        ({"CustomerID": [f"C{at % 90}" for at in ROWS]}, "CustomerID", None),
        ({"subject#": ROWS % 12}, "subject#", None),
        ({"line_id": ROWS // 2, "order_id": ROWS // 6}, "order_id", None),
        ({"shop_id": ROWS % 23, "order_id": ROWS // 6}, "order_id", None),
        ({"order_id": ROWS // 2, "user": ROWS % 99}, "user", None),
        ({"region_id": ROWS % 5, "paid": ROWS % 50, "id": ROWS}, None, None),
        ({"user": ROWS // 3 + 0.5, "id_30": ROWS % 50, "category_id": ROWS % 30}, None, None),
        ({"sessionid": ROWS // 3}, "sessionid", None),
        ({"order_id": ROWS // 2, "shop_id": ROWS // 36}, "order_id", None),
        ({"shop_id": ROWS % 50, "month": DAYS[ROWS // 50 * 50]}, None, "month"),
        ({"auto": ROWS % 2, "last_login": DAYS}, None, None),
        ({"when": DAYS}, None, "when"),
        ({"when": DAYS.strftime("%d %b %Y")[::-1]}, None, "when"),
        ({"shipped": RNG.permutation(DAYS + pd.Timedelta("9D")), "sold": DAYS}, None, "sold"),
        ({"birth_date": DAYS, "d": BIRTHS}, None, None),
        ({"closed": DAYS.where(ROWS % 2 == 0), "term": DAYS[ROWS // 300 * 300]}, None, None),
        ({"clock": [f"{at % 24:02}:30" for at in ROWS]}, None, None),
        ({"electricity_meter_id": ROWS // 6}, "electricity_meter_id", None),
        ({"patient_nbr": ROWS // 6, "group": ROWS % 12}, "patient_nbr", None),
        ({"pat_id": ROWS // 6, "group": ROWS % 12}, "pat_id", None),
        ({"airborne_time": DAYS}, None, "airborne_time"),
        ({"when": DAYS.where(ROWS != 7, pd.Timestamp("1900-01-01"))}, None, "when"),
        ({"patient": ROWS % 25, "when": DAYS}, "patient", "when"),
        ({"shop_id": ROWS % 25, "when": DAYS}, None, "when"),
    ],
)
def test_what_is_found_by_default(columns, split_by, time):
    model = fitted(columns)
    assert (model.report_["split_by"], model.report_["time"]) == (split_by, time)
    assert split_by not in model.feature_names_in_
    assert {time, "auto", "shop_id"} & set(columns) <= set(model.feature_names_in_)


def test_the_shops_of_a_table_of_series_are_told_apart():
    shop = ROWS % 25
    table, y = X.assign(shop_id=shop, when=DAYS), Y + 3 * RNG.normal(size=25)[shop]
    assert AutoKernelRegressor(random_state=0).fit(table, y).report_["rmse"] < 0.6


def test_columns_that_are_no_features_still_split_the_rows():
    columns = {"patient_id": ROWS // 5, "date": DAYS}
    model = fitted(columns, AutoKernelRegressor(), features=["x"], holdout=0)
    assert (model.report_["split_by"], model.report_["time"]) == ("patient_id", "date")
    assert model.feature_names_in_.tolist() == ["x"]
    assert fitted(columns, categorical=["date"]).report_["time"] == "date"


def test_the_user_overrules_what_is_found():
    columns = {"patient_id": ROWS // 5, "when": DAYS, "step": ROWS}
    plain = fitted(columns, split_by=None, time=None)
    assert plain.report_["split"].startswith("rows at random")
    assert "patient_id" in plain.feature_names_in_
    assert fitted(columns, categorical=["patient_id"]).report_["split_by"] is None
    both = fitted(columns, split_by="Patient ID", categorical=["patient_id"], time="step")
    assert (both.report_["split_by"], both.report_["time"]) == ("patient_id", "step")
    assert both.feature_names_in_.tolist() == ["x", "patient_id", "when", "step"]
    inner = fitted(columns, AutoKernelRegressor(split_by=None, time="step"), holdout=0)
    assert inner.report_["time"] == inner.estimator_.report_["time"] == "step"


@pytest.mark.parametrize(("cells", "kind"), [(DAYS, "dates"), (ROWS // 3, "numbers")])
def test_times_given_as_the_groups_are_the_time_and_stay_a_feature(cells, kind):
    table = X.assign(time=cells, kind=Y).to_csv(index=False)
    report = json.loads(fit(table, "--split-by", "time", "--json").stdout)
    assert report["split"].startswith("the latest rows by 'time'. To overrule that, set --time to")
    assert "time" in report["columns"][kind]
    assert "rows at random" in fit(table, "--time", "none").stdout


def test_an_arrays_groups_are_named_by_position():
    rows = np.column_stack([X.x, ROWS // 5])
    model = AutoKernelRegressor(split_by="x1", random_state=0).fit(rows, Y)
    assert model.report_["split_by"] == "x1"
    assert model.feature_importances_ == pytest.approx([1, 0], abs=0.01)


def test_the_auto_models_take_the_kinds_of_columns_and_marks_of_gaps():
    table = pd.DataFrame({"code": ROWS % 7, "row": ROWS, "x": X.x.where(ROWS % 9 > 0, -999)})
    options = {"categorical": ["code"], "numeric": ["row"], "missing": ["-999"]}
    model = AutoKernelRegressor(split_by=None, **options).fit(table, Y)
    names = model._encoder.get_feature_names_out().tolist()
    assert names == [*(f"code_{at}" for at in range(7)), "row", "x", "x_missing"]


@pytest.mark.parametrize("make", [AutoKernelClassifier, TableModel])
@pytest.mark.parametrize(
    ("cells", "option", "cause"),
    [
        ("a", "split_by", "at least two groups"),
        (DAYS[0], "time", "at least two times"),
        (None, "time", "at least two times"),
        (np.where(ROWS % 2, "early", "late"), "time", "dates or numbers"),
        (Y > 0, "split_by", "has all rows of a class"),
    ],
)
def test_a_column_that_cannot_split_the_rows_is_refused(make, cells, option, cause):
    with warnings.catch_warnings(action="ignore"):
        with pytest.raises(ValueError, match=cause):
            make(**{option: "by"}).fit(X.assign(by=cells), Y > 0)
        with pytest.raises(ValueError, match="no column 'by'"):
            make(**{option: "by"}).fit(X, Y > 0)


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    ("cells", "option"),
    [
        (ROWS, "split_by"),
        (ROWS % 2, "split_by"),
        (np.where(ROWS % 3, ROWS // 9, np.nan), "split_by"),
        (DAYS.where(ROWS % 3 > 0), "time"),
        (ROWS // 450, "time"),
    ],
)
def test_awkward_groups_and_times_give_a_usable_model(cells, option):
    table = X.assign(by=cells)
    model = TableModel(**{option: "by"}).fit(table, Y)
    lower, upper = model.predict_interval(table).T
    assert model.score(table, Y) > 0.85
    assert np.mean((lower <= Y) & (upper >= Y)) > 0.8


@pytest.mark.sampled(1)
@pytest.mark.parametrize("estimator", [None, "svm"])
def test_a_class_that_only_the_latest_rows_have_is_scored_as_missed_and_then_learned(estimator):

    y = np.where(ROWS >= 850, "new", np.where(X.x > 0, "up", "down"))
    table = X.assign(when=DAYS, mark=ROWS >= 850)
    model = TableModel(estimator and SVC(probability=True)).fit(table, y)
    assert model.report_["held_out"]["accuracy"] <= 130 / 180
    assert model.predict_proba(table).shape == (900, 3)
    assert model.score(table, y) > 0.9
    with pytest.raises(ValueError, match=r"only one class.*latest rows by 'when'"):
        (model if estimator else AutoKernelClassifier()).fit(table, ROWS >= 850)


def test_a_column_that_matters_only_in_the_latest_rows_is_learned():
    promotion = (ROWS > 700) * (ROWS % 2)
    table, y = X.assign(when=DAYS, promotion=promotion), Y + 5 * promotion
    model = AutoKernelRegressor(random_state=0).fit(table[:820], y[:820])
    assert model.score(table[820:], y[820:]) > 0.9
