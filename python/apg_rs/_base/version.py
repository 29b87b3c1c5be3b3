"""This package's version."""

from importlib.metadata import version

__version__ = version("apg_rs")
