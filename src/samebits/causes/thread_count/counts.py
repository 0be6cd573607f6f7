"""Finds where the program takes a number from the machine, and puts a fixed one there."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

from samebits.edits.change import Change
from samebits.edits.editing import replace
from samebits.edits.syntax.names import last_name, qualified
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import ancestors, parent, statement_of, text_of

_READERS = "cpu_count", "process_cpu_count", "get_num_threads", "get_num_interop_threads"
_VARIABLE = re.compile(r"\w*(_THREADS|CPUS)\w*")  # such as a cluster's SLURM_CPUS_PER_TASK
_COUNTS = "n_jobs", "nthread", "num_threads", "thread_count"  # where -1 stands for every core
_SHOWN = "print", "debug", "info", "warning", "write"
_OPERATIONS: dict[object, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    **{function.__name__: function for function in (int, str, min, max)},
}


def machine_counts(program: Program) -> list[ast.expr]:
    """List the largest expressions that have nothing in them but the core count and constants."""
    found: list[ast.expr] = []
    for node in (node for source in program.sources.values() for node in source.nodes):
        if not isinstance(node, ast.expr) or _read(node, 1) is None:
            continue
        whole = node
        while isinstance(above := parent(whole), ast.expr) and _value(above, 64) is not None:
            whole = above
        around = [whole, *ancestors(whole)]
        user = next(a for a in around[1:] if not isinstance(a, ast.JoinedStr | ast.FormattedValue))
        is_only_looked_at = last_name(user) in _SHOWN or (
            isinstance(user, ast.If | ast.Compare) and isinstance(_value(whole, 1), str)
        )
        if not is_only_looked_at and not any(each in around for each in found):
            found.append(whole)
    return sorted(found, key=lambda node: "thread" not in text_of(statement_of(node)).lower())


def fixed(counts: list[ast.expr], cores: int) -> Change:
    """Replace these with their values on a machine that has so many cores."""
    change = Change()
    for node in counts:
        value = _value(node, cores)
        text = f'"{value}"' if isinstance(value, str) else str(max(value or 1, 1))
        change += replace(node, text)
    return change


def _read(node: ast.expr, cores: int) -> int | str | None:
    """Return what an expression gives on such a machine, if it reads the number of cores."""
    key: ast.expr | None = None
    if isinstance(node, ast.Call):
        name = qualified(node)
        if name.rpartition(".")[2] in _READERS:
            return cores
        if name == "len" and node.args and qualified(node.args[0]) == "os.sched_getaffinity":
            return cores
        key = node.args[0] if node.args and name in ("os.getenv", "os.environ.get") else None
    elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
        key = node.slice if qualified(node.value) == "os.environ" else None
    elif isinstance(node, ast.UnaryOp) and getattr(parent(node), "arg", None) in _COUNTS:
        return cores if ast.unparse(node) == "-1" else None
    return str(cores) if _VARIABLE.fullmatch(str(getattr(key, "value", ""))) else None


def _value(node: ast.expr, cores: int) -> Any:
    """Work an expression out for such a machine. Return None if it depends on anything else."""
    if (value := _read(node, cores)) is not None:
        return value
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or):
        return _value(node.values[0], cores) or None
    if isinstance(node, ast.BinOp):
        operation, parts = _OPERATIONS.get(type(node.op)), [node.left, node.right]
    elif isinstance(node, ast.Call) and not node.keywords:
        operation, parts = _OPERATIONS.get(qualified(node)), node.args
    else:
        return None
    values = [_value(part, cores) for part in parts]
    try:
        return operation(*values) if operation and None not in values else None
    except (ArithmeticError, TypeError, ValueError):
        return None
