"""Copies as much of a value into a snapshot as there is room for."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from math import prod
from typing import Any

from samebits.frameworks.python import bookkeeping, rows
from samebits.frameworks.python.digester import (
    BUDGET,
    VALUE_COST,
    Digester,
    counted_fields,
    encoded,
)
from samebits.frameworks.python.forms import (
    LONG_BLOCK,
    SCALARS,
    SHORT_BLOCK,
    TEXT_BLOCK,
    Cells,
    Column,
    Entries,
    Fields,
    Items,
    Members,
    Packed,
    Priced,
    Scalar,
    Table,
    block_of,
    spread,
)
from samebits.frameworks.python.held import label
from samebits.frameworks.python.readers.table import form_of
from samebits.trace.snapshots import Part, Strip

_ROOM = 14 << 20  # bytes
_PART_BYTES = 300  # more than an empty part takes
_PART_COST = 40_000  # nanoseconds
_MOST_HASHES = 1 << 20
_LONGEST_CELL = 200
_DEEPEST = 12


class Copier:
    """Makes one snapshot."""

    def __init__(self) -> None:
        self._room = _ROOM
        self._digester = Digester(5 * BUDGET)
        self._hasher = Digester(10 * BUDGET)
        self._around: list[int] = []

    def part(self, value: Any) -> Part:
        """Copy a value. What cannot be read has only its digest."""
        # With a budget of its own, a digest does not depend on what was copied before.
        digester = Digester()
        digester.in_library = self._digester.in_library
        form = form_of(value)
        while type(form) is Priced:
            form = form_of(form.value)
        part = Part("unread", getattr(form, "kind", "ndarray"), digester.of(value), (), [], {})
        self._digester.cost += digester.cost // 4 + _PART_COST
        self._room -= _PART_BYTES
        self._around.append(id(value))
        with suppress(Exception):
            part = self._filled(part, form)
        self._around.pop()
        return part

    def _filled(self, part: Part, form: Any) -> Part:
        cls = type(form)
        if cls is Scalar:
            plain = form.value
            if type(plain) is str:
                plain = bookkeeping.without_temporary_names(plain)
            if (size := len(encoded(plain))) > self._room // 4:
                return part
            self._room -= size
            return part._replace(form="scalar", strips=[Strip([plain])])
        if cls is Packed and not form.shape:
            return part._replace(form="table", strips=[self._whole(form._replace(shape=(1,)))])
        if cls is Packed and len(form.data) < self._room // 2:
            return part._replace(form="table", shape=form.shape, strips=[self._whole(form)])
        if cls is Table:
            return self._table(part._replace(form="table", shape=form.shape), form)
        if cls is Items:
            return self._container(part._replace(form="list"), form.size, form.size, [form.part])
        if cls is Members and form.size * 20 < self._room:
            members = list(form.members())
            kept = self._container(part, form.size, form.size, [members.__getitem__], nests=False)
            return part if kept.is_sample else kept._replace(form="set")
        if cls is Entries:
            _, size, keys, values = self._digester.without_timings(form)
            sources = [keys.__getitem__, values.__getitem__]
            return self._container(part._replace(form="dict"), size, len(values), sources)
        return self._object(part, form) if cls is Fields else part

    def _whole(self, cells: Packed) -> Strip:
        self._room -= len(cells.data) + len(cells.nulls)
        return Strip(bytes(cells.data), cells.dtype, cells.shape, cells.nulls, dtype=cells.dtype)

    def _object(self, part: Part, form: Fields) -> Part:
        fields = counted_fields(form)
        sources = [list(fields).__getitem__, list(fields.values()).__getitem__]
        outer, self._digester.in_library = self._digester.in_library, form.is_librarys
        try:
            return self._container(part._replace(form="object"), len(fields), len(fields), sources)
        finally:
            self._digester.in_library = outer

    def _container(
        self,
        part: Part,
        size: int,
        available: int,
        sources: Sequence[Callable[[slice], Sequence[Any]]],
        nests: bool = True,
    ) -> Part:
        kept: dict[int, list[list[Any]]] = {}
        originals: dict[int, Sequence[Any]] = {}
        floor = self._room // 2
        # Half of the time too is left for the parts inside.
        limit = (self._digester.cost + self._digester.budget) // 2
        for block in spread(available, SHORT_BLOCK):
            if kept and (self._room < floor or self._digester.cost > limit):
                break
            found = [source(block) for source in sources]
            kept[block.start] = [self._listed(items) for items in found]
            originals[block.start] = found[-1]
        is_sample = sum(map(len, originals.values())) < size
        starts = list(kept) if is_sample else sorted(kept)
        strips = [
            Strip([cell for start in starts for cell in kept[start][number]])
            for number in range(len(sources))
        ]
        inner = {}
        items = chain.from_iterable(originals[start] for start in starts) if nests else ()
        for position, item in enumerate(items):
            if self._room < _ROOM // 16 or self._digester.is_spent():
                break
            is_new = id(item) not in self._around and len(self._around) < _DEEPEST
            if type(strips[-1].cells[position]) is tuple and is_new:
                inner[position] = self.part(item)
        return part._replace(shape=(size,), strips=strips, inner=inner, is_sample=is_sample)

    def _listed(self, items: Sequence[Any]) -> list[Any]:
        cells = [self._cell(item) for item in items]
        self._room -= len(encoded(cells))
        return cells

    def _cell(self, item: Any) -> object:
        cls = type(item)
        if cls is str or cls is bytes:
            if len(item) <= _LONGEST_CELL:
                return bookkeeping.without_temporary_names(item) if cls is str else item
        elif type(cls) is type and cls in SCALARS:
            return item
        elif _is_numpys_scalar(item):
            return self._cell(item.item())
        name = label(item, 0) if cls is tuple else ""
        self._digester.cost += 2 * VALUE_COST
        return self._digester.alone(item), name

    def _table(self, part: Part, table: Table) -> Part:
        size, columns = table.shape[0], table.columns
        kept: dict[int, list[Cells]] = {}
        floor, count = self._room // 2, 0
        # Short blocks: they fit for a wide table too, and are the same whatever the texts are.
        block = max(min(block_of(table), TEXT_BLOCK, LONG_BLOCK // max(len(columns), 1)), 1)
        for some in spread(size, block):
            if self._room < floor or (kept and self._digester.is_spent()):
                break
            cells = [self._kept(column.cells(some)) for column in columns]
            if self._room < 0:
                self._room = floor
                break
            kept[some.start] = cells
            count += some.stop - some.start
        starts = list(kept) if count < size else sorted(kept)
        whole = Digester()
        strips = [
            _joined([kept[start][number] for start in starts])._replace(
                name=None if column.name is None else label(column.name, number),
                dtype=column.dtype,
                digest=whole.of(Table("", (size,), [column._replace(name=None)])),
                is_index=column.is_index,
            )
            for number, column in enumerate(columns)
        ]
        self._room -= _PART_BYTES * len(strips) // 2
        part = part._replace(strips=strips, is_sample=count < size)
        if not table.is_whole:
            return part._replace(form="unread", strips=[])
        return self._hashed(part, table) if part.is_sample and "numpy" in sys.modules else part

    def _kept(self, cells: Cells) -> Cells:
        if not isinstance(cells, Packed):
            return self._listed(cells)
        self._room -= len(cells.data) + (len(cells.nulls) or len(cells.data) // 8)
        return cells

    def _hashed(self, part: Part, table: Table) -> Part:
        """Add a hash of each row of a sampled table, if the budget allows."""
        size, block = table.shape[0], block_of(table)
        columns = [column for column in table.columns if not column.is_index]
        has_room = size <= _MOST_HASHES and 8 * size < self._room
        pieces, total = [], 0
        for start in range(0, size, block):
            if self._hasher.is_spent():
                return part
            hashes = self._hashes(columns, slice(start, min(start + block, size)))
            total += int(hashes.sum())
            pieces.append(hashes.tobytes() if has_room else b"")
        self._room -= 8 * size * has_room
        return part._replace(hashes=b"".join(pieces), orderless=total & rows.MASK)

    def _hashes(self, columns: list[Column], some: slice) -> Any:
        np = sys.modules["numpy"]
        hashes = np.zeros(some.stop - some.start, "u8")
        for column in columns:
            if isinstance(cells := column.cells(some), Packed):
                self._hasher.cost += len(cells.data)
                hashes = rows.mixed(hashes + rows.hashes_of(cells))
            else:
                hashes = rows.mixed(hashes + np.array(self._hasher.each(cells), "u8"))
        return hashes


def _is_numpys_scalar(item: Any) -> bool:
    np = sys.modules.get("numpy")
    is_scalar = np is not None and issubclass(type(item), np.generic)
    return is_scalar and item.dtype.kind in "biufU" and item.dtype.char != "g"


def _joined(blocks: list[Any]) -> Strip:
    if not blocks or type(blocks[0]) is not Packed:
        return Strip([cell for block in blocks for cell in block])
    nulls = b""
    if any(block.nulls for block in blocks):
        nulls = b"".join(block.nulls or bytes(prod(block.shape)) for block in blocks)
    shape = (sum(block.shape[0] for block in blocks), *blocks[0].shape[1:])
    return Strip(b"".join(block.data for block in blocks), blocks[0].dtype, shape, nulls)
