"""A private folder with a short, plain name, for a run's socket and a link to the library."""

from __future__ import annotations

import os
import shutil
import tempfile

_LONGEST = 60  # a socket's whole path may have 104 bytes


def make() -> str:
    """LD_PRELOAD splits at spaces and colons, so neither is in its name."""
    usual = os.path.realpath(tempfile.gettempdir())
    is_fit = len(os.fsencode(usual)) <= _LONGEST and not {" ", ":"} & set(usual)
    parent = usual if is_fit or os.name != "posix" else os.path.realpath("/tmp")
    return tempfile.mkdtemp(prefix="samebits-", dir=parent)


def remove(folder: str | None) -> None:
    """Remove it, if it is still there."""
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
