"""The four published methods: one estimator, with four sets of rules."""

from functools import partial
from numbers import Integral
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from apg_rs._base.inputs import check_training_rows, encode_labels
from apg_rs._base.kernels import Rbf
from apg_rs._base.moments import Moments
from apg_rs._base.parameters import BOOLEAN, POSITIVE, generator, number
from apg_rs._base.task import Task
from apg_rs._base.types import Data, Seed
from apg_rs._granular.history import GranularEstimator
from apg_rs._kernel_machine.classifiers import KernelClassifier
from apg_rs._numerics.training_set import TrainingSet
from apg_rs.paper._formulas import dense_and_near, dense_and_wide, mixed_or_near
from apg_rs.paper._granulation import affinity_propagation, each_class, kernel_kmeans, kmeans
from apg_rs.paper._levels import MethodRules, fit_levels
from apg_rs.paper._options import Options


class PublishedSVM(KernelClassifier, GranularEstimator):
    kernel = Rbf.name
    _parameter_rules: ClassVar = {
        "by_class": BOOLEAN,
        "C": POSITIVE,
        "para": POSITIVE,
        "delta": number("a number from 0 to 1", lambda value: 0 <= value <= 1),
        "n_granules": number("an integer of at least 2", lambda value: value >= 2, Integral),
    }

    def __init__(
        self,
        *,
        C: float = 1000.0,
        gamma: float | str = 1.0,
        para: float = 0.2,
        delta: float = 0.55,
        n_granules: int = 100,
        by_class: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _rules(self) -> MethodRules:
        raise NotImplementedError

    def fit(self, X: Data, y: ArrayLike) -> Self:
        """Fit to the rows of `X` and their labels `y`, which are of two classes."""
        with self._fitting() as budget:
            X, y = check_training_rows(self, X, y, dtype=np.float64, order="C")
            self.classes_, codes = encode_labels(y)
            if len(self.classes_) > 2:
                raise ValueError(
                    f"Only binary classification is supported. y has {len(self.classes_)} classes, "
                    f"but {type(self).__name__} is published for two: use apg_rs.APGSVC."
                )
            rows = TrainingSet(X, Task(codes, 2), np.full(len(codes), float(self.C)))
            kernel = Rbf(Rbf.resolve_gamma(self.gamma, lambda: Moments.of(X)))
            rng = generator(self.random_state)
            rules = self._rules()
            if self.by_class:
                rules = rules._replace(granulate=each_class(rules.granulate))
            fit = fit_levels(rules, kernel, rows, self.classes_, self.n_granules, rng, budget)
        self.levels_ = fit.levels
        self._keep_rounds(fit.history, fit.status)
        return self


class APG_SVM(PublishedSVM):
    """The granular SVM based on affinity propagation, as Cheng and Wang published it.

    Affinity propagation granulates both classes together, and an SVM is trained on the exemplars.
    k-means splits each granule with Y < 1 + c or H > `delta` into ⌈(H + 1 / (1 + Y)) / `para`⌉
    parts, and an SVM is trained again. See `Level` for c, H and Y. Their formulas, and that for
    the parts, are our reconstruction.

    Parameters
    ----------
    C : float, default=1000.0
        The price of an error on a centre. Every default is the paper's setting.
    gamma : float or {"scale", "auto"}, default=1.0
        The kernel is exp(−gamma · ‖x − y‖²).
    para : float, default=0.2
        Smaller values split a granule into more parts. Without effect on `GSVM`.
    delta : float, default=0.55
        A granule that is more mixed than this is split. Only `APG_SVM` uses it.
    n_granules : int, default=100
        The most granules at the start.
    by_class : bool, default=False
        Granulate each class apart, so that no granule is mixed.
    random_state : int or RandomState, optional
        Seeds the clustering.
    n_jobs : int, optional
        The number of threads. None and -1 mean all cores. It never changes the result.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    centers_ : ndarray or sparse matrix of shape (n_centers, n_features)
        The final training set.
    dual_coef_, intercept_ : ndarray of shape (1, n_centers) and (1,)
        The final SVM. A centre that is no support vector has the coefficient 0.
    levels_ : list of Level
        For each SVM that was trained, its granules' members, radii, mixing degrees, distances
        and split factors.
    history_ : list of dict
        The rounds, as in `APGSVC`.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from apg_rs import paper
    >>> X, y = make_moons(2000, noise=0.2, random_state=0)
    >>> model = paper.APG_SVM(random_state=0).fit(X, y)
    >>> first = model.levels_[0]
    >>> len(first.split_factor), model.score(X, y)
    (100, 0.97)
    """

    def _rules(self) -> MethodRules:
        factors = partial(mixed_or_near, para=self.para, delta=self.delta)
        return MethodRules(affinity_propagation, 1, factors)


class GSVM(PublishedSVM):
    """The plain granular SVM: k-means once, and an SVM on the centres.

    Parameters
    ----------
    C, gamma, para, delta, n_granules, by_class, random_state, n_jobs
        As in `APG_SVM`.

    Attributes
    ----------
    classes_, centers_, dual_coef_, intercept_, levels_, history_
        As in `APG_SVM`.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from apg_rs import paper
    >>> X, y = make_moons(2000, noise=0.2, random_state=0)
    >>> model = paper.GSVM(random_state=0).fit(X, y)
    >>> len(model.centers_), model.score(X, y)
    (100, 0.96)
    """

    def _rules(self) -> MethodRules:
        return MethodRules(kmeans)


class DGSVM(PublishedSVM):
    """The dynamic granular SVM, reconstructed from its abstract.

    Cheng, Wang and Guo, "Dynamic granular support vector machine learning algorithm".

    It starts as `GSVM`. Round after round, it splits the granules near the hyperplane, into more
    parts the nearer and the denser they are.

    Parameters
    ----------
    C, gamma, para, delta, n_granules, by_class, random_state, n_jobs
        As in `APG_SVM`.

    Attributes
    ----------
    classes_, centers_, dual_coef_, intercept_, levels_, history_
        As in `APG_SVM`.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from apg_rs import paper
    >>> X, y = make_moons(2000, noise=0.2, random_state=0)
    >>> model = paper.DGSVM(random_state=0).fit(X, y)
    >>> len(model.levels_), model.score(X, y)
    (9, 0.97)
    """

    def _rules(self) -> MethodRules:
        return MethodRules(kmeans, Options.MAX_ROUNDS, partial(dense_and_near, para=self.para))


class HGSVM(PublishedSVM):
    """The hierarchical granular SVM, reconstructed from its abstract.

    Guo and Wang, "Support vector machine based on hierarchical and dynamical granulation", 2016.

    Kernel k-means granulates the rows. Level by level, the granules near the boundary are split,
    into more parts the denser and the wider they are. The SVM is trained on granules of all levels.

    Parameters
    ----------
    C, gamma, para, delta, n_granules, by_class, random_state, n_jobs
        As in `APG_SVM`.

    Attributes
    ----------
    classes_, centers_, dual_coef_, intercept_, levels_, history_
        As in `APG_SVM`.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from apg_rs import paper
    >>> X, y = make_moons(2000, noise=0.2, random_state=0)
    >>> model = paper.HGSVM(random_state=0).fit(X, y)
    >>> len(model.levels_), model.score(X, y)
    (3, 0.98)
    """

    def _rules(self) -> MethodRules:
        return MethodRules(
            kernel_kmeans, Options.MAX_ROUNDS, partial(dense_and_wide, para=self.para)
        )
