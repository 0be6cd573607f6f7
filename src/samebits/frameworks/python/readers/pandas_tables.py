"""Reads pandas's tables from the arrays behind them, so that no cache is filled or view made."""

from __future__ import annotations

import sys
from typing import Any

from samebits.frameworks.python.forms import (
    LONG_BLOCK,
    MOST_COLUMNS,
    Cells,
    Column,
    Fields,
    Form,
    Table,
)
from samebits.frameworks.python.readers import arrow_tables, ndarrays
from samebits.frameworks.python.readers.classes import name_of, state_of

_GROUPING = ("obj", "keys", "level", "as_index", "sort", "group_keys", "observed", "dropna")


def frame(value: Any) -> Form:
    """Read a DataFrame."""
    manager = state_of(value)["_mgr"]
    labels, rows = manager.axes
    names = labels[:MOST_COLUMNS].tolist()
    columns = {}
    for block in manager.blocks:
        values = block.values
        for row, place in enumerate(block.mgr_locs.as_array[:MOST_COLUMNS].tolist()):
            if place < len(names):
                columns[place] = _column(names[place], values[row] if values.ndim > 1 else values)
    ordered = [columns[place] for place in sorted(columns)]
    shape, about = (len(rows), len(labels)), (list(rows.names), list(labels.names))
    return Table("DataFrame", shape, ordered + _index(rows), about, len(columns) == len(labels))


def series(value: Any) -> Form:
    """Read a Series."""
    state = state_of(value)
    rows, values = state["_mgr"].axes[0], state["_mgr"].blocks[0].values
    about = (list(rows.names), state.get("_name"))
    return Table("Series", (len(rows),), [_column(None, values), *_index(rows)], about)


def index(value: Any) -> Form:
    """Read an Index."""
    return Table("Index", (len(value),), _levels(value), list(value.names))


def array(value: Any) -> Form:
    """Read an extension array, such as a Categorical."""
    return Table(name_of(type(value)), (len(value),), [_column(None, value)])


def grouped(value: Any) -> Form:
    """Read a groupby by its table and its options. Its groups are worked out lazily."""
    state = state_of(value)
    fields = {name: state.get(name) for name in (*_GROUPING, "_selection")}
    return Fields(name_of(type(value)), fields, is_machinery=True)


def window(value: Any) -> Form:
    """Read a rolling window or a resampler by its table and its options."""
    state = state_of(value)
    names = ("obj", "_selection", "binner", *type(value)._attributes)
    fields = {name: state.get(name) for name in names if name != "_grouper"}
    return Fields(name_of(type(value)), fields, is_machinery=True)


def _index(rows: Any) -> list[Column]:
    if _is_trivial(rows):
        return []
    return [
        level._replace(name="index" if level.name is None else f"index {level.name}", is_index=True)
        for level in _levels(rows)
    ]


def _is_trivial(rows: Any) -> bool:
    size = len(rows)
    if name_of(type(rows)) == "RangeIndex":
        return bool(rows._range == range(size))
    if name_of(type(rows)) != "Index" or str(rows.dtype) != "int64":
        return False
    np, values = sys.modules["numpy"], rows._data
    blocks = (values[start : start + LONG_BLOCK] for start in range(0, size, LONG_BLOCK))
    return all(
        (block == np.arange(len(block)) + number * LONG_BLOCK).all()
        for number, block in enumerate(blocks)
    )


def _levels(rows: Any) -> list[Column]:
    kind = name_of(type(rows))
    if kind == "MultiIndex":
        pairs = enumerate(zip(rows._levels, rows._codes, strict=True))
        return [_decoded(number, level, codes) for number, (level, codes) in pairs]
    if kind != "RangeIndex":
        return [_column(None, rows._data)]

    def cells(part: slice) -> Cells:
        numbers = rows._range[part]
        return ndarrays.packed(np.arange(numbers.start, numbers.stop, numbers.step, "i8"))

    np = sys.modules["numpy"]
    return [Column(None, np.dtype("i8").str, cells, 2 * LONG_BLOCK)]


def _decoded(name: object, words: Any, codes: Any) -> Column:
    """Present the elements of the index `words` at `codes`, where -1 is a null."""

    def cells(rows: slice) -> Cells:
        np = sys.modules["numpy"]
        part = codes[rows]
        if not len(words):
            return [None] * len(part)
        used, places = np.unique(part, return_inverse=True)
        found = _levels(words.take(used))[0].cells(slice(0, len(used)))
        if type(found) is list:
            values = np.fromiter(found, object, len(found))
        else:
            values = np.frombuffer(found.data, found.dtype)  # type: ignore[union-attr]
        return ndarrays.cells(values[places], part < 0)

    return Column(name, str(words.dtype), cells, LONG_BLOCK // 4)


def _column(name: object, values: Any) -> Column:
    if issubclass(type(values), sys.modules["numpy"].ndarray):
        return ndarrays.column(name, values)
    dtype = str(values.dtype)
    if dtype == "category":
        words, codes = values.dtype.categories, values._ndarray
        return _decoded(name, words, codes)._replace(
            dtype=dtype,
            quick=lambda rows: ndarrays.packed(codes[rows]),
            about=(words, values.dtype.ordered),
        )
    if hasattr(values, "_pa_array"):
        return arrow_tables.column(name, values._pa_array)._replace(dtype=dtype)
    if hasattr(values, "_mask"):
        return ndarrays.column(name, values._data, values._mask, dtype)
    if hasattr(values, "_ndarray"):
        return ndarrays.column(name, values._ndarray, dtype=dtype)
    # Sparse columns, intervals and other libraries' arrays.
    np = sys.modules["numpy"]
    return Column(name, dtype, lambda rows: ndarrays.cells(np.asarray(values[rows])), 1 << 12)
