"""Sees the changes that Python's own functions make, through its audit events."""

from __future__ import annotations

import builtins
import io
import os
import sys
import weakref
from _thread import _local
from contextlib import suppress
from functools import partial
from typing import Any

from samebits.probe.patches import Function, Patches
from samebits.workspace import protocol
from samebits.workspace.databases import SQLITE_COMPANIONS
from samebits.workspace.hooks.client import Client
from samebits.workspace.paths import entry_path

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_FINISH_AT_ONCE = "chmod", "chown", "mkdir", "symlink", "truncate", "utime"
_CAPABILITIES = os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks


def hook(client: Client, patches: Patches) -> None:
    """Hook Python's file functions and sqlite3."""
    hooks = _Hooks(client)
    sys.addaudithook(hooks.audit)
    patches.wrap(builtins, "open", hooks.open_file)
    patches.set(io, "open", builtins.open)
    _wrap_in_os(patches, "open", hooks.open_descriptor)
    for name in _FINISH_AT_ONCE:
        _wrap_in_os(patches, name, hooks.call_and_finish)


def _wrap_in_os(patches: Patches, name: str, replacement: Function) -> None:
    original = getattr(os, name, None)
    patches.wrap_if_present(os, name, replacement)
    for functions in _CAPABILITIES:
        if original in functions:
            functions.add(getattr(os, name))


class _Hooks:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._thread = _local()
        self._open_for_writing: set[str] = set()
        self._lent: set[str] = set()  # can still be written after the program closes them
        self._handlers: dict[str, Function] = {
            "open": self._open,
            "os.truncate": lambda path, size: self._begin(protocol.TRUNCATE, _real(path)),
            "os.chmod": self._attributes,
            "os.chown": self._attributes,
            "os.utime": self._attributes,
            "os.mkdir": lambda path, mode, at: self._begin(protocol.CREATE, _entry(path, at)),
            "os.symlink": lambda to, path, at: self._begin(protocol.CREATE, _entry(path, at)),
            "os.remove": lambda path, at: client.tell(protocol.REMOVE, _entry(path, at)),
            "os.rmdir": lambda path, at: client.tell(protocol.REMOVE, _entry(path, at)),
            "os.rename": partial(self._two_paths, protocol.RENAME),
            "os.link": partial(self._two_paths, protocol.LINK),
            "sqlite3.connect": self._connect,
            "mmap.__new__": self._map,
            "subprocess.Popen": lambda *_: self._lent.update(self._open_for_writing),
        }

    def audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event in self._handlers:
            with suppress(TypeError, ValueError):  # not a path; the call is about to say so itself
                self._handlers[event](*args)

    def open_file(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        file = original(*args, **kwargs)
        raw: Any = getattr(file, "buffer", file)
        raw = getattr(raw, "raw", raw)
        if raw.writable() and raw.closefd:
            with suppress(OSError):
                self._tell_when_closed(raw, _real(raw.name))
        return file

    def open_descriptor(
        self, original: Function, /, path: Any, flags: int, *args: Any, **kwargs: Any
    ) -> Any:
        self._thread.folder = kwargs.get("dir_fd")  # Python's own event leaves it out
        try:
            return original(path, flags, *args, **kwargs)
        finally:
            self._thread.folder = None

    def call_and_finish(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        finally:
            if path := vars(self._thread).pop("begun", None):
                self._client.tell(protocol.CLOSED, path)

    def _tell_when_closed(self, raw: Any, path: str) -> None:
        # Weakly, or the file would no longer close when its last reference goes.
        reference, inode = weakref.ref(raw), str(os.fstat(raw.fileno()).st_ino)

        def close() -> None:
            if (closing := reference()) is not None and not closing.closed:
                io.FileIO.close(closing)
                self._open_for_writing.discard(path)
                if path not in self._lent:
                    self._client.tell(protocol.CLOSED, path, inode)

        raw.close = close

    def _open(self, path: Any, mode: str | None, flags: int) -> None:
        if isinstance(path, int) or os.fsdecode(path).endswith(".pyc"):
            return
        real = os.path.realpath(_entry(path, getattr(self._thread, "folder", None)))
        if not flags & (os.O_WRONLY | os.O_TRUNC) and os.path.isfile(real):
            self._client.tell(protocol.READ, real)
        if flags & _WRITING and not (flags & os.O_EXCL and os.path.lexists(real)):
            action = protocol.APPEND if flags & os.O_APPEND else protocol.UPDATE
            self._client.tell(protocol.REWRITE if flags & os.O_TRUNC else action, real)
            self._open_for_writing.add(real)

    def _begin(self, action: str, path: str) -> None:
        if action != protocol.CREATE or not os.path.lexists(path):
            self._client.tell(action, path)
            self._thread.begun = path

    def _attributes(self, path: Any, *rest: Any) -> None:
        self._begin(protocol.ATTRIBUTES, os.path.realpath(_entry(path, rest[-1])))

    def _two_paths(self, action: str, source: Any, target: Any, *folders: int) -> None:
        self._client.tell(action, _entry(source, folders[0]), _entry(target, folders[1]))

    def _map(self, descriptor: int, *_: object) -> None:
        with suppress(OSError):  # anonymous memory
            self._lent.add(_real(descriptor))

    def _connect(self, database: Any) -> None:
        name = os.fsdecode(database)
        if name.startswith("file:"):
            from urllib.parse import urlsplit
            from urllib.request import url2pathname

            name, query = url2pathname(urlsplit(name).path), urlsplit(name).query
            if {"mode=ro", "mode=memory"} & set(query.split("&")):
                return
        if name not in ("", ":memory:"):
            real = os.path.realpath(name)
            if os.path.isfile(real):
                self._client.tell(protocol.READ, real)
            for suffix in "", *SQLITE_COMPANIONS:
                self._client.tell(protocol.UPDATE, real + suffix)


def _real(path: Any) -> str:
    return os.path.realpath(_entry(path, None))


def _entry(path: Any, folder: int | None) -> str:
    if isinstance(path, int):
        return _descriptor_path(path)
    name = os.fsdecode(path)
    if "\0" in name:
        raise ValueError(name)
    if folder is not None and folder >= 0 and not os.path.isabs(name):
        name = os.path.join(_descriptor_path(folder), name)
    return entry_path(name)


def _descriptor_path(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.path.realpath(f"/proc/self/fd/{descriptor}")
