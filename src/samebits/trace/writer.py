"""Appends events and rows to one trace file."""

from __future__ import annotations

import json
import os
import zlib
from array import array
from collections.abc import Sequence
from typing import SupportsIndex

from samebits.trace import frames
from samebits.trace.events import EVENT_TYPES, Event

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
        self._words: list[SupportsIndex] = []
        self._links: list[int] = []
        self._write(frames.PREAMBLE.pack(frames.MAGIC, frames.FORMAT), os.O_CREAT | os.O_EXCL)

    def event(self, event: Event) -> None:
        """Add an event, to be written at the next flush."""
        self._events.setdefault(type(event), []).append(event)

    def row(
        self,
        site: int,
        form: int,
        key: int,
        digest: SupportsIndex,
        inputs: Sequence[int],
        later: bool,
    ) -> int:
        """Add a row and return its index. `inputs` are the indices of earlier rows."""
        index = self.rows
        self.rows = index + 1
        self._words += (site << 32 | form, key, digest, len(inputs) << 1 | later)
        for source in inputs:
            self._links.append(index - source)  # distances compress far better than positions
        if not self.rows % frames.MAX_ROWS:
            self.flush()
        return index

    def flush(self) -> None:
        """Append the buffered events, and then the rows, to the file."""
        events, words, links = self._events, self._words, self._links
        self._events, self._words, self._links = {}, [], []
        packed = [
            frames.pack(_KINDS[event_type], json.dumps(events[event_type]).encode())
            for event_type in sorted(events, key=_KINDS.__getitem__)
        ]
        if words:
            count = frames.ROW_COUNT.pack(len(words) // frames.ROW_WORDS)
            body = zlib.compress(array("Q", [*words, *links]), 1)  # type: ignore[type-var]
            packed.append(frames.pack(frames.ROWS, count + body))
        if packed:
            self._write(b"".join(packed))

    def _write(self, data: bytes, flags: int = 0) -> None:
        descriptor = os.open(self._path, _FLAGS | flags, 0o666)
        try:
            while data:
                data = data[os.write(descriptor, data) :]
        finally:
            os.close(descriptor)
