"""Finds where the program hands a function of its own to a pool or a thread."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from samebits.edits.editing import argument
from samebits.edits.parameters import Task, positional
from samebits.edits.syntax.names import last_name, qualified
from samebits.edits.syntax.program import Program, loops_around
from samebits.edits.syntax.source import ancestors


class Form(Enum):
    """How a task gets its arguments."""

    CALL = auto()  # submit(f, a, b), delayed(f)(a, b)
    TUPLE = auto()  # apply_async(f, (a, b)), Thread(target=f, args=(a, b))
    CALLBACK = auto()  # it is given a result
    ZIP = auto()  # an executor's map(f, xs, ys)
    MAP = auto()  # a pool's map(f, xs)
    STARMAP = auto()
    IMAP = auto()


_POOL_MAPS = {
    **dict.fromkeys(("map", "map_async"), Form.MAP),
    **dict.fromkeys(("starmap", "starmap_async"), Form.STARMAP),
    **dict.fromkeys(("imap", "imap_unordered"), Form.IMAP),
}
_SAME_ITEMS = "list", "tuple", "tqdm"


class Job(NamedTuple):
    """A call that starts one task, or maps a task over items."""

    call: ast.Call
    function: ast.expr  # as the call writes it
    form: Form
    arguments: list[ast.expr]  # by position; for a map, its iterables
    task: Task
    bound: int = 0  # parameters that a `partial` has filled by position

    @property
    def is_map(self) -> bool:
        """Whether the one call starts many tasks."""
        return self.form not in (Form.CALL, Form.TUPLE, Form.CALLBACK)

    @property
    def loop(self) -> ast.For | ast.comprehension | None:
        """The loop that starts one task in each turn."""
        loops = [] if self.is_map else loops_around(self.call)
        return loops[0] if loops and isinstance(loops[0], ast.For | ast.comprehension) else None

    @property
    def round(self) -> ast.expr:
        """What is evaluated once for each round of tasks."""
        return self.loop.iter if self.loop else self.call


@lru_cache(maxsize=1)
def jobs_of(program: Program) -> list[Job]:
    """List every job whose task is the user's own function or lambda."""
    return [
        Job(call, function, form, arguments, task, bound)
        for call in program.calls
        for function, form, arguments in submitted_by(call, program)
        for task, bound in list(_tasks_named(function, program))[:1]
    ]


def submitted_by(
    call: ast.Call, program: Program
) -> Iterator[tuple[ast.expr, Form, list[ast.expr]]]:
    """Yield each function that a call hands over to run elsewhere, with its arguments."""
    name, args = last_name(call), call.args
    if isinstance(call.func, ast.Call) and last_name(call.func) == "delayed":
        yield from ((function, Form.CALL, args) for function in call.func.args[:1])
    elif name == "submit" and args:
        yield args[0], Form.CALL, args[1:]
    elif name == "add_done_callback" and args:
        yield args[0], Form.CALLBACK, []
    elif name in ("Thread", "Process") and (target := argument(call, "target", 1)):
        yield target, Form.TUPLE, getattr(argument(call, "args"), "elts", [])
    elif name == "apply_async" and (target := argument(call, "func", 0)):
        yield target, Form.TUPLE, getattr(argument(call, "args", 1), "elts", [])
        if callback := argument(call, "callback", 3):
            yield callback, Form.CALLBACK, []
    elif name in _POOL_MAPS and isinstance(call.func, ast.Attribute) and len(args) > 1:
        makers = [last_name(each) for each in program.origins_of(call.func.value)]
        if any(maker.endswith("Executor") for maker in makers):
            yield args[0], Form.ZIP, args[1:]
        elif name != "map" or any(maker.endswith("Pool") for maker in makers):
            yield args[0], _POOL_MAPS[name], args[1:2]


def reached_from(task: Task, program: Program) -> list[Task]:
    """List a task and the user's functions that it may call, the nearest first."""
    found = [task]
    for each in found:
        for call in calls_in(each):
            found += [f for f in program.definitions_of(call.func) if f not in found]
    return found


def calls_in(node: ast.AST) -> list[ast.Call]:
    """List the calls anywhere inside a node."""
    return [each for each in ast.walk(node) if isinstance(each, ast.Call)]


def tasks_running(node: ast.AST, program: Program) -> list[Task]:
    """List the tasks that may run a node."""
    around = set(ancestors(node))
    tasks = dict.fromkeys(job.task for job in jobs_of(program))
    return [task for task in tasks if not around.isdisjoint(reached_from(task, program))]


def loop_index(loop: ast.For | ast.comprehension) -> ast.Name | None:
    """Return the variable that counts a loop's turns."""
    target, maker = loop.target, last_name(unwrapped(loop.iter))
    if maker == "enumerate" and isinstance(target, ast.Tuple):
        target = target.elts[0]
    elif maker not in ("range", "trange"):
        return None
    return target if isinstance(target, ast.Name) else None


def given_to(job: Job) -> dict[str, ast.expr]:
    """Map a task's parameters to what a job passes for them, apart from the items of a map."""
    names, function = positional(job.task), job.function
    values = dict(zip(names[::-1], job.task.args.defaults[::-1], strict=False))
    values = values if isinstance(job.task, ast.Lambda) else {}
    keywords = job.call.keywords * (job.form is Form.CALL)
    if isinstance(function, ast.Call):  # a `partial`
        values |= zip(names, function.args[1:], strict=False)
        keywords = [*function.keywords, *keywords]
    values |= zip(names[job.bound :], job.arguments * (not job.is_map), strict=False)
    return values | {each.arg: each.value for each in keywords if each.arg}


def origins_in(job: Job, node: ast.expr, program: Program) -> list[ast.expr]:
    """List where a value in a task may come from, which may be the job's arguments."""
    given = given_to(job).get(getattr(node, "id", ""))
    return [node, *program.origins_of(given)] if given else program.origins_of(node)


def own_index(job: Job, program: Program) -> str | None:
    """Name the task's parameter that numbers the tasks of one round."""
    names, given = positional(job.task)[job.bound :], job.arguments
    if job.is_map:
        given = [unwrapped(each, program) for each in given]
        if job.form is Form.STARMAP and last_name(given[0]) == "zip":
            given = [unwrapped(each, program) for each in getattr(given[0], "args", [])]
        maker = "enumerate" if job.form is Form.STARMAP else "range"
        pairs = zip(names, given, strict=False)
        found = [name for name, items in pairs if qualified(items) in (maker, "range")]
    elif job.loop and (index := loop_index(job.loop)):
        values = given_to(job)
        found = [name for name, value in values.items() if getattr(value, "id", "") == index.id]
    else:
        found = []
    names_in_task = (each for each in ast.walk(job.task) if isinstance(each, ast.Name))
    changed = {each.id for each in names_in_task if isinstance(each.ctx, ast.Store)}
    return next((name for name in found if name not in changed), None)


def unwrapped(items: ast.expr, program: Program | None = None) -> ast.expr:
    """Look through `list` and `tqdm`, and with a program through a variable with one value."""
    if program and isinstance(items, ast.Name) and len(values := program.values_of(items)) == 1:
        items = values[0]
    while isinstance(items, ast.Call) and last_name(items) in _SAME_ITEMS and items.args:
        items = items.args[0]
    return items


def _tasks_named(function: ast.expr, program: Program) -> Iterator[tuple[Task, int]]:
    for each in program.origins_of(function):
        if isinstance(each, ast.Lambda):
            yield each, 0
        elif not isinstance(each, ast.Call):
            yield from ((task, 0) for task in program.definitions_of(each))
        elif qualified(each) == "functools.partial" and each.args:
            yield from ((task, len(each.args) - 1) for task in program.definitions_of(each.args[0]))
