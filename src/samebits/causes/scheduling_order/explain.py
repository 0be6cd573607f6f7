"""Names the line that takes results as they come, or that lets threads race."""

from __future__ import annotations

from dataclasses import replace

from samebits.causes.advice import library_advice
from samebits.causes.findings import Proof, Wording
from samebits.causes.interfaces import Intermittent, LastResort, Testable
from samebits.causes.scheduling_order import inside
from samebits.causes.sources import KnownSource, framework_sources
from samebits.causes.suspects import Case, Suspect, at_difference, sighted, sighted_in
from samebits.probe.places import Pin
from samebits.remedies import Edit
from samebits.report.fields import Finding
from samebits.report.words import at
from samebits.trace.reader import Trace

_OWN_GENERATOR = "give each task a generator of its own, seeded from the task's index"
_JOBS = KnownSource(
    inside.THREADS,
    "jobs started here run side by side, and the results depend on which gets there first",
    f"collect their results by index rather than as they finish, and {_OWN_GENERATOR}",
    is_invasive=True,
    is_serial_when_held=True,
)
_SOURCES = (
    _JOBS,
    _JOBS._replace(name=inside.TASKS),
    _JOBS._replace(
        name=inside.POOL,
        summary=(
            "the results depend on which of this pool's workers gets which task, or finishes first"
        ),
        edit=f"keep no state in the workers, and {_OWN_GENERATOR}",
    ),
    KnownSource(
        inside.AS_COMPLETED,
        "this line takes futures in the order in which they finish",
        "go through them in the order of submission: `[future.result() for future in futures]`",
    ),
    KnownSource(
        inside.UNORDERED_MAP,
        "this line takes a pool's results in the order in which they finish",
        "use `imap` or `map`",
    ),
    KnownSource(
        inside.UNORDERED_JOBS,
        "this line asks for joblib's results in the order in which they finish",
        'pass `return_as="generator"`',
    ),
    KnownSource(
        inside.FIRST_DONE,
        "this line goes on with whichever future finishes first",
        "wait for the futures in the order of submission",
        is_invasive=True,
    ),
    KnownSource(
        inside.SHARED,
        "threads take turns at {} here, in no fixed order",
        f"{_OWN_GENERATOR}, and collect the results by index rather than as they finish",
        can_be_held=False,
    ),
    KnownSource(inside.PAUSE, can_be_held=False),
)


class SchedulingOrder(Testable, LastResort, Intermittent):
    """Suspects each line that starts parallel work, or takes its results in no fixed order."""

    cause = inside.CAUSE
    usual_signs = ("choice",)
    is_up_to_scheduler = True

    def __init__(self) -> None:
        self._known = {source.name: source for source in _SOURCES} | framework_sources()

    def sources(self, case: Case) -> set[str]:
        """Hold each kind of parallel work that either run did."""
        seen = (suspect.unit.source for suspect in sighted_in(inside.CAUSE, case))
        return {source for source in seen if self._known[source].can_be_held}

    def is_invasive(self, source: str) -> bool:
        """Leave for last what is held by giving up parallelism."""
        return self._known[source].is_invasive

    def suspects(self, case: Case, baseline: Trace) -> list[Suspect]:
        """List the lines that can be held."""
        # What gives up parallelism is held only once all else has failed to remove the difference.
        return [
            replace(
                suspect,
                is_likely=known.is_likely or known.is_invasive,
                is_unlikely=suspect.is_unlikely and not known.is_invasive,
            )
            for suspect in sighted(inside.CAUSE, baseline)
            if (known := self._known[suspect.unit.source]).can_be_held
        ]

    def word(self, suspect: Suspect, case: Case) -> Wording:
        """Use the words of the suspect's source."""
        known = self._known[suspect.unit.source]
        cost = f"the pin runs the jobs of {at(suspect.unit.file, suspect.unit.line)} one at a time"
        pins = [Pin(inside.CAUSE, suspect.place)] if known.can_be_pinned else []
        return Wording(
            known.summary.format(suspect.detail),
            [Edit(library_advice(suspect) or known.edit), *pins],
            cost if known.is_serial_when_held else None,
        )

    def findings(self, guilty: list[Suspect], case: Case, proof: Proof) -> list[Finding]:
        """Where racing jobs share a generator, point at the draw rather than at their start."""
        findings = []
        for suspect in guilty:
            if suspect.unit.source in (inside.THREADS, inside.TASKS, inside.POOL) and (
                shared := _shared_draw(case)
            ):
                start = at(suspect.unit.file, suspect.unit.line)
                held = f" (what was held is the order of the jobs that start at {start})"
                shared = replace(shared, also=(suspect.place,) if suspect.place else ())
                findings += super().findings([shared], case, proof.adding(held))
            else:
                findings += super().findings([suspect], case, proof)
        return findings

    def doubt(self, run: Trace) -> str | None:
        """Warn of the first source that is known to race only now and then."""
        for suspect in sighted(inside.CAUSE, run):
            if doubt := self._known[suspect.unit.source].doubt:
                what = doubt.format(suspect.detail)
                return f"{at(*suspect.unit[2:])} {what}; these runs agreed, but others may not"
        return None

    def last_resort(self, case: Case) -> Finding | None:
        """Report a generator that threads share, if no pin could put them in order."""
        if case.difference.kind == "kernel" or not (shared := _shared_draw(case)):
            return None
        evidence = (
            "several threads drew from it before the first difference; no pin can put them in order"
        )
        return self.findings([shared], case, Proof("likely", evidence))[0]


def _shared_draw(case: Case) -> Suspect | None:
    difference = case.difference
    if difference.kind in ("order", "choice"):  # both runs drew the same values
        return None
    seen = sighted_in(inside.CAUSE, case)
    # A random pause changes which job finishes first, but none of their values.
    pauses = {suspect.place for suspect in seen if suspect.unit.source == inside.PAUSE}
    draws = [
        s
        for s in seen
        if s.unit.source == inside.SHARED and s.step <= difference.step and s.place not in pauses
    ]
    if not draws and difference.kind == "draw" and not difference.spot.site.main_thread:
        return replace(
            at_difference(inside.CAUSE, inside.SHARED, difference), detail="one generator"
        )
    return draws[0] if draws else None


EXPLAINER = SchedulingOrder
