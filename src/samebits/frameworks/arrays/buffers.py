"""Sees NumPy read an array through the buffer protocol, which runs no Python code."""

from __future__ import annotations

import _thread
import ctypes
from collections.abc import Callable
from typing import Any

from samebits.errors import SamebitsError
from samebits.probe.patches import Patches

_BF_GETBUFFER = 1  # the slot's number in the stable API
_TP_AS_BUFFER = 20  # its table's position in a type, in pointers
_Getter = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)
_get_slot = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)(
    ("PyType_GetSlot", ctypes.pythonapi)
)
_in_use: list[object] = []  # C code may call a getter after it has been taken out


def watch(cls: type, on_read: Callable[[Any], object], patches: Patches) -> None:
    """Call `on_read` with each instance of `cls` whose buffer is taken, until `patches` closes."""
    if (address := _get_slot(cls, _BF_GETBUFFER)) is None:
        return
    table = (ctypes.c_void_p * (_TP_AS_BUFFER + 1)).from_address(id(cls))[_TP_AS_BUFFER]
    slot = ctypes.c_void_p.from_address(table) if table else None
    if slot is None or slot.value != address:
        raise SamebitsError("this Python lays out its types in a way that samebits does not know")
    original = _Getter(address)

    def get_buffer(array: Any, view: int, flags: int) -> int:
        try:
            original(array, view, flags)
        except Exception:  # ctypes cannot pass it on; NumPy drops it anyway, and asks `__array__`
            return -1
        try:
            on_read(array)
        except KeyboardInterrupt:
            _thread.interrupt_main()
        return 0

    _in_use.append(getter := _Getter(get_buffer))
    slot.value = ctypes.cast(getter, ctypes.c_void_p).value
    patches.on_close(lambda: setattr(slot, "value", address))
