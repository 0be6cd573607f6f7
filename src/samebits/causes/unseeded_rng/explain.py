"""Names the generator, and the line where chance gets in."""

from __future__ import annotations

from samebits.causes.explainer import Explainer, Suspect, Wording, is_at, sighted, sighted_in
from samebits.causes.lab import Case
from samebits.causes.unseeded_rng import CAUSE, GLOBAL, libraries
from samebits.causes.unseeded_rng.inside import SECRETS, SYSTEM, SYSTEM_IN_LIBRARY
from samebits.compare.difference import Difference
from samebits.probe.settings import Pin
from samebits.registry import FRAMEWORKS
from samebits.report.model import Finding
from samebits.report.words import at, source_lines
from samebits.trace.reader import Trace

_OWN_STREAM = (
    "in a DataLoader worker, use `torch.initial_seed() % 2**32`, so that each keeps its own stream"
)
_SYSTEM_ADVICE = "draw from a seeded generator instead, such as `random.Random(0)`"


def _is_global(suspect: Suspect) -> bool:
    return suspect.unit.source.startswith(GLOBAL)


class UnseededRng(Explainer):
    cause = CAUSE
    is_safe_everywhere = True
    python = "samebits.deterministic(seed=0)"

    def suspects(self, case: Case, baseline: Trace) -> list[Suspect]:
        return [suspect for suspect in sighted(CAUSE, baseline) if suspect.unit.source != SECRETS]

    def group(self, suspect: Suspect) -> object:
        return suspect.unit.source if _is_global(suspect) else suspect.unit

    def is_shown_by(self, suspect: Suspect, difference: Difference) -> bool:
        is_frameworks = (
            _is_global(suspect) and suspect.unit.source.removeprefix(GLOBAL) in FRAMEWORKS
        )
        return difference.kind == "draw" and is_frameworks and is_at(suspect, difference)

    def is_unlikely(self, suspect: Suspect) -> bool:
        """A library that draws from a global generator counts on its user to seed it."""
        return super().is_unlikely(suspect) and not _is_global(suspect)

    def word(self, suspect: Suspect, case: Case) -> Wording:
        _, source, file, number = suspect.unit
        line = "".join(source_lines(file, number, number).values()) if number else ""
        own_way = libraries.advice_for(suspect.library)
        if _is_global(suspect):
            seeding = f"call `{suspect.detail}` before this line runs, in the process that runs it"
            return Wording(
                f"this line draws from {source}, which has no seed at that point",
                f"{own_way}, or {seeding}"
                if own_way
                else seeding + libraries.caveat_of(suspect.detail),
            )
        if source in (SYSTEM, SYSTEM_IN_LIBRARY, SECRETS):
            if suspect.detail == "uuid":
                advice = (
                    "number the items, or write `uuid.UUID(int=rng.getrandbits(128), version=4)` "
                    "with a seeded `rng`"
                )
                return Wording("a random UUID made here affects the results", advice)
            return Wording(
                f"this line takes bits from {source}, which no seed reaches", _SYSTEM_ADVICE
            )
        if suspect.library:
            advice = own_way or (
                "pass this call a seed: look for an argument such as `seed`, `random_state` or "
                "`rng`"
            )
            return Wording(f"this line makes a library seed {source} from the system", advice)
        if source.endswith("seed()") or ".seed(" in line:
            call = "manual_seed" if source.startswith("torch") else "seed"
            return Wording(
                "this line reseeds a generator from the system, which undoes any earlier seed",
                f"remove the call, or write `{call}(n)` with a fixed number; {_OWN_STREAM}",
            )
        if source == "tf.random.Generator":
            return Wording(
                "this line creates a generator from the system's entropy",
                "use `tf.random.Generator.from_seed(0)`",
            )
        made = next(
            (name for name in ("RandomState", "SeedSequence", "Random") if name in line),
            "default_rng",
        )
        return Wording(
            "this line creates a generator with no seed, and global seeds do not reach it",
            f"give it a seed that is never None, as in `{made}(0)`",
        )

    def pins(self, suspect: Suspect) -> list[Pin]:
        needs_place = suspect.unit.source in (SYSTEM, SYSTEM_IN_LIBRARY)
        return [Pin(CAUSE, suspect.place if needs_place else None)]

    def doubt(self, run: Trace) -> str | None:
        draws = [s for s in sighted(CAUSE, run) if _is_global(s) and s.place and not s.library]
        if not draws:
            return None
        first = draws[0].unit
        return (
            f"{at(first.file, first.line)} draws from {first.source} with no seed; that changed no "
            "outcome in these runs, but could by chance, or outside the framework"
        )

    def last_resort(self, case: Case) -> Finding | None:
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
                return self.finding(suspect, case, "likely", evidence)
        return None


EXPLAINER = UnseededRng()
