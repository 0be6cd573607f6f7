"""Reads Arrow's arrays and tables from their buffers.

Most of their methods would import `pyarrow.compute` or pandas.
"""

from __future__ import annotations

import sys
from itertools import accumulate, pairwise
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
    Table,
    text_block,
)
from samebits.frameworks.python.readers import ndarrays

_CODES = {"halffloat": "f2", "float": "f4", "double": "f8"}
_OFFSETS = {"string": "i4", "binary": "i4", "large_string": "i8", "large_binary": "i8"}
_LISTS = ("ListType", "LargeListType", "FixedSizeListType")


def table(value: Any) -> Form:
    """Read a table or a batch."""
    names = value.schema.names
    columns = [column(name, value.column(i)) for i, name in enumerate(names[:MOST_COLUMNS])]
    shape = (value.num_rows, len(names))
    return Table(type(value).__name__, shape, columns, is_whole=len(names) <= MOST_COLUMNS)


def array(value: Any) -> Form:
    """Read an array, in chunks or not."""
    return Table("Array", (len(value),), [column(None, value)])


def scalar(value: Any) -> Form:
    """Read a scalar."""
    return array(sys.modules["pyarrow"].repeat(value, 1))


def column(name: object, values: Any) -> Column:
    """Present an array as a column."""
    is_text = str(values.type) in _OFFSETS
    block = text_block(values.slice(0, 8).to_pylist()) if is_text else LONG_BLOCK
    return Column(
        name,
        str(values.type),
        lambda rows: _cells(_joined(values, rows)),
        SHORT_BLOCK * 4 if values.type.num_fields else block,
        lambda rows: _quick(_joined(values, rows)),
    )


def _joined(values: Any, rows: slice) -> Any:
    part = values.slice(rows.start, rows.stop - rows.start)
    if hasattr(part, "chunks"):
        chunks = part.chunks
        part = chunks[0] if len(chunks) == 1 else sys.modules["pyarrow"].concat_arrays(chunks)
    return part


def _code(kind: Any) -> str | None:
    """Return NumPy's dtype for a type whose elements are one run of bytes each."""
    name = str(kind)
    if name.startswith(("int", "date", "time", "duration")):
        return f"i{kind.bit_width // 8}"
    if name.startswith("uint"):
        return f"u{kind.bit_width // 8}"
    if name.startswith(("decimal", "fixed_size_binary")):
        return f"V{kind.bit_width // 8}"
    return _CODES.get(name)


def _numbers(part: Any, code: str, extra: int = 0) -> Any:
    np = sys.modules["numpy"]
    start = part.offset * np.dtype(code).itemsize
    return np.frombuffer(part.buffers()[1], code, len(part) + extra, start)


def _bits(part: Any, buffer: int) -> Any:
    np = sys.modules["numpy"]
    first, skipped = divmod(part.offset, 8)
    octets = np.frombuffer(part.buffers()[buffer], "u1")[first : first + len(part) // 8 + 2]
    return np.unpackbits(octets, bitorder="little")[skipped : skipped + len(part)].view(bool)


def _nulls(part: Any) -> Any:
    return ~_bits(part, 0) if part.null_count else None


def _cells(part: Any) -> Cells:
    part = getattr(part, "storage", part)
    if "numpy" in sys.modules and len(part):
        if code := _code(part.type):
            return ndarrays.packed(_numbers(part, code), _nulls(part))
        if str(part.type) == "bool":
            return ndarrays.packed(_bits(part, 1), _nulls(part))
    return _listed(part)


def _listed(part: Any) -> list[Any]:
    part = getattr(part, "storage", part)
    kind = type(part.type).__name__
    values: list[Any]
    if "numpy" not in sys.modules or not len(part):
        return list(part.to_pylist())
    if code := _code(part.type):
        values = _numbers(part, code).tolist()
    elif kind == "DictionaryType":
        codes, words = _listed(part.indices), part.dictionary
        used = {i: _listed(words.slice(i, 1))[0] for i in set(codes) if i is not None}
        return list(map(used.get, codes))
    elif kind in _LISTS:
        inner, ends = _listed(part.flatten()), accumulate(_lengths(part).tolist(), initial=0)
        values = [inner[start:stop] for start, stop in pairwise(ends)]
    elif kind == "StructType" and part.type.num_fields:
        values = list(zip(*map(_listed, part.flatten()), strict=True))
    else:
        return list(part.to_pylist())
    for row in _nulls(part).nonzero()[0].tolist() if part.null_count else ():
        values[row] = None
    return values


def _lengths(part: Any) -> Any:
    """Return the length of each list, which is 0 for a null."""
    np, kind = sys.modules["numpy"], type(part.type).__name__
    if kind == "FixedSizeListType":
        lengths = np.full(len(part), part.type.list_size)
    else:
        lengths = np.diff(_numbers(part, "i8" if kind == "LargeListType" else "i4", extra=1))
    return np.where(_nulls(part), 0, lengths) if part.null_count else lengths


def _quick(part: Any) -> object:
    """Return a value that says all about an array, with no object for each row if possible."""
    part = getattr(part, "storage", part)
    kind, name = type(part.type).__name__, str(part.type)
    if "numpy" not in sys.modules or not len(part):
        return _listed(part)
    if kind in _LISTS:
        return ndarrays.packed(_lengths(part), _nulls(part)), _quick(part.flatten())
    if kind == "StructType":
        return _nulls(part), [_quick(field) for field in part.flatten()]
    if name not in _OFFSETS or _holds_temporary_paths(part):
        return _cells(part)
    np, nulls = sys.modules["numpy"], _nulls(part)
    offsets = _numbers(part, _OFFSETS[name], extra=1)
    lengths = np.diff(offsets)
    text = np.frombuffer(part.buffers()[2] or b"", "u1")[offsets[0] : offsets[-1]]
    if nulls is not None and lengths[nulls].any():
        text = text[np.repeat(~nulls, lengths)]
    return ndarrays.packed(lengths, nulls), Packed("u1", text.shape, text.data)


def _holds_temporary_paths(part: Any) -> bool:
    first = part[0].as_py()
    return type(first) is str and without_temporary_names(first) != first
