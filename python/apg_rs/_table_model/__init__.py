"""A raw table in, a model out: the target, the split, and the scores beside a baseline."""

from apg_rs._table_model.model import TableModel

__all__ = ["TableModel"]
