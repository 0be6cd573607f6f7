"""Keeps what is needed to undo each change, just before a run makes it.

A file is copied only when its bytes are about to change. One that is about to be removed gets a
hard link in the vault, and one that is renamed is followed.
"""

from __future__ import annotations

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from samebits.workspace import content, protocol
from samebits.workspace.authors import Authors
from samebits.workspace.caches import is_cache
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
from samebits.workspace.vault import Original, Vault

LARGE = 16 << 20  # bytes; a smaller file is copied even when that is only a precaution
_OPENS = protocol.OPEN, protocol.REWRITE, protocol.APPEND, protocol.UPDATE


class Permit(NamedTuple):
    """A change that may go ahead."""

    then: Callable[[bool], object] | None = None  # to be told whether the call worked
    is_deferred: bool = False


class Guard:
    """Fills one run's vault, and lists the files that the run uses under their present names."""

    def __init__(
        self,
        vault: Vault,
        authors: Authors,
        project: str,
        ours: Sequence[str],
        on_progress: Callable[[], object],
    ) -> None:
        self.read: set[str] = set()
        self.written: set[str] = set()
        self.created: set[str] = set()  # some may be gone, or someone else's by now
        self.read_first: set[Original] = set()  # that the run read, and then changed
        self.left_under_other_names: set[str] = set()  # written, removed, and out of our reach
        self._vault, self._authors = vault, authors
        self._project, self._ours, self._on_progress = project, ours, on_progress
        self._by_inode: dict[Inode, list[Original]] = defaultdict(list)
        self._homes: set[str] = set()
        self._moved_folders: list[Original] = []
        self._cache_roots: Sequence[str] = Request("", "").cache_roots

    def before(self, request: Request) -> Permit:
        """Make a change safe. Raises OSError if it cannot be."""
        action, path, other, is_watched, self._cache_roots = request
        if action == protocol.READ:
            if not self.is_exempt(path):
                self.read.add(path)
            return Permit()
        self._authors.catch_up()
        if action == protocol.WRITE:
            device, inode = map(int, other.split())
            return self._write((device, inode))
        if action in (protocol.RENAME, protocol.EXCHANGE):
            return self._rename(path, other, action == protocol.EXCHANGE)
        if action == protocol.LINK:
            return self._link(path, other, is_watched)
        if action == protocol.REMOVE:
            return self._remove(path)
        if action == protocol.CLOSED:
            return self._closed(path, other)
        if action == protocol.MADE:
            return self._made(path)
        if (status := status_of(path)) is None:
            return self._create(path, action, is_watched)
        return self._change(path, status, action, is_watched)

    def hide(self, path: str) -> None:
        """Take away a file, or a folder with all in it, until the run's files are restored."""
        if is_folder(path):
            for name in os.listdir(path):
                self.hide(os.path.join(path, name))
        self.created.discard(path)
        for original in self._lose_name(path):
            original.is_hidden, original.places = True, []
            self._vault.save(original)
            os.rmdir(path) if stat.S_ISDIR(original.mode) else os.remove(path)

    def home_of(self, path: str) -> str:
        """Where a path will be once the user's folders have their names back."""
        for parent in parents(path) if self._moved_folders else ():
            for folder in self._moved_folders:
                if parent in folder.places and folder.is_at(parent):
                    return moved(path, parent, folder.home)
        return path

    def is_exempt(self, path: str) -> bool:
        """Whether the path belongs to samebits, to the system or to a library's cache."""
        if any(is_within(path, folder) for folder in (*self._ours, "/proc", "/sys")):
            return True
        return is_cache(path, self._project, self._cache_roots)

    def _create(self, path: str, action: str, is_watched: bool) -> Permit:
        home = self.home_of(path)
        if action in (protocol.TRUNCATE, protocol.ATTRIBUTES) or self.is_exempt(home):
            return Permit()
        if database_of(home) in self._homes and home not in self._homes:
            self._mark_changed([self._add(home)])  # or it would be replayed into the original
        self.created.add(path)
        if action in _OPENS:
            self.written.add(path)
        self._authors.begin(path, writes=True, is_watched=is_watched)
        return Permit(lambda has_worked: self._end(path, has_worked and action in _OPENS))

    def _made(self, path: str) -> Permit:
        if not self.is_exempt(self.home_of(path)):
            self.created.add(path)
            self._authors.made(path)
            if is_file := os.path.isfile(path):
                self.written.add(path)
            self._end(path, is_file)
        return Permit()

    def _change(self, path: str, status: os.stat_result, action: str, is_watched: bool) -> Permit:
        writes = action != protocol.ATTRIBUTES
        if action == protocol.CREATE or (writes and not _can_write(path, status)):
            return Permit()  # it will fail, or it is a pipe or a device
        names = self._by_inode.get(inode_of(status), [])
        # An append destroys nothing, and another copy for each row would fill the disk.
        if not (action == protocol.APPEND and names and self._authors.is_shared(status)):
            names = self._take(path, status)
        if not names and path not in self.created:
            return Permit()
        is_deferred = action == protocol.OPEN and bool(names) and not self._vault.has_copy(names[0])
        if not is_deferred:
            self._mark_changed(names)
            if writes:
                self._keep_content(names, path)
                self.written.add(path)
        self._authors.begin(
            path,
            writes=writes and not is_deferred,
            empties=action == protocol.REWRITE,
            is_watched=is_watched or not writes,
        )
        return Permit(lambda worked: self._end(path, worked and action in _OPENS), is_deferred)

    def _write(self, inode: Inode) -> Permit:
        for original in self._by_inode.get(inode, []):
            for path in *original.places, self._vault.link_path(original):
                if (status := status_of(path)) and inode_of(status) == inode:
                    names = self._take(path, status) if path in original.places else [original]
                    self._mark_changed(names)
                    self._keep_content(names, path)
                    self._authors.wrote(status)
                    self.written.update(original.places)
                    return Permit()
        return Permit()

    def _closed(self, path: str, inode: str) -> Permit:
        status = status_of(path)
        if not inode or (status and status.st_ino == int(inode)):
            self._end(path, False)
        return Permit()

    def _end(self, path: str, has_opened: bool) -> None:
        self._notice_new_file(path)
        self._authors.end(path, has_opened=has_opened)

    def _remove(self, path: str) -> Permit:
        if not _can_rename(path):
            return Permit()
        losing = self._lose_name(path)
        if not losing and path not in self.created:
            return Permit()
        return Permit(lambda _: self._after_renaming(losing, path))

    def _rename(self, source: str, target: str, is_exchange: bool) -> Permit:
        if not (_can_rename(source) and _is_writable(os.path.dirname(target))):
            return Permit()
        if (there := status_of(target)) and os.path.samestat(os.lstat(source), there):
            return Permit()  # it does nothing
        moves = (
            [(source, target), (target, source)] if is_exchange and there else [(source, target)]
        )
        affected = [] if is_exchange else self._lose_name(target)
        # All is worked out before anything is noted, or an exchange would undo itself.
        for note in [self._plan_move(old, new, affected) for old, new in moves]:
            note()
        return Permit(lambda _: self._after_renaming(affected, source, target))

    def _plan_move(self, source: str, target: str, affected: list[Original]) -> Callable[[], None]:
        status = os.lstat(source)
        has_inside = stat.S_ISDIR(status.st_mode)
        names = self._take(source, status)
        mover = next((original for original in names if source in original.places), None)
        if mover:
            mover.is_moved = True
            self._mark_changed([mover])
            if has_inside and mover not in self._moved_folders:
                self._moved_folders.append(mover)
            if stat.S_ISREG(status.st_mode) and status.st_size <= LARGE:
                with suppress(PermissionError):  # in case someone saves over its new name
                    self._keep_content(names, source)
        elif source not in self.created and not self.is_exempt(self.home_of(target)):
            self.created.add(source)  # it comes out of a cache
            self._authors.take_over(status)
        self._authors.before_renaming(source, target)

        def following(paths: set[str] | list[str]) -> list[str]:
            if not has_inside:
                return [target] * (source in paths)
            return [moved(path, source, target) for path in paths if is_within(path, source)]

        carried = self._vault.originals if has_inside else names
        places = [(each, new) for each in carried if (new := following(each.places))]
        created, written = following(self.created), following(self.written)

        def note() -> None:
            self.created.update(created)
            self.written.update(written)
            for original, new in places:
                original.places = list(dict.fromkeys(original.places + new))
                self._vault.save(original)
                affected.append(original)

        return note

    def _after_renaming(self, affected: list[Original], *paths: str) -> None:
        for original in affected:
            original.places = list(filter(original.is_at, original.places))
            self._vault.save(original)
            if original.places:  # it was not removed after all
                with suppress(FileNotFoundError):
                    os.remove(self._vault.link_path(original))
        for path in paths:
            self._authors.after_renaming(path)
            if not os.path.lexists(path):
                self.created.discard(path)
                self.written.discard(path)

    def _link(self, source: str, target: str, is_watched: bool) -> Permit:
        if os.path.lexists(target):
            return Permit()
        if (status := status_of(source)) is None:  # a file that has no name yet
            return self._create(target, protocol.CREATE, is_watched)
        names = self._take(source, status)  # it can now be written under the other name
        if not self.is_exempt(self.home_of(target)):
            self.created.add(target)
            if not names and source not in self.created:
                self._authors.take_over(status)
        self._authors.before_renaming(source, None)
        return Permit(lambda _: self._after_renaming([], source, target))

    def _lose_name(self, path: str) -> list[Original]:
        """Keep what is at the path, if it is the user's. Gives its original."""
        if (status := status_of(path)) is None:
            return []
        losing = [original for original in self._take(path, status) if path in original.places]
        self._mark_changed(losing)
        self._authors.before_renaming(path, None)
        for original in losing if stat.S_ISREG(status.st_mode) else ():
            try:
                os.link(path, self._vault.link_path(original))
            except FileExistsError:
                pass
            except OSError:  # another file system, most likely
                if status.st_nlink > 1 and self._authors.has_written(status):
                    self.left_under_other_names.add(original.home)
                self._keep_content([original], path)
        return losing

    def _take(self, path: str, status: os.stat_result) -> list[Original]:
        """Make sure that what is at the path is the run's own or has an original.

        Gives the originals of all the user's names for that file.
        """
        self._notice_new_file(path)
        names = self._by_inode.get(inode_of(status), [])
        is_runs = self._authors.is_runs(path, status)
        is_known = any(path in original.places for original in names)
        if not is_known and (
            (is_runs and path in self.created) or self.is_exempt(self.home_of(path))
        ):
            return names
        if names and self._is_another_version(names, is_runs):
            self._let_go(inode_of(status))  # that one is kept as well
            names, is_known = [], False
        if not is_known:
            names = self._add_name(path, status, names)
        for original in names:
            if not (is_runs and original.is_changed):
                original.describe(status)
                self._vault.save(original)
        if not is_runs:
            self._authors.take_over(status)
        return names

    def _is_another_version(self, names: list[Original], is_runs: bool) -> bool:
        """Whether someone else has saved over these originals, or has a new file at their inode."""
        if self._vault.has_copy(names[0]):
            return not is_runs
        places = (
            (name, at) for name in names for at in (*name.places, self._vault.link_path(name))
        )
        return not any(name.is_at(place) for name, place in places)

    def _add_name(self, path: str, status: os.stat_result, names: list[Original]) -> list[Original]:
        original = self._add(self.home_of(path))
        original.describe(status)
        original.places = [path]
        original.target = os.readlink(path) if stat.S_ISLNK(status.st_mode) else ""
        if changed := next((name for name in names if name.is_changed), None):
            for fact in "mode", "owner", "times", "size", "is_changed":
                setattr(original, fact, getattr(changed, fact))
        original.content = names[0].content if names else original.content
        self._vault.save(original)
        self.created.discard(path)
        self._by_inode[inode_of(status)] = [*names, original]
        return [*names, original]

    def _add(self, home: str) -> Original:
        self._homes.add(home)
        return self._vault.add(home)

    def _notice_new_file(self, path: str) -> None:
        """It may have the inode of one that was removed."""
        if self._authors.is_new(path) and (status := status_of(path)):
            self._let_go(inode_of(status))

    def _let_go(self, inode: Inode) -> None:
        for original in self._by_inode.pop(inode, []):
            original.inode, original.places = 0, []
            self._vault.save(original)

    def _mark_changed(self, originals: list[Original]) -> None:
        for original in originals:
            original.is_changed = True
            self._vault.save(original)
            if self.read.intersection(original.places):
                self.read_first.add(original)

    def _keep_content(self, names: list[Original], path: str) -> None:
        if names and not self._vault.has_copy(names[0]):
            content.copy(path, self._vault.copy_path(names[0]), self._on_progress)


def database_of(path: str) -> str | None:
    """The database whose journal this would be, by its name."""
    endings = (ending for ending in protocol.JOURNALS if path.endswith(ending))
    return next((path.removesuffix(ending) for ending in endings), None)


def _can_write(path: str, status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and _is_writable(path)


def _can_rename(path: str) -> bool:
    return os.path.lexists(path) and _is_writable(os.path.dirname(path))


def _is_writable(path: str) -> bool:
    return os.access(path, os.W_OK)
