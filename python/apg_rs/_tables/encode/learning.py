"""Learning a table's encoding, in two steps.

The columns' kinds and scales are inferred once, without the target. What is learned from the target
is left open, so that each split can learn it from its own training rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._numerics.splitter import NO_FOLD, Splitter
from apg_rs._tables.cells import locate
from apg_rs._tables.encode.columns import CategoryColumn, Column
from apg_rs._tables.encode.frames import Columns, count_rows
from apg_rs._tables.encode.inference import ColumnInference
from apg_rs._tables.encode.layouts import Layout, NamedColumns, NumberedColumns

#: Past this many, categories are target-encoded.
MAX_ONE_HOT = 40
#: Where they cannot be, only this many of the most frequent are kept.
MAX_CATEGORIES = 100
CROSS_FITTING_FOLDS = 5
#: Target encoding adds this many average rows to each category.
SMOOTHING_ROWS = 10.0
#: The features of `_identities`.
IDENTITIES = 2
#: Its multiples spread evenly over a line, however many there are.
GOLDEN_RATIO = (1 + 5**0.5) / 2


class Kinds(NamedTuple):
    """The columns whose kind the user has set."""

    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()


def infer_columns(raw: Columns, kinds: Kinds, inference: ColumnInference) -> list[Column]:
    """Those that are of use."""
    names = list(raw)
    forced: dict[int, Any] = dict.fromkeys(locate(kinds.categorical, names), inference.categories)
    forced |= dict.fromkeys(locate(kinds.numeric, names), inference.numbers)
    inferred = (forced.get(i, inference.column)(name, raw[name]) for i, name in enumerate(names))
    return list(filter(None, inferred))


def has_many_categories(column: Column) -> bool:
    return isinstance(column, CategoryColumn) and len(column.categories) > MAX_ONE_HOT


def target_outputs(classes: int) -> int:
    """One for a quantity or for two classes, and otherwise one for each class."""
    return classes if classes > 2 else 1


@dataclass(frozen=True, eq=False)
class Encoding:
    """Encoded rows in which a target-encoded category is still its number."""

    columns: Layout
    X: Rows
    #: How many of a target-encoded column's features only tell its categories apart.
    identities: int = 0

    @classmethod
    def of(
        cls, raw: Columns, inferred: list[Column], outputs: int, inference: ColumnInference
    ) -> Self:
        """`outputs` is 0 if there is no target to encode by."""
        if not inferred:
            cause = ": the table has only one sample" if count_rows(raw) == 1 else ""
            raise ValueError(f"No column is left to learn from{cause}.")

        def planned(column: Column) -> Column:
            if not isinstance(column, CategoryColumn):
                return column
            count = len(column.categories)
            if has_many_categories(column) and 0 < outputs < min(count, MAX_CATEGORIES):
                return replace(column, means=np.outer(np.arange(count + 1.0), np.ones(outputs)))
            return inference.most_frequent(column.name, raw[column.name], MAX_CATEGORIES)

        columns = NamedColumns(list(map(planned, inferred)), list(inference.notation.missing), True)
        cells = [raw[name] for name in columns.names]
        return cls(columns, columns.encode(cells, inference.notation, inference.report))

    @property
    def uses_targets(self) -> bool:
        return bool(self._target_encoded())

    def take(self, rows: Indices) -> Self:
        return replace(self, X=self.X[rows])

    def with_identities(self) -> Self:
        """With further features that are equal within a category, and owe nothing to the target.

        A row's mean depends on its fold, so by the means alone a narrow kernel could not find the
        other rows of its category.
        """
        if not (blocks := self._target_encoded()):
            return self
        assert isinstance(self.columns, NamedColumns)
        columns, copies = list(self.columns.columns), np.ones(self.X.shape[1], np.intp)
        for i, (column, block) in blocks.items():
            means = np.pad(column.table, ((0, 0), (0, IDENTITIES)), "edge")
            columns[i], copies[block.start] = replace(column, means=means), 1 + IDENTITIES
        X = np.repeat(self.X, copies, axis=1)
        return type(self)(replace(self.columns, columns=columns), X, IDENTITIES)

    def learn(
        self, y: Any, weights: Floats, splitter: Splitter, train: Indices, rng: np.random.Generator
    ) -> tuple[Layout, Rows]:
        """Encode by the targets of the rows `train`, none of which owes anything to its own.

        The other rows get what new rows will. Micci-Barreca, "A preprocessing scheme for
        high-cardinality categorical attributes", SIGKDD Explorations 3(1), 2001.
        """
        if not (blocks := self._target_encoded()):
            return self.columns, self.X
        assert isinstance(self.columns, NamedColumns)
        splitter = splitter.take(train)
        fold_of = splitter.folds(CROSS_FITTING_FOLDS, rng)
        fold_of[fold_of == NO_FOLD] = 0
        y, weights = y[train], weights[train] / weights[train].mean()
        columns, X = list(self.columns.columns), self.X.copy()
        for i, (column, block) in blocks.items():
            codes = self.X[:, block.start].astype(np.intp)
            outputs = block.stop - block.start - self.identities
            targets = [y] if outputs == 1 else (y == output for output in range(outputs))
            count = len(column.categories) + 1
            found = [_smoothed_means(codes[train], count, t, weights, fold_of) for t in targets]
            means, crossed = (np.column_stack(arrays) for arrays in zip(*found, strict=True))
            # All outputs together count as much as one number.
            centre, scale = crossed.mean(axis=0), np.sqrt(crossed.var(axis=0).sum()) or 1.0
            table = (means - centre) / scale
            if self.identities:
                table = np.hstack([table, _identities(codes, count)])
            columns[i], X[:, block] = replace(column, means=table), table[codes]
            X[train, block.start : block.start + outputs] = (crossed - centre) / scale
        return replace(self.columns, columns=columns), X

    def under(self, learned: Layout) -> Rows:
        """The rows as new rows, under what `learn` found on others."""
        X = self.X.copy() if self.uses_targets else self.X
        for i, (_, block) in self._target_encoded().items():
            assert isinstance(learned, NamedColumns)
            X[:, block] = learned.columns[i].spread(X[:, block.start].astype(np.intp))[0]
        return X

    def _target_encoded(self) -> dict[int, tuple[CategoryColumn, slice]]:
        """By its index, each such column and its features."""
        if isinstance(self.columns, NumberedColumns):
            return {}
        return {
            i: (column, slice(*self.columns.starts[i : i + 2]))
            for i, column in enumerate(self.columns.columns)
            if isinstance(column, CategoryColumn) and column.means is not None
        }


def _identities(codes: Indices, count: int) -> Floats:
    """For each category its frequency, and a place of its own on a line."""
    logs = np.log(np.maximum(np.bincount(codes, minlength=count), 1))
    frequencies = (logs - logs[codes].mean()) / max(logs[codes].std(), 1.0)
    return np.column_stack([frequencies, np.arange(count) * GOLDEN_RATIO % 1 - 0.5])


def _smoothed_means(
    codes: Indices, count: int, target: Any, weights: Floats, fold_of: Indices
) -> tuple[Floats, Floats]:
    """Each category's departure from the mean, and each row's by the other folds alone."""
    cells, shape = fold_of * count + codes, (CROSS_FITTING_FOLDS, count)
    sums, sizes = (
        np.bincount(cells, values, shape[0] * count).reshape(shape)
        for values in (weights * target, weights)
    )

    def departures(folds: Any) -> Floats:
        total, size = sums[folds].sum(axis=0), sizes[folds].sum(axis=0)
        mean = total.sum() / (size.sum() or 1.0)
        return np.asarray((total - mean * size) / (size + SMOOTHING_ROWS))

    others = ~np.eye(CROSS_FITTING_FOLDS, dtype=bool)
    return departures(slice(None)), np.array(list(map(departures, others)))[fold_of, codes]
