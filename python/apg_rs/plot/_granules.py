"""The granules of each round, with the boundary and the margin."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.collections import EllipseCollection
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter, maximum_filter, minimum_filter
from sklearn.decomposition import PCA

from apg_rs._base.types import Data, Floats, Indices, Rows
from apg_rs._core import Job
from apg_rs._granular.goals import Classes, Values
from apg_rs._granular.history import GranularEstimator
from apg_rs._local_svm.model import LocalModel
from apg_rs._numerics.growth import Granule, mixing_degree
from apg_rs._numerics.model import FittedModel
from apg_rs._numerics.training_set import TrainingSet
from apg_rs.paper._estimators import PublishedSVM
from apg_rs.plot._common import canvas, sample, svm_of

_MAX_PANELS = 6
_PANELS_ACROSS = 3
_DOTS = 3000
#: The boundary is traced on a square grid with this many points along each side.
_GRID = 160
#: The walls of local granules are drawn with this many pixels along each side.
_PIXELS = 600
#: As shares of the picture. A granule of far outliers would otherwise cover all the rest.
_RADII = 0.006, 0.07
_MIXING = ScalarMappable(Normalize(0, 1), "YlOrRd")
#: Cool colours, which leave the warm ones to the mixing degree.
_CLASS_COLOURS = np.array(["#1f6fb2", "#2e9e6b", "#8a5cc2", "#17becf", "#7f7f7f", "#d46fb5"])
_STAGES = {
    "exemplars": "from clustering",
    "split": "after splitting",
    "all rows": "fitted to all rows",
}


def granules(model: Any, X: Data, y: ArrayLike, *, figure: Any = None) -> Any:
    """Draw a model's granules round by round, coloured by mixing degree, with boundary and margin.

    A granule is a disc around its centre, as wide as its rows' spread. More than two columns are
    projected on their first two principal components, and the lines then show the mean decision
    value of the rows at each place. For regression the lines are contours of the prediction.

    Parameters
    ----------
    model : estimator
        A fitted granular SVM, of which up to six rounds are drawn. An exact one has a single
        panel, with its support vectors. So has a local one, whose granules of two columns are
        drawn with their walls. Of a pipeline, the rows are drawn as its last step sees them.
    X, y : array-like
        The training rows and their labels or targets. At most 20,000 are used.
    figure : Figure or SubFigure, optional

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from apg_rs import APGSVC, plot
    >>> X, y = make_moons(2000, noise=0.25, random_state=0)
    >>> figure = plot.granules(APGSVC(max_granules=40, random_state=0).fit(X, y), X, y)
    >>> figure.axes[-1].get_ylabel()
    'mixing degree'
    """
    svm, X = svm_of(model, X)
    rows, job = sample(svm, X, y), svm._job
    is_local = isinstance(svm._model, LocalModel) and svm.n_granules_ > 1
    only = [{"stage": "local" if is_local else "exact", "model": svm._model}]
    rounds: Any = svm.history_ if isinstance(svm, GranularEstimator) else only
    # A model file holds only the last round's model.
    first = next(number for number, entry in enumerate(rounds) if "model" in entry)
    count = min(len(rounds) - first, _MAX_PANELS)
    shown = np.linspace(len(rounds) - 1, first, count).round().astype(int)
    down = math.ceil(len(shown) / _PANELS_ACROSS)
    across = math.ceil(len(shown) / down)
    figure = canvas(figure, 3.7 * across + 1, 3.3 * down + 0.6)
    plane, panels = _Plane(rows.X), []
    for index, number in enumerate(shown[::-1], 1):
        axes = figure.add_subplot(down, across, index, xticks=[], yticks=[])
        stage, round_model = rounds[number]["stage"], rounds[number]["model"]
        _draw_rows(axes, plane, rows)
        count = round_model.vectors.shape[0]
        if stage == "exact":
            points = plane.project(round_model.vectors)[:_DOTS].T
            axes.scatter(*points, s=14, facecolors="none", edgecolors="0.25", linewidths=0.4)
            axes.set_title(f"Exact SVM: {count:,} support vectors", fontsize=10)
        elif stage == "local":
            _draw_cells(axes, plane, rows, svm, job)
            axes.set_title(f"Local SVM, granules: {svm.n_granules_:,}", fontsize=10)
        else:
            _draw_granules(axes, plane, rows, svm, number, job)
            axes.set_title(f"Round {number + 1}: {count:,} granules, {_STAGES[stage]}", fontsize=10)
        _draw_lines(axes, plane, rows, round_model, job)
        axes.set(xlim=plane.edges[0], ylim=plane.edges[1])
        panels.append(axes)
    if rounds[0]["stage"] != "exact":
        figure.colorbar(_MIXING, ax=panels, label="mixing degree", shrink=0.7, aspect=30)
    lines = {"boundary": "solid", "margin": "dashed"} if rows.classes else {"prediction": "solid"}
    handles = [Line2D([], [], color="k", lw=1, ls=ls, label=name) for name, ls in lines.items()]
    panels[0].legend(handles=handles, loc="lower left", fontsize=8)
    if rows.X.shape[1] > 2:
        figure.supxlabel("Projected on the first two principal components", fontsize=9)
    return figure


class _Plane:
    """Where rows fall in the picture. One column is spread upwards at random."""

    def __init__(self, X: Rows) -> None:
        self._pca = None
        if min(X.shape) > 2:
            with np.errstate(invalid="ignore"):
                self._pca = PCA(2, random_state=0).fit(X)
        self.points = self.project(X)
        low, high = np.quantile(self.points, [0.001, 0.999], axis=0)
        room = np.where(high > low, 0.06 * (high - low), 1.0)
        self.edges = np.column_stack([low - room, high + room])
        self.grid = np.meshgrid(*np.linspace(low - room, high + room, _GRID).T, indexing="ij")

    def project(self, X: Rows) -> Floats:
        if self._pca and X.shape[0]:
            return np.asarray(self._pca.transform(X))
        columns = X[:, :2].toarray() if sp.issparse(X) else X[:, :2]
        return np.column_stack([columns, np.random.default_rng(0).random(len(columns))])[:, :2]

    def average(self, values: Floats) -> Floats:
        """On the grid, the mean of a value for each row near each point, or NaN far from all."""
        width = _GRID / min(40, 2 * len(values) ** (1 / 3))

        def blurred(weights: Floats | None) -> Floats:
            sums = np.histogramdd(self.points, _GRID, self.edges.tolist(), weights=weights)[0]
            return np.asarray(gaussian_filter(sums, width, mode="constant"))

        density = blurred(None)
        return blurred(values) / np.where(density * width**2 > 0.05, density, np.nan)


def _draw_rows(axes: Any, plane: _Plane, rows: TrainingSet) -> None:
    if rows.task.targets is None:
        colours = _CLASS_COLOURS[rows.codes[:_DOTS] % len(_CLASS_COLOURS)]
    else:
        colours = colormaps["winter"](Normalize()(rows.task.targets[:_DOTS]))
    size = np.clip(6000 / len(colours), 3, 14)
    axes.scatter(*plane.points[:_DOTS].T, s=size, c=colours, alpha=0.55, linewidths=0)


def _draw_granules(
    axes: Any, plane: _Plane, rows: TrainingSet, svm: Any, number: int, job: Job
) -> None:
    model = svm.history_[number]["model"]
    members = replace(rows, X=model.embed(rows.X)).assign(model.embed(model.vectors), job)
    if isinstance(svm, PublishedSVM):
        mixing = svm.levels_[number].mixing_degree
    else:
        goal = Classes(rows.classes) if rows.classes else Values(svm.epsilon)
        mixing = goal.mixing_degree(rows, rows.evaluate(model, job), members)
    _draw_discs(axes, plane, members.membership, plane.project(model.vectors), mixing)


def _draw_cells(axes: Any, plane: _Plane, rows: TrainingSet, svm: Any, job: Job) -> None:
    """A granule that none of the rows fall in counts as pure."""
    leaves, membership = np.unique(svm._model.descend(rows.X, job), return_inverse=True)
    members = np.split(np.argsort(membership), np.bincount(membership).cumsum()[:-1])
    rows = replace(rows, task=rows.task._replace(epsilon=0.0 if rows.classes else svm.epsilon))
    mixing = np.zeros(svm.n_granules_)
    mixing[leaves] = mixing_degree(rows, list(map(Granule.of, members)))
    if rows.X.shape[1] != 2:
        centres = np.array([plane.points[indices].mean(axis=0) for indices in members])
        _draw_discs(axes, plane, membership, centres, mixing[leaves])
        return
    lines = [np.linspace(low, high, _PIXELS) for low, high in plane.edges]
    pixels = np.stack(np.meshgrid(*lines), axis=-1)
    cells = svm._model.descend(pixels.reshape(-1, 2), job).reshape(_PIXELS, _PIXELS)
    image = _MIXING.to_rgba(mixing[cells], alpha=0.3)
    image[maximum_filter(cells, 2) != minimum_filter(cells, 2)] = (0.3, 0.3, 0.3, 1.0)
    axes.imshow(image, origin="lower", extent=plane.edges.ravel(), aspect="auto", zorder=0)


def _draw_discs(
    axes: Any, plane: _Plane, membership: Indices, centres: Floats, mixing: Floats
) -> None:
    sides, count = np.ptp(plane.edges, axis=1), len(centres)
    squared = (((plane.points - centres[membership]) / sides) ** 2).sum(axis=1)
    sizes = np.bincount(membership, minlength=count)
    radii = np.sqrt(np.bincount(membership, squared, count) / sizes.clip(1))
    order = np.argsort(mixing, kind="stable")
    # Projected granules overlap, so there they shrink until together they could fit the picture.
    radii = radii[order].clip(*_RADII)
    radii /= max(1.0, np.sqrt(2 * np.pi * (radii**2).sum()))
    discs = EllipseCollection(
        2 * radii * sides[0],
        2 * radii * sides[1],
        0,
        units="xy",
        offsets=centres[order],
        offset_transform=axes.transData,
        facecolors=_MIXING.to_rgba(mixing[order], alpha=0.7),
        edgecolors="0.35",
        linewidths=0.4,
    )
    axes.add_collection(discs)


def _draw_lines(axes: Any, plane: _Plane, rows: TrainingSet, model: FittedModel, job: Job) -> None:
    if rows.X.shape[1] == 2:
        points = np.column_stack([coordinates.ravel() for coordinates in plane.grid])
        leads = _leads(model, model.evaluate(points, job), rows.classes)
        fields = [lead.reshape(_GRID, _GRID) for lead in leads]
    else:
        fields = list(map(plane.average, _leads(model, rows.evaluate(model, job), rows.classes)))
    for field in fields:
        if rows.classes:
            style = {"levels": [0, 1], "linestyles": ["solid", "dashed"], "linewidths": [1.3, 0.7]}
            axes.contour(*plane.grid, field, colors="k", **style)
        else:
            axes.contour(*plane.grid, field, 5, colors="k", linestyles="solid", linewidths=0.7)


def _leads(model: FittedModel, values: Floats, classes: int) -> list[Floats]:
    """For each class, its lead over the nearest rival: 0 on the boundary and 1 on the margin."""
    if classes <= 2:
        return [values[:, 0], -values[:, 0]] if classes else [values[:, 0]]
    if not model.paired_classes:
        rivals = (np.delete(values, code, axis=1).max(axis=1) for code in range(classes))
        return [output - rival for output, rival in zip(values.T, rivals, strict=True)]
    first, second = np.triu_indices(classes, 1)
    return [
        np.hstack([values[:, first == code], -values[:, second == code]]).min(axis=1)
        for code in range(classes)
    ]
