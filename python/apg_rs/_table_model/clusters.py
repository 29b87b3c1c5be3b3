"""Clusters that a person can read: how many, and what sets each one apart."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import silhouette_score
from sklearn.utils.extmath import row_norms

from apg_rs._base.inputs import dense, to_core
from apg_rs._base.parameters import generator
from apg_rs._base.resources import new_job
from apg_rs._base.types import Floats, Indices, Mask, Rows
from apg_rs._cluster.affinity import AffinityPropagation
from apg_rs._core import label_equal_rows
from apg_rs._numerics.sampling import even_quantiles
from apg_rs._tables.cells import Cells, quoted, text_of
from apg_rs._tables.encode.columns import CategoryColumn, Column, DateColumn, NumberColumn, rescale
from apg_rs._tables.encode.layouts import NamedColumns
from apg_rs._tables.encode.report import EncodingReport
from apg_rs._tables.encode.scaling import centre_and_scale
from apg_rs._tables.encode.training import TrainingTable

#: More would not fit on a page.
MAX_CLUSTERS = 10
_TRIAL_ROWS = 1500
#: Under this silhouette the rows have no clear clusters, and a few segments are of most use.
_CLEAR_SILHOUETTE = 0.4
_SEGMENTS = range(3, 7)
#: A cluster with less than this share of the rows is a few outliers, which flatter a silhouette.
_MIN_SHARE = 0.01
_TRAITS = 3
_SHOWN_CELLS = 6
_SHOWN_CHARACTERS = 24
#: In standard deviations of the column.
_MIN_DIFFERENCE = 0.25


class _Trait(NamedTuple):
    """How a cluster differs from all rows in one column."""

    size: float
    column: str
    words: str


def readable_count(X: Rows, weights: Floats, seed: int, n_jobs: int | None) -> int:
    """By the mean silhouette: Rousseeuw, J. of Computational and Applied Mathematics 20, 1987."""
    shares, most = weights / weights.sum(), min(_TRIAL_ROWS, int(np.count_nonzero(weights)))
    X = X[np.sort(generator(seed).choice(len(weights), most, replace=False, p=shares))]
    different, silhouettes = label_equal_rows(new_job(n_jobs), to_core(X)).max() + 1, {1: -1.0}
    for count in range(2, min(MAX_CLUSTERS, different, most - 1) + 1):
        labels = (
            AffinityPropagation(n_clusters=count, random_state=seed, n_jobs=n_jobs).fit(X).labels_
        )
        if count == 2 or np.bincount(labels).min() >= _MIN_SHARE * most:
            silhouettes[count] = silhouette_score(X, labels)
    segments = [count for count in _SEGMENTS if count in silhouettes]
    is_clear = max(silhouettes.values()) >= _CLEAR_SILHOUETTE
    return max(silhouettes if is_clear or not segments else segments, key=silhouettes.__getitem__)


def profiles(table: TrainingTable, X: Rows, labels: Indices, centres: Rows) -> list[dict[str, Any]]:
    """Of the largest clusters, largest first. An exemplar is the row that is nearest the centre."""
    layout, sizes = table.encoding.columns, np.bincount(labels)
    columns = layout.columns if isinstance(layout, NamedColumns) else []
    notation, found = table.inference.notation, []
    values = [
        (column, column.read(table.raw[column.name], notation, EncodingReport()))
        for column in columns
        if isinstance(column, NumberColumn | DateColumn | CategoryColumn)
    ]
    for cluster in np.argsort(-sizes, kind="stable")[
        : min(MAX_CLUSTERS, np.count_nonzero(sizes))
    ].tolist():
        members = np.flatnonzero(is_member := labels == cluster)
        centre = dense(centres[[cluster]])[0]
        exemplar = members[
            np.argmin(row_norms(X[members], squared=True) - 2 * (X[members] @ centre))
        ]
        traits = sorted((_trait(*pair, is_member, table.weights) for pair in values), reverse=True)
        traits = [trait for trait in traits if trait.size >= _MIN_DIFFERENCE]
        cells = {column.name: _cell(table.raw[column.name], exemplar) for column in columns}
        # The columns that set the cluster apart come first.
        cells = {trait.column: cells[trait.column] for trait in traits} | cells
        found.append(
            {
                "cluster": cluster,
                "rows": len(members),
                "traits": [trait.words for trait in traits[:_TRAITS]],
                "exemplar": cells,
            }
        )
    return found


def exemplar_in_words(cells: dict[str, str]) -> str:
    shown = [f"{name} {text[:_SHOWN_CHARACTERS] or 'missing'}" for name, text in cells.items()]
    return f"exemplar: {', '.join(shown[:_SHOWN_CELLS])}{', …' * (len(shown) > _SHOWN_CELLS)}"


def _trait(column: Column, values: Any, is_member: Mask, weights: Floats) -> _Trait:
    """`values` are as the column reads them."""
    if isinstance(column, CategoryColumn):
        names = [quoted([category]) if category else "missing" for category in column.categories]
        return _of_categories(
            column.name, [*names, "rare"], values % (len(names) + 1), is_member, weights
        )
    is_known = ~np.isnan(values[:, 0]) & (weights > 0)
    numbers, weights, is_member = values[is_known, 0], weights[is_known], is_member[is_known]
    if not is_member.any():
        return _Trait(0.0, column.name, "")
    different, codes = np.unique(numbers, return_inverse=True)
    if len(different) <= 2:
        return _of_categories(column.name, _written(column, different), codes, is_member, weights)
    # In the model's units, whose tails have shrunk.
    scaled = rescale(numbers, *column.numbers[0].scaling)
    centre, spread = centre_and_scale(scaled, weights)
    size = (np.average(scaled[is_member], weights=weights[is_member]) - centre) / spread
    weightings = weights * is_member, weights
    what, middles = (
        "usually",
        [even_quantiles(numbers, row_weights, 1)[0] for row_weights in weightings],
    )
    if (middles[0] - middles[1]) * size <= 0:
        what, middles = (
            "on average",
            [np.average(numbers, weights=row_weights) for row_weights in weightings],
        )
    in_cluster, usual = _written(column, middles)
    return _Trait(
        abs(size), column.name, f"{quoted([column.name])} is {what} {in_cluster}, against {usual}"
    )


def _of_categories(
    column: str, names: list[str], codes: Indices, is_member: Mask, weights: Floats
) -> _Trait:
    """The one that the cluster has most in excess, unless few of its rows have it."""
    in_cluster, usual = (
        np.bincount(codes, row_weights) / (row_weights.sum() or 1.0)
        for row_weights in (weights * is_member, weights)
    )
    sizes = (in_cluster - usual) / np.sqrt((usual * (1 - usual)).clip(1e-12)) * np.sqrt(in_cluster)
    best = int(sizes.argmax())
    words = (
        f"{quoted([column])} is {names[best]} in {in_cluster[best]:.0%}, against {usual[best]:.0%}"
    )
    return _Trait(float(sizes[best]), column, words)


def _written(column: Column, values: Any) -> list[str]:
    """As briefly as tells them apart."""
    if isinstance(column, DateColumn):
        moments = np.array(values).astype("M8[s]")
        forms: list[list[str]] = [
            moments.astype(f"M8[{unit}]").astype(str).tolist() for unit in "Dms"
        ]
    else:
        forms = [
            [
                f"{x:,.0f}" if 9999 < abs(x) < 1e15 else f"{x:.{digits + (abs(x) >= 100)}g}"
                for x in values
            ]
            for digits in (3, 5, 9)
        ]
    return next((form for form in forms if len(set(form)) == len(form)), forms[-1])


def _cell(cells: Cells, row: int) -> str:
    return text_of(float(f"{cells[row]:.10g}") if cells.dtype == np.float64 else cells[row])
