"""Keeps two samebits commands from working on the same files at once."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from samebits.workspace.home import HOST, explaining_write_errors, subfolder


@contextmanager
def alone_in(project: str, on_wait: Callable[[], None]) -> Iterator[None]:
    """Wait for other checks in the folder, which would take our runs' files for the user's."""
    import filelock

    with explaining_write_errors():
        name = hashlib.sha256(os.fsencode(f"{HOST} {project}")).hexdigest()[:32]
        lock = filelock.FileLock(subfolder("locks") / name)
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            on_wait()
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def recovering() -> Iterator[None]:
    """Wait for any other command that is putting back a killed check's files."""
    import filelock

    with filelock.FileLock(subfolder("locks") / f"recovery-{HOST}"):
        yield
