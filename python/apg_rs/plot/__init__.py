"""Figures of models and their scores. They need the `plot` extra.

Each function returns a Matplotlib figure. Given a `figure` or a subfigure, it draws there instead.

Examples
--------
>>> from apg_rs import plot
>>> len(plot.confusion(["a", "b", "b"], ["a", "b", "a"]).axes)
1
"""

from importlib.util import find_spec

if not find_spec("matplotlib"):
    raise ImportError("Plots need the package matplotlib: pip install 'apg_rs[plot]'")

from apg_rs.plot._charts import confusion, history, importances, tuning
from apg_rs.plot._granules import granules
from apg_rs.plot._report import report

__all__ = ["confusion", "granules", "history", "importances", "report", "tuning"]
