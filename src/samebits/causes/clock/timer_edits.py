"""Changes that count passes where a timer measured seconds, and keep the work that was seen."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from samebits.causes.clock.leftovers import interval, left_unused, removed, started, variable_of
from samebits.causes.clock.timers import Timer, times_run
from samebits.edits.change import Change, imported
from samebits.edits.editing import insert_before, put_under, replace
from samebits.edits.faults import Fault
from samebits.edits.syntax.names import bindings, last_name, qualified, unused_name
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import (
    ancestors,
    block_of,
    function_of,
    parent,
    source_of,
    statement_of,
    text_of,
)

_PERIOD = (
    "warning: what ran on a timer at {} now runs at {}, at least as often as in the check. "
    "Runs are slower there, so set the interval that you mean"
)
_FORKED = "what runs on the timer at {} no longer moves PyTorch's generator, and keeps its timing"
_LEAVES = ast.Break | ast.Return | ast.Raise


def timer_changes(timer: Timer, fault: Fault, program: Program) -> Iterator[Change]:
    """Yield changes for work that is done every so many seconds.

    A time budget has none: a recorded run does fewer passes in it, so their count would drop work.
    """
    statement, checks = timer.statement, times_run(timer.reading, fault, program)
    is_budget = isinstance(statement.body[-1], _LEAVES)
    if checks and not is_budget and _is_tested_each_time(timer) and (resets := _resets(timer)):
        yield from _period(timer, resets, checks, fault, program)


def _period(
    timer: Timer, resets: list[ast.stmt], checks: int, fault: Fault, program: Program
) -> Iterator[Change]:
    statement, start = timer.statement, _start_of(timer)
    is_counted = any(each in timer.starts for each in resets)  # the reset reads the clock itself
    fired = max(times_run(each, fault, program) for each in resets)
    # A counter starts again with the timer, so each round has to reach it.
    rounds = max(times_run(start, fault, program), 1) if start else 1
    every = max(checks // rounds // max(-(-fired // rounds), 1), 1) if is_counted else 1
    unused, counted = left_unused(timer, resets, program), []
    note = _PERIOD.format(fault.where, f"one pass in {every:,}" if every > 1 else "every pass")
    limit, setting = interval(timer, every, program)
    if name := _own_counter(statement, program):
        counted = [replace(timer.test, f"{name} % {limit} == 0") + removed(unused)]
    elif start:
        name = _counter(timer)
        change = started(start, f"{name} = 0", unused) + insert_before(statement, f"{name} += 1")
        counted = [change + replace(timer.test, f"{name} % {limit} == 0")]
    counted = [(each + setting).noting(note) for each in counted]
    forked = list(_forked(timer, resets, fault))
    yield from [*counted, *forked] if is_counted else [*forked, *counted]


def _forked(timer: Timer, resets: list[ast.stmt], fault: Fault) -> Iterator[Change]:
    """Keep the timer, and its block's draws off the training's stream."""
    body = timer.statement.body
    work = [each for each in body if each not in resets]
    has_torch = any(qualified(each).startswith("torch.") for each in source_of(body[0]).nodes)
    if work and has_torch and body[0].lineno > timer.statement.lineno:
        block = body[body.index(work[0]) : body.index(work[-1]) + 1]
        header = f"with {imported('torch.random.fork_rng')}():"
        yield put_under(block, header).noting(_FORKED.format(fault.where))


def _is_tested_each_time(timer: Timer) -> bool:
    """Whether the readings count the passes, as they would not after `step % 10 == 0 and`."""
    test = timer.statement.test
    if not isinstance(test, ast.BoolOp) or test.values[0] is timer.test:
        return True
    is_apart = statement_of(timer.reading) is not timer.statement
    return is_apart or isinstance(test.op, ast.Or)


def _resets(timer: Timer) -> list[ast.stmt]:
    """List the statements of the timer's block that start it again."""
    reading = statement_of(timer.reading)
    parts = [*ast.walk(timer.test), *(ast.walk(reading) if reading is not timer.statement else ())]
    read = {text_of(each) for each in parts if isinstance(each, ast.Name | ast.Attribute)}
    return [
        each
        for each in timer.statement.body
        if (target := variable_of(each)) and text_of(target) in read
    ]


def _start_of(timer: Timer) -> ast.stmt | None:
    """Return the statement that first starts the timer, if a counter set there can be reached."""
    starts = [each for each in timer.starts if timer.statement not in (each, *ancestors(each))]
    if len(starts) != 1:
        return None
    is_near = source_of(starts[0]) is source_of(timer.test)
    is_near = is_near and function_of(starts[0]) is function_of(timer.test)
    return starts[0] if is_near or _is_on_self(starts[0], timer) else None


def _is_on_self(start: ast.stmt, timer: Timer) -> bool:
    one, other = function_of(start), function_of(timer.test)
    is_member = last_name(getattr(variable_of(start), "value", start)) == "self"
    return is_member and bool(one and other and one is not other and parent(one) is parent(other))


def _counter(timer: Timer) -> str:
    source, start = source_of(timer.test), _start_of(timer)
    if start and _is_on_self(start, timer):
        taken = set(map(last_name, source.nodes))
        return "self." + next(n for n in ("passes", "timer_passes", "_passes") if n not in taken)
    return unused_name(source, "passes", "timer_passes")


def _own_counter(statement: ast.stmt, program: Program) -> str | None:
    """Name a variable of the program's that goes up by one at each pass, and is set only once."""
    for each in block_of(statement):
        match each:
            case ast.AugAssign(ast.Name(name) as target, ast.Add(), ast.Constant(1)):
                others = [found for found in bindings(name, target) if found is not target]
                if len(others) == 1 and program.runs_once(others[0]):
                    return name
    index = _index_of_loop(statement)
    return f"({index} + 1)" if index and program.runs_once(parent(statement) or statement) else None


def _index_of_loop(statement: ast.stmt) -> str | None:
    match parent(statement):
        case ast.For(ast.Name(name), ast.Call(ast.Name("range"), [_])) if name != "_":
            return name
    return None
