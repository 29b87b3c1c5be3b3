"""What the exact and the granular estimators share: a fitted `Model`, and scoring with it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from apg_rs._base.budget import TimeBudget, progress_bar
from apg_rs._base.inputs import check_rows
from apg_rs._base.kernels import Precomputed, kind_of
from apg_rs._base.model import KernelModel
from apg_rs._base.outputs import Model
from apg_rs._base.parameters import Rule, check_parameters
from apg_rs._base.pickling import Versioned
from apg_rs._base.resources import job
from apg_rs._base.types import Data, Floats, Rows

KernelChoice = str | Callable[[Any, Any], Any]


class KernelEstimator(Versioned, BaseEstimator):
    """An estimator whose fitted state is a kernel model."""

    kernel: KernelChoice
    n_jobs: int | None
    verbose: int

    _model: Model
    #: Rules for parameters, in place of the common ones.
    _own_rules: ClassVar[dict[str, Rule]] = {}

    @property
    def _takes_kernel_values(self) -> bool:
        """Whether X is a kernel matrix. A callable kernel counts as precomputed, but takes rows."""
        return self.kernel == Precomputed.name

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._takes_kernel_values
        tags.input_tags.sparse = not self._takes_kernel_values
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @property
    def coef_(self) -> Rows:
        """The weights of the columns, for each output. Only for the linear kernel."""
        if not getattr(kind_of(self.kernel), "is_linear", False):
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        if not isinstance(model := self._model, KernelModel):
            raise AttributeError("coef_ is not available where each granule has its own")
        directions = model.directions()
        if sp.issparse(directions):
            directions = type(self._model.vectors)(directions)
        (directions.data if sp.issparse(directions) else directions).flags.writeable = False
        return directions

    @contextmanager
    def _fitting(self) -> Iterator[TimeBudget]:
        """Check the parameters, and start the clock and the progress bar of a fit."""
        check_parameters(self)
        # A fit that fails or is interrupted must not leave the old model behind new classes.
        if self.__sklearn_is_fitted__():
            del self._model
        with progress_bar(type(self).__name__, self.verbose) as report:
            yield TimeBudget(self.n_jobs, getattr(self, "max_time", None), report)

    def _check_input(self, X: Data) -> Rows:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return check_rows(self, X, for_core=not self._model.kernel.is_precomputed)

    def _evaluate(self, X: Data) -> Floats:
        rows = self._check_input(X)
        return self._model.evaluate(rows, job(self.n_jobs))
