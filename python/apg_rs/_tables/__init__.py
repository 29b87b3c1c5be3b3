"""Tables: reading files, judging and encoding columns, and the model that `apg fit` makes."""

from apg_rs._tables.encoder import TableEncoder

__all__ = ["TableEncoder"]
