"""The change that gives every processor the same bits."""

from __future__ import annotations

from collections.abc import Iterator

from samebits.causes.hardware.explain import IN_TORCH
from samebits.edits.change import Change, imported
from samebits.edits.faults import Fault
from samebits.edits.start import after_imports
from samebits.edits.syntax.program import Program
from samebits.remedies import ANY_HARDWARE

_NEEDS_US = "the program now needs samebits installed, and its tensors must stay on the CPU"


def changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield the mode's call at the top of each script, where it comes before any draw."""
    statement = imported(ANY_HARDWARE.removesuffix("()")) + "()"
    for script in program.scripts if fault.clues.detail == IN_TORCH else ():
        yield after_imports(script, statement).noting(_NEEDS_US)
