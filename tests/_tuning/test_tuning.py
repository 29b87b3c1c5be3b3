"""`KernelSearchCV`, against `GridSearchCV` over scikit-learn's own SVMs."""

import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from apg_rs import APGSVC, SVC, SVR, KernelSearchCV, NuSVC
from apg_rs._base import budget
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from support import IS_OLDEST_PEER, curved

CS, GAMMAS = [0.1, 3.0, 30.0], [0.01, 0.3, 5.0]


def search(estimator=None, **options):
    return KernelSearchCV(estimator, **{"Cs": CS, "gammas": GAMMAS, "random_state": 0} | options)


def grid(estimator, **options):
    return GridSearchCV(estimator, {"C": CS, "gamma": GAMMAS}, **options)


def assert_alike(ours, theirs):
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    scores = (each.cv_results_["mean_test_score"] for each in (ours, theirs))
    np.testing.assert_allclose(*scores, atol=0.015)
    assert ours.best_params_ == theirs.best_params_


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("name", "edges", "scoring", "layout"),
    [
        ("SVC", [0], None, np.asarray),
        ("SVC", [0], "roc_auc", sp.csr_matrix),
        ("SVC", [-1, 1], "f1_macro", pd.DataFrame),
        ("SVR", None, None, np.asarray),
        ("SVR", None, "neg_mean_absolute_error", np.asarray),
    ],
)
def test_small_data_gets_the_scores_of_the_full_grid(name, edges, scoring, layout):
    X, y = curved(500)
    X, y = layout(X), np.digitize(y, edges) if edges else y
    ours = search({"SVC": SVC, "SVR": SVR}[name](), scoring=scoring).fit(X, y)
    theirs = grid(getattr(sklearn.svm, name)(), scoring=scoring).fit(X, y)
    assert_alike(ours, theirs)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=0.003)


@pytest.mark.skipif(IS_OLDEST_PEER, reason="its GridSearchCV scores without the weights")
def test_weights_and_groups_count_as_in_the_full_grid():
    X, y = curved(500)
    extras = {"sample_weight": np.where(y > 0, 3.0, 0.5), "groups": np.argsort(X[:, 0]) // 50}
    ours = search(cv=GroupKFold(3)).fit(X, y > 0, **extras)
    assert_alike(ours, grid(sklearn.svm.SVC(), cv=GroupKFold(3)).fit(X, y > 0, **extras))


def test_halving_gives_few_candidates_all_rows_and_finds_the_best():
    X, y = curved(5000)
    Cs = [0.001, 0.01, *CS]
    ours = search(Cs=Cs).fit(X, y > 0)
    theirs = GridSearchCV(SVC(), {"C": Cs, "gamma": GAMMAS}).fit(X, y > 0)
    assert set(ours.cv_results_["n_resources"]) == {1000, 4000}
    assert theirs.cv_results_["mean_test_score"][ours.best_index_] > theirs.best_score_ - 0.002
    fresh = SVC(**ours.best_params_).fit(X, y > 0)
    np.testing.assert_array_equal(ours.decision_function(X), fresh.decision_function(X))


def test_a_candidate_that_only_all_rows_favour_is_found():
    def scoring(model, X, y):
        best = (4, 2) if model.shape_fit_[0] == 4000 else (0, 0)
        return -np.hypot(*(np.log2([model.C, model.gamma]) - best))

    X, axis = np.repeat([[0.0], [1.0]], 2500, axis=0), 2.0 ** np.arange(7)
    found = search(Cs=axis, gammas=axis, scoring=scoring).fit(X, X[:, 0])
    assert found.best_params_ == {"C": 16, "gamma": 4}
    assert np.mean(found.cv_results_["n_resources"] == 4000) < 0.6


def test_a_rare_class_is_in_every_sample_and_the_seed_decides_them():
    X, y = curved(5000)
    y, seen = np.where(np.arange(5000) % 1000 == 0, 2, y > 0), []

    def scoring(model, X, y):
        seen.append(len(model.classes_))
        return model.score(X, y)

    first, second = (search(scoring=scoring, refit=False).fit(X, y).cv_results_ for _ in range(2))
    assert set(seen) == {3}
    np.testing.assert_array_equal(first["mean_test_score"], second["mean_test_score"])


def test_the_default_gammas_follow_the_scale_of_the_data():
    X, y = curved(150)
    plain, large = (KernelSearchCV(Cs=[4]).fit(X * unit, y > 0) for unit in (1, 1024))
    assert large.best_params_["gamma"] == pytest.approx(plain.best_params_["gamma"] / 1024**2)
    assert large.best_score_ == plain.best_score_


def test_the_estimators_other_parameters_are_kept():
    X, y = curved(600)
    assert search(SVC(kernel="linear")).fit(X, y > 0).best_params_.keys() == {"C"}
    found = search(APGSVC(max_granules=40, random_state=0), cv=2).fit(X, y > 0)
    assert len(found.best_estimator_.centers_) <= 40
    assert found.predict_proba(X).shape == (600, 2)
    assert not hasattr(search(), "predict_proba")
    assert not hasattr(search(refit=False), "predict")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"Cs": []}, "'Cs'"),
        ({"gammas": [1, -1]}, "'gammas'"),
        ({"estimator": NuSVC()}, "an SVM with C"),
        ({"estimator": SVC(kernel="precomputed")}, "built-in kernel"),
        ({"cv": []}, "at least one fold"),
        ({"scoring": lambda *_: np.nan}, "Every candidate's score is NaN"),
    ],
)
def test_a_search_that_cannot_work_says_why(options, cause):
    X, y = curved(60)
    with pytest.raises(ValueError, match=cause):
        search(**options).fit(X, y > 0)


def test_a_failed_search_leaves_no_old_answer():
    X, y = curved(60)
    found = search().fit(X, y > 0)
    with pytest.raises(ValueError, match="1 class"):
        found.fit(X, y > 99)
    with pytest.raises(NotFittedError):
        found.predict(X)


SCORINGS = [None, "balanced_accuracy", "f1_macro", "neg_log_loss", "roc_auc_ovr"]


@pytest.mark.sampled
@pytest.mark.parametrize("scoring", SCORINGS)
@pytest.mark.parametrize("class_weight", [None, "balanced", {"rare": 5}])
@pytest.mark.parametrize(("others", "rare_rows"), [("ab", 1), ("ab", 3), ("aa", 1), ("aa", 2)])
def test_a_class_with_fewer_rows_than_folds(others, rare_rows, class_weight, scoring):
    X, values = curved(90)
    y = np.where(np.arange(90) < rare_rows, "rare", np.take(list(others), values > 0))
    estimator = SVC(class_weight=class_weight, probability=True, random_state=0)
    with pytest.warns(UserWarning, match=r"\w"):
        found = search(estimator, Cs=[1e-3, 10], gammas=[0.3], scoring=scoring).fit(X, y)
    assert "rare" in found.classes_
    if others == "ab":
        assert np.isfinite(found.best_score_)
        assert found.best_params_["C"] == 10 or scoring in SCORINGS[3:]


def test_a_fold_that_lacks_a_class_scores_as_in_the_full_grid():
    X, values = curved(200)
    y = np.where(np.arange(200) < 6, 2, values > 0)
    with pytest.warns(UserWarning, match=r"no row of the classes \[2\]"):
        ours = search(cv=KFold(4)).fit(X, y)
    assert_alike(ours, grid(sklearn.svm.SVC(), cv=KFold(4)).fit(X, y))


@pytest.mark.parametrize("cv", [GroupKFold(3), 3])
def test_groups_and_weights_are_routed(cv):
    X, y = curved(150)
    extras = {"sample_weight": np.where(y > 0, 3.0, 0.5), "groups": np.arange(150) // 10}
    with sklearn.config_context(enable_metadata_routing=True):
        inner = search(SVC().set_fit_request(sample_weight=True), cv=cv)
        inner.set_score_request(sample_weight=False)
        options = {"cv": GroupKFold(2), "return_estimator": True, "return_indices": True}
        outer = cross_validate(inner, X, y > 0, params=extras, **options)
    rows = outer["indices"]["train"][0]
    given = {name: values[rows] for name, values in extras.items() if cv != 3 or name != "groups"}
    expected = search(cv=cv).fit(X[rows], y[rows] > 0, **given)
    assert outer["estimator"][0].best_score_ == expected.best_score_


def test_a_search_does_not_silence_other_threads():
    class Watched(SVC):
        def fit(self, X, y):
            seen.append(list(warnings.filters))
            return super().fit(X, y)

    seen, (X, y) = [], curved(60)
    search(Watched(max_iter=1), refit=False).fit(X, y > 0)
    assert seen[0] == warnings.filters


def test_a_scorer_without_weights_uses_the_folds_that_it_can():
    X, values = curved(60)
    y = np.where(np.arange(60) == 0, 2, values > 0)
    with pytest.warns(UserWarning, match=r"\w"):
        found = search(
            SVC(probability=True),
            cv=3,
            scoring=lambda svm, X, y: -log_loss(y, svm.predict_proba(X)),
        ).fit(X, y)
    assert np.isfinite(found.best_score_)


@pytest.mark.parametrize(("rows", "seconds"), [(300, 3), (300, 20), (6000, 25), (6000, 100)])
def test_max_time_bounds_a_search_whose_scores_take_a_second_each(rows, seconds, monkeypatch):
    scored = []

    def scoring(model, X, y):
        scored.append(model)
        return model.score(X, y)

    monkeypatch.setattr(budget, "time", SimpleNamespace(perf_counter=lambda: len(scored)))
    X, y = curved(rows)
    found = KernelSearchCV(scoring=scoring, max_time=seconds, random_state=0).fit(X, y > 0)
    assert 0.5 * seconds <= len(scored) <= 1.2 * seconds + 1
    results = found.cv_results_
    assert (np.isnan(results["mean_test_score"]) == (results["n_resources"] == 0)).all()
    assert np.isfinite(found.best_score_)


def test_a_learned_kernel_stays_learned():
    X, values = curved(300)
    found = KernelSearchCV(APGSVC(gamma="learn", max_granules=8), Cs=[1, 9], cv=2).fit(
        X, values > 0
    )
    assert (list(found.best_params_), found.best_estimator_.gamma) == (["C"], "learn")


def test_only_the_winner_warns_of_the_targets_scale():
    X, values = curved(200)
    with pytest.warns(UserWarning, match="target's scale") as caught:
        search(SVR()).fit(X, 1e7 * values)
    assert len(caught) == 1
