"""Tells from the source whether a call is the last thing that its script or function does."""

from __future__ import annotations

import ast
from functools import cache

from samebits.frameworks.python.statements import tree_of

_ENDINGS = {"print", "exit", "SystemExit"}
_HARMLESS = _ENDINGS | {"time", "perf_counter", "format", "round", "len", "info"}


@cache
def last_call_at(filename: str, line: int) -> str | None:
    """Name the function that a line calls, if only printing and exiting follow that call."""
    block, is_last, found = _tree_of(filename).body, True, None
    while statement := next((s for s in block if s.lineno <= line <= (s.end_lineno or 0)), None):
        later = block[block.index(statement) + 1 :]
        if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
            is_last, later = True, []  # what follows it is no part of its call
        elif isinstance(statement, ast.Try):
            later += statement.orelse + statement.finalbody
        elif hasattr(statement, "body") and not isinstance(statement, ast.If):
            is_last = False  # a loop goes on, and a `with` block has its exit
        is_last &= all(name in _HARMLESS for each in later for name in _names_called(each))
        blocks = (getattr(statement, name, []) for name in ("body", "orelse"))
        block = next((b for b in blocks if b and b[0].lineno <= line <= b[-1].end_lineno), [])
        found = statement
    return _outermost_call(found) if found and is_last else None


def _outermost_call(statement: ast.stmt) -> str | None:
    call = getattr(statement, "value", None) or getattr(statement, "exc", None)
    while isinstance(call, ast.Call) and _name_of(call) in _ENDINGS and len(call.args) == 1:
        call = call.args[0]
    if not isinstance(call, ast.Call) or _name_of(call) in _ENDINGS:
        return None
    return _name_of(call) if _names_called(statement).count(_name_of(call)) == 1 else None


def _names_called(statement: ast.stmt) -> list[str]:
    return [_name_of(node) for node in ast.walk(statement) if isinstance(node, ast.Call)]


def _name_of(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


_tree_of = cache(tree_of)
