"""Fitting a candidate's local ridge to all the rows of a cluster, under the sample's metric."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any, Self
from uuid import uuid4

import numpy as np

from apg_rs._auto.ensemble import Logarithm
from apg_rs._auto.options import RemoteOptions
from apg_rs._auto.remote import Encoded, Rest, check_memory
from apg_rs._auto.validation import Validation
from apg_rs._base.budget import TimeBudget
from apg_rs._base.parameters import draw_seed
from apg_rs._base.slices import row_slices
from apg_rs._base.types import Indices, Singles
from apg_rs._local_ridge.fit import fit_in_parts
from apg_rs._local_ridge.geometry import Geometry
from apg_rs._local_ridge.model import LocalRidgeModel
from apg_rs._local_ridge.options import Options as RidgeOptions
from apg_rs._rows.chunks import Chunk, ChunkSettings
from apg_rs._rows.intake import in_parts
from apg_rs._tables.encode.layouts import NamedColumns
from apg_rs._tables.encode.training import TrainingTable


@dataclass(frozen=True, eq=False)
class Population:
    #: Handles of `Encoded` rows. The first have the sample, with its cross-fitted target encodings.
    chunks: list[Any]
    sizes: list[int]
    #: All those rows, which every ridge of them refers to.
    vectors: Singles
    #: As the ridges have them: none for two.
    classes: int
    #: If so, the sample's held-out rows cannot judge a model of all rows.
    has_copies: bool

    @staticmethod
    def is_affordable(rest: Rest, budget: TimeBudget) -> bool:
        cycles = RemoteOptions.CYCLES_PER_ROW * len(rest) / rest.scheduler.threads()
        return cycles <= RemoteOptions.FIRST_FIT_SHARE * budget.cycles

    @classmethod
    def of(
        cls, rest: Rest, table: TrainingTable, columns: NamedColumns, general: Validation
    ) -> Self:
        """`general` has the sample, `table`, as `columns` encode it."""
        rows, codes, scheduler = general.rows, general.codes, rest.scheduler
        check_memory(len(rest) + len(rows), columns.width, len(general.means))
        weights = rows.weights * rest.draw.shares[0 if codes is None else codes]
        sample = Encoded(
            rows.X, rows.task.targets if codes is None else codes, weights / weights.mean()
        )
        pieces = row_slices(len(rows), RemoteOptions.SHARED_VALUES // (columns.width + 4))
        chunks = [scheduler.share(sample.take(piece)) for piece in pieces]
        chunks += rest.encoded(columns, table.inference.notation, table.y)
        vectors, sizes = np.empty((len(rest) + len(rows), columns.width), np.float32), list[int]()
        for X in scheduler.stream(attrgetter("X"), chunks):
            vectors[sum(sizes) :][: len(X)] = X
            sizes.append(len(X))
        # A row's copy is in the sample only by the chance that any row has.
        copied = (1 - len(rows) / len(table)) / rest.draw.shares.min()
        filled = np.flatnonzero(sizes).tolist()
        chunks, sizes = [chunks[i] for i in filled], [sizes[i] for i in filled]
        return cls(
            chunks,
            sizes,
            vectors[: sum(sizes)],
            rows.classes,
            bool(copied > RemoteOptions.MAX_COPIED_SHARE),
        )

    def fit_ridge(
        self,
        geometry: Geometry,
        logarithm: Logarithm | None,
        left_out: Indices,
        rng: np.random.Generator,
        threads: int,
    ) -> LocalRidgeModel:
        """Without the sample's rows `left_out`. Several may be fitted at once."""
        from apg_rs._rows.dask.passes import OnDask
        from apg_rs._rows.dask.scheduler import active_scheduler

        classes = np.arange(self.classes) if self.classes else None
        budget = TimeBudget(threads, None, None)
        settings = ChunkSettings(1.0, classes, np.ones(self.classes))
        width = len(geometry.linear_map.columns)
        with closing(active_scheduler()) as scheduler:
            spans = pairwise(accumulate(self.sizes, initial=0))
            absent = [
                left_out[(start <= left_out) & (left_out < end)] - start for start, end in spans
            ]
            embed = partial(_embedded, geometry, logarithm, classes)
            chunks = scheduler.keep(scheduler.tasks(embed, self.chunks, absent))
            rows = OnDask(
                scheduler, chunks, self.sizes, width, np.ones(self.classes or 1), budget, settings
            )
            parts = in_parts(rows, RidgeOptions.GRANULE_SIZE, draw_seed(rng))
            return fit_in_parts(parts, geometry, self.vectors, max(self.classes, 1), budget)


def _embedded(
    geometry: Geometry,
    logarithm: Logarithm | None,
    classes: Indices | None,
    rows: Encoded,
    left_out: Indices,
) -> Chunk:
    y, weights = rows.y if classes is not None else rows.y.astype(np.float64), rows.weights.copy()
    weights[left_out] = 0.0
    return Chunk(
        geometry.embed(rows.X), logarithm.apply(y) if logarithm else y, weights, classes, uuid4()
    )
