"""Copies numbers out through Arrow's C stream interface, which needs no Arrow library."""

from __future__ import annotations

import ctypes
from ctypes import PYFUNCTYPE, c_char_p, c_int, c_int64, c_void_p
from typing import Any


class _Array(ctypes.Structure):
    _fields_ = (
        *((name, c_int64) for name in ("length", "nulls", "offset", "n_buffers", "n_children")),
        ("buffers", ctypes.POINTER(c_void_p)),
        ("children", c_void_p),
        ("dictionary", c_void_p),
        ("release", PYFUNCTYPE(None, c_void_p)),
        ("private_data", c_void_p),
    )


class _Stream(ctypes.Structure):  # only its beginning
    _fields_ = (("get_schema", c_void_p), ("get_next", PYFUNCTYPE(c_int, c_void_p, c_void_p)))


_pointer_in = PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def numbers(source: Any, width: int) -> bytes:
    """Return the bytes of an array without nulls whose elements are `width` bytes each."""
    capsule = source.__arrow_c_stream__()  # releases the stream when it is freed
    address = _pointer_in(capsule, b"arrow_array_stream")
    chunks: list[bytes] = []
    while True:
        chunk = _Array()
        if _Stream.from_address(address).get_next(address, ctypes.addressof(chunk)):
            raise ValueError("the stream failed")
        if not chunk.release:
            return b"".join(chunks)
        try:
            if chunk.length:
                start = chunk.buffers[1] + chunk.offset * width
                chunks.append(ctypes.string_at(start, chunk.length * width))
        finally:
            chunk.release(ctypes.addressof(chunk))
