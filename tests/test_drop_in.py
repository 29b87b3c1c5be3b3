"""The installed scikit-learn's own tests, with our classes in place of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import sklearn

MODULES = [
    "svm.tests.test_svm",
    "svm.tests.test_sparse",
    "neighbors.tests.test_neighbors",
    "neighbors.tests.test_neighbors_pipeline",
    "neighbors.tests.test_nca",
    "cluster.tests.test_k_means",
    "cluster.tests.test_affinity_propagation",
]
#: The release whose tests are named below.
RELEASE = "1.9."

#: These use a private attribute, method or base class.
PRIVATE = """
    auto_algorithm finite_differences kmeans_init_auto_with_initial_centroids n_init_auto
    neigh_predictions_algorithm_agnosticity neighbors_minkowski_semimetric_algo_warn
    sample_weight_init sample_weight_zero svc_raises_error_internal_representation
    toy_example_collapse_points tweak_params
"""
#: docs/scikit-learn.md gives the same reasons.
DIFFERENCES = {
    "the same error or warning, in other words": """
        KNeighborsClassifier_raise_on_all_zero_weights init_transformation n_components
        libsvm_convergence_warnings negative_weights_svc_leave_just_one_label params_validation
        svc_nonfinite_params timeout warm_start_validation
    """,
    "sparse input is accepted": """
        affinity_propagation_precomputed_with_sparse_input bad_input predict_sparse_ball_kd_tree
    """,
    "verbose is a progress bar": "convergence_warning kmeans_verbose verbose",
    "probability=True is supported": """
        probability_raises_futurewarning svc_nusvc_probA_probB_deprecated
    """,
    "neighbours within a radius are sorted": """
        k_and_radius_neighbors_duplicates k_and_radius_neighbors_train_is_not_query
    """,
    "no label is -1": """
        affinity_propagation_fit_non_convergence affinity_propagation_predict_non_convergence
        affinity_propagation_non_convergence_regressiontest
    """,
    "NCA scales its start": "one_class singleton_class",
    "a tie, a rounding or a difference within tol": """
        correct_clusters custom_kernel_not_array_input negative_weight_equal_coeffs
        svc_ovr_tie_breaking
    """,
    "a bad kernel is refused by fit, and not only by predict": "svr_errors",
    "KMeans has one algorithm": "warning_elkan_1_cluster",
}


def names(*lists):
    return {f"test_{name}" for words in lists for name in words.split()}


@pytest.mark.skipif(
    not sklearn.__version__.startswith(RELEASE), reason=f"knows the tests of {RELEASE}x only"
)
def test_scikit_learns_tests_pass_but_for_the_known_differences(tmp_path):
    outcomes = tmp_path / "outcomes.json"
    command = ["-m", "pytest", "-q", "--tb=line", "-p", "swap_in", f"--outcomes={outcomes}"]
    subprocess.run(
        [sys.executable, *command, "--pyargs", *(f"sklearn.{name}" for name in MODULES)],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parent)},
        check=False,
    )
    public = [line for line in json.loads(outcomes.read_text()) if line[0] not in names(PRIVATE)]
    passed = [has_passed for _, has_passed, _ in public]
    ours = [has_passed for _, has_passed, has_fitted in public if has_fitted]
    print(
        f"{sum(passed)} of {len(passed)} pass; of those that fit ours, {sum(ours)} of {len(ours)}"
    )
    assert {name for name, has_passed, _ in public if not has_passed} <= names(
        *DIFFERENCES.values()
    )
    assert len(ours) > 700
    assert sum(passed) >= 0.95 * len(passed)
