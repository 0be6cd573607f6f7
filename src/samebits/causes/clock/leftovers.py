"""Takes out the statements that only served a timer which has become a count."""

from __future__ import annotations

import ast
import re

from samebits.causes.clock.timers import Timer, is_reading
from samebits.edits.change import Change, together
from samebits.edits.editing import insert_after, remove, replace
from samebits.edits.syntax.flow import reads_of, receivers_of
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import ancestors, source_of, statement_of, text_of

_IN_SECONDS = re.compile(r"(?i)sec|time|min|hour|delay|_m?s$")


def left_unused(timer: Timer, resets: list[ast.stmt], program: Program) -> list[ast.stmt]:
    """List those of a timer's statements whose variables nothing reads once its test is gone."""
    statements = dict.fromkeys([*timer.starts, *resets, statement_of(timer.reading)])
    found = [each for each in statements if variable_of(each)]
    while kept := [
        each
        for each in found
        for read in reads_of(variable_of(each) or each, program)
        if {timer.test, *found}.isdisjoint(ancestors(read))
    ]:
        found = [each for each in found if each not in kept]
    return found


def variable_of(statement: ast.stmt) -> ast.expr | None:
    """Return what a statement sets. In `step, last = 0, time.time()`, that is the time's."""
    match statement:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            pairs = zip(targets, values, strict=False)
            return next((t for t, v in pairs if isinstance(v, ast.Call) and is_reading(v)), None)
        case ast.Assign([target]) | ast.AnnAssign(target) | ast.AugAssign(target):
            return target if isinstance(target, ast.Name | ast.Attribute) else None
    return None


def removed(statements: list[ast.stmt]) -> Change:
    """Take these statements out, but for what else they set."""
    changes = (replace(e, rest) if (rest := _rest_of(e)) else remove(e) for e in statements)
    return together(changes)


def started(start: ast.stmt, text: str, unused: list[ast.stmt]) -> Change:
    """Put a statement where the timer was started, and take out those that are unused."""
    if start in unused and not _rest_of(start):
        return replace(start, text) + removed([each for each in unused if each is not start])
    return insert_after(start, text) + removed(unused)


def interval(timer: Timer, passes: int, program: Program) -> tuple[str, Change]:
    """Return how to write a number of passes: in the timer's own constant, if that can take it."""
    match limit := timer.test.comparators[0], program.values_of(limit):
        case ast.Name(name), [ast.Constant() as value] if not _IN_SECONDS.search(name):
            source = source_of(value)
            has_comment = "#" in source.lines[value.lineno - 1]  # which may give the unit
            if receivers_of(value, program) == [limit] and not has_comment:
                return name, replace(value, str(passes))
    return str(passes), Change()


def _rest_of(statement: ast.stmt) -> str:
    match statement:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            pairs = [
                p for p in zip(targets, values, strict=False) if p[0] is not variable_of(statement)
            ]
            return " = ".join(", ".join(map(text_of, side)) for side in zip(*pairs, strict=True))
    return ""
