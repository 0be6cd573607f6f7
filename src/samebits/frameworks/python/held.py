"""Finds the arrays, columns and floats inside a value."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any, NamedTuple

from samebits.frameworks.python import bookkeeping, rows
from samebits.frameworks.python.digester import (
    MEMBER_COST,
    Digester,
    counted_fields,
    of_plain,
)
from samebits.frameworks.python.forms import (
    Cells,
    Column,
    Entries,
    Fields,
    Items,
    Packed,
    Scalar,
    Table,
    spread,
)
from samebits.frameworks.python.readers.table import form_of

_BUDGET = 500_000_000  # nanoseconds for the digests; the rows' hashes get twice as much
_MOST_VALUES = 20_000
_MOST_ITEMS = 1_000  # of one container, if they are not all floats
_DEEPEST = 12
_LONGEST_KEY = 60

Path = tuple[str, ...]


class Held(NamedTuple):
    """An array or the like inside a value."""

    path: Path  # attribute names, keys, column names and positions such as "#0", from the top
    digest: int
    orderless: int  # the same for the same rows in another order; `digest` if there are too many
    is_float: bool  # a float or a list of floats, rather than an array or a table


class Search:
    """One bounded walk through a value."""

    def __init__(self, blank: Callable[[Any], Any]) -> None:
        self._blank = blank
        self._digester = Digester(_BUDGET)
        self._hasher = Digester(2 * _BUDGET)
        self._left = _MOST_VALUES
        self._seen: dict[int, object] = {}

    def within(self, value: Any, path: Path = (), in_library: bool = False) -> Iterator[Held]:
        """Yield what a value holds. What it holds twice is yielded under the first path."""
        cls = type(value)
        if cls is str or cls is int or cls is bool or cls is bytes or value is None:
            return
        if self._left <= 0 or len(path) > _DEEPEST or id(value) in self._seen:
            return
        self._left -= 1
        with suppress(Exception):
            if _is_float(cls):
                found = self._digester.of(value)
                yield Held(path, found, found, True)
                return
            self._seen[id(value)] = value
            np = sys.modules.get("numpy")
            if np and issubclass(cls, np.generic):
                return
            if np and issubclass(cls, np.ndarray):
                value = self._blank(value)
            yield from self._inside(form_of(value), path, in_library)

    def _inside(self, form: Any, path: Path, in_library: bool) -> Iterator[Held]:
        cls = type(form)
        if cls is Packed:
            found = self._digester.of(form)
            orderless = of_plain(form.dtype, form.shape, rows.sum_of(form)) if form.shape else found
            yield Held(path, found, orderless, False)
        elif cls is Table:
            yield from self._columns(form, path)
        elif cls is Items:
            yield from self._items(form, path, in_library)
        elif cls is Entries:
            yield from self._entries(form, path, in_library)
        elif cls is Fields and form.unordered:
            found = self._digester.of(form)
            cuts, orderless = self._hasher.cuts, self._hasher.of(form.unordered())
            yield Held(path, found, orderless if self._hasher.cuts == cuts else found, False)
        elif cls is Fields and not form.is_machinery:
            for name, field in counted_fields(form).items():
                yield from self.within(field, (*path, name) if name else path, form.is_librarys)

    def _items(self, form: Items, path: Path, in_library: bool) -> Iterator[Held]:
        numbers = _sample(form.size)
        items: Sequence[Any]
        if len(numbers) == form.size:
            items = form.part(slice(form.size))
        else:
            items = [form.part(slice(number, number + 1))[0] for number in numbers]
        if items and all(map(_is_float, map(type, items))):
            column = Column(None, "float", lambda part: list(form.part(part)), 1 << 12)
            yield self._column(column, (form.size,), path)._replace(is_float=True)
            return
        for number, item in zip(numbers, items, strict=True):
            yield from self.within(item, (*path, f"#{number}"), in_library)

    def _entries(self, form: Entries, path: Path, in_library: bool) -> Iterator[Held]:
        _, size, keys, values = form
        numbers = _sample(len(values))
        if len(numbers) < size and values and all(_is_float(type(values[n])) for n in numbers):
            # Too many to name one by one, such as a score for each node.
            pairs = Column(None, "dict", lambda x: [*zip(keys[x], values[x], strict=True)], 1 << 10)
            yield self._column(pairs, (len(keys),), path)._replace(is_float=True)
            return
        for number in numbers:
            if not (in_library and bookkeeping.is_timing(keys[number])):
                inner = (*path, label(keys[number], number))
                yield from self.within(values[number], inner, in_library)

    def _columns(self, table: Table, path: Path) -> Iterator[Held]:
        shape = table.shape if table.kind == "ndarray" else table.shape[:1]
        for number, column in enumerate(table.columns):
            name = () if column.name is None else (label(column.name, number),)
            if table.kind == "ndarray" and column.dtype == "object" and shape[0]:
                # Such an array may be a mere container, as of a boosted model's trees.
                first = column.cells(slice(0, 1))[0]
                while type(first) is list and first:
                    first = first[0]
                if type(form_of(first)) in (Fields, Table, Packed) and not _is_float(type(first)):
                    inner = Items("", shape[0], column.cells)
                    yield from self._items(inner, path + name, False)
                    continue
            yield self._column(column, shape, path + name)

    def _column(self, column: Column, shape: tuple[int, ...], path: Path) -> Held:
        found = self._digester.of(Table("", shape, [column._replace(name=None)]))
        total, done, start = 0, 0, self._hasher.cost
        for part in spread(shape[0], column.block):
            # Giving up early leaves the budget to the smaller columns.
            expected = (self._hasher.cost - start) * shape[0] // done if done > _MOST_ITEMS else 0
            if start + expected > self._hasher.budget and shape[0] > _MOST_ITEMS:
                return Held(path, found, found, False)
            total += self._sum(column.cells(part))
            done += part.stop - part.start
        return Held(path, found, of_plain(column.dtype, shape, total & rows.MASK), False)

    def _sum(self, cells: Cells) -> int:
        if isinstance(cells, Packed):
            is_quick = "numpy" in sys.modules
            self._hasher.cost += len(cells.data) if is_quick else cells.shape[0] * MEMBER_COST
            return rows.sum_of(cells)
        # A digester of its own, since one whose budget is spent would leave rows out.
        digester = Digester(_BUDGET)
        total = sum(digester.each(cells))
        self._hasher.cost += digester.cost
        return total


def label(key: object, position: int) -> str:
    """Return a key as text, or its position if only its own code could say what it is."""
    form = form_of(key)
    if type(form) is Scalar:
        return bookkeeping.without_temporary_names(str(form.value))[:_LONGEST_KEY]
    if type(form) is Packed and not form.shape:
        return str(sys.modules["numpy"].frombuffer(form.data, form.dtype)[0])[:_LONGEST_KEY]
    if type(key) is tuple and all(type(part) is not tuple for part in key):
        return ", ".join(map(label, key[:8], repeat(position)))
    return f"#{position}"


def _sample(size: int) -> range:
    return range(0, size, -(-size // _MOST_ITEMS) or 1)


def _is_float(cls: type) -> bool:
    np = sys.modules.get("numpy")
    return issubclass(cls, float) or bool(np and issubclass(cls, np.floating))
