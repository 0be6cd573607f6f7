"""Waits for the files that a halted run is still writing in the background."""

from __future__ import annotations

import time

from samebits.workspace.other_writers import is_open_for_writing
from samebits.workspace.paths import status_of

_POLL = 0.1
_QUIET = 3.0  # seconds without a change, after which the writers are taken to be done
_QUIET_WHILE_OPEN = 15.0  # a file that stays open for longer is a log
_LONGEST = 300.0  # a thread may write a heartbeat for ever


def wait_for_writers(written: set[str]) -> None:
    """Return once the files have stopped changing. Another thread adds to the set meanwhile."""
    began = changed = time.monotonic()
    known: object = None
    while (now := time.monotonic()) < began + _LONGEST:
        found = {path: status for path in written.copy() if (status := status_of(path))}
        if (state := {path: (s.st_size, s.st_mtime_ns) for path, s in found.items()}) != known:
            known, changed = state, now
        elif now > changed + _QUIET_WHILE_OPEN or (
            now > changed + _QUIET and not any(map(is_open_for_writing, found))
        ):
            return
        time.sleep(_POLL)
