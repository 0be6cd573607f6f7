"""Takes out the imports that a patch leaves without a use."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise

from samebits.edits.change import Change, Splice, together
from samebits.edits.editing import splice
from samebits.edits.syntax.source import Source, source_of, span


def without_unused(
    source: Source, patched: ast.AST, splices: list[Splice], others: Iterable[Source]
) -> list[Splice]:
    """Add to the splices what removes each import whose last use they take away."""
    gone = _names_in(source.tree) - _names_in(patched)
    module = os.path.basename(source.path).removesuffix(".py")
    takers = (node for other in others for node in other.nodes if isinstance(node, ast.ImportFrom))
    taken = {a.name for each in takers if (each.module or "").endswith(module) for a in each.names}
    if "*" in taken or module == "__init__" or not source.path.endswith(".py"):
        return splices  # other files, or a notebook's magics, may use any of them
    for statement in (
        each for each in source.tree.body if isinstance(each, ast.Import | ast.ImportFrom)
    ):
        unused = [each for each in statement.names if (each.asname or each.name) in gone - taken]
        ways = (
            sorted([*splices, *way.splices]) for way in _ways_to_drop(unused, statement, splices)
        )
        splices = next((way for way in ways if not overlap(way)), splices) if unused else splices
    return splices


def overlap(splices: list[Splice]) -> bool:
    """Tell whether any two of these sorted splices touch the same text."""
    return any(one.end > other.start for one, other in pairwise(splices))


def _names_in(tree: ast.AST) -> set[str]:
    """Return the names that are read, also in quoted annotations and in `__all__`."""
    nodes = list(ast.walk(tree))
    quoted = (n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str))
    return {n.id for n in nodes if isinstance(n, ast.Name)} | {
        text.partition(".")[0] for text in quoted
    }


def _ways_to_drop(
    unused: list[ast.alias], statement: ast.Import | ast.ImportFrom, splices: list[Splice]
) -> Iterator[Change]:
    source, names = source_of(statement), statement.names
    if unused != names:
        runs = (list(run) for is_unused, run in groupby(names, unused.__contains__) if is_unused)
        yield together(_without(run, names) for run in runs)
        return
    first, last = statement.lineno, statement.end_lineno or 0
    if statement.col_offset or source.text[span(statement)[1] : source.end_of(last)].strip():
        return  # it shares its line, or has a comment that may give another reason for it
    start, end = source.starts[first - 1], source.end_of(last)
    added = [each for each in splices if start <= each.start <= end]
    around = [*source.lines[: first - 1][-1:], *source.lines[last : last + 1]]
    is_a_group = not (added or "".join(around).strip())
    yield splice(source, start, source.starts[min(last + is_a_group, len(source.lines))], "")
    if first > 1:  # a new line after it needs the line end before it
        yield splice(source, source.end_of(first - 1), end, "")


def _without(run: list[ast.alias], names: list[ast.alias]) -> Change:
    first, last, source = names.index(run[0]), names.index(run[-1]), source_of(run[0])
    if last + 1 < len(names):
        return splice(source, span(run[0])[0], span(names[last + 1])[0], "")
    return splice(source, span(names[first - 1])[1], span(run[-1])[1], "")
