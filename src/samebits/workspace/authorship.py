"""Decides, once a run has ended, whether what is in a file may be undone."""

from __future__ import annotations

import os
import stat
from enum import Enum

from samebits.workspace import content
from samebits.workspace.authors import Authors
from samebits.workspace.backup import Original
from samebits.workspace.other_writers import OtherWriters


class Author(Enum):
    """Who wrote what is in a file now."""

    RUN = "the run alone"  # it is undone
    UNSURE = "the run, and perhaps someone else"  # it is undone, and a copy is kept
    OTHER = "someone else"  # it stays


def author_of(path: str, original: Original, authors: Authors, others: OtherWriters) -> Author:
    """Decide who wrote what is at the path."""
    authors.catch_up()
    status = os.lstat(path)
    if (version := authors.version_of(status)) is None:
        return Author.OTHER
    if not stat.S_ISREG(status.st_mode):
        return Author.RUN
    is_settled = version.state is not None
    if is_settled and not version.is_written:
        return Author.RUN
    if is_settled and version.is_fully_seen and others.are_ruled_out(path):
        return Author.RUN
    if others.furthest(path) > original.size:  # it has added to the file
        return Author.OTHER
    # Keeping each run's checkpoint would fill the disk, and nobody else adds to one.
    is_checkpoint = is_settled and version.is_whole
    is_checkpoint &= original.is_hidden or content.is_large(status)  # an earlier run's name
    return Author.RUN if is_checkpoint else Author.UNSURE
