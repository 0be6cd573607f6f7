"""Hands each task of a pool a seed of its own, from where the tasks are submitted."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence

from samebits.edits.change import Change, imported
from samebits.edits.editing import DEFINITION, insert_before
from samebits.edits.parameters import Task, free_name, positional
from samebits.edits.pools.jobs import Form, Job, jobs_of, own_index, tasks_running
from samebits.edits.pools.passing import (
    Passed,
    calls_leading_to,
    hand_down,
    pass_from,
    pass_in_order,
    plus,
)
from samebits.edits.seeding import is_seed_name, seedings_of
from samebits.edits.syntax.names import unused_name
from samebits.edits.syntax.program import Program, loops_around
from samebits.edits.syntax.source import Function, ancestors, parent, source_of, statement_of

Base = Callable[[ast.AST], str]  # gives the program's seed as it can be written at a node
_DRAWS = {
    "random": f"{imported('random.getrandbits')}(31)",
    "numpy": f"{imported('numpy.random.randint')}(2**31)",
    "torch": f"{imported('torch.randint')}(2**31, ()).item()",
}


def task_seeds(node: ast.AST, program: Program, base: Base) -> Iterator[tuple[str, Change]]:
    """Yield integer expressions for a node that differ by task, each with the change that it needs.

    `base` gives the program's seed as it can be written at a node.
    """
    for task in tasks_running(node, program)[:1]:
        helpers = calls_leading_to([node], task, program)
        if any(
            len(calls) > 1 or loops_around(calls[0])[:1] not in ([], [task])
            for calls in helpers.values()
        ):
            return  # each of these calls would get the same seed
        name = free_name([task, *helpers], "seed", "task_seed")
        for seed in seeds_by_task(task, name, program, base):
            if helpers:
                yield name, seed.change + hand_down(name, "None", helpers, seed.text)
            else:
                yield seed.text, seed.change


def seeds_by_task(
    task: Task, name: str, program: Program, base: Base, is_for_all: bool = True, draw: str = ""
) -> Iterator[Passed]:
    """Yield seeds that differ for each run of a task. A new parameter is called `name`.

    With `is_for_all`, the task's direct callers pass a seed too. `draw` takes a number from the
    generator that the tasks have used so far, if that is not a global one.
    """
    jobs = [job for job in jobs_of(program) if job.task is task]
    callers = program.callers_of(task) if isinstance(task, Function) else []
    jobs += [Job(call, call.func, Form.CALL, call.args, task) for call in callers if is_for_all]
    job, places = jobs[0], _counter_places([each.round for each in jobs])
    is_once = bool(places) and program.runs_once(places[0])
    start = base(statement_of(job.round))
    seedings = seedings_of(program)
    is_chosen = bool(draw) or any(not isinstance(each.seed, ast.Constant) for each in seedings)
    seeded = {package for each in seedings for package in each.packages}
    draw = draw or next((text for package, text in _DRAWS.items() if package in seeded), "")
    # A counter that starts at a draw is new in each call, and follows a seed that is out of reach.
    if places and draw and (not is_once or (is_chosen and start[0].isdigit())):
        yield from _counted(jobs, name, places[0], draw, program)
    if len(jobs) == 1 and program.runs_once(job.round):
        if not callers:
            yield from _from_parameters(job, start, program, base)
        if passed := pass_in_order(job, name, start, program):
            yield passed
            return
    for place in places[:1] if is_once else places[-1:]:
        yield from _counted(jobs, name, place, base(place), program)


def _from_parameters(job: Job, outside: str, program: Program, base: Base) -> Iterator[Passed]:
    """Use what the task is given already: a seed, or its number."""
    body = job.task.body
    start, index = base(body[0] if isinstance(body, list) else body), own_index(job, program)
    words = re.findall(r"\w+", start)
    own = [name for name in positional(job.task) if is_seed_name(name) and name in words]
    if own and index in (None, *own):
        yield Passed(start)
    elif index and (outside[0].isdigit() or not start[0].isdigit()):  # else the user's seed is lost
        yield Passed(plus(start, index))


def _counted(
    jobs: Sequence[Job], name: str, place: ast.stmt, start: str, program: Program
) -> Iterator[Passed]:
    """Take the seeds of all rounds from one counter, which is made before a statement."""
    counter = unused_name(source_of(place), "task_seeds")
    if passed := pass_from(jobs, name, counter, program):
        gap = "\n\n" * isinstance(place, Function | ast.ClassDef)
        made = insert_before(
            place, f"{counter} = {imported('itertools.count')}({start}){gap}", DEFINITION
        )
        yield passed._replace(change=passed.change + made)


def _counter_places(rounds: Sequence[ast.expr]) -> list[ast.stmt]:
    """List the statements, in no loop, whose new variable all rounds would see, innermost first."""
    if len(set(map(source_of, rounds))) > 1:
        return []
    around = ancestors(min(rounds, key=lambda each: each.lineno))
    return [
        each
        for each in around
        if isinstance(each, ast.stmt)
        and not (loops_around(each) or isinstance(parent(each), ast.ClassDef))
        and all(parent(each) in list(ancestors(other)) for other in rounds)
    ]
