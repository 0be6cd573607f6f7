"""Puts a dict in the place of a set: it drops duplicates too, and keeps the order of arrival."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from samebits.causes.hash_order import sets
from samebits.edits.change import Change, together
from samebits.edits.editing import insert_before, operand, replace, splice, wrap
from samebits.edits.syntax.flow import holders_of, reads_of, receivers_of
from samebits.edits.syntax.names import last_name, qualified, unused_name
from samebits.edits.syntax.program import Program, loops_around
from samebits.edits.syntax.source import parent, source_of, span, statement_of, text_of

_FILTERS = {ast.Sub: "not in", ast.BitAnd: "in", "difference": "not in", "intersection": "in"}


class _NoDictError(Exception):
    """A dict cannot do what is done with the set."""


def as_dicts(nodes: Iterable[ast.expr], program: Program) -> Change | None:
    """Make dicts of these sets and adapt all their uses, or return None if one cannot be."""
    try:
        return _Conversion(nodes, program).change()
    except _NoDictError:
        return None


class _Conversion:
    def __init__(self, nodes: Iterable[ast.expr], program: Program) -> None:
        self._program = program
        self._dicts = list(nodes)  # the expressions that were sets, which grow as they are followed

    def change(self) -> Change:
        return together(self._made(each) + self._used(each) for each in self._dicts)

    def _follow(self, *nodes: ast.expr) -> Change:
        self._dicts += [node for node in dict.fromkeys(nodes) if node not in self._dicts]
        return Change()

    def _made(self, node: ast.expr) -> Change:
        source, (start, end) = source_of(node), span(node)
        if _filter_in(node):
            return self._filtered(node)
        match node:
            case ast.Call(_, []) if qualified(node) in sets.MAKERS:
                return replace(node, "{}")
            case ast.Call(function, [items]) if qualified(node) in sets.MAKERS:
                return replace(function, "dict.fromkeys") + self._in_order(items)
            case ast.Set() | ast.SetComp():
                left, right = "[]" if isinstance(node, ast.Set) else ("", "")
                opening = splice(source, start, start + 1, f"dict.fromkeys({left}")
                return opening + splice(source, end - 1, end, f"{right})")
            case ast.BinOp(one, ast.BitOr(), other) | ast.IfExp(_, one, other):
                return self._follow(one, other)
            case ast.Call(ast.Attribute(owner, "copy")):
                return self._follow(owner)
            case ast.Subscript(owner):
                return self._grouped(owner)
            case ast.Constant(None):
                return Change()
            case ast.Name() if owner_of_group := _looped_over(node, self._program):
                return self._grouped(owner_of_group)
        if values := self._program.values_of(node):
            return self._follow(*values)
        raise _NoDictError

    def _in_order(self, items: ast.expr) -> Change:
        return self._follow(items) if sets.is_set(items, self._program) else Change()

    def _grouped(self, owner: ast.expr) -> Change:
        """Turn a `defaultdict(set)` into a `defaultdict(dict)`."""
        match sets.makers_of(owner, self._program):
            case [ast.Call(_, [ast.Name("set") as kind]) as maker]:
                holders = holders_of(maker, self._program)
            case _:
                raise _NoDictError
        for read in (read for holder in holders for read in reads_of(holder, self._program)):
            if isinstance(above := parent(read), ast.Subscript):
                self._follow(above)
            elif target := _target_for_values(read):
                self._follow(*reads_of(target, self._program))
        return replace(kind, "dict")

    def _filtered(self, node: ast.expr) -> Change:
        """Write `a - b` or `a & b` as the items of `a` that pass a test."""
        source, change, tests, rest = source_of(node), Change(), list[str](), node
        item = unused_name(source, "item", "each", "member")
        while found := _filter_in(rest):
            rest, test, other = found
            name = text_of(other)
            if not isinstance(other, ast.Name | ast.Attribute):  # which is to be made only once
                if tests or loops_around(node) != loops_around(statement_of(node)):
                    raise _NoDictError
                name = unused_name(source, "excluded" if test == "not in" else "wanted")
                change += insert_before(statement_of(node), f"{name} = {text_of(other)}")
            tests.insert(0, f"{item} {test} {name}")
        match rest:
            case ast.Call(_, [items]) if qualified(rest) in sets.MAKERS:
                rest = items
                self._in_order(items)
            case ast.Name() | ast.Attribute():
                self._follow(rest)
            case _:
                raise _NoDictError
        kept = f"{item} for {item} in {text_of(rest)} if {' and '.join(tests)}"
        return change + replace(node, f"dict.fromkeys({kept})")

    def _used(self, node: ast.expr) -> Change:
        if (receivers := receivers_of(node, self._program)) is not None:
            return self._follow(*receivers) + _retyped(parent(node))
        if sets.is_gone_through(node) or sets.is_only_counted(node):
            return Change()
        match above := parent(node), above and parent(above):
            case ast.Compare(_, [ast.In() | ast.NotIn() | ast.Is() | ast.IsNot()]), _:
                return Change()
            case ((ast.BinOp(op=ast.BitOr()) as union), _):
                return self._follow(union)
            case ast.AugAssign(target, ast.BitOr(), value), _:
                return self._follow(target, value)
            case ((ast.BinOp(left, ast.Sub() | ast.BitAnd()) as result), _):
                if left is node:
                    return self._follow(result)
                return Change() if result in self._dicts else wrap(node, "", ".keys()")
            case ast.Attribute() as method, ast.Call(function) as call if function is method:
                return self._method(node, call)
        if sets.is_handed_over(node):
            return wrap(node, "list(", ")")
        raise _NoDictError

    def _method(self, node: ast.expr, call: ast.Call) -> Change:
        owner, is_statement = operand(node), isinstance(parent(call), ast.Expr)
        match last_name(call), call.args:
            case "add", [item] if is_statement:
                return replace(call, f"{owner}[{text_of(item)}] = None")
            case "remove", [item] if is_statement:
                return replace(call, f"del {owner}[{text_of(item)}]")
            case "discard", [item] if is_statement:
                return replace(call, f"{owner}.pop({text_of(item)}, None)")
            case "update", [items] if sets.is_set(items, self._program):
                return self._follow(items)
            case "update", [items]:
                return wrap(items, "dict.fromkeys(", ")")
            case "pop", []:
                end = span(call.func)[1]
                return splice(source_of(call), end, span(call)[1], "item()[0]")
            case "clear", []:
                return Change()
            case ("copy", []) | ("difference" | "intersection", [_]):
                return self._follow(call)
        raise _NoDictError


def _filter_in(node: ast.expr) -> tuple[ast.expr, str, ast.expr] | None:
    """Split a difference or an intersection into its items, its test and the other set."""
    match node:
        case ast.BinOp(items, operator, other) if type(operator) in _FILTERS:
            return items, _FILTERS[type(operator)], other
        case ast.Call(ast.Attribute(items, name), [other]) if name in _FILTERS:
            # The method takes any iterable, which `in` would use up or compare with `==`.
            if qualified(other) in sets.MAKERS or isinstance(other, ast.Name | ast.Attribute):
                return items, _FILTERS[name], other
    return None


def _target_for_values(owner: ast.expr) -> ast.Name | None:
    """Return the variable that a loop over `owner.values()` or `.items()` gives each value."""
    call = (method := parent(owner)) and parent(method)
    match method, call and getattr(parent(call), "target", None):
        case ast.Attribute(_, "values"), ast.Name() as target:
            return target
        case ast.Attribute(_, "items"), ast.Tuple([_, ast.Name() as target]):
            return target
    return None


def _looped_over(node: ast.Name, program: Program) -> ast.expr | None:
    """Return the dict of whose values this is one."""
    for loop in loops_around(node):
        match getattr(loop, "iter", None):
            case ast.Call(ast.Attribute(owner)) if target := _target_for_values(owner):
                if node in reads_of(target, program):
                    return owner
    return None


def _retyped(statement: ast.AST | None) -> Change:
    match statement:
        case ast.AnnAssign(annotation=ast.Subscript(kind, item)):
            return replace(kind, "dict") + wrap(item, "", ", None")
        case ast.AnnAssign(annotation=kind):
            return replace(kind, "dict")
    return Change()
