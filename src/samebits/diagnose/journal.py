"""The runs of a check: why each was chosen, and what it showed."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from samebits.compare import Comparison
from samebits.probe.places import Unit
from samebits.remedies.pins import as_text
from samebits.report.figures import RunEntry
from samebits.report.words import at, count, printable, some
from samebits.run.experiment import Experiment
from samebits.trace.reader import Trace


def _silent(line: str) -> None:
    pass


class Messages(NamedTuple):
    """Where a check sends what it has to say while it works, a line at a time."""

    warn: Callable[[str], None] = _silent  # also of what it has found
    progress: Callable[[str], None] = _silent  # replaces the last line; empty to clear it
    begun: Callable[[str], None] = _silent  # once for each run
    verbose: Callable[[str], None] = _silent


_SILENCE = Messages()


class Journal:
    """Keeps an entry for each run, and sends each piece of news as a message."""

    def __init__(self, messages: Messages = _SILENCE, clock: Callable[[], float] = float) -> None:
        self.entries: list[RunEntry] = []
        self._messages, self._tell, self._clock = messages, messages.verbose, clock
        self._began = 0.0
        self._by_trace: WeakKeyDictionary[Trace, RunEntry] = WeakKeyDictionary()

    def begin(self, experiment: Experiment, why: str) -> None:
        """Enter a run that is about to start."""
        steering = experiment.steering
        lists = {
            "pinned": [as_text(pin) for pin in experiment.modes.pins],
            "held still": sorted(hold.cause for hold in steering.held),
            "left free": sorted(at(u.file, u.line) if u.file else u.cause for u in steering.free),
        }
        conditions = "; ".join(f"{how}: {some(what)}" for how, what in lists.items() if what)
        self.entries.append(
            entry := RunEntry(len(self.entries) + 1, experiment.purpose, conditions)
        )
        self._began = self._clock()
        self._messages.begun(f"[{entry.number}] {entry.purpose}")
        self.remark("why", why)
        if pins := lists["pinned"]:
            self.remark("pinned", ", ".join(pins))
        if steering.unpinned:
            self.remark("but not at", listing(sorted(steering.unpinned, key=str)))
        if held := lists["held still"]:
            self.remark("held still", ", ".join(dict.fromkeys(held)))
        if steering.free:
            self.remark("but freed", listing(sorted(steering.free, key=str)))

    def ended(self, trace: Trace) -> None:
        """Enter the trace of the last run."""
        entry = self._by_trace[trace] = self.entries[-1]
        entry.seconds = self._clock() - self._began
        reach = "which is as far as needed" if trace.cut else "to its end"
        self.remark("ran", f"{count(trace.steps, 'step')} in {entry.seconds:.1f} s, {reach}")

    def seconds_of(self, trace: Trace) -> float:
        """Return how long a run took."""
        return self._by_trace[trace].seconds

    def found(self, news: str) -> None:
        """Tell the user a result ahead of the report."""
        self._messages.warn(printable(news))

    def conclude(self, result: str) -> None:
        """Enter what the last run showed."""
        self.entries[-1].result = result
        self.remark("showed", result)

    def compared(self, comparison: Comparison) -> None:
        """Enter a comparison as the last run's result, if that is what it was run for."""
        earlier, later = self._by_trace[comparison.a], self._by_trace[comparison.b]
        if later.result or later is not self.entries[-1]:
            return
        later.verdict = comparison.verdict
        if difference := comparison.difference:
            place = at(difference.spot.site.file, difference.spot.site.line)
            self.conclude(f"differs from run {earlier.number} at step {difference.step}, {place}")
        else:
            self.conclude(comparison.reason or f"agrees with run {earlier.number}")

    def announce(self, label: str, lines: Iterable[str]) -> None:
        """Tell what the next runs are about."""
        self._tell(f"{label}:" + "".join(f"\n    {line}" for line in lines))

    def remark(self, label: str, text: str) -> None:
        """Tell something about the last run that its entry does not keep."""
        self._tell(f"    {label}: {text}")


def listing(units: Iterable[Unit]) -> str:
    """Name suspects by their causes and lines."""
    names = (f"{u.cause} at {at(u.file, u.line) if u.file else 'unseen lines'}" for u in units)
    return ", ".join(dict.fromkeys(names)) or "none"
