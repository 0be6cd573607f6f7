"""The forms of text that the user's source builds, and which part of a line each value became."""

from __future__ import annotations

import ast
import re
import string
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from samebits.outputs.definitions import name_of, text_of
from samebits.outputs.origins import Origin, Origins
from samebits.outputs.patterns import Span

Part = str | Origin  # literal text, or a value's place

LOGGING = {"debug", "info", "warning", "warn", "error", "critical", "success", "log"}
ROWS = {"writerow", "writerows"}

_PERCENT = re.compile(r"%(?:\((\w+)\))?[-+ #0]*\d*(?:\.\d+)?([a-zA-Z%])")
_ONE_WORD = re.compile(r"\s*[^\s,]*\d[^\s,]*\s*")
_LONGEST_LINE = 2000
_MOST_TRIES = 5000
_DISTINCTIVE = 3  # letters, with which a template is recognised in any line


class Template(NamedTuple):
    """One line of text with places for values."""

    parts: tuple[Part, ...]

    @property
    def is_distinctive(self) -> bool:
        """Whether its literal text is enough to recognise it."""
        literals = "".join(part for part in self.parts if isinstance(part, str))
        return sum(map(str.isalpha, literals)) >= _DISTINCTIVE

    def match(self, line: str) -> list[tuple[Origin, Span]] | None:
        """Return the span of each value in a line, or None if the line has not this form.

        A distinctive template may be a part of the line.
        """
        if len(line) > _LONGEST_LINE or any(p not in line for p in self.parts if type(p) is str):
            return None
        parts, around = list(self.parts), [Origin.MIXED] * self.is_distinctive
        for is_one_word in _ONE_WORD.fullmatch, bool:
            for attempt in parts, around + parts, parts + around, around + parts + around:
                if (spans := _match(attempt, line, is_one_word)) is not None:
                    return spans
        return None


def templates_of(node: ast.AST, origins: Origins) -> Iterator[Template]:
    """Yield a template for each line of the text that this very node builds, if it builds any."""
    parts = _parts_of_call(node, origins) if isinstance(node, ast.Call) else None
    if parts is None and isinstance(node, (ast.List, ast.Tuple)) and len(node.elts) > 1:
        parts = _joined(node.elts, ",", origins)  # as a table's row
    if parts is None and isinstance(node, ast.expr):
        parts = _parts(node, origins)
    if isinstance(node, ast.Dict) and all(map(text_of, node.keys)):
        parts = [*_items(node, "'", origins), "\n", *_items(node, '"', origins)]  # and as JSON
    line: list[Part] = []
    for part in [*(parts or ()), "\n"]:
        first, *others = part.split("\n") if isinstance(part, str) else [part]
        line.append(first)
        for other in others:
            if len(merged := _merged(line)) > 1:
                yield Template(merged)
            line = [other]


def _parts_of_call(call: ast.Call, origins: Origins) -> list[Part] | None:
    name, form = name_of(call.func), text_of(call.args[0]) if call.args else None
    if name in LOGGING and form and call.args[1:]:
        if "%" in form:
            return _with_percent(form, call.args[1:], origins)
        return _with_braces(form, call.args[1:], call.keywords, origins)
    if name.endswith("print"):
        separator = next((text_of(k.value) for k in call.keywords if k.arg == "sep"), " ")
        return _joined(call.args, separator or "", origins)
    return None


def _parts(node: ast.expr, origins: Origins) -> list[Part]:
    match node:
        case ast.Constant(value=str() as text):
            return [text]
        case ast.JoinedStr(values=values):
            return _joined(values, "", origins)
        case ast.BinOp(left=left, op=ast.Mod(), right=right) if form := text_of(left):
            return _with_percent(form, getattr(right, "elts", [right]), origins)
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            parts = _joined([left, right], "", origins)
            if str in map(type, parts):
                return parts
        case ast.Call(func=ast.Attribute(value=owner, attr="format")) if form := text_of(owner):
            return _with_braces(form, node.args, node.keywords, origins)
        case ast.Call(func=ast.Attribute(value=owner, attr="join"), args=[ast.List() as items]):
            if (separator := text_of(owner)) is not None:
                return _joined(items.elts, separator, origins)
    return [origins.of(node)]


def _items(node: ast.Dict, quote: str, origins: Origins) -> Iterator[Part]:
    for n, (key, value) in enumerate(zip(node.keys, node.values, strict=True)):
        name = text_of(key) or ""
        yield f"{', ' if n else '{'}{quote}{name}{quote}: "
        yield origins.of(value) or origins.of_field(name) or Origin.NONE  # it is filled later
    yield "}"


def _joined(nodes: Sequence[ast.expr], separator: str, origins: Origins) -> list[Part]:
    return [part for node in nodes for part in (separator, *_parts(node, origins))][1:]


def _with_percent(form: str, values: Sequence[ast.expr], origins: Origins) -> list[Part]:
    first, *rest = _PERCENT.split(form)
    parts: list[Part] = [first]
    given = (origins.of(value) for value in values)
    for key, kind, literal in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        if kind == "%":
            parts.append("%")
        else:
            parts.append(
                origins.of_field(key) or Origin.MIXED if key else next(given, Origin.MIXED)
            )
        parts.append(literal)
    return parts


def _with_braces(
    form: str, values: Sequence[ast.expr], keywords: Sequence[ast.keyword], origins: Origins
) -> list[Part]:
    given = {str(n): value for n, value in enumerate(values)} | {k.arg: k.value for k in keywords}
    parts: list[Part] = []
    try:
        fields = list(string.Formatter().parse(form))
    except ValueError:
        return []
    numbers = map(str, range(len(fields)))
    for literal, field, _, _ in fields:
        parts.append(literal)
        if field is not None:
            value = given.get(re.split(r"[.\[]", field)[0] or next(numbers))
            parts.append(origins.of(value) if value else Origin.MIXED)
    return parts


def _merged(parts: list[Part]) -> tuple[Part, ...]:
    """Join neighbouring literals, and neighbouring values, between which no border shows."""
    merged: list[Part] = []
    for is_text, group in groupby((p for p in parts if p != ""), lambda p: isinstance(p, str)):
        run = list(group)
        if is_text:
            merged.append("".join(map(str, run)).replace("\r", ""))
        else:
            merged.append(run[0] if len(set(run)) == 1 else Origin.MIXED)
    if merged and isinstance(merged[0], str):
        merged[0] = merged[0].lstrip()
    if merged and isinstance(merged[-1], str):
        merged[-1] = merged[-1].rstrip()
    return tuple(part for part in merged if part != "")


def _match(
    parts: list[Part], line: str, is_measurement: Callable[[str], object]
) -> list[tuple[Origin, Span]] | None:
    """Give each value as little of the line as lets the rest fit, from the left."""
    failed: set[tuple[int, int]] = set()

    def match_from(index: int, start: int) -> list[tuple[Origin, Span]] | None:
        if index == len(parts):
            return [] if start == len(line) else None
        if (index, start) in failed or len(failed) > _MOST_TRIES:
            return None
        failed.add((index, start))
        if isinstance(part := parts[index], str):
            return (
                match_from(index + 1, start + len(part)) if line.startswith(part, start) else None
            )
        for end in _ends(parts[index + 1 :], line, start):
            fits = not part.is_bookkeeping or is_measurement(line[start:end])
            if fits and (rest := match_from(index + 1, end)) is not None:
                return [(part, (start, end)), *rest]
        return None

    return match_from(0, 0)


def _ends(rest: list[Part], line: str, start: int) -> Iterator[int]:
    """Yield where a value may end. It is never empty or blank, and never ends inside a word."""
    if not rest:
        yield len(line)
        return
    following = rest[0] if isinstance(rest[0], str) else " "
    end = len(line) - len(line[start:].lstrip())
    while (end := line.find(following, end + 1)) >= 0:
        yield end
