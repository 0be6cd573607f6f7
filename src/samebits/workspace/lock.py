"""Keeps two samebits commands from working on the same files at once."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from samebits.workspace.home import HOST, advising, subfolder


@contextmanager
def alone_in(project: str, on_wait: Callable[[], None]) -> Iterator[None]:
    """Two checks in one folder would each take the other's files for the user's own."""
    import filelock

    with advising():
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
    """Two commands that start together must not both put back a killed check's files."""
    import filelock

    with filelock.FileLock(subfolder("locks") / f"recovery-{HOST}"):
        yield
