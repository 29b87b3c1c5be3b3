"""LIBSVM's model files against LIBSVM's own programs, and ONNX files against onnxruntime."""

import itertools
import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
import scipy.sparse as sp
import sklearn.svm
from apg_rs import APGSVC, APGSVR, SVC, SVR, NuSVC, NuSVR, OneClassSVM, load, save
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.metrics import get_scorer
from support import curved

needs_libsvm = pytest.mark.skipif(not shutil.which("svm-predict"), reason="no libsvm-tools")

# Rounded to float32, so that every side is given the same numbers.
X, VALUES = curved(900)
X = np.where(np.abs(X) < 0.3, 0.0, X).astype(np.float32).astype(np.float64)
TRAIN, TEST = slice(400), slice(400, None)


def targets(classes):
    """The values, or labels that are neither in order of appearance nor consecutive."""
    if not classes:
        return VALUES
    places = np.digitize(VALUES, np.quantile(VALUES, np.linspace(0, 1, classes + 1)[1:-1]))
    return np.random.default_rng(0).permutation(3 * np.arange(classes) - 4)[places]


MODELS = [
    (SVC(C=10, probability=True, random_state=0), 2),
    (SVC(C=10, probability=True, random_state=0), 5),
    (SVC(kernel="linear"), 3),
    (SVC(kernel="poly", degree=2, coef0=1, decision_function_shape="ovo"), 4),
    (SVC(kernel="sigmoid", gamma=0.05, coef0=-0.5), 2),
    (SVC(class_weight={-4: 9}, probability=True, random_state=0), 2),
    (NuSVC(), 3),
    (SVR(C=3), 0),
    (SVR(epsilon=100), 0),
    (NuSVR(kernel="linear"), 0),
    (OneClassSVM(nu=0.2), 0),
    (APGSVC(max_granules=30, random_state=0), 2),
    (APGSVC(max_granules=30, random_state=0), 5),
    (APGSVC(max_granules=48, random_state=0), 11),
    (APGSVR(max_granules=30, random_state=0), 0),
]
TIE_BREAKERS = [
    (SVC(break_ties=True), 5),
    (APGSVC(random_state=0), 5),
]


def fitted(model, classes, layout=np.asarray):
    return clone(model).fit(layout(X[TRAIN]), targets(classes)[TRAIN])


def write_text(path, rows, y, zero_based=False):
    dump_svmlight_file(rows, y, str(path), zero_based=zero_based)
    return path


def svm_predict(model_path, data_path, probabilities=False):
    """The labels or values, and a dict of each label's probabilities."""
    out = model_path.with_name("predicted")
    command = ["svm-predict", "-q", "-b", str(int(probabilities)), data_path, model_path, out]
    subprocess.run(command, check=True)
    if not probabilities:
        return np.loadtxt(out), {}
    table, labels = np.loadtxt(out, skiprows=1), out.read_text().splitlines()[0].split()[1:]
    return table[:, 0], dict(zip(map(int, labels), table[:, 1:].T, strict=True))


def header_of(path):
    """A LIBSVM model's lines before its vectors."""
    lines = (line.split() for line in path.read_text().partition("\nSV")[0].splitlines())
    return {key: words if "type" in key else np.array(words, float) for key, *words in lines}


def assert_as_svm_predict(model, folder, classes, zero_based=False, name="model"):
    data = write_text(folder / "test", X[TEST], targets(classes)[TEST], zero_based)
    predicted, _ = svm_predict(folder / name, data)
    np.testing.assert_allclose(model.predict(X[TEST]), predicted, rtol=0, atol=1e-9)
    if getattr(model, "probability", False):
        predicted, theirs = svm_predict(folder / name, data, probabilities=True)
        theirs = np.column_stack([theirs[label] for label in model.classes_])
        # Elsewhere a fitted model's are pooled to agree with the label. LIBSVM couples to 0.005.
        is_pooled = hasattr(model, "support_") and not model.class_weight
        same = predicted == model.predict(X[TEST]) if is_pooled else slice(None)
        assert len(predicted[same]) > len(predicted) / 2
        np.testing.assert_allclose(model.predict_proba(X[TEST])[same], theirs[same], atol=0.005)


@pytest.mark.sampled
@needs_libsvm
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("model", "classes"), MODELS, ids=repr)
def test_svm_predict_agrees_with_an_exported_model(model, classes, layout, tmp_path):
    model = fitted(model, classes, layout)
    save(model, tmp_path / "model", format="libsvm")
    assert_as_svm_predict(model, tmp_path, classes)
    again = load(tmp_path / "model", n_features=X.shape[1])
    np.testing.assert_allclose(again.predict(X[TEST]), model.predict(X[TEST]), atol=1e-9)


@needs_libsvm
@pytest.mark.parametrize(
    ("options", "classes", "sign"),
    [
        ("-b 1", 2, 1),
        ("-b 1", 2, -1),
        ("-b 1 -c 10", 5, 1),
        ("-s 1 -t 1 -d 2 -r 1", 3, 1),
        ("-t 0", 4, 1),
        ("-t 3 -g 0.05 -r -0.5", 2, 1),
        ("-s 2 -n 0.2", 0, 1),
        ("-b 1 -w-4 9", 2, 1),
        ("-s 3 -b 1", 0, 1),
        ("-s 4", 0, 1),
    ],
)
@pytest.mark.parametrize("zero_based", [False, True])
def test_a_model_of_svm_train_is_imported(options, classes, sign, zero_based, tmp_path):
    data = write_text(tmp_path / "train", X[TRAIN], sign * targets(classes)[TRAIN], zero_based)
    subprocess.run(["svm-train", "-q", *options.split(), data, tmp_path / "model"], check=True)
    model = load(tmp_path / "model")
    assert_as_svm_predict(model, tmp_path, classes, zero_based)
    save(model, tmp_path / "model.apg")
    again = load(tmp_path / "model.apg")
    np.testing.assert_array_equal(again.predict(X), model.predict(X))
    assert model.n_support_.sum() == model.support_vectors_.shape[0]
    if classes:
        np.testing.assert_array_equal(model.classes_, np.unique(sign * targets(classes)))
    save(again, tmp_path / "again", format="libsvm")
    np.testing.assert_equal(*(header_of(tmp_path / name) for name in ("again", "model")))
    assert_as_svm_predict(model, tmp_path, classes, zero_based=False, name="again")


def trained_by_libsvm(folder, rows, y, *options):
    data = write_text(folder / "train", rows, y)
    subprocess.run(["svm-train", "-q", *options, data, folder / "model"], check=True)
    return load(folder / "model", n_features=rows.shape[1])


@needs_libsvm
def test_classes_that_libsvm_met_in_reverse_are_sorted(tmp_path):
    rows, y = load_iris(return_X_y=True)
    model = trained_by_libsvm(tmp_path, rows[::-1], y[::-1], "-b", "1")
    assert model.classes_.tolist() == [0, 1, 2]
    assert get_scorer("roc_auc_ovr")(model, rows, y) > 0.99
    theirs = sklearn.svm.SVC(gamma=0.25, decision_function_shape="ovo").fit(rows, y)
    model.decision_function_shape = "ovo"
    np.testing.assert_allclose(
        model.decision_function(rows), theirs.decision_function(rows), atol=0.01
    )
    np.testing.assert_allclose(model.n_support_, theirs.n_support_, atol=1)


@needs_libsvm
@pytest.mark.parametrize("labels", [[0, 1], [1, 0], [2, 0, 1], [1, 2, 0], [3, 1, 0, 2]])
def test_outputs_of_zero_are_settled_as_by_libsvm(labels, tmp_path):
    model = trained_by_libsvm(tmp_path, np.eye(len(labels)), np.array(labels), "-t", "0")
    rows = np.array(list(itertools.product([0.0, 1.0], repeat=len(labels))))
    expected, _ = svm_predict(tmp_path / "model", write_text(tmp_path / "test", rows, rows[:, 0]))
    np.testing.assert_array_equal(model.predict(rows), expected)
    np.testing.assert_array_equal(run_onnx(model, rows, tmp_path)["label"], expected)


@needs_libsvm
def test_tied_votes_are_settled_as_by_libsvm(tmp_path):
    y = np.random.default_rng(0).integers(7, size=len(X))
    model = trained_by_libsvm(tmp_path, X[TRAIN], y[TRAIN])
    expected, _ = svm_predict(tmp_path / "model", write_text(tmp_path / "test", X, y))
    assert (np.round(model.decision_function(X)).argmax(axis=1) != expected).sum() > 10
    np.testing.assert_array_equal(model.predict(X), expected)
    np.testing.assert_array_equal(run_onnx(model, X, tmp_path)["label"], expected)


@needs_libsvm
@pytest.mark.parametrize("probability", "01")
def test_a_model_of_one_class_always_gives_it(probability, tmp_path):
    model = trained_by_libsvm(tmp_path, X[:9], np.full(9, 7), "-b", probability)
    save(model, tmp_path / "model.apg")
    model = load(tmp_path / "model.apg")
    assert model.predict(X[:3]).tolist() == [7] * 3
    assert run_onnx(model, X[:3], tmp_path)["label"].tolist() == [7] * 3
    if model.probability:
        assert model.predict_proba(X[:2]).tolist() == [[1], [1]]
    save(model, tmp_path / "again.libsvm")
    np.testing.assert_equal(*(header_of(tmp_path / name) for name in ("again.libsvm", "model")))


def test_the_density_marks_of_one_class_are_kept_until_a_new_fit(tmp_path):
    marks, path = np.linspace(-1, 1, 10), tmp_path / "model.libsvm"
    save(OneClassSVM().fit(X[:30]), path)
    line = f"prob_density_marks {' '.join(map(str, marks))}"
    path.write_text(path.read_text().replace("\nSV", f"\n{line}\nSV"))
    save(model := load(path), path)
    np.testing.assert_array_equal(header_of(path)["prob_density_marks"], marks)
    save(model.fit(X[:30]), path)
    assert "prob_density_marks" not in header_of(path)


@needs_libsvm
def test_a_precomputed_kernel_goes_both_ways(tmp_path):
    gram, y = X @ X[TRAIN].T, targets(3)
    model = SVC(kernel="precomputed").fit(gram[TRAIN], y[TRAIN])
    save(model, tmp_path / "model.libsvm")
    lines = (
        f"0 0:1 {' '.join(f'{at}:{value}' for at, value in enumerate(row, 1))}\n"
        for row in gram[TEST]
    )
    (tmp_path / "test").write_text("".join(lines))
    predicted, _ = svm_predict(tmp_path / "model.libsvm", tmp_path / "test")
    np.testing.assert_array_equal(predicted, model.predict(gram[TEST]))
    again = load(tmp_path / "model.libsvm", n_features=400)
    np.testing.assert_array_equal(again.predict(gram[TEST]), predicted)


def test_n_features_widens_an_imported_model(tmp_path):
    padded = np.column_stack([X, np.arange(len(X)) >= TEST.start])
    model = SVC().fit(padded[TRAIN], targets(2)[TRAIN])
    save(model, tmp_path / "model.libsvm")
    assert load(tmp_path / "model.libsvm").n_features_in_ == 4
    wide = load(tmp_path / "model.libsvm", n_features=5)
    np.testing.assert_allclose(wide.decision_function(padded), model.decision_function(padded))
    with pytest.raises(ValueError, match="uses 4 columns, but n_features is 3"):
        load(tmp_path / "model.libsvm", n_features=3)


@pytest.mark.parametrize(
    ("model", "y", "format", "reason"),
    [
        (SVC(), np.where(VALUES > 0, "up", "down"), "libsvm", "32-bit integers"),
        (SVC(), np.where(VALUES > 0, 2**40, 0), "libsvm", "32-bit integers"),
        *((model, targets(classes), "libsvm", "tied votes") for model, classes in TIE_BREAKERS),
        (SVC(kernel=lambda a, b: a @ b.T), targets(2), "libsvm", "Python function"),
        (SVC(kernel=lambda a, b: a @ b.T), targets(2), "onnx", "Python function"),
        (SVC(), targets(2), "pmml", "format must be"),
    ],
)
def test_what_a_format_cannot_express_is_refused(model, y, format, reason, tmp_path):
    (tmp_path / "model").write_text("old")
    with pytest.raises(ValueError, match=reason):
        save(clone(model).fit(X[TRAIN], y[TRAIN]), tmp_path / "model", format=format)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_model_too_large_for_onnx_is_refused_before_it_is_made_dense(tmp_path):
    rows = sp.csr_array((np.ones(40), (np.arange(40), np.arange(40) * 10**6)))
    with pytest.raises(ValueError, match="at most 2 GB"):
        save(SVC().fit(rows, np.arange(40) % 2), tmp_path / "model.onnx")


def run_onnx(model, rows, folder):
    save(model, folder / "model.onnx")
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    results = session.run(None, {"X": rows.astype(np.float32)})
    return dict(zip((output.name for output in session.get_outputs()), results, strict=True))


@pytest.mark.parametrize(("model", "classes"), MODELS + TIE_BREAKERS, ids=repr)
def test_onnxruntime_agrees_with_an_exported_model(model, classes, tmp_path):
    model = fitted(model, classes)
    outputs, rows = run_onnx(model, X[TEST], tmp_path), X[TEST]
    close = {"rtol": 2e-7, "atol": 1e-9}
    if is_regressor(model):
        np.testing.assert_allclose(outputs.pop("prediction"), model.predict(rows), **close)
    else:
        np.testing.assert_array_equal(outputs.pop("label"), model.predict(rows))
        np.testing.assert_allclose(outputs.pop("decision"), model.decision_function(rows), **close)
    if is_classifier(model) and hasattr(model, "predict_proba"):
        expected = model.predict_proba(rows)
        np.testing.assert_allclose(outputs.pop("probabilities"), expected, atol=2e-6)
    assert not outputs


@pytest.mark.parametrize("labels", [["no", "ja\n'é"], [False, True], [1.0, 2.0]])
def test_onnx_keeps_the_labels_and_survives_an_offset(labels, tmp_path):
    rows = np.round(X * 8) + 1e7
    model = SVC(gamma=0.01).fit(sp.csr_array(rows[TRAIN]), np.take(labels, VALUES[TRAIN] > 0))
    outputs = run_onnx(model, rows, tmp_path)
    assert outputs["label"].tolist() == model.predict(rows).tolist()
    np.testing.assert_allclose(outputs["decision"], model.decision_function(rows), rtol=2e-7)


def test_onnx_takes_a_precomputed_kernel(tmp_path):
    gram = (X @ X[TRAIN].T).astype(np.float32)
    model = SVR(kernel="precomputed").fit(gram[TRAIN], VALUES[TRAIN])
    predicted = run_onnx(model, gram[TEST], tmp_path)["prediction"]
    np.testing.assert_allclose(predicted, model.predict(gram[TEST]), rtol=2e-7)


@pytest.mark.parametrize("kernel", ["rbf", "exponential"])
def test_a_far_training_row_is_refused(kernel, tmp_path):
    rows = X[TRAIN].copy()
    rows[0, 0] = 2.0**36
    model = SVR(kernel=kernel, gamma=0.3, epsilon=0).fit(rows, VALUES[TRAIN])
    with pytest.raises(ValueError, match="far out"):
        save(model, tmp_path / "far.onnx")
    assert not list(tmp_path.iterdir())
