"""Appends events and rows to one trace file."""

from __future__ import annotations

import json
import os
import zlib
from array import array
from collections.abc import Sequence
from typing import SupportsIndex

from samebits.trace import frames
from samebits.trace.digest import of_values
from samebits.trace.events import EVENT_TYPES, Event

Key = int | list[object]  # or the values that are to be digested for it

_KINDS = {event_type: kind for kind, event_type in enumerate(EVENT_TYPES)}
_FLAGS = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)


class Writer:
    """The writer of one new trace file. It buffers a little, and is not thread-safe.

    A digest need not be known until its frame is packed.

    The file is opened for each flush: programs close descriptors that they do not own, and a reused
    one would send the trace into a file of theirs.
    """

    def __init__(self, path: str) -> None:
        self.rows = 0
        self._path = path
        self._events: dict[type[Event], list[Event]] = {}
        self._rows: list[tuple[int, int, Key, SupportsIndex, tuple[int, ...], bool]] = []
        self._write(frames.PREAMBLE.pack(frames.MAGIC, frames.FORMAT), os.O_CREAT | os.O_EXCL)

    def event(self, event: Event) -> None:
        """Add an event, to be written at the next flush."""
        self._events.setdefault(type(event), []).append(event)

    def row(
        self,
        site: int,
        form: int,
        key: Key,
        digest: SupportsIndex,
        inputs: Sequence[int],
        later: bool,
    ) -> int:
        """Add a row and return its index. `inputs` are the indices of earlier rows."""
        index = self.rows
        self.rows = index + 1
        # Packing many rows at once is several times as fast as one between two operations.
        self._rows.append((site, form, key, digest, tuple(inputs), later))
        if not self.rows % frames.MAX_ROWS:
            self.flush()
        return index

    def flush(self) -> None:
        """Append the buffered events, and then the rows, to the file."""
        events, rows, self._events, self._rows = self._events, self._rows, {}, []
        packed = [
            frames.pack(_KINDS[event_type], json.dumps(events[event_type]).encode())
            for event_type in sorted(events, key=_KINDS.__getitem__)
        ]
        words: list[SupportsIndex] = []
        links: list[int] = []
        for index, (site, form, key, digest, inputs, later) in enumerate(
            rows, self.rows - len(rows)
        ):
            key = of_values(key) if isinstance(key, list) else key
            words += site << 32 | form, key, digest, len(inputs) << 1 | later
            for source in inputs:
                links.append(index - source)  # distances compress far better than positions
        if rows:
            body = zlib.compress(array("Q", words + links), 1)  # type: ignore[type-var]
            packed.append(frames.pack(frames.ROWS, frames.ROW_COUNT.pack(len(rows)) + body))
        if packed:
            self._write(b"".join(packed))

    def _write(self, data: bytes, flags: int = 0) -> None:
        descriptor = os.open(self._path, _FLAGS | flags, 0o666)
        try:
            while data:
                data = data[os.write(descriptor, data) :]
        finally:
            os.close(descriptor)
