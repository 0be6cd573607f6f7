"""Places a gap that has left the noise, and takes it back if rounding made it after all."""

from __future__ import annotations

from typing import NamedTuple

from samebits.compare.alignment import Alignment
from samebits.compare.sizes.blind_spots import why_updates_mislead
from samebits.compare.sizes.gaps import Gaps
from samebits.compare.sizes.judgement import (
    Judgement,
    Measured,
    judge,
    judge_past_a_turn,
    looks_like_a_turn,
    measure,
)
from samebits.compare.sizes.origin import Origin, makes_a_choice, origin_of
from samebits.compare.sizes.series import RunSizes
from samebits.diagnose.planner import Plan
from samebits.diagnose.sides import NAMES, Sides
from samebits.run.experiment import CommandLine, RunError

_UNCOMPILED = "TORCHDYNAMO_DISABLE", "1"
_TIE = "the sides make another choice here from nearly equal values, as a last bit can bring about"
_SWITCH = "only some gradients leave the noise, as they also do when a last bit switches a ReLU"


class Placed(NamedTuple):
    """A judgement, with the gaps that it rests on and the operation where its gap begins."""

    judgement: Judgement
    gaps: Gaps
    measured: list[Measured]
    origin: Origin | None = None


def judged(gaps: Gaps) -> Placed:
    """Judge gaps whose noise is known."""
    measured = measure(gaps.all, max(run.eps for run in gaps.sides))
    return Placed(judge(measured), gaps, measured)


def place(found: Placed, later: dict[int, RunSizes], alignment: Alignment) -> Placed:
    """Find the origin, with the help of a later run of either side that sketched operations."""
    judgement, gaps, measured, _ = found
    if (shown := judgement.shown) is None or judgement.kind == "rounding":
        return found
    runs = list(gaps.sides)
    for side, run in later.items():
        if shown.gap.step in run.operations and shown.gap.step not in runs[side].operations:
            runs[side] = run
    origin = origin_of(shown, gaps.sides, runs, alignment)
    sites = (site for run in runs for site in run.processes[0].sites)
    may_turn = any(run.is_compiled for run in runs) or any(map(makes_a_choice, sites))
    if why := why_updates_mislead(shown.gap, gaps):
        judgement = judgement._replace(kind="unclear", why=why)
    elif not looks_like_a_turn(judgement, measured):
        judgement = (
            judgement._replace(kind="unclear", why=_TIE) if origin.is_a_choice else judgement
        )
    elif origin.is_a_choice:
        return found._replace(judgement=judge_past_a_turn(measured, shown))
    elif may_turn and not origin.is_exact:
        judgement = judgement._replace(kind="unclear", why=_SWITCH)
    return found._replace(judgement=judgement, origin=origin)


def uncompiled(sides: Sides, found: Placed) -> Plan[Placed | None]:
    """Look for a real gap again without `torch.compile`, which hides modules and operations.

    Return None if it is not there then, or if no side compiles.
    """
    proof, runs = found.judgement.proof, list(found.gaps.sides)
    if proof is None:
        return None
    step, why = proof.gap.step, "to see inside the compiled regions"
    for side, command in enumerate(sides.given):
        ops = (site.op for process in runs[side].processes for site in process.sites)
        if isinstance(command, CommandLine) and any(op.startswith("torch.compile") for op in ops):
            command = command._replace(variables=(*command.variables, _UNCOMPILED))
            purpose = f"the {NAMES[side]} side without the compiler"
            try:
                trace = yield from sides.run(
                    command, purpose, why, operations_at=step, steps=step + 1
                )
            except RunError:
                return None
            runs[side] = RunSizes(trace)
    if runs == list(found.gaps.sides):
        return None
    gaps = Gaps(runs[0], runs[1], found.gaps.noisy)
    # The run with noise may have had no modules either.
    slopes = sorted(
        m.noise for m in found.measured if (m.gap.stage, m.gap.step) == ("gradient", step)
    )
    usual = slopes[len(slopes) // 2] if slopes else proof.noise
    gaps.all = [gap._replace(noise=usual) if gap.noise is None else gap for gap in gaps.all]
    again = judged(gaps)
    # Chance would not give a gap of the same size twice.
    twins = (m.gap.gap for m in again.measured if m.gap[:3] == proof.gap[:3])
    is_the_same = any(abs(gap - proof.gap.gap) < max(3 * proof.noise, gap / 100) for gap in twins)
    sides.journal.conclude("the gap is the same" if is_the_same else "the gap is not the same")
    return again if is_the_same and again.judgement.kind == "real" else None
