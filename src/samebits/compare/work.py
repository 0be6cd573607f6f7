"""Tells whether a run under a pin or an experiment did as much work as the program does alone."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from samebits.compare import Comparison
from samebits.report.words import at, count
from samebits.trace.events import Readings
from samebits.trace.reader import Trace

_SLACK = 0.9  # of the smaller amount, where the plain runs themselves did unequal amounts


class Shortfall(NamedTuple):
    """Work that a run left undone."""

    share: float  # that it did, of the larger of the plain runs' amounts
    words: str


def less_work(run: Trace, plain: Comparison) -> Shortfall | None:
    """Say what a run did less of than both plain runs, or return None.

    A loop that a clock ends shows in how often its line reads the clock.
    """
    a, steps = plain.a, steps_of(plain)
    if run.steps < least(*steps) and not run.cut:
        words = f"{count(run.steps, 'step')}, where it took {min(steps):,} or more"
        return Shortfall(max(run.steps, 1) / max(steps), words)
    if run.cut and run.steps < a.steps:  # it was not allowed to do as much
        return None
    ours, one = _readings(run), _readings(a)
    for line, first in one.most_common(1):
        # The other lines that read a clock run as often as this one decides.
        second = first if plain.is_lopsided else _readings(plain.b)[line]
        if 0 < ours[line] < least(first, second - plain.is_lopsided) and run.steps <= a.steps:
            times = f"{ours[line]:,} times, where it ran {min(first, second):,} or more"
            return Shortfall(ours[line] / max(first, second), f"{at(*line)} runs {times}")
    return None


def steps_of(plain: Comparison) -> tuple[int, int]:
    """Return the steps of both plain runs. One that was ended early may have taken fewer."""
    return plain.a.steps, plain.a.steps - 1 if plain.is_lopsided else plain.b.steps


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
