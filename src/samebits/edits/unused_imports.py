"""Takes out the imports that a change leaves without a use."""

from __future__ import annotations

import ast
from itertools import groupby

from samebits.edits.change import Change
from samebits.edits.editing import remove, splice
from samebits.edits.names import bindings, uses_of
from samebits.edits.source import parent, source_of, span


def drop_imports(*gone: ast.expr) -> Change:
    """Remove each name of a `from` import that only these nodes read."""
    unused = [
        alias
        for node in gone
        if isinstance(node, ast.Name)
        for alias in bindings(node.id, node)
        if isinstance(alias, ast.alias) and set(uses_of(alias, node.id)) <= set(gone)
    ]
    statements = (each for each in map(parent, unused) if isinstance(each, ast.ImportFrom))
    return sum((_without(statement, unused) for statement in statements), Change())


def _without(statement: ast.ImportFrom, unused: list[ast.alias]) -> Change:
    names, change = statement.names, Change()
    if set(names) <= set(unused):
        return remove(statement)
    for is_unused, group in groupby(range(len(names)), lambda index: names[index] in unused):
        if is_unused:
            run = list(group)
            if run[-1] + 1 < len(names):
                start, end = span(names[run[0]])[0], span(names[run[-1] + 1])[0]
            else:
                start, end = span(names[run[0] - 1])[1], span(names[-1])[1]
            change += splice(source_of(statement), start, end, "")
    return change
