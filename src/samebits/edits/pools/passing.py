"""Passes each task a number of its own, in the way that its pool takes arguments."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import NamedTuple

from samebits.edits.change import Change, imported, together
from samebits.edits.editing import add_arguments, argument, replace, splice, wrap
from samebits.edits.parameters import Task, add_parameter, at_top, free_name, positional, put_after
from samebits.edits.pools.jobs import Form, Job, calls_in, loop_index, reached_from, unwrapped
from samebits.edits.syntax.names import last_name, uses_of
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import (
    ancestors,
    function_of,
    source_of,
    span,
    statement_of,
    text_of,
)


class Passed(NamedTuple):
    """An expression that a task can read, and the change that brings it there."""

    text: str
    change: Change = Change()
    is_optional: bool = False  # it is None for other callers


def plus(start: str, index: str) -> str:
    """Write a sum, without a start of 0."""
    return index if start == "0" else f"{start} + {index}"


def index_of(loop: ast.For | ast.comprehension) -> tuple[str, Change]:
    """Name the number of a loop's turn, with the change that a loop without one needs."""
    name = free_name([function_of(loop) or source_of(loop).tree], "i", "index", "task_index")
    if index := loop_index(loop):
        is_blank = index.id == "_" and not uses_of(index, "_")
        return (name, replace(index, name)) if is_blank else (index.id, Change())
    is_bare = (
        isinstance(loop.target, ast.Tuple) and span(loop.target.elts[-1])[1] == span(loop.target)[1]
    )
    target = wrap(loop.target, f"{name}, " + "(" * is_bare, ")" * is_bare)
    is_bare = isinstance(loop.iter, ast.Tuple) and not text_of(loop.iter).endswith(")")
    return name, target + wrap(loop.iter, "enumerate(" + "(" * is_bare, ")" * (1 + is_bare))


def pass_in_order(job: Job, name: str, start: str, program: Program) -> Passed | None:
    """Give the tasks of one round `start`, the next number, and so on."""
    if job.is_map:
        counter = f"{imported('itertools.count')}({start * (start != '0')})"
        return pass_from([job], name, counter, program, start)
    if not job.loop:
        return None
    index, change = index_of(job.loop)
    return _passed([job], name, plus(start, index), change, program)


def pass_from(
    jobs: Sequence[Job], name: str, counter: str, program: Program, start: str | None = None
) -> Passed | None:
    """Give each task of these jobs the next number of an iterator, which may count from `start`."""
    maps = (_mapped(job, name, counter, start) for job in jobs if job.is_map)
    return _passed(jobs, name, f"next({counter})", together(maps), program)


def calls_leading_to(
    nodes: Sequence[ast.AST], task: Task, program: Program
) -> dict[Task, list[ast.Call]]:
    """Map each function by which a task gets to some nodes to the task's calls of it."""
    around = {above for node in nodes for above in ancestors(node)}
    reached = reached_from(task, program)
    calls = dict.fromkeys(call for each in reached for call in calls_in(each))
    return {
        helper: [call for call in calls if helper in program.definitions_of(call.func)]
        for helper in reached[1:]
        if task not in ancestors(helper) and not around.isdisjoint(reached_from(helper, program))
    }


def hand_down(
    name: str, default: str, helpers: dict[Task, list[ast.Call]], value: str | None = None
) -> Change:
    """Pass a task's variable, or its `value`, on to its helpers. Other callers get the default."""
    change = together(add_parameter(helper, name, default) for helper in helpers)
    for call in (call for calls in helpers.values() for call in calls):
        is_in_task = helpers.keys().isdisjoint(ancestors(call))
        change += add_arguments(call, f"{name}={value if value and is_in_task else name}")
    return change


def _passed(
    jobs: Sequence[Job], name: str, value: str, change: Change, program: Program
) -> Passed | None:
    """Add the parameter, and `value` to each job that starts a single task."""
    task, maps = jobs[0].task, [job for job in jobs if job.is_map]
    if isinstance(task, ast.Lambda) and not maps:  # a default is evaluated where it is written
        is_inline = jobs[0].function is task
        return Passed(name, change + add_parameter(task, name, value)) if is_inline else None
    is_closed = isinstance(task, ast.Lambda) or (
        source_of(task) in program.scripts and len(program.mentions_of(task)) <= len(jobs)
    )
    change = sum((_given(job, name, value) for job in jobs if not job.is_map), change)
    names, filled = positional(task), {_filled(job, program) for job in maps}
    if any(job.form is Form.IMAP for job in jobs):
        if isinstance(task, ast.Lambda) or not is_closed or len(jobs) > 1 or task.args.vararg:
            return None
        item, pair = _parameter(task, jobs[0].bound), free_name([task], "task", "numbered")
        unpacked = at_top(task, f"{name}, {item.arg} = {pair}", is_first=True)
        return Passed(name, change + replace(item, pair) + unpacked)
    if maps and (task.args.vararg or task.args.kwonlyargs or filled != {len(names)}):
        position = filled.pop()
        if filled or not position or position > len(names) or not is_closed or len(jobs) > 1:
            return None
        return Passed(name, change + wrap(_parameter(task, position - 1), "", f", {name}"))
    is_optional = not is_closed or bool(task.args.defaults)
    change += add_parameter(task, name, "None" if is_optional else None, "int")
    return Passed(name, change, is_optional)


def _parameter(task: Task, position: int) -> ast.arg:
    name = positional(task)[position]
    return next(each for each in (*task.args.posonlyargs, *task.args.args) if each.arg == name)


def _filled(job: Job, program: Program) -> int | None:
    """Count the parameters that a map fills by position, if the source shows it."""
    if job.form is not Form.STARMAP:
        return job.bound + len(job.arguments)
    items = unwrapped(job.arguments[0], program)
    if isinstance(items, ast.Call) and last_name(items) in ("zip", "enumerate"):
        return job.bound + (len(items.args) if last_name(items) == "zip" else 2)
    if isinstance(row := getattr(items, "elt", None), ast.Tuple):
        return job.bound + len(row.elts)
    return None if job.task.args.defaults else len(positional(job.task))


def _given(job: Job, name: str, value: str) -> Change:
    if job.form is Form.CALL:
        return add_arguments(job.call, f"{name}={value}")
    known = job.task.args
    is_next = job.bound + len(job.arguments) == len(positional(job.task))
    if job.arguments and is_next and not (known.vararg or known.kwonlyargs):
        source, (_, end) = source_of(job.call), span(job.arguments[-1])
        has_comma = len(job.arguments) == 1 and source.text.startswith(",)", end)
        added = put_after(job.arguments[-1], f", {value}", name)
        return added + splice(source, end, end + 1, "") if has_comma else added
    keyword = "kwds" if last_name(job.call) == "apply_async" else "kwargs"
    if job.form is Form.TUPLE and not argument(job.call, keyword, 2):
        return add_arguments(job.call, f'{keyword}={{"{name}": {value}}}')
    return wrap(job.function, f"{imported('functools.partial')}(", f", {name}={value})")


def _mapped(job: Job, name: str, counter: str, start: str | None) -> Change:
    items = job.arguments[-1]
    if job.form is Form.ZIP:
        return put_after(items, f", {counter}", name)
    if job.form is Form.IMAP:
        if start is None:  # a pool reads its items in another thread, so take the numbers now
            return wrap(items, f"list(zip({counter}, ", "))")
        return wrap(items, "enumerate(", ")" if start == "0" else f", {start})")
    if job.form is Form.MAP:
        end, method = span(job.call.func)[1], last_name(job.call)
        starred = splice(source_of(items), end - len(method), end, f"star{method}")
        return starred + wrap(items, "zip(", f", {counter})")
    if isinstance(items, ast.Call) and last_name(items) == "zip" and not items.keywords:
        return add_arguments(items, counter)
    row, number = (free_name([statement_of(items)], *w) for w in (("args", "row"), ("n", "number")))
    return wrap(items, f"[(*{row}, {number}) for {row}, {number} in zip(", f", {counter})]")
