"""What `apg fit` makes: an estimator, and how a table's cells become its rows and targets."""

from apg_rs._io.tables.columns import (
    CategoryColumn,
    Gaps,
    NamedColumns,
    NumberColumn,
    NumberedColumns,
)
from apg_rs._io.tables.model import ClassTarget, TableModel, ValueTarget

__all__ = [
    "CategoryColumn",
    "ClassTarget",
    "Gaps",
    "NamedColumns",
    "NumberColumn",
    "NumberedColumns",
    "TableModel",
    "ValueTarget",
]
