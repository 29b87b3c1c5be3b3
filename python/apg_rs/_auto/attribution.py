"""What each column does to the answers: in each row, and over all rows.

Both ask the model about rows in which some columns have the values of another row. A column of the
table may be several of the encoded rows, so `owners` gives the table's column for each of those.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from apg_rs._auto.options import Options
from apg_rs._auto.validation import Validation
from apg_rs._base.slices import row_slices
from apg_rs._base.types import Floats, Indices, Singles


class Answer(Protocol):
    """Maps encoded rows to their outputs, as `Ensemble.estimate` does."""

    def __call__(self, rows: Singles, along_paths: bool = False) -> Floats: ...


def sample_of(validation: Validation, rng: np.random.Generator) -> tuple[Singles, Floats]:
    """Rows to keep with the model, and how many rows each stands for.

    Those with the most surprising targets are all among them, or a rare column that decides much
    would seem to do nothing. Each row is nudged, so that its answer is never looked up.
    """
    X, task, codes = validation.rows.X, validation.rows.task, validation.codes
    surprises = np.abs(np.asarray(task.targets)) if codes is None else 1 / np.bincount(codes)[codes]
    count = max(
        Options.BACKGROUND_ROWS,
        min(Options.SAMPLE_ROWS, Options.MAX_EXPLAINED_VALUES // X.shape[1]),
    )
    order = rng.permutation(len(X))
    ranks = np.argsort(-surprises[order], kind="stable")
    tail = np.zeros(len(X), bool)
    if len(X) > count:
        tail[ranks[: count // Options.TAIL_PARTS]] = True
    rest = order[~tail]
    rows = np.concatenate([order[tail], rest[: count - tail.sum()]])
    weights = np.where(np.arange(len(rows)) < tail.sum(), 1.0, len(rest) / (len(rows) - tail.sum()))
    shuffled = rng.permutation(len(rows))
    sample = X[rows[shuffled]]
    sample[:, 0] += 1e-6 * (1 + np.abs(sample[:, 0]))
    return sample, weights[shuffled]


@dataclass(eq=False)
class Explainer:
    answer: Answer
    sample: Singles
    owners: Indices
    #: The number of the table's columns, of which some may own no encoded column.
    columns: int
    #: How many rows each of the sample stands for.
    weights: Floats

    @cached_property
    def importances(self) -> Floats:
        """Each column's share of the squared change, as it takes another row's value.

        That is Sobol's total effect, by the estimator of Jansen, "Analysis of variance designs for
        model output", Computer Physics Communications 117, 1999.
        """
        used = np.unique(self.owners)
        rows = self.sample[
            : max(Options.MIN_IMPORTANCE_ROWS, Options.IMPORTANCE_PREDICTIONS // len(used))
        ]
        others = np.roll(rows, 1, axis=0)
        before = self.answer(rows)
        effects = np.zeros(self.columns)
        unit, weights = float(np.abs(before).max()) or 1.0, self.weights[: len(rows)]
        pairs = (weights * np.roll(weights, 1))[:, None]
        for some in np.array_split(
            used, min(len(used), rows.size * len(used) // Options.MAX_EXPLAINED_VALUES + 1)
        ):
            changed = np.where(self.owners == some[:, None, None], others, rows)
            after = self.answer(changed.reshape(-1, rows.shape[1])).reshape(
                len(some), *before.shape
            )
            effects[some] = (pairs * np.square((after - before) / unit)).sum(axis=(1, 2))
        return effects / (effects.sum() or 1.0)

    @cached_property
    def background(self) -> Singles:
        """A few rows whose mean columns and mean answers are nearly the sample's.

        They are herded: Chen, Welling and Smola, "Super-samples from kernel herding", UAI 2010.
        """
        parts = [self.sample.astype(np.float64), self.answer(self.sample)]
        parts = [part / (np.abs(part).max() or 1.0) for part in parts]
        parts = [part - np.average(part, 0, self.weights) for part in parts]
        points = np.hstack([part / (np.sqrt(np.square(part).sum()) or 1.0) for part in parts])
        chosen: list[int] = []
        for _ in range(min(Options.BACKGROUND_ROWS, len(points))):
            misses = np.square(points + points[chosen].sum(axis=0)).sum(axis=1)
            misses[chosen] = np.inf
            chosen.append(int(misses.argmin()))
        return self.sample[chosen]

    def explain(self, X: Singles, outputs: Indices) -> Floats:
        """For each row of `X`, each column's share in one of its `outputs`.

        Columns that change together divide their share by their importances.
        """
        used = np.unique(self.owners)
        player_of, parts = np.zeros(self.columns, np.intp), np.zeros(self.columns)
        player_of[used], parts[used] = np.arange(len(used)), 1.0
        if len(used) > Options.MAX_PLAYERS:
            used = used[np.argsort(-self.importances[used], kind="stable")]
            players = np.minimum(np.arange(len(used)), Options.MAX_PLAYERS - 1)
            effects = self.importances[used] + 1e-12
            player_of[used], parts[used] = players, effects / np.bincount(players, effects)[players]
        shares = _shapley_values(self.answer, X, outputs, self.background, player_of[self.owners])
        # Adding 0 turns −0 into 0.
        return shares[:, player_of] * parts + 0.0


def _shapley_values(
    answer: Answer, X: Singles, outputs: Indices, others: Singles, owners: Indices
) -> Floats:
    """For each row of `X`, each owner's share in how far its output is from the mean on `others`.

    Each of `others` turns into the row a column at a time, in a random order and in its reverse,
    and a column is credited with the changes that it makes. See Štrumbelj and Kononenko,
    "Explaining prediction models and individual predictions with feature contributions", Knowledge
    and Information Systems 41, 2014. All rows get the same orders.
    """
    players, rng = int(owners.max()) + 1, np.random.default_rng(0)
    orders = np.array([rng.permutation(players) for _ in others], np.int16)
    # For each path, each player's turn, and the row that it starts from.
    turns, origins = np.vstack([orders, players - 1 - orders]), np.tile(others, (2, 1))
    starts, ends = np.tile(answer(others), (2, 1)), answer(X)[np.arange(len(X)), outputs]
    # For each path and step, the features that have had their turn.
    has_turned = turns[:, None, owners] <= np.arange(players)[:, None]
    shares = np.zeros((len(X), players))
    at_once = Options.MAX_EXPLAINED_VALUES // (players * (X.shape[1] + starts.shape[1]))
    for some in row_slices(len(X) * len(turns), at_once):
        rows, paths = np.divmod(
            np.arange(some.start, min(some.stop, len(X) * len(turns))), len(turns)
        )
        # A step that changes nothing needs no answer, and that of the last change is known.
        is_change = np.zeros((len(rows), players), bool)
        walks, features = np.nonzero(origins[paths] != X[rows])
        is_change[walks, turns[paths[walks], owners[features]]] = True
        is_last = is_change.cumsum(axis=1) == is_change.sum(axis=1, keepdims=True)
        values = np.column_stack(
            [starts[paths, outputs[rows]], np.where(is_last, ends[rows, None], np.nan)]
        )
        walks, steps = np.nonzero(is_change & ~is_last)
        if len(walks):
            row, path = rows[walks], paths[walks]
            asked = np.where(has_turned[path, steps], X[row], origins[path])
            found = answer(asked, along_paths=True)
            values[walks, steps + 1] = found[np.arange(len(walks)), outputs[row]]
        np.add.at(shares, rows, np.take_along_axis(np.diff(_filled(values)), turns[paths], 1))
    return shares / len(turns)


def _filled(path: Floats) -> Floats:
    """With the value before it for each NaN."""
    known = np.where(np.isnan(path), 0, np.arange(path.shape[1]))
    return np.take_along_axis(path, np.maximum.accumulate(known, axis=1), axis=1)
