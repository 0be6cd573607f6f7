"""What sketching has in common for every framework: which steps get any, and what is read out."""

from __future__ import annotations

from collections.abc import Callable

from samebits.probe.recorder import Recorder
from samebits.probe.session import Session
from samebits.probe.sizes import UNSIZED, Sizes
from samebits.trace.events import SAVE, Note, Sketch
from samebits.trace.sketch import Summary


class BaseSketches:
    """Writes the sketches of the steps that are due. A failure ends them, and nothing else."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._first_read_in: dict[int, int] = {}  # the step, by site
        self._has_ended = False

    def is_due(self, ahead: int = 0) -> bool:
        """Tell whether the current step gets sketches, or the one so many steps later."""
        active = self._active()
        return bool(active and active[1].is_due(active[0].mark.steps + ahead))

    def miss(self, why: str) -> None:
        """Note that something has no sketch, which keeps a gap from being called rounding."""
        if active := self._active():
            active[0].once(Note(f"{UNSIZED}: {why}"))

    def end(self, why: str) -> None:
        """Sketch nothing further, and note why."""
        self.miss(why)
        self._has_ended = True

    def is_read_due(self, site: int) -> bool:
        """Tell whether a read gets a sketch. A line's first always does, as it may be the last."""
        if not (active := self._active()):
            return False
        step = active[0].mark.steps
        return self._first_read_in.setdefault(site, step) == step or active[1].is_due(step)

    def add_read(
        self, op: str, site: int, eps: float, elements: int, from_offset: Callable[[int], Summary]
    ) -> None:
        """Add a value that leaves the framework to the sketch of its line and step."""
        if not (active := self._active()) or (op == SAVE and not eps):  # a generator's state
            return
        recorder, sizes = active
        rows = [recorder.rows - 1] * (self._session.recording.level == "ops")
        shape = () if op == SAVE else (min(elements, 2),)  # a number, or several
        key = Sketch("read", str(site), recorder.mark.steps, site, shape, eps, rows=rows)
        # A checkpoint's tensors may come in another order.
        sizes.add(key, from_offset(0 if op == SAVE else sizes.so_far(key)))

    def _active(self) -> tuple[Recorder, Sizes] | None:
        recorder = self._session.recorder
        if not (recorder and recorder.sizes and recorder.active and recorder.role.role == "main"):
            return None
        return None if self._has_ended else (recorder, recorder.sizes)
