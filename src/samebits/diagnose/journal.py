"""The runs of a check: why each was chosen, and what it showed."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from weakref import WeakKeyDictionary

from samebits.compare import Comparison
from samebits.probe.places import Unit
from samebits.remedies.pins import as_text
from samebits.report.figures import RunEntry
from samebits.report.words import at, count, some
from samebits.run.experiment import Experiment
from samebits.trace.reader import Trace


class Journal:
    """Keeps an entry for each run, and hands each piece of news to `tell` as a line."""

    def __init__(self, tell: Callable[[str], object] = lambda line: None) -> None:
        self.entries: list[RunEntry] = []
        self._tell = tell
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
        self._tell(f"[{entry.number}] {entry.purpose}")
        self.remark("why", why)
        if pins := lists["pinned"]:
            self.remark("pinned", ", ".join(pins))
        if steering.free:
            self.remark("freed", f"{listing(sorted(steering.free, key=str))}; all else is held")
        elif held := lists["held still"]:
            self.remark("held still", ", ".join(dict.fromkeys(held)))

    def ended(self, trace: Trace) -> None:
        """Enter the trace of the last run."""
        self._by_trace[trace] = self.entries[-1]
        reach = "which is as far as needed" if trace.cut else "to its end"
        self.remark("ran", f"{count(trace.steps, 'step')}, {reach}")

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
