"""Recognises an out-of-memory error that only one run met."""

from __future__ import annotations

from samebits.causes.findings import finding_at
from samebits.causes.interfaces import Evident
from samebits.causes.memory_pressure import OUT_OF_MEMORY
from samebits.compare import Comparison
from samebits.remedies import Edit
from samebits.report.fields import Finding


class MemoryPressure(Evident):
    """Reads the cause off the error, since free memory cannot be held still."""

    def evident(self, comparison: Comparison) -> Finding | None:
        """Report runs that part where one of them ran out of memory."""
        raised = comparison.difference.raised if comparison.difference else None
        if raised is None or not OUT_OF_MEMORY.search(f"{raised.error} {raised.message}"):
            return None
        return finding_at(
            comparison,
            "memory-pressure",
            "one run ran out of memory here, caught the error and went on another way",
            "the runs part at this error; free memory cannot be held still to test it",
            Edit("choose sizes that always fit, rather than falling back when they do not"),
        )


EXPLAINER = MemoryPressure
