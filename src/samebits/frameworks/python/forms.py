"""The few forms in which a reader presents any value. A form may stand wherever a value may."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from math import gcd
from typing import Any, NamedTuple

SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})


class Scalar(NamedTuple):
    """A value that one of `SCALARS` says all about, such as a path or a function's name."""

    kind: str
    value: Any


class Opaque(NamedTuple):
    """A value whose state cannot be read."""

    kind: str


class Packed(NamedTuple):
    """An array of a moderate size, as its bytes in row order."""

    dtype: str  # as NumPy spells it, such as `<f8`
    shape: tuple[int, ...]
    data: bytes | memoryview  # zeros where there is padding or a null
    nulls: bytes = b""  # a byte for each element, or nothing if none is null


class Items(NamedTuple):
    """A sequence."""

    kind: str
    size: int
    part: Callable[[slice], Sequence[Any]]


class Entries(NamedTuple):
    """A mapping. A huge one has only a sample of its `size` entries here."""

    kind: str
    size: int
    keys: list[Any]
    values: list[Any]


class Members(NamedTuple):
    """A collection whose order is no part of its value."""

    kind: str
    size: int
    members: Callable[[], Collection[Any]]


class Fields(NamedTuple):
    """An object. The field without a name, if any, is the container that it extends."""

    kind: str
    fields: dict[str, Any]
    is_librarys: bool = False  # so the timings in it are bookkeeping
    is_machinery: bool = False  # so the arrays in it are no results
    # For what counts as one array, such as a graph: gives a value that ignores the rows' order.
    unordered: Callable[[], object] | None = None


class Priced(NamedTuple):
    """A value that took work to get, which counts towards the bound."""

    value: object
    cost: int  # in nanoseconds, from sizes alone


Cells = Packed | list[Any]


class Column(NamedTuple):
    """A column of a table, or a large array, which is read some rows at a time."""

    name: Any
    dtype: str
    cells: Callable[[slice], Cells]
    block: int  # how many rows to read at once
    quick: Callable[[slice], object] | None = None  # says as much as `cells`, for a digest only
    about: object = None  # what else belongs to it, such as its categories
    is_index: bool = False


class Table(NamedTuple):
    """Columns of one length. An array is a table whose only column has no name."""

    kind: str
    shape: tuple[int, ...]
    columns: list[Column]
    about: object = None
    is_whole: bool = True  # False if there were too many columns to list


Form = Scalar | Opaque | Packed | Items | Entries | Members | Fields | Priced | Table

LONG_BLOCK = 1 << 16  # rows that are read at the speed of memory
SHORT_BLOCK = 1 << 8  # rows that each become an object
TEXT_BLOCK = 1 << 10  # rows that are each a document
MOST_COLUMNS = 10_000


def block_of(table: Table) -> int:
    """Return how many rows of all a table's columns to read at once."""
    longest = LONG_BLOCK // 16 if len(table.columns) > 64 else 1 << 20
    return min([longest, *(column.block for column in table.columns)])


def text_block(first: list[Any]) -> int:
    """Return how many rows of a column of texts to read at once, given its first few."""
    return TEXT_BLOCK if any(len(text or "") > 1000 for text in first) else LONG_BLOCK


def spread(size: int, block: int) -> Iterator[slice]:
    """Yield all blocks of a sequence, in an order whose every beginning is an even sample."""
    count = -(-size // block)
    step = int(count * 0.618) + 1
    while gcd(step, count) > 1 and count:
        step += 1
    for turn in range(count):
        start = (turn * step - 1) % count * block  # the end comes first: it is what grows
        yield slice(start, min(start + block, size))
