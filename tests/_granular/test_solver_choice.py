"""`solver`: the rule of "auto", and what each choice leads to."""

import math

import numpy as np
import pytest
from apg_rs import APGSVC, APGSVR, SVC
from apg_rs._base.kernels import Linear, Rbf
from apg_rs._granular.solver_choice import Forecast, favours_exact
from support import noisy


@pytest.mark.parametrize(
    ("forecast", "kernel", "seconds", "expected"),
    [
        pytest.param((5e9, 0.0, False), Rbf(1), math.inf, True, id="quick"),
        pytest.param((5e10, 0.1, False), Rbf(1), math.inf, False, id="slow, and mostly noise"),
        pytest.param((5e10, 0.5, False), Rbf(1), math.inf, True, id="slow, and half noise"),
        pytest.param((1e12, 0.9, False), Rbf(1), math.inf, True, id="slow, and intricate"),
        pytest.param((1e13, 1.0, False), Rbf(1), math.inf, False, id="hours"),
        pytest.param((5e9, 1.0, False), Rbf(1), 1, False, id="past max_time"),
        pytest.param((1e6, 1.0, True), Rbf(1), 1, False, id="stuck, with max_time"),
        pytest.param((1e6, 1.0, True), Linear(), math.inf, False, id="stuck, and linear"),
        pytest.param((1e6, 1.0, True), Rbf(1), math.inf, True, id="stuck, with time enough"),
    ],
)
def test_the_rule(forecast, kernel, seconds, expected):
    assert favours_exact(Forecast(*forecast), kernel, seconds) == expected


def test_the_users_choice_holds():
    X, y = noisy(600)
    exact, granular = (APGSVC(solver=name).fit(X, y) for name in ("exact", "granular"))
    np.testing.assert_array_equal(exact.decision_function(X), SVC().fit(X, y).decision_function(X))
    assert [entry["stage"] for entry in exact.history_] == ["exact"]
    assert granular.history_[-1]["stage"] == "all rows"


def test_auto_gives_the_model_of_the_solver_that_it_chose():
    X, y = noisy(130_000)
    auto, granular = (
        APGSVC(solver=name, random_state=0).fit(X, y) for name in ("auto", "granular")
    )
    np.testing.assert_array_equal(auto.centers_, granular.centers_)


def test_a_budget_does_not_go_to_a_solver_that_cannot_finish():
    X, y = noisy(9000, 4)
    model = APGSVC(kernel="linear", C=100, max_time=60, random_state=0).fit(X * 100 + 300, y)
    assert model.history_[-1]["stage"] == "all rows"
    assert np.mean(model.predict(X * 100 + 300) == (X[:, 0] > 0)) > 0.97


@pytest.mark.parametrize("make", [APGSVC, APGSVR])
@pytest.mark.parametrize("options", [{"max_granules": 9}, {"gamma": "learn"}])
def test_exact_refuses_what_needs_granules(make, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}.* needs the granular solver"):
        make(solver="exact", **options).fit(*noisy(50))
