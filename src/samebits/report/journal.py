"""The runs of a check, and what each showed."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from samebits.compare import Comparison
from samebits.probe.settings import Settings
from samebits.report.words import at, some


@dataclass
class Experiment:
    number: int
    purpose: str
    conditions: str
    result: str = ""
    verdict: str = ""  # of its comparison with an earlier run, if it had one


class Journal:
    def __init__(self) -> None:
        self.deciding: Comparison | None = None  # the one that the report describes
        self._by_trace: dict[Path, Experiment] = {}

    @property
    def experiments(self) -> list[Experiment]:
        return list(self._by_trace.values())

    def begin(self, purpose: str, settings: Settings) -> Experiment:
        assert settings.trace is not None
        lists = {
            "pinned": [pin.cause for pin in settings.pins],
            "held still": [cause for cause, _ in settings.held],
            "left free": [at(u.file, u.line) if u.file else u.cause for u in settings.free],
        }
        conditions = "; ".join(f"{how}: {some(what)}" for how, what in lists.items() if what)
        experiment = Experiment(len(self._by_trace) + 1, purpose, conditions)
        self._by_trace[Path(settings.trace)] = experiment
        return experiment

    def conclude(self, result: str) -> None:
        """Of the last run, where it tells something by itself."""
        self.experiments[-1].result = result

    def note(self, comparison: Comparison) -> Comparison:
        earlier, later = (self._by_trace[trace.folder] for trace in (comparison.a, comparison.b))
        if later.result or later.number < earlier.number:  # it was not run for this comparison
            return comparison
        later.verdict = comparison.verdict
        if difference := comparison.difference:
            place = at(difference.spot.site.file, difference.spot.site.line)
            later.result = f"differs from run {earlier.number} at step {difference.step}, {place}"
        else:
            later.result = comparison.reason or f"agrees with run {earlier.number}"
        return comparison
