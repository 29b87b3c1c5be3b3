"""Exact neighbour search, and the learners built on it."""
