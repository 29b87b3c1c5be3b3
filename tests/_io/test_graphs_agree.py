"""Every ONNX graph gives its model's answers, or the export is refused."""

import apg_rs
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

skl2onnx = pytest.importorskip("skl2onnx")
pytestmark = pytest.mark.usefixtures("in_empty_folder")

TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(string)": object}


def random_table(rng, rows=400):
    """The second half has padding and an unseen category. The offset can be past float32's."""
    offset, spread = [(0, 1), (1.7e9, 600), (1.7e9, 1e7), (1e6, 0.1)][rng.integers(4)]
    a, b = rng.normal(size=(2, rows))
    towns = rng.choice(["Ayr", "Ely", "New Rye", "Wye"], rows, p=[0.5, 0.3, 0.18, 0.02])
    y = np.sin(a) + b + (towns == "Ely")
    towns = towns.astype(object)
    towns[rows // 2 :: 5] = [f" {town}  " for town in towns[rows // 2 :: 5]]
    towns[rows // 2 + 1 :: 7] = "Oban"
    return pd.DataFrame({"a": a, "b": offset + spread * b, "town": towns}), y


def by_hand(**options):
    branches = (StandardScaler(), ["a", "b"]), (OneHotEncoder(**options), ["town"])
    return make_pipeline(make_column_transformer(*branches), apg_rs.SVR())


#: Each with the columns that it takes, and whether its export may be refused.
MODELS = {
    "table": (lambda: apg_rs.TableModel(apg_rs.SVR(), holdout=0), 3, False),
    "encoder": (lambda: make_pipeline(apg_rs.TableEncoder(), apg_rs.SVR()), 3, False),
    "plain": (apg_rs.SVR, 2, False),
    "scaled": (lambda: make_pipeline(StandardScaler(), apg_rs.SVR()), 2, False),
    "one-hot": (lambda: by_hand(handle_unknown="ignore"), 3, True),
    "infrequent": (lambda: by_hand(handle_unknown="infrequent_if_exist", min_frequency=9), 3, True),
}


def answers(frame):
    session, given = onnxruntime.InferenceSession("model.onnx"), {}
    for each in session.get_inputs():
        given[each.name] = (frame if each.name == "X" else frame[[each.name]]).to_numpy(
            TYPES[each.type]
        )
    return session.run(None, given)[0].ravel()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", MODELS)
def test_a_graph_agrees_or_is_refused(name, seed):
    make, width, may_be_refused = MODELS[name]
    frame, y = random_table(np.random.default_rng(seed))
    frame, y = frame.iloc[:, :width], y.clip(0) if seed % 2 else y
    model = make().fit(frame[:200], y[:200])
    try:
        apg_rs.save(model, "model.onnx")
    except ValueError:
        assert may_be_refused
        return
    np.testing.assert_allclose(answers(frame), model.predict(frame), atol=2e-3)


def test_a_column_with_an_outputs_name_is_refused():
    frame, y = random_table(np.random.default_rng(0))
    model = make_pipeline(apg_rs.TableEncoder(), apg_rs.SVC())
    with pytest.raises(ValueError, match="'label'"):
        apg_rs.save(model.fit(frame.rename(columns={"a": "label"}), y > 0), "model.onnx")


@pytest.mark.parametrize("make", [apg_rs.KNeighborsClassifier, apg_rs.KNeighborsRegressor])
@pytest.mark.parametrize("options", [{"weights": "distance"}, {"metric_params": {"w": [1, 9]}}])
def test_neighbours_whose_options_skl2onnx_ignores_are_refused(make, options):
    X = np.random.default_rng(0).normal(size=(50, 2)).astype(np.float32)
    with pytest.raises(ValueError, match="lacks"):
        skl2onnx.to_onnx(make(**options).fit(X, (X[:, 0] > 0).astype(int)), X)


def test_a_scikit_learn_without_probability_still_converts(monkeypatch):
    monkeypatch.setattr("apg_rs._io.onnx.converters.SklearnSVC", object)
    X = np.random.default_rng(0).normal(size=(50, 2)).astype(np.float32)
    graph = skl2onnx.to_onnx(model := apg_rs.SVC().fit(X, np.arange(50) % 2), X)
    labels = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": X})[0]
    np.testing.assert_array_equal(labels, model.predict(X))


@pytest.mark.parametrize("is_auto", [False, True])
def test_answers_at_a_large_offset_keep_their_digits(is_auto, tmp_path):
    table = pd.DataFrame({"a": np.random.default_rng(0).normal(size=300).astype(np.float32)})
    small = apg_rs.AutoKernelRegressor(max_granules=16, random_state=0)
    model = small if is_auto else apg_rs.TableModel(apg_rs.SVR())
    apg_rs.save(model.fit(table, 1.7e9 + 60 * table.a.astype(float)), tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (answers,) = session.run(["prediction"], {"a": table.to_numpy()})
    assert np.abs(answers - model.predict(table)).max() < 0.01
