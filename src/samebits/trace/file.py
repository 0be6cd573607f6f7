"""Reads the frames of one file. Nothing in it is trusted, and nothing in it is executed."""

from __future__ import annotations

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from samebits.errors import DamageError, TraceError
from samebits.trace import frames
from samebits.trace.events import EVENT_TYPES, Event, Sketch, State

E = TypeVar("E", bound=Event)
Words = NDArray[np.uint64]

_STREAMED = EVENT_TYPES.index(State), EVENT_TYPES.index(Sketch)


class File:
    """The events of one file, up to any damage. Rows, states and sketches stay on the disk."""

    def __init__(
        self, path: Path, may_be_torn: bool = False, lists: Mapping[type, Any] | None = None
    ) -> None:
        """The events of a type in `lists` go into the list that is given there."""
        self.path = path
        self.format = frames.FORMAT
        self.row_count = 0
        self.damage: str | None = None
        # No cut or flipped bit explains the damage, so the checksums vouch for none of the file.
        self.is_malformed = False
        self._may_be_torn = may_be_torn
        self._events: dict[type, Any] = defaultdict(list, lists or {})
        self._sound_frames = 0
        try:
            for kind, payload in self._frames():
                if kind == frames.ROWS:
                    self.row_count += len(self._unpack_rows(payload)[0])
                elif kind not in _STREAMED:
                    events = self._decode(kind, payload)
                    self._events[EVENT_TYPES[kind]].extend(events)
                self._sound_frames += 1
        except DamageError as error:
            self.damage = str(error)

    def all(self, event_type: type[E]) -> list[E]:
        """Return the events of one type, in the order in which they were written."""
        events: list[E] = self._events[event_type]
        return events

    def last(self, event_type: type[E]) -> E | None:
        """Return the latest event of one type, or None."""
        events = self.all(event_type)
        return events[-1] if events else None

    def stream(self, *event_types: type[Event]) -> Iterator[Any]:
        """Yield the events of these types from the disk, without keeping them."""
        kinds = {EVENT_TYPES.index(event_type) for event_type in event_types}
        for kind, payload in islice(self._frames(), self._sound_frames):
            if kind in kinds:
                yield from self._decode(kind, payload)

    def damaged(self, why: str) -> DamageError:
        """Make an error that names this file and says what is wrong with it."""
        return DamageError(f"the trace file {self.path} is damaged: {why}")

    def _malformed(self, why: str) -> DamageError:
        self.is_malformed = True
        return self.damaged(why)

    def _decode(self, kind: int, payload: bytes) -> list[Any]:
        try:
            decoder = _decoder(kind)
            try:
                events: list[Any] = decoder.decode(payload)
            except msgspec.DecodeError:  # it knows neither NaN nor a path's stray bytes
                events = msgspec.convert(json.loads(payload), decoder.type)
        except (IndexError, ValueError, RecursionError, msgspec.ValidationError) as error:
            raise self._malformed(f"a frame makes no sense ({error})") from error
        return events

    def _unpack_rows(self, payload: bytes) -> tuple[Words, Words]:
        """Return a frame's rows and their links, if they are just as many as it claims."""
        start = frames.ROW_COUNT.size
        (count,) = frames.ROW_COUNT.unpack(payload[:start].ljust(start))
        if not 0 < count <= frames.MAX_ROWS:
            raise self._malformed(f"a frame claims to hold {count:,} rows")
        inflater, split = zlib.decompressobj(), count * frames.ROW_WORDS
        try:
            words = np.frombuffer(inflater.decompress(payload[start:], frames.MAX_PAYLOAD), "<u8")
            rows, links = words[:split].reshape(count, frames.ROW_WORDS), words[split:]
        except (zlib.error, ValueError) as error:
            raise self._malformed(f"a frame of rows makes no sense ({error})") from error
        inputs = rows[:, 3] >> 1
        is_whole = inflater.eof and not inflater.unused_data
        if not is_whole or inputs.max() > len(links) or inputs.sum() != len(links):
            raise self._malformed("a frame's rows and inputs do not add up")
        return rows, links

    def _row_frames(self) -> Iterator[tuple[Words, Words]]:
        sound = islice(self._frames(), self._sound_frames)
        return (self._unpack_rows(payload) for kind, payload in sound if kind == frames.ROWS)

    def _frames(self) -> Iterator[tuple[int, bytes]]:
        with self.path.open("rb") as stream:
            try:
                self._check_preamble(stream.read(frames.PREAMBLE.size))
                while header := stream.read(frames.HEADER.size):
                    size, kind, of_header, of_payload = frames.HEADER.unpack(
                        _exactly(header, frames.HEADER.size)
                    )
                    if frames.header_checksum(size, kind) != of_header:
                        raise self.damaged("a checksum does not match")
                    payload = self._read_payload(stream, size, kind, of_payload)
                    if zlib.crc32(payload) != of_payload:
                        raise self.damaged("a checksum does not match")
                    yield kind, payload
            except EOFError:
                if not self._may_be_torn:
                    raise self.damaged("it ends in the middle of a frame") from None

    def _read_payload(self, stream: BinaryIO, size: int, kind: int, checksum: int) -> bytes:
        if size > frames.MAX_PAYLOAD:
            raise self._malformed(f"a frame claims {size:,} bytes, and the most is 64 MiB")
        payload = stream.read(size)
        if len(payload) < size and (zlib.crc32(payload) == checksum or _runs_on(kind, payload)):
            raise self._malformed(f"a frame claims {size:,} bytes, which is more than it holds")
        return _exactly(payload, size)

    def _check_preamble(self, preamble: bytes) -> None:
        magic, version = frames.PREAMBLE.unpack(_exactly(preamble, frames.PREAMBLE.size))
        if magic != frames.MAGIC or version < 1:
            raise self.damaged("it does not begin like a trace")
        if version > frames.FORMAT:
            raise TraceError(
                f"{self.path} has trace format {version} and this samebits reads up to "
                f"{frames.FORMAT}: upgrade samebits"
            )
        self.format = version


@cache
def _decoder(kind: int) -> msgspec.json.Decoder[Any]:
    event_type: Any = EVENT_TYPES[kind]
    return msgspec.json.Decoder(list[event_type])


def _runs_on(kind: int, rest: bytes) -> bool:
    """Tell whether the rest of a file holds more than the start of one payload, as a cut leaves."""
    if kind != frames.ROWS:
        return b"\0" in rest  # JSON has none, and the next header does
    inflater = zlib.decompressobj()
    try:
        inflater.decompress(rest[frames.ROW_COUNT.size :], frames.MAX_PAYLOAD)
    except zlib.error:
        return True
    return inflater.eof


def _exactly(data: bytes, size: int) -> bytes:
    if len(data) < size:
        raise EOFError
    return data
