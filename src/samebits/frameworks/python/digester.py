"""Digests a value within a bound on the work, which is counted from sizes and never timed."""

from __future__ import annotations

import marshal
import sys
from collections.abc import Callable, Collection, Sequence
from itertools import chain, repeat
from operator import length_hint
from typing import Any

from samebits.frameworks.python import bookkeeping
from samebits.frameworks.python.forms import (
    SCALARS,
    SHORT_BLOCK,
    Column,
    Entries,
    Fields,
    Items,
    Members,
    Opaque,
    Packed,
    Priced,
    Scalar,
    Table,
    block_of,
    spread,
)
from samebits.frameworks.python.readers import ndarrays
from samebits.frameworks.python.readers.table import form_of
from samebits.trace import digest

# Costs are in nanoseconds.
BUDGET = 200_000_000
VALUE_COST = 3_000
SCALAR_COST = 60
MEMBER_COST = 250
BYTES_PER_NANOSECOND = 8 if digest.NAME == "xxh3" else 1

_DEEPEST = 48
_LONG_TEXT = 1 << 20
_LONGEST_PATH = 4096
_NESTS = frozenset({list, tuple, dict})
_MOST_SCALARS = 1 << 17  # that are encoded at once
_SKIPPED = 0


def encoded(plain: Any) -> bytes:
    """Encode scalars and tuples or lists of them, bit for bit."""
    return marshal.dumps(plain, 2)  # later versions tell shared and interned objects apart


def of_packed(form: Packed) -> tuple[int, int]:
    """Return an array's digest, and its cost."""
    dtype, shape, data, nulls = form
    plain = (dtype, shape, digest.of_bytes(data), nulls and digest.of_bytes(nulls))
    cost = VALUE_COST + len(data) // BYTES_PER_NANOSECOND + 4 * len(nulls)
    return digest.of_bytes(marshal.dumps(plain, 2)), cost


def of_plain(*plain: Any) -> int:
    """Digest scalars and tuples or lists of them."""
    return digest.of_bytes(marshal.dumps(plain, 2))


class Digester:
    """Digests values until its budget is spent.

    After that, each long sequence gives one block, so that a small value beside a huge one still
    counts. At a quarter over the budget, the rest is skipped.
    """

    def __init__(self, budget: int = BUDGET) -> None:
        self.budget = budget
        self.cost = 0
        self.cuts = 0  # how often something was sampled or skipped
        self.is_opaque = False
        self.in_library = False
        self._around: dict[int, int] = {}  # the depth of each value that is being read, by its id
        self._known: dict[tuple[int, bool], tuple[int, bool, object]] = {}

    def is_spent(self) -> bool:
        """Tell whether long sequences are now only sampled."""
        return self.cost > self.budget

    def is_overdrawn(self) -> bool:
        """Tell whether everything is now skipped."""
        return self.cost > self.budget * 1.25

    def of(self, value: Any) -> int:
        """Digest any value."""
        cls = type(value)
        if cls is int or cls is float or value is None or cls is bool or cls is complex:
            self.cost += MEMBER_COST
            return digest.of_bytes(marshal.dumps(value, 2))
        if cls is str or cls is bytes:
            return self._text(value)
        if cls is Packed:
            return self._packed(value)
        place, depth = id(value), len(self._around)
        if place in self._around:
            return of_plain("cycle", depth - self._around[place])
        if known := self._known.get(key := (place, self.in_library)):
            self.cost += MEMBER_COST
            self.cuts += known[1]
            return known[0]
        if depth > _DEEPEST or self.is_overdrawn():
            self.cuts += 1
            return _SKIPPED
        cuts = self.cuts
        self._around[place] = depth
        try:
            found = self._form(form_of(value))
        finally:
            del self._around[place]
        self._known[key] = found, self.cuts > cuts, value  # kept, or another would take its id
        return found

    def each(self, values: Collection[Any]) -> list[int]:
        """Digest each of some values, with no regard to what came before it."""
        kinds = _types(values)
        if kinds <= SCALARS and (data := self._encoded(list(values), kinds)) is not None:
            self.cost += MEMBER_COST * len(values) + len(data)
            return list(map(digest.of_bytes, map(marshal.dumps, values, repeat(2))))
        return [self.alone(value) for value in values]

    def _form(self, form: Any) -> int:
        self.cost += VALUE_COST
        try:
            return _METHODS[type(form)](self, form)
        except Exception:  # a column that cannot be read, or a change by another thread
            return self._opaque(Opaque(""))

    def alone(self, value: object) -> int:
        """Digest a value, and neither keep it alive nor let it bear on later digests."""
        count = len(self._known)
        found = self.of(value)
        self._forget(count)
        return found

    def _forget(self, count: int) -> None:
        while len(self._known) > count:
            self._known.popitem()

    def _blocks(self, size: int, block: int, read: Callable[[slice], Any]) -> list[Any]:
        if size <= block:
            return [read(slice(0, size))] if size else []
        found: list[Any] = []
        for rows in spread(size, block):
            if found and self.is_spent():
                self.cuts += 1
                break
            found.append(read(rows))
        return found

    def _text(self, text: Any) -> int:
        if len(text) > _LONG_TEXT:
            pieces = self._blocks(len(text), _LONG_TEXT, lambda part: self._text(text[part]))
            return of_plain(len(text), pieces)
        self.cost += MEMBER_COST + len(text) // 3
        if type(text) is str and len(text) < _LONGEST_PATH:
            text = bookkeeping.without_temporary_names(text)
        return digest.of_bytes(marshal.dumps(text, 2))

    def _scalar(self, form: Scalar) -> int:
        return of_plain(form.kind, self.of(form.value))

    def _opaque(self, form: Opaque) -> int:
        self.is_opaque = True
        return of_plain(form.kind)

    def _priced(self, form: Priced) -> int:
        found = self.of(form.value)
        self.cost += form.cost
        return found

    def _packed(self, form: Packed) -> int:
        found, cost = of_packed(form)
        self.cost += cost
        return found

    def _items(self, form: Items) -> int:
        blocks = self._blocks(form.size, SHORT_BLOCK * 4, lambda rows: self._run(form.part(rows)))
        return of_plain(form.kind, form.size, blocks)

    def _run(self, items: Sequence[Any]) -> int:
        """Digest some items, all at once if they are numbers or small nests of scalars."""
        self.cost += VALUE_COST // 2
        kinds = _types(items)
        if (data := self._encoded(items, kinds)) is not None:
            return digest.of_bytes(data)
        np = sys.modules.get("numpy")
        if np and len(kinds) == 1 and issubclass(type(items[0]), (np.floating, np.integer)):
            self.cost += 2 * SCALAR_COST * len(items)
            return self._packed(ndarrays.packed(np.array(items)))
        return of_plain(self._all(items))

    def _all(self, values: Sequence[Any]) -> list[int]:
        """Digest values. Past the budget, leave some of the rest to the containers around them."""
        limit = max(self.budget, self.cost) + (self.budget >> min(2 + len(self._around), 8))
        found = []
        for value in values:
            if self.cost > limit:
                self.cuts += 1
                break
            found.append(self.of(value))
        return found

    def _encoded(self, items: Sequence[Any], kinds: set[type]) -> bytes | None:
        """Encode items in one call, or return None if they need more care than that."""
        level, texts = items, []
        plain = SCALARS | _NESTS - ({dict} if self.in_library else set())
        for _ in range(4):
            if not kinds <= plain:
                return None
            self.cost += SCALAR_COST * len(level)
            if str in kinds or bytes in kinds:
                if sum(map(length_hint, level)) > _LONG_TEXT:
                    return None
                texts.append(level)
            if kinds <= SCALARS:
                data = encoded(items)
                self.cost += len(data)
                return None if texts and _name_temporaries(data, texts) else data
            nests = level if kinds <= _NESTS else [x for x in level if type(x) in _NESTS]
            if sum(map(len, nests)) > _MOST_SCALARS:
                return None
            self.cost += 2 * SCALAR_COST * len(level)
            values = (x.values() for x in nests if type(x) is dict) if dict in kinds else ()
            level = [*chain.from_iterable(nests), *chain.from_iterable(values)]
            kinds = _types(level)
        return None

    def _list(self, items: list[Any]) -> list[int]:
        return self._blocks(len(items), SHORT_BLOCK * 4, lambda rows: self._run(items[rows]))

    def _entries(self, form: Entries) -> int:
        _, size, keys, values = self.without_timings(form)
        self.cuts += len(keys) < size
        self.cost += VALUE_COST + SCALAR_COST // 2 * len(keys)
        blocks = self._blocks(
            len(keys),
            SHORT_BLOCK * 4,
            lambda rows: (self._run(keys[rows]), self._run(values[rows])),
        )
        return of_plain(form.kind, size, blocks)

    def without_timings(self, form: Entries) -> Entries:
        """Return a mapping without its timings, if it lies in a library's object."""
        # A longer one is data, such as a vocabulary.
        if not self.in_library or form.size > SHORT_BLOCK:
            return form
        pairs = zip(form.keys, form.values, strict=True)
        values = [None if _is_timing(key, value) else value for key, value in pairs]
        return form._replace(values=values)

    def _members(self, form: Members) -> int:
        # Any sample would depend on the order, so a set is read in full or only counted.
        start, cuts, was_opaque = self.cost, self.cuts, self.is_opaque
        if start + form.size * MEMBER_COST <= self.budget:
            members = form.members()
            if _types(members) <= {int, float}:
                self.cost += form.size * MEMBER_COST
                total = sum(map(digest.of_bytes, map(marshal.dumps, members, repeat(2))))
            else:
                total = sum(self.alone(x) for x in members if not self.is_spent())
            if not self.is_spent():
                return of_plain(form.kind, form.size, total)
            self.cost, self.is_opaque = self.budget + 1, was_opaque
        self.cuts = cuts + 1
        return of_plain(form.kind, form.size)

    def _fields(self, form: Fields) -> int:
        fields = counted_fields(form)
        names = sorted(fields)
        outer, self.in_library = self.in_library, form.is_librarys
        try:
            return of_plain(form.kind, names, self._all([fields[name] for name in names]))
        finally:
            self.in_library = outer

    def _table(self, form: Table) -> int:
        self.cuts += not form.is_whole
        self.cost += VALUE_COST * (4 + len(form.columns))
        columns = form.columns
        heads = [(column.dtype, column.is_index, self.of(column.about)) for column in columns]
        names = self._list([column.name for column in columns])
        outer, self.in_library = self.in_library, False
        try:
            blocks = self._blocks(
                form.shape[0], block_of(form), lambda rows: [self._cells(x, rows) for x in columns]
            )
        finally:
            self.in_library = outer
        return of_plain(form.kind, form.shape, self.of(form.about), names, heads, blocks)

    def _cells(self, column: Column, rows: slice) -> int:
        if self.is_overdrawn():
            self.cuts += 1
            return _SKIPPED
        self.cost += VALUE_COST
        return self.alone((column.quick or column.cells)(rows))


def counted_fields(form: Fields) -> dict[str, Any]:
    """Return an object's fields, without a library's timings."""
    if not form.is_librarys:
        return form.fields
    return {name: x for name, x in form.fields.items() if not bookkeeping.is_timing(name)}


def _name_temporaries(data: bytes, levels: list[Sequence[Any]]) -> bool:
    masked = bookkeeping.without_temporary_names
    texts = (x for x in chain.from_iterable(levels) if type(x) is str)
    return bookkeeping.may_name_temporary(data) and any(masked(text) != text for text in texts)


def _is_timing(key: object, value: object) -> bool:
    return type(value) is not int and bookkeeping.is_timing(key)  # a word's id is none


def _types(items: Any) -> set[type]:
    try:
        return set(map(type, items))
    except TypeError:  # a metaclass without a hash
        return {object}


_METHODS: dict[type, Callable[[Digester, Any], int]] = {
    Scalar: Digester._scalar,
    Opaque: Digester._opaque,
    Priced: Digester._priced,
    Packed: Digester._packed,
    Items: Digester._items,
    Entries: Digester._entries,
    Members: Digester._members,
    Fields: Digester._fields,
    Table: Digester._table,
}
