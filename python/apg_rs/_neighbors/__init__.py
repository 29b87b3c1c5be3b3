"""Exact neighbour search, and the learners built on it."""

from apg_rs._neighbors.learners import KNeighborsClassifier, KNeighborsRegressor
from apg_rs._neighbors.nearest import NearestNeighbors
from apg_rs._neighbors.trees import CoverTree, KDTree

__all__ = ["CoverTree", "KDTree", "KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"]
