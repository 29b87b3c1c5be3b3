"""The picture of a forecast: the held-out stretch of time, with its answers and intervals."""

from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np

from apg_rs._base.types import Floats
from apg_rs._table_model.dataset import Dataset
from apg_rs._table_model.fitting import FittedTable
from apg_rs._table_model.scores import ClassScore, Score
from apg_rs._tables.cells import quoted
from apg_rs._tables.encode.columns import DateColumn
from apg_rs._tables.encode.layouts import NamedColumns
from apg_rs._tables.encode.targets import ValueTarget
from apg_rs.plot._common import new_axes

#: With more different times, adjacent ones are averaged.
_MAX_POINTS = 2000
#: One label says little, so classes are averaged over more rows.
_MAX_CLASS_POINTS = 60


class Stretch(NamedTuple):
    title: str
    labels: tuple[str, str]
    times: Any
    #: The truth, the answers, and any intervals' two ends.
    curves: list[Floats]

    @classmethod
    def of(cls, trial: FittedTable, test: Dataset, score: Score | None) -> Self | None:
        """None without a time, or with more than two classes. Of two, it shows the `score`'s."""
        test = test.at_hand()
        (_, name, _, times), target, estimator = test.table.structure, test.target, trial.estimator
        if name is None or times is None or len(target.labels) > 2 or np.isnan(times).all():
            return None
        batch = test.for_scoring(columns := trial.columns)
        X, most = trial.given(batch.X), _MAX_POINTS
        if isinstance(target, ValueTarget):
            curves, what = [batch.y, target.bounded(estimator.predict(X))], target.name
            # Too few rows may have been held out for a 90% interval.
            with suppress(ValueError):
                curves += [*estimator.predict_interval(X).T] if trial.encodes_itself else []
            curves = list(map(target.decode, curves))
        else:
            has_proba = hasattr(estimator, "predict_proba")
            curves = [
                batch.y,
                estimator.predict_proba(X)[:, -1] if has_proba else estimator.predict(X),
            ]
            positive = score.positive if isinstance(score, ClassScore) else 1
            curves = [curve if positive else 1 - curve for curve in curves]
            what, most = f"share of {quoted([target.labels[positive]])}", _MAX_CLASS_POINTS
        moments, moment_of = np.unique(times, return_inverse=True)
        point_of = moment_of * min(most, len(moments)) // len(moments)
        sizes = np.bincount(point_of)
        times, *curves = (np.bincount(point_of, values) / sizes for values in (times, *curves))
        if isinstance(columns, NamedColumns) and name in columns.names_of(DateColumn):
            times = times.astype("M8[s]")
        means = f", about {sizes.mean():,.0f} to a point" if sizes.mean() > 1.5 else ""
        return cls(f"The held-out rows{means}", (name, what), times, curves)

    def draw(self, figure: Any) -> None:
        axes, (truth, answers, *ends) = new_axes(figure, self.title, *self.labels), self.curves
        if ends:
            axes.fill_between(self.times, *ends, alpha=0.2, linewidth=0, label="90% interval")
        axes.plot(self.times, truth, ".", color="k", markersize=3, label="true")
        axes.plot(self.times, answers, linewidth=1, label="predicted")
        axes.legend(loc="upper left", fontsize=8, ncols=3)
