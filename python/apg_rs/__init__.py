"""Fast kernel SVMs, exact and granular, with scikit-learn's interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from apg_rs._granular import APGSVC, APGSVR
    from apg_rs._svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

__all__ = ["APGSVC", "APGSVR", "SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"]

# Names are imported on first use, so that `apg --help` does not wait for scikit-learn.
_HOMES = {
    "APGSVC": "_granular",
    "APGSVR": "_granular",
    "NuSVC": "_svm",
    "NuSVR": "_svm",
    "OneClassSVM": "_svm",
    "SVC": "_svm",
    "SVR": "_svm",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
