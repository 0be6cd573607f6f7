"""Values of many types, each made from a number: another number gives a value one element away."""

import array
import dataclasses
import datetime
import enum
import functools
import random
import types
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from uuid import UUID

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse as sp

Point = namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED GREEN BLUE")


@dataclasses.dataclass(frozen=True)
class Record:
    name: str
    value: object


class Slotted:
    __slots__ = ("__hidden", "unset")

    def __init__(self, value):
        self.__hidden = value


class Tagged(list):
    def __init__(self, tag):
        self.tag = tag


def cycle(n):
    items = [n]
    items.append({"self": items})
    return items


def reordered(n):
    entries = OrderedDict(a=0, b=0, c=0)
    entries.move_to_end("abc"[n])
    return entries


def ulps(n):
    return float((np.ones(1).view("i8") + n).view("f8")[0])


def frame(values, dtype=None):
    return pd.DataFrame({"id": range(len(values)), "x": pd.Series(values, dtype=dtype)})


def matrix(n):
    return np.array([[0, ulps(n), 0], [2, 0, 3]])


def columns(n):
    return {
        "float": [0.0, None, ulps(n)],
        "zero": [1.0, 2.0, [0.0, 0.0, -0.0][n]],
        "null": [1, 2, [0, 0, None][n]],
        "bool": [True, None, n == 1],
        "text": ["a", None, "a long text, kept out of line " + "xyz"[n]],
        "split": ["a" * n, "a" * (3 - n), ""],
        "bytes": [b"a", None, bytes([n])],
        "list": [[1.0], None, [2.0, ulps(n)]],
        "lengths": [[1] * n, [1] * (3 - n), None],
        "struct": [{"a": 1, "b": ["x"]}, None, {"a": 1, "b": [str(n)]}],
        "time": [datetime.datetime(2020, 1, 1), None, datetime.datetime(2020, 1, 1, 0, 0, 0, n)],
        "date": [None, None, datetime.date(2020, 1, 1 + n)],
        "decimal": [Decimal("1.5"), None, Decimal(n)],
    }


VALUES = {
    "int": lambda n: 10**30 + n,
    "float": ulps,
    "complex": lambda n: complex(1, ulps(n)),
    "str": lambda n: f"\udc80{n}",
    "bytes": lambda n: bytes([n]),
    "bytearray": lambda n: bytearray([n]),
    "array.array": lambda n: array.array("d", [ulps(n)]),
    "path": lambda n: Path("data", str(n)),
    "range": range,
    "datetime": lambda n: datetime.datetime(2020, 1, n + 1, tzinfo=datetime.timezone.utc),
    "timedelta": datetime.timedelta,
    "decimal": Decimal,
    "fraction": Fraction,
    "uuid": lambda n: UUID(int=n),
    "enum": lambda n: list(Colour)[n],
    "function": lambda n: [len, cycle, np.sum][n],
    "partial": lambda n: functools.partial(max, n),
    "exception": ValueError,
    "list": lambda n: [1, "a", None, ulps(n)],
    "number's type": lambda n: [[True, 1, 1.0][n]],
    "rows": lambda n: [("a", 1), ("b", n)],
    "cycle": cycle,
    "set": lambda n: {"a", "b", "c", "d", str(n)},
    "set of objects": lambda n: {Slotted(1), Slotted("a"), Slotted(n), frozenset("abc")},
    "dict": lambda n: {"a": {"b": [n]}},
    "order of keys": lambda n: dict.fromkeys(["abc", "acb", "bac"][n]),
    "keys": lambda n: {n: 0}.keys(),
    "OrderedDict": reordered,
    "defaultdict": lambda n: defaultdict(list, a=[n]),
    "Counter": lambda n: Counter("ab" + "b" * n),
    "deque": lambda n: deque([0, n]),
    "namedtuple": lambda n: Point(0, n),
    "namespace": lambda n: types.SimpleNamespace(fit_time=n),
    "dataclass": lambda n: Record("a", {"start_time": float(n)}),
    "slots": Slotted,
    "subclass": Tagged,
    "Random": random.Random,
    "Generator": np.random.default_rng,
    "RandomState": np.random.RandomState,
    "SeedSequence": np.random.SeedSequence,
    "array": matrix,
    "dtype": lambda n: np.zeros(2, ["f8", "i8", "u8"][n]),
    "shape": lambda n: np.zeros([(6,), (2, 3), (3, 2)][n]),
    "empty": lambda n: np.zeros((0, n)),
    "scalar": np.float32,
    "long double": lambda n: np.ones(2, np.longdouble) + n * np.finfo(np.longdouble).eps,
    "objects": lambda n: np.array([["a", None], [{"b": n}, 1]], object),
    "one object": lambda n: np.array({"b": n}),
    "strings": lambda n: np.array(["a", str(n)]),
    "datetimes": lambda n: np.array([n, "NaT"], "M8[ns]"),
    "structured": lambda n: np.array([(1, (n, "a"))], [("a", "u1"), ("b", "f8,O")]),
    "masked": lambda n: np.ma.array([0.0, 0.0, 0.0], mask=np.arange(3) == n),
    "DataFrame": lambda n: frame([0.0, ulps(n)]),
    "column's name": lambda n: pd.DataFrame({f"c{n}": [1]}),
    "index": lambda n: pd.Series([1, 2], index=[5, n]),
    "RangeIndex": lambda n: pd.Series([1, 2], index=range(n, n + 2)),
    "MultiIndex": lambda n: frame(["a", None, str(n)]).set_index(["x", "id"]),
    "MultiIndex of columns": lambda n: pd.DataFrame({("a", n): [1]}),
    "categories": lambda n: pd.Categorical(["a"], list(["abc", "acb", "ab"][n])),
    "categorical": lambda n: frame(["a", "b", "c", None, "abc"[n]], "category"),
    "nullable": lambda n: frame([None, n], "Int64"),
    "object column": lambda n: frame(["a", [n]], object),
    "Python strings": lambda n: frame([None, str(n)], "string[python]"),
    "Arrow column": lambda n: frame([None, ulps(n)], "double[pyarrow]"),
    "zoned": lambda n: frame(pd.to_datetime([0, n], utc=True)),
    "periods": lambda n: pd.period_range(f"200{n}", periods=2, freq="M"),
    "intervals": lambda n: pd.cut(pd.Series([0.5, n + 0.5]), [0, 1, 2, 3]),
    "sparse column": lambda n: frame([0, n], "Sparse[int]"),
    "Timestamp": pd.Timestamp,
    "groupby": lambda n: frame([0, n]).groupby("id")["x"],
    "rolling": lambda n: frame([0, 1]).rolling(n + 1),
    "resampler": lambda n: pd.Series([n], pd.to_datetime([0])).resample("1D"),
    "polars categorical": lambda n: pl.Series(["b", None, "abc"[n]], dtype=pl.Categorical),
    "polars array": lambda n: pl.Series(matrix(n)),
    "polars nanoseconds": lambda n: pl.Series([[n]]).cast(pl.List(pl.Datetime("ns"))),
    "polars Int128": lambda n: pl.Series([n], dtype=pl.Int128),
    "Arrow dictionary": lambda n: pa.array(["b", None, "abc"[n]]).dictionary_encode(),
    "Arrow batch": lambda n: pa.record_batch(columns(n)),
    "Arrow scalar": pa.scalar,
    "Arrow map": lambda n: pa.array([[("a", n)]], pa.map_(pa.string(), pa.int8())),
    "Arrow vectors": lambda n: pa.array([None, [1, n]], pa.list_(pa.int8(), 2)),
    "edges' order": lambda n: nx.Graph([(0, 1 + (n + turn) % 3) for turn in range(3)]),
    "edge's time": lambda n: nx.MultiDiGraph([("a", "b", {"timestamp": float(n)})]),
}
for _name in columns(0):
    VALUES[f"polars {_name}"] = lambda n, name=_name: pl.DataFrame({name: columns(n)[name]})
    VALUES[f"Arrow {_name}"] = lambda n, name=_name: pa.table({name: columns(n)[name]})
for _name in ("csr_matrix", "csc_array", "coo_array", "lil_matrix", "dok_array", "dia_array"):
    VALUES[_name] = lambda n, name=_name: getattr(sp, name)(matrix(n))
