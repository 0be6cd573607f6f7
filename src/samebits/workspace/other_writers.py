"""Asks the system about other processes that hold a file open, once a run's own are gone."""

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
    """Looks at the mounts and the processes once, and only when asked."""

    def are_ruled_out(self, path: str) -> bool:
        """Whether it is certain that nobody has the file open for writing."""
        mounts = [folder for folder in self._mounts if is_within(path, folder)]
        return bool(mounts) and self._mounts[max(mounts, key=len)] in _LOCAL and _can_lease(path)

    def furthest(self, path: str) -> int:
        """The furthest position at which a process has the file open for writing, or else -1."""
        return -1 if _can_lease(path) else self._positions.get(path, -1)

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


def _can_lease(path: str) -> bool:
    """Linux grants a lease for reading only on a file that is not open for writing."""
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        with open(path, "rb") as file:
            # A writer that comes now is announced by a signal, and the default one is fatal.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError:
        return False
    return True
