"""Decides when an adapter looks at the tensors that a program keeps beside its parameters.

Nothing tells cheaply whether such a tensor has changed, and a frozen model may be huge. So the
looks come after steps 1, 2, 4, 8 and so on, and once more where the recording ends.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from samebits.probe import sites
from samebits.probe.recorder import Recorder
from samebits.trace.digest import of_values
from samebits.trace.events import KEPT, Kept


class Found(NamedTuple):
    """A kept tensor as a look finds it. `events.Kept` explains the last four fields."""

    name: str
    digest: int
    behind: list[tuple[int, int]] | None  # at the ops level, its row and that row's digest
    form: str
    has_changed: bool
    is_like_the_model: bool = True
    began: int | None = None


class Looks:
    """Calls `find` when a look is due, and records what it returns."""

    def __init__(self, find: Callable[[Recorder], Iterable[Found]]) -> None:
        self._find = find
        self._recorder: Recorder | None = None  # a forked child has another
        self._has_trained_aside = False

    def after_step(self, recorder: Recorder) -> None:
        """Look if this step is one of those that get a look."""
        if recorder is not self._recorder:
            self._recorder, self._has_trained_aside = recorder, False
            recorder.closing_events.append(self._at_end)
        self._has_trained_aside |= not recorder.on_main_thread()
        if _is_due(recorder.mark.steps):
            for event in self._look(recorder, 0):
                recorder.with_next(event)

    def _at_end(self) -> Iterator[Kept]:
        recorder = self._recorder
        assert recorder is not None
        steps, reads = recorder.mark
        if not recorder.is_cut:
            yield from self._look(recorder, None)
        elif reads or not _is_due(steps):
            yield from self._look(recorder, reads)

    def _look(self, recorder: Recorder, reads: int | None) -> Iterator[Kept]:
        # How far other threads have come, and which tasks a worker gets, is up to the scheduler.
        is_steady = recorder.on_main_thread() and not self._has_trained_aside
        if not is_steady or recorder.role.role != "main":
            return
        where, steps = sites.locate(), recorder.mark.steps
        for found in self._find(recorder):
            site, at = recorder.site(KEPT, "outcome", where, found.name, "optimizer"), 0
            if found.behind is not None:
                value = of_values([known for _, known in found.behind])
                rows = [row for row, _ in found.behind]
                at = 1 + recorder.row(site, recorder.form(""), 0, value, rows)
            yield Kept(site, found.digest, at, steps, reads, *found[3:])


def _is_due(steps: int) -> bool:
    return not steps & (steps - 1)
