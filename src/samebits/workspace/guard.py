"""Keeps what is needed to undo each change, just before a run makes it.

A file is copied only when its bytes are about to change. One that is about to be removed gets a
hard link in the backup, and one that is renamed is followed.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from samebits.errors import SamebitsError
from samebits.workspace import content, databases, protocol
from samebits.workspace.authors import Authors
from samebits.workspace.backup import Backup, Original
from samebits.workspace.caches import is_cache, is_temporary
from samebits.workspace.home import DISPLACED
from samebits.workspace.inputs import Fingerprints, source_of
from samebits.workspace.originals import Originals
from samebits.workspace.paths import (
    Inode,
    inode_of,
    is_folder,
    is_within,
    moved,
    parents,
    status_of,
)
from samebits.workspace.protocol import Request

_OPENS = protocol.OPEN, protocol.REWRITE, protocol.APPEND, protocol.UPDATE


class Permit(NamedTuple):
    """A change that may go ahead."""

    then: Callable[[bool], object] | None = None  # to be told whether the call worked
    is_deferred: bool = False


class Guard:
    """Fills one run's backup, and lists the files that the run uses under their present names."""

    def __init__(
        self,
        backup: Backup,
        authors: Authors,
        project: str,
        ours: Sequence[str],
        on_progress: Callable[[], object],
        has_library: bool,
        fingerprints: Fingerprints,
    ) -> None:
        self.read: set[str] = set()
        self.inputs: dict[str, int] = {}  # what no run made, as this one first read it
        self.written: set[str] = set()
        self.created: set[str] = set()  # some may be gone, or someone else's by now
        self.read_first: set[Original] = set()  # that the run read, and then changed
        self.left_under_other_names: set[str] = set()  # written, removed, and out of our reach
        self._backup, self._authors = backup, authors
        self._project, self._ours, self._on_progress = project, ours, on_progress
        self._has_library, self._fingerprints = has_library, fingerprints
        self._originals = Originals(backup, authors)
        self._cache_roots: Sequence[str] = Request("", "").cache_roots

    def before(self, request: Request) -> Permit:
        """Make a change safe. Raises OSError or SamebitsError if it cannot be."""
        action, path, other, is_reported, self._cache_roots = request
        self._authors.catch_up()
        if action == protocol.READ:
            return self._read(path)
        if action == protocol.WRITE:
            device, inode = map(int, other.split())
            return self._write(path, (device, inode))
        if action in (protocol.REMOVE, protocol.RENAME) and self._backup.is_endangered_by(path):
            raise SamebitsError(
                "the run was ended before it moved or deleted the folder in which samebits keeps "
                "your originals"
            )
        if action in (protocol.RENAME, protocol.EXCHANGE):
            return self._rename(path, other, action == protocol.EXCHANGE)
        if action == protocol.LINK:
            return self._link(path, other, is_reported)
        if action == protocol.REMOVE:
            return self._remove(path)
        if action == protocol.CLOSED:
            return self._closed(path, other)
        if action == protocol.MADE:
            return self._made(path)
        if (status := status_of(path)) is None:
            return self._create(path, action, is_reported)
        return self._change(path, status, action, is_reported)

    def adopt(self, path: str, status: os.stat_result) -> None:
        """Count something that is already there as the run's own."""
        self.created.add(path)
        self._authors.take_over(status)

    def hide(self, path: str) -> None:
        """Take away a file, or a folder with all in it, until the run's files are restored."""
        if is_folder(path):
            for name in os.listdir(path):
                self.hide(os.path.join(path, name))
        if status := status_of(path):
            self._originals.ensure(path, status)
        for original in self._keep_before_unlink(path):
            original.is_hidden, original.places = True, []
            self._backup.save(original)
            os.rmdir(path) if stat.S_ISDIR(original.mode) else os.remove(path)

    def still_created(self) -> dict[str, os.stat_result]:
        """Return what the run created or adopted, and is still as the run left it."""
        users = {(path, each.inode) for each in self._backup.originals for path in each.places}
        found = ((path, status_of(path)) for path in self.created)
        return {
            path: status
            for path, status in found
            if status and (path, status.st_ino) not in users and self._authors.version_of(status)
        }

    def to_stay(self) -> dict[str, os.stat_result]:
        """Return the created files that the restoration will leave, by where they will be then."""
        created = self.still_created()
        found = {self._originals.home_of(path): status for path, status in created.items()}
        return {path: found[path] for path in found.keys() - self._backup.latest.keys()}

    def is_exempt(self, path: str) -> bool:
        """Tell whether the path belongs to samebits, to the system or to a library's cache."""
        if any(is_within(path, folder) for folder in (*self._ours, "/proc", "/sys")):
            return DISPLACED not in path.split(os.sep)
        return is_cache(path, self._project, self._cache_roots)

    def _read(self, path: str) -> Permit:
        path = source_of(path)
        if path not in self.read and not self.is_exempt(path):
            self.read.add(path)
            if path not in self.written and self.created.isdisjoint([path, *parents(path)]):
                self.inputs[path] = self._fingerprints.of(path)
        return Permit()

    def _create(self, path: str, action: str, is_reported: bool) -> Permit:
        home = self._originals.home_of(path)
        if action in (protocol.TRUNCATE, protocol.ATTRIBUTES) or self.is_exempt(home):
            return Permit()
        is_companion = databases.is_companion(home, self._backup.latest)
        if is_companion and home not in self._backup.latest:
            self._mark_changed([self._backup.add(home)])  # the name must be free again
        if action != protocol.OPEN:
            self._before_logging(path)
        self.created.add(path)
        if action in _OPENS:
            self.written.add(path)
        self._authors.begin(path, writes=True, is_reported=is_reported)
        is_deferred = is_companion and action == protocol.OPEN  # to learn of its first write
        return Permit(lambda worked: self._end(path, worked and action in _OPENS), is_deferred)

    def _made(self, path: str) -> Permit:
        if not self.is_exempt(self._originals.home_of(path)):
            self.created.add(path)
            self._authors.made(path)
            if is_file := os.path.isfile(path):
                self.written.add(path)
            self._end(path, is_file)
        return Permit()

    def _change(self, path: str, status: os.stat_result, action: str, is_reported: bool) -> Permit:
        writes = action != protocol.ATTRIBUTES
        if action == protocol.CREATE or (writes and not _can_write(path, status)):
            return Permit()  # it will fail, or it is a pipe or a device
        if databases.is_index(path, self._backup.latest) and path not in self.created:
            return Permit()
        if action in (protocol.REWRITE, protocol.TRUNCATE):
            self._authors.before_destroying(path, status)
        names = self._originals.of(inode_of(status))
        # An append destroys nothing, and another copy for each row would fill the disk.
        if not (action == protocol.APPEND and names and self._authors.is_shared(status)):
            names = self._ensure_original(path, status)
        if not names and path not in self.created:
            return Permit()
        is_deferred = action == protocol.OPEN and self._needs_copy(names)
        if not is_deferred:
            self._mark_changed(names)
            if writes:
                self._keep_content(names, path)
                self._before_logging(path)
                self.written.add(path)
        self._authors.begin(
            path,
            writes=writes and not is_deferred,
            empties=action == protocol.REWRITE,
            is_reported=is_reported or not writes,
        )
        return Permit(lambda worked: self._end(path, worked and action in _OPENS), is_deferred)

    def _write(self, path: str, inode: Inode) -> Permit:
        """Make the first write safe through a descriptor whose copy was deferred at its open."""
        names = self._originals.of(inode)
        links = list(map(self._backup.link_path, names))
        for place in path, *(place for each in names for place in each.places), *links:
            if names and (status := status_of(place)) and inode_of(status) == inode:
                if place not in links:
                    names = self._ensure_original(place, status)
                self._mark_changed(names)
                self._keep_content(names, place)
                self._authors.wrote(status)
                self.written.update(place for each in names for place in each.places)
                break
        self._before_logging(path)
        return Permit()

    def _before_logging(self, path: str) -> None:
        """Copy the database whose log this is: whoever opens it next may replay the log."""
        if (database := databases.replayed_into(path)) and (status := status_of(database)):
            names = self._originals.of(inode_of(status))
            self._mark_changed(names)
            self._keep_content(names, database)

    def _closed(self, path: str, inode: str) -> Permit:
        status = status_of(path)
        if not inode or (status and status.st_ino == int(inode)):
            self._end(path, False)
        return Permit()

    def _end(self, path: str, has_opened: bool) -> None:
        self._originals.notice_new_file(path)
        self._authors.end(path, has_opened=has_opened)

    def _remove(self, path: str) -> Permit:
        if not _can_rename(path):
            return Permit()
        losing = self._keep_before_unlink(path)
        if not losing and path not in self.created:
            return Permit()
        return Permit(lambda _: self._after_renaming(losing, path))

    def _rename(self, source: str, target: str, is_exchange: bool) -> Permit:
        if not (_can_rename(source) and _is_writable(os.path.dirname(target))):
            return Permit()
        self._authors.before_arriving(target)
        here = os.lstat(source)
        if (there := status_of(target)) and os.path.samestat(here, there):
            return Permit()  # it does nothing
        moves = [(source, target)]
        if is_exchange and there:
            moves.append((target, source))
        affected = [] if is_exchange else self._keep_before_unlink(target)
        moved_before = {each for each in self._originals.of(inode_of(here)) if each.is_moved}
        # All is worked out before anything is noted, or an exchange would undo itself.
        for note in [self._plan_move(old, new, affected) for old, new in moves]:
            note()

        def then(_: bool) -> None:
            for original in set(self._originals.of(inode_of(here))) - moved_before:
                if source in original.places and original.is_at(source):  # the call failed
                    original.is_moved = False
            self._after_renaming(affected, source, target)

        return Permit(then)

    def _plan_move(self, source: str, target: str, affected: list[Original]) -> Callable[[], None]:
        """Keep what a rename endangers. Returns a function that notes the new places."""
        status = os.lstat(source)
        has_inside = stat.S_ISDIR(status.st_mode)
        names = self._ensure_original(source, status)
        mover = next((original for original in names if source in original.places), None)
        if mover:
            mover.is_moved = True
            self._mark_changed([mover])
            if has_inside:
                self._originals.follow(mover)
            if stat.S_ISREG(status.st_mode) and not content.is_large(status):
                with suppress(PermissionError):  # in case someone saves over its new name
                    self._keep_content(names, source)
        elif source not in self.created and not self.is_exempt(self._originals.home_of(target)):
            self.adopt(source, status)  # it comes out of a cache
        self._authors.before_renaming(source, target)

        def following(paths: set[str] | list[str]) -> list[str]:
            if not has_inside:
                return [target] * (source in paths)
            return [moved(path, source, target) for path in paths if is_within(path, source)]

        carried = self._backup.originals if has_inside else names
        places = [(each, new) for each in carried if (new := following(each.places))]
        created, written = following(self.created), following(self.written)

        def note() -> None:
            self.created.update(created)
            self.written.update(written)
            for original, new in places:
                original.places = list(dict.fromkeys(original.places + new))
                self._backup.save(original)
                affected.append(original)

        return note

    def _after_renaming(self, affected: list[Original], *paths: str) -> None:
        for original in affected:
            original.places = list(filter(original.is_at, original.places))
            original.is_removed = not original.places
            self._backup.save(original)
            if original.places:  # it was not removed after all
                with suppress(FileNotFoundError):
                    os.remove(self._backup.link_path(original))
        for path in paths:
            self._authors.after_renaming(path)
            if not os.path.lexists(path):
                self.created.discard(path)
                self.written.discard(path)

    def _link(self, source: str, target: str, is_reported: bool) -> Permit:
        if os.path.lexists(target):
            return Permit()
        if (status := status_of(source)) is None:  # a file that has no name yet
            return self._create(target, protocol.CREATE, is_reported)
        self._authors.before_arriving(target)
        names = self._ensure_original(source, status)  # it can now be written under the other name
        if not self.is_exempt(self._originals.home_of(target)):
            self.created.add(target)
            if not names and source not in self.created:
                self._authors.take_over(status)
        self._authors.before_renaming(source, None)
        return Permit(lambda _: self._after_renaming([], source, target))

    def _keep_before_unlink(self, path: str) -> list[Original]:
        """Keep what is at the path, if it is the user's. Returns its original."""
        if (status := status_of(path)) is None:
            return []
        self._authors.before_destroying(path, status)
        losing = [each for each in self._ensure_original(path, status) if path in each.places]
        for original in losing:
            original.is_removed = True
        self._mark_changed(losing)
        self._authors.before_renaming(path, None)
        for original in losing if stat.S_ISREG(status.st_mode) else ():
            try:
                os.link(path, self._backup.link_path(original))
            except FileExistsError:
                pass
            except OSError:  # another file system, most likely
                if status.st_nlink > 1 and self._authors.has_written(status):
                    self.left_under_other_names.add(original.path)
                self._keep_content([original], path)
        return losing

    def _ensure_original(self, path: str, status: os.stat_result) -> list[Original]:
        """Make sure that what is at the path has an original, unless it is not the user's.

        Returns the originals of all the user's names for that file.
        """
        self._originals.notice_new_file(path)
        names = self._originals.of(inode_of(status))
        if not any(path in each.places for each in names) and not self._is_users(path, status):
            return names
        self.created.discard(path)
        return self._originals.ensure(path, status)

    def _is_users(self, path: str, status: os.stat_result) -> bool:
        if path in self.created and self._authors.belongs_to_run(path, status):
            return False
        home = self._originals.home_of(path)
        # Python's hooks do not see a child fill a temporary folder.
        is_childs = not self._has_library and is_temporary(home, self._project)
        return not (
            self.is_exempt(home) or (is_childs and self.created.intersection(parents(home)))
        )

    def _mark_changed(self, originals: list[Original]) -> None:
        for original in originals:
            original.is_changed = True
            self._backup.save(original)
            if self.read.intersection(original.places):
                self.read_first.add(original)

    def _needs_copy(self, names: list[Original]) -> bool:
        return bool(names) and not self._backup.has_copy(names[0])

    def _keep_content(self, names: list[Original], path: str) -> None:
        if self._needs_copy(names):
            content.copy(path, self._backup.copy_path(names[0]), self._on_progress)


def _can_write(path: str, status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and _is_writable(path)


def _can_rename(path: str) -> bool:
    return os.path.lexists(path) and _is_writable(os.path.dirname(path))


def _is_writable(path: str) -> bool:
    return os.access(path, os.W_OK)
