"""Changes that put a seed in the place of the time, or a count in the place of a timer."""

from __future__ import annotations

from collections.abc import Iterator

from samebits.causes.clock.timer_edits import timer_changes
from samebits.causes.clock.timers import is_reading, timers_of
from samebits.edits.change import Change, together
from samebits.edits.faults import Fault
from samebits.edits.seeds.entropy import seed_in_place_of
from samebits.edits.seeds.initializers import in_place_of_worker_seeds
from samebits.edits.seeds.parts import made_only_from, seed_parts
from samebits.edits.syntax.program import Program
from samebits.probe.places import Place


def changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield candidates, the best first. A time that is itself data has no edit."""
    yield from in_place_of_worker_seeds(fault, program)
    seeds: list[list[Change]] = []  # for each line, since a finding has all that read one clock
    for place in (fault.place, *fault.clues.also):
        here = fault._replace(place=place, number=fault.number + len(seeds))
        readings = filter(is_reading, program.calls_at(place))
        found = (each for call in readings for each in seed_in_place_of(call, here, program))
        seeds += filter(None, [[each for each in dict.fromkeys(found) if each.splices]])
    seeded = [
        together(each[min(n, len(each) - 1)] for each in seeds)
        for n in range(max(map(len, seeds), default=0))
    ]
    counted = [list(timer_changes(each, fault, program)) for each in timers_of(fault, program)]
    if len(firsts := [each[0] for each in (seeded, *counted) if each]) > 1:
        yield together(firsts)
    yield from seeded
    yield from (change for found in counted for change in found)


def makes_a_seed(place: Place, program: Program) -> bool:
    """Tell whether the source shows that a line's reading of a clock can become a seed."""
    readings = filter(is_reading, program.calls_at(place))
    return any(seed_parts(made_only_from(call), program) for call in readings)
