"""Puts the user's files back as a run found them, and never undoes what someone else saved.

Each step can be repeated, so a restoration that is killed is finished by the next.
"""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from samebits.errors import SamebitsError
from samebits.workspace import content, databases
from samebits.workspace.authors import Authors
from samebits.workspace.authorship import Author, author_of
from samebits.workspace.backup import Backup, Original
from samebits.workspace.home import DISPLACED
from samebits.workspace.notes import Notes
from samebits.workspace.other_writers import OtherWriters
from samebits.workspace.paths import entry_path, is_folder, moved, parents

_BOTH_KEPT = (
    "warning: something else changed {} during the check; both are kept: it stays as it is now, "
    "and the one from before is {}"
)
_BOTH_ADDED = "warning: something else added to {} during the check, so the runs' lines stay in it"
_DISPLACED = (
    "something else may have written to {} while a run did; that version is kept under {}, and can "
    "be deleted if you miss nothing"
)
_MADE_WAY = "warning: something else saved {} where a folder of yours belongs; it is now {}"
_IN_USE = (
    "warning: something else uses the database {}, so the runs' changes stay in it; the one from "
    "before is {}"
)
_SAVED_ELSEWHERE = "warning: a run renamed {} to {}, which stays, since something else wrote to it"
_LOST = (
    "warning: {} could not be put back: a run renamed it, and something else then moved, replaced "
    "or deleted it"
)


class Restoration:
    """The putting back of all that one backup holds."""

    def __init__(self, backup: Backup, authors: Authors, notes: Notes) -> None:
        self.put_back: list[Original] = []
        self._backup, self._authors, self._notes = backup, authors, notes
        self._check = backup.folder.parents[1]
        self._others = OtherWriters()
        self._changed = [original for original in backup.originals if original.is_changed]
        self._folders = {each.path for each in self._changed if stat.S_ISDIR(each.mode)}
        gone = {each.path for each in self._changed if each.is_moved or each.is_removed}
        self._gone = self._folders & gone
        self._reverted = set(backup.records["reverting"])  # the numbers of their copies
        self._by_inode: dict[int, list[Original]] = {}
        for original in filter(lambda each: stat.S_ISREG(each.mode), backup.originals):
            self._by_inode.setdefault(original.inode, []).append(original)

    def run(self) -> None:
        """Restore all and remove the backup, or raise SamebitsError and leave what is not back."""
        self._backup.must_record = False
        if not self._backup.records["parked"]:
            self._leave_shared_databases()
            try:
                self._park()
            except SamebitsError:
                self._restore_all(filter(Original.has_stayed, self._changed))
                raise
        self._restore_all(self._changed)
        for home in sorted(self._folders, reverse=True):
            if is_folder(home) and stat.S_ISDIR(self._backup.latest[home].mode):
                _set_attributes(self._backup.latest[home], home)
        self._backup.close()
        shutil.rmtree(self._backup.folder)

    def _leave_shared_databases(self) -> None:
        """Leave a database and all its companions as they are, if someone else uses any of them."""
        for members in databases.groups(self._changed, self._backup.latest):
            database = members[0]
            if any(self._is_in_use(each, is_companion=each is not database) for each in members):
                self._leave_database(database, members)

    def _is_in_use(self, member: Original, is_companion: bool) -> bool:
        """Tell whether someone else has written to the file, or holds a companion open.

        A connection that holds only the database open takes no harm from a restoration.
        """
        path = member.path
        if member.is_back or member.copy_number in self._reverted or not os.path.lexists(path):
            return False
        is_held = is_companion and self._others.furthest(path) >= 0
        return is_held or self._author(path, member) is Author.OTHER

    def _leave_database(self, database: Original, members: list[Original]) -> None:
        if self._backup.has_copy(database):
            beside = _free_name(database.path, "original")
            self._notes.add(_IN_USE, database.path, beside)
            for each in members:
                copy = self._backup.copy_path(each)
                if kept := copy if os.path.exists(copy) else self._kept_as(each):
                    content.copy(kept, moved(each.path, database.path, beside))
        for each in members:
            each.is_back = True
            self._backup.save(each)

    def _restore_all(self, originals: Iterable[Original]) -> None:
        failures: dict[str, str] = {}
        # Folders come before what is in them, and a name's last version before its earlier ones.
        for original in sorted(originals, key=lambda each: (each.path, -each.number)):
            if original.is_back or failures.keys() & {original.path, *parents(original.path)}:
                continue
            try:
                self._restore(original)
            except OSError as error:
                kept = self._kept_as(original) or self._backup.folder
                failures[original.path] = f"({error.strerror}); its original is kept in {kept}"
            else:
                original.is_back = True
                self._backup.save(original)
        if failures:
            told = (f"{home} {failure}" for home, failure in failures.items())
            raise SamebitsError("could not put back " + ", nor ".join(told))

    def _park(self) -> None:
        """Take all that was renamed out of the way first, since two may have swapped names."""
        present = [(path, each) for each in self._changed for path in each.places]
        for path, original in sorted(present, key=lambda pair: pair[0]):
            if stat.S_ISDIR(original.mode) and original.is_at(path):
                _make_accessible(path)
        for path, original in sorted(present, key=lambda pair: pair[0], reverse=True):
            parked = self._parking_name(original)
            if original.is_moved and original.is_at(path) and not os.path.lexists(parked):
                try:
                    if self._backup.has_copy(original) and not self._revert(original, path):
                        self._notes.add(_SAVED_ELSEWHERE, original.path, path)
                        continue
                    self._rename(path, parked)
                except OSError as error:
                    raise SamebitsError(
                        f"could not put back {original.path} ({error.strerror}); it is now {path}"
                    ) from error
        self._backup.record("parked", 0, True)

    def _parking_name(self, original: Original) -> str:
        """Return a temporary name on its own file system, in a folder that stays in place."""
        above = [parent for parent in parents(original.path) if parent in self._gone]
        folder = os.path.dirname(above[-1] if above else original.path)
        run = f"{self._check.name}-{self._backup.folder.name}"
        return os.path.join(folder, f".samebits-{run}-{original.number}")

    def _kept_as(self, original: Original) -> str | None:
        """Return where the file itself is, or else its copy."""
        link = self._backup.link_path(original)
        copy = self._backup.copy_path(original)
        itself = [link] if original.inode or not os.path.exists(copy) else []
        return next(filter(os.path.lexists, [self._parking_name(original), *itself, copy]), None)

    def _restore(self, original: Original) -> None:
        if not original.mode:
            if os.path.lexists(original.path):  # what the run left beside a database
                self._make_way(original.path, original)
        elif stat.S_ISDIR(original.mode):
            self._restore_folder(original)
        elif stat.S_ISREG(original.mode):
            self._restore_file(original)
        else:
            self._restore_other(original)

    def _restore_folder(self, original: Original) -> None:
        home, parked = original.path, self._parking_name(original)
        if os.path.lexists(home) and not is_folder(home) and not self._make_way(home, original):
            beside = _free_name(home, "saved")
            self._notes.add(_MADE_WAY, home, beside)
            os.rename(home, beside)
        if home in self._gone and is_folder(home) and not original.is_at(home):
            self._empty(home, original)
        if original.is_moved and not original.is_removed and not os.path.lexists(parked):
            if not original.is_at(home):
                self._notes.add(_LOST, home)
        elif os.path.lexists(parked):
            if os.path.lexists(home):
                self._merge(home, parked, original)
            self._rename(parked, home)
            self.put_back.append(original)
        elif not os.path.lexists(home):
            os.makedirs(home)
            self.put_back.append(original)
        if is_folder(home):
            _make_accessible(home)

    def _empty(self, folder: str, original: Original) -> None:
        """Remove the run's files from a folder that took the user's name, lest the two be mixed."""
        _make_accessible(folder)
        for path in (os.path.join(folder, name) for name in os.listdir(folder)):
            if is_folder(path):
                self._empty(path, original)
            if path not in self._backup.latest and not (is_folder(path) and os.listdir(path)):
                self._make_way(path, original)

    def _merge(self, new: str, old: str, original: Original) -> None:
        """Empty a folder that took the name of the user's into that one."""
        _make_accessible(new)
        for name in os.listdir(new):
            source, target = os.path.join(new, name), os.path.join(old, name)
            if is_folder(source) and is_folder(target):
                self._merge(source, target, original)
            elif not os.path.lexists(target):
                self._rename(source, target)
            elif not self._make_way(source, original):
                beside = _free_name(target, "original")
                self._notes.add(_BOTH_KEPT, source, os.path.join(new, os.path.basename(beside)))
                os.rename(target, beside)
                os.rename(source, target)
        os.rmdir(new)

    def _restore_file(self, original: Original) -> None:
        home, kept = original.path, self._kept_as(original)
        copy = self._backup.copy_path(original)
        if original.is_at(home) and self._backup.latest[home] is original:
            self._restore_in_place(original)
            return
        if kept is None:
            if original.is_moved:
                self._notes.add(_LOST, home)
            return
        is_link = kept == self._backup.link_path(original)
        if is_link and os.path.exists(copy) and not self._revert(original, kept):
            self._displace(kept, home)  # another job went on writing to the removed file
            kept = copy
        if os.path.lexists(home) and not self._make_way(home, original):
            self._put_beside(original, kept)
            return
        if kept != copy:
            _set_attributes(original, kept)
        self._place(original, kept, home)
        self.put_back.append(original)

    def _restore_in_place(self, original: Original) -> None:
        home, before = original.path, os.lstat(original.path)
        if not self._backup.has_copy(original):
            if self._author(home, original) is Author.OTHER:
                return
        elif not self._revert(original, home):
            self._put_beside(original, self._backup.copy_path(original))
            return
        if os.path.lexists(parked := self._parking_name(original)):
            os.remove(parked)  # the run gave it its old name as a second one
        _set_attributes(original, home)
        if os.lstat(home).st_ctime_ns != before.st_ctime_ns:
            self.put_back.append(original)

    def _revert(self, original: Original, path: str) -> bool:
        """Give the file its old bytes, unless someone else has written to it."""
        copy = self._backup.copy_path(original)
        mode = stat.S_IMODE(os.lstat(path).st_mode)
        if not os.access(path, os.R_OK | os.W_OK):
            self._authors.before_renaming(path, None)
            os.chmod(path, mode | stat.S_IRUSR | stat.S_IWUSR)
        if content.is_equal(copy, path):
            return True
        # An earlier attempt may have left it half done, which would pass for someone else's.
        is_retry = original.copy_number in self._reverted
        author = Author.UNSURE if is_retry else self._author(path, original)
        if author is Author.OTHER:
            if stat.S_IMODE(os.lstat(path).st_mode) != mode:
                os.chmod(path, mode)
            return False
        if author is Author.UNSURE:
            self._displace(path, original.path)
        self._reverted.add(original.copy_number)
        self._backup.record("reverting", original.copy_number, True)
        content.overwrite(copy, path)
        return True

    def _restore_other(self, original: Original) -> None:
        """Put back a link or a pipe, which can be made anew.

        A socket is useless without its process.
        """
        home, parked = original.path, self._parking_name(original)
        is_link, is_parked = stat.S_ISLNK(original.mode), os.path.lexists(parked)
        if is_link and os.path.islink(home) and os.readlink(home) == original.target:
            if is_parked:
                os.remove(parked)
        elif is_parked or is_link or (stat.S_ISFIFO(original.mode) and not original.is_at(home)):
            if os.path.lexists(home) and not self._make_way(home, original):
                home = _free_name(home, "original")
                self._notes.add(_BOTH_KEPT, original.path, home)
            os.makedirs(os.path.dirname(home), exist_ok=True)
            if is_parked:
                os.rename(parked, home)
            else:
                os.symlink(original.target, home) if is_link else os.mkfifo(home)
            self.put_back.append(original)
        elif not original.is_at(home):
            return
        _set_attributes(original, home)

    def _put_beside(self, original: Original, kept: str) -> None:
        """Leave someone else's version in place, with the original next to it if that differs."""
        home = original.path
        is_file = os.path.isfile(home) and not os.path.islink(home)
        is_first = not os.path.lexists(f"{home}.samebits-original")
        if is_file and content.is_equal(home, kept):
            self._discard(original, kept)
        elif is_file and not is_first and content.begins_with(home, kept):
            self._notes.add(_BOTH_ADDED, home)
            self._discard(original, kept)
        else:
            beside = _free_name(home, "original")
            self._notes.add(_BOTH_KEPT, home, beside)
            self._place(original, kept, beside)

    def _discard(self, original: Original, kept: str) -> None:
        if kept == self._parking_name(original):
            os.remove(kept)

    def _place(self, original: Original, kept: str, path: str) -> None:
        if kept == self._backup.copy_path(original):  # its other names may need it too
            os.makedirs(os.path.dirname(path), exist_ok=True)
            content.copy(kept, path)
        else:
            self._rename(kept, path)
        _set_attributes(original, path)

    def _make_way(self, path: str, original: Original) -> bool:
        """Remove what the run put in the place of the user's. False if that is someone else's."""
        if path == original.path and self._backup.latest[path] is not original:
            return False
        if entry_path(path) != path:  # a link has come in its way, and leads to another file
            return False
        inside = [path]
        for parent, folders, files in os.walk(path) if is_folder(path) else ():
            inside += [os.path.join(parent, name) for name in folders + files]
        to_check = [each for each in inside if not self._is_spare_name(each)]
        authors = {each: self._author(each, original) for each in to_check}
        if Author.OTHER in authors.values():
            return False
        for each in filter(is_folder, inside):
            _make_accessible(each)
        for each in reversed(inside):
            if authors.get(each) is Author.UNSURE:
                self._displace(each, each)
            self._authors.before_renaming(each, None)  # it may have other names
            os.rmdir(each) if is_folder(each) else os.remove(each)
        return True

    def _is_spare_name(self, path: str) -> bool:
        """Tell whether it is a further name for a restored file, and so seems changed."""
        for original in self._by_inode.get(os.lstat(path).st_ino, ()):
            kept = self._kept_as(original) if original.copy_number in self._reverted else None
            for name in filter(None, (original.path if original.is_back else None, kept)):
                if name != path and original.is_at(name) and os.path.samefile(name, path):
                    return True
        return False

    def _author(self, path: str, original: Original) -> Author:
        return author_of(path, original, self._authors, self._others)

    def _displace(self, path: str, name: str) -> None:
        """Keep a copy for good, unless the check has the very same already."""
        if not os.path.isfile(path) or os.path.islink(path) or not os.path.getsize(path):
            return
        folder = self._check / DISPLACED
        self._notes.add(_DISPLACED, name, str(folder))
        for number in count(1):
            kept = Path(folder, str(number), os.path.basename(name))
            if not kept.exists():
                kept.parent.mkdir(parents=True, exist_ok=True)
                content.copy(path, str(kept))
                return
            if content.is_equal(str(kept), path):
                return

    def _rename(self, source: str, target: str) -> None:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        self._authors.before_renaming(source, None)
        os.rename(source, target)


def _set_attributes(original: Original, path: str) -> None:
    """Set the owner, mode and times as far as we may: a file that we can write need not be ours."""
    status = os.lstat(path)
    with suppress(PermissionError, AttributeError):
        if [status.st_uid, status.st_gid] != list(original.owner):
            os.lchown(path, *original.owner)
    with suppress(PermissionError, NotImplementedError):
        if not stat.S_ISLNK(status.st_mode) and os.lstat(path).st_mode != original.mode:
            os.chmod(path, stat.S_IMODE(original.mode))
        if status.st_mtime_ns != original.times[1]:
            access, modification = original.times
            os.utime(path, ns=(access, modification), follow_symlinks=not os.path.islink(path))


def _make_accessible(folder: str) -> None:
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        with suppress(PermissionError):
            os.chmod(folder, os.lstat(folder).st_mode | stat.S_IRWXU)


def _free_name(path: str, label: str) -> str:
    names = (f"{path}.samebits-{label}{f'-{n}' if n else ''}" for n in count())
    return next(name for name in names if not os.path.lexists(name))
