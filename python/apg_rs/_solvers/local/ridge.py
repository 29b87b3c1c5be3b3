"""A kernel ridge in each granule, under a metric that has been learned."""

from typing import NamedTuple

import numpy as np

from apg_rs import _core
from apg_rs._base.local_ridge_model import LocalRidgeModel, RidgeLeaves
from apg_rs._base.types import Floats, Indices, Mask
from apg_rs._solvers.local.growth import Granule, Partition, grow
from apg_rs._solvers.local.metric import Geometry
from apg_rs._solvers.rows import InMemory

#: Up to so many rows are one granule. More are split into granules of at most the second number.
ONE_GRANULE, _SIZE = 1500, 750
#: A granule that cannot be split, since its rows are mostly equal, is fitted to so many of them.
_MOST_ROWS = 2000


class RidgeFit(NamedTuple):
    model: LocalRidgeModel
    #: The outputs on each checked row, of its granule's ridge without that row.
    left_out: Floats


def fit_local_ridge(
    rows: InMemory, geometry: Geometry, is_checked: Mask, rng: np.random.Generator, job: _core.Job
) -> RidgeFit:
    mapped = InMemory(geometry.linear_map.single(rows.X), rows.task, rows.bounds)
    size = len(rows) if len(rows) <= ONE_GRANULE else _SIZE
    tree, granules = grow(mapped, Partition.root(mapped), size, rng, job)
    lists = [_listed(granules[leaf], is_checked, rng) for leaf in tree.leaves.tolist()]
    leaves, values = _core.fit_ridges(job, geometry.problem(mapped.X, rows), lists)
    model = LocalRidgeModel(
        geometry.kernel, geometry.linear_map, tree, rows.X, RidgeLeaves(*leaves), values.shape[1]
    )

    checked, left_out = np.flatnonzero(is_checked), np.empty((is_checked.sum(), values.shape[1]))
    inside = np.concatenate([own[len(own) - count :] for own, count in lists])
    left_out[np.searchsorted(checked, inside)] = values
    if len(inside) < len(checked):
        is_outside = ~np.isin(checked, inside)
        outside = mapped.X[checked[is_outside]]
        left_out[is_outside] = model.packed(job).evaluate(job, mapped.X, outside)
    return RidgeFit(model, left_out)


def _listed(granule: Granule, is_checked: Mask, rng: np.random.Generator) -> tuple[Indices, int]:
    """The rows to fit to, with the checked members last, and how many those are."""
    members, halo = granule.members, granule.halo
    if len(members) + len(halo) > _MOST_ROWS:
        is_kept = rng.permutation(len(members) + len(halo)) < _MOST_ROWS
        members, halo = members[is_kept[: len(members)]], halo[is_kept[len(members) :]]
    is_last = is_checked[members]
    return np.concatenate([halo, members[~is_last], members[is_last]]), int(is_last.sum())
