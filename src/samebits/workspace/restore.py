"""Puts the user's files back as a run found them, and never undoes what someone else saved.

Each step can be repeated, so a restoration that is killed is finished by the next.
"""

from __future__ import annotations

import os
import shutil
import stat
from contextlib import suppress
from enum import Enum
from itertools import count
from pathlib import Path

from samebits.errors import SamebitsError
from samebits.workspace import content
from samebits.workspace.authors import Authors
from samebits.workspace.guard import LARGE, database_of
from samebits.workspace.home import DISPLACED
from samebits.workspace.notes import Notes
from samebits.workspace.other_writers import OtherWriters
from samebits.workspace.paths import is_folder, parents
from samebits.workspace.vault import Original, Vault

_BOTH_KEPT = (
    "warning: something else changed {} during the check; both are kept: its version is in place, "
    "and the one from before is {}"
)
_BOTH_ADDED = "warning: something else added to {} during the check, so the runs' lines stay in it"
_DISPLACED = (
    "something else may have written to {} while a run did; that version is kept under {}, and can "
    "be deleted if you miss nothing"
)
_MADE_WAY = "warning: something else saved {} where a folder of yours belongs; it is now {}"
_LOST = "warning: a run renamed {}, and something else then moved or replaced it"


class Author(Enum):
    """Who wrote what is in a file now."""

    RUN = "the run alone"
    UNSURE = "the run, and perhaps someone else"
    OTHER = "someone else"


class Restoration:
    """Empties one vault."""

    def __init__(self, vault: Vault, authors: Authors, notes: Notes) -> None:
        self.put_back: list[Original] = []
        self._vault, self._authors, self._notes = vault, authors, notes
        self._check = vault.folder.parents[1]
        self._others = OtherWriters()
        self._changed = [original for original in vault.originals if original.is_changed]
        self._latest = {original.home: original for original in vault.originals}
        self._folders = {each.home for each in self._changed if stat.S_ISDIR(each.mode)}
        self._left_to_others: set[str] = set()
        self._reverted = set(vault.records["reverting"])  # the numbers of their copies
        self._by_inode: dict[int, list[Original]] = {}
        for original in filter(lambda each: stat.S_ISREG(each.mode), vault.originals):
            self._by_inode.setdefault(original.inode, []).append(original)

    def run(self) -> None:
        """Restore all and remove the vault, or raise SamebitsError and leave what is not back."""
        self._vault.must_record = False
        self._park()
        failures: dict[str, str] = {}
        # Folders come before what is in them, and a name's last version before its earlier ones.
        for original in sorted(self._changed, key=lambda each: (each.home, -each.number)):
            if original.is_back or failures.keys() & {original.home, *parents(original.home)}:
                continue
            try:
                self._restore(original)
            except OSError as error:
                kept = self._kept_as(original) or self._vault.folder
                failures[original.home] = f"({error.strerror}); its original is kept in {kept}"
            else:
                original.is_back = True
                self._vault.save(original)
        if failures:
            told = (f"{home} {failure}" for home, failure in failures.items())
            raise SamebitsError("could not put back " + ", nor ".join(told))
        for home in sorted(self._folders, reverse=True):
            if is_folder(home) and stat.S_ISDIR(self._latest[home].mode):
                _set_attributes(self._latest[home], home)
        self._vault.close()
        shutil.rmtree(self._vault.folder)

    def _park(self) -> None:
        """Take all that was renamed out of the way first, since two may have swapped names."""
        if self._vault.records["parked"]:
            return
        present = [(path, each) for each in self._changed for path in each.places]
        for path, original in sorted(present, key=lambda pair: pair[0]):
            if stat.S_ISDIR(original.mode) and original.is_at(path):
                _let_us_in(path)
        for path, original in sorted(present, key=lambda pair: pair[0], reverse=True):
            parking = self._parking(original)
            if original.is_moved and original.is_at(path) and not os.path.lexists(parking):
                try:
                    if self._vault.has_copy(original) and not self._revert(original, path):
                        continue  # someone else saved it under its new name, which it keeps
                    os.makedirs(os.path.dirname(parking), exist_ok=True)
                    self._rename(path, parking)
                except OSError as error:
                    raise SamebitsError(
                        f"could not put back {original.home} ({error.strerror}); it is now {path}"
                    ) from error
        self._vault.record("parked", 0, True)

    def _parking(self, original: Original) -> str:
        """A name on its own file system, in a folder that stays where it is."""
        above = [parent for parent in parents(original.home) if parent in self._folders]
        folder = os.path.dirname(above[-1] if above else original.home)
        run = f"{self._check.name}-{self._vault.folder.name}"
        return os.path.join(folder, f".samebits-{run}-{original.number}")

    def _kept_as(self, original: Original) -> str | None:
        """Where the file itself is, or else its copy."""
        link = self._vault.link_path(original)
        copy = self._vault.copy_path(original)
        itself = [link] if original.inode or not os.path.exists(copy) else []
        return next(filter(os.path.lexists, [self._parking(original), *itself, copy]), None)

    def _restore(self, original: Original) -> None:
        if not original.mode:
            self._remove_journal(original)
        elif stat.S_ISDIR(original.mode):
            self._restore_folder(original)
        elif stat.S_ISREG(original.mode):
            self._restore_file(original)
        else:
            self._restore_other(original)

    def _remove_journal(self, journal: Original) -> None:
        home = journal.home
        is_needed = database_of(home) in self._left_to_others
        if os.path.lexists(home) and not is_needed and self._others.furthest(home) < 0:
            self._make_way(home, journal)

    def _restore_folder(self, original: Original) -> None:
        home, parked = original.home, self._parking(original)
        if os.path.lexists(home) and not is_folder(home) and not self._make_way(home, original):
            beside = _free_name(home, "saved")
            self._notes.add(_MADE_WAY, home, beside)
            os.rename(home, beside)
        if os.path.lexists(parked):
            if os.path.lexists(home):
                self._merge(home, parked, original)
            self._move(parked, home)
            self.put_back.append(original)
        elif not os.path.lexists(home):
            os.makedirs(home)
            self.put_back.append(original)
        _let_us_in(home)

    def _merge(self, new: str, old: str, original: Original) -> None:
        """Empty a folder that took the name of the user's into that one."""
        _let_us_in(new)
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
        home, kept = original.home, self._kept_as(original)
        copy = self._vault.copy_path(original)
        if original.is_at(home) and self._latest[home] is original:
            self._restore_in_place(original)
            return
        if kept is None:
            if original.is_moved:
                self._notes.add(_LOST, home)
            return
        is_link = kept == self._vault.link_path(original)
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
        home, before = original.home, os.lstat(original.home)
        if not self._vault.has_copy(original):
            if self._author(home, original) is Author.OTHER:
                return
        elif not self._revert(original, home):
            self._put_beside(original, self._vault.copy_path(original))
            return
        if (parked := self._parking(original)) and os.path.lexists(parked):
            os.remove(parked)  # the run gave it its old name as a second one
        _set_attributes(original, home)
        if os.lstat(home).st_ctime_ns != before.st_ctime_ns:
            self.put_back.append(original)

    def _revert(self, original: Original, path: str) -> bool:
        """Give the file its old bytes, unless someone else has written to it."""
        copy = self._vault.copy_path(original)
        mode = stat.S_IMODE(os.lstat(path).st_mode)
        if not os.access(path, os.R_OK | os.W_OK):
            self._authors.before_renaming(path, None)
            os.chmod(path, mode | stat.S_IRUSR | stat.S_IWUSR)
        if content.is_equal(copy, path):
            return True
        # An earlier attempt may have left it half done, which would pass for someone else's.
        is_retry = original.content in self._reverted
        author = Author.UNSURE if is_retry else self._author(path, original)
        if author is Author.OTHER:
            if stat.S_IMODE(os.lstat(path).st_mode) != mode:
                os.chmod(path, mode)
            return False
        if author is Author.UNSURE:
            self._displace(path, original.home)
        self._reverted.add(original.content)
        self._vault.record("reverting", original.content, True)
        content.overwrite(copy, path)
        return True

    def _restore_other(self, original: Original) -> None:
        """A link or a pipe is made anew. A socket is of no use without its process."""
        home, parked = original.home, self._parking(original)
        is_link, is_parked = stat.S_ISLNK(original.mode), os.path.lexists(parked)
        if is_link and os.path.islink(home) and os.readlink(home) == original.target:
            if is_parked:
                os.remove(parked)
        elif is_parked or is_link or (stat.S_ISFIFO(original.mode) and not original.is_at(home)):
            if os.path.lexists(home) and not self._make_way(home, original):
                home = _free_name(home, "original")
                self._notes.add(_BOTH_KEPT, original.home, home)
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
        home = original.home
        self._left_to_others.add(home)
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
        if kept == self._parking(original):
            os.remove(kept)

    def _place(self, original: Original, kept: str, path: str) -> None:
        if kept == self._vault.copy_path(original):  # its other names may need it too
            os.makedirs(os.path.dirname(path), exist_ok=True)
            content.copy(kept, path)
        else:
            self._move(kept, path)
        _set_attributes(original, path)

    def _make_way(self, path: str, original: Original) -> bool:
        """Remove what the run put in the place of the user's. False if that is someone else's."""
        if path == original.home and self._latest[path] is not original:
            return False
        inside = [path]
        for parent, folders, files in os.walk(path) if is_folder(path) else ():
            inside += [os.path.join(parent, name) for name in folders + files]
        judged = [each for each in inside if not self._is_spare_name(each)]
        authors = {each: self._author(each, original) for each in judged}
        if Author.OTHER in authors.values():
            return False
        for each in filter(is_folder, inside):
            _let_us_in(each)
        for each in reversed(inside):
            if authors.get(each) is Author.UNSURE:
                self._displace(each, each)
            self._authors.before_renaming(each, None)  # it may have other names
            os.rmdir(each) if is_folder(each) else os.remove(each)
        return True

    def _is_spare_name(self, path: str) -> bool:
        """Whether it is a further name for a file that we have restored, and so seems changed."""
        for original in self._by_inode.get(os.lstat(path).st_ino, ()):
            kept = self._kept_as(original) if original.content in self._reverted else None
            for name in filter(None, (original.home if original.is_back else None, kept)):
                if name != path and original.is_at(name) and os.path.samefile(name, path):
                    return True
        return False

    def _author(self, path: str, original: Original) -> Author:
        self._authors.catch_up()
        status = os.lstat(path)
        if (version := self._authors.version_of(status)) is None:
            return Author.OTHER
        if not stat.S_ISREG(status.st_mode):
            return Author.RUN
        is_settled = version.state is not None
        if is_settled and not version.is_written:
            return Author.RUN
        if is_settled and version.is_watched and self._others.are_ruled_out(path):
            return Author.RUN
        if self._others.furthest(path) > original.size:
            return Author.OTHER
        # Keeping each run's checkpoint would fill the disk, and nobody else adds to one.
        is_checkpoint = is_settled and version.is_whole and status.st_size > LARGE
        return Author.RUN if is_checkpoint else Author.UNSURE

    def _displace(self, path: str, name: str) -> None:
        """Keep a copy for good, unless the check has the very same already."""
        if not os.path.isfile(path) or os.path.islink(path) or not os.path.getsize(path):
            return
        shelf = self._check / DISPLACED
        self._notes.add(_DISPLACED, name, str(shelf))
        for number in count(1):
            kept = Path(shelf, str(number), os.path.basename(name))
            if not kept.exists():
                kept.parent.mkdir(parents=True, exist_ok=True)
                content.copy(path, str(kept))
                return
            if content.is_equal(str(kept), path):
                return

    def _move(self, source: str, target: str) -> None:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        self._rename(source, target)

    def _rename(self, source: str, target: str) -> None:
        self._authors.before_renaming(source, None)
        os.rename(source, target)


def _set_attributes(original: Original, path: str) -> None:
    """As far as we may: a file that we can write need not be ours."""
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


def _let_us_in(folder: str) -> None:
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        with suppress(PermissionError):
            os.chmod(folder, os.lstat(folder).st_mode | stat.S_IRWXU)


def _free_name(path: str, label: str) -> str:
    names = (f"{path}.samebits-{label}{f'-{n}' if n else ''}" for n in count())
    return next(name for name in names if not os.path.lexists(name))
