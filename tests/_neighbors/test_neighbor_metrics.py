"""Every metric and argument that scikit-learn's neighbour classes take, against those classes."""

import inspect

import apg_rs
import numpy as np
import pytest
import sklearn.cluster
import sklearn.neighbors
import sklearn.svm
from apg_rs import CoverTree, KDTree, NearestNeighbors
from scipy.spatial.distance import cityblock
from sklearn.metrics import DistanceMetric
from sklearn.metrics.pairwise import haversine_distances
from sklearn.neighbors import VALID_METRICS, BallTree

X = np.random.default_rng(0).uniform(0.1, 1, size=(70, 2))
COVARIANCE = np.array([[2.0, 0.5], [0.5, 1.0]])
BOOLEAN = (
    "dice",
    "jaccard",
    "rogerstanimoto",
    "russellrao",
    "sokalmichener",
    "sokalsneath",
    "yule",
)
PARAMETERS = {
    "mahalanobis": [{"V": COVARIANCE}, {"VI": COVARIANCE}],
    "minkowski": [{}, {"p": 3}, {"p": 3, "w": np.array([1.0, 5.0])}],
    "p": [{"p": 3}, {"p": 1.5, "w": np.array([1.0, 5.0])}],
    "pyfunc": [{"func": cityblock}],
    "seuclidean": [{"V": np.array([1.0, 5.0])}],
}


def cases(algorithm):
    names = sorted(set(VALID_METRICS[algorithm]) - {"precomputed"})
    return [(name, each) for name in names for each in PARAMETERS.get(name, [{}])]


def rows_for(metric):
    return np.random.default_rng(0).random((70, 12)) < 0.5 if metric in BOOLEAN else X


@pytest.mark.parametrize(
    ("algorithm", "metric", "parameters"),
    [
        (algorithm, metric, parameters)
        for algorithm in VALID_METRICS
        for metric, parameters in cases(algorithm)
        # scikit-learn refuses these itself.
        if not (algorithm == "kd_tree" and "w" in parameters)
    ],
)
def test_an_estimator_takes_every_metric(algorithm, metric, parameters):
    rows, options = rows_for(metric), {"metric": metric, "metric_params": parameters}
    options |= {"p": None} if "p" in parameters else {}
    found = NearestNeighbors(algorithm=algorithm, **options).fit(rows[9:]).kneighbors(rows[:9])[0]
    reference = "ball_tree" if metric in VALID_METRICS["ball_tree"] else "brute"
    theirs = sklearn.neighbors.NearestNeighbors(algorithm=reference, **options).fit(rows[9:])
    np.testing.assert_allclose(found, theirs.kneighbors(rows[:9])[0], atol=1e-7)


@pytest.mark.parametrize(
    ("metric", "parameters"),
    [*cases("ball_tree"), (cityblock, {}), (DistanceMetric.get_metric("canberra"), {})],
)
def test_the_cover_tree_takes_every_metric_of_the_ball_tree(metric, parameters):
    rows = rows_for(metric)
    ours, theirs = (make(rows[9:], 5, metric, **parameters) for make in (CoverTree, BallTree))
    found, expected = (
        tree.query(rows[:9], 4, True, True, True, True)[0] for tree in (ours, theirs)
    )
    np.testing.assert_allclose(found, expected, atol=1e-12)
    radius = np.median(expected) + 1e-9
    counts = (tree.query_radius(rows[:9], radius, count_only=True) for tree in (ours, theirs))
    np.testing.assert_array_equal(*counts)


def test_a_tree_with_metric_parameters_is_saved_whole(tmp_path):
    tree = CoverTree(X, metric="seuclidean", V=np.array([1.0, 5.0]), sample_weight=X[:, 0])
    apg_rs.save(tree, tmp_path / "tree")
    np.testing.assert_array_equal(apg_rs.load(tmp_path / "tree").query(X, 3), tree.query(X, 3))


@pytest.mark.parametrize(
    ("metric", "parameters"),
    [
        ("seuclidean", None),
        ("mahalanobis", None),
        ("cdist", None),
        ("canberra", {"q": 1}),
        ("pyfunc", None),
    ],
)
def test_what_no_query_could_use_is_refused_by_fit(metric, parameters):
    with pytest.raises(ValueError, match=metric):
        NearestNeighbors(metric=metric, metric_params=parameters).fit(X)


@pytest.mark.parametrize(
    ("home", "name", "ours"),
    [
        *((sklearn.svm, name, name) for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")),
        *((sklearn.cluster, name, name) for name in ("AffinityPropagation", "KMeans")),
        *((sklearn.neighbors, name, name) for name in ("KDTree", "NearestNeighbors")),
        *(
            (sklearn.neighbors, name, name)
            for name in ("KNeighborsClassifier", "KNeighborsRegressor")
        ),
        (sklearn.neighbors, "BallTree", "CoverTree"),
        (sklearn.neighbors, "NeighborhoodComponentsAnalysis", "NCA"),
    ],
)
def test_each_method_takes_scikit_learns_arguments(home, name, ours):
    theirs, ours = getattr(home, name), getattr(apg_rs, ours)
    for method, function in inspect.getmembers(theirs, inspect.isroutine):
        if (method == "__init__" or method[0] != "_") and hasattr(ours, method):
            parameters = inspect.signature(function).parameters.values()
            named = [each.name for each in parameters if "VAR" not in each.kind.name]
            inspect.signature(getattr(ours, method)).bind_partial(**dict.fromkeys(named))


@pytest.mark.parametrize("make", [CoverTree, KDTree])
def test_the_nearest_place_can_lie_across_the_date_line(make):
    tree = make(np.radians([[0, 170], [0, -179]]), metric="haversine")
    distances, indices = tree.query(np.radians([[0, 179]]))
    assert (indices.item(), np.degrees(distances.item())) == (1, pytest.approx(2))


@pytest.mark.parametrize("spread", [1, 1e-6])
@pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "cover_tree", "brute"])
def test_distances_on_the_globe(algorithm, spread):
    places = np.random.default_rng(0).uniform(-1, 1, (3000, 2)) * [np.pi / 2, np.pi] * spread
    places, queries = np.split(places + np.array([0.0, np.pi]), [2900])
    table = haversine_distances(queries, places)
    model = NearestNeighbors(metric="haversine", algorithm=algorithm).fit(places)
    assert model.algorithm_ == algorithm or model.algorithm_.endswith("tree")
    distances, indices = model.kneighbors(queries)
    np.testing.assert_array_equal(indices, np.argsort(table, axis=1)[:, :5])
    np.testing.assert_allclose(distances, np.sort(table, axis=1)[:, :5], rtol=1e-6)
    # A radius includes a row at just that distance, and no row a hair beyond it.
    for radii, count in [(distances[:, 2], 3), (np.nextafter(distances[:, 2], 0), 2), (4.0, 2900)]:
        assert {len(found) for found in model.radius_neighbors(queries, radii)[1]} == {count}
