"""The user's files together: what calls what, and where a value may have come from.

Calls are matched by name, so an answer is a guess. The runs that prove a patch catch a wrong one.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from samebits.edits.syntax.names import bindings, last_name, qualified
from samebits.edits.syntax.source import (
    Function,
    Source,
    ancestors,
    enclosing,
    function_of,
    inside,
    parent,
    source_of,
    span,
    statement_of,
)
from samebits.probe.places import Place
from samebits.report.fields import GpuHazard
from samebits.trace.sources import file_of

MOST_FOLLOWED = 60  # expressions, since a common name leads all over a large program
_MOST_BEHIND = 400  # expressions
_DEEPEST = 6  # calls that are followed
_LAUNCHERS = "Fire", "run", "spawn", "launch", "Process"  # which call a function once in a process
_CALLED_OFTEN = "__call__", "__getitem__", "__iter__", "__next__", "forward", "call"


class Facts(NamedTuple):
    """What is known of the program as a whole."""

    files: tuple[str, ...] = ()  # the user's source that the runs loaded
    scripts: tuple[str, ...] = ()  # those of them on which a Python was started
    is_given_zero: bool = False  # as one of their arguments, which may be a seed
    ranks: int = 1
    steps: int = 0
    is_whole: bool = True  # the runs went to their end
    hazards: tuple[GpuHazard, ...] = ()


class Program:
    """The source files that may be edited."""

    def __init__(self, files: Mapping[str, bytes], facts: Facts) -> None:
        self.facts = facts
        self._values: dict[ast.expr, list[ast.expr]] = {}
        self.sources: dict[str, Source] = {}
        self.unreadable: dict[str, str] = {}  # with the reason
        for path, data in files.items():
            try:
                self.sources[path] = Source(path, data)
            except (SyntaxError, ValueError, LookupError, RecursionError) as error:
                self.unreadable[path] = str(error)
        self.scripts = [self.sources[path] for path in facts.scripts if path in self.sources]

    @cached_property
    def calls(self) -> list[ast.Call]:
        """Every call in the program, the scripts' first."""
        sources = dict.fromkeys([*self.scripts, *self.sources.values()])
        return [node for source in sources for node in source.nodes if isinstance(node, ast.Call)]

    def statements_at(self, place: Place | None) -> list[ast.stmt]:
        """List the statements on a line, which is usually one."""
        source = self.sources.get(file_of(place.file)) if place else None
        line = source.format.line_of(place) if source and place else None
        return source.statements_on(line) if source and line else []

    def expressions_at(self, place: Place | None) -> list[ast.expr]:
        """List those statements' expressions: the outermost first, and other lines' last."""
        statements = self.statements_at(place)
        found = [node for each in statements for node in inside(each) if isinstance(node, ast.expr)]
        line = place and found and source_of(found[0]).format.line_of(place)
        return sorted(found, key=lambda n: line not in range(n.lineno, (n.end_lineno or 0) + 1))

    def calls_at(self, place: Place | None) -> list[ast.Call]:
        """List the calls among those expressions."""
        return [node for node in self.expressions_at(place) if isinstance(node, ast.Call)]

    def definitions_of(self, callee: ast.expr) -> list[Function]:
        """List the user's functions that an expression may name. A class gives its `__init__`."""
        found: list[ast.AST] = list(self._definitions.get(last_name(callee), ()))
        if isinstance(callee, ast.Name):
            found = [
                b for b in bindings(callee.id, callee) if not isinstance(b, ast.alias)
            ] or found
        if (name := qualified(callee)) and not self._is_own(name):
            return []
        functions = [node for node in found if isinstance(node, Function)]
        members = (m for node in found if isinstance(node, ast.ClassDef) for m in node.body)
        return functions + [m for m in members if isinstance(m, Function) and m.name == "__init__"]

    def mentions_of(self, function: Function) -> list[ast.expr]:
        """List the expressions that may name a function, to call it or to hand it on."""
        owner = parent(function)
        is_constructor = function.name == "__init__" and isinstance(owner, ast.ClassDef)
        name = getattr(owner, "name", "") if is_constructor else function.name
        return [node for node in self._mentions[name] if function in self.definitions_of(node)]

    def named(self, name: str) -> list[ast.expr]:
        """List the variables and attributes of this name, where they are read or assigned."""
        return [*self._mentions[name], *self._assigned[name]]

    def callers_of(self, function: Function) -> list[ast.Call]:
        """List the calls that may reach a function directly."""
        found = ((node, parent(node)) for node in self.mentions_of(function))
        return [call for node, call in found if isinstance(call, ast.Call) and call.func is node]

    def values_of(self, node: ast.expr) -> list[ast.expr]:
        """List the expressions from which a variable, an attribute or a call may have its value.

        This goes one step back. For a variable, the nearest assignment above it comes first.
        """
        if node not in self._values:
            self._values[node] = []  # in case it leads back to itself
            self._values[node] = self._find_values(node)
        return list(self._values[node])

    def _find_values(self, node: ast.expr) -> list[ast.expr]:
        if isinstance(node, ast.Call):
            bodies = ((f, n) for f in self.definitions_of(node.func) for n in ast.walk(f))
            returns = (n for f, n in bodies if isinstance(n, ast.Return) and function_of(n) is f)
            return [each.value for each in returns if each.value]
        if isinstance(node, ast.IfExp):
            return [node.body, node.orelse]
        if isinstance(node, ast.Subscript) and isinstance(key := node.slice, ast.Constant):
            tables = (o for o in self.values_of(node.value) if isinstance(o, ast.Dict))
            items = (
                item for table in tables for item in zip(table.keys, table.values, strict=True)
            )
            return [value for each, value in items if getattr(each, "value", None) == key.value]
        targets: list[ast.AST] = []
        if isinstance(node, ast.Name):
            start = span(node)[0]
            targets = bindings(node.id, node)
            targets = sorted(targets, key=lambda b: (span(b)[0] > start, abs(span(b)[0] - start)))
        if isinstance(node, ast.Attribute) or any(isinstance(b, ast.alias) for b in targets):
            owner, stored = enclosing(node, ast.ClassDef), self._stored[last_name(node)]
            targets = [each for each in stored if owner and enclosing(each, ast.ClassDef) is owner]
            targets = targets or [*stored]
        return [value for target in targets for value in self.assigned_to(target)]

    def origins_of(self, node: ast.expr) -> list[ast.expr]:
        """List an expression and all that `values_of` leads back to, the nearest first."""
        found = [node]
        for each in found:
            if len(found) < MOST_FOLLOWED:
                found += [value for value in self.values_of(each) if value not in found]
        return found[:MOST_FOLLOWED]

    def behind(self, nodes: Iterable[ast.expr]) -> list[ast.expr]:
        """List expressions and all that their values are made of, the nearest first."""
        found = list(dict.fromkeys(nodes))
        for each in found:
            if len(found) < _MOST_BEHIND:
                parts = (part for value in self.values_of(each) for part in ast.walk(value))
                found += [p for p in parts if isinstance(p, ast.expr) and p not in found]
        return found

    def runs_once(self, node: ast.AST, depth: int = _DEEPEST) -> bool:
        """Tell whether the source shows that a node runs at most once in a process."""
        if loops_around(node):
            return False
        if (function := function_of(node)) is None:
            return True
        mentions = self.mentions_of(function)
        if not mentions:
            return function.name == "main"  # which a console script calls
        call = next(
            above for above in ancestors(mentions[0]) if isinstance(above, ast.Call | ast.stmt)
        )
        is_started = getattr(call, "func", None) is mentions[0] or last_name(call) in _LAUNCHERS
        return is_started and len(mentions) == 1 <= depth and self.runs_once(call, depth - 1)

    def may_repeat(self, node: ast.AST) -> bool:
        """Tell whether the source shows a loop on a way to a node, however few turns a run took."""
        found = [node]
        for each in found:
            function = function_of(each)
            if loops_around(each) or (function and function.name in _CALLED_OFTEN):
                return True
            if function and len(found) < MOST_FOLLOWED:
                found += [mention for mention in self.mentions_of(function) if mention not in found]
        return False

    def way_to(self, node: ast.AST) -> list[ast.stmt]:
        """List a node's statement, that of its function's first mention, and so on outwards."""
        way = [statement_of(node)]
        while (function := function_of(way[-1])) and len(way) <= _DEEPEST:
            outside = (each for each in self.mentions_of(function) if function_of(each) != function)
            if (mention := next(outside, None)) is None:
                break
            way.append(statement_of(mention))
        return way

    def assigned_to(self, target: ast.AST) -> Iterator[ast.expr]:
        """Yield what an assignment gives its target, or what callers give a parameter."""
        above = parent(target)
        if isinstance(above, ast.Assign | ast.AnnAssign | ast.NamedExpr) and above.value:
            yield above.value
        elif isinstance(above, ast.withitem):
            yield above.context_expr
        elif isinstance(above, ast.Tuple) and isinstance(target, ast.expr):
            for whole in self.assigned_to(above):
                for value in self.origins_of(whole) if isinstance(whole, ast.Call) else [whole]:
                    if isinstance(value, ast.Tuple) and len(value.elts) == len(above.elts):
                        yield value.elts[above.elts.index(target)]
        elif isinstance(target, ast.arg) and isinstance(f := above and parent(above), Function):
            given = [passed_as(target.arg, f, call) for call in self.callers_of(f)]
            yield from filter(None, [*given, default_of(target.arg, f)])

    def _is_own(self, name: str) -> bool:
        """Whether an imported name comes from one of the program's files."""
        return "." in name and not self._modules.isdisjoint(name.split(".")[:-1][:1])

    @cached_property
    def _modules(self) -> set[str]:
        names = (path.replace("\\", "/").removesuffix(".py").split("/") for path in self.sources)
        return {name for parts in names for name in parts[-3:]}

    @cached_property
    def _definitions(self) -> dict[str, list[Function | ast.ClassDef]]:
        found = defaultdict(list)
        for node in (node for source in self.sources.values() for node in source.nodes):
            if isinstance(node, Function | ast.ClassDef):
                found[node.name].append(node)
        return found

    @cached_property
    def _mentions(self) -> dict[str, list[ast.expr]]:
        return self._by_name(ast.Load)

    @cached_property
    def _assigned(self) -> dict[str, list[ast.expr]]:
        return self._by_name(ast.Store)

    @cached_property
    def _stored(self) -> dict[str, list[ast.expr]]:
        """Attributes, and the variables of modules and classes, by their names."""
        stored = self._by_name(ast.Store)
        for nodes in stored.values():
            nodes[:] = [n for n in nodes if isinstance(n, ast.Attribute) or not function_of(n)]
        return stored

    def _by_name(self, context: type[ast.expr_context]) -> dict[str, list[ast.expr]]:
        found: dict[str, list[ast.expr]] = defaultdict(list)
        for node in (node for source in self.sources.values() for node in source.nodes):
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, context):
                found[last_name(node)].append(node)
        return found


def loops_around(node: ast.AST) -> list[ast.AST]:
    """List the loops, comprehensions and lambdas that repeat a node inside its own function."""
    found: list[ast.AST] = []
    chain, function = [node, *ancestors(node)], function_of(node)
    for above in chain[1 : chain.index(function) if function else None]:
        if isinstance(above, ast.For | ast.AsyncFor):
            found += [above] * (above.iter not in chain)
        elif isinstance(above, ast.While | ast.Lambda):
            found.append(above)
        elif generators := getattr(above, "generators", None):
            found += generators[::-1] * (generators[0].iter not in chain)
    return found


def passed_as(parameter: str, function: Function, call: ast.Call) -> ast.expr | None:
    """Return what a call gives for one of a function's parameters, if that can be seen."""
    names = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
    is_static = any(last_name(each) == "staticmethod" for each in function.decorator_list)
    names = names[isinstance(parent(function), ast.ClassDef) and not is_static :]
    given = dict(zip(names, call.args, strict=False)) | {
        k.arg or "": k.value for k in call.keywords
    }
    return given.get(parameter)


def default_of(parameter: str, function: Function) -> ast.expr | None:
    """Return a parameter's default."""
    known = function.args
    pairs = [
        *zip([*known.posonlyargs, *known.args][::-1], known.defaults[::-1], strict=False),
        *zip(known.kwonlyargs, known.kw_defaults, strict=True),
    ]
    return next((default for each, default in pairs if each.arg == parameter), None)
