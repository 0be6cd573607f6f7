"""Asks a fault's cause for the changes that may mend it."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module

from samebits.edits.change import Change
from samebits.edits.faults import Fault
from samebits.edits.syntax.program import Program
from samebits.registry import FRAMEWORKS, can_be_patched, cause_module
from samebits.remedies.library_edits import library_changes


def changes_for(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield candidates, the best first: the library's own way, the framework's, and the cause's."""
    yield from library_changes(fault, program)
    for name in (name for name, framework in FRAMEWORKS.items() if framework.namespace):
        if editor := import_module(f"samebits.frameworks.{name}.edits").EDITORS.get(
            fault.clues.source
        ):
            yield from editor(fault, program)
    if can_be_patched(fault.cause):
        yield from cause_module(fault.cause, "edit").changes(fault, program)
