"""Finds which of the differences between two commands is the one that matters."""

from __future__ import annotations

import math
from collections.abc import Callable

from samebits.causes.environment.inside import CAUSE
from samebits.compare.sizes.gaps import Gaps
from samebits.compare.sizes.judgement import Measured
from samebits.compare.sizes.series import RunSizes
from samebits.diagnose.command_parts import Part, Parts
from samebits.diagnose.planner import Plan
from samebits.diagnose.sides import Sides
from samebits.report.fields import Finding
from samebits.report.model import Report
from samebits.run.experiment import CommandLine, RunError

Trial = Callable[[list[Part]], Plan[bool]]

_LIKE = 100  # times as large a gap is still taken for the same rounding
_ADVICE = {
    "real": "if the sides should compute the same, look for a bug in what that turns on",
    "rounding": "to get the same bits, make this the same on both sides",
}


def blame(sides: Sides, report: Report, gaps: Gaps, proof: Measured | None) -> Plan[list[Finding]]:
    """Name the parts of the command that bring the gap, which is real if it has a `proof`."""
    (a, b), magnitude = sides.given, report.magnitude
    assert magnitude is not None
    if not (isinstance(a, CommandLine) and isinstance(b, CommandLine)):
        return []
    parts = Parts(a, b)
    if magnitude.kind == "unclear" or all(part.is_a_script for part in parts.differing):
        return []
    step = proof.gap.step if proof else next(gaps.unequal(), gaps.all[0]).step

    def brings_it(chosen: list[Part]) -> Plan[bool]:
        purpose = f"the first side with {' and '.join(map(str, chosen))}"
        command, why = parts.mixed(chosen), "to see which difference matters"
        trace = yield from sides.run(command, purpose, why, operations_at=None, steps=step + 1)
        is_there = _has_the_gap(Gaps(gaps.sides[0], RunSizes(trace)), proof, gaps)
        sides.journal.conclude("the gap is there" if is_there else "the gap is not there")
        return is_there

    try:
        needed = yield from _needed(parts.differing, [], brings_it)
    except RunError as error:
        why = str(error).splitlines()[0]
        report.notes.append(f"a mixture of the two commands failed, so none is blamed: {why}")
        return []
    others = [part for part in parts.differing if part not in needed]
    evidence = (
        "each of them is needed for it" if needed[1:] else "the commands differ in nothing else"
    )
    if others:
        evidence = f"the first side gets the gap with {'these' if needed[1:] else 'this'} alone"
    summary = f"the gap comes with {' and '.join(map(str, needed))}"
    told = summary, evidence, _ADVICE[magnitude.kind]
    return [Finding(CAUSE, magnitude.file, magnitude.line, None, "confirmed", *told)]


def _needed(parts: list[Part], kept: list[Part], brings_it: Trial) -> Plan[list[Part]]:
    """Return as few of the parts as bring the gap beside those `kept`. All of them together do."""
    if len(parts) == 1:
        return parts
    first, second = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    for half in second, first:
        if (yield from brings_it(kept + half)):
            return (yield from _needed(half, kept, brings_it))
    first = yield from _needed(first, kept + second, brings_it)
    return first + (yield from _needed(second, kept + first, brings_it))


def _has_the_gap(mixed: Gaps, proof: Measured | None, whole: Gaps) -> bool:
    if proof is None:
        # Half of a harmless change, such as a smaller batch without more of them, is a real one.
        found = list(mixed.unequal())
        usual = (gap.gap for gap in whole.all if found and gap.step <= found[-1].step)
        return 0 < max((gap.gap for gap in found), default=0) < _LIKE * max(usual, default=0)
    wanted = proof.gap
    # Another part may bring rounding that is coarser than this noise, but not a gap of this size.
    least = max(math.sqrt(wanted.gap * proof.noise), wanted.gap / 4)
    here = (gap for gap in mixed.all if (gap.stage, gap.step) == (wanted.stage, wanted.step))
    return any(gap.a == wanted.a and gap.gap > least for gap in here)
