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
from samebits.workspace.home import OLD_VAULTS, VAULTS, abandoned_checks
from samebits.workspace.lock import recovering
from samebits.workspace.notes import UNTOLD, Notes
from samebits.workspace.paths import outermost
from samebits.workspace.restore import Restoration
from samebits.workspace.signals import uninterrupted
from samebits.workspace.vault import ENDED, JOURNAL, Vault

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
        any(check.glob(f"{name}/*")) for name in (VAULTS, OLD_VAULTS)
    )


def _recover(check: Path, notes: Notes) -> None:
    for old in sorted(check.glob(f"{OLD_VAULTS}/*")):
        _convert(old, check / VAULTS / old.name)
    for folder in sorted(check.glob(f"{VAULTS}/*")):
        with closing(Vault(folder)) as vault:
            ended = _end_of_run(vault)
            scratch.remove(vault.records["scratch"].get(0))
            with closing(RecordedAuthors(vault, ended)) as authors, uninterrupted():
                restoration = Restoration(vault, authors, notes)
                try:
                    restoration.run()
                finally:
                    if homes := outermost({each.path: None for each in restoration.put_back}):
                        listed = notes.listing(homes, "put-back.txt")
                        notes.add("recovered {} from a check that was killed", listed)


def _end_of_run(vault: Vault) -> float:
    """When its last process was gone. The process that ends them may still be at work."""
    marker, latest = vault.folder / ENDED, (vault.folder / JOURNAL).stat().st_mtime + _DYING
    deadline = min(latest, time.time() + _DYING)
    while vault.originals and not marker.exists() and time.time() < deadline:
        time.sleep(0.02)
    if not marker.exists():
        with suppress(OSError):  # our own records must not count as the run's
            marker.touch()
            os.utime(marker, (latest, latest))
        return latest
    return marker.stat().st_mtime


def _convert(old: Path, folder: Path) -> None:
    """Take over a vault of the first release, which had a folder for each file."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / ENDED).touch()
    with closing(Vault(folder)) as vault:
        for about in old.glob("*/about.json"):
            path, kind, mode, _, _, target = json.loads(about.read_bytes())
            if kind in _OLD_KINDS:
                original = vault.add(path)
                original.mode, original.target = _OLD_KINDS[kind] | mode, target
                original.times = (time.time_ns(),) * 2
                original.owner = about.stat().st_uid, about.stat().st_gid
                original.is_changed = True
                vault.save(original)
            for kept in filter(os.path.lexists, map(about.with_name, ("original", "foreign"))):
                original = vault.add(path)
                original.describe(kept.lstat())
                original.inode, original.is_changed = 0, True
                vault.save(original)
                kept.rename(vault.link_path(original))
    shutil.rmtree(old)
