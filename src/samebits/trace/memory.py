"""Keeps the memory of a trace bounded, however many steps and ranks it has."""

from __future__ import annotations

import marshal
import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import IO, Any, TypeVar

T = TypeVar("T")

_BUDGET = 100 << 20  # bytes
_RANKS_AT_ONCE = 3  # whatever their size: a walk goes back and forth between as many
_PAGE, _PAGES_IN_MEMORY = 1024, 16  # of each list of events
_EVENT_BYTES = 300  # in memory, roughly


class MemoryBudget:
    """A limit on the memory that one trace takes. It drops the data of the oldest ranks."""

    def __init__(self) -> None:
        self._held: dict[int, list[tuple[int, Callable[[], None]]]] = {}  # the oldest rank first
        self._bytes = 0
        self._known: dict[object, Any] = {}

    def hold(self, rank: int, size: int, let_go: Callable[[], None]) -> None:
        """Count `size` bytes against a rank. `let_go` is called when they are to be freed."""
        self._held[rank] = [*self._held.pop(rank, []), (size, let_go)]
        self._bytes += size
        while self._bytes > _BUDGET and len(self._held) > _RANKS_AT_ONCE:
            for freed, release in self._held.pop(next(iter(self._held))):
                self._bytes -= freed
                release()

    @cached_property
    def file(self) -> IO[bytes]:
        """A temporary file for the events that are let go."""
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def shared(self, event: Any) -> Any:
        """Return one object for all equal events, since ranks share most sites and forms."""
        key = type(event), *(tuple(field) if type(field) is list else field for field in event)
        return self._known.setdefault(key, event)


class Paged(Sequence[T]):
    """A list of events whose fields are plain values. Only a few pages of it are in memory."""

    def __init__(self, kind: Any, budget: MemoryBudget, events: Iterable[T] = ()) -> None:
        self._kind, self._budget = kind, budget
        self._length = 0
        self._pages: dict[int, list[T]] = {}  # by number, the oldest first
        self._stored: dict[int, tuple[int, int]] = {}  # where each page lies in the budget's file
        self.extend(events)

    def extend(self, events: Iterable[T]) -> None:
        """Append events."""
        for event in events:
            self._page(number := self._length // _PAGE).append(event)
            self._stored.pop(number, None)
            self._length += 1

    @property
    def size(self) -> int:
        """The most bytes of memory that it takes."""
        return min(self._length, _PAGE * _PAGES_IN_MEMORY) * _EVENT_BYTES

    def let_go(self, kept: int = 0) -> None:
        """Move all but so many pages out of memory."""
        while len(self._pages) > kept:
            page = self._pages.pop(number := next(iter(self._pages)))
            if number not in self._stored:
                file, data = self._budget.file, marshal.dumps(list(map(tuple, page)))  # type: ignore[arg-type]
                self._stored[number] = file.seek(0, os.SEEK_END), file.write(data)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self._length)[index]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        return self._page(chosen // _PAGE)[chosen % _PAGE]

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(map(self._page, range(-(-self._length // _PAGE))))

    def _page(self, number: int) -> list[T]:
        if (page := self._pages.get(number)) is None:
            self.let_go(_PAGES_IN_MEMORY - 1)
            page = self._pages[number] = []
            if number in self._stored:
                start, size = self._stored[number]
                self._budget.file.seek(start)
                page += map(self._kind._make, marshal.loads(self._budget.file.read(size)))
        return page
