"""Learning a linear map under which neighbours share their class."""

from apg_rs._metric_learning.lmnn import LMNN
from apg_rs._metric_learning.nca import NCA

__all__ = ["LMNN", "NCA"]
