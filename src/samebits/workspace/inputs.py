"""Fingerprints of the files that runs read, which show whether each run found the same."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

from samebits.trace import digest
from samebits.workspace.paths import status_of

# The program may have to wait while a file is read, so a data set goes by sizes and times.
_LARGEST = 16 << 20
_MOST_BYTES, _MOST_FILES = 256 << 20, 5000


class Fingerprints:
    """Those of one check. A small file that is saved again unchanged keeps its fingerprint."""

    def __init__(self) -> None:
        self._digests: dict[str, tuple[object, int]] = {}
        self._bytes = 0

    def of(self, path: str) -> int:
        """Return the fingerprint of what is at a path now, or 0 if that is no file."""
        if (status := status_of(path)) is None or not stat.S_ISREG(status.st_mode):
            return 0
        version = status.st_size, status.st_mtime_ns
        has_room = self._bytes < _MOST_BYTES and len(self._digests) < _MOST_FILES
        if status.st_size > _LARGEST or not (has_room or path in self._digests):
            return digest.of_values(version)
        if self._digests.get(path, [None])[0] != (version, status.st_ctime_ns):
            self._bytes += status.st_size
            self._digests[path] = (version, status.st_ctime_ns), _digest_of(path)
        return self._digests[path][1]


def source_of(path: str) -> str:
    """Return the source file for cached bytecode, which Python reads in its place."""
    folder, name = os.path.split(path)
    if os.path.basename(folder) != "__pycache__" or not name.endswith(".pyc"):
        return path
    return os.path.join(os.path.dirname(folder), name.partition(".")[0] + ".py")


def _digest_of(path: str) -> int:
    with suppress(OSError), open(path, "rb") as file:
        return digest.of_bytes(file.read())
    return 0
