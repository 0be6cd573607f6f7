"""What one process recorded."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samebits.errors import TraceError
from samebits.trace import events, frames
from samebits.trace.digest import MIXER
from samebits.trace.file import E, File
from samebits.trace.memory import MemoryBudget, Reloadable
from samebits.trace.older import as_in_format_2

_PIECE = 1 << 16  # rows that are worked on at once
_ROW_BYTES, _EVENT_BYTES = 50, 300  # in memory, roughly
_BULKY = events.Outcome, events.Loss
_WITH_SITE: tuple[type[Any], ...] = (
    events.Outcome,
    events.Raised,
    events.Sighting,
    events.Repeat,
    events.Hazard,
    events.Output,
    events.Bookkeeping,
    events.Readings,
    events.Kept,
    events.LineRun,
)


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
        """The `digest.of_call` of each row: equal where the operation and all its inputs are."""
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
        """Return the rows from which this one was computed."""
        return [row - link for link in self.links[self.bounds[row] : self.bounds[row + 1]].tolist()]


class Zoomed(NamedTuple):
    """The gradients of a call that was looked at closely."""

    gradients: list[tuple[str, NDArray[Any]]]  # with the names of their variables
    is_exact: bool  # the replay gave the very bits of the program's own call


class Process(File):
    """The events and rows of one process. The bulky ones are read from the disk on demand."""

    def __init__(self, path: Path, size: int | None, budget: MemoryBudget, node: int = 0) -> None:
        # If the size is right, a torn last frame is the work of a kill, and leaves no end record.
        super().__init__(path, may_be_torn=True)
        if self.is_malformed:
            raise TraceError(self.damage)
        self.node, self._budget, self._has_let_go = node, budget, False
        self._is_in_format_2 = False
        for kind in events.Site, events.Form, events.Fact, events.Source:
            self._events[kind] = list(map(budget.shared, self._events[kind]))
        actual = path.stat().st_size
        if size is not None and actual < size:
            self.damage = str(self.damaged(f"it is cut, and has {actual} of {size} bytes"))
        # A helper, such as multiprocessing's tracker, may write its end after the command's.
        elif size is not None and actual > size and self.all(events.Outcome):
            self.damage = str(self.damaged("it has grown since the command ended"))
        self.sites = self.all(events.Site)
        self.forms = self.all(events.Form)
        self.end = self.last(events.End)
        self.role, self.rank = self.last(events.Role) or events.Role("main", 0)
        if self.end is None:  # a kill or a cut can fall between an outcome and its rows
            self._drop_late_outcomes()
        self.outcomes = Reloadable(lambda: self.all(events.Outcome))
        self.steps = Reloadable(lambda: self._steps)
        located = (event for kind in _WITH_SITE for event in self.all(kind))
        if not all(0 <= event.site < len(self.sites) for event in located):
            raise self.damaged("an event refers to a site that is not there")
        if not all(0 <= o.end <= o.at <= self.row_count for o in self.outcomes) or not all(
            0 <= kept.at <= self.row_count for kept in self.all(events.Kept)
        ):
            raise self.damaged("an outcome refers to a row that is not there")
        self._hold_events()

    def all(self, event_type: type[E]) -> list[E]:
        """Return the events of one type, reading them again if the memory budget dropped them."""
        if event_type in _BULKY and self._has_let_go:
            self._has_let_go = False
            for event in self.stream(*_BULKY):
                self._events[type(event)].append(event)
            self._drop_late_outcomes()
            self._drop_newer_outcomes()
            self._hold_events()
        return super().all(event_type)

    def keep_to_format_2(self) -> None:
        """Forget the outcomes that a recording in an older format would not have."""
        self._is_in_format_2 = True
        self._drop_newer_outcomes()
        self.outcomes = Reloadable(lambda: self.all(events.Outcome))
        self.steps = Reloadable(lambda: self._steps)

    @property
    def has_started(self) -> bool:
        """Whether the file holds a `Start` event."""
        return bool(self.all(events.Start))

    @property
    def name(self) -> str:
        """A name that is unique in the trace. Processes pair by this name without its digits."""
        return f"{self.node}{self.start.name}"

    @property
    def start(self) -> events.Start:
        """The first event, which says which process this is and how it was recorded."""
        return self.all(events.Start)[0]

    @cached_property
    def _steps(self) -> list[events.Outcome]:
        return [outcome for outcome in self.all(events.Outcome) if outcome.optimizer is not None]

    def states(self) -> Iterator[dict[str, int | str]]:
        """Yield the whole state as each step found it."""
        whole: dict[str, int | str] = {}
        for state in self.stream(events.State):
            yield (whole := whole | state.parts)

    def zoomed(self) -> Zoomed | None:
        """Read what the process left beside its trace, if it zoomed."""
        if not (path := self.path.with_name(self.start.name + frames.ZOOMED)).exists():
            return None
        with np.load(path) as saved:
            gradients = [(str(name), saved[f"arr_{n}"]) for n, name in enumerate(saved["names"])]
            return Zoomed(gradients, bool(saved["is_exact"]))

    def snapshot(self, digest: int) -> bytes | None:
        """Read the copy of a value that a zoom on the lines has left, if there is one."""
        if not (path := self.path.with_name(self.start.name + frames.VALUES)).exists():
            return None
        with path.open("rb") as file:
            while len(header := file.read(frames.SNAPSHOT.size)) == frames.SNAPSHOT.size:
                found, size = frames.SNAPSHOT.unpack(header)
                if found == digest:
                    return data if size and len(data := file.read(size)) == size else None
                file.seek(size, 1)
        return None

    @cached_property
    def rows(self) -> Rows:
        """All the rows, which are read and validated on first use."""
        self._budget.hold(
            self.rank, self.row_count * _ROW_BYTES, lambda: vars(self).pop("rows", None)
        )
        site, form = np.empty((2, self.row_count), np.uint32)
        key, digest = np.empty((2, self.row_count), np.uint64)
        later, bounds = np.empty(self.row_count, np.bool_), np.zeros(self.row_count + 1, np.int64)
        links, first = [np.empty(0, np.uint32)], 0
        for words, frame_links in self._row_pieces():
            span = slice(first, first + len(words))
            site[span], form[span] = words[:, 0] >> 32, words[:, 0] & 0xFFFFFFFF
            key[span], digest[span], later[span] = words[:, 1], words[:, 2], words[:, 3] & 1
            counts = (words[:, 3] >> 1).astype(np.int64)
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
        """Return a mask of the rows whose site has one of these kinds."""
        return np.array([site.kind in kinds for site in self.sites], np.bool_)[self.rows.site]

    def site_of(self, row: int) -> events.Site:
        """Return the operation and place that made a row."""
        site: events.Site = self.sites[self.rows.site[row]]
        return site

    def form_of(self, row: int) -> events.Form:
        """Return the dtype, shape and device of a row's value."""
        form: events.Form = self.forms[self.rows.form[row]]
        return form

    def _drop_late_outcomes(self) -> None:
        for kind in events.Outcome, events.Kept:
            self._events[kind] = [o for o in self._events[kind] if o.at <= self.row_count]

    def _drop_newer_outcomes(self) -> None:
        if self._is_in_format_2:
            outcomes = as_in_format_2(self._events[events.Outcome], self.sites)
            self._events[events.Outcome] = list(outcomes)
            vars(self).pop("_steps", None)

    def _hold_events(self) -> None:
        size = sum(len(self._events[kind]) for kind in _BULKY) * _EVENT_BYTES
        self._budget.hold(self.rank, size, self._let_go_of_events)

    def _let_go_of_events(self) -> None:
        self._has_let_go = True
        self._events |= {kind: [] for kind in _BULKY}
        vars(self).pop("_steps", None)

    def _row_pieces(self) -> Iterator[tuple[NDArray[np.uint64], NDArray[np.uint64]]]:
        """Yield the words and links of several frames at once, since each step ends a small one."""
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
