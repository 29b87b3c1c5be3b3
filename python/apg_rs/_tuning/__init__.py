"""The search for C and gamma."""

from apg_rs._tuning.estimator import KernelSearchCV

__all__ = ["KernelSearchCV"]
