"""Follows a value forwards: to the variables, parameters and callers that receive it."""

from __future__ import annotations

import ast

from samebits.edits.syntax.names import bindings, last_name, qualified
from samebits.edits.syntax.program import MOST_FOLLOWED, Program, passed_as
from samebits.edits.syntax.source import Function, enclosing, function_of, parent, source_of


def receivers_of(value: ast.expr, program: Program) -> list[ast.expr] | None:
    """List the expressions that have this value next, or return None if it is used where it is."""
    above = parent(value)
    if isinstance(above, ast.Return) and (function := function_of(above)):
        return [*program.callers_of(function)] or None
    if isinstance(above, ast.IfExp) and above.test is not value:
        return [above]
    holders = holders_of(value, program)
    return [read for holder in holders for read in reads_of(holder, program)] if holders else None


def ends_of(value: ast.expr, program: Program) -> list[ast.expr]:
    """List every expression at which a value is used, rather than handed on."""
    found, ends = [value], []
    for each in found:
        receivers = receivers_of(each, program) if len(found) < MOST_FOLLOWED else None
        if receivers is None:
            ends.append(each)
        found += [receiver for receiver in receivers or () if receiver not in found]
    return ends


def holders_of(value: ast.expr, program: Program) -> list[ast.AST]:
    """List the variables, attributes or parameters that are set to an expression."""
    above = parent(value)
    if isinstance(above, ast.Assign | ast.AnnAssign | ast.withitem):
        targets = getattr(above, "targets", None) or [
            getattr(above, "target", None) or getattr(above, "optional_vars", None)
        ]
        named = [each for each in targets if isinstance(each, ast.Name | ast.Attribute)]
        return [*named] if len(named) == len(targets) and value not in named else []
    call = parent(above) if isinstance(above, ast.keyword) else above
    if not isinstance(call, ast.Call):
        return []
    return [
        each
        for function in program.definitions_of(call.func)
        for each in _parameters(function)
        if passed_as(each.arg, function, call) is value
    ]


def reads_of(holder: ast.AST, program: Program) -> list[ast.expr]:
    """List what reads a variable, a parameter or an attribute, in any file. `x += 1` reads `x`."""
    name = getattr(holder, "arg", None) or last_name(holder)
    is_local = isinstance(holder, ast.arg) or (
        isinstance(holder, ast.Name) and _is_local(holder, name)
    )
    return [
        node
        for node in program.named(name)
        if (not is_local or source_of(node) is source_of(holder))
        and (isinstance(vars(node)["ctx"], ast.Load) or isinstance(parent(node), ast.AugAssign))
        and _may_read(node, holder, is_local, program)
    ]


def _parameters(function: Function) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]


def _is_local(holder: ast.Name, name: str) -> bool:
    found = bindings(name, holder)
    return all(map(function_of, found)) or isinstance(parent(holder), ast.comprehension)


def _may_read(node: ast.expr, holder: ast.AST, is_local: bool, program: Program) -> bool:
    is_member = isinstance(holder, ast.Attribute) or (
        not is_local and enclosing(holder, ast.ClassDef) is not None
    )
    if isinstance(node, ast.Name) and holder in bindings(node.id, node):
        return True
    if is_local or is_member == bool(qualified(node)):  # a module's variable has to be imported
        return False
    if not is_member:
        return source_of(node) is not source_of(holder)
    # Another class's attribute of the same name has values of its own.
    values = program.values_of(node) if isinstance(node, ast.Attribute) else []
    return any(holder in holders_of(value, program) for value in values)
