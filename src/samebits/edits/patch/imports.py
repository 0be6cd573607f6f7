"""Writes a full name as a file's imports allow, and places an import that is missing."""

from __future__ import annotations

import ast
import sys
from itertools import dropwhile

from samebits.edits.change import Change
from samebits.edits.editing import IMPORT, splice
from samebits.edits.syntax.names import bindings, meaning, unused_name
from samebits.edits.syntax.source import Source, first_line, function_of, parent, span

_Import = ast.Import | ast.ImportFrom
_USUAL_ALIASES = {"numpy": "np", "pandas": "pd", "polars": "pl", "tensorflow": "tf"}


def spelling(name: str, source: Source, offset: int) -> tuple[str, str | None]:
    """Return how to write a name at a position, and the import that this needs, if any."""
    spans = (node for node in source.nodes if isinstance(node, ast.stmt))
    around = [node for node in spans if span(node)[0] <= offset <= span(node)[1]]
    if not around:  # a line of its own, which belongs with the statement that follows
        around = [node for node in source.tree.body if span(node)[0] >= offset][:1]
    where = around[-1] if around else source.tree
    if isinstance(where, ast.FunctionDef) and offset > span(where)[0]:
        where = where.body[0]
    aliases = [
        (bound, meaning(node))
        for node in source.nodes
        if isinstance(node, ast.alias)
        and f"{name}.".startswith(f"{meaning(node)}.")
        and _is_in_force(node, bound := node.asname or node.name.partition(".")[0], where, offset)
    ]
    if aliases:
        bound, full = max(aliases, key=lambda alias: len(alias[1]))
        return bound + name.removeprefix(full), None
    package = name.partition(".")[0]
    short = _USUAL_ALIASES.get(package, package)
    if not all(isinstance(b, ast.alias) and meaning(b) == package for b in bindings(short, where)):
        short = unused_name(source, package, f"{package}_module")
    return short + name.removeprefix(package), f"import {package}" + f" as {short}" * (
        short != package
    )


def add_import(statement: str, source: Source, before: int) -> Change:
    """Put an import among its kind at the top of a file, in their order, and before a position."""
    package, header = statement.split()[1], _header_of(source, before)
    is_standard = package in sys.stdlib_module_names
    kin = [each for each in header if (_package_of(each) in sys.stdlib_module_names) == is_standard]
    kin = [each for each in kin if _package_of(each) != "__future__"]
    plain = [each for each in kin if isinstance(each, ast.Import)]
    if later := [each for each in plain if _package_of(each).lower() > package] or kin * (
        not plain
    ):
        start, text = source.starts[later[0].lineno - 1], f"{statement}\n"
    elif plain:
        start, text = source.end_of(plain[-1].end_lineno or 0), f"\n{statement}"
    elif is_standard and (others := [e for e in header if _package_of(e) != "__future__"]):
        start, text = source.starts[others[0].lineno - 1], f"{statement}\n\n"
    elif above := [*source.tree.body[: ast.get_docstring(source.tree) is not None], *header]:
        start, text = source.end_of(above[-1].end_lineno or 0), f"\n\n{statement}"
    else:
        start, text = source.starts[first_line(source.tree.body[0]) - 1], f"{statement}\n\n"
    return splice(source, min(start, before), min(start, before), text, IMPORT)


def _is_in_force(alias: ast.alias, bound: str, where: ast.AST, offset: int) -> bool:
    found, statement = bindings(bound, where), parent(alias)
    if statement is None or alias not in found or not all(isinstance(b, ast.alias) for b in found):
        return False
    if not isinstance(parent(statement), ast.Module | ast.FunctionDef):  # it may not have run
        block = span(parent(statement))
        return span(statement)[1] <= offset <= block[1]
    return span(statement)[1] <= offset or function_of(alias) != function_of(where)


def _header_of(source: Source, before: int) -> list[_Import]:
    """Return the file's first run of imports, as far as it comes before a position."""
    header = []
    for each in dropwhile(lambda each: not isinstance(each, _Import), source.tree.body):
        if not isinstance(each, _Import) or span(each)[1] > before:
            break
        header.append(each)
    return header


def _package_of(statement: _Import) -> str:
    if isinstance(statement, ast.Import):
        return statement.names[0].name.partition(".")[0]
    return "." if statement.level else str(statement.module).partition(".")[0]
