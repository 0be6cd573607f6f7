"""Suspects the files that one run created and a later one looked at. Held means hidden."""

from __future__ import annotations

from samebits.causes.explainer import Explainer, Suspect, Wording, sightings
from samebits.causes.lab import Case
from samebits.causes.persistent_state.inside import CAUSE, WAYS
from samebits.probe.settings import Pin, Settings, Unit
from samebits.report.words import short_path
from samebits.trace.reader import Trace


class PersistentState(Explainer):
    cause = CAUSE
    pins_whole = pins_a_place = False
    usual_signs = ("paths",)
    needs_fresh_process = True

    def hidden_files(self, settings: Settings) -> set[str]:
        held = {source for cause, source in settings.held if cause == CAUSE}
        return held - {unit.source for unit in settings.free if unit.cause == CAUSE}

    def sources(self, case: Case) -> set[str]:
        return {
            sighting.source
            for sighting, _ in sightings(CAUSE, case.comparison.a, case.comparison.b)
        }

    def suspects(self, case: Case, baseline: Trace) -> list[Suspect]:
        seen = list(sightings(CAUSE, case.comparison.b, baseline))
        suspects: dict[str, Suspect] = {}
        # The line that read the file says more than one that asked whether it exists.
        for sighting, site in sorted(seen, key=lambda pair: WAYS.index(pair[0].detail.split()[0])):
            unit = Unit(CAUSE, sighting.source, site.file, site.line)
            suspects.setdefault(
                sighting.source, Suspect(unit, site.library, sighting.detail, sighting.step)
            )
        return list(suspects.values())

    def word(self, suspect: Suspect, case: Case) -> Wording:
        how, _, path = suspect.detail.partition(" ")
        return Wording(
            f"this line {how} {short_path(path)}, which the run before wrote",
            "make the run the same with and without the file (for a cache, seed again after "
            "loading or "
            "building it), or remove it before each run, as `--before` does for a check",
        )

    def pins(self, suspect: Suspect) -> list[Pin]:
        return []


EXPLAINER = PersistentState()
