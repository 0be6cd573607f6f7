"""Changes that seed a global generator for each task of a pool of processes."""

from __future__ import annotations

from collections.abc import Iterator

from samebits.causes.unseeded_rng import GLOBAL
from samebits.edits.change import Change
from samebits.edits.faults import Fault
from samebits.edits.pools.jobs import tasks_running
from samebits.edits.seeds.task_draws import reseed_each_task
from samebits.edits.syntax.program import Program


def changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield candidates. A seed for each worker is none, since a task goes to any worker."""
    package = fault.clues.source.removeprefix(GLOBAL)
    for statement in program.statements_at(fault.place):
        for task in tasks_running(statement, program):
            yield from reseed_each_task(task, [package], fault, program)
