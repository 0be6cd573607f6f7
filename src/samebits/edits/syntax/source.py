"""One file of the user's as a syntax tree, whose nodes know their parents and their text."""

from __future__ import annotations

import ast
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, TypeVar

from samebits.edits.syntax.formats import decode, lines_of

N = TypeVar("N", bound=ast.AST)
Function = ast.FunctionDef | ast.AsyncFunctionDef


class Source:
    """A parsed script or notebook. Raises SyntaxError or ValueError if it is neither."""

    def __init__(self, path: str, data: bytes) -> None:
        self.path, self.data, self.format = path, data, decode(path, data)
        self.text = self.format.text
        self.lines = lines_of(self.text)
        self.starts = list(accumulate(map(len, self.lines), initial=0))  # of each line
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.tree = ast.parse(self.format.as_python(), path)
        self.nodes = list(_linked(self.tree, self))  # each before what is inside it

    def offset(self, line: int, column: int) -> int:
        """Return the position in the text for one of `ast`'s, whose columns count bytes."""
        return self.starts[line - 1] + len(self.lines[line - 1].encode()[:column].decode())

    def line_at(self, offset: int) -> int:
        """Return the number of the line that has this position."""
        return min(bisect_right(self.starts, offset), len(self.lines))

    def end_of(self, line: int) -> int:
        """Return the position just before a line's line end."""
        return self.starts[line - 1] + len(self.lines[line - 1].rstrip("\r\n"))

    def newline_at(self, offset: int) -> str:
        """Return the line end that the file uses there."""
        above = reversed(self.lines[: self.line_at(offset)])
        return next(filter(None, (line[len(line.rstrip("\r\n")) :] for line in above)), "\n")

    def statements_on(self, line: int) -> list[ast.stmt]:
        """List the statements whose own text, without any body, takes in this line."""
        return [
            node
            for node in self.nodes
            if isinstance(node, ast.stmt)
            and first_line(node) <= line
            and line <= max(getattr(part, "end_lineno", 0) for part in _own_parts(node))
        ]


def source_of(node: ast.AST) -> Source:
    """Return the file that a node is in."""
    source: Source = vars(node)["source"]
    return source


def parent(node: ast.AST) -> ast.AST | None:
    """Return the node that holds this one, or None for a module."""
    return vars(node).get("parent")


def ancestors(node: ast.AST) -> Iterator[ast.AST]:
    """Yield all that holds a node, the innermost first."""
    while above := parent(node):
        yield (node := above)


def enclosing(node: ast.AST, kind: type[N]) -> N | None:
    """Return the innermost node of this kind around another."""
    return next((above for above in ancestors(node) if isinstance(above, kind)), None)


def function_of(node: ast.AST) -> Function | None:
    """Return the innermost `def` in whose body a node lies."""
    for inner, above in zip([node, *ancestors(node)], ancestors(node), strict=False):
        if isinstance(above, Function) and isinstance(inner, ast.stmt):
            return above
    return None


def statement_of(node: ast.AST) -> ast.stmt:
    """Return the statement that a node is, or is part of."""
    return next(each for each in (node, *ancestors(node)) if isinstance(each, ast.stmt))


def block_of(statement: ast.stmt) -> list[ast.stmt]:
    """Return the list of statements in which this one stands."""
    blocks = (value for _, value in ast.iter_fields(next(ancestors(statement))))
    return next(block for block in blocks if isinstance(block, list) and statement in block)


def inside(statement: ast.AST) -> Iterator[ast.AST]:
    """Yield a statement's parts without those of its body, each before what is inside it."""
    for child in ast.iter_child_nodes(statement):
        if not isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
            yield child
            yield from inside(child)


def span(node: Any) -> tuple[int, int]:
    """Return where a node begins and ends in its file's text, without brackets around it."""
    offset = source_of(node).offset
    return offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)


def text_of(node: ast.AST) -> str:
    """Return a node as its author wrote it."""
    return source_of(node).text[slice(*span(node))]


def first_line(statement: ast.stmt) -> int:
    """Return the line on which a statement begins, with its decorators."""
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


def _own_parts(statement: ast.stmt) -> list[Any]:
    if hasattr(statement, "body") or isinstance(statement, ast.Match):
        return [ast.Pass(end_lineno=statement.lineno), *inside(statement)]
    return [statement]


def _linked(tree: ast.AST, source: Source) -> Iterator[ast.AST]:
    waiting = [tree]
    while waiting:
        vars(node := waiting.pop())["source"] = source
        yield node
        for child in reversed(list(ast.iter_child_nodes(node))):
            if child._fields or child._attributes:  # `Load` and `Add` are shared by all trees
                vars(child)["parent"] = node
                waiting.append(child)
