"""The kinds of new row that a table's groups and time give rise to. Each gets a search of its own.

A row of a new group, or of a later date, must be answered from its columns. One of a known group,
or within the training dates, may also be answered from its neighbours there. No one set of held-out
rows could choose a model for both.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from apg_rs._auto.known import Known
from apg_rs._auto.options import Options
from apg_rs._auto.validation import Validation, draw_splits
from apg_rs._base.types import Indices, Singles
from apg_rs._gaussian_process.bins import Features
from apg_rs._gaussian_process.effects import Effect
from apg_rs._numerics.splitter import Split, Splitter
from apg_rs._tables.cells import Cells
from apg_rs._tables.encode.columns import (
    CategoryColumn,
    Column,
    DateColumn,
    GroupColumn,
    NumberColumn,
    rescale,
)
from apg_rs._tables.encode.dates import PERIODS
from apg_rs._tables.encode.frames import Columns
from apg_rs._tables.encode.layouts import NamedColumns
from apg_rs._tables.encode.learning import IDENTITIES
from apg_rs._tables.encode.report import EncodingReport
from apg_rs._tables.encode.split_columns import Structure

#: The names of the cases besides the general one.
CASES = KNOWN_GROUPS, KNOWN = "known_groups", "known"


class Axes(NamedTuple):
    """Where among the features the groups and the time are."""

    group: int | None
    time: int | None
    #: The features that say nothing of a new group.
    identity: list[int]
    #: The time, and any cycle of it that the rows have not been through often enough.
    drifting: list[int]
    #: The value of a missing time, if no training row has it.
    undated: Known | None = None

    @classmethod
    def of(cls, columns: NamedColumns, structure: Structure) -> Self:
        starts = dict(zip(columns.names, columns.starts, strict=False))
        kinds = dict(zip(columns.names, columns.columns, strict=True))
        identity = [starts[name] for name in columns.names_of(GroupColumn)]
        group, column = starts.get(structure.split_by or ""), kinds.get(structure.time or "")
        if structure.times is None or not isinstance(column, DateColumn | NumberColumn):
            return cls(group, None, identity, [])
        drifting = [time := starts[column.name]]
        if isinstance(column, DateColumn):
            span = np.nanmax(structure.times) - np.nanmin(structure.times)
            for i, cycle in enumerate(column.cycles):
                sine = time + len(column.trend.features) + 2 * i
                if span < Options.MIN_CYCLES * PERIODS[cycle]:
                    drifting += [sine, sine + 1]
        number = column.numbers[0]
        fill = rescale(np.array([np.nan]), *number.scaling).astype(np.float32)
        return cls(
            group, time, identity, drifting, None if number.marks_missing else Known(time, fill)
        )


class Case(NamedTuple):
    """A kind of new row, and all that a search for it needs."""

    #: Its key in the report. The general case has none.
    name: str
    #: What a row must have to be of this kind.
    known: list[Known]
    validation: Validation
    #: The features in which such rows are like the training rows, and those that drift with time.
    steady: Indices
    drifting: Indices
    #: Those of both that the Gaussian process may use.
    features: Features
    effects: list[Effect]
    #: The feature of the groups if the rows' are known, and of the time if the rows are later.
    known_group: int | None
    later_time: int | None
    undated: Known | None

    @property
    def is_unfamiliar(self) -> bool:
        """Whether such rows are of new groups or later dates."""
        return bool(self.effects and not self.known) or self.later_time is not None


def find_cases(
    columns: NamedColumns,
    structure: Structure,
    general: Validation,
    splitter_for: Callable[[Structure], Splitter],
    validation_of: Callable[[Splitter, list[Split]], Validation],
    rng: np.random.Generator,
) -> Iterator[Case]:
    """The `general` one, and then those of ever more familiar rows."""
    X, axes, features = general.rows.X, Axes.of(columns, structure), _process_features(columns)
    group, time = axes.group, axes.time
    effects = [] if group is None else Effect.of_groups(X, group)
    effects += [] if time is None else Effect.of_time(X, time)

    def case(name: str, known: list[Known], validation: Validation, unused: list[int]) -> Case:
        usable = np.setdiff1d(range(columns.width), unused)
        is_later = validation.splitter.times is not None
        drifting = np.array(axes.drifting if is_later else [], np.intp)
        roles = (
            group if known else None,
            time if is_later else None,
            axes.undated if is_later else None,
        )
        steady = np.setdiff1d(usable, drifting)
        return Case(
            name, known, validation, steady, drifting, features.among(usable), effects, *roles
        )

    def familiar(
        name: str, known: list[Known], dependence: Structure, unused: list[int]
    ) -> Iterator[Case]:
        splitter = splitter_for(dependence)
        splits = draw_splits(splitter, general.rows.classes, rng)
        if splitter.is_independent and len(X) >= Options.ONE_SPLIT_ROWS:
            splits = splits[:1]
        if group is not None:
            ids = X[:, group]
            splits = [Split(train, test[np.isin(ids[test], ids[train])]) for train, test in splits]
        if splits := [split for split in splits if len(split.test) >= Options.MIN_CASE_ROWS]:
            yield case(name, known, validation_of(splitter, splits), unused)

    yield case("", [], general, axes.identity)
    known = [] if group is None else [Known.groups(X, group)]
    if group is not None and time is not None:
        if not _do_groups_last(X[:, group], X[:, time]):
            # The time would stand in for the group, and fail for one that comes back.
            yield from familiar(KNOWN_GROUPS, known, Structure(), axes.drifting)
            return
        yield from familiar(KNOWN_GROUPS, known, Structure(times=structure.times), [])
    if known := known + ([] if time is None else [Known.times(X, time)]):
        yield from familiar(KNOWN, known, Structure(), [])


def _do_groups_last(groups: Singles, times: Singles) -> bool:
    """Whether those with several rows usually span a good part of the time."""
    order = np.lexsort((times, groups))
    _, firsts, counts = np.unique(groups[order], return_index=True, return_counts=True)
    spans = (times[order[firsts + counts - 1]] - times[order[firsts]])[counts > 1]
    return len(spans) > 0 and bool(np.median(spans) >= Options.MIN_LASTING_SHARE * np.ptp(times))


def with_new_fills(columns: NamedColumns, structure: Structure, raw: Columns) -> NamedColumns:
    """A missing time, or a missing number of a group, becomes one just past the training rows'.

    So such a row is not taken for a known one. Where training rows have gaps too, those are kept.
    """

    def changed(column: Column, cells: Cells) -> Column:
        if not isinstance(column, DateColumn | NumberColumn) or column.numbers[0].marks_missing:
            return column
        values = column.read(cells, columns.notation(), EncodingReport())[:, 0]
        number = replace(
            column.numbers[0], fill=values.max() + Options.FILL_MARGIN * np.ptp(values)
        )
        return replace(column, trend=number) if isinstance(column, DateColumn) else number

    return replace(
        columns,
        columns=[
            changed(column, raw[column.name])
            if column.name in (structure.split_by, structure.time)
            else column
            for column in columns.columns
        ],
    )


def _process_features(columns: NamedColumns) -> Features:
    """The features for the Gaussian process.

    Of a target-encoded column it gets only the frequency and the identity, which need no target.
    """
    is_kept, is_code = np.ones(columns.width, bool), np.zeros(columns.width, bool)
    for column, start, end in zip(
        columns.columns, columns.starts, columns.starts[1:], strict=False
    ):
        if isinstance(column, CategoryColumn) and column.means is not None:
            is_kept[start : end - IDENTITIES], is_code[end - 1] = False, True
    return Features(np.flatnonzero(is_kept), is_code[is_kept], columns.owners[is_kept])
