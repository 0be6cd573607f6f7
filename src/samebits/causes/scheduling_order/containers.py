"""Follows a list, dict or queue that tasks fill, from where it is made to where they have ended."""

from __future__ import annotations

import ast
from typing import NamedTuple

from samebits.edits.pools.jobs import calls_in
from samebits.edits.syntax.names import bindings, last_name
from samebits.edits.syntax.program import Program, loops_around
from samebits.edits.syntax.source import (
    ancestors,
    block_of,
    function_of,
    parent,
    source_of,
    span,
    statement_of,
    text_of,
)

_WAITS = "join", "shutdown", "result", "get"


class Container(NamedTuple):
    """What one round of tasks fills, and nothing else touches until the round has ended."""

    name: str
    made: ast.expr
    end: ast.stmt  # of the round
    reads: list[ast.expr]  # after that
    is_global: bool  # where the round ends, so that it cannot be assigned there


def container_of(
    target: ast.expr, origins: list[ast.expr], job: ast.Call, round_: ast.expr, program: Program
) -> Container | None:
    """Describe what the tasks of a job fill, if it is empty as they begin.

    `origins` are those of every expression by which they fill it, of which `target` is one.
    """
    makers = {each for each in origins if not isinstance(each, ast.Name | ast.Attribute)}
    if len(makers) != 1 or getattr(made := makers.pop(), "elts", getattr(made, "keys", None)):
        return None
    is_local = function_of(made) is function_of(job)
    is_fresh = is_local and loops_around(made) == loops_around(round_)
    if not ((variable := _variable_for(made)) and (is_fresh or program.runs_once(round_))):
        return None
    others = [node for node in _reads_of(variable, target) if node not in origins]
    if any(function_of(node) is function_of(target) is not function_of(job) for node in others):
        return None
    around = [each for each in ancestors(job) if isinstance(each, ast.stmt)]
    for start in reversed(around):
        if function_of(start) is function_of(job) and loops_around(start) == loops_around(round_):
            block = block_of(start)
            end = next((each for each in block[block.index(start) :] if _waits(each, job)), None)
            if end and all(span(node)[0] > span(end)[1] for node in others):
                is_global = isinstance(variable, ast.Name) and not is_local
                return Container(text_of(variable), made, end, others, is_global)
    return None


def _variable_for(made: ast.expr) -> ast.Name | ast.Attribute | None:
    creation = statement_of(made)
    variable = getattr(creation, "target", None) or getattr(creation, "targets", [None])[0]
    if isinstance(variable, ast.Tuple) and isinstance(whole := parent(made), ast.Tuple):
        variable = variable.elts[whole.elts.index(made)]
    return variable if isinstance(variable, ast.Name | ast.Attribute) else None


def _reads_of(*names: ast.expr) -> list[ast.expr]:
    """List the reads of a container, by its own name and by the one that it has in the task."""
    return [
        node
        for each in names
        for node in source_of(each).nodes
        if isinstance(node, ast.Name | ast.Attribute)
        and isinstance(node.ctx, ast.Load)
        and text_of(node) == text_of(each)
        and (isinstance(node, ast.Attribute) or bindings(node.id, node) == bindings(node.id, each))
    ]


def _waits(statement: ast.stmt, job: ast.Call) -> bool:
    """Whether the tasks have ended after a statement."""
    for call in calls_in(statement):
        name, has_limit = last_name(call), bool(call.keywords or call.args[1:])
        if (name in _WAITS and not (call.args or has_limit)) or (name == "wait" and not has_limit):
            return True
    if statement not in ancestors(job):
        return False
    names = map(last_name, calls_in(statement))
    return isinstance(statement, ast.With) or not {"Parallel", "list"}.isdisjoint(names)
