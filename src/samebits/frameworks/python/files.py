"""Digests the files that a statement uses, since they are among its inputs and its results."""

from __future__ import annotations

import os
import re
from pathlib import PurePath

from samebits.probe import sites
from samebits.trace import digest

_MOST_BYTES = 64 << 20
_LONGEST_PATH = 1000
_CHANGING = "/dev/", "/proc/", "/sys/"


def path_in(value: object) -> str | None:
    """Return the path that a value may be, unless it leads to a library's own files."""
    if not (type(value) is str or issubclass(type(value), PurePath)):
        return None
    text = str(value)
    if len(text) > _LONGEST_PATH or not re.fullmatch(r"[^\0\n]*[./\\][^\0\n]*", text):
        return None
    path = os.path.abspath(text)
    return None if sites.is_installed(path) or "__pycache__" in path else path


def is_of_the_system(path: str) -> bool:
    """Tell whether a path leads to a device, or to what the system says of itself."""
    return path.startswith(_CHANGING) and not path.startswith(("/dev/null", "/dev/shm"))


def name_of(path: str) -> str:
    """Name a file alike in every run."""
    return re.sub(r"tmp\w{8}", "tmp*", os.path.basename(path))


def contents(path: str) -> tuple[int, int] | None:
    """Return the digest of a file's size and beginning, and how many bytes were read."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            data = file.read(min(size := os.path.getsize(path), _MOST_BYTES))
    except OSError:
        return None
    return digest.of_values((size, digest.of_bytes(data))), len(data)
