"""A private folder with a short, plain name, for a run's socket."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path


def make() -> str:
    """Make the folder. It is hidden and outside TMPDIR, which job scripts like to empty."""
    parent = "/tmp" if os.name == "posix" and os.access("/tmp", os.W_OK) else None
    return os.path.realpath(tempfile.mkdtemp(prefix=".samebits-", dir=parent))


def plain_name(library: Path, folder: str) -> Path:
    """Return a path to the library without the spaces and colons at which LD_PRELOAD splits."""
    if not {" ", ":"} & set(str(library)):
        return library
    (link := Path(folder, library.name)).symlink_to(library)
    return link


def remove(folder: str | None) -> None:
    """Remove a folder that `make` made, if it is still there."""
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
