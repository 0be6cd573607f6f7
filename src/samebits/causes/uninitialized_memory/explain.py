"""Names the allocation whose memory is read before it is written."""

from __future__ import annotations

import os
from dataclasses import replace

from samebits.causes.findings import Wording
from samebits.causes.interfaces import Launch, SetAtLaunch, Testable
from samebits.causes.suspects import Case, Suspect, sighted
from samebits.causes.uninitialized_memory.inside import CAUSE, NUMPY, SKIPPED
from samebits.causes.uninitialized_memory.names import names_of
from samebits.probe.places import ANY_SOURCE, Pin
from samebits.probe.settings import Modes, Steering
from samebits.remedies import Edit
from samebits.report.words import at, some
from samebits.trace.reader import Trace

_SKIPS = "where its `where=` is false, this call leaves the result holding whatever was in memory"
_GIVE_OUT = Edit(
    "give those elements a value: pass `out=np.zeros_like(...)` too, with the result's shape and "
    "type, or `np.full_like` if zero is not what is meant"
)
_UNSEEN = "an array that NumPy allocated on the way to this line is read before it is written"
_LOOK_FOR_IT = Edit(
    "look in the functions that feed this line for a ufunc with `where=` and no `out=`, or for an "
    "array that compiled code fills only in part"
)
_ZEROS_ONLY = (
    "warning: the fix puts zeros in every new array. The runs then repeat, but the program is "
    "still wrong if one needs real values"
)


class UninitializedMemory(Testable, SetAtLaunch):
    """Suspects each line that allocates without filling. Its source is the package that does."""

    cause = CAUSE

    def launch(self, modes: Modes, steering: Steering) -> Launch:
        """Have glibc ask for huge pages under the pin, as NumPy's own allocator would.

        Without them, arithmetic on large arrays takes several times as long.
        """
        if Pin(CAUSE) not in modes.pins or "GLIBC_TUNABLES" in os.environ:
            return Launch({})
        return Launch({"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"})

    def is_obvious(self, suspect: Suspect) -> bool:
        """Count a `where=` without `out=`."""
        return not suspect.is_unlikely

    def sources_to_force(self, guilty: str) -> set[str]:
        """Force every allocation, since fresh memory often holds the same."""
        return {ANY_SOURCE}

    def suspects(self, case: Case, baseline: Trace) -> list[Suspect]:
        """Count all but `where=` unlikely, since nearly all are filled at once."""
        is_allocation = case.difference.kind == "allocation"
        return [
            replace(
                s,
                is_unlikely=s.unit.source != SKIPPED,
                is_shown=is_allocation and s.is_at(case.difference),
            )
            for s in sighted(CAUSE, baseline)
        ]

    def word(self, suspect: Suspect, case: Case) -> Wording:
        """Name what is unfilled, and say that it needs real values rather than any fixed ones."""
        if suspect.unit.source == SKIPPED:
            return Wording(_SKIPS, [_GIVE_OUT, Pin(CAUSE, suspect.place)])
        if suspect.unit.source == NUMPY and suspect.place is None:
            return Wording(_UNSEEN, [_LOOK_FOR_IT, Pin(CAUSE)], _ZEROS_ONLY)
        names = names_of(suspect.place, case.comparison) if suspect.place else []
        named = some([f"`{name}`" for name in names])
        what = named or f"the memory allocated at {at(*suspect.unit[2:])}"
        package = "np" if suspect.unit.source == NUMPY else suspect.unit.source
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
