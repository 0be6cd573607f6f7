"""Keeps the memory of a trace with many ranks bounded, by holding only some ranks' bulk at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

_BUDGET = 150 << 20  # bytes
_RANKS_AT_ONCE = 3  # whatever their size: a walk goes back and forth between as many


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

    def shared(self, event: Any) -> Any:
        """Return one object for all equal events, since ranks share most sites and forms."""
        key = type(event), *(tuple(field) if type(field) is list else field for field in event)
        return self._known.setdefault(key, event)


class Reloadable(Sequence[T]):
    """A list that is read again if it was let go. Its length is known without that."""

    def __init__(self, read: Callable[[], list[T]]) -> None:
        self._read = read
        self._length = len(read())

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return self._read()[index]

    def __iter__(self) -> Iterator[T]:
        return iter(self._read())
