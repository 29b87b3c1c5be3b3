"""Each row is answered for what it is: of a known or a new group, within the dates or later."""

import json

import apg_rs
import numpy as np
import pandas as pd
import pytest
from apg_rs import AutoKernelClassifier, AutoKernelRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from terminal import apg, columns_of, write

START = pd.Timestamp("2020-01-01")


def fitted(X, y, **options):
    return AutoKernelRegressor(random_state=0, **options).fit(X, y)


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def widths(model, X):
    return np.diff(model.predict_interval(X))[:, 0]


def coverage(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


def visits(patients, days, seed):
    """A dose's effect, a level for each patient of deviation 1, and noise of 0.3."""
    rng, levels = np.random.default_rng(seed), np.random.default_rng(99).normal(size=1000)
    X = pd.DataFrame({"who": [f"p{i}" for i in patients], "dose": rng.normal(size=len(patients))})
    X = X if days is None else X.assign(day=START + pd.to_timedelta(days, "D"))
    return X, (X.dose + levels[patients] + rng.normal(0, 0.3, len(X))).to_numpy()


def series(days, seed=0, slope=0.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"day": START + pd.to_timedelta(days, "D"), "x": rng.normal(size=len(days))})
    return X, (X.x + (days % 7 > 4) + slope * days + rng.normal(0, 0.3, len(X))).to_numpy()


@pytest.fixture(scope="module")
def of_patients():
    return fitted(*visits(np.arange(1200) % 200, None, 0), split_by="who")


def test_a_known_group_gains_and_a_new_one_gets_the_general_model(of_patients):
    model, patients = of_patients, np.arange(1000) % 200
    known, new = visits(patients, None, 1), visits(200 + np.arange(800), None, 2)
    # The best possible errors are 0.32 and 1.04.
    assert rmse(model, *known) == pytest.approx(model.report_["known"]["rmse"], rel=0.15)
    assert rmse(model, *new) == pytest.approx(model.report_["rmse"], rel=0.15)
    assert rmse(model, *known) < 0.36
    assert rmse(model, *new) < 1.12
    assert widths(model, known[0]).max() < widths(model, new[0]).min()
    assert_allclose([coverage(model, *known), coverage(model, *new)], 0.9, atol=0.05)


def test_rows_without_their_group_are_new_and_a_mixture_changes_no_answer(of_patients):
    X, _ = visits(np.array([3, 700, 5, 800]), None, 1)
    answers = of_patients.predict(X)
    assert_allclose([of_patients.predict(X[i : i + 1])[0] for i in range(4)], answers)
    assert_array_equal(of_patients.predict(X[["dose"]])[1::2], answers[1::2])
    assert_array_equal(of_patients.predict(X.assign(who=None))[1::2], answers[1::2])
    assert_allclose(of_patients.explain(X).sum(axis=1) + of_patients.expected_value_, answers)


def test_a_known_group_gains_for_classes_too():
    X, latent = visits(np.arange(3000) % 150, None, 0)
    y = np.random.default_rng(1).random(3000) < expit(2 * latent)
    model = AutoKernelClassifier(split_by="who", random_state=0).fit(X[:2000], y[:2000])
    known, new = (model.score(rows[2000:], y[2000:]) for rows in (X, X[["dose"]]))
    assert known > new + 0.04


def test_a_known_group_gains_on_later_dates(tmp_path):
    rng, patients = np.random.default_rng(0), np.arange(1500) % 150
    model = fitted(*visits(patients, rng.integers(300, size=1500), 0), split_by="who")
    later = rng.integers(300, 330, 1500)
    known, new = visits(patients, later, 1), visits(patients + 200, later, 1)
    assert rmse(model, *known) < 0.4
    assert model.report_["known_groups"]["rmse"] < 0.45 < 0.8 < model.report_["rmse"]
    assert min(coverage(model, *known), coverage(model, *new)) > 0.8
    apg_rs.save(model, tmp_path / "model.apg")
    both = pd.concat([known[0], new[0]])
    assert_array_equal(
        apg_rs.load(tmp_path / "model.apg").predict_interval(both), model.predict_interval(both)
    )


def test_the_week_and_a_steady_trend_go_on():
    X, y = series(np.arange(900), slope=0.01)
    # The last level alone would leave 0.92, and the noise is 0.3.
    assert rmse(fitted(X[:750], y[:750]), X[750:], y[750:]) < 0.5


def test_a_level_that_has_moved_is_followed_and_not_taken_for_a_trend():
    X, y = series(np.arange(900))
    y = y + 3 * (np.arange(900) > 700)
    assert rmse(fitted(X[:800], y[:800]), X[800:], y[800:]) < 0.7


def test_intervals_grow_with_the_distance_from_the_dates_even_a_century_ahead():
    days = np.r_[:400, 1500:1900]
    X, y = series(days)
    y = y + np.random.default_rng(1).normal(0, 0.1, 800).cumsum()
    model = fitted(X, y)
    asked = series(np.array([200, 1904, 2205, 4005, 38_402, 900]))[0].assign(x=0.0)
    within, *ahead, in_gap = widths(model, asked)
    assert within < min(ahead[0], in_gap / 1.5)
    assert (np.diff(ahead) > 0).all()
    assert np.abs(model.predict(asked) - y.mean()).max() < 3 * np.ptp(y)


@pytest.mark.parametrize(
    "days",
    [np.arange(600) // 200, np.random.default_rng(0).pareto(1, 600).cumsum().round(3)],
    ids=["three dates", "uneven steps"],
)
def test_awkward_times_give_a_usable_model(days):
    model = fitted(*series(days), time="day")
    assert rmse(model, *series(days, 1)) < 0.65
    assert rmse(model, *series(days.max() + np.arange(1, 200), 2)) < 0.8


def test_a_forecast_goes_on_from_the_rows_after_a_gap_of_years():
    model = fitted(*series(np.r_[:600, 2000:2060], slope=0.05))
    assert rmse(model, *series(np.arange(2060, 2120), 1, slope=0.05)) < 4


def test_a_date_between_three_has_no_narrower_interval_than_the_noise():
    model = fitted(*series(np.arange(600) // 200 * 28), time="day")
    assert coverage(model, *series(np.repeat([1, 42, 57], 200), 1)) > 0.85


def test_a_patient_who_comes_back_is_not_taken_for_the_days_of_the_first_visits():
    patients = np.arange(1000) // 5
    model = fitted(*visits(patients, 3 * patients + np.arange(1000) % 3, 0), split_by="who")
    later = visits(patients, np.full(1000, 604), 1)
    assert rmse(model, *later) < 0.45
    assert coverage(model, *later) > 0.8


@pytest.mark.filterwarnings("ignore:Filled")
def test_a_missing_date_or_number_of_a_group_is_not_a_known_one():
    model, (X, y) = fitted(*series(np.arange(601), slope=0.02)), series(np.full(200, 602), 1, 0.02)
    assert rmse(model, X.assign(day=pd.NaT), y) < 1
    assert widths(model, X.assign(day=pd.NaT)).min() > 4 * widths(model, X).mean()
    X, y = visits(np.arange(990) % 99, None, 0)
    model = fitted(X.assign(who=np.arange(990) % 99), y, split_by="who", numeric=["who"])
    assert coverage(model, X.assign(who=np.nan), y) > 0.75


@pytest.mark.parametrize("placeholder", ["1900-01-01", "9999-12-31"])
def test_placeholder_dates_count_as_missing(placeholder):
    X, y = series(np.arange(700), slope=0.01)
    marked = X.assign(day=X.day.dt.strftime("%F").where(X.index % 50 > 0, placeholder))
    with pytest.warns(UserWarning, match="far from its other dates"):
        model = fitted(marked[:600], y[:600])
    blank = fitted(marked[:600].replace(placeholder, None), y[:600])
    assert_array_equal(model.predict(X[600:]), blank.predict(X[600:]))


def test_a_table_of_the_time_alone_gives_a_forecast_that_can_be_saved(tmp_path):
    steps = np.arange(300)
    y = steps / 50 + np.random.default_rng(0).normal(0, 0.3, 300)
    apg_rs.save(fitted({"step": steps[:260]}, y[:260], time="step"), tmp_path / "model.apg")
    assert coverage(apg_rs.load(tmp_path / "model.apg"), {"step": steps[260:]}, y[260:]) > 0.8


def test_a_date_that_says_nothing_costs_next_to_nothing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(4000, 3)), columns=list("abc"))
    y = np.sin(2 * X.a) + X.b * X.c + rng.normal(0, 0.5, 4000)
    X["d"] = START + pd.to_timedelta(rng.integers(14_000, size=4000), "D")
    errors = [
        rmse(fitted(X[:2000], y[:2000], time=time), X[2000:], y[2000:]) for time in ("d", None)
    ]
    assert errors[0] < 1.03 * errors[1]


@pytest.mark.usefixtures("in_empty_folder")
def test_the_commands_report_both_scores_draw_the_forecast_and_know_padded_groups():
    pytest.importorskip("matplotlib")
    X, y = visits(np.arange(600) % 60, np.arange(600) // 3, 0)
    X = X.drop(columns="who").assign(patient=[f"{i % 60:03}" for i in range(600)])
    path = write(X.assign(y=y).to_csv(index=False))
    text = apg("fit", path, "-t", "y", "-o", "model.apg", "--plot", "a.svg").stdout
    assert text.index("Held out") < text.index("later rows of a known")
    with open("a.svg") as picture:
        assert "90% interval" in picture.read()
    report = json.loads(apg("info", "model.apg", "--json").stdout)
    assert report["model"]["known"]["rmse"] < 0.5 < report["held_out"]["rmse"]

    def error(table):
        result = apg("predict", "model.apg", write(table.to_csv(index=False)))
        return np.std(np.array(*columns_of(result.stdout).values(), float) - y)

    assert error(X) < 0.4 < 0.7 < error(X.drop(columns="patient"))
