"""Learns from Linux when a file is written and closed, by whichever process of this machine."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Iterator
from contextlib import suppress

MODIFIED, CLOSED, CLOSED_AFTER_READING, OPENED = 0x2, 0x8, 0x10, 0x20
OVERFLOWED, GONE = 0x4000, 0x8000
_MOST_FOLDERS = 500
_EVENT = struct.Struct("iIII")
_FIONREAD = 0x541B  # asks how many bytes are waiting


class Inotify:
    """A set of watches. Where there is no inotify, or none is left, `watch` gives None."""

    def __init__(self) -> None:
        self._descriptor = -1
        self._folders: dict[int, str] = {}  # by their watches, the least recently used first
        with suppress(AttributeError, OSError, TypeError):
            self._library = ctypes.CDLL(None)
            self._descriptor = self._library.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def watch(self, file: str) -> int | None:
        """Watch a file and its folder.

        Return the number under which the file's events will come.
        """
        # Linux merges equal events that follow each other. The folder's come in between.
        if self._descriptor < 0 or (folder := self._add(os.path.dirname(file), CLOSED)) < 0:
            return None
        self._folders.pop(folder, None)
        self._folders[folder] = os.path.dirname(file)
        if len(self._folders) > _MOST_FOLDERS:
            del self._folders[oldest := next(iter(self._folders))]
            self.forget(oldest)
        number = self._add(file, MODIFIED | CLOSED | CLOSED_AFTER_READING | OPENED)
        return number if number >= 0 else None

    def forget(self, number: int) -> None:
        """Give a watch back."""
        self._library.inotify_rm_watch(self._descriptor, number)

    def events(self) -> Iterator[tuple[int, int, str]]:
        """Yield each watch's number and what happened, in order.

        Later events wait for the next call.
        The third item is empty, or the path of any file that was closed beside a watched one.
        """
        size = ctypes.c_int()
        if self._descriptor >= 0:
            self._library.ioctl(self._descriptor, _FIONREAD, ctypes.byref(size))
        data, offset = os.read(self._descriptor, size.value) if size.value else b"", 0
        while offset < len(data):
            number, kind, _, length = _EVENT.unpack_from(data, offset)
            offset += _EVENT.size + length
            name = os.fsdecode(data[offset - length : offset].rstrip(b"\0"))
            yield number, kind, name and os.path.join(self._folders.get(number, ""), name)

    def close(self) -> None:
        """Give all watches back."""
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1

    def _add(self, path: str, kinds: int) -> int:
        return int(self._library.inotify_add_watch(self._descriptor, os.fsencode(path), kinds))
