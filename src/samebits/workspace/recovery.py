"""Finishes the work of checks that were killed."""

from __future__ import annotations

import json
import os
import shutil
import stat
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from samebits.errors import SamebitsError
from samebits.workspace import protocol, scratch
from samebits.workspace.authors import RecordedAuthors
from samebits.workspace.backup import ENDED, RECORDS, Backup
from samebits.workspace.home import BACKUPS, OLD_BACKUPS, abandoned_checks
from samebits.workspace.lock import recovering
from samebits.workspace.notes import UNTOLD, Notes
from samebits.workspace.paths import outermost
from samebits.workspace.restore import Restoration
from samebits.workspace.signals import uninterrupted

_DYING = 10.0  # seconds after its last sign of life in which a run may still have written
_OLD_KINDS = {"folder": stat.S_IFDIR, "link": stat.S_IFLNK}


def recover(tell: Callable[[str], object]) -> None:
    """Put back what killed checks left changed, and tell all that they had not told."""
    if os.environ.get(protocol.ADDRESSES_VARIABLE):
        return  # the check around us would undo it
    for check in filter(_is_unfinished, abandoned_checks()):
        with recovering():
            notes = Notes(check)
            try:
                _recover(check, notes)
            except (SamebitsError, OSError) as error:
                tell(f"warning: an earlier check was killed, and samebits {error}")
            for note in notes.as_text():
                tell(note)
            notes.mark_told()


def _is_unfinished(check: Path) -> bool:
    return (check / UNTOLD).exists() or any(
        any(check.glob(f"{name}/*")) for name in (BACKUPS, OLD_BACKUPS)
    )


def _recover(check: Path, notes: Notes) -> None:
    for old in sorted(check.glob(f"{OLD_BACKUPS}/*")):
        _convert(old, check / BACKUPS / old.name)
    for folder in sorted(check.glob(f"{BACKUPS}/*")):
        with closing(Backup(folder)) as backup:
            ended = _end_of_run(backup)
            scratch.remove(backup.records["scratch"].get(0))
            with closing(RecordedAuthors(backup, ended)) as authors, uninterrupted():
                restoration = Restoration(backup, authors, notes)
                try:
                    restoration.run()
                finally:
                    if homes := outermost({each.path: None for each in restoration.put_back}):
                        listed = notes.listing(homes, "put-back.txt")
                        notes.add("recovered {} from a check that was killed", listed)


def _end_of_run(backup: Backup) -> float:
    """Return when the run's last process was gone. The one that ends them may still be at work."""
    marker, latest = backup.folder / ENDED, (backup.folder / RECORDS).stat().st_mtime + _DYING
    deadline = min(latest, time.time() + _DYING)
    while backup.originals and not marker.exists() and time.time() < deadline:
        time.sleep(0.02)
    if not marker.exists():
        with suppress(OSError):  # our own records must not count as the run's
            marker.touch()
            os.utime(marker, (latest, latest))
        return latest
    return marker.stat().st_mtime


def _convert(old: Path, folder: Path) -> None:
    """Take over a backup of the first release, which had a folder for each file."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / ENDED).touch()
    with closing(Backup(folder)) as backup:
        for about in old.glob("*/about.json"):
            path, kind, mode, _, _, target = json.loads(about.read_bytes())
            if kind in _OLD_KINDS:
                original = backup.add(path)
                original.mode, original.target = _OLD_KINDS[kind] | mode, target
                original.times = (time.time_ns(),) * 2
                original.owner = about.stat().st_uid, about.stat().st_gid
                original.is_changed = True
                backup.save(original)
            for kept in filter(os.path.lexists, map(about.with_name, ("original", "foreign"))):
                original = backup.add(path)
                original.describe(kept.lstat())
                original.inode, original.is_changed = 0, True
                backup.save(original)
                kept.rename(backup.link_path(original))
    shutil.rmtree(old)
