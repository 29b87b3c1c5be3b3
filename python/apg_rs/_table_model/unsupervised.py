"""Fitting an outlier detector or a clusterer to a `Dataset`, and its report."""

from typing import Any

import numpy as np

from apg_rs._base.parameters import generator
from apg_rs._base.pipelines import last_step
from apg_rs._base.types import Floats
from apg_rs._cluster.affinity import AffinityPropagation
from apg_rs._cluster.kmeans import KMeans
from apg_rs._table_model.clusters import profiles
from apg_rs._table_model.dataset import OUTLIERS, Dataset
from apg_rs._table_model.fitting import FittedTable

#: This many rows show the density by which outliers are ranked. The time grows with their square.
MAX_ONE_CLASS_ROWS = 30_000


def fit_unsupervised(
    estimator: Any, data: Dataset, contamination: float | None, seed: int
) -> tuple[FittedTable, dict[str, Any]]:
    """With a `contamination`, the estimator must end in a `OneClassSVM`."""
    columns, batch = data.for_training(generator(seed))
    if contamination is None:
        batch.fit(estimator)
    else:
        weights = data.table.weights
        sample = np.sort(generator(seed).permutation(np.flatnonzero(weights))[:MAX_ONE_CLASS_ROWS])
        data.take(sample).batch(batch.X[sample]).fit(estimator)
        values = estimator.decision_function(batch.X)
        last_step(estimator)._move_cut(_cut(values, weights, contamination))
    answers = estimator.predict(batch.X)
    report: dict[str, Any] = {"rows": len(answers)}
    if data.target is OUTLIERS:
        report["outliers"] = int(np.sum(answers < 0))
    else:
        report["cluster_sizes"] = np.unique(answers, return_counts=True)[1].tolist()
        if isinstance(estimator, AffinityPropagation | KMeans):
            report["clusters"] = profiles(data.table, batch.X, answers, estimator.cluster_centers_)
    return FittedTable(columns, estimator), report


def _cut(values: Floats, weights: Floats, share: float) -> float:
    """The value below which this `share` of the weight lies."""
    order = np.argsort(values)
    order = order[weights[order] > 0]
    middles = np.cumsum(weights[order]) - weights[order] / 2
    return float(np.interp(share * weights.sum(), middles, values[order]))
