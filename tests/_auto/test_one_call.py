"""The core's blend, and the quick path for one record, against the steps that they stand for."""

from enum import Enum
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from apg_rs import AutoKernelClassifier, AutoKernelRegressor, TableEncoder
from apg_rs._auto.ensemble import from_logarithms, on_scale
from apg_rs._core import Job
from apg_rs._local_ridge.model import LocalRidgeModel
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from support import curved

X, VALUES = curved(300, 3)
TARGETS = {"skewed": np.exp(VALUES), "two": VALUES > 0, "three": np.digitize(VALUES, [-0.5, 0.5])}


def by_formula(model, rows):
    """A local ridge of one granule."""

    def embedded(rows):
        rows = rows.astype(float)
        for column, (knots, heights) in (model.warp.curves if model.warp else {}).items():
            rows[:, column] = np.interp(rows[:, column], knots, heights)
        return model.linear_map.apply(rows)

    leaves, power = model.leaves, 2 if type(model.kernel).__name__ == "Rbf" else 1
    values = np.exp(-(cdist(embedded(rows), embedded(model.vectors[leaves.support])) ** power))
    return values @ leaves.coefficients.reshape(model.outputs, -1).T + leaves.intercepts


@pytest.mark.parametrize("name", TARGETS)
def test_a_blend_is_the_sum_of_its_members_for_one_row_as_for_many(name):
    make = AutoKernelRegressor if name == "skewed" else AutoKernelClassifier
    model = make(random_state=0).fit(X[:250], TARGETS[name][:250])
    blend, job = model._experts[0].ensemble, Job(2)
    blend.extrapolation, rows = None, model._encode(X[250:])
    total = origin = on_scale(blend.means[None], blend.means, blend.is_geometric)
    for member in blend.folds[0].members:
        is_ridge = isinstance(member.model, LocalRidgeModel)
        outputs = by_formula(member.model, rows) if is_ridge else member.model.evaluate(rows, job)
        scaled = on_scale(member.linked(outputs), blend.means, blend.is_geometric)
        total = total + member.weight * (scaled - origin)
    expected = from_logarithms(total, len(blend.means)) if blend.is_geometric else total
    assert_allclose(found := blend.estimate(rows, job), expected, atol=2e-3)
    assert_array_equal(np.vstack([blend.estimate(row[None], job) for row in rows]), found)


def test_rows_along_paths_get_the_same_answers_whatever_comes_before_them():
    rng = np.random.default_rng(0)
    wide = np.hstack([rng.normal(size=(300, 30)), rng.integers(4, size=(300, 9)), X])
    model = AutoKernelRegressor(random_state=0).fit(wide, VALUES + (wide[:, 31] == 2))
    blend, job, rows = model._experts[0].ensemble, Job(2), model._encode(wide[:8])
    turned = np.tri(rows.shape[1], dtype=bool)[:, rng.permutation(rows.shape[1])]
    paths = np.vstack([np.where(turned, new, old) for old, new in pairwise(rows)])
    found, order = blend.estimate(paths, job, along_paths=True), rng.permutation(len(paths))
    assert_allclose(found, blend.estimate(paths, job), atol=1e-3)
    assert_array_equal(blend.estimate(paths[order], job, along_paths=True), found[order])


@pytest.mark.filterwarnings("ignore:.*[Cc]olumn")
def test_a_record_is_encoded_as_a_row_of_a_table_is():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "gaps": rng.choice([1.0, 2.0, 3.0, np.nan, -999.0, 77.0], 200),
            "rooms": rng.choice([*map(str, range(30)), "3+"], 200),
            "price": [f"${value}" for value in rng.integers(99, size=200)],
            "town": rng.choice(["Ely", "Rye", "NA", ""], 200),
            "day": pd.date_range("2020", periods=200).strftime("%F"),
        }
    )
    encoder = TableEncoder(missing=["77"]).fit(table)
    odd = {"gaps": 77, "rooms": 4, "price": 12.5, "town": " ely", "day": None}
    for record in [*table[:40].to_dict("records"), odd, odd | {"gaps": "2", "town": "Hove"}]:
        assert_array_equal(encoder.transform(record), encoder.transform([record]))


def test_an_enum_of_text_counts_as_its_value():
    size = Enum("Size", {"small": "S", "large": "L"}, type=str)
    encoder, record = TableEncoder().fit({"size": ["S", "L"] * 3}), {"size": size.large}
    for table in (record, [record], {"size": [size.large]}):
        assert_array_equal(encoder.transform(table), encoder.transform({"size": "L"}))
