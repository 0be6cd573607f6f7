"""What each statement of a source file reads, assigns and calls, as far as its text shows."""

from __future__ import annotations

import ast
import linecache
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from samebits.frameworks.python.references import Reference, reference_of

_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_DECLARATIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom
_BRANCHES = ast.If, ast.While, ast.For, ast.AsyncFor, ast.Match
_REVISITED = ast.For, ast.AsyncFor, ast.With, ast.AsyncWith


class Statement(NamedTuple):
    """A simple statement, the head of a block, or several of them that share a line."""

    line: int
    last_line: int
    reads: list[Reference]
    writes: list[Reference]
    calls: list[Reference]
    texts: list[str]  # its string literals
    appends_to: Reference | None  # if it is `x.append(...)` and nothing else
    branches: bool
    returns: bool
    body: range  # lines from which Python comes back to it without evaluating it anew


def tree_of(filename: str) -> ast.Module:
    """Parse a file or a notebook's cell. One that cannot be read is empty."""
    linecache.checkcache(filename)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse("".join(linecache.getlines(filename)))
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def statements_of(filename: str) -> dict[int, Statement]:
    """Map each line of a file or a notebook's cell to its statement, if that computes."""
    nodes = [n for n in ast.walk(tree_of(filename)) if isinstance(n, ast.stmt) and _head_of(n)]
    groups: list[list[ast.stmt]] = []
    for node in sorted(nodes, key=lambda node: (node.lineno, node.col_offset)):
        if groups and node.lineno <= _last_line(groups[-1][-1]):
            groups[-1].append(node)
        else:
            groups.append([node])
    statements = map(_statement, groups)
    return {line: each for each in statements for line in range(each.line, each.last_line + 1)}


def _head_of(node: ast.stmt) -> list[ast.AST]:
    """List the expressions of a statement, without the statements inside it."""
    if isinstance(node, (*_DECLARATIONS, ast.Delete)):
        return []
    if isinstance(node, ast.AnnAssign):
        return [node.target, node.value] if node.value else []
    return [n for n in ast.iter_child_nodes(node) if isinstance(n, (ast.expr, ast.withitem))]


def _last_line(node: ast.stmt) -> int:
    if not isinstance(node, (*_BRANCHES, *_REVISITED)):
        return node.end_lineno or node.lineno
    parts = (part for head in _head_of(node) for part in ast.walk(head))
    return max(getattr(part, "end_lineno", None) or node.lineno for part in parts)


def _statement(nodes: Sequence[ast.stmt]) -> Statement:
    first, last_line = nodes[0], _last_line(nodes[-1])
    heads = [head for node in nodes for head in _head_of(node)]
    parts = [part for head in heads for part in ast.walk(head)]
    updated = [node.target for node in nodes if isinstance(node, ast.AugAssign)]
    inner = _inner_names(parts)
    reads, writes, calls = dict[str, Reference](), dict[str, Reference](), dict[str, Reference]()
    called = {part.func for part in parts if isinstance(part, ast.Call)}
    mappers = (p for p in parts if isinstance(p, ast.Call) and getattr(p.func, "id", "") == "map")
    handed = {*(p.value for p in parts if isinstance(p, ast.keyword) and p.arg == "key")}
    handed |= {first for call in mappers for first in call.args[:1]}
    for node in _outermost_references(heads):
        if (reference := reference_of(node, inner)) is None:
            continue
        is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
        if is_stored:
            writes[reference.text] = reference
        if not is_stored or node in updated:
            reads[reference.text] = reference
        if node in called or node in handed:
            calls[reference.text] = reference
    match nodes:
        case [ast.Expr(ast.Call(ast.Attribute(owner, "append"), [_], []))]:
            appends_to = reference_of(owner, inner)
        case _:
            appends_to = None
    return Statement(
        first.lineno,
        last_line,
        list(reads.values()),
        list(writes.values()),
        list(calls.values()),
        [p.value for p in parts if isinstance(p, ast.Constant) and isinstance(p.value, str)],
        appends_to,
        any(isinstance(node, _BRANCHES) for node in nodes),
        any(isinstance(n, (ast.Return, ast.Yield, ast.YieldFrom)) for n in (*nodes, *parts)),
        range(last_line + 1, (first.end_lineno or 0) + 1 if isinstance(first, _REVISITED) else 0),
    )


def _inner_names(parts: list[ast.AST]) -> set[str]:
    """Name the variables of comprehensions and lambdas, which no frame of the statement's holds."""
    loops = (
        loop for part in parts if isinstance(part, _COMPREHENSIONS) for loop in part.generators
    )
    targets = (name for loop in loops for name in ast.walk(loop.target))
    names = {name.id for name in targets if isinstance(name, ast.Name)}
    return names | {part.arg for part in parts if isinstance(part, ast.arg)}


def _outermost_references(nodes: Sequence[ast.AST]) -> Iterator[ast.expr]:
    """Yield `a.b[i]` and `i`, but neither `a.b` nor `a`."""
    pending = list(reversed(nodes))
    while pending:
        node = inner = pending.pop()
        while isinstance(inner, (ast.Attribute, ast.Subscript)):
            pending += [inner.slice] if isinstance(inner, ast.Subscript) else []
            inner = inner.value
        if isinstance(inner, ast.Name) and isinstance(node, ast.expr):
            yield node
        else:
            pending += reversed(list(ast.iter_child_nodes(inner)))
