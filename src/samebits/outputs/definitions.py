"""Indexes the user's source: for each variable, field and function, what is ever put into it.

The index knows no order of execution. Attributes and constant keys are fields, which are told apart
by their names alone, and so are functions.
"""

from __future__ import annotations

import ast
import os
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from samebits.trace.sources import is_cell

Function = ast.FunctionDef | ast.AsyncFunctionDef

_ADDERS = {"append", "appendleft", "extend", "add", "update", "insert", "put", "setdefault"}
_TAKE_FIELDS = {"dict", "update", "format", "log", "assign", "SimpleNamespace"}
_NAME_A_FIELD = {"add_scalar", "scalar", "log", "log_metric", "record", "set_user_attr"}
_DEEPEST = 100  # levels of a syntax tree that recursion can follow
_CELLS = "cells"  # a notebook's have one scope


class Slot(NamedTuple):
    """Something that holds values."""

    scope: object  # a function or a module for a variable; else FIELD or RESULT
    name: str


FIELD, RESULT = "field", "result"


class Value(NamedTuple):
    """An expression that goes into a slot."""

    node: ast.expr
    element: int | None = None  # only this one of a tuple does
    # Instead of being held, it may only be handed to a method, or be one attribute among others.
    bearing: Literal["held", "handed", "attribute"] = "held"

    @property
    def part(self) -> ast.expr:
        """The chosen element, where the tuple is written out, or else the whole."""
        elements = self.node.elts if isinstance(self.node, ast.Tuple) else []
        is_there = self.element is not None and self.element < len(elements)
        return elements[self.element or 0] if is_there else self.node


class Definitions:
    """The parsed source of a program."""

    def __init__(self, texts: Mapping[str, bytes]) -> None:
        self.trees = {file: tree for file, text in texts.items() if (tree := _parse(text))}
        self.is_complete = bool(texts) and len(self.trees) == len(texts)
        self.values: dict[Slot, list[Value]] = defaultdict(list)
        self.functions: dict[str, list[Function]] = defaultdict(list)
        self.parents: dict[ast.AST, ast.AST] = {}
        self._classes: dict[str, ast.ClassDef] = {}
        self._modules = {t: _CELLS if is_cell(file) else t for file, t in self.trees.items()}
        self._bound: set[Slot] = set()
        self._outer: set[Slot] = set()  # declared global or nonlocal
        self._imports: dict[Slot, str] = {}
        self._changes: dict[Slot, list[Value]] = defaultdict(list)  # made in place
        self._passed: list[tuple[ast.expr, Slot]] = []  # each argument, and its parameter
        nodes = [node for tree in self.trees.values() for node in ast.walk(tree)]
        for node in nodes:
            self.parents |= dict.fromkeys(ast.iter_child_nodes(node), node)
        for node in nodes:
            self._declare(node)
        for node in nodes:
            self._define(node)
        for argument, parameter in self._passed * 2:  # a callee may hand it on to be changed
            for value in dict.fromkeys(self._changes.get(parameter, ())):
                self._store(argument, value, True)

    def statements_at(self, file: str, line: int) -> list[ast.stmt]:
        """Return the statements on a line. A block counts only where it begins."""
        found: list[ast.stmt] = []
        parts: list[ast.AST] = [self.trees[file]] if file in self.trees else []
        while parts:
            for node in ast.iter_child_nodes(parts.pop()):
                if isinstance(node, (ast.ExceptHandler, ast.match_case)):
                    parts.append(node)
                elif isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0):
                    parts.append(node)
                    body = getattr(node, "body", None)
                    found += [node] * (not body or line < body[0].lineno or line == node.lineno)
        return found

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes around one, the nearest first."""
        while node in self.parents:
            yield (node := self.parents[node])

    def slots(self, node: ast.expr) -> list[Slot]:
        """Return what a name, an attribute or a constant key refers to in the source."""
        if isinstance(node, ast.Name):
            slot = self._variable(node, node.id)
            if slot in self._imports:  # perhaps from another module of the user's
                name = self._imports[slot].rpartition(".")[2]
                found = (Slot(module, name) for module in self._modules.values())
                return [slot for slot in found if slot in self.values]
            return [slot] * (slot in self.values)
        field = field_of(node)
        return [Slot(FIELD, field)] if field and Slot(FIELD, field) in self.values else []

    def packages(self) -> set[str]:
        """Name the packages that the source imports, other than the user's own modules."""
        own = {name for file in self.trees for name in file.removesuffix(".py").split(os.sep)}
        return {dotted.partition(".")[0] for dotted in self._imports.values()} - own

    def variable_in(self, file: str | None, function: int, name: str) -> Slot | None:
        """Find a local of the function that begins at a line, or with 0 a global, if it is set."""
        tree = self.trees.get(file or "")
        scope: object = self._modules[tree] if tree else _CELLS
        for node in ast.walk(tree) if tree and function else ():
            if isinstance(node, Function) and function == min(
                each.lineno for each in (node, *node.decorator_list)
            ):
                scope = node
        slot = Slot(scope, name)
        return slot if self.values.get(slot) else None

    def place_of(self, node: ast.expr) -> tuple[str, int]:
        """Return the file and the first line of the statement around an expression."""
        *around, module = self.ancestors(node)
        line = next(each.lineno for each in around if isinstance(each, ast.stmt))
        return next(file for file, tree in self.trees.items() if tree is module), line

    def dotted(self, node: ast.expr) -> str:
        """Name what an expression refers to through an import, or return an empty string."""
        if isinstance(node, ast.Attribute):
            return (owner := self.dotted(node.value)) and f"{owner}.{node.attr}"
        if isinstance(node, ast.Name):
            return self._imports.get(self._variable(node, node.id), "")
        return ""

    def is_parameter(self, node: ast.AST) -> bool:
        """Tell whether a node names a parameter of the function around it."""
        if not isinstance(node, ast.Name):
            return False
        scope = self._variable(node, node.id).scope
        is_function = isinstance(scope, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda))
        parameters = ast.walk(scope.args) if is_function else ()  # type: ignore[attr-defined]
        return any(isinstance(each, ast.arg) and each.arg == node.id for each in parameters)

    def shown_attributes(self, name: str) -> list[ast.expr]:
        """List what a class that formats itself puts into its attributes, apart from its name."""
        nodes = list(ast.walk(self._classes[name])) if name in self._classes else []
        if {"__str__", "__repr__", "__format__"}.isdisjoint(getattr(n, "name", 0) for n in nodes):
            return []
        return [
            node.value
            for node in nodes
            if isinstance(node, (ast.Assign, ast.AugAssign))
            for target in getattr(node, "targets", None) or [node.target]  # type: ignore[union-attr]
            if isinstance(target, (ast.Attribute, ast.Subscript, ast.Tuple))
            if name_of(target) not in ("name", "label")
        ]

    def _scopes(self, node: ast.AST) -> Iterator[object]:
        for around in self.ancestors(node):
            if isinstance(around, ast.Module):
                yield self._modules[around]
            elif isinstance(around, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
                yield around

    def _variable(self, node: ast.AST, name: str) -> Slot:
        *inner, outermost = (Slot(scope, name) for scope in self._scopes(node))
        return next((s for s in inner if s in self._bound and s not in self._outer), outermost)

    def _declare(self, node: ast.AST) -> None:
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                self._bound.add(Slot(next(self._scopes(node)), name))
            case ast.Global(names=names) | ast.Nonlocal(names=names):
                self._outer |= {Slot(next(self._scopes(node)), name) for name in names}
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                around = self.parents[node]
                is_constructor = node.name == "__init__" and isinstance(around, ast.ClassDef)
                self.functions[getattr(around if is_constructor else node, "name", "")].append(node)
            case ast.ClassDef(name=name):
                self._classes[name] = node
            case ast.alias(name=name, asname=alias):
                module = getattr(self.parents[node], "module", None)
                first = name.partition(".")[0]
                slot = Slot(next(self._scopes(node)), alias or first)
                self._bound.add(slot)
                self._imports[slot] = f"{module}.{name}" if module else name if alias else first

    def _define(self, node: ast.AST) -> None:
        match node:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    self._store(target, Value(value))
            case ast.AugAssign(target=target, op=operator, value=value):
                self.parents[whole := ast.BinOp(target, operator, value)] = node
                self._store(target, Value(whole))
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._store(target, Value(value))
            case ast.NamedExpr(target=target, value=value):
                self._store(target, Value(value))
            case ast.withitem(optional_vars=ast.expr() as target, context_expr=value):
                self._store(target, Value(value))
            case ast.For(target=target, iter=value) | ast.comprehension(target=target, iter=value):
                self._store(target, Value(value))
            case ast.Return(value=ast.expr() as value) | ast.Yield(value=ast.expr() as value):
                name = getattr(next(self._scopes(node)), "name", "")
                self.values[Slot(RESULT, name)].append(Value(value))
                if _is_property(next(self._scopes(node))):
                    self.values[Slot(FIELD, name)].append(Value(value))
            case ast.Dict(keys=keys, values=values):
                for key, value in zip(keys, values, strict=True):
                    self._store_field(text_of(key), value)
            case ast.Call():
                self._pass_arguments(node)
                self._fill_fields(node)

    def _store(self, target: ast.expr, value: Value, is_in_place: bool = False) -> None:
        match target:
            case ast.Name(id=name):
                self.values[slot := self._variable(target, name)].append(value)
                if is_in_place:
                    self._changes[slot].append(value)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                is_plain = value.element is None and ast.Starred not in map(type, parts)
                for n, part in enumerate(parts):
                    self._store(part, value._replace(element=n) if is_plain else value)
            case ast.Starred(value=inner):
                self._store(inner, value)
            case ast.Subscript(value=inner):
                self._store(inner, value, True)
            case ast.Attribute(value=ast.Name() as inner) if inner.id != "self":
                self._store(inner, value._replace(bearing="attribute"), True)
        if field := field_of(target):
            self.values[Slot(FIELD, field)].append(value)

    def _store_field(self, name: str | None, value: ast.expr) -> None:
        if name:
            self.values[Slot(FIELD, name)].append(Value(value))

    def _pass_arguments(self, call: ast.Call) -> None:
        name = name_of(call.func)
        for function in self.functions.get(name, ()):
            names = [each.arg for each in function.args.posonlyargs + function.args.args]
            names = names[names[:1] in (["self"], ["cls"]) :]
            names += [function.args.vararg.arg] * len(call.args) if function.args.vararg else []
            named = [(keyword.arg or "", keyword.value) for keyword in call.keywords]
            for parameter, value in [*zip(names, call.args, strict=False), *named]:
                self.values[Slot(function, parameter)].append(Value(value))
                self._passed.append((value, Slot(function, parameter)))
        if isinstance(call.func, ast.Attribute) and not self.dotted(call.func):
            is_statement = isinstance(self.parents[call], ast.Expr)
            given = arguments_of(call)
            if name in _ADDERS and call.args:  # the others are a key, a place or a weight
                given = [call.args[-1 if name in ("insert", "setdefault") else 0]]
            bearing: Literal["held", "handed"] = "held" if name in _ADDERS else "handed"
            for value in given if name in _ADDERS or is_statement else ():
                self._store(call.func.value, Value(value, None, bearing), True)

    def _fill_fields(self, call: ast.Call) -> None:
        name = name_of(call.func)
        if name in _TAKE_FIELDS or name in self._classes:
            for keyword in call.keywords:
                self._store_field(keyword.arg, keyword.value)
        for keyword in (k for k in call.keywords if k.arg in ("columns", "headers") and call.args):
            for n, column in enumerate(getattr(keyword.value, "elts", ())):
                self.values[Slot(FIELD, text_of(column) or "")].append(Value(call.args[0], n))
        if name in _NAME_A_FIELD and len(call.args) > 1:
            self._store_field(text_of(call.args[0]), call.args[1])
        if name in self._classes:  # a dataclass or a named tuple
            fields = (n.target for n in self._classes[name].body if isinstance(n, ast.AnnAssign))
            for field, value in zip(fields, call.args, strict=False):
                self._store_field(name_of(field), value)


def name_of(node: ast.AST) -> str:
    """Return the last name in `a.b.c` or `c`, or an empty string for any other expression."""
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def field_of(node: ast.AST) -> str | None:
    """Return the `name` in `x.name` or `x["name"]`."""
    if isinstance(node, ast.Subscript):
        return text_of(node.slice)
    return node.attr if isinstance(node, ast.Attribute) else None


def text_of(node: ast.AST | None) -> str | None:
    """Return the value of a string literal, or None for any other node."""
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return node.value if is_text else None  # type: ignore[union-attr]


def arguments_of(call: ast.Call) -> list[ast.expr]:
    """Return the values that a call is given, by position and by keyword."""
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _is_property(function: object) -> bool:
    return any("property" in name_of(each) for each in getattr(function, "decorator_list", ()))


def _parse(text: bytes) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):  # such as a cell with magics
        return None
    level: list[ast.AST] = [tree]
    for _ in range(_DEEPEST):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return None if level else tree
