"""Sets environment variables that libraries read as they load."""

from __future__ import annotations

import ast
import sys

from samebits.edits.change import Change, imported, together
from samebits.edits.editing import insert_before, replace
from samebits.edits.start import after_imports
from samebits.edits.syntax.names import qualified
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import Source, parent

ENVIRON = imported("os.environ")


def set_variables(program: Program, **values: str) -> Change:
    """Give variables these values in each script, or where the program sets them already."""
    there = {name: old for name in values if (old := assigned_to(name, program))}
    changes = [replace(old, f'"{values[name]}"') for name, old in there.items()]
    lines = [f'{ENVIRON}["{name}"] = "{v}"' for name, v in values.items() if name not in there]
    changes += [before_libraries(script, "\n".join(lines)) for script in program.scripts if lines]
    return together(changes)


def assigned_to(name: str, program: Program) -> ast.expr | None:
    """Return what the program assigns to a variable, if it does."""
    for node in (node for source in program.sources.values() for node in source.nodes):
        if (
            isinstance(node, ast.Subscript)
            and getattr(node.slice, "value", None) == name
            and qualified(node.value) == "os.environ"
            and isinstance(statement := parent(node), ast.Assign)
            and node in statement.targets
        ):
            return statement.value
    return None


def before_libraries(source: Source, text: str) -> Change:
    """Put statements before a file's first import from outside the standard library."""
    for statement in source.tree.body:
        if not packages_imported_by(statement) <= sys.stdlib_module_names:
            return insert_before(statement, f"{text}\n")
    return after_imports(source, text)


def packages_imported_by(node: ast.AST) -> set[str]:
    """Return the packages that are imported anywhere inside a node."""
    names = [a.name for n in ast.walk(node) if isinstance(n, ast.Import) for a in n.names]
    names += [n.module or "" for n in ast.walk(node) if isinstance(n, ast.ImportFrom)]
    return {name.partition(".")[0] for name in names}
