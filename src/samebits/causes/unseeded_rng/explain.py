"""Names the generator, and the line where chance gets in."""

from __future__ import annotations

from dataclasses import replace

from samebits.causes.advice import library_advice, seed_in_worker
from samebits.causes.findings import Proof, Wording
from samebits.causes.interfaces import Intermittent, LastResort, Testable
from samebits.causes.sources import framework_sources
from samebits.causes.suspects import Case, Suspect, sighted, sighted_in
from samebits.causes.unseeded_rng import (
    CAUSE,
    COMPILED,
    GLOBAL,
    IN_TASK,
    PASSING,
    SEED_EACH_TASK,
    libraries,
    reseeding,
)
from samebits.causes.unseeded_rng.inside import SECRETS, SYSTEM, SYSTEM_IN_LIBRARY
from samebits.compare.difference import Difference
from samebits.probe.places import Pin
from samebits.registry import FRAMEWORKS
from samebits.remedies import Call, Edit, Remedy
from samebits.report.fields import Finding
from samebits.report.words import at
from samebits.trace.reader import Trace

_PASS_A_SEED = (
    "look for an argument such as `seed`, `random_state` or `rng`, of this call or where its "
    "object is made. If there is none, keep the result in a file and load it"
)
_PASS_A_NAME = "look for an argument that gives this a fixed name or id, in place of a random one"
_NUMBER_THEM = (
    "number the items, or write `uuid.UUID(int=rng.getrandbits(128), version=4)` with a seeded "
    "`rng`"
)


class UnseededRng(Testable, LastResort, Intermittent):
    """Suspects each line that draws without a seed, or takes entropy from the system."""

    cause = CAUSE

    def suspects(self, case: Case, baseline: Trace) -> list[Suspect]:
        """List them, but for `secrets`, which is never held."""
        found = (s for s in sighted(CAUSE, baseline) if s.unit.source != SECRETS)
        return [_as_global(s, case.difference) if _is_global(s) else _as_private(s) for s in found]

    def is_obvious(self, suspect: Suspect) -> bool:
        """Leave out numba's generators, of which a plain run shows only the first draw."""
        return not (suspect.is_unlikely or suspect.unit.source in COMPILED)

    def leaves_to_chance(self, run: Trace) -> bool:
        """Count any of the user's own generators without a seed, which may only toss a coin."""
        own = (s for s in sighted(CAUSE, run) if s.place and not s.library)
        return any(s.detail != PASSING and s.unit.source not in (SYSTEM, SECRETS) for s in own)

    def word(self, suspect: Suspect, case: Case) -> Wording:
        """Advise the seed that reaches this very generator."""
        source = suspect.unit.source
        pin = Pin(CAUSE, suspect.place if source in (SYSTEM, SYSTEM_IN_LIBRARY) else None)
        if not _is_global(suspect):
            summary, edit = _words(suspect, case)
            return Wording(summary, [Edit(edit), pin])
        own_way = library_advice(suspect)
        if suspect.detail == IN_TASK:
            summary = f"this line draws from {source} in a pool's worker, where it has no seed"
            return Wording(summary, [Edit(own_way or SEED_EACH_TASK), pin])
        when = "before this line runs, in the process that runs it" + seed_in_worker(suspect, case)
        remedies: list[Remedy] = (
            [Edit(own_way), Call(suspect.detail, when)]
            if own_way
            else [Call(suspect.detail, when + libraries.caveat_of(suspect.detail))]
        )
        summary = f"this line draws from {source}, which has no seed at that point"
        return Wording(summary, [*remedies, pin])

    def doubt(self, run: Trace) -> str | None:
        """Warn of the user's first draw from a global generator that has no seed."""
        draws = [s for s in sighted(CAUSE, run) if _is_global(s) and s.place and not s.library]
        if not draws:
            return None
        first = draws[0].unit
        return (
            f"{at(first.file, first.line)} draws from {first.source} with no seed; that changed no "
            "outcome in these runs, but could by chance, or outside the framework"
        )

    def last_resort(self, case: Case) -> Finding | None:
        """Report the user's last call of `secrets` before the difference."""
        if case.difference.kind == "kernel":
            return None
        for suspect in reversed(sighted_in(CAUSE, case)):
            # Libraries use it for names and tokens, which reach no result.
            is_users = suspect.unit.source == SECRETS and suspect.library is None
            if is_users and suspect.step <= case.difference.step:
                evidence = (
                    "it ran before the first difference; samebits never makes `secrets` "
                    "predictable, so it was not tested"
                )
                return self.findings([suspect], case, Proof("likely", evidence))[0]
        return None


def _is_global(suspect: Suspect) -> bool:
    return suspect.unit.source.startswith(GLOBAL)


def _as_global(suspect: Suspect, difference: Difference) -> Suspect:
    """One missing seed is one fault. A library that draws counts on its user to give it."""
    source = suspect.unit.source
    is_traced = difference.kind == "draw" and source.removeprefix(GLOBAL) in FRAMEWORKS
    is_shown = is_traced and suspect.is_at(difference)
    is_import = suspect.source_line.lstrip().startswith(("import ", "from "))
    return replace(suspect, group=source, is_unlikely=is_import, is_shown=is_shown)


def _as_private(suspect: Suspect) -> Suspect:
    source = suspect.unit.source
    if source in COMPILED:
        return replace(suspect, group=source, is_unlikely=False)
    if suspect.detail == "uuid":  # most of them only name something
        return replace(suspect, is_unlikely=True)
    is_passing = suspect.detail == PASSING or source == SYSTEM_IN_LIBRARY
    return replace(suspect, is_unlikely=is_passing) if suspect.library else suspect


def _words(suspect: Suspect, case: Case) -> tuple[str, str]:
    source = suspect.unit.source
    if source in COMPILED:
        return COMPILED[source].summary, COMPILED[source].edit
    own_way = library_advice(suspect)
    if suspect.detail == "uuid":
        edit = (own_way or _PASS_A_NAME) if suspect.library else _NUMBER_THEM
        return "a random UUID made here affects the results", edit
    if source in (SYSTEM, SYSTEM_IN_LIBRARY, SECRETS):
        edit = "draw from a seeded generator instead, such as `random.Random(0)`"
        summary = f"this line takes bits from {source}, which no seed reaches"
        return summary, (own_way or _PASS_A_SEED) if suspect.library else edit
    if suspect.library:
        return f"this line makes a library seed {source} from the system", own_way or _PASS_A_SEED
    # NumPy's compiled code does not show which of its functions was called, but the line does.
    line = suspect.source_line
    known = framework_sources().get(source)
    if known or source.endswith("seed()") or ".seed(" in line:
        known = known or reseeding(source, "seed")
        return known.summary, known.edit + seed_in_worker(suspect, case)
    names = (name for name in ("RandomState", "SeedSequence", "Random") if name in line)
    return (
        "this line creates a generator with no seed, and global seeds do not reach it",
        f"give it a seed that is never None, as in `{next(names, 'default_rng')}(0)`",
    )


EXPLAINER = UnseededRng
