"""Making an estimator's methods take Dask's collections too."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score

from apg_rs._base.types import Data
from apg_rs._rows.collection import is_lazy

_Method = TypeVar("_Method", bound=Callable[..., Any])


def lazily(method: _Method) -> _Method:
    """For Dask input, make a method that answers row by row return a Dask array."""

    @wraps(method)
    def answer(self: Any, X: Data, *arguments: Any, **options: Any) -> Any:
        if not is_lazy(X):
            return method(self, X, *arguments, **options)
        from apg_rs._rows.dask.prediction import Call, map_rows

        return map_rows(self, Call(method.__name__, arguments, options), X)

    return cast(_Method, answer)


class LazyScore:
    """Comes before scikit-learn's mixin, whose `score` needs to know the number of rows."""

    def score(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy, or for regression R². For Dask input, a value for each row is gathered."""
        if is_lazy(X):
            from apg_rs._rows.dask.prediction import gather_predictions

            predicted, y, sample_weight = gather_predictions(self, X, y, sample_weight)
        else:
            predicted = self.predict(X)  # type: ignore[attr-defined]
            y, sample_weight = _computed(y), _computed(sample_weight)
        metric = accuracy_score if is_classifier(self) else r2_score
        return float(metric(y, predicted, sample_weight=sample_weight))


def _computed(values: Data) -> Data:
    return values.compute() if is_lazy(values) else values
