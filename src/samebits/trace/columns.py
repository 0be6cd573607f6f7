"""Long arrays that lie in temporary files, so that a trace of any length fits in memory.

They are mapped, and so work as any array does. Code that goes through all of one does that by
`spans`, which gives the pages back as it goes.
"""

from __future__ import annotations

import mmap
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

IN_MEMORY = 1 << 19  # the most values of a column that is not in a file
SPAN = 1 << 18
_SORTED_AT_ONCE = 1 << 21

_maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


class Column:
    """An array that is written piece by piece."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._pieces: list[NDArray[Any]] = [np.empty(0, dtype)]
        self._dtype, self._length = dtype, 0
        self._file: IO[bytes] | None = None

    def add(self, piece: NDArray[Any]) -> None:
        """Append values."""
        self._pieces.append(piece.astype(self._dtype))
        self._length += len(piece)
        if self._length > IN_MEMORY:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.writelines(each.data for each in self._pieces)
            self._pieces.clear()

    def finished(self) -> NDArray[Any]:
        """Return the whole array."""
        if self._file is None:
            return np.concatenate(self._pieces)
        with self._file as file:
            return np.frombuffer(_mapped(file, mmap.ACCESS_READ), self._dtype)


def joined(pieces: Iterable[NDArray[Any]], dtype: DTypeLike) -> NDArray[Any]:
    """Return the pieces as one array."""
    column = Column(dtype)
    for piece in pieces:
        column.add(piece)
    return column.finished()


def in_order(pieces: Callable[[], Iterable[NDArray[np.uint64]]], most: int) -> NDArray[np.uint64]:
    """Sort up to `most` digests. Many are sorted in several passes, by their highest bits."""
    bits = (most // _SORTED_AT_ONCE).bit_length()

    def share(high: int) -> NDArray[np.uint64]:
        chosen = (p[p >> np.uint64(64 - bits) == high] if bits else p for p in pieces())
        (values := np.concatenate([np.empty(0, np.uint64), *chosen])).sort()
        return values

    return joined(map(share, range(1 << bits)), np.uint64)


def marks(count: int) -> bytearray | mmap.mmap:
    """Return so many bytes that are zero and can be written."""
    if count <= IN_MEMORY:
        return bytearray(count)
    with tempfile.TemporaryFile() as file:
        file.writelines(bytes(SPAN) for _ in spans(count))  # a full disk raises now, not in a map
        return _mapped(file, mmap.ACCESS_WRITE)


def spans(count: int, size: int = SPAN) -> Iterator[slice]:
    """Split a length into parts, and give back the pages that each one has touched."""
    for first in range(0, count, size):
        yield slice(first, min(first + size, count))
        release()


def release() -> None:
    """Take the mapped pages out of this process's memory. They come back when they are read."""
    for mapped in list(_maps) if hasattr(mmap, "MADV_DONTNEED") else ():
        mapped.madvise(mmap.MADV_DONTNEED)


def _mapped(file: IO[bytes], access: int) -> mmap.mmap:
    file.flush()
    _maps.add(mapped := mmap.mmap(file.fileno(), 0, access=access))
    return mapped
