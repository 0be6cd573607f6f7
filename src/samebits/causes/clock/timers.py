"""Finds the tests by which a clock steers the work, and how often the check saw them run."""

from __future__ import annotations

import ast
from typing import NamedTuple

from samebits.edits.faults import Fault
from samebits.edits.syntax.flow import receivers_of
from samebits.edits.syntax.names import last_name, qualified
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import ancestors, inside, parent, statement_of

_CLOCKS = "time", "monotonic", "perf_counter", "process_time"
_READERS = {
    *(f"time.{name}{unit}" for name in _CLOCKS for unit in ("", "_ns")),
    *("datetime.datetime.now", "timeit.default_timer", "os.getpid"),
}
_CONVERSIONS = "int", "float", "round", "total_seconds", "timestamp"


class Timer(NamedTuple):
    """A comparison of the time with a limit, on which a branch depends."""

    test: ast.Compare
    statement: ast.If
    reading: ast.Call  # that gives the present time
    starts: list[ast.stmt]  # that set the time from which it counts, or its deadline


def is_reading(call: ast.Call) -> bool:
    """Tell whether a call reads a clock or the process id."""
    return qualified(call) in _READERS


def timers_of(fault: Fault, program: Program) -> list[Timer]:
    """List the timers in which a finding's lines have a part."""
    calls = (call for place in (fault.place, *fault.clues.also) for call in program.calls_at(place))
    tests = (test for call in calls if is_reading(call) for test in _tests_fed_by(call, program))
    return list(filter(None, (_timer(test, program) for test in dict.fromkeys(tests))))


def times_run(node: ast.AST, fault: Fault, program: Program) -> int:
    """Return how often the busiest process ran a statement that reads the clock, or else 0."""
    lines = [
        n.lineno for n in inside(statement_of(node)) if isinstance(n, ast.Call) and is_reading(n)
    ]
    uses = (use for use in fault.uses if statement_of(node) in program.statements_at(use.place))
    return max((use.times for use in uses), default=0) // lines.count(lines[0]) if lines else 0


def _tests_fed_by(reading: ast.expr, program: Program) -> list[ast.Compare]:
    found, values = [], [reading]
    for value in values:
        while isinstance(above := parent(value), ast.BinOp | ast.Attribute) or (
            isinstance(above, ast.Call) and last_name(above) in _CONVERSIONS
        ):
            value = above
        if isinstance(above, ast.Compare):
            found.append(above)
        values += [each for each in receivers_of(value, program) or () if each not in values]
    return found


def _growth(node: ast.AST, reading: ast.Call, program: Program, depth: int = 3) -> int:
    """Return 1 if an expression grows as time passes, -1 if it shrinks, and otherwise 0."""
    parts: list[tuple[int, ast.AST]] = [(1, each) for each in ast.iter_child_nodes(node)]
    match node:
        case ast.BinOp(left, ast.Sub(), right) | ast.Compare(left, [ast.Gt() | ast.GtE()], [right]):
            parts = [(1, left), (-1, right)]
        case ast.Compare(left, ops, [right, *_]):
            parts = [(-1, left), (1, right)] * isinstance(ops[0], ast.Lt | ast.LtE)
        case ast.Name() if depth:
            values, depth = program.values_of(node), depth - 1
            parts = [(1, each) for each in values if statement_of(each) is statement_of(reading)]
            parts = parts or [(1, each) for each in values[:1]]
    growths = (sign * _growth(part, reading, program, depth) for sign, part in parts)
    return 1 if node is reading else next(filter(None, growths), 0)


def _timer(test: ast.Compare, program: Program) -> Timer | None:
    statement, above = statement_of(test), parent(test)
    if not isinstance(statement, ast.If):
        return None
    if statement.test not in (test, above if isinstance(above, ast.BoolOp) else test):
        return None
    parts: list[ast.AST] = [*ast.walk(test)]
    for each in parts:
        if isinstance(each, ast.Name | ast.Attribute):
            fresh = (part for value in program.values_of(each) for part in ast.walk(value))
            parts += [part for part in fresh if part not in parts]
    readings = [each for each in parts if isinstance(each, ast.Call) and is_reading(each)]
    # The present is read in the test, or on the way to it in the same block.
    present = [each for each in readings if test in ancestors(each)] or [
        each
        for each in readings
        if parent(statement_of(each)) is parent(statement) and each.lineno < statement.lineno
    ]
    if not present or _growth(test, present[0], program) != 1:  # it is taken when it is late
        return None
    starts = [statement_of(each) for each in readings if each is not present[0]]
    return Timer(test, statement, present[0], starts)
