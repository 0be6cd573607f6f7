"""Paths as the file guard needs them: real, absolute, and told apart from library caches."""

from __future__ import annotations

import os
import sys
from typing import Any

_OWN_CACHES = {"__pycache__", "site-packages"}
_CACHES = {*_OWN_CACHES, "dist-packages", ".cache", ".triton", ".nv"}
_GENERATED = "torchinductor_", "__autograph_generated_file"
# People point these at folders that also hold their runs, so only the libraries' parts count.
_CACHES_UNDER = {
    "HF_HOME": ("hub", "datasets", "modules", "xet"),
    "TORCH_HOME": ("hub", "kernels"),
    "XDG_CACHE_HOME": ("huggingface", "torch", "torch_extensions", "matplotlib"),
}


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def is_cache(path: str, project: str) -> bool:
    for variable, names in _CACHES_UNDER.items():
        root = os.environ.get(variable)
        if root and any(is_within(path, os.path.realpath(os.path.join(root, n))) for n in names):
            return not is_within(path, project) or is_within(os.path.realpath(root), project)
    # The project itself may lie under a folder with a cache's name.
    inside = is_within(path, project)
    parts = (os.path.relpath(path, project) if inside else path).split(os.sep)
    caches = _OWN_CACHES if inside else _CACHES
    return any(part in caches or part.startswith(_GENERATED) for part in parts)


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
