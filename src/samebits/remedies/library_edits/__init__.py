"""The rows of the table in `libraries` as changes to the source."""

from __future__ import annotations

from collections.abc import Iterator

from samebits.edits.change import Change
from samebits.edits.faults import Fault
from samebits.edits.program import Program


def library_changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield the changes of the row that fits a fault."""
    yield from ()
