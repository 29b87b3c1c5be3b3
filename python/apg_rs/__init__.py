"""Fast kernel SVMs, exact and granular, with scikit-learn's interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from apg_rs import paper, plot
    from apg_rs._cluster import AffinityPropagation, KMeans
    from apg_rs._granular import APGSVC, APGSVR
    from apg_rs._io import load, save
    from apg_rs._metric_learning import LMNN, NCA
    from apg_rs._neighbors import (
        CoverTree,
        KDTree,
        KNeighborsClassifier,
        KNeighborsRegressor,
        NearestNeighbors,
    )
    from apg_rs._svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM
    from apg_rs._tuning import KernelSearchCV

__all__ = [
    "APGSVC",
    "APGSVR",
    "LMNN",
    "NCA",
    "SVC",
    "SVR",
    "AffinityPropagation",
    "CoverTree",
    "KDTree",
    "KMeans",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KernelSearchCV",
    "NearestNeighbors",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "load",
    "paper",
    "plot",
    "save",
]

# Names are imported on first use, so that `apg --help` does not wait for scikit-learn.
_SUBMODULES = ("paper", "plot")
_HOMES = {
    name: home
    for home, names in {
        "_cluster": "AffinityPropagation KMeans",
        "_granular": "APGSVC APGSVR",
        "_io": "load save",
        "_metric_learning": "LMNN NCA",
        "_neighbors": "CoverTree KDTree KNeighborsClassifier KNeighborsRegressor NearestNeighbors",
        "_svm": "NuSVC NuSVR OneClassSVM SVC SVR",
        "_tuning": "KernelSearchCV",
    }.items()
    for name in names.split()
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module(f"{__name__}._pickling").current_version()
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
