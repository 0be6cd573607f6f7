"""Knows which of the user's files is at a path, while a run moves and replaces them."""

from __future__ import annotations

import os
import stat

from samebits.workspace.authors import Authors
from samebits.workspace.backup import Backup, Original
from samebits.workspace.paths import Inode, inode_of, moved, parents, status_of


class Originals:
    """An index of one backup. A file has an original for each of its names that the run touches."""

    def __init__(self, backup: Backup, authors: Authors) -> None:
        self._backup, self._authors = backup, authors
        self._by_inode: dict[Inode, list[Original]] = {}
        self._moved_folders: list[Original] = []

    def of(self, inode: Inode) -> list[Original]:
        """Return the originals of all the known names of a file."""
        return self._by_inode.get(inode, [])

    def ensure(self, path: str, status: os.stat_result) -> list[Original]:
        """Take what is at the path for the user's. Returns the originals of all its names."""
        inode = inode_of(status)
        belongs_to_run = self._authors.belongs_to_run(path, status)
        if self.of(inode) and self._is_another_version(self.of(inode), belongs_to_run):
            self._forget(inode)  # that one is kept as well
        if not any(path in original.places for original in self.of(inode)):
            self._add_name(path, status)
        for original in self.of(inode):
            if not (belongs_to_run and original.is_changed):
                original.describe(status)
                self._backup.save(original)
        if not belongs_to_run:
            self._authors.take_over(status)
        return self.of(inode)

    def notice_new_file(self, path: str) -> None:
        """Forget a removed file whose inode has gone to one that the run is creating."""
        if self._authors.is_new(path) and (status := status_of(path)):
            self._forget(inode_of(status))

    def follow(self, folder: Original) -> None:
        """Note that a folder is about to be renamed."""
        if folder not in self._moved_folders:
            self._moved_folders.append(folder)

    def home_of(self, path: str) -> str:
        """Return where a path will be once the user's folders have their names back."""
        for parent in parents(path) if self._moved_folders else ():
            for folder in self._moved_folders:
                if parent in folder.places and folder.is_at(parent):
                    return moved(path, parent, folder.path)
        return path

    def _is_another_version(self, names: list[Original], belongs_to_run: bool) -> bool:
        """Tell whether someone else has saved over these, or has a new file at their inode."""
        if self._backup.has_copy(names[0]):
            return not belongs_to_run
        places = (
            (name, at) for name in names for at in (*name.places, self._backup.link_path(name))
        )
        return not any(name.is_at(place) for name, place in places)

    def _add_name(self, path: str, status: os.stat_result) -> None:
        names = self.of(inode_of(status))
        original = self._backup.add(self.home_of(path))
        original.describe(status)
        original.places = [path]
        original.target = os.readlink(path) if stat.S_ISLNK(status.st_mode) else ""
        if changed := next((name for name in names if name.is_changed), None):
            for fact in "mode", "owner", "times", "size", "is_changed":
                setattr(original, fact, getattr(changed, fact))
        original.copy_number = names[0].copy_number if names else original.copy_number
        self._backup.save(original)
        self._by_inode[inode_of(status)] = [*names, original]

    def _forget(self, inode: Inode) -> None:
        for original in self._by_inode.pop(inode, []):
            original.inode, original.places = 0, []
            self._backup.save(original)
