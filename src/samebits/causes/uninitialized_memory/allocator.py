"""Makes NumPy's allocator hand out zeros, to its own C code and to every extension."""

from __future__ import annotations

import os
import sys
from typing import Any

from samebits.probe.patches import Patches

_DEFAULT_HANDLER = 306  # its place in the table of NumPy's C API, since NumPy 1.22
_NAME_BYTES = 128  # of a `PyDataMem_Handler`, before its context and its functions


def zero_all(patches: Patches) -> None:
    """Put `calloc` in the place of the default handler's `malloc`, for all threads.

    NumPy calls `malloc(context, size)`, so with 1 as the context that is `calloc(1, size)`, and no
    Python runs. The handler's other functions ignore the context.
    """
    core = sys.modules.get("numpy._core._multiarray_umath")
    core = core or sys.modules.get("numpy.core._multiarray_umath")
    if not hasattr(core, "get_handler_name") or _python_marks_its_blocks():
        return
    import ctypes

    def pointer_in(capsule: Any, name: bytes | None) -> Any:
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        return signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)

    table = ctypes.cast(pointer_in(vars(core)["_ARRAY_API"], None), ctypes.POINTER(ctypes.c_void_p))
    handler = pointer_in(ctypes.py_object.from_address(table[_DEFAULT_HANDLER]), b"mem_handler")
    context = ctypes.c_void_p.from_address(handler + _NAME_BYTES)
    malloc = ctypes.c_void_p.from_address(handler + _NAME_BYTES + ctypes.sizeof(context))
    before = malloc.value
    context.value = 1  # first, and for good: another thread may be allocating
    malloc.value = ctypes.cast(ctypes.pythonapi.PyMem_RawCalloc, ctypes.c_void_p).value
    patches.on_close(lambda: setattr(malloc, "value", before))


def _python_marks_its_blocks() -> bool:
    """Whether Python's raw blocks have a header, so that NumPy could not free them."""
    is_debug_build = hasattr(sys, "gettotalrefcount")
    return is_debug_build or sys.flags.dev_mode or "debug" in os.environ.get("PYTHONMALLOC", "")
