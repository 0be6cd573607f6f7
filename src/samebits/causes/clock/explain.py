"""Names the lines whose reading of the time, or of the process id, reaches the results."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace

from samebits.causes.advice import library_advice, seed_in_worker
from samebits.causes.clock.inside import CAUSE, IN_LIBRARY, IN_TEMPLATE, PID
from samebits.causes.findings import Proof, Wording
from samebits.causes.interfaces import Intermittent, Testable
from samebits.causes.suspects import Case, Suspect, sighted_in, sightings
from samebits.probe.places import Pin
from samebits.remedies import Edit
from samebits.report.fields import Finding
from samebits.report.words import at
from samebits.trace.reader import Trace

_SEEDING = re.compile("seed|rng|random", re.IGNORECASE)
_COST = "a pinned clock advances by a fixed tick at each reading, so a time limit becomes a count"


class Clock(Testable, Intermittent):
    """Suspects each line that reads a clock or the process id."""

    cause = CAUSE
    usual_signs = ("paths",)
    distorts = True
    is_made_up_when_free = True
    is_shared = True
    repeats_when_free = True  # within a day, if only the date is used

    def sources(self, case: Case) -> set[str]:
        """Hold the clocks that one of the user's lines reads."""
        return {suspect.unit.source for suspect in sighted_in(CAUSE, case) if suspect.place}

    def is_obvious(self, suspect: Suspect) -> bool:
        """Count a line that seems to make a seed."""
        return bool(not suspect.library and _SEEDING.search(suspect.source_line))

    def sources_to_force(self, guilty: str) -> set[str]:
        """Force that clock, since two runs may fall into the same second or day."""
        return {guilty}

    def is_invasive(self, source: str) -> bool:
        """Leave a library's clock for last, since its timeouts depend on it."""
        return source.endswith(IN_LIBRARY)

    def word(self, suspect: Suspect, case: Case) -> Wording:
        """Tell a clock that steers the program from one whose value is used."""
        source = suspect.unit.source.removesuffix(IN_LIBRARY)
        if case.difference.kind == "paths":
            summary = f"`{source}()` decides what runs next, and that changes the results"
            edit = "decide by the step count instead, as in `if step % 100 == 0`"
        else:
            summary = f"the value of `{source}()` reaches the results"
            edit = "use a fixed seed" + ", and count steps rather than seconds" * (source != PID)
            edit += seed_in_worker(suspect, case)
        edit = library_advice(suspect) or edit
        return Wording(summary, [Edit(edit), Pin(CAUSE, suspect.place)], _COST)

    def doubt(self, run: Trace) -> str | None:
        """Warn of a template that reads the date."""
        for sighting, site in sightings(CAUSE, run):
            if sighting.detail == IN_TEMPLATE:
                return (
                    f"a template puts today's date into a text at {at(site.file, site.line)}: if "
                    "that is a prompt, another day can give other results"
                )
        return None

    def findings(self, guilty: list[Suspect], case: Case, proof: Proof) -> list[Finding]:
        """Report a timer once, although it is started at one line and read at another."""
        timers = defaultdict(list)
        for suspect in guilty:
            timers[suspect.unit.source, suspect.unit.file].append(suspect)
        findings = []
        for lines in timers.values():
            main, *others = sorted(lines, key=lambda suspect: -_readings(suspect, case))
            also = ", ".join(at(other.unit.file, other.unit.line) for other in others)
            also = also and f"; the same clock matters at {also}"
            main = replace(main, also=tuple(other.place for other in others if other.place))
            findings += super().findings([main], case, proof.adding(also))
        return findings


def reads_the_time_of_day(run: Trace) -> bool:
    """Tell whether the user's code read a clock whose whole seconds two quick runs may share."""
    return any(
        sighting.source in ("time.time", "datetime.now") for sighting, _ in sightings(CAUSE, run)
    )


def _readings(suspect: Suspect, case: Case) -> int:
    seen = sightings(CAUSE, case.comparison.a)
    return sum((site.file, site.line) == suspect.place for _, site in seen)


EXPLAINER = Clock
