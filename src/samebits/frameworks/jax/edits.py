"""Changes to the source for the sources of chance that are JAX's own."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from samebits.edits.change import Change, together
from samebits.edits.editing import argument, wrap
from samebits.edits.faults import Editor, Fault
from samebits.edits.pools.jobs import calls_in
from samebits.edits.syntax.names import bindings, last_name, qualified
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import ancestors
from samebits.frameworks.jax.sources import HOST_BUFFER

_Variable = ast.Name | ast.Attribute | ast.Subscript
_FILL_THEIR_ARGUMENT = "copyto", "shuffle", "readinto", "read_direct"


def _copied(fault: Fault, program: Program) -> Iterator[Change]:
    """Hand JAX a copy of each array that is seen to be refilled, or else of one argument."""
    calls = program.calls_at(fault.place)
    given = [each for call in calls for each in (*call.args, *(k.value for k in call.keywords))]
    refilled = _refilled_names(program)
    buffers = [buffer for each in given for buffer in _buffers(each, refilled, program, set())]
    yield together(wrap(buffer, "", ".copy()") for buffer in buffers)
    yield from (wrap(each, "", ".copy()") for each in given[::-1] if isinstance(each, _Variable))


def _buffers(
    node: ast.expr, refilled: set[str], program: Program, seen: set[ast.expr]
) -> Iterator[ast.expr]:
    """Yield the expressions by which a refilled array, or a view of it, gets into a value."""
    if node in seen:
        return
    seen.add(node)
    whole = node.value if isinstance(node, ast.Subscript) else node
    if isinstance(whole, _Variable) and last_name(whole) in refilled and _is_array(whole, program):
        yield node
        return
    if isinstance(node, ast.Starred | ast.Subscript):
        parts = [node.value]
    elif isinstance(node, ast.Dict):
        parts = node.values
    else:
        parts = getattr(node, "elts", None) or [*program.values_of(node), *_yielded(node, program)]
    for part in parts:
        yield from _buffers(part, refilled, program, seen)


def _yielded(node: ast.expr, program: Program) -> Iterator[ast.expr]:
    """Yield what the user's generators yield to the loops that bind a variable."""
    for target in bindings(node.id, node) if isinstance(node, ast.Name) else []:
        loop = next(each for each in ancestors(target) if not isinstance(each, ast.Tuple))
        for items in program.origins_of(loop.iter) if isinstance(loop, ast.For) else []:
            for function in (f for c in calls_in(items) for f in program.definitions_of(c.func)):
                found = (each for each in ast.walk(function) if isinstance(each, ast.Yield))
                yield from (each.value for each in found if each.value)


def _refilled_names(program: Program) -> set[str]:
    """Name the variables and attributes that are written to in place."""
    targets: list[ast.AST] = []
    for node in (node for source in program.sources.values() for node in source.nodes):
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            targets.append(node.value)
        elif isinstance(node, ast.AugAssign):
            targets.append(node.target)
        elif isinstance(node, ast.Call) and (output := argument(node, "out")):
            targets.append(output)
        elif isinstance(node, ast.Attribute) and node.attr == "fill":
            targets.append(node.value)
        elif isinstance(node, ast.Call) and last_name(node) in _FILL_THEIR_ARGUMENT:
            targets += node.args[:1]
    return set(map(last_name, targets))


def _is_array(node: ast.expr, program: Program) -> bool:
    calls = (call for each in program.origins_of(node) for call in calls_in(each))
    return any(qualified(call).startswith("numpy.") for call in calls)


EDITORS: dict[str, Editor] = {HOST_BUFFER.name: _copied}
