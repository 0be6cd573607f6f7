"""Gathers the sketches of one step, and decides which steps get any."""

from _thread import RLock
from collections import Counter
from collections.abc import Callable

from samebits.probe.settings import Sizing
from samebits.trace.events import Sketch
from samebits.trace.sketch import Summary

UNSIZED = "the sizes of values could not be recorded"
_MOST_ROWS = 32


class Sizes:
    """Adds up each series' sketches until their step is over. It is thread-safe."""

    def __init__(self, sizing: Sizing, write: Callable[[Sketch], object]) -> None:
        self.sizing = sizing
        self._write = write
        self._lock = RLock()
        self._step = 0
        self._pending: dict[tuple[object, ...], Sketch] = {}
        self._calls: Counter[object] = Counter()

    def is_due(self, step: int) -> bool:
        """Tell whether this step gets sketches: each of the first ones, and ever fewer after."""
        first, per_doubling, chosen = self.sizing
        stride = max((1 << step.bit_length()) // (2 * per_doubling), 1)
        return step < first or not step % stride or step == chosen

    def allows(self, step: int, series: object, most: int) -> bool:
        """Count a call of something, and tell whether it is among this step's `most` first."""
        with self._lock:
            self._come_to(step)
            self._calls[series] += 1
            return self._calls[series] <= most

    def so_far(self, key: Sketch) -> int:
        """Return the number of values that this sketch's series has got in its step."""
        known = self._pending.get(_series_of(key))
        return known.elements if known and known.step == key.step else 0

    def add(self, key: Sketch, summary: Summary) -> None:
        """Add a part to the series that `key` describes."""
        with self._lock:
            self._come_to(key.step)
            if known := self._pending.get(_series_of(key)):
                summary = known.summary.plus(summary)
                rows = [*known.rows, *key.rows][:_MOST_ROWS]
                key = known._replace(rows=rows, eps=max(known.eps, key.eps))
            self.put(key, summary)

    def put(self, key: Sketch, summary: Summary) -> None:
        """Like `add`, for a whole that takes the place of any earlier one of its step."""
        with self._lock:
            self._come_to(key.step)
            self._pending[_series_of(key)] = key._replace(**summary._asdict())

    def flush(self) -> None:
        """Write what has been gathered."""
        with self._lock:
            pending, self._pending = self._pending, {}
            self._calls.clear()
            for sketch in pending.values():
                self._write(sketch)

    def _come_to(self, step: int) -> None:
        if step != self._step:
            self.flush()
            self._step = step


def _series_of(sketch: Sketch) -> tuple[object, ...]:
    return sketch.kind, sketch.name, *sketch.shape
