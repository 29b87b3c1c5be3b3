"""The protocol of every public model: it fits, pickles, saves, checks, describes and exports."""

import inspect
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator

from apg_rs._base.budget import TimeBudget, progress_bar
from apg_rs._base.inputs import MAX_COLUMNS
from apg_rs._base.parameters import RULES, InvalidParameterError, Rule
from apg_rs._base.record import are_finite_rows, is_array, require
from apg_rs._base.resources import new_job
from apg_rs._base.version import __version__
from apg_rs._core import Job

State = dict[str, Any]
#: scikit-learn's convention for the names of public fitted attributes.
FITTED_NAME = re.compile(r"[A-Za-z]\w*_")
_VERSION_KEY = "_apg_rs_version"


class Persistent:
    """An estimator or a search tree.

    A model file has its parameters, its public fitted attributes and its `_saved_parts`. A pickle
    holds private state, which any release may change, so it warns in another release.
    """

    #: The private attributes that a model file holds, by their names in the file.
    _saved_parts: ClassVar[dict[str, str]] = {}
    #: Rules for parameters, in place of the common ones.
    _parameter_rules: ClassVar[dict[str, Rule]] = {}
    n_jobs: int | None = None

    @property
    def _job(self) -> Job:
        return new_job(self.n_jobs)

    def _check_parameters(self) -> None:
        rules = RULES | self._parameter_rules
        for name, value in vars(self).items():
            if name in rules and not rules[name].accepts(value):
                raise InvalidParameterError(
                    f"The {name!r} parameter of {type(self).__name__} must be "
                    f"{rules[name].description}. Got {value!r} instead."
                )

    def _state(self) -> State:
        """All that a model file holds."""
        parameters = inspect.signature(type(self)).parameters
        public = {
            k: v for k, v in vars(self).items() if k in parameters or FITTED_NAME.fullmatch(k)
        }
        return public | {name: attrgetter(path)(self) for name, path in self._saved_parts.items()}

    @classmethod
    def _restore(cls, parameters: State, attributes: State, parts: State) -> Self:
        """The inverse of `_state`. It raises if the file's values do not fit one another."""
        model = cls(**parameters)
        vars(model).update(attributes | {cls._saved_parts[name]: parts[name] for name in parts})
        model._check_state()
        return model

    def _check_state(self) -> None:
        check_inputs(self)

    def _describe(self, summary: State) -> None:
        """Add to a report's `summary`, which has the "parameters", what the fit has found."""

    def _export(self) -> Any:
        """The `Export` that LIBSVM's format and ONNX are written from."""
        raise _not_exportable(self)

    def __getstate__(self) -> State:
        return vars(self) | {_VERSION_KEY: __version__}

    def __setstate__(self, state: State) -> None:
        # The one release that recorded no version.
        if (made_by := state.pop(_VERSION_KEY, "0.1.0")) != __version__:
            warnings.warn(
                f"This {type(self).__name__} was pickled by apg_rs {made_by}, and may fail or give "
                f"wrong results in {__version__}. Files from apg_rs.save work in every "
                "later release.",
                stacklevel=2,
            )
        vars(self).update(state)


class Estimator(Persistent, BaseEstimator):
    #: The attribute that a fit sets last.
    _fitted_attribute: ClassVar[str]
    #: Those that only some fits set, besides `feature_names_in_`.
    _optional_attributes: ClassVar[tuple[str, ...]] = ()
    max_time: float | None = None
    verbose: int = False

    def _set_parameters(self, arguments: State) -> None:
        """Store the `locals()` of `__init__` unchanged, as scikit-learn requires."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted_attribute in vars(self)

    def _start_fit(self) -> None:
        """A fit that fails or is interrupted leaves the estimator unfitted."""
        self._check_parameters()
        for name in (self._fitted_attribute, "feature_names_in_", *self._optional_attributes):
            self.__dict__.pop(name, None)

    @contextmanager
    def _fitting(self) -> Iterator[TimeBudget]:
        """The same, with the clock and the progress bar."""
        self._start_fit()
        with progress_bar(type(self).__name__, self.verbose) as on_progress:
            yield TimeBudget(self.n_jobs, self.max_time, on_progress)


def check_inputs(estimator: Any) -> None:
    """What an estimator from a file, ours or scikit-learn's, says of its threads and columns."""
    state = vars(estimator)
    width = state.get("n_features_in_", 1)
    require(RULES["n_jobs"].accepts(state.get("n_jobs")), "n_jobs is out of range")
    require(type(width) is int and 0 < width <= MAX_COLUMNS, "n_features_in_ is out of range")
    if "feature_names_in_" in state:
        names = state["feature_names_in_"]
        are_names = is_array(names, 1, "O") and all(type(name) is str for name in names)
        require(are_names and len(names) == width, "there is not one name for each column")
    if "components_" in state:
        fits = are_finite_rows(state["components_"]) and state["components_"].shape[1] == width
        require(fits, "the map does not have the estimator's columns")


def export_of(model: Any) -> Any:
    """The `Export` of an estimator that may be another package's."""
    if not isinstance(model, Persistent):
        raise _not_exportable(model)
    return model._export()


def _not_exportable(model: Any) -> ValueError:
    return ValueError(
        f"{type(model).__name__} cannot be exported in this way. LIBSVM's format holds "
        "one SVM or KernelRidge. ONNX also holds a pipeline, which may end in kNN or "
        "KMeans unless it has a TableEncoder. An .apg file holds any model."
    )
