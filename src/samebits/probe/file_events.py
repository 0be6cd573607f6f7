"""Raises the audit events that Python lacks: files opened from C, and files being closed."""

from __future__ import annotations

import builtins
import io
import os
import sys
import weakref
from typing import Any

from samebits.probe.patches import Function, Patches
from samebits.probe.paths import entry_path

CLOSED = "samebits.closed"  # any later change to the file is someone else's
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


def install(patches: Patches) -> None:
    patches.wrap(builtins, "open", _open)
    patches.set(io, "open", builtins.open)
    patches.wrap(os, "open", _open_descriptor)
    os.supports_dir_fd.add(os.open)
    patches.on_import("h5py", lambda h5py: announce_class(patches, h5py.File, "close", None))
    patches.on_import(
        "safetensors", lambda module: announce_writer(patches, module, "serialize_file", "filename")
    )


def announce_writer(patches: Patches, owner: Any, name: str, keyword: str) -> None:
    """For a function that writes the file named by its second argument."""

    def write(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        path = _announce(args[1] if len(args) > 1 else kwargs.get(keyword), "w")
        result = original(*args, **kwargs)
        if path:
            sys.audit(CLOSED, path)
        return result

    patches.wrap(owner, name, write)


def announce_class(patches: Patches, cls: type, closer: str, mode: str | None) -> None:
    """For a class made from `name` and, unless a mode is given here, `mode`."""

    def create(original: Function, file: Any, /, *args: Any, **kwargs: Any) -> None:
        chosen = mode or (*args[1:], kwargs.get("mode", "r"))[0]
        path = _announce((*args, kwargs.get("name"))[0], chosen)
        original(file, *args, **kwargs)
        file._samebits_path = path

    def close(original: Function, file: Any, /, *args: Any) -> Any:
        result = original(file, *args)
        if path := vars(file).pop("_samebits_path", None):
            sys.audit(CLOSED, path)
        return result

    patches.wrap(cls, "__init__", create)
    patches.wrap(cls, closer, close)


def _announce(path: object, mode: str) -> str | bytes | None:
    """Returns the path if it is about to be written."""
    if not isinstance(path, (str, bytes, os.PathLike)):
        return None
    flags = {"r": os.O_RDONLY, "w": os.O_WRONLY}.get(mode, os.O_RDWR)
    name: str | bytes = os.path.abspath(path)
    sys.audit("open", name, mode, flags)
    return name if flags else None


def _open(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    file = original(*args, **kwargs)
    raw: Any = getattr(file, "buffer", file)
    raw = getattr(raw, "raw", raw)
    if raw.writable() and not isinstance(raw.name, int):
        # Weakly, or the file would no longer close when its last reference goes.
        reference, path = weakref.ref(raw), os.path.abspath(raw.name)

        def close() -> None:
            if (closing := reference()) is not None and not closing.closed:
                io.FileIO.close(closing)
                sys.audit(CLOSED, path)

        raw.close = close
    return file


def _open_descriptor(
    original: Function, /, path: Any, flags: int, *args: Any, **kwargs: Any
) -> Any:
    if kwargs.get("dir_fd") is not None and flags & WRITING:  # Python's own event leaves it out
        sys.audit("open", entry_path(path, kwargs["dir_fd"]), None, flags)
    return original(path, flags, *args, **kwargs)
