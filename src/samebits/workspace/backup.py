"""The folder that holds what one run took from the user, and records that outlive a kill.

Each record is a line of JSON, written before the change that it describes. A later record of the
same kind and key replaces an earlier one.
"""

from __future__ import annotations

import json
import os
import stat
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from samebits.workspace.paths import is_within, status_of

ENDED = "ended"  # a file that appears once no process of the run is left
RECORDS = "journal"  # the file that holds the records


@dataclass(eq=False)
class Original:
    """One of the user's files, folders or links, as the run found it."""

    number: int
    path: str  # where it belongs
    copy_number: int  # which the names of one file share
    inode: int = 0  # 0 once someone else's version has taken it over
    mode: int = 0  # with its type; 0 for a name that was free, and must be again
    owner: tuple[int, int] = (0, 0)
    times: tuple[int, int] = (0, 0)  # of access and modification
    size: int = 0
    target: str = ""  # of a link
    places: list[str] = field(default_factory=list)  # where it may be now; a rename can fail
    is_changed: bool = False  # rather than only opened
    is_moved: bool = False
    is_removed: bool = False
    is_hidden: bool = False  # an earlier run's, which the check itself took away
    is_back: bool = False

    def describe(self, status: os.stat_result) -> None:
        """Take the attributes to restore from this status."""
        self.inode, self.mode, self.size = status.st_ino, status.st_mode, status.st_size
        self.owner = status.st_uid, status.st_gid
        self.times = status.st_atime_ns, status.st_mtime_ns

    def is_at(self, path: str) -> bool:
        """Tell whether this very file is at the path."""
        status = status_of(path)
        kind = stat.S_IFMT(self.mode)
        return bool(status and (status.st_ino, stat.S_IFMT(status.st_mode)) == (self.inode, kind))

    def has_stayed(self) -> bool:
        """Tell whether it is a regular file that was not moved and is still where it belongs."""
        return stat.S_ISREG(self.mode) and not self.is_moved and self.is_at(self.path)


class Backup:
    """The originals of one run, with their copies."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.must_record = True  # while restoring, a full disk is no reason to stop
        self.records: dict[str, dict[Any, Any]] = defaultdict(dict)  # as they were found
        path = folder / RECORDS
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError):  # cut short, so what it describes never began
                kind, key, value = json.loads(line)
                self.records[kind][key] = value
        self.originals = [Original(**fields) for fields in self.records["original"].values()]
        self.latest = {original.path: original for original in self.originals}  # for each path
        self._file = path.open("ab", buffering=0)

    def record(self, kind: str, key: int | str, value: object) -> None:
        """Append a record. A failure to write is raised only while `must_record` is set."""
        line = b"\n" + json.dumps([kind, key, value]).encode()
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError:
            if self.must_record:
                raise

    def add(self, path: str) -> Original:
        """Return a new original for the path, to be described and then saved.

        Until it is described, it stands for a name that was free and must be free again.
        """
        original = Original(len(self.originals), path, len(self.originals))
        self.originals.append(original)
        self.latest[path] = original
        return original

    def save(self, original: Original) -> None:
        """Record an original's present state."""
        self.record("original", original.number, vars(original))

    def copy_path(self, original: Original) -> str:
        """Return where the original's bytes are kept, once they were about to change."""
        return f"{self.folder}{os.sep}{original.copy_number}.copy"

    def link_path(self, original: Original) -> str:
        """Return where the file itself is kept, once its name was about to go."""
        return f"{self.folder}{os.sep}{original.number}.link"

    def has_copy(self, original: Original) -> bool:
        """Tell whether the original's bytes have been copied, and so are safe from a write."""
        return os.path.exists(self.copy_path(original))

    def is_endangered_by(self, path: str) -> bool:
        """Tell whether moving or deleting the path would take away the backup, or part of it."""
        return is_within(path, str(self.folder)) or is_within(str(self.folder), path)

    def close(self) -> None:
        """Close the file of records."""
        self._file.close()
