"""Which work of one stream is sure to end before another's begins. It imports no torch."""

from __future__ import annotations

from collections import defaultdict

HOST = -1  # Python's own work, which is done at once and comes before all that it launches later


class Ordering:
    """Keeps, for each stream, the latest time up to which it has waited for each other one."""

    def __init__(self) -> None:
        self._now = self._all_finished = 0
        self._awaited: defaultdict[int, dict[int, int]] = defaultdict(dict)
        self._events: dict[int, dict[int, int]] = {}

    def tick(self) -> int:
        """Return the time of work that is about to be launched."""
        self._now += 1
        return self._now

    def follows(self, stream: int, other: int, time: int) -> bool:
        """Tell whether new work on a stream comes after what another was given at that time."""
        known = (self._awaited[each].get(other, 0) for each in (stream, HOST))
        return stream == other or time <= max(self._all_finished, *known)

    def record(self, event: int, stream: int) -> None:
        """Let an event stand for all that a stream was given or has waited for."""
        self._events[event] = self._awaited[stream] | {stream: self._now}

    def delete(self, event: int) -> None:
        """Forget an event."""
        self._events.pop(event, None)

    def wait(self, event: int, stream: int = HOST) -> None:
        """Make a stream wait for an event."""
        self._merge(stream, self._events.get(event, {}))

    def finish(self, stream: int) -> None:
        """Make the host wait for one stream."""
        self._merge(HOST, self._awaited[stream] | {stream: self._now})

    def finish_all(self) -> None:
        """Make the host wait for all streams."""
        self._all_finished = self._now

    def _merge(self, stream: int, times: dict[int, int]) -> None:
        awaited = self._awaited[stream]
        awaited |= {other: max(time, awaited.get(other, 0)) for other, time in times.items()}
