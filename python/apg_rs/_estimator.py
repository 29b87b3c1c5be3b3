"""What the exact and the granular estimators share: a fitted `KernelModel`, and scoring with it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from apg_rs._inputs import check_rows
from apg_rs._jobs import Timetable, job, progress_bar
from apg_rs._model import KernelModel
from apg_rs._parameters import Rule, check_parameters
from apg_rs._pickling import Versioned
from apg_rs._types import Data, Floats, Rows

KernelChoice = str | Callable[[Any, Any], Any]


class KernelEstimator(Versioned, BaseEstimator):
    """An estimator whose fitted state is a kernel model."""

    kernel: KernelChoice
    max_time: float | None
    n_jobs: int | None
    verbose: int

    _model: KernelModel

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @property
    def coef_(self) -> Rows:
        """The weights of the columns, for each output. Only for the linear kernel."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        directions = self._model.directions()
        if sp.issparse(directions):
            directions = type(self._model.vectors)(directions)
        (directions.data if sp.issparse(directions) else directions).flags.writeable = False
        return directions

    @contextmanager
    def _fitting(self, **own_rules: Rule) -> Iterator[Timetable]:
        """Check the parameters, and start the clock and the progress bar of a fit."""
        check_parameters(self, **own_rules)
        # A fit that fails or is interrupted must not leave the old model behind new classes.
        if self.__sklearn_is_fitted__():
            del self._model
        with progress_bar(type(self).__name__, self.verbose) as report:
            yield Timetable(self.n_jobs, self.max_time, report)

    def _check_input(self, X: Data) -> Rows:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return check_rows(self, X, for_core=self._model.kernel.name != "precomputed")

    def _evaluate(self, X: Data) -> Floats:
        rows = self._check_input(X)
        return self._model.evaluate(rows, job(self.n_jobs))
