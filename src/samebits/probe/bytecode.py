"""Keeps rewritten libraries from one run of a check to the next: compiling them takes seconds."""

from __future__ import annotations

import gc
import hashlib
import marshal
import os
import warnings
from _thread import get_ident
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import MAGIC_NUMBER
from types import CodeType
from typing import Any

_IGNORED = [("ignore", None, kind, None, 0) for kind in (SyntaxWarning, DeprecationWarning)]


def compiled_once(path: str, compile_file: Callable[[str], CodeType], folder: str) -> CodeType:
    """Return the file's code from the folder, or compile it and keep it there."""
    with open(path, "rb") as source:
        key = hashlib.sha256(MAGIC_NUMBER + os.fsencode(path) + source.read()).hexdigest()
    kept = os.path.join(folder, f"{key}.pyc")
    with suppress(OSError), open(kept, "rb") as file:
        code: CodeType = marshal.loads(file.read())
        return code
    with _unnoticed():
        code = compile_file(path)
    with suppress(OSError):
        os.makedirs(folder, exist_ok=True)
        with open(unfinished := f"{kept}.{os.getpid()}.{get_ident()}", "wb") as file:
            file.write(marshal.dumps(code))
        os.replace(unfinished, kept)
    return code


@contextmanager
def _unnoticed() -> Iterator[None]:
    """Keep the run that compiles like those that do not: no warnings, and no collections."""
    filters: Any = warnings.filters  # `catch_warnings` would make shown warnings show again
    was_collecting = gc.isenabled()
    filters[:0] = _IGNORED
    gc.disable()
    try:
        yield
    finally:
        for entry in _IGNORED:
            with suppress(ValueError):
                filters.remove(entry)
        if was_collecting:
            gc.enable()
