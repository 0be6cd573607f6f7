"""The edits that changes are made of. Each touches only the text that it must."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Sequence

from samebits.edits.change import END, MARK, Change, Splice, as_seed, together
from samebits.edits.syntax.source import (
    Source,
    block_of,
    first_line,
    parent,
    source_of,
    span,
    text_of,
)

# At one position, what ends there comes before what begins there.
_CLOSING, _ARGUMENT, IMPORT, _LINE_AFTER, DEFINITION, _LINE_BEFORE, _OPENING, _REPLACING = range(8)
_COMMENT = re.compile(r"#[^\r\n]*")
_HEADER_COMMENT = re.compile(r"#!|#.*coding[:=]|# ?%%")


def replace(node: ast.AST, text: str) -> Change:
    """Put other text in a node's place."""
    return splice(source_of(node), *span(node), text)


def splice(source: Source, start: int, end: int, text: str, rank: int = _REPLACING) -> Change:
    """Put text in the place of any part of a file."""
    return Change(frozenset([Splice(source.path, start, end, (rank, 0, ""), text)]))


def wrap(node: ast.AST, before: str, after: str) -> Change:
    """Put text on both sides of a node."""
    path, (start, end) = source_of(node).path, _inner_span(node)
    opening = Splice(path, start, start, (_OPENING, -end, before), before)
    return Change(frozenset([opening, Splice(path, end, end, (_CLOSING, -start, before), after)]))


def mark_as_seed(node: ast.AST, stream: str) -> Change:
    """Have an expression that is there already watched like a new seed. The patch shows nothing."""
    closing = f"{MARK}{END}{MARK}"
    return wrap(node, as_seed("", stream).removesuffix(closing), closing)


def argument(call: ast.Call, name: str, position: int | None = None) -> ast.expr | None:
    """Return what a call passes under this keyword, or at this position."""
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def set_keywords(call: ast.Call, **values: str) -> Change:
    """Give keyword arguments these values, and add those that the call lacks."""
    there = {name: old for name in values if (old := argument(call, name))}
    change = together(replace(old, values[name]) for name, old in there.items())
    new = [f"{name}={value}" for name, value in values.items() if name not in there]
    return change + add_arguments(call, *new) if new else change


def add_arguments(call: ast.Call, *texts: str) -> Change:
    """Add arguments after all the others, on lines of their own if the last has one."""
    source, closing = source_of(call), span(call)[1] - 1
    if not (arguments := _arguments_of(call)):
        return splice(source, closing, closing, ", ".join(texts), _ARGUMENT)
    last, inline = arguments[-1], "".join(f", {text}" for text in texts)
    if _inner_span(last) != span(last):
        return wrap(last, "(", ")" + inline)
    start, end = span(last)
    rest = _COMMENT.sub(lambda found: " " * len(found[0]), source.text[end:closing]).rstrip()
    end += len(rest)
    if not rest.endswith(","):
        return splice(source, end, end, inline, _ARGUMENT)
    indent, line = _before(source, start), source.line_at(end)
    if indent.strip() or line == source.line_at(closing):
        return splice(source, end - 1, end - 1, inline, _ARGUMENT)
    lines = "".join(f"\n{indent}{text}," for text in texts)
    return splice(source, source.end_of(line), source.end_of(line), lines, _ARGUMENT)


def remove_argument(call: ast.Call, value: ast.expr) -> Change:
    """Take an argument out of a call, with its keyword and its comma."""
    source, arguments = source_of(call), _arguments_of(call)
    index = next(
        n for n, each in enumerate(arguments) if value in (each, getattr(each, "value", 0))
    )
    start, end = span(arguments[index])
    line = source.line_at(end)
    if not _before(source, start).strip() and source.text[end : source.end_of(line)].strip() == ",":
        return splice(source, source.starts[source.line_at(start) - 1], source.starts[line], "")
    if index and (found := re.search(r",[ \t]*\Z", _before(source, start))):
        return splice(source, start - len(found[0]), end, "")
    following = re.compile(r"(\s*,[ \t]*)?").match(source.text, end)
    return splice(source, start, following.end() if following else end, "")


def insert_before(statement: ast.stmt, text: str, rank: int = _LINE_BEFORE) -> Change:
    """Add lines before a statement and the comments above it, at its indentation.

    A `DEFINITION` comes before other new lines there, which may read it.
    """
    source, start = source_of(statement), span(statement)[0]
    if (indent := _before(source, start)).strip():  # after a colon or a semicolon
        return splice(source, start, start, f"{text}; ", rank)
    start = _top_of(statement)
    return splice(source, start, start, textwrap.indent(text, indent) + "\n", rank)


def insert_after(statement: ast.stmt, text: str) -> Change:
    """Add lines after a statement, at its indentation."""
    source, (start, end) = source_of(statement), span(statement)
    if not _has_own_lines(statement):
        return splice(source, end, end, f"; {text}", _LINE_AFTER)
    end, lines = source.end_of(source.line_at(end)), textwrap.indent(text, _before(source, start))
    order = _LINE_AFTER, -start, ""  # a block and its last statement end together
    return Change(frozenset([Splice(source.path, end, end, order, f"\n{lines}")]))


def remove(statement: ast.stmt) -> Change:
    """Take a statement out, with the comment at its end."""
    source = source_of(statement)
    if len(block_of(statement)) == 1 or not _has_own_lines(statement):
        return replace(statement, "pass")
    start, line = source.starts[first_line(statement) - 1], statement.end_lineno or 0
    # The last line of a file or a cell has no line end of its own.
    if source.lines[line : line + 1] == ["\f\n"] or source.end_of(line) == len(source.text):
        return splice(source, source.end_of(first_line(statement) - 1), source.end_of(line), "")
    return splice(source, start, source.starts[line], "")


def move_before(statements: Sequence[ast.stmt], target: ast.stmt) -> Change:
    """Move neighbouring statements, with their comments, up to an earlier one of their block."""
    source, line = source_of(target), statements[-1].end_lineno or 0
    start, end = _top_of(statements[0]), source.end_of(line)
    text, above = source.text[start:end], source.line_at(start) - 1
    is_apart = (
        not source.lines[above - 1].strip("\r\n")
        and not "".join(source.lines[line : line + 1]).strip()
    )
    taken = splice(source, source.end_of(above - is_apart), end, "")
    return taken + splice(
        source, _top_of(target), _top_of(target), text + "\n" * (1 + is_apart), _LINE_BEFORE
    )


def put_under(statements: Sequence[ast.stmt], header: str) -> Change:
    """Indent neighbouring statements under a new line such as `with lock:`."""
    first, source = statements[0], source_of(statements[0])
    in_strings = {
        line
        for statement in statements
        for node in ast.walk(statement)
        if isinstance(node, ast.Constant | ast.JoinedStr)
        for line in range(node.lineno + 1, (node.end_lineno or 0) + 1)
    }
    start = source.starts[first_line(first) - 1]
    change = splice(source, start, start, f"{_before(source, span(first)[0])}{header}\n", _OPENING)
    for line in range(first_line(first), (statements[-1].end_lineno or 0) + 1):
        if source.lines[line - 1].strip() and line not in in_strings:
            start = source.starts[line - 1]
            order = _OPENING, 0, "indent"
            change += Change(frozenset([Splice(source.path, start, start, order, indent(source))]))
    return change


def indent(source: Source) -> str:
    """Return one level of a file's indentation."""
    bodies = (getattr(statement, "body", None) for statement in source.tree.body)
    found = (_before(source, span(body[0])[0]) for body in bodies if body)
    return next((each for each in found if each.isspace()), "    ")


def operand(node: ast.expr) -> str:
    """Return an expression's text, in brackets if an operator or a dot after it needs them."""
    is_whole = isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.Constant)
    return text_of(node) if is_whole else f"({text_of(node)})"


def _arguments_of(call: ast.Call) -> list[ast.expr | ast.keyword]:
    arguments: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    return sorted(arguments, key=span)


def _inner_span(node: ast.AST) -> tuple[int, int]:
    """A generator that is a call's only argument shares its brackets with the call."""
    (start, end), above = span(node), parent(node)
    shares = isinstance(node, ast.GeneratorExp) and isinstance(above, ast.Call)
    return (start + 1, end - 1) if shares and span(above)[1] == end else (start, end)


def _before(source: Source, offset: int) -> str:
    return source.text[source.starts[source.line_at(offset) - 1] : offset]


def _top_of(statement: ast.stmt) -> int:
    """Return where a statement begins, with the comments right above it."""
    source, line, block = source_of(statement), first_line(statement), block_of(statement)
    top = (block[block.index(statement) - 1].end_lineno or 0) if statement is not block[0] else 0
    while line - 1 > top and _is_comment(source.lines[line - 2]):
        line -= 1
    return source.starts[line - 1]


def _has_own_lines(statement: ast.stmt) -> bool:
    source, (start, end) = source_of(statement), span(statement)
    after = source.text[end : source.end_of(source.line_at(end))]
    return not _before(source, start).strip() and not _COMMENT.sub("", after).strip("; \t")


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#") and not _HEADER_COMMENT.match(line)
