"""Pairs the executions of the user's statements in the two runs of a zoom on their lines."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from samebits.trace.events import OUTSIDE, Called, LineRun, Site, Traits, Value
from samebits.trace.process import Process
from samebits.trace.reader import Trace

Line = tuple[str | None, int | None]
Stream = str | None  # the name of a process; None for all threads and workers of pools


class Pair(NamedTuple):
    """A value of the first run, and the other one that the second has in its place, if known."""

    a: Value
    b: Value | None


@dataclass(eq=False)
class PairedExecution:
    """One execution in the first run, with the values in which the second differs."""

    process: Process
    run: LineRun
    calls: list[Called]  # of its statement, in any execution
    twin: Process | None = None  # in which the second run has it
    given: list[Pair] = field(default_factory=list)
    made: list[Pair] = field(default_factory=list)

    @cached_property
    def site(self) -> Site:
        """Its statement."""
        return self.process.sites[self.run.site]

    @property
    def stream(self) -> Stream:
        """What it has a fixed order with."""
        return self.process.name if self.site.main_thread and self.process.role != "pool" else None

    @property
    def outside(self) -> list[str]:
        """What it calls or reads that need not give the same twice."""
        return [called.name for called in self.calls if called.package == OUTSIDE]

    def covers(self, file: str | None, line: int | None) -> bool:
        """Tell whether a line belongs to its statement."""
        first = self.site.line or 0
        return file == self.site.file and first <= (line or 0) <= self.run.last_line


def executions_of(a: Trace, b: Trace) -> list[PairedExecution]:
    """List the first run's executions, each compared with the second's."""
    ours, theirs = _by_statement(a), _by_statement(b)
    for (stream, line), executions in ours.items():
        others = theirs.get((stream, line), [])
        is_complete = not (b.cut or any(each.run.is_skipped for each in others))
        one, other = ([e for e in side if not e.run.is_skipped] for side in (executions, others))
        (_pair_in_order if stream else _pair_by_inputs)(one, other, is_complete)
    return [execution for executions in ours.values() for execution in executions]


def _by_statement(trace: Trace) -> dict[tuple[Stream, Line], list[PairedExecution]]:
    found = defaultdict(list)
    calls: dict[Line, list[Called]] = defaultdict(list)
    for process in trace.processes:
        for run in process.all(LineRun):
            line = process.sites[run.site][2:4]
            calls[line] += [called for called in run.calls if called not in calls[line]]
            execution = PairedExecution(process, run, calls[line])
            found[execution.stream, line].append(execution)
    return found


def _pair_in_order(
    ours: list[PairedExecution], theirs: list[PairedExecution], is_complete: bool
) -> None:
    for one, other in zip_longest(ours, theirs[: len(ours)]):
        if other:
            _compare(one, other)
        elif is_complete:
            one.made = [Pair(value, None) for value in one.run.made]


def _pair_by_inputs(
    ours: list[PairedExecution], theirs: list[PairedExecution], is_complete: bool
) -> None:
    """Which thread or worker gets a task is chance, so an execution is known by its inputs."""
    results: dict[object, dict[object, PairedExecution]] = defaultdict(dict)
    for other in theirs:
        results[_key(other.run.given)].setdefault(_key(other.run.made), other)
    given = {value[:2] for other in theirs for value in other.run.given}
    made = {value[:2] for other in theirs for value in other.run.made}
    met = {
        _key(one.run.given) for one in ours if _key(one.run.made) in results[_key(one.run.given)]
    }
    for one in ours:
        twins = results[key := _key(one.run.given)]
        # What the second run did not look at may have been the very result that it seems to lack.
        if _key(one.run.made) in twins or (not is_complete and (key in met or not twins)):
            one.twin = next((other.process for other in twins.values()), None)
        elif twins:
            _compare(one, next(iter(twins.values())))
        else:
            one.given = [Pair(value, None) for value in one.run.given if value[:2] not in given]
            one.made = [Pair(value, None) for value in one.run.made if value[:2] not in made]


def _key(values: list[Value]) -> object:
    return tuple(value[:2] for value in values if not value.traits & Traits.GENERATOR)


def _compare(one: PairedExecution, other: PairedExecution) -> None:
    one.twin = other.process
    before = [{value.name: value for value in each.run.given} for each in (one, other)]
    after = [{value.name: value for value in each.run.made} for each in (one, other)]
    one.given = list(_differing(before[0], before[1]))
    changed = after[0] | after[1]  # one run may have left a value as it was
    ours, theirs = (
        {n: v for n, v in (x | y).items() if n in changed}
        for x, y in zip(before, after, strict=True)
    )
    one.made = list(_differing(ours, theirs))


def _differing(ours: dict[str, Value], theirs: dict[str, Value]) -> Iterator[Pair]:
    for name, value in ours.items():
        other = theirs.get(name)
        is_implied = value.traits & (Traits.FILE | Traits.GENERATOR)
        if other.digest != value.digest if other else not is_implied:
            yield Pair(value, other)
