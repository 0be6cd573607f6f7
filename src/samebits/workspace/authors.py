"""Tells what a run wrote from what the user, or another job, saved meanwhile.

A file is the run's while it is as the run left it. While the run holds it open, the closes are
counted: one more than the run had opens is someone else's.
"""

from __future__ import annotations

import os
import stat
import time
from dataclasses import dataclass, field

from samebits.workspace import inotify
from samebits.workspace.backup import Backup
from samebits.workspace.databases import Commits
from samebits.workspace.other_writers import is_open_for_writing
from samebits.workspace.paths import Inode, inode_of, is_within, moved, status_of

_MOST_WATCHES = 2000  # of the 8,192 that older systems give a user
_LAST_CLOSES = 1.0  # seconds for the threads of a killed process to let go of its files


@dataclass(eq=False)
class Version:
    """A file as the run left it."""

    inode: Inode
    state: list[int] | None = None  # size, mtime and, if known, ctime; None while it is written
    is_shared: bool = False  # someone else has written to it as well
    is_written: bool = False  # rather than only opened or moved
    is_whole: bool = False  # the run began it empty
    is_fully_seen: bool = True  # no other writer on this machine can have gone unseen
    has_watch: bool = False  # inotify tells of any write to it, and has not overflowed since
    writers: int = 0
    idle_opens: int = 0  # uncounted ones, with no write since
    paths: list[str] = field(default_factory=list)  # where it may be, while it has writers


@dataclass
class _Change:
    """Calls that are under way on one path."""

    is_new: bool
    inode: Inode | None = None  # of what was there
    count: int = 0
    is_written: bool = False
    is_whole: bool = False
    is_reported: bool = True  # each caller will say how its call went


class Authors:
    """The versions that one run made. They go into the backup's records."""

    def __init__(self, backup: Backup) -> None:
        self._backup = backup
        self._versions: dict[Inode, Version] = {}
        self._changes: dict[str, _Change] = {}
        self._inotify = inotify.Inotify()
        self._watched: dict[int, Version] = {}  # oldest first
        self._open: set[Version] = set()
        self._commits = Commits()

    def version_of(self, status: os.stat_result) -> Version | None:
        """Return the run's version of the file, if it is still that."""
        version = self._versions.get(self._key(status))
        if version is None or version.is_shared:
            return None
        if version.state is None or stat.S_ISDIR(status.st_mode):
            return version
        # Only the ctime shows a write that kept the size and the mtime, but a chmod moves it too.
        state = version.state[:2] if version.has_watch else version.state
        return version if _state(status)[: len(state)] == state else None

    def belongs_to_run(self, path: str, status: os.stat_result) -> bool:
        """Tell whether nobody else is known to have written to it since the run took it over."""
        is_changing = path in self._changes or self._is_changing(inode_of(status))
        if is_changing and not self.is_shared(status):
            return True
        return self.is_new(path) or self.version_of(status) is not None

    def is_new(self, path: str) -> bool:
        """Tell whether the run is creating it right now."""
        return path in self._changes and self._changes[path].is_new

    def is_shared(self, status: os.stat_result) -> bool:
        """Tell whether someone else was seen writing to one of the run's files."""
        version = self._versions.get(self._key(status))
        return version is not None and version.is_shared

    def has_written(self, status: os.stat_result) -> bool:
        """Tell whether the run has changed the file's bytes."""
        version = self.version_of(status)
        return version is not None and version.is_written

    def take_over(self, status: os.stat_result) -> None:
        """Count changes to this file as the run's from now on."""
        version = self._version(status)
        version.is_shared = version.is_written = version.is_whole = False
        self._settle(version, status)

    def begin(
        self, path: str, *, writes: bool = False, empties: bool = False, is_reported: bool = True
    ) -> None:
        """Note that the run is about to create, open or change what is at the path."""
        if path not in self._changes:
            status = status_of(path)
            self._changes[path] = _Change(status is None, status and inode_of(status))
            self._backup.record("changing", path, True)
        change = self._changes[path]
        change.count += 1
        change.is_written |= writes
        change.is_whole |= empties
        change.is_reported &= is_reported

    def made(self, path: str) -> None:
        """Do as `begin` does, for what the run has just created."""
        self._changes[path] = _Change(is_new=True, count=1, is_written=True)

    def end(self, path: str, *, has_opened: bool = False) -> None:
        """Note that the call is over.

        If it opened the file for writing, its close is still to come.
        """
        if (change := self._changes.get(path)) is None:
            return
        self.catch_up()
        change.count -= 1
        if status := status_of(path):
            version = self._apply(change, status)
            if has_opened:
                self._count_writer(version, path)
            self._settle(version, None if change.count else status)
        if not change.count:
            self._drop(path)

    def wrote(self, status: os.stat_result) -> None:
        """Note that the run is about to write through a descriptor that it has."""
        version = self._version(status)
        version.is_written = True
        self._save(version)

    def before_destroying(self, path: str, status: os.stat_result) -> None:
        """Look for another writer before the run empties or removes a file.

        If a file that seems closed is still open, the close was of someone else's save.
        """
        version = self.version_of(status)
        seems_closed = version and version.has_watch and not version.writers
        if version and seems_closed and path not in self._changes and is_open_for_writing(path):
            version.writers = 1
            self._share(version)

    def before_arriving(self, path: str) -> None:
        """Drop the failed attempts to create a name that something else is about to get."""
        for changing in [each for each in self._changes if is_within(each, path)]:
            if not os.path.lexists(changing):
                self._drop(changing)

    def before_renaming(self, path: str, target: str | None) -> None:
        """Stop relying on the ctime of a file that is about to move, or to gain or lose a name."""
        if (status := status_of(path)) is None:
            return
        is_folder = stat.S_ISDIR(status.st_mode)
        for changing in [p for p in self._changes if is_within(p, path)] if is_folder else [path]:
            if changing in self._changes:
                self._leave_unfinished(changing)
        if (version := self.version_of(status)) and version.state:
            version.state = version.state[:2]
            self._save(version)
        for version in self._open if target else ():
            inside = [place for place in version.paths if is_within(place, path)]
            version.paths += [moved(place, path, str(target)) for place in inside]

    def after_renaming(self, path: str) -> None:
        """Note the new ctime."""
        if (status := status_of(path)) and (version := self.version_of(status)):
            if version.writers and self._inotify.watch(path) is None:  # its folder may be new
                version.is_fully_seen = False
            self._settle(version, status)

    def catch_up(self) -> None:
        """Take in the writes and closes that have happened."""
        for number, kind, path in self._inotify.events():
            if kind & inotify.OVERFLOWED:
                for each in self._watched.values():
                    each.is_fully_seen = each.has_watch = False
            elif version := self._watched.get(number):
                self._notice(version, number, kind)
            elif database := self._commits.closed(path):
                status = status_of(database)
                if status and (version := self.version_of(status)):
                    self._share(version)

    def finish(self) -> None:
        """Settle all changes once the run's processes are gone. Any later one is someone else's."""
        deadline = time.monotonic() + _LAST_CLOSES
        self.catch_up()
        while any(each.is_fully_seen for each in self._open) and time.monotonic() < deadline:
            time.sleep(0.01)
            self.catch_up()
        for path in list(self._changes):
            self._leave_unfinished(path)

    def close(self) -> None:
        """Stop watching."""
        self._inotify.close()

    def _key(self, status: os.stat_result) -> Inode:
        return inode_of(status)

    def _is_changing(self, inode: Inode) -> bool:
        return any(change.inode == inode for change in self._changes.values())

    def _notice(self, version: Version, number: int, kind: int) -> None:
        is_expected = self._is_changing(version.inode)
        if kind & inotify.GONE:
            self._stop_watching(number)
            if self._versions.get(version.inode) is version:  # another file may get its inode
                del self._versions[version.inode]
                self._backup.record("version", version.inode[1], None)
        elif kind & inotify.OPENED:
            version.idle_opens += not is_expected
        elif kind & inotify.CLOSED_AFTER_READING:
            version.idle_opens = max(0, version.idle_opens - 1)
        elif kind & inotify.MODIFIED:
            version.idle_opens = 0
            if not version.writers and not is_expected:
                self._share(version)
        elif version.idle_opens:  # most likely a viewer, which opens a database for writing too
            version.idle_opens -= 1
            version.is_fully_seen &= not version.writers
        elif version.writers:
            self._count_close(version)
        elif not is_expected:
            self._share(version)

    def _share(self, version: Version) -> None:
        if not version.is_shared:
            version.is_shared = True
            self._save(version)

    def _stop_watching(self, number: int) -> None:
        version = self._watched.pop(number)
        version.has_watch = False
        self._open.discard(version)

    def _count_close(self, version: Version) -> None:
        version.writers -= 1
        if not version.writers:
            self._open.discard(version)
            found = filter(None, map(status_of, version.paths))
            self._settle(version, next((s for s in found if inode_of(s) == version.inode), None))

    def _count_writer(self, version: Version, path: str) -> None:
        if len(self._watched) >= _MOST_WATCHES:
            idle = next((n for n, each in self._watched.items() if not each.writers), None)
            if idle is not None:
                self._inotify.forget(idle)
                self._stop_watching(idle)
        version.paths = [*version.paths, path] if version.writers else [path]
        version.writers += 1
        self._commits.opened_by_run(path)
        if (number := self._inotify.watch(path)) is None:
            version.is_fully_seen = False
        else:
            self._watched[number], version.has_watch = version, True
            self._open.add(version)

    def _apply(self, change: _Change, status: os.stat_result) -> Version:
        if change.is_new:  # its inode may have been another file's
            self._versions.pop(self._key(status), None)
        # The run wrote it under another name, and moved it here with a call that nobody saw.
        is_moved_here = inode_of(status) != change.inode and self._key(status) in self._versions
        version = self._version(status)
        version.is_written |= change.is_written
        version.is_whole |= change.is_whole or change.is_new
        version.is_fully_seen &= change.is_reported or is_moved_here
        change.is_new = False
        return version

    def _leave_unfinished(self, path: str) -> None:
        if status := status_of(path):
            change = self._changes[path]
            version = self._apply(change, status)
            version.writers += not change.is_reported  # its close can no longer be heard of
            self._settle(version, None)
        self._drop(path)

    def _drop(self, path: str) -> None:
        del self._changes[path]
        self._backup.record("changing", path, False)

    def _version(self, status: os.stat_result) -> Version:
        key = self._key(status)
        if key not in self._versions:
            self._versions[key] = Version(key)
        return self._versions[key]

    def _settle(self, version: Version, status: os.stat_result | None) -> None:
        version.state = _state(status) if status and not version.writers else None
        self._save(version)

    def _save(self, version: Version) -> None:
        facts = version.state, version.is_shared, version.is_written, version.is_whole
        self._backup.record("version", version.inode[1], facts)


class RecordedAuthors(Authors):
    """The versions of a run whose check was killed, read from the backup's records."""

    def __init__(self, backup: Backup, ended: float) -> None:
        super().__init__(backup)
        self._ended = ended
        for inode, facts in backup.records["version"].items():
            if facts:
                state, is_shared, is_written, is_whole = facts
                self._versions[0, inode] = Version(
                    (0, inode), state, is_shared, is_written, is_whole, is_fully_seen=False
                )
        for path, is_changing in backup.records["changing"].items():
            if is_changing and (status := status_of(path)):
                self._settle(self._version(status), None)
                backup.record("changing", path, False)

    def version_of(self, status: os.stat_result) -> Version | None:
        """Return the run's version of the file, if it is still that.

        A file that the run had open is someone else's if it has changed since the run ended.
        """
        version = super().version_of(status)
        if version and version.state is None and stat.S_ISREG(status.st_mode):
            if status.st_ctime > self._ended:
                return None
            version.is_written, version.is_whole = True, False
            self._settle(version, status)
        return version

    def _key(self, status: os.stat_result) -> Inode:
        return 0, status.st_ino  # a restart can renumber the devices


def _state(status: os.stat_result) -> list[int]:
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
