"""What the names in a file stand for: imports, and the scopes in which variables are bound."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from samebits.edits.syntax.source import (
    Function,
    Source,
    ancestors,
    function_of,
    parent,
    source_of,
    span,
)

_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_SCOPES = Function | ast.Lambda | ast.ClassDef | ast.Module | _COMPREHENSIONS


def qualified(node: ast.AST) -> str:
    """Return the full name of what an expression names or calls, such as `numpy.random.seed`.

    A builtin has its bare name. Anything else, such as a variable or a method, gives "".
    """
    node, attributes = node.func if isinstance(node, ast.Call) else node, ""
    while isinstance(node, ast.Attribute):
        attributes = f".{node.attr}{attributes}"
        node = node.value
    if not isinstance(node, ast.Name):
        return ""
    found = bindings(node.id, node)
    aliases = [binding for binding in found if isinstance(binding, ast.alias)]
    return (
        (meaning(aliases[0]) if aliases else node.id) + attributes if aliases or not found else ""
    )


def last_name(node: ast.AST) -> str:
    """Return the last word of what an expression names or calls: `seed` for `self.rng.seed(0)`."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def meaning(alias: ast.alias) -> str:
    """Return the full name of what an import binds."""
    if isinstance(statement := parent(alias), ast.ImportFrom):
        return ".".join(filter(None, [statement.module, alias.name]))
    return alias.name if alias.asname else alias.name.partition(".")[0]


def bindings(name: str, where: ast.AST) -> list[ast.AST]:
    """List what binds a name as it is seen from a node: targets, parameters, imports and `def`s."""
    table = _bindings_in(source_of(where))
    return next((table[key] for scope in _scopes(where) if (key := (scope, name)) in table), [])


def names_at(where: ast.AST) -> list[str]:
    """List the names that have a value by the time a node runs, the innermost scope's first."""
    table, start = _bindings_in(source_of(where)), span(where)[0]
    names = (name for scope in _scopes(where) for owner, name in table if owner is scope)

    def is_ready(binding: ast.AST) -> bool:
        if isinstance(scope_of(binding), _COMPREHENSIONS | ast.Lambda):
            return True
        above = (a for a in ancestors(binding) if isinstance(a, ast.Assign | ast.AnnAssign))
        return function_of(binding) != function_of(where) or span(next(above, binding))[1] <= start

    return [name for name in dict.fromkeys(names) if any(map(is_ready, bindings(name, where)))]


def uses_of(binding: ast.AST, name: str) -> list[ast.Name]:
    """List the places in its file that read a variable."""
    return [
        node
        for node in source_of(binding).nodes
        if isinstance(node, ast.Name)
        and node.id == name
        and isinstance(node.ctx, ast.Load)
        and binding in bindings(name, node)
    ]


def unused_name(source: Source, *wishes: str) -> str:
    """Return the first of these names that the file does not have, or the last with a number."""
    taken = {name for _, name in _bindings_in(source)}
    taken |= {node.id for node in source.nodes if isinstance(node, ast.Name)}
    numbered = (f"{wishes[-1]}_{number}" for number in range(2, len(taken) + 3))
    return next(name for name in (*wishes, *numbered) if name not in taken)


def scope_of(node: ast.AST) -> ast.AST:
    """Return the module, class, function or comprehension whose names a node sees first."""
    return next(_scopes(node))


def _scopes(node: ast.AST) -> Iterator[ast.AST]:
    chain, is_first = [node, *ancestors(node)], True
    for index, scope in enumerate(chain):
        if isinstance(scope, ast.Module):
            yield scope
        elif index and isinstance(scope, _SCOPES) and not _is_outside(chain[:index], scope):
            if is_first or not isinstance(
                scope, ast.ClassDef
            ):  # whose methods do not see its names
                yield scope
            is_first = False


def _is_outside(path: list[ast.AST], scope: ast.AST) -> bool:
    """Whether this part of a scope runs in the one around it, as a default or a decorator does."""
    if isinstance(scope, _COMPREHENSIONS):
        return scope.generators[0].iter in path
    if isinstance(path[0], ast.arg):
        return False
    return isinstance(path[-1], ast.arguments) or (
        not isinstance(scope, ast.Lambda) and not isinstance(path[-1], ast.stmt)
    )


@lru_cache(maxsize=1024)
def _bindings_in(source: Source) -> dict[tuple[ast.AST, str], list[ast.AST]]:
    table: dict[tuple[ast.AST, str], list[ast.AST]] = defaultdict(list)
    declared = {
        (scope_of(node), name): node
        for node in source.nodes
        if isinstance(node, ast.Global | ast.Nonlocal)
        for name in node.names
    }
    for node in source.nodes:
        if name := _name_bound_by(node):
            scope = scope_of(node)
            if outer := declared.get((scope, name)):
                scope = source.tree if isinstance(outer, ast.Global) else scope_of(scope)
            table[scope, name].append(node)
    return dict(table)


def _name_bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else None
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.arg):
        return node.arg
    return node.name if isinstance(node, Function | ast.ClassDef) else None
