"""Checks on what a file holds of a table's columns, as in `consistency`."""

import numpy as np

from apg_rs._base.inputs import names_of
from apg_rs._io.consistency import check_fields, require
from apg_rs._table_model.model import TableModel, classes_of
from apg_rs._tables.columns import CategoryColumn, DateColumn
from apg_rs._tables.dates import PERIODS, SPELLINGS
from apg_rs._tables.layouts import NamedColumns, NumberedColumns
from apg_rs._tables.svmlight import MAX_INDEX
from apg_rs._tables.targets import ClassTarget, Target, class_count


def check_model(model: TableModel) -> None:
    columns, estimator = model._columns, model.estimator_
    require(
        isinstance(columns, NamedColumns | NumberedColumns)
        and isinstance(model._target, Target)
        and isinstance(model.report_, dict)
        and len(names_of(model)) == model.n_features_in_,
        "the table's model lacks a part",
    )
    count = len(classes := classes_of(estimator))
    require(bool((classes[1:] > classes[:-1]).all()), "the classes are not sorted")
    require(
        (model._fitted.encodes_itself or columns.width == estimator.n_features_in_)
        and class_count(model._target) == count,
        "the estimator does not fit the table's columns and labels",
    )


def check_target(target: ClassTarget) -> None:
    check_fields(target)
    require(target.classes.shape == (len(target.labels),), "the labels do not fit their values")


def check_means(column: CategoryColumn) -> None:
    check_fields(column)
    if (means := column.means) is not None:
        require(
            means.dtype == np.float64 and means.shape[:-1] == (len(column.categories) + 1,),
            "the target encoding does not fit the categories",
        )


def check_dates(column: DateColumn) -> None:
    check_fields(column)
    is_known = column.spelling in SPELLINGS and PERIODS.keys() >= set(column.cycles)
    require(is_known, "a date has an unknown spelling or cycle, perhaps of a newer apg_rs")


def check_numbered(columns: NumberedColumns) -> None:
    check_fields(columns)
    scales = columns.scales
    require(
        columns.first_index in (0, 1, None)
        and 0 < columns.width <= MAX_INDEX + 1
        and (scales is None or (scales.shape == (columns.width,) and scales.dtype == np.float64)),
        "the numbered columns are out of range",
    )
