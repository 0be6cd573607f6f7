"""Which arrays are found inside a value, and what their digests ignore."""

import logging
import types

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sample_values import Point, Record

from samebits.frameworks.python.values import arrays_in


def by_path(value, **options):
    return {"/".join(held.path): held for held in arrays_in(value, **options)}


def test_arrays_and_floats_are_found_through_the_users_values_only():
    module, logger = types.ModuleType("module"), logging.Logger("logger")
    module.weights = logger.weights = np.ones(2)
    value = {
        "record": Record("a", [np.ones(2), Point(np.float32(1), [0.5, np.float64(2)])]),
        np.int64(3): pd.DataFrame({"a": [1], "b": ["x"]}, index=[7]),
        "others": [sp.csr_array(np.eye(2)), nx.path_graph(2), pd.Series([1])],
        "none": [module, logger, by_path, Record, np.random.default_rng(), 1, "a", np.int8(1)],
    }
    value["cycle"] = value
    found = by_path(value)
    floats = ["record/value/#1/x", "record/value/#1/y"]
    arrays = ["3/a", "3/b", "3/index", "others/#0", "others/#1", "others/#2"]
    assert list(found) == ["record/value/#0", *floats, *arrays]
    assert [path for path, held in found.items() if held.is_float] == floats


MAKERS = {
    "array": lambda rows: rows,
    "large array": lambda rows: np.repeat(rows, 2000, axis=0),
    "masked": lambda rows: np.ma.masked_greater(rows, 0.9),
    "strings": lambda rows: rows.astype(str),
    "objects": lambda rows: rows.astype(object),
    "floats": lambda rows: rows[:, 0].tolist(),
    "sparse": sp.csr_array,
    "graph": lambda rows: nx.Graph(rows[:, :2].tolist()),
    "pandas": lambda rows: pd.DataFrame({"x": rows[:, 0].astype(str)}),
    "categorical": lambda rows: pd.Categorical(rows[:, 0].astype(str), rows[:, 0].astype(str)),
    "polars": lambda rows: pl.DataFrame({"x": rows[:, 0]}),
    "polars lists": lambda rows: pl.Series(rows.tolist()),
    "Arrow": lambda rows: pa.table({"x": rows[:, 0].astype(str)}),
}


@pytest.mark.parametrize("name", MAKERS)
def test_orderless_ignores_the_order_of_rows_and_nothing_else(name):
    rng = np.random.default_rng(0)
    rows = rng.random((50, 3))
    changed, swapped = rows.copy(), rows.copy()
    changed[np.argmin(rows[:, 0]), 0] *= 1 + 2**-52
    swapped[7] = rows[7, ::-1]
    [one], [shuffled], *others = (
        arrays_in(MAKERS[name](x)) for x in (rows, rng.permutation(rows), changed, swapped)
    )
    assert one.digest != shuffled.digest and one.orderless == shuffled.orderless
    assert all(other.orderless != one.orderless for [other] in others)


def test_a_column_does_not_depend_on_the_others():
    one, other = (by_path(pd.DataFrame({"a": [1, 2], **rest})) for rest in ({}, {"b": ["x", "y"]}))
    assert one["a"] == other["a"]


def test_each_array_passes_through_blank():
    one, other = (by_path([Record("a", np.full(2, n))], blank=np.zeros_like) for n in (1, 2))
    assert one == other != {}


def test_a_long_list_of_strings_hides_nothing_after_it():
    assert list(by_path({"words": ["a"] * 10**6, "loss": 0.5})) == ["loss"]


def test_a_long_dict_of_floats_is_one_value():
    scores = {f"node {n}": n / 7 for n in range(3000)}
    others = dict(reversed(scores.items())), {**scores, "node 1": 1.0}
    [one], [reordered], [changed] = map(arrays_in, (scores, *others))
    assert one.is_float and one.digest != reordered.digest
    assert reordered.orderless == one.orderless != changed.orderless
