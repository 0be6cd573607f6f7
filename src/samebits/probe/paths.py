"""Paths as the file guard needs them: real and absolute."""

from __future__ import annotations

import os
import sys
from typing import Any


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def entry_path(path: Any, folder: int | None = None) -> str:
    """The real path of a directory entry, which may itself be a link."""
    if isinstance(path, int):
        return descriptor_path(path)
    name = os.fsdecode(path)
    if folder is not None and folder >= 0 and not os.path.isabs(name):
        name = os.path.join(descriptor_path(folder), name)
    parent, last = os.path.split(name.rstrip(os.sep) or name)
    return os.path.normpath(os.path.join(os.path.realpath(parent), last))


def descriptor_path(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")
