"""Learning a table's encoding, in two steps.

The columns' kinds and scales are inferred once, without the target. What is learned from the target
is left open, so that each split can learn it from its own training rows.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._numerics.splitter import NO_FOLD, Splitter
from apg_rs._tables.cells import Cells, distinct, locate
from apg_rs._tables.encode.columns import (
    CategoryColumn,
    Column,
    GroupColumn,
    TextColumn,
    documents_in,
)
from apg_rs._tables.encode.frames import Columns, count_rows
from apg_rs._tables.encode.inference import MAX_ONE_HOT, ColumnInference
from apg_rs._tables.encode.layouts import Layout, NamedColumns, NumberedColumns
from apg_rs._tables.encode.report import EncodingReport
from apg_rs._tables.encode.terms import Bags, Terms, tokenise
from apg_rs._tables.encode.text import DIRECTIONS, cross_fitted_ridge, main_directions
from apg_rs._tables.notation import Notation

#: Where categories cannot be target-encoded, only this many of the most frequent are kept.
MAX_CATEGORIES = 100
CROSS_FITTING_FOLDS = 5
#: Target encoding adds this many average rows to each category.
SMOOTHING_ROWS = 10.0
#: The features of `_identities`.
IDENTITIES = 2
#: Its multiples spread evenly over a line, however many there are.
GOLDEN_RATIO = (1 + 5**0.5) / 2
_LISTED_REASONS = 5


Names = Sequence[str] | None


class Kinds(NamedTuple):
    """The columns whose kind the user has set."""

    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    #: None leaves free text to be found.
    text: Sequence[str] | None = None

    @classmethod
    def of(cls, categorical: Names, numeric: Names, text: Names) -> Self:
        return cls(categorical or (), numeric or (), text)

    @property
    def names(self) -> set[str]:
        return {*self.categorical, *self.numeric, *(self.text or ())}

    def map(self, change: Callable[[Sequence[str]], list[str]]) -> Self:
        """With `change` made to each list."""
        return self.of(*(names and change(names) for names in self))


def infer_columns(raw: Columns, kinds: Kinds, inference: ColumnInference) -> list[Column]:
    """The usable columns, each of the kind that the user has set or else that its cells show."""
    names, inference = list(raw), replace(inference, finds_text=kinds.text is None)
    forced: dict[int, Any] = dict.fromkeys(locate(kinds.categorical, names), inference.categories)
    forced |= dict.fromkeys(locate(kinds.numeric, names), inference.numbers)
    forced |= dict.fromkeys(locate(kinds.text or (), names), inference.text)
    inferred = (forced.get(i, inference.column)(name, raw[name]) for i, name in enumerate(names))
    return list(filter(None, inferred))


def may_use_targets(column: Column) -> bool:
    has_many = isinstance(column, CategoryColumn) and len(column.categories) > MAX_ONE_HOT
    return has_many or isinstance(column, TextColumn)


def target_outputs(classes: int) -> int:
    """One for a quantity or for two classes, and otherwise one for each class."""
    return classes if classes > 2 else 1


@dataclass(frozen=True, eq=False)
class Encoding:
    """Encoded rows whose target encodings are still to be learned.

    Until `learn`, each such feature of `X` holds the number of the row's category or text.
    """

    columns: Layout
    X: Rows
    #: How many of a target-encoded column's features only tell its categories apart.
    identities: int = 0
    #: By a text column's index, its different texts, if a ridge on them is to predict the target.
    bags: dict[int, Bags] = field(default_factory=dict)

    @classmethod
    def of(
        cls, raw: Columns, inferred: list[Column], outputs: int, inference: ColumnInference
    ) -> Self:
        """`outputs` is 0 if there is no target to encode by."""
        if not inferred:
            cause = ": the table has only one sample" if count_rows(raw) == 1 else ""
            reasons = itertools.islice(inference.left_out.values(), _LISTED_REASONS)
            raise ValueError(" ".join([f"No column is left to learn from{cause}.", *reasons]))
        notation, report = inference.notation, inference.report
        outputs = outputs if outputs < MAX_CATEGORIES else 0
        planned, values, bags = [], list[Any](), {}
        for i, column in enumerate(inferred):
            cells = raw[column.name]
            if isinstance(column, CategoryColumn):
                column = _planned_categories(column, cells, inference, outputs)
            if isinstance(column, TextColumn):
                column, bags[i], rows = _planned_text(column.name, cells, notation, outputs)
                values.append(rows)
            else:
                values.append(column.read(cells, notation, report))
            planned.append(column)
        columns = NamedColumns(planned, list(notation.missing), True)
        return cls(columns, columns.assemble(values, report), bags=bags if outputs else {})

    @property
    def uses_targets(self) -> bool:
        return bool(self.bags or self._target_encoded_categories())

    def take(self, rows: Indices) -> Self:
        return replace(self, X=self.X[rows])

    def with_identities(self) -> Self:
        """With further features that are equal within a category, and owe nothing to the target.

        A row's mean depends on its fold, so by the means alone a narrow kernel could not find the
        other rows of its category.
        """
        if not (blocks := self._target_encoded_categories()):
            return self
        assert isinstance(self.columns, NamedColumns)
        columns, copies = list(self.columns.columns), np.ones(self.X.shape[1], np.intp)
        for i, (column, block) in blocks.items():
            means = np.pad(column.table, ((0, 0), (0, IDENTITIES)), "edge")
            columns[i], copies[block.start] = replace(column, means=means), 1 + IDENTITIES
        X = np.repeat(self.X, copies, axis=1)
        return replace(
            self, columns=replace(self.columns, columns=columns), X=X, identities=IDENTITIES
        )

    def with_groups(self, name: str, raw: Columns) -> Self:
        """With the groups as one feature, in place of any categories of that column."""
        layout = self.columns
        assert isinstance(layout, NamedColumns)
        notation, order = layout.notation(), list(raw)
        column = GroupColumn(name, _in_order(set(distinct(raw[name])[0]), notation))
        indices = column.read(raw[name], notation, EncodingReport())
        # A row without a group is one by itself.
        indices[indices < 0] = len(column.groups) + np.arange(np.sum(indices < 0))
        start = sum(order.index(other) < order.index(name) for other in layout.names)
        end = start + (name in layout.names)
        before, after = self.X[:, : layout.starts[start]], self.X[:, layout.starts[end] :]
        return replace(
            self,
            columns=replace(
                layout, columns=[*layout.columns[:start], column, *layout.columns[end:]]
            ),
            X=np.hstack([before, *column.spread(indices), after]),
            bags={
                i if i < start else i + 1 + start - end: bags
                for i, bags in self.bags.items()
                if not start <= i < end
            },
        )

    def learn(
        self, y: Any, weights: Floats, splitter: Splitter, train: Indices, rng: np.random.Generator
    ) -> tuple[Layout, Rows]:
        """Learn the target encodings on the rows `train`, whose features are cross-fitted.

        The other rows get what new rows will. Micci-Barreca, "A preprocessing scheme for
        high-cardinality categorical attributes", SIGKDD Explorations 3(1), 2001.
        """
        if not self.uses_targets:
            return self.columns, self.X
        assert isinstance(self.columns, NamedColumns)
        splitter = splitter.take(train)
        fold_of = splitter.folds(CROSS_FITTING_FOLDS, rng)
        fold_of[fold_of == NO_FOLD] = 0
        y, weights = y[train], weights[train] / weights[train].mean()
        columns, X = list(self.columns.columns), self.X.copy()
        for i, (text, block) in self._target_encoded_texts().items():
            codes, bags = self.X[:, block.start].astype(np.intp), self.bags[i]
            targets = np.column_stack(list(_outputs_of(y, block.stop - block.start)))
            ridge, crossed = cross_fitted_ridge(bags.take(codes[train]), targets, weights, fold_of)
            text = replace(text, weights=np.hstack([text.weights[:, :DIRECTIONS], ridge]))
            columns[i], X[:, block] = text, text.of_bags(bags)[codes, DIRECTIONS:]
            X[train, block] = crossed
        for i, (column, block) in self._target_encoded_categories().items():
            codes = self.X[:, block.start].astype(np.intp)
            outputs = block.stop - block.start - self.identities
            count = len(column.categories) + 1
            found = [
                _smoothed_means(codes[train], count, target, weights, fold_of)
                for target in _outputs_of(y, outputs)
            ]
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
        for i, (_, block) in (
            self._target_encoded_categories() | self._target_encoded_texts()
        ).items():
            assert isinstance(learned, NamedColumns)
            column, codes = learned.columns[i], X[:, block.start].astype(np.intp)
            if isinstance(column, TextColumn):
                X[:, block] = column.of_bags(self.bags[i])[codes, DIRECTIONS:]
            else:
                X[:, block] = column.spread(codes)[0]
        return X

    def _target_encoded_texts(self) -> dict[int, tuple[TextColumn, slice]]:
        """By its index, each text column that predicts the target, and its features for that."""
        if isinstance(self.columns, NumberedColumns):
            return {}
        starts = self.columns.starts
        return {
            i: (column, slice(starts[i] + DIRECTIONS, starts[i + 1]))
            for i, column in enumerate(self.columns.columns)
            if isinstance(column, TextColumn) and i in self.bags
        }

    def _target_encoded_categories(self) -> dict[int, tuple[CategoryColumn, slice]]:
        """By its index, each target-encoded column of categories, and its features."""
        if isinstance(self.columns, NumberedColumns):
            return {}
        return {
            i: (column, slice(*self.columns.starts[i : i + 2]))
            for i, column in enumerate(self.columns.columns)
            if isinstance(column, CategoryColumn) and column.means is not None
        }


def _in_order(texts: set[str], notation: Notation) -> list[str]:
    """Those that are not missing. Numbers ascend, and like codes are often of like groups."""
    return sorted(
        (text for text in texts if not notation.is_missing(text)),
        key=lambda text: (len(text), text),
    )


def _planned_categories(
    column: CategoryColumn, cells: Cells, inference: ColumnInference, outputs: int
) -> CategoryColumn:
    count = len(column.categories)
    if may_use_targets(column) and 0 < outputs < count:
        return replace(column, means=np.outer(np.arange(count + 1.0), np.ones(outputs)))
    return inference.most_frequent(column.name, cells, MAX_CATEGORIES)


def _planned_text(
    name: str, cells: Cells, notation: Notation, outputs: int
) -> tuple[TextColumn, Bags, Floats]:
    """The column, its different texts, and its rows, whose target features number the texts."""
    texts, codes = documents_in(cells, notation)
    terms = Terms.of(tokens := tokenise(texts))
    bags = terms.bags(tokens)
    column = TextColumn(name, terms, np.pad(main_directions(bags), ((0, 0), (0, outputs))))
    rows = column.of_bags(bags)[codes]
    rows[:, DIRECTIONS:] = codes[:, None]
    return column, bags, rows


def _outputs_of(y: Any, outputs: int) -> Iterator[Floats]:
    """The values or, for more than two classes, each one's indicator."""
    for output in range(outputs):
        yield np.asarray(y if outputs == 1 else y == output, np.float64)


def _identities(codes: Indices, count: int) -> Floats:
    """For each category its frequency, and a distinct position on a line."""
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
