"""The installed scikit-learn's own tests, with our classes in place of its own."""

import json
import os
import re
import subprocess
import sys
from collections import ChainMap
from pathlib import Path

import sklearn

MODULES = [
    "svm.tests.test_svm",
    "svm.tests.test_sparse",
    "tests.test_kernel_ridge",
    "neighbors.tests.test_neighbors",
    "neighbors.tests.test_neighbors_pipeline",
    "neighbors.tests.test_nca",
    "cluster.tests.test_k_means",
    "cluster.tests.test_affinity_propagation",
]
HELPERS = Path(__file__).parents[1] / "helpers"
#: The release whose tests are named below, and the share of another's that may fail unexcused.
RELEASE, UNKNOWN_SHARE = "1.9.", 0.05

OTHER_WORDS = "Regex pattern did not match"
UNEQUAL, NO_ERROR, NO_WARNING = "Arrays are not equal", "DID NOT RAISE", "DID NOT WARN"

# An excuse names a module and a test, and has a pattern of the error that it may fail with.

#: These need a private attribute, method or base class, and are not counted.
PRIVATE = {
    "svm::svc_raises_error_internal_representation": "no attribute '_n_support'",
    "svm::tweak_params": UNEQUAL,
    "neighbors::auto_algorithm": "no attribute '_fit_method'",
    "neighbors::neigh_predictions_algorithm_agnosticity": "n_neighbors = (500|1000),",
    "nca::finite_differences": "no attribute '_loss_grad_lbfgs'",
    "nca::toy_example_collapse_points": "not almost equal",
    "k_means::kmeans_init_auto_with_initial_centroids": "no attribute '_n_init'",
    "k_means::n_init_auto": "no attribute '_n_init'",
    "k_means::sample_weight_init": "no attribute '_init_centroids'",
    "k_means::sample_weight_zero": "no attribute '_init_centroids'",
}
#: docs/scikit-learn.md gives the same reasons.
DIFFERENCES = {
    "the same error or warning, in other words": {
        "svm::libsvm_convergence_warnings": OTHER_WORDS,
        "svm::negative_weights_svc_leave_just_one_label": OTHER_WORDS,
        "svm::svc_nonfinite_params": OTHER_WORDS,
        "sparse::timeout": OTHER_WORDS,
        "neighbors::KNeighborsClassifier_raise_on_all_zero_weights": OTHER_WORDS,
        "nca::convergence_warning": OTHER_WORDS,
        "nca::init_transformation": OTHER_WORDS,
        "nca::n_components": OTHER_WORDS,
        "nca::params_validation": OTHER_WORDS,
        "nca::warm_start_validation": OTHER_WORDS,
        "affinity_propagation::affinity_propagation_non_convergence_regressiontest": OTHER_WORDS,
    },
    "sparse input is accepted": {
        "svm::bad_input": NO_ERROR,
        "neighbors::neighbors_validate_parameters": NO_ERROR,
        "neighbors::predict_sparse_ball_kd_tree": NO_ERROR,
        "affinity_propagation::affinity_propagation_precomputed_with_sparse_input": NO_ERROR,
    },
    "the trees serve more metrics, and 'auto' serves p < 1 without a warning": {
        "neighbors::neighbors_metrics": NO_ERROR,
        "neighbors::neighbors_minkowski_semimetric_algo_warn": NO_WARNING,
    },
    "verbose is a progress bar": {
        "nca::verbose": r"done in|\[NeighborhoodComponentsAnalysis\]",
        "k_means::kmeans_verbose": "Initialization complete",
    },
    "probability=True is supported": {
        "svm::probability_raises_futurewarning": NO_WARNING,
        "svm::svc_nusvc_probA_probB_deprecated": NO_WARNING,
    },
    "neighbours within a radius are sorted": {
        "neighbors::k_and_radius_neighbors_duplicates": UNEQUAL,
        "neighbors::k_and_radius_neighbors_train_is_not_query": UNEQUAL,
    },
    "no label is -1": {
        "affinity_propagation::affinity_propagation_fit_non_convergence": r"shapes \(0, 2\)",
        "affinity_propagation::affinity_propagation_predict_non_convergence": NO_WARNING,
    },
    "NCA scales its start": {"nca::one_class": UNEQUAL, "nca::singleton_class": UNEQUAL},
    "a bad kernel is refused by fit, and not only by predict": {
        "svm::svr_errors": "The kernel returned shape"
    },
    "KMeans has one algorithm": {"k_means::warning_elkan_1_cluster": NO_WARNING},
    "a tie between equal answers": {
        "svm::svc_ovr_tie_breaking": "assert not np.True_",
        "affinity_propagation::correct_clusters": UNEQUAL,
    },
}
#: These compare floats exactly, so whether they pass depends on the CPU.
ROUNDING = {
    "svm::custom_kernel_not_array_input": r"assert 0\.7291666666666\d+ ==",
    "svm::negative_weight_equal_coeffs": "Obtained",
}


def unexcused(failures, excuses):
    return [
        (name, error)
        for name, error in failures
        if name not in excuses or not re.search(excuses[name], error)
    ]


def test_an_excuse_covers_one_error_of_one_module():
    failures = [("svm::timeout", NO_ERROR), ("sparse::timeout", "SIGSEGV")]
    excuses = {"sparse::timeout": NO_ERROR}
    assert unexcused([*failures, ("sparse::timeout", NO_ERROR)], excuses) == failures


def test_scikit_learns_tests_pass_but_for_the_known_differences(tmp_path):
    outcomes = tmp_path / "outcomes.json"
    command = ["-m", "pytest", "-q", "--tb=line", "-p", "swap_in", f"--outcomes={outcomes}"]
    subprocess.run(
        [sys.executable, *command, "--pyargs", *(f"sklearn.{name}" for name in MODULES)],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(HELPERS), "PYTEST_ADDOPTS": ""},
        check=False,
    )
    results = [
        (f"{module.removeprefix('test_')}::{name.removeprefix('test_')}", has_fitted, error)
        for module, name, has_fitted, error in json.loads(outcomes.read_text())
    ]
    failures = [(name, error) for name, _, error in results if error]
    excuses = dict(ChainMap(PRIVATE, *DIFFERENCES.values()))
    unknown = unexcused(failures, excuses | ROUNDING)
    if sklearn.__version__.startswith(RELEASE):
        assert not unknown
        assert not excuses.keys() - dict(failures).keys(), "these excuses are no longer needed"
    assert len(unknown) <= UNKNOWN_SHARE * len(results), unknown
    counted = [error for name, has_fitted, error in results if has_fitted and name not in PRIVATE]
    print(f"{counted.count(None)} of the {len(counted)} that fit one of our classes pass")
    assert counted.count(None) > (650 if sklearn.__version__.startswith(RELEASE) else 400)
