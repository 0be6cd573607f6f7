"""Compares two traces: the verdict, and the first difference that matters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from samebits.compare import soundness
from samebits.compare.difference import Difference
from samebits.compare.exchanges import Exchanges
from samebits.compare.footing import SAME, Footing, Station
from samebits.compare.origin import SURE, Root, Walker, difference_from
from samebits.compare.outcomes import Aligner, Mismatch
from samebits.compare.unlike import ResumedWalker, ValueWalker
from samebits.probe.settings import Place
from samebits.trace.reader import Trace

Verdict = Literal["identical", "diverged", "inconclusive"]


@dataclass(frozen=True)
class Comparison:
    a: Trace
    b: Trace
    difference: Difference | None
    reason: str | None  # why it cannot be told
    steps: int  # that matched
    harmless: dict[Station, str]
    ignored: Counter[Place]  # outcomes that differ because of each ignored line
    uncompared: int
    footing: Footing

    @property
    def verdict(self) -> Verdict:
        if self.reason is not None:
            return "inconclusive"
        return "diverged" if self.difference else "identical"


def compare(
    a: Trace,
    b: Trace,
    ignore: Collection[Place] = (),
    excused: Collection[Station] = (),
    footing: Footing = SAME,
) -> Comparison:
    """`excused` names leaving values that a comparison at the ops level found harmless."""
    if unlike := soundness.why_incomparable(a, b):
        return Comparison(a, b, None, unlike, 0, {}, Counter(), 0, footing)

    walker = ResumedWalker if footing.origins else Walker if footing.is_one_program else ValueWalker
    exchanges, ignored = Exchanges(a, b), Counter[Place]()

    def differences(
        aligner: Aligner, exchanges: Exchanges, ignored: Counter[Place]
    ) -> list[Difference]:
        firsts = (
            _first_that_matters(strand, walker(a, b, exchanges), ignore, ignored, footing)
            for strand in aligner.strands()
        )
        return list(filter(None, firsts))

    aligner = Aligner(a, b, excused, footing, sets_aside=True)
    found = differences(aligner, exchanges, ignored)
    # A rank cannot know whether what it received derives from another rank's parameters.
    if not found and aligner.harmless and (learned := exchanges.of_learned_parts()):
        strict = Aligner(a, b, excused, footing, sets_aside=False)
        found = differences(strict, learned, Counter())
        aligner = strict if found else aligner
    difference = min(found, key=_earliness, default=None)
    reason = next((problem for trace in (a, b) for problem in soundness.problems_of(trace)), None)
    if difference and difference.mismatch.a and difference.mismatch.b:
        reason = None  # two sound outcomes differ, whatever happened later
    elif not difference and not reason and not aligner.matched and not ignored:
        reason = soundness.why_no_outcome(b if any(p.outcomes for p in a.processes) else a)
    steps = _steps_matched(aligner, is_cut=a.cut or b.cut)
    difference = None if reason else difference
    return Comparison(
        a, b, difference, reason, steps, aligner.harmless, ignored, aligner.uncompared, footing
    )


def _steps_matched(aligner: Aligner, is_cut: bool) -> int:
    """A cut may catch one rank behind the others, and the claim must hold for that one too."""
    by_rank: Counter[int] = Counter()
    for process, steps in aligner.steps.items():
        by_rank[process.rank] = max(by_rank[process.rank], steps)
    return (min if is_cut else max)(filter(None, by_rank.values()), default=0)


def _first_that_matters(
    strand: Iterator[Mismatch],
    walker: Walker,
    ignore: Collection[Place],
    ignored: Counter[Place],
    footing: Footing,
) -> Difference | None:
    culprits: set[Place] = set()
    for mismatch in strand:
        roots = walker.roots(mismatch)
        lines = {line for root in roots for line in ignore if _starts_at(root, line)}
        culprits |= lines
        kept = [root for root in roots if not any(_starts_at(root, line) for line in lines)]
        if culprits:  # a doubtful root may only be an echo of the ignored one
            kept = [root for root in kept if root.doubt == SURE]
        if walker.exchanges.is_of_learned_parts:
            kept = [root for root in kept if root.is_from_afar]
        if kept:
            return difference_from(min(kept, key=lambda root: root[:2]), mismatch, footing)
        if not (culprits or walker.exchanges.is_of_learned_parts):
            seen = mismatch.either
            return difference_from(
                Root(SURE, (seen.outcome.at,), "outcome", *walker.spots(mismatch)),
                mismatch,
                footing,
            )
        ignored.update(lines or culprits)
    return None


def _starts_at(root: Root, line: Place) -> bool:
    return any(spot and line.matches(spot.site.file, spot.site.line) for spot in (root.a, root.b))


def _earliness(difference: Difference) -> tuple[object, ...]:
    # Values that arrive from outside may have been made in another process's difference.
    return (
        difference.step,
        difference.kind in ("arrival", "outcome"),
        difference.rank,
        difference.position,
    )
