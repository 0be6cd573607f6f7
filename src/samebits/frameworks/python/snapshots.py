"""Keeps copies of some values beside the trace of a zoom, to say how they differ."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import suppress

from samebits.frameworks.python.values import snapshot
from samebits.trace import frames

_MOST_BYTES = 512 << 20
_MOST_OF_A_STATEMENT = 48 << 20
_LEAST_CHARGE = 64 << 10  # so that a loop over small values stops too


class Snapshots:
    """The file of one process."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._kept: set[int] = set()
        self._bytes = 0
        self._charged: Counter[object] = Counter()

    def keep(self, statement: object, digest: int, value: object) -> None:
        """Save a value, unless an equal one has been, or the statement has had its share."""
        is_full = self._bytes > _MOST_BYTES or self._charged[statement] > _MOST_OF_A_STATEMENT
        if digest in self._kept or is_full:
            return
        self._kept.add(digest)
        data = snapshot(value) or b""
        self._bytes += len(data)
        self._charged[statement] += max(len(data), _LEAST_CHARGE)
        with suppress(OSError), open(self._path, "ab", opener=_private) as file:
            file.write(frames.SNAPSHOT.pack(digest, len(data)) + data)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
