"""The rules for databases, whose companion files are replayed into them when they are opened.

A database and its companions go back together or not at all, or it would be corrupted.
The program's own processes import this module, so it must stay light.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from samebits.workspace.backup import Original

_INDEX = "-shm"  # shared memory: SQLite rebuilds it, and an old one would mislead its other users
_JOURNAL = "-journal"  # written for each commit, unless there is a write-ahead log
_WRITE_AHEAD_LOGS = "-wal", ".wal"  # SQLite's and DuckDB's
SQLITE_COMPANIONS = _JOURNAL, "-wal", _INDEX  # after the database's name


class Commits:
    """Tells another job's commits from the run's, by counting the journals that the run has open.

    Another job need never close a database, but each of its commits closes a journal.
    """

    def __init__(self) -> None:
        self._open_journals = Counter[str]()

    def opened_by_run(self, path: str) -> None:
        """Note a file that the run has opened for writing, in case it is a journal."""
        if path.endswith(_JOURNAL):
            self._open_journals[path] += 1

    def closed(self, path: str) -> str | None:
        """Note anyone's close of a file. Return the database, if this was another job's commit."""
        if self._open_journals[path]:
            self._open_journals[path] -= 1
            return None
        return _database_of(path) if path.endswith(_JOURNAL) else None


def is_companion(path: str, databases: Container[str]) -> bool:
    """Tell whether the path is that of a journal, log or index of one of these files."""
    return _database_of(path) in databases


def is_index(path: str, databases: Container[str]) -> bool:
    """Tell whether the path is that of the index of one of these files, which is not to be kept."""
    return path.endswith(_INDEX) and is_companion(path, databases)


def replayed_into(path: str) -> str | None:
    """Return the database whose write-ahead log this is. Whoever opens that next may replay it."""
    return _database_of(path) if path.endswith(_WRITE_AHEAD_LOGS) else None


def groups(changed: Iterable[Original], latest: Mapping[str, Original]) -> list[list[Original]]:
    """Return each database that stayed in place and has changed companions, followed by those."""
    found: dict[Original, list[Original]] = {}
    for companion in changed:
        database = latest.get(_database_of(companion.path) or "")
        if database and database.has_stayed() and not companion.is_moved:
            found.setdefault(database, [database]).append(companion)
    return list(found.values())


def _database_of(path: str) -> str | None:
    """Return the database whose companion this would be, by its name."""
    endings = filter(path.endswith, (*SQLITE_COMPANIONS, *_WRITE_AHEAD_LOGS))
    return next((path.removesuffix(ending) for ending in endings), None)
