"""The format of a value's snapshot, which the program's process writes and `compare` reads."""

from __future__ import annotations

import marshal
from typing import Any, Literal, NamedTuple

_VERSION = 2  # of `marshal`, which every Python reads alike


class Strip(NamedTuple):
    """The kept rows of a column, or a container's kept keys or items."""

    cells: Any  # bytes, or a list of scalars in which `(digest, label)` stands for any other value
    code: str = ""  # NumPy's dtype for the bytes
    shape: tuple[int, ...] = ()  # of the bytes
    nulls: bytes = b""
    name: str | None = None
    dtype: str = ""  # as its library spells it
    digest: int = 0  # of the column, not only of the kept rows
    is_index: bool = False


class Part(NamedTuple):
    """A value, or a value inside another."""

    form: Literal["scalar", "table", "list", "dict", "set", "object", "unread"]
    kind: str  # the name of its type
    digest: int
    shape: tuple[int, ...]
    strips: list[Strip]  # a table's columns; the keys and then the values of a dict or an object
    inner: dict[int, Part]  # what stands in the last strip, by position, as far as there was room
    is_sample: bool = False  # the strips hold only some rows, the same ones for the same shape
    hashes: bytes = b""  # for a sampled table: eight bytes for each row, without the index
    orderless: int | None = None  # their sum, which is kept for more rows than they are


def encode(part: Part) -> bytes:
    """Return a snapshot's bytes."""
    return marshal.dumps(_plain(part), _VERSION)


def decode(data: bytes) -> Part:
    """Read a snapshot's bytes."""
    return _part(marshal.loads(data))


def _plain(part: Part) -> Any:
    inner = {position: _plain(one) for position, one in part.inner.items()}
    return (*part[:4], [tuple(strip) for strip in part.strips], inner, *part[6:])


def _part(plain: Any) -> Part:
    part = Part(*plain)
    return part._replace(
        strips=[Strip(*strip) for strip in part.strips],
        inner={position: _part(one) for position, one in part.inner.items()},
    )
