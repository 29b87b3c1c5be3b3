"""An estimator whose fitted state is one kernel model: an SVM of any kind, or kernel ridge."""

from collections.abc import Callable
from typing import Any, ClassVar

import scipy.sparse as sp
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from apg_rs._base.estimator import Estimator, State
from apg_rs._base.inputs import check_rows
from apg_rs._base.kernels import Linear, Precomputed, kind_of
from apg_rs._base.record import require
from apg_rs._base.types import Data, Floats, Rows
from apg_rs._kernel_machine.export import Export
from apg_rs._numerics.expansion import ExpansionModel, KernelModel
from apg_rs._numerics.model import FittedModel
from apg_rs._rows.lazy import LazyScore, lazily

KernelChoice = str | Callable[[Any, Any], Any]


class KernelEstimator(Estimator):
    kernel: KernelChoice
    _model: FittedModel
    _fitted_attribute = "_model"
    _saved_parts: ClassVar = {"kernel_model": "_model"}

    @property
    def _gamma(self) -> float:
        """scikit-learn's name for it, which other packages read."""
        return self._model.kernel.gamma

    @property
    def _takes_kernel_values(self) -> bool:
        """Whether X is a kernel matrix. A callable kernel counts as precomputed, but takes rows."""
        return self.kernel == Precomputed.name

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._takes_kernel_values
        tags.input_tags.sparse = not self._takes_kernel_values
        return tags

    @property
    def coef_(self) -> Rows:
        """The weights of the columns, for each output. Only for the linear kernel."""
        if kind_of(self.kernel) is not Linear:
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        if not isinstance(model := self._model, KernelModel):
            raise AttributeError("coef_ is not available where each granule has its own")
        directions = model.directions()
        if sp.issparse(directions):
            directions = type(self._model.vectors)(directions)
        (directions.data if sp.issparse(directions) else directions).flags.writeable = False
        return directions

    def _check_input(self, X: Data) -> Rows:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return check_rows(self, X, for_core=not self._model.kernel.is_precomputed)

    def _evaluate(self, X: Data) -> Floats:
        rows = self._check_input(X)
        return self._model.evaluate(rows, self._job)

    def _check_state(self) -> None:
        super()._check_state()
        self._check_parameters()
        require(isinstance(self._model, FittedModel), "the estimator has no kernel model")
        self._model.check_columns(self._input_width)

    @property
    def _input_width(self) -> int:
        """Of the rows that the model gets."""
        return int(self.n_features_in_)

    def _describe(self, summary: State) -> None:
        self._model.describe(summary)

    def _check_exportable(self) -> None:
        """Raise if an export is sure to fail, which can be told without a fit."""
        if callable(self.kernel):
            raise ValueError("A kernel that is a Python function cannot be exported.")

    def _export(self) -> Export:
        self._check_exportable()
        if self._model.kernel.is_precomputed and not self._takes_kernel_values:
            raise ValueError(f"scikit-learn's kernel {self.kernel!r} cannot be exported.")
        assert isinstance(self._model, ExpansionModel)
        return Export(self, self._model)


class KernelRegressor(LazyScore, RegressorMixin, KernelEstimator):
    @lazily
    def predict(self, X: Data) -> Floats:
        """Each row's value."""
        return self._evaluate(X)[:, 0]
