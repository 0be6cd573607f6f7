"""Reads polars's eager tables, with neither NumPy nor Arrow."""

from __future__ import annotations

import sys
from typing import Any

from samebits.frameworks.python.bookkeeping import without_temporary_names
from samebits.frameworks.python.forms import (
    LONG_BLOCK,
    MOST_COLUMNS,
    SHORT_BLOCK,
    Cells,
    Column,
    Form,
    Packed,
    Priced,
    Table,
    text_block,
)
from samebits.frameworks.python.readers import arrow_stream

_CODES = {
    f"{name}{bits}": f"{letter}{bits // 8}"
    for name, letter in (("Int", "i"), ("UInt", "u"), ("Float", "f"))
    for bits in (8, 16, 32, 64)
}
_TEMPORAL = ("Date", "Time", "Duration")


def frame(value: Any) -> Form:
    """Read a DataFrame."""
    found = sys.modules["polars"].DataFrame.get_columns(value)
    columns = [_column(one.name, one) for one in found[:MOST_COLUMNS]]
    shape = (len(found[0]) if found else 0, len(found))
    return Table("DataFrame", shape, columns, is_whole=len(found) <= MOST_COLUMNS)


def series(value: Any) -> Form:
    """Read a Series."""
    plain = sys.modules["polars"].Series._from_pyseries(value._s)
    return Table("Series", (len(plain),), [_column(None, plain)], plain.name)


def _column(name: object, values: Any) -> Column:
    dtype = str(values.dtype)

    def part(rows: slice) -> Any:
        return values.slice(rows.start, rows.stop - rows.start)

    if dtype in _CODES or dtype.startswith(_TEMPORAL) or dtype == "Boolean":
        return Column(name, dtype, lambda rows: _packed(part(rows)), LONG_BLOCK)
    if dtype in ("String", "Binary") or dtype.startswith(("Categorical", "Enum")):
        return Column(
            name,
            dtype,
            lambda rows: part(rows).to_list(),
            text_block(values.slice(0, 8).to_list()),
            lambda rows: _texts(part(rows)),
        )
    return Column(name, dtype, lambda rows: _listed(part(rows), dtype), SHORT_BLOCK)


def _packed(part: Any) -> Packed:
    polars = sys.modules["polars"]
    nulls = b""
    if str(part.dtype) == "Boolean":
        part = part.cast(polars.UInt8)
    elif str(part.dtype) not in _CODES:
        part = part.to_physical()
    if part.null_count():
        nulls = bytes(_packed(part.is_null()).data)
        part = part.fill_null(strategy="zero")
    code = _CODES[str(part.dtype)]
    return Packed(code, (len(part),), arrow_stream.numbers(part, int(code[1:])), nulls)


def _texts(part: Any) -> object:
    if str(part.dtype) not in ("String", "Binary"):  # codes depend on what else the process read
        part = part.cast(sys.modules["polars"].String)
    if type(first := part[0]) is str and without_temporary_names(first) != first:
        return part.to_list()
    sizes = part.bin.size() if str(part.dtype) == "Binary" else part.str.len_bytes()
    return Priced(_packed(part.hash(0)), 12 * len(part) + int(sizes.sum()) // 4)


def _listed(part: Any, dtype: str) -> Cells:
    # Python's own times have no nanoseconds.
    has_times = any(kind in dtype for kind in _TEMPORAL) and "Categorical" not in dtype
    rows: list[Any] = (part.to_physical() if has_times else part).to_list()
    return rows
