"""Calls whose results have yet to be read.

JAX computes while Python goes on. Waiting for each result would hide the races that come of that.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jax._src.array import ArrayImpl

from samebits.frameworks.arrays.rows import Provenance
from samebits.frameworks.jax.arrays import is_array, plain
from samebits.probe import sites

_MOST_CALLS, _MOST_BYTES = 64, 64 << 20


class _Entry(NamedTuple):
    arrays: list[Any]
    size: int
    writes: Sequence[Callable[[], object]]


class Backlog:
    """The queue of calls whose rows have yet to be written, oldest first."""

    _bytes: int
    _is_writing: bool

    def __init__(self, provenance: Provenance) -> None:
        self._provenance = provenance
        self._begin()
        session = provenance.session
        session.backlogs.append(self.write_out)
        session.patches.after_fork(self._begin)
        original = ArrayImpl.delete

        def delete(array: object) -> None:
            self.write_out()
            original(array)

        session.patches.set(ArrayImpl, "delete", delete)

    def add(self, results: Sequence[Any], *writes: Callable[[], object]) -> None:
        """Queue one call: its results, and the functions that write its rows."""
        arrays = [plain(result) for result in results if is_array(result)]
        with self._lock:
            self._waiting.append(entry := _Entry(arrays, sum(a.nbytes for a in arrays), writes))
            self._bytes += entry.size

    def write_out(self) -> None:
        """Write all queued calls, waiting for their results."""
        self._write_while(lambda oldest: True)

    def make_room(self, writes_ready: bool = True) -> None:
        """Write the oldest calls while the queue is too large.

        With `writes_ready`, also write those whose results are ready.
        It waits only to save memory, and never for the latest call.
        """

        def is_due(oldest: _Entry) -> bool:
            if len(self._waiting) < 2:
                return False
            if len(self._waiting) > _MOST_CALLS or self._bytes > _MOST_BYTES:
                return True
            return writes_ready and all(a.is_deleted() or a.is_ready() for a in oldest.arrays[:1])

        self._write_while(is_due)

    def _write_while(self, is_due: Callable[[_Entry], bool]) -> None:
        if sites.is_called_back():  # it would wait for the very call that is waiting for it
            return
        with self._lock:
            if self._is_writing:  # a step's outcome asks for what came before it
                return
            self._is_writing = True
            try:
                with self._provenance.quiet:
                    while self._waiting and is_due(self._waiting[0]):
                        entry = self._waiting.popleft()
                        self._bytes -= entry.size
                        for write in entry.writes:
                            write()
            finally:
                self._is_writing = False

    def _begin(self) -> None:
        self._lock = threading.RLock()
        self._waiting: deque[_Entry] = deque()
        self._bytes = 0
        self._is_writing = False
