"""Kernel ridge regression."""

from apg_rs._ridge.estimator import KernelRidge

__all__ = ["KernelRidge"]
