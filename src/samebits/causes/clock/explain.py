"""Names the lines whose reading of the time, or of the process id, reaches the results."""

from __future__ import annotations

from collections import defaultdict

from samebits.causes.clock.inside import CAUSE, IN_LIBRARY
from samebits.causes.explainer import Explainer, Suspect, Wording, sighted_in, sightings
from samebits.causes.lab import Case
from samebits.probe.settings import Pin
from samebits.report.model import Confidence, Finding
from samebits.report.words import at


class Clock(Explainer):
    cause = CAUSE
    pins_whole = False
    usual_signs = ("paths",)
    distorts = True

    def sources(self, case: Case) -> set[str]:
        return {suspect.unit.source for suspect in sighted_in(CAUSE, case) if suspect.place}

    def is_invasive(self, source: str) -> bool:
        return source.endswith(IN_LIBRARY)

    def word(self, suspect: Suspect, case: Case) -> Wording:
        source = suspect.unit.source.removesuffix(IN_LIBRARY)
        if case.difference.kind == "paths":
            return Wording(
                f"`{source}()` decides what runs next, and that changes the results",
                "decide by the step count instead, as in `if step % 100 == 0`",
            )
        return Wording(
            f"the value of `{source}()` reaches the results",
            "use a fixed seed, and count steps rather than seconds; in a DataLoader worker, seed "
            "from `torch.initial_seed() % 2**32`",
        )

    def findings(
        self, guilty: list[Suspect], case: Case, confidence: Confidence, evidence: str
    ) -> list[Finding]:
        """A timer is started at one line and read at another, and is still one fault."""
        timers = defaultdict(list)
        for suspect in guilty:
            timers[suspect.unit.source, suspect.unit.file].append(suspect)
        findings = []
        for lines in timers.values():
            main, *others = sorted(lines, key=lambda suspect: -_readings(suspect, case))
            also = ", ".join(at(other.unit.file, other.unit.line) for other in others)
            findings.append(
                self.finding(
                    main,
                    case,
                    confidence,
                    evidence + (f"; the same clock matters at {also}" if also else ""),
                )
            )
        return findings

    def caveat(self, suspect: Suspect) -> str | None:
        return (
            "a pinned clock advances 10 ms a reading, so time limits will allow other amounts of "
            "work"
        )

    def pins(self, suspect: Suspect) -> list[Pin]:
        return [Pin(CAUSE, suspect.place)]


def _readings(suspect: Suspect, case: Case) -> int:
    seen = sightings(CAUSE, case.comparison.a)
    return sum((site.file, site.line) == suspect.place for _, site in seen)


EXPLAINER = Clock()
