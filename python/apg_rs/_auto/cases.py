"""The kinds of new row that a table's groups and time give rise to. Each gets a search of its own.

A row of a new group, or of a later date, must be answered from its columns. One of a known group,
or within the training dates, may also be answered from its neighbours there. No one set of held-out
rows could choose a model for both.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from apg_rs._auto.known import Known
from apg_rs._auto.options import Options
from apg_rs._auto.validation import Validation, draw_splits
from apg_rs._base.types import Indices
from apg_rs._gaussian_process.bins import Features
from apg_rs._gaussian_process.effects import Effect
from apg_rs._numerics.splitter import Split, Splitter
from apg_rs._tables.encode.columns import CategoryColumn, DateColumn, GroupColumn, NumberColumn
from apg_rs._tables.encode.dates import PERIODS
from apg_rs._tables.encode.layouts import NamedColumns
from apg_rs._tables.encode.learning import IDENTITIES
from apg_rs._tables.encode.split_columns import Structure

#: The names of the cases besides the general one.
CASES = KNOWN_GROUPS, KNOWN = "known_groups", "known"


class Axes(NamedTuple):
    """Where among the features the groups and the time are."""

    group: int | None
    time: int | None
    #: The features that say nothing of a new group.
    identity: list[int]
    #: The time, and then any cycle of it that the rows have not been through often enough.
    drifting: list[int]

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
                drifting += [sine, sine + 1] * bool(span < Options.MIN_CYCLES * PERIODS[cycle])
        return cls(group, time, identity, drifting)


class Case(NamedTuple):
    """A kind of new row, and all that a search for it needs."""

    #: Its key in the report. The general case has none.
    name: str
    known: list[Known]
    validation: Validation
    #: The features in which such rows are like the training rows, and those that drift with time.
    steady: Indices
    drifting: Indices
    #: Those of both that the Gaussian process may use.
    features: Features
    effects: list[Effect]

    #: Whether the rows' groups are known.
    known_groups: bool

    @property
    def is_unfamiliar(self) -> bool:
        """Whether some effect is unknown for such rows."""
        return len({effect.column for effect in self.effects}) > len(self.known)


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
    groups, times, effects = [], [], []
    if axes.group is not None:
        groups.append(Known.groups(X, axes.group))
        effects += Effect.of_groups(X, axes.group)
    if axes.time is not None:
        times.append(Known.times(X, axes.time))
        effects += Effect.of_time(X, axes.time)

    def case(name: str, known: list[Known], validation: Validation) -> Case:
        known_columns = [each.column for each in known]
        usable = np.setdiff1d(range(columns.width), np.setdiff1d(axes.identity, known_columns))
        drifting = np.array([] if axes.time in known_columns else axes.drifting, np.intp)
        steady = np.setdiff1d(usable, drifting)
        return Case(
            name,
            known,
            validation,
            steady,
            drifting,
            features.among(usable),
            effects,
            axes.group in known_columns,
        )

    def familiar(name: str, known: list[Known], dependence: Structure) -> Iterator[Case]:
        splitter = splitter_for(dependence)
        splits = draw_splits(splitter, general.rows.classes, rng)
        if splitter.is_independent and len(X) >= Options.ONE_SPLIT_ROWS:
            splits = splits[:1]
        if groups:
            ids = X[:, groups[0].column]
            splits = [Split(train, test[np.isin(ids[test], ids[train])]) for train, test in splits]
        if splits := [split for split in splits if len(split.test) >= Options.MIN_CASE_ROWS]:
            yield case(name, known, validation_of(splitter, splits))

    yield case("", [], general)
    if groups and times:
        yield from familiar(KNOWN_GROUPS, groups, Structure(times=structure.times))
    if groups or times:
        yield from familiar(KNOWN, groups + times, Structure())


def _process_features(columns: NamedColumns) -> Features:
    """Of many categories, the frequency and the identity, which need no target."""
    is_kept, is_code = np.ones(columns.width, bool), np.zeros(columns.width, bool)
    for column, start, end in zip(
        columns.columns, columns.starts, columns.starts[1:], strict=False
    ):
        if isinstance(column, CategoryColumn) and column.means is not None:
            is_kept[start : end - IDENTITIES], is_code[end - 1] = False, True
    return Features(np.flatnonzero(is_kept), is_code[is_kept], columns.owners[is_kept])
