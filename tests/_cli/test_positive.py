"""`apg predict --positive`: which of two classes the output is about."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from terminal import fit_default, predict, refusal

pytestmark = pytest.mark.usefixtures("in_empty_folder")

_RISK = np.random.default_rng(0).normal(size=(400, 2))
TABLE = pd.DataFrame({"risk": _RISK[:, 0], "kind": np.where(_RISK.sum(1) > 1.5, "Fraud", "Legit")})


def answers(*flags, table=TABLE):
    result = predict(table.to_csv(index=False), *flags)
    return pd.read_csv(io.StringIO(result.stdout)), result.stderr


def test_the_threshold_the_scores_and_the_shares_are_for_the_positive_class():
    fit_default(TABLE.to_csv(index=False))
    found, _ = answers("--positive", "Fraud", "--threshold", 0.15, "-p", "--scores", "--explain")
    assert_array_equal(found.prediction == "Fraud", found.probability_Fraud > 0.15)
    assert_array_equal(found.score > 0, found.probability_Fraud > 0.5)
    assert_allclose(found.expected + found.share_risk, found.probability_Fraud, atol=1e-6)
    assert "the probability of 'Legit'. For the other class" in answers("--explain")[1]
    assert "one of 'Fraud', 'Legit'" in refusal(
        "predict", "model.apg", "new.csv", "--positive", "x"
    )


def test_the_recall_is_of_the_same_class_as_in_the_fit():
    fit_default(TABLE.to_csv(index=False))
    mostly_fraud = TABLE.sort_values("kind")[:70]
    assert "for 'Fraud'" in answers(table=mostly_fraud)[1]
    assert "for 'Legit'" in answers("--positive", "Legit")[1]


def test_a_rare_class_that_is_never_predicted_gets_advice():
    noisy = TABLE.assign(risk=TABLE.risk + np.random.default_rng(1).normal(0, 4, 400))
    assert "No held-out row of 'Fraud'" in fit_default(noisy.to_csv(index=False)).stderr
