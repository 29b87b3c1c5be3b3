"""What the figures show, read back from their artists."""

import io
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from apg_rs import (
    APGSVC,
    APGSVR,
    SVC,
    SVR,
    KernelSearchCV,
    KNeighborsClassifier,
    LocalSVC,
    LocalSVR,
    paper,
    plot,
)
from matplotlib.collections import EllipseCollection
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from matplotlib.image import imread
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_moons
from sklearn.exceptions import NotFittedError
from support import curved
from terminal import apg, fit, plants, predict, without, write

X, Y = make_moons(1500, noise=0.25, random_state=0)


@pytest.fixture(scope="module")
def model():
    return APGSVC(C=10, max_granules=60, random_state=0).fit(X, Y)


def only(kind, axes):
    return [each for each in axes.collections if isinstance(each, kind)]


def test_the_last_panel_has_the_models_centres_boundary_and_margin(model):
    axes = plot.granules(model, X, Y, figure=Figure()).axes[-2]
    (discs,) = only(EllipseCollection, axes)
    np.testing.assert_allclose(np.sort(discs.get_offsets(), 0), np.sort(model.centers_, 0))
    for lines, side in zip(only(ContourSet, axes), (1, -1), strict=True):
        for path, level in zip(lines.get_paths(), (0, side), strict=True):
            np.testing.assert_allclose(model.decision_function(path.vertices), level, atol=0.01)


def test_local_granules_are_redder_near_the_boundary_and_have_their_walls():
    local = LocalSVC(C=10, granule_size=100, random_state=0).fit(X, Y)
    (image,) = plot.granules(local, X, Y, figure=Figure()).axes[0].images
    pixels, (left, right, bottom, top) = np.asarray(image.get_array()), image.get_extent()
    across, up = np.linspace(left, right, len(pixels)), np.linspace(bottom, top, len(pixels))
    points = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    cells = local.apply(points).reshape(pixels.shape[:2])
    assert (pixels[1:, :, 3] == 1)[cells[1:] != cells[:-1]].all()
    distances, green = np.abs(local.decision_function(points)), pixels[..., 1].ravel()
    assert green[distances < 0.2].mean() + 0.1 < green[distances > 1.5].mean()


def test_granules_near_the_boundary_are_the_redder(model):
    (discs,) = only(EllipseCollection, plot.granules(model, X, Y, figure=Figure()).axes[-2])
    distances = np.abs(model.decision_function(np.asarray(discs.get_offsets())))
    green = discs.get_facecolor()[:, 1]
    assert green[distances < 0.5].mean() + 0.2 < green[distances > 1.5].mean()


@pytest.mark.parametrize(
    ("estimator", "classes", "rows"),
    [
        (SVC(), 3, lambda X: X),
        (SVC(), 2, lambda X: X[:, :1]),
        (SVC(), 2, lambda X: X * 0),
        (SVC(kernel="linear"), 2, lambda X: X[:, :2] * [1, 0]),
        (SVR(), 0, sp.csr_array),
        (SVR(epsilon=100), 0, lambda X: X),
        (APGSVC(random_state=0), 2, lambda X: X.astype(np.float32)),
        (APGSVC(max_granules=48, random_state=0), 11, sp.csr_array),
        (APGSVR(max_granules=30, random_state=0), 0, lambda X: X[:, :2]),
        (LocalSVC(), 2, lambda X: X[:, :1]),
        (LocalSVC(granule_size=30), 4, sp.csr_array),
        (LocalSVR(granule_size=30), 0, lambda X: X[:, :2]),
        (paper.APG_SVM(random_state=0), 2, lambda X: X),
        (KernelSearchCV(Cs=[1], gammas=[1]), 2, lambda X: X),
    ],
)
def test_every_kind_of_model_and_rows_is_drawn_whole(estimator, classes, rows):
    X, y = curved(300)
    y = (y.argsort().argsort() * classes // 300).astype(str) if is_classifier(estimator) else y
    figure = plot.granules(clone(estimator).fit(rows(X), y), rows(X), y, figure=Figure())
    figure.savefig(io.BytesIO(), dpi=30)
    assert len(figure.axes[0].collections[0].get_offsets()) == 300
    assert ("Projected" in figure.get_supxlabel()) == (rows(X).shape[1] > 2)


def test_the_history_ends_at_the_models_size_and_score(model):
    sizes, scores = (each.lines[0] for each in plot.history(model, X, Y, figure=Figure()).axes)
    assert sizes.get_ydata()[-1] == len(model.centers_)
    assert scores.get_ydata()[-1] == pytest.approx(100 * model.score(X, Y))


def test_the_tuning_grid_has_each_score_at_its_c_and_gamma():
    search = KernelSearchCV(Cs=[0.01, 1, 100], gammas=[0.01, 2]).fit(X[:200], Y[:200])
    axes, results = plot.tuning(search, figure=Figure()).axes[0], search.cv_results_
    Cs, gammas = (
        [float(t.get_text()) for t in a.get_ticklabels()] for a in (axes.xaxis, axes.yaxis)
    )
    shown = {
        (Cs[t.get_position()[0]], gammas[t.get_position()[1]]): t.get_text() for t in axes.texts
    }
    scores = zip(results["params"], results["mean_test_score"], strict=True)
    assert shown == {(each["C"], each["gamma"]): f"{score:.3f}" for each, score in scores}
    column, line = axes.patches[0].get_xy()[:4].mean(axis=0).round().astype(int)
    assert {"C": Cs[column], "gamma": gammas[line]} == search.best_params_


def test_the_confusion_matrix_has_true_classes_in_lines_and_labels_as_text():
    odd = r"$\nope$"
    figure = plot.confusion([odd, odd, odd, "b"], [odd, "b", "b", "b"], figure=Figure())
    figure.savefig(io.BytesIO(), dpi=30)
    assert [text.get_text() for text in figure.axes[0].texts] == ["1", "2", "0", "1"]
    assert [text.get_text() for text in figure.axes[0].get_yticklabels()] == [odd, "b"]


def test_what_cannot_be_drawn_is_refused(model):
    with pytest.raises(NotFittedError):
        plot.granules(APGSVC(), X, Y)
    with pytest.raises(ValueError, match="needs an SVM"):
        plot.granules(KNeighborsClassifier().fit(X, Y), X, Y)
    with pytest.raises(ValueError, match="label that the model lacks: 2"):
        plot.granules(model, X, Y + 1)
    with pytest.raises(ValueError, match="Only granular models"):
        plot.history(SVC().fit(X, Y))


@pytest.mark.usefixtures("in_empty_folder")
def test_the_commands_draw_their_results():
    table = without(plants(300), "crop")
    fit(table, "--model", "granular", "--max-granules", 20, "--plot", "fit.svg")
    for title in ("mixing degree", "seconds", "Accuracy"):
        assert title in Path("fit.svg").read_text()
    predict(table, "--plot", "predict.png")
    assert imread("predict.png").std() > 0
    apg("tune", write(plants()), "-t", "crop", "-C", "1,10", "--gamma", "0.1", "--plot", "tune.svg")
    for title in ("support vectors", "Cross-validated", "predicted"):
        assert title in Path("tune.svg").read_text()
