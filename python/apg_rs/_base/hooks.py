"""Acting when another package is imported, without importing it."""

import logging
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


def _import(follower: str) -> None:
    """A release of the package that it does not suit must still import."""
    try:
        import_module(follower)
    except (ImportError, AttributeError, LookupError, TypeError) as error:
        logging.getLogger("apg_rs").warning("apg_rs: %s cannot be loaded: %r", follower, error)


def import_after(package: str, follower: str) -> None:
    """Import the module `follower` as soon as `package` has been imported, which may be now."""
    if sys.modules.get(package):
        _import(follower)
        return

    class Loader(SourceFileLoader):
        def exec_module(self, module: ModuleType) -> None:
            super().exec_module(module)
            _import(follower)

    class Finder:
        @staticmethod
        def find_spec(
            name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
        ) -> ModuleSpec | None:
            spec = PathFinder.find_spec(name, path, target) if name == package else None
            if spec and isinstance(spec.loader, SourceFileLoader):
                spec.loader = Loader(name, spec.loader.path)
            return spec

    sys.meta_path.insert(0, Finder())
