"""Accuracy on public data sets, where they are present."""

import pytest
from apg_rs import APGSVC, SVC
from workloads import DATA, WORKLOADS

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the benchmark data is absent")


# The accuracies are those of scikit-learn's SVC.
@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("name", "accuracy"), [("ijcnn1", 0.9870), ("cod_rna", 0.9585), ("a9a", 0.8509)]
)
def test_accuracy(name, accuracy):
    X, y, X_test, y_test = WORKLOADS[name].load()
    parameters = WORKLOADS[name].parameters
    assert SVC(**parameters).fit(X, y).score(X_test, y_test) == pytest.approx(accuracy, abs=3e-4)
    for cap, allowed in [(None, 0.005), (500, 0.01)]:
        model = APGSVC(max_granules=cap, random_state=0, **parameters).fit(X, y)
        assert model.score(X_test, y_test) >= accuracy - allowed
