"""Opens a trace. Nothing in it is trusted, and nothing in it is executed."""

from __future__ import annotations

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from samebits.errors import DamageError, TraceError
from samebits.trace import frames
from samebits.trace.digest import MIXER
from samebits.trace.events import (
    EVENT_TYPES,
    End,
    Event,
    Form,
    Hazard,
    Manifest,
    Outcome,
    Raised,
    Repeat,
    Role,
    Sighting,
    Site,
    Start,
    State,
)

E = TypeVar("E", bound=Event)

_STATES = EVENT_TYPES.index(State)
_ZLIB_RATIO = 1032  # the best that it can do
_PIECE = 1 << 16  # rows that are worked on at once


@dataclass(frozen=True)
class Rows:
    """One row for each value that a process computed, in columns."""

    site: NDArray[np.uint32]
    form: NDArray[np.uint32]
    key: NDArray[np.uint64]  # digest of the operation and its arguments other than tensors
    digest: NDArray[np.uint64]
    later: NDArray[np.bool_]  # a further output of the call in the row before
    bounds: NDArray[np.int64]  # row i's links are links[bounds[i]:bounds[i + 1]]
    links: NDArray[np.uint32]  # how far back each input lies

    @cached_property
    def call(self) -> NDArray[np.uint64]:
        """`digest.of_call` for every row: equal where the operation and all its inputs are."""
        calls = self.key.copy()
        for first in range(0, len(calls), _PIECE):
            bounds = self.bounds[first : first + _PIECE + 1]
            owners = np.repeat(np.arange(first, first + len(bounds) - 1), np.diff(bounds))
            positions = (np.arange(bounds[0], bounds[-1]) - self.bounds[owners]).astype(np.uint64)
            terms = self.digest[owners - self.links[bounds[0] : bounds[-1]]] * (2 * positions + 1)
            sums = np.concatenate([np.zeros(1, np.uint64), terms.cumsum()])
            calls[first : first + _PIECE] += np.diff(sums[bounds - bounds[0]]) * np.uint64(MIXER)
        return calls

    def inputs(self, row: int) -> list[int]:
        return [row - link for link in self.links[self.bounds[row] : self.bounds[row + 1]].tolist()]


class File:
    """The events of one file, up to any damage. Rows and states stay on disk until asked for."""

    def __init__(self, path: Path, may_be_torn: bool = False) -> None:
        self.path = path
        self.row_count = 0
        self.damage: str | None = None
        self._may_be_torn = may_be_torn
        self._events: dict[type, list[Any]] = defaultdict(list)
        self._sound_frames = 0
        try:
            for kind, payload in self._frames():
                if kind == frames.ROWS:
                    self.row_count += self._rows_in(payload)
                elif kind != _STATES:
                    events = self._decode(kind, payload)
                    self._events[EVENT_TYPES[kind]] += events
                self._sound_frames += 1
        except DamageError as error:
            self.damage = str(error)

    def all(self, event_type: type[E]) -> list[E]:
        return self._events[event_type]

    def last(self, event_type: type[E]) -> E | None:
        events = self.all(event_type)
        return events[-1] if events else None

    def damaged(self, why: str) -> DamageError:
        return DamageError(f"the trace file {self.path} is damaged: {why}")

    def _decode(self, kind: int, payload: bytes) -> list[Any]:
        try:
            decoder = _decoder(kind)
            try:
                events: list[Any] = decoder.decode(payload)
            except msgspec.DecodeError:  # it knows neither NaN nor a path's stray bytes
                events = msgspec.convert(json.loads(payload), decoder.type)
        except (IndexError, ValueError, RecursionError, msgspec.ValidationError) as error:
            raise self.damaged(f"a frame makes no sense ({error})") from error
        return events

    def _rows_in(self, payload: bytes) -> int:
        count: int = frames.ROW_COUNT.unpack(payload[:8].ljust(8))[0]
        if (
            not 0
            < count * frames.ROW_WORDS * 8
            <= min(len(payload) * _ZLIB_RATIO, frames.MAX_PAYLOAD)
        ):
            raise self.damaged(f"a frame claims to hold {count:,} rows")
        return count

    def _payloads(self, wanted: int) -> Iterator[bytes]:
        sound = islice(self._frames(), self._sound_frames)
        return (payload for kind, payload in sound if kind == wanted)

    def _frames(self) -> Iterator[tuple[int, bytes]]:
        with self.path.open("rb") as stream:
            try:
                self._check_preamble(
                    _exactly(stream.read(frames.PREAMBLE.size), frames.PREAMBLE.size)
                )
                while header := stream.read(frames.HEADER.size):
                    size, kind, of_header, of_payload = frames.HEADER.unpack(
                        _exactly(header, frames.HEADER.size)
                    )
                    if size > frames.MAX_PAYLOAD:
                        raise self.damaged(f"a frame claims {size:,} bytes, and the most is 64 MiB")
                    if frames.header_checksum(size, kind) != of_header:
                        raise self.damaged("a checksum does not match")
                    payload = _exactly(stream.read(size), size)
                    if zlib.crc32(payload) != of_payload:
                        raise self.damaged("a checksum does not match")
                    yield kind, payload
            except EOFError:
                if not self._may_be_torn:
                    raise self.damaged("it ends in the middle of a frame") from None

    def _check_preamble(self, preamble: bytes) -> None:
        magic, version = frames.PREAMBLE.unpack(preamble)
        if magic != frames.MAGIC or version < 1:
            raise self.damaged("it does not begin like a trace")
        if version > frames.FORMAT:
            raise TraceError(
                f"{self.path} has trace format {version} and this samebits reads up to "
                f"{frames.FORMAT}: upgrade samebits"
            )


@cache
def _decoder(kind: int) -> msgspec.json.Decoder[Any]:
    event_type: Any = EVENT_TYPES[kind]
    return msgspec.json.Decoder(list[event_type])


def _exactly(data: bytes, size: int) -> bytes:
    if len(data) < size:
        raise EOFError
    return data


class Process(File):
    def __init__(self, path: Path, size: int | None) -> None:
        # If the size is right, a torn last frame is the work of a kill, and leaves no end record.
        super().__init__(path, may_be_torn=True)
        actual = path.stat().st_size
        if size is not None and actual < size:
            self.damage = str(self.damaged(f"it is cut, and has {actual} of {size} bytes"))
        # A helper, such as multiprocessing's tracker, may write its end after the command's.
        elif size is not None and actual > size and self.all(Outcome):
            self.damage = str(self.damaged("it has grown since the command ended"))
        self.sites = self.all(Site)
        self.forms = self.all(Form)
        self.outcomes = self.all(Outcome)
        self.end = self.last(End)
        self.role, self.rank = self.last(Role) or Role("main", 0)
        if self.end is None:  # a kill or a cut can fall between an outcome and its rows
            self.outcomes[:] = [
                outcome for outcome in self.outcomes if outcome.at <= self.row_count
            ]
        located = [
            *self.outcomes,
            *self.all(Raised),
            *self.all(Sighting),
            *self.all(Repeat),
            *self.all(Hazard),
        ]
        if not all(0 <= event.site < len(self.sites) for event in located):  # type: ignore[attr-defined]
            raise self.damaged("an event refers to a site that is not there")
        if not all(0 <= outcome.at <= self.row_count for outcome in self.outcomes):
            raise self.damaged("an outcome refers to a row that is not there")

    @property
    def start(self) -> Start:
        return self.all(Start)[0]

    @cached_property
    def steps(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.optimizer is not None]

    def states(self) -> Iterator[dict[str, int | str]]:
        """The whole state as each step found it."""
        whole: dict[str, int | str] = {}
        for payload in self._payloads(_STATES):
            for state in self._decode(_STATES, payload):
                yield (whole := whole | state.parts)

    @cached_property
    def rows(self) -> Rows:
        site, form = np.empty((2, self.row_count), np.uint32)
        key, digest = np.empty((2, self.row_count), np.uint64)
        later, bounds = np.empty(self.row_count, np.bool_), np.zeros(self.row_count + 1, np.int64)
        links, first = [np.empty(0, np.uint32)], 0
        for words, frame_links in self._row_pieces():
            span = slice(first, first + len(words))
            site[span], form[span] = words[:, 0] >> 32, words[:, 0] & 0xFFFFFFFF
            key[span], digest[span], later[span] = words[:, 1], words[:, 2], words[:, 3] & 1
            counts = (words[:, 3] >> 1).astype(np.int64)
            if (
                counts.min() < 0
                or counts.max() > len(frame_links)
                or counts.sum() != len(frame_links)
            ):
                raise self.damaged("a frame's rows and inputs do not add up")
            owners = np.repeat(np.arange(span.start, span.stop, dtype=np.uint64), counts)
            if ((frame_links < 1) | (frame_links > owners)).any():
                raise self.damaged("a row refers to an input that is not there")
            bounds[1:][span] = counts
            links.append(frame_links.astype(np.uint32))
            first = span.stop
        if (site >= len(self.sites)).any() or (form >= len(self.forms)).any():
            raise self.damaged("a row refers to a site that is not there")
        return Rows(
            site, form, key, digest, later, bounds.cumsum(out=bounds), np.concatenate(links)
        )

    def rows_of_kind(self, *kinds: str) -> NDArray[np.bool_]:
        return np.array([site.kind in kinds for site in self.sites], np.bool_)[self.rows.site]

    def site_of(self, row: int) -> Site:
        site: Site = self.sites[self.rows.site[row]]
        return site

    def form_of(self, row: int) -> Form:
        form: Form = self.forms[self.rows.form[row]]
        return form

    def _row_pieces(self) -> Iterator[tuple[NDArray[np.uint64], NDArray[np.uint64]]]:
        """Several frames at once, since each step ends a small one."""
        words, links, count = [], [], 0
        for frame_words, frame_links in self._row_frames():
            words.append(frame_words)
            links.append(frame_links)
            count += len(frame_words) + len(frame_links)
            if count >= _PIECE:
                yield np.concatenate(words), np.concatenate(links)
                words, links, count = [], [], 0
        if words:
            yield np.concatenate(words), np.concatenate(links)

    def _row_frames(self) -> Iterator[tuple[NDArray[np.uint64], NDArray[np.uint64]]]:
        for payload in self._payloads(frames.ROWS):
            try:
                body = zlib.decompressobj().decompress(payload[8:], frames.MAX_PAYLOAD)
                words = np.frombuffer(body, "<u8")
                (count,) = frames.ROW_COUNT.unpack(payload[:8])
                split = count * frames.ROW_WORDS
                yield words[:split].reshape(count, frames.ROW_WORDS), words[split:]
            except (zlib.error, ValueError) as error:
                raise self.damaged(f"a frame of rows makes no sense ({error})") from error


class Trace:
    """One run: its manifest, and its processes in the order of their birth.

    Damage is an error only where it leaves nothing to compare; else it is told in `damage`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            manifest, damage = _read_manifest(folder)
            found = {path.name: None for path in folder.glob(f"*{frames.PROCESS_SUFFIX}")}
            sizes = manifest.sizes if manifest else found
            processes = [self._open(name, size) for name, size in sizes.items()]
        except OSError as error:
            raise TraceError(f"cannot read the trace {folder}: {error}") from error
        self.manifest = manifest or Manifest([], None, {}, [])
        self.damage = damage or next(filter(None, (p.damage for p in processes)), None)
        # A process that lost all its outcomes would leave the others to be paired wrongly.
        lost = (p.damage for p in processes if p.role != "loader" and not p.outcomes)
        if fatal := next(filter(None, lost), None if processes else damage):
            raise TraceError(fatal)
        started = [process for process in processes if process.all(Start)]
        self.processes = sorted(
            started, key=lambda process: (process.start.born, process.start.pid)
        )

    @property
    def cut(self) -> bool:
        """Whether samebits ended the run, or it is not known how the run ended."""
        return self.manifest.status is None

    def _open(self, name: str, size: int | None) -> Process:
        path = self.folder / Path(name).name
        if not path.is_file():
            raise TraceError(f"the trace {self.folder} is damaged: {name} is missing")
        return Process(path, size)


def _read_manifest(folder: Path) -> tuple[Manifest | None, str | None]:
    if not folder.exists():
        raise TraceError(f"there is no trace at {folder}")
    if not (folder / frames.MANIFEST).is_file():
        has_begun = any(folder.glob(f"*{frames.PROCESS_SUFFIX}"))
        why = "has no manifest, so its recording never finished" if has_begun else "is not a trace"
        return None, f"{folder} {why}"
    file = File(folder / frames.MANIFEST)
    manifest = file.last(Manifest)
    return manifest, file.damage or (None if manifest else str(file.damaged("it is empty")))
