"""The passes over all rows. The granular loop reaches the rows through these alone."""

from apg_rs._backends.memory import Granules, InMemory
from apg_rs._backends.passes import Backend, Basis, Pass, Sampler

__all__ = ["Backend", "Basis", "Granules", "InMemory", "Pass", "Sampler"]
