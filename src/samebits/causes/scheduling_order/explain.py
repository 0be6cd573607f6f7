"""Names the line that takes results as they come, or that lets threads race."""

from __future__ import annotations

from dataclasses import replace

from samebits.causes.explainer import (
    Explainer,
    Suspect,
    Wording,
    at_difference,
    sighted,
    sighted_in,
)
from samebits.causes.lab import Case
from samebits.causes.scheduling_order.inside import (
    CAUSE,
    FIRST_DONE,
    HOST_BUFFER,
    POOL,
    PYTHON_STAGE,
    REFILLED,
    SHARED,
    STATEFUL_STAGE,
    TASKS,
    THREADS,
    UNORDERED_STAGE,
)
from samebits.compare.difference import Difference
from samebits.probe.settings import Pin
from samebits.report.model import Confidence, Finding
from samebits.report.words import at, source_lines
from samebits.trace.reader import Trace

_OWN_GENERATOR = "give each task a generator of its own, seeded from the task's index"
_RACING = Wording(
    "jobs started here run side by side, and the results depend on which gets there first",
    f"collect their results by index rather than as they finish, and {_OWN_GENERATOR}",
)
_SIGNS = {SHARED, REFILLED}  # which nothing can hold
_DOUBTS = {
    REFILLED: "hands JAX a NumPy array that was refilled before its last reader had finished",
    UNORDERED_STAGE: "lets `tf.data` hand over elements in any order",
    STATEFUL_STAGE: "runs random operations in parallel",
}
_WORDING = {
    "as_completed": Wording(
        "this line takes futures in the order in which they finish",
        "go through them in the order of submission: `[future.result() for future in futures]`",
    ),
    "imap_unordered": Wording(
        "this line takes a pool's results in the order in which they finish", "use `imap` or `map`"
    ),
    "DataLoader(in_order=False)": Wording(
        "this DataLoader hands over batches in the order in which its workers finish them",
        "remove `in_order=False`",
    ),
    UNORDERED_STAGE: Wording(
        "this line lets `tf.data` hand over elements in the order in which they are ready",
        "remove `deterministic=False`",
    ),
    STATEFUL_STAGE: Wording(
        "the parallel calls of this `tf.data` stage race for the state of its random operations",
        "use `stateless_` random operations with a seed for each element, from `enumerate()`, or "
        "remove `num_parallel_calls`",
    ),
    PYTHON_STAGE: Wording(
        "the parallel calls of this `tf.data` stage race for the state of its Python code",
        "give each element a generator of its own, seeded from its index in `enumerate()`, or "
        "remove `num_parallel_calls`",
    ),
    HOST_BUFFER: Wording(
        "this line hands JAX a NumPy array that is changed while JAX may still be reading it",
        "hand over `array.copy()`, or make a new array each time: the call returns before JAX "
        "has read it",
    ),
    FIRST_DONE: Wording(
        "this line goes on with whichever future finishes first",
        "wait for the futures in the order of submission",
    ),
    POOL: Wording(
        "the results depend on which of this pool's workers gets which task, or finishes first",
        f"keep no state in the workers, and {_OWN_GENERATOR}",
    ),
}


class SchedulingOrder(Explainer):
    cause = CAUSE
    is_safe_everywhere = True
    usual_signs = ("choice",)

    def sources(self, case: Case) -> set[str]:
        return {suspect.unit.source for suspect in sighted_in(CAUSE, case)} - _SIGNS

    def is_invasive(self, source: str) -> bool:
        return source in (THREADS, TASKS, POOL, FIRST_DONE, PYTHON_STAGE)

    def suspects(self, case: Case, baseline: Trace) -> list[Suspect]:
        return [
            suspect for suspect in sighted(CAUSE, baseline) if suspect.unit.source not in _SIGNS
        ]

    def is_likely(self, suspect: Suspect, difference: Difference) -> bool:
        is_stage = suspect.unit.source in (PYTHON_STAGE, STATEFUL_STAGE, UNORDERED_STAGE)
        return is_stage or super().is_likely(suspect, difference)

    def doubt(self, run: Trace) -> str | None:
        for suspect in sighted(CAUSE, run):
            if doubt := _DOUBTS.get(suspect.unit.source):
                return f"{at(*suspect.unit[2:])} {doubt}; these runs agreed, but others may not"
        return None

    def word(self, suspect: Suspect, case: Case) -> Wording:
        if suspect.unit.source == SHARED:
            return Wording(
                f"threads take turns at {suspect.detail} here, in no fixed order",
                f"{_OWN_GENERATOR}, and collect the results by index rather than as they finish",
            )
        return _WORDING.get(suspect.unit.source, _RACING)

    def finding(
        self, suspect: Suspect, case: Case, confidence: Confidence, evidence: str
    ) -> Finding:
        if suspect.unit.source in (THREADS, TASKS, POOL) and (shared := _shared_draw(case)):
            start = at(suspect.unit.file, suspect.unit.line)
            evidence += f" (what was held is the order of the jobs that start at {start})"
            suspect = shared
        return super().finding(suspect, case, confidence, evidence)

    def caveat(self, suspect: Suspect) -> str | None:
        if suspect.unit.source not in (THREADS, TASKS, POOL, STATEFUL_STAGE, PYTHON_STAGE):
            return None
        return f"the pin runs the jobs of {at(suspect.unit.file, suspect.unit.line)} one at a time"

    def pins(self, suspect: Suspect) -> list[Pin]:
        return [Pin(CAUSE, suspect.place)]

    def last_resort(self, case: Case) -> Finding | None:
        if case.difference.kind == "kernel" or not (shared := _shared_draw(case)):
            return None
        evidence = (
            "several threads drew from it before the first difference; no pin can put them in order"
        )
        return self.finding(shared, case, "likely", evidence)


def _only_waits(draw: Suspect) -> bool:
    """A random pause changes which job finishes first, but none of their values."""
    _, _, file, line = draw.unit
    return "sleep(" in "".join(source_lines(file, line or 0, line or 0).values())


def _shared_draw(case: Case) -> Suspect | None:
    if case.difference.kind in ("order", "choice"):  # both runs drew the same values
        return None
    draws = [
        s
        for s in sighted_in(CAUSE, case)
        if s.unit.source == SHARED and s.step <= case.difference.step and not _only_waits(s)
    ]
    if not draws and case.difference.kind == "draw" and not case.difference.spot.site.main_thread:
        return replace(at_difference(CAUSE, SHARED, case.difference), detail="one generator")
    return draws[0] if draws else None


EXPLAINER = SchedulingOrder()
