"""The auto models under `max_granules`: near the full one, calibrated, private, and exported."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from apg_rs import AutoKernelClassifier, AutoKernelRegressor, TableEncoder, TableModel, load, save
from apg_rs._auto import small
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

pytestmark = pytest.mark.filterwarnings("ignore:.*[Cc]olumn")


def customers(count, seed):
    """A table, each row's true signal, and the spread of its noise."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, count),
            "income": np.where(rng.random(count) < 0.1, np.nan, rng.lognormal(10, 0.5, count)),
            "plan": rng.choice(["free", "basic", "gold"], count),
            "town": [f"town {i}" for i in rng.zipf(1.5, count) % 300],
            "noise": rng.normal(size=count),
        }
    )
    signal = table["age"] / 20 + 2.0 * (table["income"] > 25_000) + (table["plan"] == "gold") - 3.5
    return table, signal.to_numpy(), np.where(table["plan"] == "free", 1.0, 0.2)


def targets(kind, signal, spread, seed):
    rng = np.random.default_rng(seed)
    if kind == "values":
        return 100 + 10 * (signal + spread * rng.normal(size=len(signal)))
    if kind == "two":
        return np.where(rng.random(len(signal)) < expit(2 * signal), "stays", "leaves")
    return np.digitize(signal + rng.logistic(0, 0.4, len(signal)), [-1, 1])


X, SIGNAL, SPREAD = customers(3000, 0)
NEW, NEW_SIGNAL, NEW_SPREAD = customers(3000, 1)
KINDS = ("values", "two", "three")


def unfitted(kind, **options):
    make = AutoKernelRegressor if kind == "values" else AutoKernelClassifier
    return make(**{"max_granules": 64, "random_state": 0, "split_by": None} | options)


@pytest.fixture(scope="module")
def models():
    return {kind: unfitted(kind).fit(X, targets(kind, SIGNAL, SPREAD, 2)) for kind in KINDS}


def test_values_are_near_the_truth_and_intervals_follow_the_noise(models):
    model, y = models["values"], targets("values", NEW_SIGNAL, NEW_SPREAD, 3)
    answers, deviations = model.predict(NEW, return_std=True)
    assert np.sqrt(np.mean((answers - 100 - 10 * NEW_SIGNAL) ** 2)) < 2.5
    low, high = model.predict_interval(NEW).T
    assert 0.85 < np.mean((low <= y) & (y <= high)) < 0.95
    assert deviations[NEW_SPREAD == 1].mean() > 2 * deviations[NEW_SPREAD < 1].mean()
    assert (model.predict(NEW.assign(age=200), return_std=True)[1] > deviations).mean() > 0.9
    report = model.report_
    assert report["granules"] == 64
    assert report["rows"] + report["held_out"] == len(X)
    assert report["rmse"] == pytest.approx(report["teacher"]["rmse"], rel=0.1)


def test_probabilities_are_nearly_the_true_ones(models):
    y, proba = targets("two", NEW_SIGNAL, NEW_SPREAD, 3), models["two"].predict_proba(NEW)
    assert log_loss(y, proba) < log_loss(y, expit(2 * NEW_SIGNAL)) + 0.025


@pytest.mark.parametrize("kind", KINDS)
def test_shares_sum_to_the_answer_and_noise_has_no_importance(models, kind):
    model, rows = models[kind], NEW[:20]
    shares, expected = model.explain(rows).sum(axis=1), model.expected_value_
    if kind == "values":
        assert_allclose(shares + expected, model.predict(rows))
    else:
        proba = model.predict_proba(rows)
        chosen = proba.argmax(axis=1) if kind == "three" else 1
        assert_allclose(shares, (proba - expected)[np.arange(20), chosen], atol=1e-9)
    assert model.feature_importances_[-1] < 0.02 < model.feature_importances_[:3].min()


def test_the_rows_that_calibrate_it_reach_neither_model(monkeypatch):
    y, splits, split = targets("values", SIGNAL, SPREAD, 2)[:400], [], small._split
    monkeypatch.setattr(small, "_split", lambda *given: splits.append(split(*given)) or splits[-1])
    first = unfitted("values").fit(X[:400], y)
    y[splits[0].test] = y[splits[0].test][::-1]
    second = unfitted("values").fit(X[:400], y)
    assert_allclose(second.predict(NEW), first.predict(NEW), atol=0.5)
    assert second.report_["rmse"] > 2 * first.report_["rmse"]


@pytest.mark.parametrize("kind", KINDS)
def test_its_file_has_no_training_row_and_gives_the_same_answers(models, kind, tmp_path):
    save(model := models[kind], path := tmp_path / "model.apg")
    content, rows = path.read_bytes(), model._encode(X)
    assert len(content) < 80_000
    # Each of these two numbers is one customer's alone.
    assert sum(row[[0, -1]][i].tobytes() in content for row in rows for i in (0, 1)) < 10
    towns = X["town"].value_counts()
    assert not any(f'"{town}"'.encode() in content for town in towns.index[towns == 1])
    assert_array_equal(load(path).explain(NEW[:5]), model.explain(NEW[:5]))


def run(path, table):
    session = onnxruntime.InferenceSession(path)
    types = {"tensor(string)": object, "tensor(float)": np.float32, "tensor(double)": np.float64}
    given = {
        each.name: table[[each.name]].to_numpy(types[each.type]) for each in session.get_inputs()
    }
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, given), strict=True))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore:A value in")
def test_its_graph_agrees_on_raw_columns(models, kind, tmp_path):
    save(model := models[kind], path := tmp_path / "model.onnx")
    rows = pd.concat([NEW, NEW[:9].assign(age=150.0, plan="new"), NEW[:9].assign(income=-1e9)])
    found = run(path, rows)
    if kind == "values":
        answers, deviations = model.predict(rows, return_std=True)
        assert_allclose(found["prediction"], answers, rtol=1e-4)
        assert_allclose(found["std"], deviations, rtol=1e-3)
        assert_allclose(found["interval"], model.predict_interval(rows), rtol=1e-3, atol=1e-2)
    else:
        assert_allclose(found["probabilities"], model.predict_proba(rows), atol=1e-4)
        assert_allclose(found["decision"], model.decision_function(rows), atol=2e-4)
        assert np.mean(found["label"] == model.predict(rows)) > 0.999


def test_a_forecast_starts_from_the_latest_level_and_names_no_group(tmp_path):
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=330)
    table = pd.DataFrame(
        {"date": days.repeat(6), "shop_id": [f"S{i:03}" for i in rng.integers(40, size=1980)]}
    )
    table["price"] = rng.normal(size=len(table))
    level = 5.0 * (table["date"] >= days[270]) + 2.0 * (table["date"].dt.day_of_week > 4)
    table["sales"] = level - table["price"] + rng.normal(0, 0.3, len(table))
    past, later = table[:1800], table[1800:]
    model = TableModel(
        AutoKernelRegressor(max_granules=64, random_state=0), split_by="shop_id", holdout=0
    ).fit(past, "sales")
    assert (model.report_["time"], model.report_["split_by"]) == ("date", "shop_id")
    assert np.abs(model.predict(later) - later["sales"]).mean() < 1.5
    save(model, path := tmp_path / "model.apg")
    assert b"S017" not in path.read_bytes()
    save(model, path := tmp_path / "model.onnx")
    seconds = later.assign(date=(later["date"] - pd.Timestamp(0)).dt.total_seconds())
    assert_allclose(run(path, seconds)["prediction"], model.predict(later), atol=1e-3)


def test_threads_change_nothing():
    y = targets("three", SIGNAL, SPREAD, 2)[:300]
    one, three = (unfitted("three", n_jobs=count).fit(X[:300], y) for count in (1, 3))
    assert_array_equal(one.predict_proba(NEW), three.predict_proba(NEW))


def test_what_cannot_be_done_is_refused_with_the_remedy(models, tmp_path):
    with pytest.raises(ValueError, match=r"2 granules cannot tell 3 classes.*at least 3"):
        unfitted("three", max_granules=2).fit(X, np.arange(len(X)) % 3)
    full = unfitted("values", max_granules=None).fit(X[:40], SIGNAL[:40])
    with pytest.raises(ValueError, match="Fit it with `max_granules`"):
        save(full, tmp_path / "model.onnx")
    with pytest.raises(ValueError, match="Export it to ONNX"):
        save(models["two"], tmp_path / "model.libsvm")
    pipeline = make_pipeline(TableEncoder(), unfitted("values")).fit(X[:40], SIGNAL[:40])
    with pytest.raises(ValueError, match="fit it alone"):
        save(pipeline, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("customers", [12, 50])
def test_no_second_column_names_the_groups(customers, tmp_path):
    rng, group = np.random.default_rng(0), np.arange(400) % customers
    table = pd.DataFrame(
        {"a": rng.normal(size=400), "shop": group, "email": [f"user{i}@x.org" for i in group]}
    )
    table["shop"] = table["shop"].astype(str)
    model = unfitted("values", split_by="shop").fit(table, table["a"] + group)
    for name in ("model.apg", "model.onnx"):
        save(model, path := tmp_path / name)
        assert b"@x.org" not in path.read_bytes()
    assert_allclose(run(path, table)["prediction"], model.predict(table), atol=1e-3)


def test_many_small_classes_still_spare_some_rows():
    rows = np.random.default_rng(0).normal(size=(300, 2))
    assert (
        unfitted("three", max_granules=30).fit(rows, np.arange(300) % 30).report_["held_out"] == 50
    )
