"""Hashes each row of an array, so that rows can be told apart wherever they stand."""

from __future__ import annotations

import sys
from math import prod
from typing import Any

from samebits.frameworks.python.forms import Packed
from samebits.trace import digest

MASK = (1 << 64) - 1


def mixed(words: Any) -> Any:
    """Scramble an array of unsigned 64-bit words in place, one to one."""
    word = words.dtype.type
    for shift, factor in ((32, digest.MIXER), (29, 0xBF58476D1CE4E5B9)):
        words ^= words >> word(shift)
        words *= word(factor)
    words ^= words >> word(32)
    return words


def hashes_of(cells: Packed) -> Any:
    """Return a 64-bit hash of each row, in an array. NumPy must be loaded."""
    np = sys.modules["numpy"]
    rows = cells.shape[0]
    if not len(cells.data):
        return np.zeros(rows, "u8")
    width = len(cells.data) // rows
    size = next(size for size in (8, 4, 2, 1) if width % size == 0)
    words = np.frombuffer(cells.data, f"u{size}").reshape(rows, -1).astype("u8")
    words += np.arange(1, words.shape[1] + 1, dtype="u8") * np.uint64(digest.MIXER)
    hashes = mixed(words)[:, 0] if words.shape[1] == 1 else mixed(mixed(words).sum(axis=1))
    if cells.nulls:
        nulls = np.frombuffer(cells.nulls, "u1").reshape(rows, -1)
        hashes += nulls @ mixed(np.arange(1, nulls.shape[1] + 1, dtype="u8"))
    return hashes


def sum_of(cells: Packed) -> int:
    """Return the sum of the rows' hashes, which no order changes."""
    if "numpy" in sys.modules:
        return int(hashes_of(cells).sum())
    data, count = bytes(cells.data), prod(cells.shape[:1])
    width = len(data) // max(count, 1)
    rows = (data[row * width : (row + 1) * width] for row in range(count))
    return (sum(map(digest.of_bytes, rows)) + sum(cells.nulls)) & MASK


def sparse_rows(fields: dict[str, Any]) -> object:
    """Return what a CSR matrix has in common with the same rows in any other order."""
    np = sys.modules["numpy"]
    data, ends = np.ascontiguousarray(fields["data"]), fields["indptr"]
    entries = hashes_of(Packed(data.dtype.str, data.shape, data.view("u1").data))
    sums = np.zeros(len(data) + 1, "u8")
    np.cumsum(mixed(entries + fields["indices"].astype("u8")), out=sums[1:])
    return fields["shape"], data.dtype.str, int(mixed(sums[ends[1:]] - sums[ends[:-1]]).sum())
