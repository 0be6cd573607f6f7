"""Recognises an out-of-memory error that only one run met."""

from __future__ import annotations

import re

from samebits.causes.explainer import Explainer, Suspect, Wording, at_difference
from samebits.causes.lab import Case
from samebits.report.model import Finding

_OUT_OF_MEMORY = re.compile(
    r"out ?of ?memory|MemoryError|(can't|cannot|failed to) allocate|not enough memory|bad_alloc",
    re.I,
)


class MemoryPressure(Explainer):
    cause = "memory-pressure"
    pins_whole = pins_a_place = False

    def sources(self, case: Case) -> set[str]:
        return set()

    def word(self, suspect: Suspect, case: Case) -> Wording:
        return Wording(
            "one run ran out of memory here, caught the error and went on another way",
            "choose sizes that always fit, rather than falling back when they do not",
        )

    def without_experiments(self, case: Case) -> Finding | None:
        raised = case.difference.raised
        if raised is None or not _OUT_OF_MEMORY.search(f"{raised.error} {raised.message}"):
            return None
        suspect = at_difference(self.cause, "", case.difference)
        return self.finding(
            suspect,
            case,
            "likely",
            "the runs part at this error; free memory cannot be held still to test it",
        )


EXPLAINER = MemoryPressure()
