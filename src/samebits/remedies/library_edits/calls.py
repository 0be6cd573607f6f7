"""Finds the calls that a fault's line depends on, and gives them options."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator, Sequence

from samebits.edits.change import Change, together
from samebits.edits.editing import argument, put_under, replace, set_keywords, splice, wrap
from samebits.edits.faults import Fault
from samebits.edits.seeding import GENERATORS
from samebits.edits.syntax.names import last_name, qualified
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import source_of, span

_MOST_ALONE = 3
# Their functions have the names of tables' methods: `unique`, `join`, `sample`, `shuffle`.
_NO_TABLES = frozenset([*sys.stdlib_module_names, "numpy", "torch", "tensorflow", "jax"])


def behind(fault: Fault, program: Program) -> list[ast.expr]:
    """List the expressions at a fault's lines and all that they are made of, the nearest first."""
    places = fault.place, *fault.clues.also
    return program.behind(node for place in places for node in program.expressions_at(place))


def calls_behind(fault: Fault, program: Program) -> list[ast.Call]:
    """List the calls among them."""
    return [node for node in behind(fault, program) if isinstance(node, ast.Call)]


def package_of(node: ast.AST) -> str:
    """Return the package of what an expression names or calls, or "" for a variable's method."""
    return qualified(node).partition(".")[0]


def name_of(call: ast.Call) -> str:
    """Return the name that a call's function has in its library, whatever it was imported as."""
    return qualified(call).rpartition(".")[2] or last_name(call)


def receiver_of(call: ast.Call, program: Program) -> ast.expr | None:
    """Return whose method is called, if that may be a table or another object of a library."""
    if not isinstance(call.func, ast.Attribute) or package_of(call) in _NO_TABLES:
        return None
    origins = program.origins_of(call.func.value)
    is_other = any(isinstance(o, ast.Constant) and o.value is not None for o in origins[:2]) or any(
        qualified(origin) in GENERATORS for origin in origins
    )
    return None if is_other else call.func.value


def lacks(call: ast.Call, *keywords: str) -> bool:
    """Tell whether a call passes none of these keywords, other than as None."""
    given = filter(None, (argument(call, keyword) for keyword in keywords))
    return all(isinstance(each, ast.Constant) and each.value is None for each in given)


def set_options(node: ast.expr, **values: str) -> Change:
    """Set options that are a call's keywords or a dict's items."""
    if isinstance(node, ast.Call):
        return set_keywords(node, **values)
    there = options_of(node)
    change = together(replace(there[k], v) for k, v in values.items() if k in there)
    new = [f'"{name}": {value}' for name, value in values.items() if name not in there]
    return change + _add_items(node, new) if new else change


def options_of(node: ast.expr) -> dict[object, ast.expr]:
    """Return a call's keywords or a dict's items."""
    if isinstance(node, ast.Dict):
        return {getattr(k, "value", k): v for k, v in zip(node.keys, node.values, strict=True)}
    return {keyword.arg: keyword.value for keyword in getattr(node, "keywords", ())}


def under(header: str, fault: Fault, program: Program) -> Iterator[Change]:
    """Yield the change that puts a fault's statement in a `with` block, unless it has a body."""
    for statement in program.statements_at(fault.place)[:1]:
        if not hasattr(statement, "body"):
            yield put_under([statement], f"with {header}:")


def alone_then_together(changes: Sequence[Change]) -> Iterator[Change]:
    """Yield the first few changes one by one, since one is usually enough, and then all as one."""
    yield from changes[:_MOST_ALONE]
    yield together(changes)


def _add_items(node: ast.expr, items: list[str]) -> Change:
    source, inline = source_of(node), "".join(f", {item}" for item in items)
    if isinstance(node, ast.Dict) and node.keys and (key := node.keys[-1]):
        end, closing = span(node.values[-1])[1], span(node)[1] - 1
        rest = re.sub(r"#.*|\s", "", source.text[end:closing])
        indent = source.text[source.starts[key.lineno - 1] : span(key)[0]]
        line = source.line_at(end)
        if rest == "," and indent.isspace() and line < source.line_at(closing):
            end = source.end_of(line)
            return splice(source, end, end, "".join(f"\n{indent}{item}," for item in items))
        if rest in ("", ","):
            return splice(source, end, end, inline)
    return wrap(node, "{**", inline + "}")
