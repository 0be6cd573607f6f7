"""Rewrites code so that its sets and `hash()` calls can be steered. Only diagnosis runs do this."""

from __future__ import annotations

import ast
from typing import Any

from samebits.probe.rewriting import through

MADE, ITERATED, HASH = "__samebits_made__", "__samebits_iterated__", "__samebits_hash__"

# Calls that only iterate over a set that they are given, so a copy does as well.
_CONSUMERS = {
    "array",
    "chain",
    "deque",
    "dict",
    "enumerate",
    "extend",
    "filter",
    "fromkeys",
    "iter",
    "join",
    "list",
    "map",
    "max",
    "min",
    "sum",
    "tuple",
    "zip",
}
_SET_OPERATORS = (ast.Sub, ast.BitOr, ast.BitAnd, ast.BitXor)
_MAKERS = {ast.Call, ast.Set, ast.SetComp}
# Annotations may be kept as text, and patterns are not expressions.
_LEFT_ALONE = {"annotation", "returns", "pattern", "ctx"}


def rewritten(tree: ast.Module) -> ast.Module:
    """Pass each set that is made or iterated over, and each `hash`, through a helper."""
    _rewrite(tree)
    return tree


def _rewrite(node: Any) -> Any:
    """Change a node in place, and return it or the call that takes its place."""
    # Libraries have millions of nodes, and `ast.NodeTransformer` takes twice as long.
    kind = type(node)
    if kind is ast.Name:
        return through(HASH, node) if node.id == "hash" and type(node.ctx) is ast.Load else node
    if kind is ast.Constant or not isinstance(node, ast.AST):
        return node
    for name in node._fields:
        if name not in _LEFT_ALONE and (value := getattr(node, name, None)):
            setattr(node, name, [*map(_rewrite, value)] if type(value) is list else _rewrite(value))
    if isinstance(node, ast.Call):
        if getattr(node.func, "id", getattr(node.func, "attr", None)) in _CONSUMERS:
            node.args = [a if type(a) is ast.Starred else through(ITERATED, a) for a in node.args]
    elif isinstance(node, (ast.For, ast.comprehension)):
        node.iter = through(ITERATED, node.iter)
    elif isinstance(node, ast.Starred) and type(node.ctx) is ast.Load:
        node.value = through(ITERATED, node.value)
    is_set_operation = isinstance(node, ast.BinOp) and isinstance(node.op, _SET_OPERATORS)
    return through(MADE, node) if kind in _MAKERS or is_set_operation else node
