"""The passes over all rows. The granular loop reaches the rows through these alone."""

from apg_rs._solvers.rows.backend import Backend, check_scale
from apg_rs._solvers.rows.basis import Basis, Pass
from apg_rs._solvers.rows.memory import Granules, InMemory, Sampler

__all__ = ["Backend", "Basis", "Granules", "InMemory", "Pass", "Sampler", "check_scale"]
