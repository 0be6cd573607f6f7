"""Tells whether a run under a pin or an experiment did as much work as the program does alone."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from samebits.report.words import at, count
from samebits.trace.events import Readings
from samebits.trace.reader import Trace

_SLACK = 0.9  # of the smaller amount, where the plain runs themselves did unequal amounts


class Shortfall(NamedTuple):
    """Work that a run left undone."""

    share: float  # that it did, of the larger of the plain runs' amounts
    words: str


def less_work(run: Trace, a: Trace, b: Trace) -> Shortfall | None:
    """Say what a run did less of than two plain runs, or return None.

    A loop that a clock ends shows in how often its line reads the clock.
    """
    if run.cut and run.steps < a.steps:  # it was not allowed to do as much
        return None
    if run.steps < least(a.steps, b.steps):
        words = f"{count(run.steps, 'step')}, where it took {min(a.steps, b.steps):,} or more"
        return Shortfall(max(run.steps, 1) / max(a.steps, b.steps), words)
    ours, one, other = _readings(run), _readings(a), _readings(b)
    for line, _ in one.most_common(1):
        # The other lines that read a clock run as often as this one decides.
        if 0 < ours[line] < least(one[line], other[line]) and run.steps <= a.steps:
            times = f"{ours[line]:,} times, where it ran {min(one[line], other[line]):,} or more"
            return Shortfall(ours[line] / max(one[line], other[line]), f"{at(*line)} runs {times}")
    return None


def least(a: int, b: int) -> float:
    """Return the amount of work below which a run did less than two that did these."""
    return a if a == b else min(a, b) * _SLACK


def _readings(run: Trace) -> Counter[tuple[str | None, int | None]]:
    readings: Counter[tuple[str | None, int | None]] = Counter()
    for process in run.processes:
        for site, number in process.all(Readings):
            place = process.sites[site]
            if process.role == "main" and place.main_thread and not place.library and place.file:
                readings[place.file, place.line] += number
    return readings
