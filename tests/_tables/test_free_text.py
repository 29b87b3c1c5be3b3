"""Free text as features."""

import warnings

import apg_rs
import numpy as np
import pytest
from apg_rs import SVC, AutoKernelClassifier, AutoKernelRegressor, TableEncoder
from apg_rs._tables.encode import text
from apg_rs._tables.encode.terms import Terms, tokenise
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

SYLLABLES = [a + b for a in "bdfgklmnprst" for b in "aeiou"]
WORDS = ["".join(parts) for parts in np.random.default_rng(0).choice(SYLLABLES, (400, 3))]
CHINESE = [chr(0x4E00 + 7 * at) for at in range(400)]


def reviews(count, seed=0, words=WORDS, space=" "):
    """The first twenty words are praise, and the next twenty blame."""
    rng = np.random.default_rng(seed)
    drawn, is_good = rng.integers(40, 400, (count, 12)), rng.random(count) < 0.5
    drawn[:, :2] = rng.integers(0, 20, (count, 2)) + 20 * ~is_good[:, None]
    texts = [space.join(words[at] for at in row) for row in rng.permuted(drawn, axis=1)]
    return {"review": texts, "stars": rng.normal(size=count)}, is_good


@pytest.fixture(scope="module")
def model():
    return AutoKernelClassifier(random_state=0).fit(*reviews(600))


def test_text_has_one_importance_and_one_share(model):
    table, is_good = reviews(200, 1)
    assert model.score(table, is_good) > 0.95
    assert model.feature_importances_[0] > 0.95
    shares = model.explain(table)
    assert shares.shape == (200, 2)
    expected = model.predict_proba(table)[:, 1] - model.expected_value_
    np.testing.assert_allclose(shares.sum(axis=1), expected, atol=1e-6)


def test_a_saved_model_gives_the_same_answers_and_holds_no_word(model, tmp_path):
    apg_rs.save(model, path := tmp_path / "model.apg")
    table, _ = reviews(50, 1)
    np.testing.assert_array_equal(
        apg_rs.load(path).predict_proba(table), model.predict_proba(table)
    )
    content = path.read_bytes()
    assert not any(
        word.encode(code) in content for word in WORDS for code in ("utf-8", "utf-32-le")
    )


def test_a_rows_answer_does_not_depend_on_the_other_rows(model):
    table, _ = reviews(50, 1)
    one = {name: cells[7:8] for name, cells in table.items()}
    np.testing.assert_allclose(model.predict_proba(one)[0], model.predict_proba(table)[7], 1e-6)


def test_case_and_a_typing_slip_hardly_matter(model):
    table, is_good = reviews(200, 1)
    slipped = [f"{review.upper()} ".replace(" ", "X ") for review in table["review"]]
    assert roc_auc_score(is_good, model.predict_proba(table | {"review": slipped})[:, 1]) > 0.95


def test_text_learns_nothing_of_coin_flips():
    table, _ = reviews(900)
    flips = np.random.default_rng(5).random(900) < 0.5
    rows = TableEncoder().fit_transform(table, flips)
    assert max(abs(roc_auc_score(flips, feature) - 0.5) for feature in rows.T) < 0.07
    model = AutoKernelClassifier(random_state=0).fit(table, flips)
    assert model.report_["accuracy"] < 0.56
    assert np.abs(model.predict_proba(reviews(200, 1)[0]) - 0.5).mean() < 0.06


def test_chinese_needs_no_spaces():
    model = make_pipeline(TableEncoder(), SVC()).fit(*reviews(600, 0, CHINESE, ""))
    assert model.score(*reviews(200, 1, CHINESE, "")) > 0.9


@pytest.mark.parametrize(
    "cell", ["", None, "?!", "word " * 1_000_000, "x" * 5_000_000], ids=range(5)
)
def test_an_odd_cell_leaves_a_usable_model(cell):
    table, is_good = reviews(400)
    table["review"][:3] = [cell] * 3
    assert make_pipeline(TableEncoder(), SVC()).fit(table, is_good).score(table, is_good) > 0.95


def test_a_column_of_empty_text_is_harmless():
    stars = np.random.default_rng(0).normal(size=200)
    table = {"review": [""] * 200, "stars": stars}
    model = AutoKernelRegressor(text=["review"], random_state=0).fit(table, stars)
    assert model.score(table | {"review": ["some words"] * 200}, stars) > 0.99


def test_an_empty_list_says_that_there_is_no_text():
    with pytest.warns(UserWarning, match="Left out column 'review'"):
        assert list(TableEncoder(text=[]).fit(*reviews(100)).source_columns_) == ["stars"]


@pytest.mark.parametrize(("name", "cause"), [("m.onnx", "free text"), ("m.libsvm", "'review'")])
def test_an_export_is_refused_with_the_reason(name, cause, tmp_path):
    table, is_good = reviews(100)
    with warnings.catch_warnings(action="ignore"):
        model = apg_rs.TableModel(SVC()).fit(table, is_good.astype(int))
    with pytest.raises(ValueError, match=cause):
        apg_rs.save(model, tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def bags():
    tokens = tokenise(reviews(150)[0]["review"])
    return Terms.of(tokens).bags(tokens)


def test_the_answers_are_those_of_a_ridge_on_the_other_folds(bags, monkeypatch):
    monkeypatch.setattr(text, "PENALTIES", (2.0,))
    monkeypatch.setattr(text, "STEPS_PER_PENALTY", 30)
    rng, X = np.random.default_rng(0), (bags.documents @ bags.terms).toarray()
    y, weights, fold_of = rng.normal(size=150), rng.uniform(0.5, 2, 150), np.arange(150) % 3
    _, found = text.cross_fitted_ridge(bags, y[:, None], weights, fold_of)
    for is_test in np.equal.outer(range(3), fold_of):
        ridge = Ridge(2.0).fit(X[~is_test], y[~is_test], weights[~is_test])
        expected = ridge.predict(X[is_test]) - np.average(y[~is_test], weights=weights[~is_test])
        np.testing.assert_allclose(found[is_test, 0], expected / y.std(), atol=1e-3)


def test_the_directions_are_the_principal_components(bags, monkeypatch):
    monkeypatch.setattr(text, "POWER_ITERATIONS", 200)
    X = (bags.documents @ bags.terms).toarray()
    expected = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2][: text.DIRECTIONS]
    found = text.main_directions(bags)[:-1]
    cosines = np.diag(expected @ found) / np.linalg.norm(found, axis=0)
    np.testing.assert_allclose(np.abs(cosines), 1, atol=1e-2)
