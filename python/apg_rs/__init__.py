"""Fast kernel models: SVMs with scikit-learn's interface, and auto models for raw tables."""

import lazy_loader

from apg_rs._base.hooks import import_after as _import_after
from apg_rs._base.version import __version__ as __version__

# The names are in `__init__.pyi`. Each is imported on first use, so that `apg --help` does not wait
# for scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

_import_after("skl2onnx", "apg_rs._io.onnx.converters")
