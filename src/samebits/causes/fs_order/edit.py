"""Changes to the source that may remove this cause."""

from __future__ import annotations

from collections.abc import Iterator

from samebits.edits.change import Change
from samebits.edits.faults import Fault
from samebits.edits.program import Program


def changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield candidates, the best first."""
    yield from ()
