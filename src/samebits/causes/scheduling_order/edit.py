"""Changes that take results in the order of submission, and keep the work parallel."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from samebits.causes.scheduling_order import inside
from samebits.causes.scheduling_order.collecting_edits import collect_in_order
from samebits.causes.scheduling_order.generator_edits import own_generators
from samebits.causes.scheduling_order.result_edits import (
    ordered_futures,
    ordered_jobs,
    ordered_map,
    wait_for_oldest,
)
from samebits.edits.change import Change
from samebits.edits.faults import Fault
from samebits.edits.parameters import Task
from samebits.edits.pools.jobs import Job, jobs_of, tasks_running
from samebits.edits.pools.passing import Passed
from samebits.edits.seeds.task_draws import reseed_each_task
from samebits.edits.syntax.names import last_name, qualified
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import function_of, source_of

_AT_A_CALL = {
    inside.AS_COMPLETED: ordered_futures,
    inside.UNORDERED_MAP: ordered_map,
    inside.UNORDERED_JOBS: ordered_jobs,
    inside.FIRST_DONE: wait_for_oldest,
}


def changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield candidates, the best first. None of them runs the jobs one at a time."""
    source = fault.clues.source
    if source in _AT_A_CALL:
        for call in program.calls_at(fault.place):
            yield from _AT_A_CALL[source](call, program)
    elif source in (inside.SHARED, inside.THREADS, inside.TASKS, inside.POOL):
        yield from _without_shared_state(fault, program)


def _without_shared_state(fault: Fault, program: Program) -> Iterator[Change]:
    """Jobs may share a generator, a container or both, and the finding is the same."""
    starts = fault.clues.also if fault.clues.source == inside.SHARED else [fault.place]
    statements = [each for place in starts for each in program.statements_at(place)]
    drawing = [
        t for each in program.expressions_at(fault.place) for t in tasks_running(each, program)
    ]
    near = [job.task for statement in statements for job in _jobs_near(statement, program)]
    calls = program.calls_at(fault.place)
    is_threaded = any("Thread" in last_name(call) or ".dummy." in qualified(call) for call in calls)

    def collections(seeds: dict[Task, str]) -> list[Change]:
        return [change for each in statements for change in collect_in_order(each, seeds, program)]

    if fault.clues.source != inside.SHARED:  # no draw was blamed, so try without touching any
        yield from collections({})[:1]
    for task in dict.fromkeys(drawing or near):
        found = list(own_generators(task, fault, program))
        if fault.clues.source == inside.POOL and not is_threaded:
            found[:0] = (Passed("", each) for each in reseed_each_task(task, [], fault, program))
        for seed in found:
            yield from (seed.change + each for each in collections({task: seed.text})[:1])
            yield seed.change
    yield from collections({})


def _jobs_near(statement: ast.stmt, program: Program) -> list[Job]:
    """List the jobs that a line may start. A thread is made on one, and started on another."""
    jobs = [job for job in jobs_of(program) if source_of(job.call) is source_of(statement)]
    jobs = [job for job in jobs if function_of(job.call) is function_of(statement)] or jobs
    return sorted(jobs, key=lambda job: abs(job.call.lineno - statement.lineno))
