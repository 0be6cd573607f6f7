"""Finds what the program calls the memory that a line allocates."""

from __future__ import annotations

import ast
import sys

from samebits.compare import Comparison
from samebits.compare.pairing import pair_processes
from samebits.probe.places import Place
from samebits.report.words import source_lines
from samebits.trace.events import ModelTensors
from samebits.trace.process import Process

_MOST_ROWS = 200  # between an allocation and the model's tensor: copies, casts, writes to parts
_REGISTERS = "register_buffer", "register_parameter"


def names_of(place: Place, comparison: Comparison) -> list[str]:
    """Name the models' tensors that were left unfilled, or else the variable that the line sets."""
    return _in_models(place, comparison) or _in_source(place)


def _in_models(place: Place, comparison: Comparison) -> list[str]:
    names = []
    for a, b in pair_processes(comparison.a, comparison.b):
        if a is None or b is None:
            continue
        for one, other in zip(a.all(ModelTensors), b.all(ModelTensors), strict=False):
            names += [
                name
                for name, row in one.rows.items()
                if name in other.rows and _differs_by(place, a, row, b, other.rows[name])
            ]
    return names


def _differs_by(place: Place, a: Process, row: int, b: Process, other_row: int) -> bool:
    """Whether two rows differ, along inputs that differ, all the way back to this allocation."""
    pending = [(row, other_row)] if row < a.row_count and other_row < b.row_count else []
    for _ in range(_MOST_ROWS):
        if not pending:
            break
        x, y = pending.pop()
        if a.rows.digest[x] != b.rows.digest[y]:
            site = a.site_of(x)
            if site.kind == "allocation" and place.matches(site.file, site.line):
                return True
            pending += zip(a.rows.inputs(x), b.rows.inputs(y), strict=False)
    return False


def _in_source(place: Place) -> list[str]:
    try:
        tree = ast.parse("\n".join(source_lines(place.file, 1, sys.maxsize).values()))
    except (SyntaxError, ValueError):
        return []
    found = [
        name
        for node in ast.walk(tree)
        if isinstance(node, ast.stmt) and node.lineno <= place.line <= (node.end_lineno or 0)
        if (name := _name_set_by(node))
    ]
    return found if len(found) == 1 else []


def _name_set_by(statement: ast.stmt) -> str | None:
    """Name what a statement sets, if it plainly sets that to new memory."""
    value = getattr(statement, "value", None)
    if not isinstance(value, ast.expr) or not any(map(_allocates, ast.walk(value))):
        return None
    match statement:
        case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
            is_one = isinstance(target, (ast.Name, ast.Attribute)) and _is_only_wrapped(value)
            return ast.unparse(target) if is_one else None
        case ast.Expr(ast.Call(ast.Attribute(attr=method), [ast.Constant(str(name)), *_])):
            return name if method in _REGISTERS else None
    return None


def _is_only_wrapped(value: ast.expr) -> bool:
    """Whether this is an allocation itself, perhaps moved, cast or made a parameter."""
    match value:
        case ast.Call() if _allocates(value):
            return True
        case ast.Call(function, [inner, *_]) if _last_name(function) in ("Parameter", "Buffer"):
            return _is_only_wrapped(inner)
        case ast.Call(ast.Attribute(inner, "to" | "cuda" | "float" | "double" | "half")):
            return _is_only_wrapped(inner)
    return False


def _allocates(node: ast.AST) -> bool:
    name = _last_name(node.func) if isinstance(node, ast.Call) else ""
    return name.removeprefix("new_").startswith("empty") or name.endswith(("Tensor", "ndarray"))


def _last_name(function: ast.expr) -> str:
    return ast.unparse(function).rpartition(".")[2]
