"""Names the line that looks at a file which an earlier run created."""

from __future__ import annotations

import re
from dataclasses import replace

from samebits.causes.findings import Wording
from samebits.causes.interfaces import Launch, SetAtLaunch, Testable
from samebits.causes.persistent_state.inside import CAUSE, LOOKED, WAYS
from samebits.causes.suspects import Case, Suspect, sighted_in, sightings, suspect_of
from samebits.probe.settings import Modes, Steering
from samebits.remedies import Edit
from samebits.report.words import short_path
from samebits.trace.reader import Trace

_MAKING = re.compile(r"\b(makedirs|mkdir)\(")
_REMEDIES = (
    Edit(
        "make the run the same with and without the file (for a cache, seed again after loading "
        "or building it)"
    ),
    Edit("remove it before each run, as `--before` does for a check"),
)


class PersistentState(Testable, SetAtLaunch):
    """Suspects each such file. To hold one still is to hide it."""

    cause = CAUSE
    usual_signs = ("paths",)
    is_shared = True
    repeats_when_free = True

    def launch(self, modes: Modes, steering: Steering) -> Launch:
        """Hide the files that are held."""
        held = frozenset(hold.source for hold in steering.held if hold.cause == CAUSE)
        held -= {unit.source for unit in steering.free if unit.cause == CAUSE}
        return Launch({}, held | {h.source for h in steering.ignored.sources if h.cause == CAUSE})

    def sources(self, case: Case) -> set[str]:
        """Hold each file that either run looked at."""
        return {suspect.unit.source for suspect in sighted_in(CAUSE, case)}

    def suspects(self, case: Case, baseline: Trace) -> list[Suspect]:
        """List one line for each file, preferring one that reads it to one that looks for it."""
        seen = [suspect_of(*pair) for pair in sightings(CAUSE, case.comparison.b, baseline)]
        suspects: dict[str, Suspect] = {}
        for suspect in sorted(seen, key=lambda suspect: WAYS.index(suspect.detail.split()[0])):
            suspects.setdefault(suspect.unit.source, suspect)
        return [replace(s, is_unlikely=True) if _makes_it(s) else s for s in suspects.values()]

    def word(self, suspect: Suspect, case: Case) -> Wording:
        """Name the file. There is no pin, since only the author knows whether it should stay."""
        how, _, path = suspect.detail.partition(" ")
        return Wording(f"this line {how} {short_path(path)}, which the run before wrote", _REMEDIES)


def _makes_it(suspect: Suspect) -> bool:
    """Whether the line seems to look for a folder only in order to create it."""
    return suspect.detail.startswith(LOOKED) and bool(_MAKING.search(suspect.source_line))


EXPLAINER = PersistentState
