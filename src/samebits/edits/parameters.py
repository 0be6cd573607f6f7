"""Reads and extends the parameters of a function or a lambda."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from samebits.edits.change import Change
from samebits.edits.editing import IMPORT, insert_before, splice
from samebits.edits.syntax.names import last_name
from samebits.edits.syntax.source import Function, parent, source_of, span

Task = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def positional(task: Task) -> list[str]:
    """Name the parameters that a caller can fill by position."""
    names = [each.arg for each in (*task.args.posonlyargs, *task.args.args)]
    is_static = "staticmethod" in map(last_name, getattr(task, "decorator_list", ()))
    return names[isinstance(parent(task), ast.ClassDef) and not is_static :]


def free_name(within: Iterable[ast.AST], *wishes: str) -> str:
    """Return the first of these names that occurs in none of the nodes, or the last with `_`s."""
    nodes = (node for each in within for node in ast.walk(each))
    taken = {getattr(node, "id", None) or getattr(node, "arg", None) for node in nodes}
    longer = (wishes[-1] + "_" * count for count in range(1, len(taken) + 1))
    return next(name for name in (*wishes, *longer) if name not in taken)


def add_parameter(task: Task, name: str, default: str | None = None, kind: str = "") -> Change:
    """Add a parameter after the named ones. It is annotated as `kind` if another is annotated."""
    source, known = source_of(task), task.args
    named = [*known.posonlyargs, *known.args, *filter(None, [known.vararg]), *known.kwonlyargs]
    if kind and any(each.annotation for each in named):
        text = f"{name}: {kind}" + f" | None = {default}" * bool(default)
    else:
        text = name + f"={default}" * bool(default)
    if not named:
        is_lambda, start = isinstance(task, ast.Lambda), span(task)[0]
        end = start + len("lambda") if is_lambda else source.text.index("(", start) + 1
        return splice(source, end, end, " " * is_lambda + text + ", " * bool(known.kwarg))
    parts: list[ast.AST] = [*named, *known.defaults, *filter(None, known.kw_defaults)]
    last, start = max(parts, key=span), span(named[-1])[0]
    before = source.text[source.starts[source.line_at(start) - 1] : start]
    return put_after(last, f", {text}" if before.strip() else f",\n{before}{text}", name)


def put_after(node: ast.AST, text: str, parameter: str) -> Change:
    """Add a parameter or its argument. Several at one place line up by the parameters' names."""
    end = span(node)[1]
    (added,) = splice(source_of(node), end, end, text).splices
    return Change(frozenset([added._replace(order=(added.order[0], 0, parameter))]))


def at_top(function: Function, text: str, is_first: bool = False) -> Change:
    """Put lines before a function's work. `is_first` puts them ahead of other new lines."""
    body = function.body[ast.get_docstring(function) is not None :]
    skipped = ast.Global | ast.Nonlocal | ast.Import | ast.ImportFrom
    work = next((each for each in body if not isinstance(each, skipped)), function.body[-1])
    change = insert_before(work, text)
    earlier = frozenset(each._replace(order=(IMPORT, 0, "")) for each in change.splices)
    return Change(earlier) if is_first else change
