"""Putting our estimators in place of scikit-learn's, for programs that stay as they are."""

import copyreg
import logging
from abc import ABCMeta
from functools import cache
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

_NAMES = {
    "sklearn.svm": "SVC NuSVC SVR NuSVR OneClassSVM",
    "sklearn.neighbors": "KNeighborsClassifier KNeighborsRegressor NearestNeighbors "
    "NeighborhoodComponentsAnalysis",
    "sklearn.kernel_ridge": "KernelRidge",
    "sklearn.cluster": "AffinityPropagation KMeans",
}
_OUR_NAMES = {"NeighborhoodComponentsAnalysis": "NCA"}
_LOG = logging.getLogger("apg_rs")
#: While the patch is on, scikit-learn's own class for each module and name.
_ORIGINALS: dict[tuple[str, str], type] = {}


class _StandIn(ABCMeta):
    """Of a class that makes our estimator, or else scikit-learn's, and counts both as its own.

    A user's subclass of it is an ordinary subclass of ours.
    """

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        if "_choices" not in vars(cls):
            return super().__call__(*arguments, **options)
        ours, theirs = vars(cls)["_choices"]
        try:
            estimator = ours(*arguments, **options)
            estimator._check_parameters()
        except TypeError as reason:
            estimator = theirs(*arguments, **options)
            _LOG.warning("apg_rs: %s stays scikit-learn's. %s", cls.__name__, reason)
        return estimator

    def __instancecheck__(cls, instance: Any) -> bool:
        return issubclass(type(instance), cls)

    def __subclasscheck__(cls, kind: type) -> bool:
        return type.__subclasscheck__(cls, kind) or any(
            choice in kind.__mro__ for choice in vars(cls).get("_choices", ())
        )


@cache
def _stand_in(name: str) -> type:
    home = next(import_module(module) for module, names in _NAMES.items() if name in names.split())
    ours = resolve_name(f"apg_rs:{_OUR_NAMES.get(name, name)}")
    theirs = getattr(home, name)

    def new(cls: type, *_: Any, **__: Any) -> Any:
        """Only a pickle of scikit-learn's estimator makes an instance without calling the class."""
        return object.__new__(theirs if "_choices" in vars(cls) else cls)

    if theirs.__module__ == home.__name__:
        # Under the patch, a pickle could not find the class in that module.
        copyreg.pickle(theirs, _reduce)
    namespace = {"_choices": (ours, theirs), "__module__": __name__, "__doc__": ours.__doc__}
    return _StandIn(name, (ours,), namespace | {"__new__": new})


def _reduce(estimator: Any) -> Any:
    kind = type(estimator)
    if (kind.__module__, kind.__name__) not in _ORIGINALS:
        return estimator.__reduce_ex__(2)
    return _blank, (kind.__name__,), estimator.__getstate__()


def _blank(name: str) -> Any:
    """An instance of scikit-learn's class of that name, for a pickle to fill."""
    return object.__new__(vars(_stand_in(name))["_choices"][1])


def __getattr__(name: str) -> type:
    """Pickles find a stand-in here, also in a process that has no patch."""
    if name not in " ".join(_NAMES.values()).split():
        raise AttributeError(name)
    return _stand_in(name)


def patch_sklearn() -> None:
    """Make scikit-learn's SVMs, neighbours, kernel ridge and two clusterers those of this package.

    Call it before those classes are imported. Given an argument that ours does not support, such a
    class makes scikit-learn's estimator, and says so in the log named "apg_rs".

    Examples
    --------
    >>> import apg_rs
    >>> apg_rs.patch_sklearn()
    >>> from sklearn.svm import SVC
    >>> SVC().__module__.partition(".")[0]
    'apg_rs'
    >>> apg_rs.unpatch_sklearn()
    """
    # Its own estimators use the private parts of these classes, so they must import them first.
    for name in ("cluster", "feature_selection", "manifold", "mixture", "semi_supervised"):
        import_module(f"sklearn.{name}")
    for module, names in _NAMES.items():
        home = import_module(module)
        for name in names.split():
            _ORIGINALS.setdefault((module, name), getattr(home, name))
            setattr(home, name, _stand_in(name))


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. Classes that were imported meanwhile stay ours."""
    while _ORIGINALS:
        (module, name), theirs = _ORIGINALS.popitem()
        setattr(import_module(module), name, theirs)
