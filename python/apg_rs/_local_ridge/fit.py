"""A kernel ridge in each granule, under a metric that has been learned."""

from functools import partial
from typing import NamedTuple

import numpy as np

from apg_rs import _core
from apg_rs._base.budget import TimeBudget
from apg_rs._base.types import Floats, Indices, Mask, Rows, Singles
from apg_rs._local_ridge.geometry import Geometry
from apg_rs._local_ridge.model import LocalRidgeModel
from apg_rs._local_ridge.options import Options
from apg_rs._numerics.growth import Granule, Partition, grow
from apg_rs._numerics.training_set import TrainingSet
from apg_rs._numerics.tree import Leaves, Tree, graft
from apg_rs._rows.parts import Part, Parts, RandomStream


class RidgeFit(NamedTuple):
    model: LocalRidgeModel
    #: The outputs on each checked row, of its granule's ridge without that row.
    left_out: Floats


def fit_local_ridge(
    rows: TrainingSet,
    geometry: Geometry,
    is_checked: Mask,
    rng: np.random.Generator,
    job: _core.Job,
) -> RidgeFit:
    mapped = TrainingSet(geometry.embed(rows.X), rows.task, rows.weights)
    size = len(rows) if len(rows) <= Options.ONE_GRANULE_ROWS else Options.GRANULE_SIZE
    tree, granules = grow(mapped, Partition.root(mapped), size, rng, job)
    lists = [_listed(granules[leaf], is_checked, rng) for leaf in tree.leaves.tolist()]
    leaves, values = _core.fit_ridges(job, geometry.problem(mapped.X, rows), lists)
    model = _model(geometry, tree, rows.X, Leaves(*leaves), values.shape[1])

    checked, left_out = np.flatnonzero(is_checked), np.empty((is_checked.sum(), values.shape[1]))
    inside = np.concatenate([listed[len(listed) - count :] for listed, count in lists])
    left_out[np.searchsorted(checked, inside)] = values
    if len(inside) < len(checked):
        is_outside = ~np.isin(checked, inside)
        left_out[is_outside] = model.evaluate(rows.X[checked[is_outside]], job)
    return RidgeFit(model, left_out)


def fit_in_parts(
    parts: Parts, geometry: Geometry, vectors: Singles, outputs: int, budget: TimeBudget
) -> LocalRidgeModel:
    """The `parts` have all `vectors` as the `geometry` embeds them."""
    branches = parts.map(partial(_fit_part, geometry), range(len(parts.top.leaves)), budget)
    tree, leaves = graft(parts.top, *map(list, zip(*branches, strict=True)))
    return _model(geometry, tree, vectors, leaves, outputs)


def _fit_part(geometry: Geometry, part: Part, budget: TimeBudget) -> tuple[Tree, Leaves]:
    rows, job, rng = part.rows, budget.part(0.0, 1.0), part.generator(RandomStream.FINAL)
    tree, granules = part.grown(Options.GRANULE_SIZE, Options.GRANULE_SIZE, job)
    lists = [
        _listed(granules[leaf], np.zeros(len(rows), bool), rng) for leaf in tree.leaves.tolist()
    ]
    leaves = Leaves(*_core.fit_ridges(job, geometry.problem(rows.X, rows), lists)[0])
    return tree, leaves._replace(support=part.indices[leaves.support].astype(np.uint32))


def _model(
    geometry: Geometry, tree: Tree, vectors: Rows, leaves: Leaves, outputs: int
) -> LocalRidgeModel:
    kernel, linear_map, _, warp = geometry
    return LocalRidgeModel(kernel, linear_map, tree, vectors, leaves, outputs, warp)


def _listed(granule: Granule, is_checked: Mask, rng: np.random.Generator) -> tuple[Indices, int]:
    """The rows to fit to, with the checked members last, and how many those are."""
    members, halo = granule.members, granule.halo
    if len(members) + len(halo) > Options.MAX_GRANULE_ROWS:
        is_kept = rng.permutation(len(members) + len(halo)) < Options.MAX_GRANULE_ROWS
        members, halo = members[is_kept[: len(members)]], halo[is_kept[len(members) :]]
    is_last = is_checked[members]
    return np.concatenate([halo, members[~is_last], members[is_last]]), int(is_last.sum())
