"""Compares two traces: the verdict, and the first difference that matters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from math import inf
from typing import Literal

from samebits.compare import problems
from samebits.compare.alignment import SAME, Alignment, SiteKey
from samebits.compare.collectives import Collectives, LearnedParts
from samebits.compare.difference import Difference
from samebits.compare.kept import KeptMatcher
from samebits.compare.origin import SURE, Root, Walker, difference_from
from samebits.compare.outcomes import Mismatch, OutcomeMatcher
from samebits.compare.outputs import OutputMatcher
from samebits.compare.pairing import pair_ranks
from samebits.compare.unaligned import ResumedWalker, ValueWalker
from samebits.compare.values import closest
from samebits.compare.written import is_variable
from samebits.probe.places import Place
from samebits.trace.reader import Trace

Verdict = Literal["identical", "diverged", "inconclusive"]


@dataclass(frozen=True)
class Comparison:
    """What two traces show: their first difference, if any, and how much of them matched."""

    a: Trace
    b: Trace
    difference: Difference | None
    reason: str | None  # why it cannot be told
    steps: int  # that matched
    harmless: dict[SiteKey, str]
    ignored: Counter[Place]  # outcomes that differ because of each ignored line
    uncompared: int
    alignment: Alignment
    harmless_outputs: dict[tuple[str, SiteKey], str] = field(default_factory=dict)
    ignored_outputs: Collection[str] = ()  # globs
    doubtful: Collection[str] = ()  # kept tensors that differ, and may be no results
    hidden_output: Difference | None = None  # which may or may not follow from an ignored line

    @cached_property
    def closest(self) -> Difference | None:
        """The difference to show, which is a later one where branches were merely reordered."""
        if self.difference is None or self.ignored or self.alignment.origins:
            return self.difference
        return closest(self.difference)

    @property
    def is_lopsided(self) -> bool:
        """Whether the second run was ended sooner than the first, as it is once it has differed."""
        return self.b.cut and self.b.steps < self.a.steps

    @property
    def whole_runs(self) -> tuple[Trace, Trace]:
        """Both runs, or the first twice if the second says nothing of how much work there is."""
        return self.a, self.a if self.is_lopsided else self.b

    @property
    def verdict(self) -> Verdict:
        """Whether the runs are identical or diverged, or that it cannot be told."""
        if self.reason is not None:
            return "inconclusive"
        return "diverged" if self.difference else "identical"


def compare(
    a: Trace,
    b: Trace,
    ignore: Collection[Place] = (),
    excused: Collection[SiteKey] = (),
    alignment: Alignment = SAME,
    ignored_outputs: Collection[str] = (),
) -> Comparison:
    """Compare two runs' outcomes, and trace the first that differs back to where it began.

    Differences that begin on a line in `ignore` are only counted. `excused` names the reads that a
    comparison at the ops level found harmless. Printed text and files count if no tensor differs.
    """
    if why_not := problems.why_incomparable(a, b):
        return Comparison(a, b, None, why_not, 0, {}, Counter(), 0, alignment)

    walker = (
        ResumedWalker if alignment.origins else Walker if alignment.is_one_program else ValueWalker
    )
    collectives = Collectives(a, b)
    matcher, ignored = OutcomeMatcher(a, b, excused, alignment, sets_aside=True), Counter[Place]()
    found = [
        difference_from(roots, mismatch, alignment)
        for sequence in matcher.sequences()
        for mismatch, roots in islice(
            _with_roots(sequence, walker(a, b, collectives), ignore, ignored), 1
        )
    ]
    # A rank cannot know whether what it received derives from another rank's parameters.
    if not found and matcher.harmless and any(pair_ranks(a, b)):
        strict, learned = OutcomeMatcher(a, b, excused, alignment, False), LearnedParts(a, b)
        for sequence in strict.sequences():
            for mismatch, roots in _with_roots(sequence, walker(a, b, learned), ignore, Counter()):
                if from_others := [root for root in roots if root.is_from_another_rank]:
                    found.append(difference_from(from_others, mismatch, alignment))
                    break
        matcher = strict if found else matcher
    kept = KeptMatcher(a, b, alignment)
    for sequence in kept.sequences(last_step=min((each.step for each in found), default=inf)):
        traced = kept.that_matter(_with_roots(sequence, walker(a, b, collectives), ignore, ignored))
        found += [difference_from(roots, each, alignment) for each, roots in islice(traced, 1)]
    difference = min(found, key=_earliness, default=None)
    outputs = OutputMatcher(a, b, alignment, ignored_outputs)
    is_hidden = bool(ignored)
    in_outputs = None if difference else _first_in_outputs(outputs, ignore, ignored)
    difference = difference or (None if is_hidden else in_outputs)
    reason = next((problem for trace in (a, b) for problem in problems.problems_of(trace)), None)
    if difference and difference.mismatch.a and difference.mismatch.b and not difference.output:
        reason = None  # two sound outcomes differ, whatever happened later
    elif not difference and not reason and not matcher.matched and not ignored:
        lacking = b if any(p.outcomes for p in a.processes) else a
        if not outputs.has_results or any(map(problems.has_tensors, (a, b))):
            reason = problems.why_no_outcome(lacking)
    steps = _steps_matched(matcher, is_cut=a.cut or b.cut)
    difference = None if reason else difference
    return Comparison(
        a,
        b,
        difference,
        reason,
        steps,
        matcher.harmless,
        ignored,
        matcher.uncompared,
        alignment,
        outputs.harmless,
        ignored_outputs,
        sorted(kept.doubtful),
        in_outputs if is_hidden else None,
    )


def _first_in_outputs(
    outputs: OutputMatcher, ignore: Collection[Place], ignored: Counter[Place]
) -> Difference | None:
    for mismatch in outputs.mismatches():
        site = (written := mismatch.either[0]).site
        lines = [line for line in ignore if line.matches(site.file, site.line)]
        is_shown_there = is_variable(written) and written.output.is_optional and ignored
        if not (lines or is_shown_there):
            return Difference.in_output(mismatch)
        ignored.update(lines)
    return None


def _steps_matched(matcher: OutcomeMatcher, is_cut: bool) -> int:
    """Count the steps that matched. After a cut, that is those of the rank furthest behind."""
    by_rank: Counter[int] = Counter()
    for process, steps in matcher.steps.items():
        by_rank[process.rank] = max(by_rank[process.rank], steps)
    return (min if is_cut else max)(filter(None, by_rank.values()), default=0)


def _with_roots(
    sequence: Iterator[Mismatch], walker: Walker, ignore: Collection[Place], ignored: Counter[Place]
) -> Iterator[tuple[Mismatch, list[Root]]]:
    """Yield each mismatch with its roots, or count it if the ignored lines account for it."""
    culprits: set[Place] = set()
    for mismatch in sequence:
        roots = walker.roots(mismatch)
        lines = {line for root in roots for line in ignore if _starts_at(root, line)}
        culprits |= lines
        kept = [root for root in roots if not any(_starts_at(root, line) for line in lines)]
        if culprits:  # a doubtful root may only be an echo of the ignored one
            kept = [root for root in kept if root.doubt == SURE]
        if kept or not culprits:
            yield mismatch, kept
        else:
            ignored.update(lines or culprits)


def _starts_at(root: Root, line: Place) -> bool:
    return any(spot and line.matches(spot.site.file, spot.site.line) for spot in (root.a, root.b))


def _earliness(difference: Difference) -> tuple[object, ...]:
    # Values that arrive from outside may have been made in another process's difference.
    is_from_outside = difference.kind in ("arrival", "outcome")
    return difference.step, is_from_outside, difference.rank, difference.position
