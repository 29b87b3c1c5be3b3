"""Kernel models of raw tables, which choose all their settings themselves."""

from apg_rs._auto.estimators import AutoKernelClassifier, AutoKernelRegressor

__all__ = ["AutoKernelClassifier", "AutoKernelRegressor"]
