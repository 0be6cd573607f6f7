"""Finds the functions that numba compiles, and takes their parallel loops off the threads."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from samebits.edits.change import Change
from samebits.edits.editing import argument, remove_argument, replace
from samebits.edits.faults import Fault
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import Function, parent, text_of
from samebits.remedies.library_edits.calls import alone_then_together, package_of

_SERIAL = (
    "the compiled code that {} calls now runs on one thread, which is slower. To keep it parallel, "
    "let no two turns of its `prange` loop write to the same element"
)


def without_parallel(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield changes that remove `parallel=True`, after which `prange` is `range`."""
    changes = serial_versions(fault, program)
    return alone_then_together([each.noting(_SERIAL.format(fault.where)) for each in changes])


def serial_versions(fault: Fault, program: Program) -> list[Change]:
    """List a change for each parallel function that the fault's line may call."""
    nodes = [d for function in reached_by(fault, program) for d in function.decorator_list]
    nodes += [o for c in program.calls_at(fault.place) for o in program.origins_of(c.func)]
    calls = [n for node in nodes for n in ast.walk(node) if isinstance(n, ast.Call)]
    changes = []
    for call in dict.fromkeys(call for call in calls if package_of(call) == "numba"):
        if (option := argument(call, "parallel")) and getattr(option, "value", True):
            is_bare = len(call.args) + len(call.keywords) == 1 and isinstance(
                parent(call), Function
            )
            changes.append(
                replace(call, text_of(call.func)) if is_bare else remove_argument(call, option)
            )
    return changes


def reached_by(fault: Fault, program: Program) -> list[Function]:
    """List the user's functions that the fault's line calls, and those that they call."""
    callees = [call.func for call in program.calls_at(fault.place)]
    named = (n for c in callees for o in program.origins_of(c) for n in ast.walk(o))
    return called_from([node for node in named if isinstance(node, ast.expr)], program)


def called_from(nodes: list[ast.expr], program: Program) -> list[Function]:
    """List the user's functions that these expressions name, and those that they call."""
    found = list(dict.fromkeys(f for node in nodes for f in program.definitions_of(node)))
    for function in found:
        for call in (node for node in ast.walk(function) if isinstance(node, ast.Call)):
            found += [each for each in program.definitions_of(call.func) if each not in found]
    return found
