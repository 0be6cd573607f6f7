"""Changes for tasks and callbacks that fill a shared list, dict or queue as they finish."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from samebits.causes.scheduling_order.containers import Container, container_of
from samebits.edits.change import Change, imported, together
from samebits.edits.editing import insert_after, replace, wrap
from samebits.edits.parameters import Task, free_name
from samebits.edits.pools.jobs import (
    Form,
    Job,
    jobs_of,
    origins_in,
    own_index,
    submitted_by,
    unwrapped,
)
from samebits.edits.pools.passing import Passed, index_of, pass_in_order
from samebits.edits.syntax.names import bindings, last_name, names_at, qualified
from samebits.edits.syntax.program import Program, loops_around
from samebits.edits.syntax.source import (
    ancestors,
    function_of,
    parent,
    source_of,
    statement_of,
    text_of,
)

_QUEUES = "queue.Queue", "queue.SimpleQueue"
_BY_KEY = "`{}` is now in the order of its keys"


def collect_in_order(start: ast.stmt, seeds: dict[Task, str], program: Program) -> Iterator[Change]:
    """Yield changes for the jobs that are written in the same function as a statement.

    `seeds` are those that another change gives to tasks. They rise by task, so they serve to sort.
    """
    calls = [
        call
        for call in program.calls
        if source_of(call) is source_of(start) and function_of(call) is function_of(start)
    ]
    for call in sorted(calls, key=lambda call: abs(call.lineno - start.lineno)):
        for function, form, _ in submitted_by(call, program):
            if form is Form.CALLBACK and last_name(function) == "append":
                yield from _numbered_callback(call, function, program)
        for job in (job for job in jobs_of(program) if job.call is call):
            seed = seeds.get(job.task, "")
            ways = (list(_ordered(targets, job, seed, program)) for targets in _filled_by(job))
            if found := [changes for changes in ways if changes]:
                yield together(changes[0] for changes in found)
                yield together(changes[-1] for changes in found)


def _filled_by(job: Job) -> list[list[ast.expr]]:
    """List what a task puts items in, each with all the expressions by which it does so."""
    found: dict[str, list[ast.expr]] = {}
    for node in ast.walk(job.task):
        if isinstance(node, ast.Subscript) and isinstance(parent(node), ast.Assign):
            if isinstance(node.ctx, ast.Store):
                found.setdefault(text_of(node.value), []).append(node.value)
        elif isinstance(node, ast.Attribute) and node.attr in ("append", "extend", "put"):
            found.setdefault(text_of(node.value), []).append(node.value)
    return list(found.values())


def _ordered(targets: list[ast.expr], job: Job, seed: str, program: Program) -> Iterator[Change]:
    origins = [origin for target in targets for origin in origins_in(job, target, program)]
    if not (found := container_of(targets[0], origins, job.call, job.round, program)):
        return
    name, made = found.name, found.made
    if (isinstance(made, ast.Dict) or qualified(made) == "dict") and not found.is_global:
        ordered = insert_after(found.end, f"{name} = dict(sorted({name}.items()))")
        yield ordered.noting(_BY_KEY.format(name))
    above = (parent(parent(target) or target) for target in targets)
    fills = [each for each in above if isinstance(each, ast.Call) and len(each.args) == 1]
    loops = [loop for fill in fills for loop in loops_around(fill) if loop is not job.task]
    # A worker's `while` takes whichever items are left, so its number would say nothing of them.
    if len(fills) < len(targets) or any(isinstance(loop, ast.While) for loop in loops):
        return
    own, new = own_index(job, program), free_name([job.task], "index", "task_index")
    if not (index := Passed(own or seed) if own or seed else pass_in_order(job, new, "0", program)):
        return
    numbered = sum((_numbered(fill, index.text) for fill in fills), index.change)
    if isinstance(made, ast.List):
        if (own or not seed) and _is_one_item(fills, job) and (size := _size_of(job, made)):
            stored = f"{text_of(targets[0])}[{index.text}] = {text_of(fills[0].args[0])}"
            yield replace(made, f"[None] * {size}") + replace(fills[0], stored) + index.change
        yield numbered + _sorted_after(found)
    elif isinstance(made, ast.Call) and qualified(made) in _QUEUES and len(fills) == 1 > len(loops):
        methods = [parent(read) or read for read in found.reads]
        if {*map(last_name, methods)} <= {"get", "get_nowait", "empty", "qsize"}:
            gets = (parent(each) or each for each in methods if "get" in last_name(each))
            ordered = replace(made.func, imported("queue.PriorityQueue")) + numbered
            yield sum((wrap(get, "", "[1]") for get in gets), ordered)


def _numbered(fill: ast.Call, index: str) -> Change:
    if last_name(fill) != "extend":
        return wrap(fill.args[0], f"({index}, ", ")")
    item = free_name([fill], "item", "each")
    is_bare = isinstance(fill.args[0], ast.GeneratorExp | ast.IfExp)
    return wrap(fill.args[0], f"({index}, {item}) for {item} in " + "(" * is_bare, ")" * is_bare)


def _numbered_callback(call: ast.Call, append: ast.expr, program: Program) -> Iterator[Change]:
    loop = next(iter(loops_around(call)), None)
    if isinstance(loop, ast.For | ast.comprehension) and isinstance(append, ast.Attribute):
        found = container_of(
            append.value, program.origins_of(append.value), call, loop.iter, program
        )
        if found and isinstance(found.made, ast.List):
            (index, change), item = index_of(loop), free_name([append], "result", "item")
            before = f"lambda {item}, {index}={index}: "
            yield change + wrap(append, before, f"(({index}, {item}))") + _sorted_after(found)


def _sorted_after(found: Container) -> Change:
    """The sort is stable, so the items of one task stay in their order."""
    pairs, whole = f"sorted({found.name}, key=lambda pair: pair[0])", "[:]" * found.is_global
    return insert_after(found.end, f"{found.name}{whole} = [item for _, item in {pairs}]")


def _is_one_item(fills: list[ast.Call], job: Job) -> bool:
    """Whether each task that ends well has appended exactly one item."""
    above = list(ancestors(fills[0]))
    between = above[: above.index(job.task)]
    exits = (each for each in ast.walk(job.task) if isinstance(each, ast.Return | ast.Raise))
    return (
        list(map(last_name, fills)) == ["append"]
        and bool(between)
        and all(isinstance(each, ast.Expr | ast.With) for each in between)
        and all(each.lineno > fills[0].lineno for each in exits)
    )


def _size_of(job: Job, made: ast.expr) -> str | None:
    """Write the number of a round's tasks, if it is known where their list is made."""
    loop = job.loop
    if isinstance(loop, ast.For):
        is_skipping = any(isinstance(each, ast.Continue | ast.Break) for each in ast.walk(loop))
        if is_skipping or parent(statement_of(job.call)) is not loop:
            return None
    elif not loop or loop.ifs:
        return None
    items, size = unwrapped(loop.iter), "len({})"
    if isinstance(items, ast.Call) and len(items.args) == 1 and not items.keywords:
        size = {"range": "{}", "enumerate": size}.get(qualified(items), "")
        items = items.args[0]
    if isinstance(items, ast.Name):  # which must have its last value by then
        is_known = items.id in names_at(made) and len(bindings(items.id, items)) == 1
        is_known &= not any(_is_grown(node, items.id) for node in source_of(made).nodes)
    else:
        is_known = isinstance(items, ast.Constant)
    return size.format(text_of(items)) if size and is_known else None


def _is_grown(node: ast.AST, name: str) -> bool:
    changers = "append", "extend", "insert", "pop", "remove"
    return (
        isinstance(node, ast.Attribute) and node.attr in changers and last_name(node.value) == name
    )
