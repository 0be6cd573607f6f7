"""Real, absolute paths, and what is at them."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator

Inode = tuple[int, int]  # with its device


def is_within(path: str, folder: str) -> bool:
    """Tell whether the path is the folder or lies below it."""
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def moved(path: str, source: str, target: str) -> str:
    """Return where a path within `source` is once that has been renamed to `target`."""
    return target + path[len(source) :]


def parents(path: str) -> Iterator[str]:
    """Return the folders above a path, nearest first."""
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def outermost(paths: Collection[str]) -> list[str]:
    """Return the paths that lie in none of the others."""
    return [path for path in paths if not any(parent in paths for parent in parents(path))]


def is_folder(path: str) -> bool:
    """Tell whether there is a folder at the path, and not a link to one."""
    return os.path.isdir(path) and not os.path.islink(path)


def entry_path(path: str) -> str:
    """Return the real path of a directory entry, which may itself be a link."""
    parent, last = os.path.split(path.rstrip(os.sep) or path)
    return os.path.normpath(os.path.join(os.path.realpath(parent), last))


def status_of(path: str) -> os.stat_result | None:
    """Return the status of the entry itself, or None if there is none."""
    try:
        return os.lstat(path)
    except OSError:
        return None


def inode_of(status: os.stat_result) -> Inode:
    """Return what identifies a file under all its names."""
    return status.st_dev, status.st_ino
