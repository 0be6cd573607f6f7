"""Names the allocation whose memory is read before it is written."""

from __future__ import annotations

from dataclasses import replace

from samebits.causes.findings import Wording
from samebits.causes.interfaces import Testable
from samebits.causes.suspects import Case, Suspect, sighted
from samebits.causes.uninitialized_memory.inside import CAUSE
from samebits.causes.uninitialized_memory.names import names_of
from samebits.probe.places import Pin
from samebits.remedies import Edit
from samebits.report.words import at, some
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
        """Name what is unfilled, and say that it needs real values rather than any fixed ones."""
        names = names_of(suspect.place, case.comparison) if suspect.place else []
        named = some([f"`{name}`" for name in names])
        what = named or f"the memory allocated at {at(*suspect.unit[2:])}"
        package = "np" if suspect.unit.source == "numpy" else suspect.unit.source
        edit = (
            f"give {named or 'it'} real values before the first use: compute, initialise or load "
            f"them. `{package}.zeros` is right only where zero is meant, as for a sum or padding"
        )
        return Wording(
            f"memory allocated here{named and f' for {named}'} is read before it is written, and "
            "holds whatever was there",
            [Edit(edit), Pin(CAUSE, suspect.place)],
            f"warning: the fix puts zeros in {what}. The runs then repeat, but the program is "
            "still wrong if that needs real values",
        )


EXPLAINER = UninitializedMemory
