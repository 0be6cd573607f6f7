"""What a digest depends on, and what looking at a value leaves alone."""

import functools
import io
import json
import logging
import os
import pickle
import random
import sqlite3
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from unittest import mock

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sample_values
import scipy.sparse as sp
from sample_values import VALUES, Record, Slotted

from samebits.compare.contrast import describe
from samebits.frameworks.python.digester import BUDGET
from samebits.frameworks.python.values import arrays_in, look, snapshot

pytestmark = pytest.mark.filterwarnings("error")


def examine(value):
    return look(value), snapshot(value), list(arrays_in(value))


def printed_by(program, **variables):
    folder = str(Path(sample_values.__file__).parent)
    environment = {**os.environ, "PYTHONPATH": folder, **variables}
    program = f"from samebits.frameworks.python.values import *\n{program}"
    return subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)


@pytest.mark.parametrize("name", VALUES)
def test_one_element_decides_the_digest(name):
    one, again, other = (VALUES[name](n) for n in (1, 1, 2))
    seen = look(one)
    assert seen.is_whole and not seen.is_opaque
    assert seen == look(again)
    assert seen.digest != look(other).digest
    assert list(arrays_in(one)) == list(arrays_in(again))
    assert describe(snapshot(one), snapshot(again)) is None
    assert describe(snapshot(one), snapshot(other)) is not None


@pytest.mark.parametrize("name", [name for name in VALUES if name != "keys"])
def test_a_value_is_the_same_afterwards(name):
    value = VALUES[name](1)
    pickle.dumps(value)  # which itself fills some caches
    before, seen = pickle.dumps(value), look(value)
    examine(value)
    assert (pickle.dumps(value), look(value)) == (before, seen)


def test_another_process_gives_the_same_digests():
    program = (
        "import json, polars; from sample_values import VALUES\n"
        "polars.Series(['z', 'c', 'a'], dtype=polars.Categorical)\n"
        "print(json.dumps({name: look(make(1)) for name, make in VALUES.items()}))"
    )
    theirs = json.loads(printed_by(program, PYTHONHASHSEED="123"))
    assert theirs == {name: list(look(make(1))) for name, make in VALUES.items()}


@pytest.mark.parametrize(
    "making",
    [
        "import polars; x = polars.DataFrame({'a': [1.0, None], 'b': ['x', None], 'c': [[1], []]})",
        "import pyarrow as pa; b = pa.py_buffer(bytes(16))\n"
        "x = [pa.Array.from_buffers(t, 2, [None, b]) for t in (pa.timestamp('ns'), pa.float64())]",
    ],
)
def test_nothing_is_imported(making):
    program = (
        f"import sys; {making}\nbefore = set(sys.modules)\n"
        "print(look(x).is_opaque, bool(snapshot(x)), len(list(arrays_in(x))) > 1)\n"
        "print({x.split('.')[0] for x in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert printed_by(program) == "False True True\nset()\n"


@pytest.mark.parametrize("seed", range(6))
def test_an_arrays_layout_does_not_count_and_each_bit_does(seed, tmp_path):
    rng = np.random.default_rng(seed)
    shape = [(7,), (5, 3), (300_000,), (700, 500), (3, 4, 5), (2, 200_000)][seed]
    values = rng.normal(size=shape)
    mapped = np.memmap(tmp_path / "array", "f8", "w+", shape=shape)
    mapped[:] = values
    same = [np.asfortranarray(values), np.repeat(values, 2, axis=0)[::2], values[::-1].copy()[::-1]]
    assert {look(x) for x in [*same, mapped]} == {look(values)}
    for _ in range(10):
        changed = values.copy()
        changed.reshape(-1).view("u1")[rng.integers(values.nbytes)] ^= 1 << rng.integers(8)
        assert look(changed).digest != look(values).digest


@pytest.mark.parametrize("dtype", [np.dtype("u1,f8", align=True), np.longdouble, np.clongdouble])
def test_padding_does_not_count(dtype):
    def with_padding(filler):
        values = np.zeros(4, dtype)
        for octet in range(values.itemsize):
            trial = values.copy()
            trial.view("u1")[octet :: values.itemsize] = filler
            with np.errstate(all="ignore"):
                if (trial == values).all() and "-" not in str(trial):
                    values.view("u1")[octet :: values.itemsize] = filler
        return values

    assert look(with_padding(0)) == look(with_padding(255))


def test_what_lies_under_a_null_does_not_count():
    def hiding(x):
        mask, valid = np.array([False, True]), pa.py_buffer(b"\x01")
        values = np.array([1, x])
        text = [pa.py_buffer(np.array([0, 1, 1 + x], "i4")), pa.py_buffer(b"abcdef")]
        return [
            np.ma.array(values, mask=mask),
            pd.Series(pd.arrays.IntegerArray(values, mask)),
            arrow := pa.Array.from_buffers(pa.int64(), 2, [valid, pa.py_buffer(values)]),
            pa.Array.from_buffers(pa.string(), 2, [valid, *text]),
            pl.from_arrow(arrow),
        ]

    assert list(map(look, hiding(2))) == list(map(look, hiding(3)))


@pytest.mark.parametrize("seed", range(3))
def test_chunks_and_slices_do_not_count(seed):
    rng = random.Random(seed)
    whole = pa.concat_tables([pa.table(sample_values.columns(rng.randrange(3))) for _ in range(20)])
    whole = whole.combine_chunks()
    start, cut = sorted(rng.sample(range(1, 59), 2))
    fresh = pa.Table.from_pylist(whole.to_pylist()[start:], whole.schema)
    pieces = [whole.slice(start, cut - start), whole.slice(0, 0), whole.slice(cut)]
    tables = [fresh, whole.slice(start), pa.concat_tables(pieces)]
    frames = [pl.from_arrow(fresh), pl.from_arrow(whole)[start:]]
    frames.append(pl.concat(map(pl.from_arrow, pieces), rechunk=False))
    for same in (tables, frames):
        assert len({look(x) for x in same}) == len({tuple(arrays_in(x)) for x in same}) == 1
        assert not look(same[0]).is_opaque


def test_how_a_frame_was_built_does_not_count():
    values = np.arange(12.0).reshape(4, 3)
    grown = pd.DataFrame(index=[0, 1, 2, 3])
    for number, name in enumerate("abc"):
        grown[name] = values[:, number]
    assert look(grown) == look(pd.DataFrame(values, columns=list("abc"), copy=False))
    levels = pd.MultiIndex.from_tuples([("a", 1), ("b", 2), ("c", 3)])
    assert look(levels[1:]) == look(pd.MultiIndex.from_tuples([("b", 2), ("c", 3)]))


def test_shared_objects_count_as_equal_copies():
    row, text = [1.0, {"a": 2}], "ab" * 3
    copies = [[1.0, {"a": 2}], [1.0, {"a": 2}], "ababab", "".join(["aba", "bab"])]
    assert look([row, row, text, text]).digest == look(copies).digest


def test_caches_do_not_count():
    class Lazy:
        total = functools.cached_property(lambda self: 1)

    frame, graph, lazy = sample_values.frame([1, 2]), nx.path_graph(3), Lazy()
    matrix, groups, window = sp.csr_array(np.eye(2)), frame.groupby("x"), frame.rolling(2)
    value = [frame, graph, lazy, matrix, groups, window]
    before = look(value)
    assert all([frame.index.is_unique, graph.edges, graph.degree, lazy.total, groups.groups])
    assert matrix.has_sorted_indices and len(groups.sum()) == len(window.mean())
    assert look(value) == before


def test_a_sparse_matrix_is_not_tidied():
    matrix = sp.csr_matrix(([1.0, 2.0, 3.0], [2, 0, 0], [0, 3]), shape=(1, 3))
    examine(matrix)
    assert matrix.indices.tolist() == [2, 0, 0]


def test_lazy_values_are_opaque_and_stay_unused():
    calls = []
    query = pl.LazyFrame({"a": [1]}).map_batches(calls.append)
    numbers, generator, file = iter([1]), (x for x in [2]), io.StringIO("3")
    connection = sqlite3.connect(":memory:")
    for value in (query, numbers, generator, file, connection, threading.Thread()):
        assert examine({"in": value})[0].is_opaque
    connection.close()
    assert (calls, next(numbers), next(generator), file.read()) == ([], 1, 2, "3")


@pytest.mark.parametrize("base", [object, list, dict, set, str, float, tuple, np.ndarray])
def test_none_of_the_users_code_runs(base):
    calls = []

    def spy(self, *args):
        calls.append(self)
        raise RuntimeError

    names = "getattr getattribute len iter repr str hash eq getitem bool float array reduce_ex"
    methods = {f"__{name}__": spy for name in names.split()}
    meta = type("Meta", (type,), {"__getattr__": spy})
    cls = meta("Touchy", (base,), {**methods, "__class__": property(spy), "shape": property(spy)})
    value = cls(2) if base is np.ndarray else cls()
    value.field = np.ones(2)
    seen, _, held = examine([value, {"key": value}, cls])
    assert not seen.is_opaque and (base is float or ("#0", "field") in [x.path for x in held])
    assert len(calls) == 0


def test_odd_values_raise_nothing():
    deep = []
    for _ in range(5000):
        deep = [deep]
    unfinished = [cls.__new__(cls) for cls in (pd.DataFrame, pl.Series, nx.Graph, sp.csr_array)]
    for value in (*unfinished, mock.MagicMock()):
        assert examine(value)[0].is_opaque
    assert not examine(deep)[0].is_whole


def test_a_value_that_another_thread_changes_raises_nothing():
    value, done = {"items": {0}, "rows": [[0]]}, threading.Event()

    def change():
        while not done.is_set():
            value[len(value)] = [len(value)]
            value["items"].add(len(value))
            if len(value) > 300:
                for key in range(2, 301):
                    del value[key]

    thread = threading.Thread(target=change)
    thread.start()
    try:
        assert len({examine(value)[0].digest for _ in range(15)}) > 1
    finally:
        done.set()
        thread.join()


def test_a_frameworks_objects_are_not_touched():
    import torch

    class Rows(torch.utils.data.Dataset):
        def __init__(self, rows):
            self.rows = rows

    class Net(torch.nn.Module):
        def __init__(self, words):
            super().__init__()
            self.words, self.layer = words, torch.nn.Linear(1, 1)

    class Spy(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            calls.append(func)

    calls, tensor, nets = [], torch.ones(2), [Net("ab"), Net("ab"), Net("ba")]
    with Spy():
        seen, _, held = examine([tensor, nets[0]])
    assert (seen.is_opaque, held, calls) == (True, [], [])
    assert look(nets[0]) == look(nets[1]) != look(nets[2])
    assert look(Rows([1])) != look(Rows([2])) and not look(Rows([1])).is_opaque


def test_temporary_names_locks_and_loggers_do_not_count():
    def value(name, leaf="a.csv"):
        path = os.path.join(tempfile.gettempdir(), f"run-{name}", leaf)
        held = [threading.Lock(), logging.getLogger(name), f"/data/tmp{name * 8}/x"]
        tables = [cls({"path": [path]}) for cls in (pd.DataFrame, pl.DataFrame, pa.table)]
        return [path, Path(path), [path], {path: 1}, {path}, Record("a", held), tables]

    assert look(value("a")) == look(value("b"))
    for one, other in zip(value("a"), value("a", "b.csv"), strict=True):
        assert (look(one) == look(other)) == isinstance(one, Record)


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.broadcast_to(np.arange(1000.0), (10**7, 1000)),
        lambda: np.broadcast_to(np.float64(1), (2, 10**10)),
        lambda: [0.5] * 10**7,
        lambda: ["x" * 10**7] * 10**4,
        lambda: [Slotted(number) for number in range(30_000)],
        lambda: set(range(10**6)),
    ],
)
def test_a_huge_value_is_sampled_and_hides_no_small_one(make):
    huge = make()
    budget = BUDGET // 4
    one, other = (look({"huge": huge, "small": {"a": np.full(2, n)}}, budget) for n in (1, 2))
    assert not one.is_whole and one.cost < 1.5 * budget
    assert one.digest != other.digest


def test_a_sample_reaches_every_region():
    items = [0.5] * 10**6
    before = look(items, budget=10**7)
    for start in range(0, len(items), 50_000):
        changed = [*items[:start], *[1.5] * 50_000, *items[start + 50_000 :]]
        assert look(changed, budget=10**7).digest != before.digest
    assert not before.is_whole
