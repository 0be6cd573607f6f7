"""Blames the allocation."""

from __future__ import annotations

from samebits.causes.explainer import Explainer, Suspect, Wording, is_at
from samebits.causes.lab import Case
from samebits.causes.uninitialized_memory.inside import CAUSE
from samebits.compare.difference import Difference
from samebits.probe.settings import Pin


class UninitializedMemory(Explainer):
    cause = CAUSE
    is_safe_everywhere = True
    is_rare = True

    def is_shown_by(self, suspect: Suspect, difference: Difference) -> bool:
        return difference.kind == "allocation" and is_at(suspect, difference)

    def word(self, suspect: Suspect, case: Case) -> Wording:
        zeros = "np.zeros" if suspect.unit.source == "numpy" else "torch.zeros"
        return Wording(
            "memory allocated here is read before it is written, and holds whatever was there",
            f"allocate it with `{zeros}`, or initialise all of it before its first use",
        )

    def pins(self, suspect: Suspect) -> list[Pin]:
        return [Pin(CAUSE, suspect.place)]


EXPLAINER = UninitializedMemory()
