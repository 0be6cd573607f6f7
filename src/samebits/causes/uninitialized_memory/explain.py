"""Names the allocation whose memory is read before it is written."""

from __future__ import annotations

from dataclasses import replace

from samebits.causes.findings import Wording
from samebits.causes.interfaces import Testable
from samebits.causes.suspects import Case, Suspect, sighted
from samebits.causes.uninitialized_memory.inside import CAUSE
from samebits.probe.places import Pin
from samebits.remedies import Edit
from samebits.trace.reader import Trace


class UninitializedMemory(Testable):
    """Suspects each line that allocates without filling. Its source is the package that does."""

    cause = CAUSE

    def suspects(self, case: Case, baseline: Trace) -> list[Suspect]:
        """Count them unlikely, since nearly all are filled at once, unless the trace shows one."""
        is_allocation = case.difference.kind == "allocation"
        return [
            replace(s, is_unlikely=True, is_shown=is_allocation and s.is_at(case.difference))
            for s in sighted(CAUSE, baseline)
        ]

    def word(self, suspect: Suspect, case: Case) -> Wording:
        """Advise the same package's `zeros`."""
        package = "np" if suspect.unit.source == "numpy" else suspect.unit.source
        return Wording(
            "memory allocated here is read before it is written, and holds whatever was there",
            [
                Edit(f"allocate it with `{package}.zeros`"),
                Edit("initialise all of it before its first use"),
                Pin(CAUSE, suspect.place),
            ],
        )


EXPLAINER = UninitializedMemory
