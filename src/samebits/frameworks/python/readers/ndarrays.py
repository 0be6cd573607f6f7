"""Reads NumPy's arrays, scalars and generators."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from math import prod
from typing import Any

from samebits.frameworks.python.forms import (
    LONG_BLOCK,
    Cells,
    Column,
    Fields,
    Form,
    Items,
    Opaque,
    Packed,
    Table,
)
from samebits.frameworks.python.readers.classes import module_of, name_of, of_class, state_of

_BYTES_AT_ONCE = 1 << 20
_LARGEST_ROW = 1 << 26
_OBJECTS_AT_ONCE = 1 << 12
_X87_BYTES = 10  # the rest of an x86 long double is padding


def array(value: Any, mask: Any = None) -> Form:
    """Read an array of any dtype. `mask` is true where an element does not count."""
    np = sys.modules["numpy"]
    if type(value) is not np.ndarray:
        value = np.ndarray.view(value, np.ndarray)
    dtype, shape = value.dtype, value.shape
    if value.nbytes <= _BYTES_AT_ONCE and not dtype.hasobject and dtype.names is None:
        return packed(value, mask)
    if not shape:
        inner = array(value.reshape(1), None if mask is None else mask.reshape(1))
        return Fields("scalar", {"": inner})
    if value.nbytes > _LARGEST_ROW * shape[0] and len(shape) > 1:
        return Items(
            "ndarray",
            shape[0],
            lambda rows: [
                array(value[i], None if mask is None else mask[i]) for i in range(shape[0])[rows]
            ],
        )
    return Table("ndarray", shape, list(_columns(None, value, mask)))


def _columns(name: str | None, values: Any, mask: Any) -> Iterator[Column]:
    if values.dtype.names is None:
        yield column(name, values, mask)
    for field in values.dtype.names or ():
        inner = field if name is None else f"{name}.{field}"
        yield from _columns(inner, values[field], None if mask is None else mask[field])


def column(name: object, values: Any, mask: Any = None, dtype: str = "") -> Column:
    """Present an array without fields as a column."""
    width = max(prod(values.shape[1:]), 1)
    if values.dtype.hasobject:
        block = _OBJECTS_AT_ONCE // width
    else:
        block = min(LONG_BLOCK * 16, _BYTES_AT_ONCE // max(width * values.itemsize, 1))
    return Column(
        name,
        dtype or (str(values.dtype) if values.dtype.hasobject else values.dtype.str),
        lambda rows: cells(values[rows], None if mask is None else mask[rows]),
        max(block, 1),
    )


def cells(values: Any, mask: Any = None) -> Cells:
    """Return the rows of an array without fields."""
    if not values.dtype.hasobject:
        return packed(values, mask)
    if mask is not None:
        values = values.astype(object)
        values[mask] = None
    rows: list[Any] = values.tolist()
    return rows


def packed(values: Any, mask: Any = None) -> Packed:
    """Return the bytes of an array without fields or objects; a large one is not copied."""
    dtype, nulls = values.dtype, b""
    if mask is not None and mask.any():
        values, nulls = values.copy(), mask.tobytes()
        values[mask] = sys.modules["numpy"].zeros((), dtype)
    if dtype.char in "gG" and sys.modules["numpy"].finfo(dtype).nmant == 63:
        octets = values.flatten().view("u1").reshape(-1, values.real.itemsize)
        octets[:, _X87_BYTES:] = 0
        return Packed(dtype.str, values.shape, octets.tobytes(), nulls)
    is_small = values.nbytes < 1 << 14
    data = values.tobytes() if is_small else values.ravel().view("u1").data
    return Packed(dtype.str, values.shape, data, nulls)


def masked(value: Any) -> Form:
    """Read a masked array."""
    mask = state_of(value).get("_mask")
    return array(value, mask if type(mask) is sys.modules["numpy"].ndarray else None)


def scalar(value: Any) -> Form:
    """Read one of NumPy's scalars."""
    return array(sys.modules["numpy"].asarray(value))


def bits(value: Any) -> Form:
    """Read a bit generator or a `SeedSequence`."""
    base = _numpys_class(value)
    return Fields(name_of(base), base.state.__get__(value), is_machinery=True)


def generator(value: Any) -> Form:
    """Read a `Generator`."""
    inner = sys.modules["numpy.random._generator"].Generator.bit_generator.__get__(value)
    return Fields("Generator", {"": inner}, is_machinery=True)


def legacy_generator(value: Any) -> Form:
    """Read a `RandomState`."""
    inner = value._bit_generator
    if _numpys_class(inner) is not type(inner):  # `get_state` would run the subclass's code
        return Fields("RandomState", {"": inner}, is_machinery=True)
    state = _numpys_class(value).get_state(value, legacy=False)
    return Fields("RandomState", state, is_machinery=True)


def _numpys_class(value: object) -> Any:
    return next(x for x in of_class(type(value), "__mro__") if module_of(x).startswith("numpy"))


def pointed_at(pointer: Any) -> Form:
    """Read the array from which `ctypes.data_as` made a pointer. Any other is only an address."""
    source = vars(pointer).get("_arr")
    return Opaque("pointer") if source is None else array(source)
