"""Suspects the listings that came back differently in the two runs."""

from __future__ import annotations

from collections import defaultdict

from samebits.causes.explainer import Explainer, Suspect, Wording, sightings
from samebits.causes.fs_order.inside import CAUSE
from samebits.causes.lab import Case
from samebits.probe.settings import Pin
from samebits.trace.reader import Trace


class FsOrder(Explainer):
    cause = CAUSE
    is_safe_everywhere = True
    can_vary = True
    distorts = True

    def sources(self, case: Case) -> set[str]:
        a, b = _listings(case.comparison.a), _listings(case.comparison.b)
        return {
            source
            for source in a
            if any(x != y for x, y in zip(a[source], b[source], strict=False))
        }

    def word(self, suspect: Suspect, case: Case) -> Wording:
        return Wording(
            "this line uses a directory's entries in the order that the file system gives them",
            "wrap the listing in `sorted(...)`; with `os.walk`, sort both of its lists in place",
        )

    def pins(self, suspect: Suspect) -> list[Pin]:
        return [Pin(CAUSE, suspect.place)]


def _listings(trace: Trace) -> dict[str, list[int]]:
    listings = defaultdict(list)
    for sighting, _ in sightings(CAUSE, trace):
        listings[sighting.source].append(sighting.digest)
    return listings


EXPLAINER = FsOrder()
