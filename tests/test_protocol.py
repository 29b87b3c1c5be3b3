"""scikit-learn's own checks of the estimator protocol, and the command line."""

import subprocess
import sys

import apg_rs
from apg_rs._cli import app
from sklearn.utils.estimator_checks import parametrize_with_checks
from typer.testing import CliRunner

ESTIMATORS = [
    *(getattr(apg_rs, name)() for name in apg_rs.__all__ if "SV" in name),
    apg_rs.SVC(probability=True),
    apg_rs.APGSVC(max_granules=60),
    apg_rs.APGSVR(max_granules=200),
]


def expected_failures(estimator):
    reason = "gamma='scale' ignores weights, and the check asks for more digits than tol gives"
    failures = {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }
    if isinstance(estimator, apg_rs.NuSVC):
        failures["check_class_weight_classifiers"] = "weights of 1000 to 0.0001 make nu infeasible"
    return failures


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_demo_compares_three_models_on_two_sets():
    result = CliRunner().invoke(app, ["demo", "--rows", "1500"])
    assert result.exit_code == 0
    for name in ("scikit-learn SVC", "apg_rs SVC", "apg_rs APGSVC"):
        assert result.output.count(name) == 2


def test_importing_the_package_loads_no_estimator():
    script = "import sys, apg_rs, apg_rs._cli; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
