"""The passes over all rows. The granular loop reaches the rows through these alone."""

from apg_rs._backends.memory import Granules, InMemory, Pass, Sampler

__all__ = ["Granules", "InMemory", "Pass", "Sampler"]
