"""Names the line that uses a folder's entries in the order in which they came."""

from __future__ import annotations

from collections import defaultdict

from samebits.causes.findings import Wording
from samebits.causes.fs_order.inside import CAUSE
from samebits.causes.interfaces import Testable
from samebits.causes.suspects import Case, Suspect, sightings
from samebits.probe.places import ANY_SOURCE, Pin
from samebits.remedies import Edit
from samebits.trace.reader import Trace

_SORT = Edit("wrap the listing in `sorted(...)`; with `os.walk`, sort both of its lists in place")


class FsOrder(Testable):
    """Suspects each line that lists a folder."""

    cause = CAUSE
    distorts = True

    def sources(self, case: Case) -> set[str]:
        """Hold the listings that came back differently in the two runs."""
        a, b = _listings(case.comparison.a), _listings(case.comparison.b)
        return {
            source
            for source in a
            if any(x != y for x, y in zip(a[source], b[source], strict=False))
        }

    def is_obvious(self, suspect: Suspect) -> bool:
        """Count the user's own, since only listings that differed are suspects."""
        return not suspect.is_unlikely

    def sources_to_force(self, guilty: str) -> set[str]:
        """Force every listing, since the lines have moved."""
        return {ANY_SOURCE}

    def word(self, suspect: Suspect, case: Case) -> Wording:
        """Advise sorting."""
        return Wording(
            "this line uses a directory's entries in the order that the file system gives them",
            [_SORT, Pin(CAUSE, suspect.place)],
        )


def _listings(trace: Trace) -> dict[str, list[int]]:
    listings = defaultdict(list)
    for sighting, _ in sightings(CAUSE, trace):
        listings[sighting.source].append(sighting.digest)
    return listings


EXPLAINER = FsOrder
