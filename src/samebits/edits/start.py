"""Where a statement goes that has to run before the program's work."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from samebits.edits.change import Change, variables_in
from samebits.edits.editing import insert_after, insert_before
from samebits.edits.faults import Fault
from samebits.edits.seeding import SEEDERS, is_seed_variable, seedings_of
from samebits.edits.syntax.names import last_name, qualified
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import (
    Function,
    Source,
    block_of,
    function_of,
    parent,
    source_of,
    statement_of,
    text_of,
)

Block = list[ast.stmt]
_IMPORT = ast.Import | ast.ImportFrom


def at_start(text: str, fault: Fault, program: Program) -> Iterator[Change]:
    """Yield changes that put a statement beside the seeds, or after a file's imports."""
    for seeding in seedings_of(program)[:1]:
        if neighbours := seeds_around(statement_of(seeding.call), program):
            yield insert_after(neighbours[-1], text)
    sources = [*program.scripts, *map(source_of, program.statements_at(fault.place))]
    yield from (after_imports(source, text) for source in dict.fromkeys(sources))


def after_imports(source: Source, text: str) -> Change:
    """Put statements after a file's first run of imports, with a blank line before them."""
    body = source.tree.body
    first = next((n for n, each in enumerate(body) if isinstance(each, _IMPORT)), None)
    if first is None and ast.get_docstring(source.tree) is None:
        return insert_before(body[0], f"{text}\n")
    end = next(
        (n for n in range((first or 0) + 1, len(body)) if not isinstance(body[n], _IMPORT)), 0
    )
    return insert_after(body[end - 1], f"\n{text}")


def seeds_around(statement: ast.stmt, program: Program) -> Block:
    """Return the run of statements that only set seeds, if this is one of them."""
    block = block_of(statement)
    start = end = block.index(statement)
    if not _sets_seeds(statement, program):
        return []
    while start and _sets_seeds(block[start - 1], program):
        start -= 1
    while end + 1 < len(block) and _sets_seeds(block[end + 1], program):
        end += 1
    return block[start : end + 1]


def entry_blocks(way: Sequence[ast.stmt], program: Program) -> list[Block]:
    """List the blocks that a script goes through as it starts, the innermost first.

    `way` leads to a statement that they must come before. Its own file's top comes last.
    """
    found: list[Block] = []
    for script in program.scripts:
        blocks = [script.tree.body]
        blocks += [
            each.body
            for each in blocks[0]
            if isinstance(each, ast.If) and "__name__" in text_of(each.test)
        ]
        calls = (node for node in ast.walk(blocks[-1][-1]) if isinstance(node, ast.Call))
        mains = [
            f
            for call in calls
            for f in program.definitions_of(call.func)
            if program.runs_once(f.body[0])
        ]
        blocks += [main.body for main in mains[:1] if main.name != "__init__"]
        if way and source_of(way[-1]) is script and not function_of(way[-1]):
            blocks = [block for block in blocks if any(_holds(block, each) for each in way)]
        found += blocks[::-1]
    return found + [source_of(each).tree.body for each in way[:1]]


def put_first(block: Block, text: str, way: Sequence[ast.stmt] = ()) -> Change | None:
    """Put a statement as early in a block as the variables that it reads allow.

    Return None if that is after a statement of `way`.
    """
    words = variables_in(text)
    needed = [n for n, each in enumerate(block) if words & _bound_by(each)]
    if any(_holds(block[: max(needed, default=-1) + 1], each) for each in way):
        return None
    if needed:
        return insert_after(block[max(needed)], text)
    if isinstance(parent(block[0]), ast.Module):
        return after_imports(source_of(block[0]), text)
    has_docstring = isinstance(getattr(block[0], "value", None), ast.Constant)
    return insert_after(block[0], text) if has_docstring else insert_before(block[0], text)


def first_work_in(block: Block, moved: Block) -> ast.stmt | None:
    """Return the first statement that calls anything, and before which these others could run."""
    words = {node.id for each in moved for node in ast.walk(each) if isinstance(node, ast.Name)}
    above = block[: block.index(moved[0])]
    start = max((n + 1 for n, each in enumerate(above) if words & _bound_by(each)), default=0)
    working = (each for each in above[start:] if not isinstance(each, Function | ast.ClassDef))
    return next((e for e in working if any(isinstance(n, ast.Call) for n in ast.walk(e))), None)


def _sets_seeds(statement: ast.stmt, program: Program) -> bool:
    value = getattr(statement, "value", None)
    if isinstance(statement, ast.Assign):
        return isinstance(value, ast.Constant) and is_seed_variable(statement.targets[0])
    if not (isinstance(statement, ast.Expr) and isinstance(value, ast.Call)):
        return False
    return qualified(value) in SEEDERS or bool(
        "seed" in last_name(value).lower() and program.definitions_of(value.func)
    )


def _holds(block: Block, statement: ast.stmt) -> bool:
    """Whether running a block runs a statement that is written inside it."""
    if not block or source_of(statement) is not source_of(block[0]):
        return False
    is_inside = block[0].lineno <= statement.lineno <= (block[-1].end_lineno or 0)
    return is_inside and function_of(statement) is function_of(block[0])


def _bound_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, Function | ast.ClassDef):
        return {statement.name}
    nodes = list(ast.walk(statement))
    targets = [n for n in nodes if isinstance(getattr(n, "ctx", None), ast.Store)]
    names = {n.id for target in targets for n in ast.walk(target) if isinstance(n, ast.Name)}
    return names | {n.asname or n.name.partition(".")[0] for n in nodes if isinstance(n, ast.alias)}
