"""Goldberger, Roweis, Hinton and Salakhutdinov, "Neighbourhood components analysis", NIPS 2004."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from apg_rs import _core
from apg_rs._base.types import Floats, Indices, Seed
from apg_rs._metric_learning.base import MetricLearner, Optimiser, usual
from apg_rs._metric_learning.options import Options


class NCA(MetricLearner):
    """Neighbourhood components analysis: the map under which a soft nearest neighbour errs least.

    An iteration takes time in proportion to the square of the rows, but not memory.

    Parameters
    ----------
    max_iter : int, default=50
    n_components : int, optional
        The columns of the mapped rows. By default, as many as X has.
    init : {"auto", "identity", "pca", "lda", "random"} or array, default="auto"
        The map to start from. "auto" is "lda" for fewer components than classes, else "pca"
        for fewer than columns, else "identity". A named map is scaled to suit the data.
    warm_start : bool, default=False
        Start from the last fit's map.
    tol : float, default=1e-5
        Stop when an iteration gains less than this share of the loss. From 1,024 rows on, the
        loss is summed in float32 where that is precise enough for it.
    callback : callable, optional
        Called after each iteration with the flattened map and the iteration's number.
    random_state : int or RandomState, optional
        For the "random" and "pca" starts.
    n_jobs : int, optional
        The number of threads. None and -1 mean all cores. It never changes the result.
    verbose : bool, default=False
        Show a progress bar on standard error, and warn if `max_iter` ends the descent.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The map: a row x becomes `components_ @ x`.
    n_iter_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.pipeline import make_pipeline
    >>> from apg_rs import NCA, KNeighborsClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = make_pipeline(NCA(n_components=2), KNeighborsClassifier(3)).fit(X, y)
    >>> model.score(X, y)
    1.0
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        init: str | ArrayLike = "auto",
        warm_start: bool = False,
        max_iter: int = 50,
        tol: float = 1e-5,
        callback: Callable[[Floats, int], object] | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._set_parameters(locals())

    def _learn(
        self, optimiser: Optimiser, start: Floats, codes: Indices, may_scale: bool
    ) -> Floats:
        if may_scale:
            spread = np.square(usual(optimiser.rows @ start.T)).sum(axis=1).mean()
            start = start * np.sqrt(Options.NCA_MAX_SPREAD / max(spread, Options.NCA_MAX_SPREAD))
        sizes, job = np.bincount(codes).tolist(), self._job
        error = min(Options.NCA_ERROR_OVER_TOL * self.tol, Options.NCA_MAX_ERROR)
        return optimiser.run(
            lambda mapped: _core.nca_loss(job, mapped, sizes, error), start, self.max_iter
        )
