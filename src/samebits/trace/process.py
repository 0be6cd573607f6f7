"""What one process recorded."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samebits.errors import TraceError
from samebits.trace import columns, events, frames
from samebits.trace.digest import MIXER
from samebits.trace.file import File
from samebits.trace.memory import MemoryBudget, Paged
from samebits.trace.older import as_in_format_2

_PIECE = 1 << 16  # rows that are worked on at once
_ROW_BYTES = 50  # in memory, roughly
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
        return columns.joined(map(self._calls_in, columns.spans(len(self.key), _PIECE)), np.uint64)

    def _calls_in(self, span: slice) -> NDArray[np.uint64]:
        bounds = self.bounds[span.start : span.stop + 1]
        owners = np.repeat(np.arange(span.start, span.stop), np.diff(bounds))
        positions = (np.arange(bounds[0], bounds[-1]) - self.bounds[owners]).astype(np.uint64)
        terms = self.digest[owners - self.links[bounds[0] : bounds[-1]]] * (2 * positions + 1)
        sums = np.concatenate([np.zeros(1, np.uint64), terms.cumsum()])
        calls: NDArray[np.uint64] = np.diff(sums[bounds - bounds[0]]) * np.uint64(MIXER)
        return calls + self.key[span]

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
        bulky: dict[type, Any] = {
            kind: Paged[Any](kind, budget) for kind in (events.Outcome, events.Loss)
        }
        super().__init__(path, may_be_torn=True, lists=bulky)
        if self.is_malformed:
            raise TraceError(self.damage)
        self.node, self._budget = node, budget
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
        outcomes = self.all(events.Outcome)
        if self.end is None:  # a kill or a cut can fall between an outcome and its rows
            self._events[events.Kept] = [k for k in self.all(events.Kept) if k.at <= self.row_count]
            outcomes = self._paged(o for o in outcomes if o.at <= self.row_count)  # type: ignore[assignment]
        self._keep(outcomes)
        located = (event for kind in _WITH_SITE for event in self.all(kind))
        if not all(0 <= event.site < len(self.sites) for event in located):
            raise self.damaged("an event refers to a site that is not there")
        if not all(0 <= o.end <= o.at <= self.row_count for o in self.outcomes) or not all(
            0 <= kept.at <= self.row_count for kept in self.all(events.Kept)
        ):
            raise self.damaged("an outcome refers to a row that is not there")

    def keep_to_format_2(self) -> None:
        """Forget the outcomes that a recording in an older format would not have."""
        self._keep(self._paged(as_in_format_2(self.outcomes, self.sites)))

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
        size = min(self.row_count, columns.IN_MEMORY) * _ROW_BYTES
        self._budget.hold(self.rank, size, lambda: vars(self).pop("rows", None))
        types = np.uint32, np.uint32, np.uint64, np.uint64, np.bool_, np.int64, np.uint32
        made = [columns.Column(each) for each in types]
        made[5].add(np.zeros(1))
        first = bound = 0
        for words, links in self._row_pieces():
            site, form = words[:, 0] >> 32, words[:, 0] & 0xFFFFFFFF
            counts = (words[:, 3] >> 1).astype(np.int64)
            owners = np.repeat(np.arange(first, first + len(words), dtype=np.uint64), counts)
            if ((links < 1) | (links > owners)).any():
                raise self.damaged("a row refers to an input that is not there")
            if (site >= len(self.sites)).any() or (form >= len(self.forms)).any():
                raise self.damaged("a row refers to a site that is not there")
            later, bounds = words[:, 3] & 1, bound + counts.cumsum()
            pieces = site, form, words[:, 1], words[:, 2], later, bounds, links
            for column, piece in zip(made, pieces, strict=True):
                column.add(piece)
            first, bound = first + len(words), bound + len(links)
        return Rows(*(column.finished() for column in made))

    def rows_of_kind(self, *kinds: str) -> NDArray[np.bool_]:
        """Return a mask of the rows whose site has one of these kinds."""
        is_chosen = np.array([site.kind in kinds for site in self.sites], np.bool_)
        pieces = (is_chosen[self.rows.site[span]] for span in columns.spans(self.row_count))
        return columns.joined(pieces, np.bool_)

    def site_of(self, row: int) -> events.Site:
        """Return the operation and place that made a row."""
        site: events.Site = self.sites[self.rows.site[row]]
        return site

    def form_of(self, row: int) -> events.Form:
        """Return the dtype, shape and device of a row's value."""
        form: events.Form = self.forms[self.rows.form[row]]
        return form

    def _paged(self, outcomes: Iterable[events.Outcome]) -> Paged[events.Outcome]:
        return Paged(events.Outcome, self._budget, outcomes)

    def _keep(self, outcomes: Any) -> None:
        self.outcomes: Sequence[events.Outcome] = outcomes
        self._events[events.Outcome] = outcomes
        self.steps = self._paged(o for o in outcomes if o.optimizer is not None)
        for bulky in outcomes, self.steps, self._events[events.Loss]:
            self._budget.hold(self.rank, bulky.size, bulky.let_go)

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
