"""The files that a database keeps beside itself, and replays into itself when it is opened."""

INDEX = "-shm"  # shared memory: SQLite rebuilds it, and an old one would mislead its other users
ROLLBACK_JOURNAL = "-journal"  # written for each commit, unless there is a write-ahead log
SQLITE_COMPANIONS = ROLLBACK_JOURNAL, "-wal", INDEX  # after the database's name
WRITE_AHEAD_LOGS = "-wal", ".wal"  # SQLite's and DuckDB's


def database_of(path: str) -> str | None:
    """The database whose companion this would be, by its name."""
    endings = filter(path.endswith, (*SQLITE_COMPANIONS, *WRITE_AHEAD_LOGS))
    return next((path.removesuffix(ending) for ending in endings), None)
