"""Giving each column of a table its role: a feature, the groups or the time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

from apg_rs._tables.cells import locate
from apg_rs._tables.encode.columns import Column, NumberColumn
from apg_rs._tables.encode.frames import Columns
from apg_rs._tables.encode.inference import ColumnInference
from apg_rs._tables.encode.learning import Kinds, infer_columns
from apg_rs._tables.encode.split_columns import (
    AUTO,
    Structure,
    choose_groups,
    find_groups,
    find_time,
    group_numbers,
    is_category,
    is_time,
    may_split,
    possible_splits,
    read_time,
    time_column,
)


class Roles(NamedTuple):
    """What the user says of a table's columns."""

    #: The columns to learn from. None means all.
    features: Sequence[str] | None = None
    kinds: Kinds = Kinds()
    split_by: str | None = AUTO
    time: str | None = AUTO

    def of_array(self, names: list[str]) -> Self:
        """All columns of an array of numbers are used as numbers, whatever they look like."""
        others = {self.split_by, *self.kinds.names}
        numeric = [*self.kinds.numeric, *(name for name in names if name not in others)]
        return self._replace(kinds=self.kinds._replace(numeric=numeric))


def infer_table(
    raw: Columns, roles: Roles, inference: ColumnInference
) -> tuple[list[Column], Structure]:
    """The columns to learn from, and those that rows are held out by.

    The time is also a feature. The groups are none, since no new group has a known value, unless
    the user has given that column a kind. To leave either out of the features does not make the
    rows independent, so such columns are searched too.
    """
    notation = inference.notation
    inference = replace(inference, warns_of_identifiers=roles.split_by == AUTO)
    features = _spelled(raw, list(raw) if roles.features is None else roles.features)
    kinds = roles.kinds.map(partial(_spelled, raw))
    split_by, time = (
        name if name in (AUTO, None) else _spelled(raw, [name])[0]
        for name in (roles.split_by, roles.time)
    )
    if split_by and split_by != AUTO:
        if time in (AUTO, split_by) and is_time(split_by, raw[split_by], inference):
            split_by, time = None, split_by
        elif split_by in features and split_by not in {*kinds.names, time}:
            features.remove(split_by)
            if inference.is_verbose:
                inference.notices.append(
                    f"Column {split_by!r} names the groups, and is no feature of new ones."
                )
    if time and time != AUTO and time not in kinds.names:
        # It might otherwise be left out as serial numbers.
        is_number = isinstance(time_column(time, raw[time], inference), NumberColumn)
        kinds = kinds._replace(numeric=[*kinds.numeric, *[time] * is_number])

    def inferred(names: list[str]) -> list[Column]:
        some = {name: raw[name] for name in names}
        return infer_columns(
            some, kinds.map(lambda listed: [*filter(some.__contains__, listed)]), inference
        )

    typed = {*kinds.names, time}
    unused = [name for name in raw if name not in features and may_split(name)]
    untyped = [name for name in features + unused if name not in typed]
    identifiers = find_groups(raw, untyped, notation) if split_by == AUTO else {}
    columns = inferred([name for name in features if name not in identifiers])

    if time == AUTO:
        quiet = replace(inference, notices=[])
        further = [*unused, *filter(may_split, kinds.categorical)]
        others = [*columns, *filter(None, (quiet.dates(name, raw[name]) for name in further))]
        others = [column for column in others if column.name != split_by]
        time, times = find_time(raw, others, notation) or (None, None)
    else:
        times = read_time(time, raw[time], inference) if time else None

    if split_by == AUTO:
        known = [name for name, groups in identifiers.items() if is_category(name, groups, times)]
        columns += [inference.categories(name, raw[name]) for name in known if name in features]
        identifiers = {name: groups for name, groups in identifiers.items() if name not in known}
        if (split_by := choose_groups(identifiers)) in features:
            _say_groups_are_found(str(split_by), inference, is_last=not columns)
        columns += inferred([name for name in identifiers if name != split_by and name in features])
    groups = group_numbers(raw[split_by], notation) if split_by else None
    if groups is not None and not groups.any():
        raise ValueError(f"`split_by` needs at least two groups, and column {split_by!r} has one.")
    indices = {name: index for index, name in enumerate(features)}
    columns.sort(key=lambda column: indices[column.name])
    structure = Structure(split_by, time, groups, times)
    if inference.is_verbose and roles.split_by == roles.time == AUTO:
        inference.notices += possible_splits(raw, columns, structure)
    return columns, structure


def _spelled(raw: Columns, wanted: Sequence[str]) -> list[str]:
    """The names as the table has them."""
    names = list(raw)
    return [names[index] for index in locate(wanted, names)]


def _say_groups_are_found(name: str, inference: ColumnInference, *, is_last: bool) -> None:
    notice = (
        f"Column {name!r} looks like a repeated identifier, so the model is scored on new groups. "
        "To take it as a plain category, set `categorical`."
    )
    if is_last:
        raise ValueError(f"No column is left to learn from. {notice}")
    inference.notices.append(notice)
