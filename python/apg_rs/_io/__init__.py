"""Model files: our own format, LIBSVM's and ONNX."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO, Literal

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from apg_rs._base.estimator import export_of
from apg_rs._base.files import replacing
from apg_rs._base.pipelines import best_of
from apg_rs._base.record import require
from apg_rs._base.version import __version__
from apg_rs._io.libsvm.read import LIBSVM_MAGIC, read_libsvm
from apg_rs._io.libsvm.write import write_libsvm
from apg_rs._io.native import container, migrations, schema
from apg_rs._io.native.objects import Flattener, rebuild
from apg_rs._kernel_machine.export import Export
from apg_rs._tables.encode.encoder import TableEncoder

__all__ = ["load", "save"]

_SUFFIXES = {".libsvm": "libsvm", ".onnx": "onnx"}
#: What values of the wrong type or size lead to. Other errors may be a signal handler's.
_FAULTS_OF_DATA = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


def save(
    model: Any, path: str | os.PathLike[str], format: Literal["apg", "libsvm", "onnx"] | None = None
) -> None:
    """Write a fitted model to a file, which is replaced whole or not at all.

    Parameters
    ----------
    model : estimator
        Any estimator or tree of this package, or a `Pipeline` of ours and of
        scikit-learn's scalers, imputer, encoders, PCA and composers.
    path : str or path
    format : {"apg", "libsvm", "onnx"}, optional
        "apg" is this package's own, which every later release can load. The others export an SVM,
        and ONNX also an auto model with `max_granules`. They raise a `ValueError` with the reason
        if they cannot express a model. The default is "apg", unless the name ends in ".libsvm" or
        ".onnx".

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from apg_rs import SVC, save
    >>> model = SVC().fit([[0], [1], [4], [5]], [0, 0, 1, 1])
    >>> with TemporaryDirectory() as folder:
    ...     save(model, Path(folder, "model.libsvm"))
    ...     Path(folder, "model.libsvm").read_text().splitlines()[:2]
    ['svm_type c_svc', 'kernel_type rbf']
    """
    chosen = format or format_of(Path(path))
    if chosen not in _WRITERS:
        raise ValueError(f"format must be 'apg', 'libsvm' or 'onnx'. Got {format!r} instead.")
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    with replacing(Path(path)) as file:
        _WRITERS[chosen](file, model)


def format_of(path: Path) -> str:
    return _SUFFIXES.get(path.suffix.lower(), "apg")


def _write_native(file: BinaryIO, model: Any) -> None:
    if not schema.is_model(type(model)):
        raise TypeError(
            "Only apg_rs's own models and pipelines of them can be saved, "
            f"and not a {type(model).__name__}."
        )
    flattener = Flattener()
    node = flattener.flatten(model, "model")
    container.write(file, {"apg_rs": __version__, "model": node}, flattener.arrays)


def _write_onnx(file: BinaryIO, model: Any) -> None:
    model = best_of(model)
    is_foreign = isinstance(model, Pipeline) and not _is_encoded(model)
    if is_foreign:
        _onnx("pipeline").write(file, model)
    elif isinstance(model, TableEncoder):
        _onnx("export").write_encoder(file, model._columns)
    else:
        source = _export(model)
        _onnx("export" if isinstance(source, Export) else "small").write(file, source)


def _onnx(module: str) -> Any:
    try:
        return import_module(f"apg_rs._io.onnx.{module}")
    except ModuleNotFoundError as error:
        raise ImportError(
            f"Export to ONNX needs the package {error.name}: pip install 'apg_rs[onnx]'"
        ) from error


def _write_libsvm(file: BinaryIO, model: Any) -> None:
    if not isinstance(source := _export(model), Export):
        raise ValueError("LIBSVM's format cannot hold an auto model. Export it to ONNX.")
    write_libsvm(file, source)


def _is_encoded(model: Any) -> bool:
    """Whether it is a pipeline of `TableEncoder` and one more step."""
    return isinstance(model, Pipeline) and len(model) == 2 and isinstance(model[0], TableEncoder)


def _export(model: Any) -> Any:
    if not _is_encoded(model):
        return export_of(best_of(model))
    if not isinstance(source := _export(model[1]), Export):
        raise ValueError("An auto model encodes the columns itself. To export it, fit it alone.")
    return replace(source, columns=model[0]._columns)


_WRITERS = {
    "apg": _write_native,
    "libsvm": _write_libsvm,
    "onnx": _write_onnx,
}


def load(path: str | os.PathLike[str], *, n_features: int | None = None) -> Any:
    """Read a model that `save`, `apg fit` or LIBSVM's `svm-train` wrote. This runs no code from it.

    Parameters
    ----------
    path : str or path
    n_features : int, optional
        The number of columns of a LIBSVM model, whose file does not say. The default is the last
        column that a support vector uses.

    Raises
    ------
    ValueError
        If the file is cut short, altered, from a newer release or not a model. It says which.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from apg_rs import SVC, load, save
    >>> with TemporaryDirectory() as folder:
    ...     save(SVC().fit([[0], [1], [4], [5]], list("aabb")), Path(folder, "model.apg"))
    ...     load(Path(folder, "model.apg")).predict([[4.2]]).tolist()
    ['b']
    """
    return read(Path(path), n_features)[0]


def read(path: Path, n_features: int | None = None) -> tuple[Any, int | None]:
    """A file's model and, if it is LIBSVM's, the index of its first column."""
    name = repr(str(path))
    with path.open("rb") as file:
        content = bytearray(file.read(len(container.MAGIC)))
        is_libsvm = content == LIBSVM_MAGIC
        # Something else, such as a large table given by mistake, is refused without being read.
        while (is_libsvm or content.startswith(container.MAGIC)) and (more := file.read1(1 << 24)):
            content += more
    if is_libsvm:
        with _blaming(f"{name} is not a valid LIBSVM model"):
            return read_libsvm(content, n_features)
    if n_features is not None:
        raise ValueError("n_features is only for LIBSVM's models.")
    version = container.verify(content, name)
    with _blaming(f"{name} is not a valid model file"):
        header, arrays = container.read(content)
        model = rebuild(header["model"], arrays)
        require("kind" in header["model"] and schema.is_model(type(model)), "it holds no model")
        migrations.upgrade(model, version)
        return model, None


@contextmanager
def _blaming(verdict: str) -> Iterator[None]:
    """Any value in a file may have any type, and whatever fails on that is the file's fault."""
    try:
        yield
    except _FAULTS_OF_DATA as error:
        cause = error if isinstance(error, ValueError) else repr(error)
        raise ValueError(f"{verdict}: {str(cause).rstrip('.')}.") from error
