"""Asks the system about other processes that hold a file open."""

from __future__ import annotations

import signal
import sys
from contextlib import suppress
from functools import cached_property

import psutil

from samebits.workspace.paths import is_within

# On any other kind, another machine may write without this one's knowing.
_LOCAL = {"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}


class OtherWriters:
    """Says who else may write to a file. It lists the mounts and the processes at most once."""

    def are_ruled_out(self, path: str) -> bool:
        """Tell whether it is certain that nobody has the file open for writing."""
        mounts = [folder for folder in self._mounts if is_within(path, folder)]
        is_local = bool(mounts) and self._mounts[max(mounts, key=len)] in _LOCAL
        return is_local and is_open_for_writing(path) is False

    def furthest(self, path: str) -> int:
        """Return the furthest position at which a process has it open for writing, or else -1."""
        return -1 if is_open_for_writing(path) is False else self._positions.get(path, -1)

    @cached_property
    def _mounts(self) -> dict[str, str]:
        return {mount.mountpoint: mount.fstype for mount in psutil.disk_partitions(all=True)}

    @cached_property
    def _positions(self) -> dict[str, int]:
        positions: dict[str, int] = {}
        for process in psutil.process_iter() if sys.platform == "linux" else ():
            with suppress(psutil.Error, OSError):
                for file in process.open_files():
                    if file.mode != "r":
                        positions[file.path] = max(file.position, positions.get(file.path, 0))
        return positions


def is_open_for_writing(path: str) -> bool | None:
    """Tell whether a process of this machine has the file open for writing.

    None if nothing tells.
    """
    if sys.platform != "linux":
        return None
    import fcntl

    try:
        with open(path, "rb") as file:
            # A writer that comes now is announced by a signal, and the default one is fatal.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)  # refused while there is a writer
    except OSError as error:
        return isinstance(error, BlockingIOError) or None
    return False
