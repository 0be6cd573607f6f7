"""Hands each task of a pool a seed of its own, from where the tasks are submitted."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from samebits.edits.change import Change
from samebits.edits.program import Program


def task_seeds(
    node: ast.AST, program: Program, base: Callable[[ast.AST], str]
) -> Iterator[tuple[str, Change]]:
    """Yield integer expressions for a node that differ by task, each with the change that it needs.

    `base` gives the program's seed as it can be written at a node.
    """
    yield from ()
