"""The plan of a comparison: run both sides, measure the noise, and see that they repeat.

That takes four runs. Only one side is run again as it is, since the run with noise vouches for the
other: chance there could make the noise larger, but never the gap.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from samebits.compare import Comparison, compare
from samebits.compare.sizes.figures import sizes_of
from samebits.compare.sizes.gaps import Gaps, Noisy
from samebits.compare.sizes.judgement import (
    looks_like_a_turn,
)
from samebits.compare.sizes.series import RunSizes
from samebits.diagnose import magnitude
from samebits.diagnose.halving import blame
from samebits.diagnose.placing import Placed, judged, place, uncompiled
from samebits.diagnose.planner import Plan
from samebits.diagnose.recordings import compare_recordings
from samebits.diagnose.sides import NAMES, Sides
from samebits.probe.settings import Noise, Steering
from samebits.remedies.modes import applied
from samebits.remedies.pins import DEFAULT_PINS, KERNEL_PINS, as_text
from samebits.report.figures import Sizes
from samebits.report.model import Report
from samebits.report.words import at
from samebits.run.experiment import RunError
from samebits.trace.events import Phase

# The kernels may be the very thing that is compared, and their races are rounding.
_PINS = [pin for pin in DEFAULT_PINS if pin not in KERNEL_PINS]
_AGAIN = Steering(variant=1)
_PINNED = "the {} side differs from itself, from {} on, so both were compared under `--pin {}`"
_RACES = "the {} side does not repeat its own last bits, from {} on: `samebits check` tells why"
_UNSTEADY = "the {} side differs from itself, from {} on: `samebits check` tells why"
_RECORD_PINNED = "; or record the trace with `--seed 0`, whose pins then hold for the command too"


class Answer(NamedTuple):
    """The report, and what its page draws."""

    report: Report
    comparison: Comparison | None = None
    sizes: Sizes | None = None


class _UnsteadyError(Exception):
    """A side differs from itself by chance. The arguments are its name and the place."""

    def __init__(self, side: int, place: str, answer: Answer) -> None:
        super().__init__(NAMES[side], place)
        self.answer = answer


def plan_comparison(sides: Sides) -> Plan[Answer]:
    """Ask for every run that a comparison needs, and return its answer."""
    try:
        answer = yield from _with_chance_pinned(sides)
    except RunError as error:
        answer = Answer(Report(reason=str(error)))
    answer.report.runs_launched = len(sides.journal.entries)
    answer.report._display = replace(answer.report._display, leads_with_magnitude=True)
    return answer


def _with_chance_pinned(sides: Sides) -> Plan[Answer]:
    notes: list[str] = []
    while True:
        try:
            answer = yield from _compare(sides)
        except _UnsteadyError as error:
            if not (notes or sides.stored):
                sides.modes = applied(_PINS, sides.modes)
                notes.append(_PINNED.format(*error.args, ",".join(map(as_text, _PINS))))
                continue
            answer = error.answer
            assert answer.comparison is not None
            why = _UNSTEADY.format(*error.args) + _RECORD_PINNED * (not sides.modes.pins)
            answer.report.magnitude = magnitude.unclear(why, answer.comparison)
            answer.report.findings = []
        answer.report.notes[:0] = notes
        return answer


def _compare(sides: Sides) -> Plan[Answer]:
    a, b = (yield from sides.first_run(0)), (yield from sides.first_run(1))
    report, comparison = compare_recordings(a, b, sides.options.ignored_outputs)
    answer = Answer(report, comparison)
    if comparison.difference is None:
        return answer
    runs = [RunSizes(a), RunSizes(b)]
    gaps, live = Gaps(runs[0], runs[1]), [side for side in (0, 1) if sides.is_live(side)]
    if not (live and any(gap.gap for gap in gaps.all)):
        report.magnitude = magnitude.unmeasured(comparison)
        for side in live:
            yield from _repeat(sides, side, runs[side], answer, None)
        return answer

    first = yield from _with_noise(sides, gaps, comparison)
    if found := (yield from uncompiled(sides, first)):
        found = place(found, {}, comparison.alignment)
    else:
        found = place(first, (yield from _later_runs(sides, first, answer)), comparison.alignment)
    judgement = found.judgement
    report.magnitude = magnitude.described(judgement, found.gaps, comparison, found.origin)
    report.notes[:0] = magnitude.notes_on(judgement, found.gaps, comparison)
    proof = judgement.proof if judgement.kind == "real" else None
    report.findings = yield from blame(sides, report, found.gaps, proof)
    return answer._replace(sizes=judgement.shown and sizes_of(found.measured, judgement.shown))


def _with_noise(sides: Sides, gaps: Gaps, comparison: Comparison) -> Plan[Placed]:
    """Run the coarser side with noise, or else the simpler one, and judge the gaps by it."""
    runs, live = gaps.sides, [side for side in (0, 1) if sides.is_live(side)]
    noisy = max(live, key=lambda n: (runs[n].eps, not runs[n].is_compiled, -len(runs[n].processes)))
    coarser = runs[1 - noisy].eps * (runs[1 - noisy].eps > runs[noisy].eps)
    # Without both sides' operations a turned choice cannot be proved, so the noise must have them.
    is_opaque = len(live) < 2 or any(run.is_compiled for run in runs)
    noise = _noise_for(gaps, comparison)._replace(eps=coarser, turns_ties=is_opaque)
    noise = noise._replace(coarsest=max(run.eps for run in runs))
    purpose, why = f"the {NAMES[noisy]} side with noise", "to see how far rounding alone carries"
    steering = _AGAIN._replace(noise=noise)
    trace = yield from sides.run(sides.given[noisy], purpose, why, steering, _likeliest_step(gaps))
    found = judged(Gaps(*runs, Noisy(noisy, RunSizes(trace))))
    sides.journal.conclude(f"beside this noise, the difference is {found.judgement.kind}")
    return found


def _later_runs(sides: Sides, found: Placed, answer: Answer) -> Plan[dict[int, RunSizes]]:
    """Repeat the side whose chance could mislead, and return the latest run of each side."""
    judgement, gaps, measured, _ = found
    assert gaps.noisy is not None
    side = gaps.noisy.side
    if judgement.kind == "real" or looks_like_a_turn(judgement, measured):
        side = 1 - side if sides.is_live(1 - side) else side
    step = judgement.shown.gap.step if judgement.shown and judgement.kind != "rounding" else None
    again = yield from _repeat(sides, side, gaps.sides[side], answer, step)
    return {gaps.noisy.side: gaps.noisy.sizes, side: again}


def _repeat(
    sides: Sides, side: int, first: RunSizes, answer: Answer, operations_at: int | None
) -> Plan[RunSizes]:
    """Run a side again, and raise if chance has changed its tensors."""
    purpose, why = f"the {NAMES[side]} side again", "to see whether it repeats"
    trace = yield from sides.run(sides.given[side], purpose, why, _AGAIN, operations_at)
    comparison = compare(
        first.trace.reopened(), trace, ignored_outputs=sides.options.ignored_outputs
    )
    difference = comparison.difference
    sides.journal.conclude("it differs from itself" if difference else "it repeats")
    is_irrelevant = difference and difference.output and answer.report.magnitude is None
    if difference and not is_irrelevant:
        where = at(difference.spot.site.file, difference.spot.site.line)
        if difference.kind != "kernel":
            raise _UnsteadyError(side, where, answer)
        answer.report.notes.append(_RACES.format(NAMES[side], where))
    return RunSizes(trace)


def _noise_for(gaps: Gaps, comparison: Comparison) -> Noise:
    """Begin where the sides first differ. Noise from before would only blur what comes then."""
    assert comparison.difference is not None
    phases: dict[str, Phase] = {"initial": "setup", "data": "data", "gradient": "backward"}
    phases |= dict.fromkeys(["rate", "update", "kept"], "optimizer")
    first = next(gaps.unequal(), None)
    if first is None or comparison.difference.step < first.step:
        return Noise(comparison.difference.step, "forward")
    return Noise(first.step, phases.get(first.stage, "forward"))


def _likeliest_step(gaps: Gaps) -> int:
    """Guess where a real gap begins: where the largest gap grows most."""
    largest: dict[int, float] = {}
    for gap in gaps.all:
        if gap.stage in ("loss", "gradient", "read"):
            largest.setdefault(gap.step, 0.0)
            largest[gap.step] += gap.gap if gap.stage != "gradient" else min(gap.gap, 1e-3) / 10
    before, growth = max(run.eps for run in gaps.sides) or 1e-7, {}
    for step, size in largest.items():
        growth[step], before = size / before, max(before, size)
    return max(list(growth)[1:], key=growth.__getitem__, default=0)
