"""Seeds each task of a pool whose initializer seeds each worker by chance."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from samebits.edits.change import Change, together
from samebits.edits.editing import argument
from samebits.edits.faults import Fault
from samebits.edits.parameters import Task
from samebits.edits.pools.jobs import calls_in, jobs_of, reached_from
from samebits.edits.seeding import SEEDERS
from samebits.edits.seeds.task_draws import reseed_each_task
from samebits.edits.syntax.names import last_name, qualified
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import ancestors

_POSITIONS = {"Pool": 1, "ProcessPoolExecutor": 2}  # of the initializer among the arguments
_WHY = (
    "each task now seeds itself, since it may go to any worker; the seeds that the pool's "
    "initializer sets no longer reach the results"
)


def in_place_of_worker_seeds(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield candidates for a fault in an initializer. For any other, yield none."""
    around = {each for line in program.statements_at(fault.place) for each in ancestors(line)}
    packages: dict[Task, set[str]] = {}
    for job in jobs_of(program):
        pools = program.origins_of(getattr(job.call.func, "value", job.call.func))
        setup = [function for pool in pools for function in _run_first_by(pool, program)]
        if not around.isdisjoint(setup):
            names = (qualified(call) for function in setup for call in calls_in(function))
            seeded = (package for name in names for package in SEEDERS.get(name, ()))
            packages.setdefault(job.task, set()).update(seeded)
    by_task = (reseed_each_task(task, each, fault, program) for task, each in packages.items())
    yield from (together(changes).noting(_WHY) for changes in zip(*by_task, strict=False))


def _run_first_by(pool: ast.expr, program: Program) -> list[Task]:
    """List a pool's initializer and the user's functions that it calls."""
    if not (isinstance(pool, ast.Call) and last_name(pool) in _POSITIONS):
        return []
    given = argument(pool, "initializer", _POSITIONS[last_name(pool)])
    functions = program.definitions_of(given) if given else []
    return [each for function in functions for each in reached_from(function, program)]
