"""A table with its target, in memory, and the rows that an estimator gets of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.pipeline import Pipeline

from apg_rs._auto.remote import Given
from apg_rs._base.types import Floats, Indices, Labels, Mask, Rows
from apg_rs._tables.cells import Cells, counted, distinct, quoted
from apg_rs._tables.encode.frames import Columns, count_rows, take_rows
from apg_rs._tables.encode.inference import ColumnInference
from apg_rs._tables.encode.layouts import Layout, NumberedColumns
from apg_rs._tables.encode.learning import Encoding, target_outputs
from apg_rs._tables.encode.roles import Roles, infer_table
from apg_rs._tables.encode.split_columns import Structure
from apg_rs._tables.encode.targets import ClassTarget, Target, ValueTarget
from apg_rs._tables.encode.training import TrainingTable, used_cells
from apg_rs._tables.notation import Notation

#: What the tasks without a target answer.
OUTLIERS = ClassTarget("", ["-1", "1"], True, np.array([-1, 1]))
CLUSTERS = ValueTarget("")
#: An SVM's weights multiply C, so that larger counts would only slow it and fit the noise.
MAX_MEAN_COUNT = 100.0


class Batch(NamedTuple):
    """Encoded rows, their class numbers or scaled values, and any weights."""

    X: Rows
    y: Any
    weights: Any

    @property
    def options(self) -> dict[str, Any]:
        """For `fit`."""
        return {} if self.weights is None else {"sample_weight": self.weights}

    def fit(self, estimator: Any) -> Any:
        """A pipeline's last step gets the weights."""
        step = f"{estimator.steps[-1][0]}__" if isinstance(estimator, Pipeline) else ""
        return estimator.fit(
            self.X, self.y, **{step + key: value for key, value in self.options.items()}
        )


class Labelled(NamedTuple):
    """A target, and its cells. Outliers and clusters have none."""

    target: Target
    cells: Cells | None = None

    def known(self, raw: Columns, notation: Notation) -> tuple[Mask, Labels]:
        """Which rows have a target, or for want of one any value, and those rows' `y`."""
        if self.cells is None:
            is_known = np.zeros(count_rows(raw), bool)
            for cells in raw.values():
                texts, codes = distinct(cells)
                is_known |= np.array(list(map(bool, texts)), bool)[codes]
                if is_known.all():
                    break
            return is_known, np.zeros(is_known.sum(), np.intp)
        if isinstance(self.target, ValueTarget):
            y = self.target.values(self.cells, notation)
            return ~np.isnan(y), y[~np.isnan(y)]
        y = self.target.encode(self.cells, notation)
        return ~np.isnan(y), y[~np.isnan(y)].astype(np.intp)

    @property
    def classes(self) -> int:
        return 0 if self.cells is None else len(self.target.labels)

    def class_sizes(self, y: Labels) -> Indices:
        """For regression, all rows are of one class."""
        return np.bincount(y, minlength=self.classes) if self.classes else np.array([len(y)])

    def notices(self, rows: int, sizes: Indices) -> Iterator[str]:
        if lacking := rows - int(sizes.sum()):
            what = "a value" if self.cells is None else "a target"
            has_wild = isinstance(self.target, ValueTarget) and self.target.wild
            start = "In all, left out" if has_wild else "Left out"
            yield f"{start} {counted(lacking, 'row')} without {what}."
        if self.classes and isinstance(self.target, ClassTarget) and (sizes == 1).any():
            lone = [self.target.labels[i] for i in np.flatnonzero(sizes == 1)]
            yield f"A class of the target has only one row: {quoted(lone, 6)}."


@dataclass(frozen=True)
class Dataset:
    table: TrainingTable
    target: Target
    #: What an estimator of encoded rows gets the weights in units of. None if there are none.
    weight_unit: float | None

    @classmethod
    def of(
        cls,
        raw: Columns,
        labelled: Labelled,
        weights: Floats | None,
        roles: Roles,
        inference: ColumnInference,
        *,
        is_sample: bool = False,
    ) -> Self:
        """Rows without a target are left out, with a notice.

        The sample of a cluster's files has no target encoding, which would take a pass over them
        for each fold.
        """
        is_known, y = labelled.known(raw, inference.notation)
        raw = raw if is_known.all() else take_rows(raw, is_known)
        if labelled.cells is None:
            roles = roles._replace(split_by=None, time=None)
        inferred, structure = infer_table(raw, roles, inference)
        outputs = 0 if is_sample or labelled.cells is None else target_outputs(labelled.classes)
        encoding = Encoding.of(raw, inferred, outputs, inference)
        used = used_cells(raw, encoding, roles, structure)
        table = TrainingTable(used, inference, encoding, y, 0, np.ones(len(y)), structure)
        return cls._finished(table, labelled, is_known, weights, is_sample)

    @classmethod
    def of_matrix(
        cls,
        encoding: Encoding,
        labelled: Labelled,
        weights: Floats | None,
        inference: ColumnInference,
    ) -> Self:
        is_known, y = labelled.known({"row": np.arange(encoding.X.shape[0])}, inference.notation)
        encoding = encoding if is_known.all() else encoding.take(np.flatnonzero(is_known))
        table = TrainingTable({}, inference, encoding, y, 0, np.ones(len(y)), Structure())
        return cls._finished(table, labelled, is_known, weights)

    @classmethod
    def _finished(
        cls,
        table: TrainingTable,
        labelled: Labelled,
        is_known: Mask,
        weights: Floats | None,
        is_sample: bool = False,
    ) -> Self:
        if not is_sample:
            table.inference.notices += labelled.notices(
                len(is_known), labelled.class_sizes(table.y)
            )
        table = replace(table, classes=labelled.classes)
        if weights is None:
            return cls(table, labelled.target, None)
        table = replace(table, weights=checked(weights[is_known]))
        return cls(table, labelled.target, weight_unit(table.weights))

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: Indices) -> "Dataset":
        return Dataset(self.table.take(rows), self.target, self.weight_unit)

    def splittable(self) -> Self:
        """With counts expanded, so that a cell's rows can fall on both sides of a split."""
        if self.weight_unit is None or not self.table.records.are_draws:
            return self
        return replace(self, table=self.table.take(*self.table.records.observations()))

    def hold_out(
        self, share: float, rng: np.random.Generator
    ) -> tuple["Dataset", "Dataset"] | None:
        """The rows to train on and those to score, unless none can be spared."""
        if not share:
            return None
        data = self.splittable()
        if (split := data.table.splitter.hold_out(share, rng)) is None:
            if int(share * len(self)) and self.table.structure.has_groups_or_time:
                raise ValueError(self.table.why_none_is_held_out())
            return None
        if self.table.classes and not np.ptp(data.table.y[split.train]):
            raise ValueError(f"The rows to train on have only one class. {self.how_held_out()}")
        return data.take(split.train), data.take(split.test)

    def how_held_out(self) -> str:
        return f"Held out are {self.table.structure.in_words()}"

    def for_training(self, rng: np.random.Generator) -> tuple[Layout, Batch]:
        columns, X = self.table.encode(rng)
        return columns, self.batch(X)

    def for_auto_model(self) -> Given:
        return Given(self.table, self.table.y, self.table.weights)

    def for_scoring(self, columns: Layout) -> Batch:
        """As new rows, under `columns` that were learned on others."""
        if isinstance(columns, NumberedColumns):
            return self.batch(self.table.encoding.X)
        return self.batch(self.table.as_new_rows(columns))

    def batch(self, X: Rows) -> Batch:
        weights = None if self.weight_unit is None else self.table.weights / self.weight_unit
        return Batch(X, scaled(self.table.y, self.target), weights)

    def pieces(self, arrays: Sequence[Any]) -> Iterator[Sequence[Any]]:
        """In this process, pieces of arrays that have a value for each of the same rows."""
        yield arrays

    def at_hand(self) -> "Dataset":
        """Rows that this process holds."""
        return self


def scaled(y: Any, target: Target) -> Any:
    return (y - target.centre) / target.scale if isinstance(target, ValueTarget) else y


def checked(weights: Floats) -> Floats:
    if not (weights >= 0).all():
        raise ValueError("A row has a weight that is missing or negative.")
    return weights


def weight_unit(weights: Floats) -> float:
    """Whole numbers are counts of rows. Other weights have no unit, and get the mean 1."""
    if not weights.any():
        raise ValueError("All weights are 0.")
    mean = float(weights.mean())
    return mean if (weights % 1).any() else max(1.0, mean / MAX_MEAN_COUNT)
