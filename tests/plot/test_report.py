"""The page, against effects and scores that are known."""

import numpy as np
import pandas as pd
import pytest
from apg_rs import SVC, AutoKernelClassifier, AutoKernelRegressor, TableModel, load, plot, save
from apg_rs._auto.dependence import dependences
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

pytestmark = pytest.mark.filterwarnings("ignore:.*[Cc]olumn")

RNG = np.random.default_rng(0)
FLATS = pd.DataFrame(
    {
        "$area$": RNG.lognormal(4, 1.3, 700),
        "town": RNG.choice(["Ayr", "$E^{$", "Rye"], 700),
        "listed": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(300, size=700), "D"),
    }
)
RENTS = (
    100 * np.log(FLATS["$area$"])
    + 150 * (FLATS["town"] == "Rye")
    + 80 * (FLATS["listed"].dt.day_of_week == 5)
    + RNG.normal(0, 5, 700)
)


def words(figure):
    figure.savefig("page.png", dpi=30)
    return "\n".join(text.get_text() for text in figure.findobj(Text))


@pytest.mark.parametrize("granules", [None, 64])
def test_effects_are_in_the_tables_own_units(granules):
    model = AutoKernelRegressor(time=None, max_granules=granules, random_state=0).fit(FLATS, RENTS)
    area, town, day = dependences(model)
    assert area.values[-1] == pytest.approx(FLATS["$area$"].quantile(0.98), rel=0.4)
    assert_allclose(np.ptp(area.answers[1:, 0] - 100 * np.log(area.values[1:])), 0, atol=30)
    by_town = dict(zip(town.values, town.answers[:, 0], strict=True))
    assert by_town["Rye"] - by_town["Ayr"] == pytest.approx(150, abs=15)
    assert (day.title, day.values[day.answers.argmax()]) == ("listed, by weekday", "Sat")


@pytest.mark.usefixtures("in_empty_folder")
def test_the_page_scores_the_held_out_rows_or_those_that_it_is_given():
    is_dear = RNG.normal(0, 80, 700) + RENTS > 600
    model = AutoKernelClassifier(time=None, random_state=0).fit(FLATS[:500], is_dear[:500])
    assert "500 held-out rows (at random)" in words(plot.report(model, figure=Figure()))
    found = words(plot.report(model, FLATS[500:], is_dear[500:], figure=Figure()))
    area = roc_auc_score(is_dear[500:], model.predict_proba(FLATS[500:])[:, 1])
    assert all(each in found for each in (f"{area:.3f}", "200 further rows", "$E^{$", "Gains"))
    with pytest.raises(ValueError, match="both X and y"):
        plot.report(model, FLATS)
    with pytest.raises(ValueError, match="an auto model or a TableModel"):
        plot.report(SVC().fit([[0], [1]], [0, 1]))


@pytest.mark.usefixtures("in_empty_folder")
def test_a_saved_model_keeps_its_score_and_its_effects():
    save(model := TableModel().fit(FLATS.assign(rent=RENTS), "rent"), "model.apg")
    fresh, loaded = (
        words(plot.report(each, figure=Figure())) for each in (model, load("model.apg"))
    )
    assert "Residuals" in fresh
    for each in (
        "the latest rows by 'listed'",
        f"{model.report_['held_out']['rmse']:.5g}",
        "The mean rent",
    ):
        assert each in fresh
        assert each in loaded


def test_rows_without_weight_are_not_drawn():
    weights = 1.0 * (np.arange(700) % 2)
    model = TableModel(time=None).fit(FLATS, RENTS + 5000 * (1 - weights), weights)
    (dots,) = plot.report(model, figure=Figure()).axes[1].collections
    assert dots.get_offsets().max() < 2000
