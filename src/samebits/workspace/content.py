"""Copies and compares files without filling in their holes, which can be terabytes for LMDB."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import BinaryIO

LARGE = 16 << 20  # bytes
_CHUNK = 1 << 20


def is_large(status: os.stat_result) -> bool:
    """Tell whether a file is too large to be copied only as a precaution."""
    return status.st_size > LARGE


def copy(source: str, target: str, on_progress: Callable[[], object] = lambda: None) -> None:
    """Make a new file with the source's content and attributes. It appears whole or not at all."""
    unfinished = os.path.join(os.path.dirname(target), ".samebits-unfinished")
    with suppress(FileNotFoundError):
        os.remove(unfinished)
    try:
        os.close(os.open(unfinished, os.O_CREAT | os.O_EXCL, 0o600))
        overwrite(source, unfinished, on_progress)
        with suppress(PermissionError):  # not every file system has modes
            shutil.copystat(source, unfinished)
        os.replace(unfinished, target)
    finally:
        with suppress(FileNotFoundError):
            os.remove(unfinished)


def overwrite(source: str, target: str, on_progress: Callable[[], object] = lambda: None) -> None:
    """Give a file the source's content in place, which keeps its owner and its other names."""
    with open(source, "rb") as wanted, open(target, "r+b") as file:
        size = os.fstat(wanted.fileno()).st_size
        file.truncate(size)
        for offset in _offsets(size, source, target):
            on_progress()
            if (chunk := _chunk(wanted, offset)) != _chunk(file, offset):
                file.seek(offset)
                file.write(chunk)


def begins_with(path: str, start: str) -> bool:
    """Tell whether the file at `path` begins with all of the file at `start`."""
    size = os.path.getsize(start)
    with open(path, "rb") as file, open(start, "rb") as wanted:
        return os.path.getsize(path) >= size and all(
            _chunk(file, offset).startswith(_chunk(wanted, offset))
            for offset in _offsets(size, path, start)
        )


def is_equal(one: str, other: str) -> bool:
    """Tell whether two files have the same bytes."""
    return os.path.getsize(one) == os.path.getsize(other) and begins_with(one, other)


def _chunk(file: BinaryIO, offset: int) -> bytes:
    file.seek(offset)
    return file.read(_CHUNK)


def _offsets(size: int, *paths: str) -> list[int]:
    """Return the offsets of the chunks in which any of the files has data."""
    return sorted({offset for path in paths for offset in _with_data(path, size)})


def _with_data(path: str, size: int) -> Iterator[int]:
    end = 0
    with open(path, "rb", buffering=0) as file:
        while end < size:
            try:
                start = file.seek(end, os.SEEK_DATA)
                end = file.seek(start, os.SEEK_HOLE)
            except (AttributeError, OSError) as error:
                if getattr(error, "errno", None) == errno.ENXIO:  # only a hole is left
                    return
                start, end = end, size
            yield from range(start - start % _CHUNK, min(end, size), _CHUNK)
