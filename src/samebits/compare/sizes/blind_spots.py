"""Reasons not to call a difference rounding, although every gap is within the noise."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from samebits.compare import Comparison
from samebits.compare.alignment import site_key
from samebits.compare.sizes.gaps import Gap, Gaps
from samebits.compare.sizes.judgement import LOUD, NOTHING, Measured
from samebits.compare.sizes.series import RunSizes
from samebits.compare.sizes.unsized import differing_outputs, unmoved_by_noise
from samebits.probe.sizes import UNSIZED
from samebits.registry import is_compiled
from samebits.report.words import count, short_op
from samebits.trace.events import PRINTED, Kept, Note, Site
from samebits.trace.process import Process

_COARSE = 1e-3  # noise that can hide another rate of decay, or the like
_ONLY_MOVE = "copy", "zero", "empty", "ones", "full"  # their options are dtypes and layouts


class BlindSpot(NamedTuple):
    """Something that differs between the sides and could not be measured."""

    why: str
    site: Site | None = None


def blind_spots(gaps: Gaps, typical: Measured, comparison: Comparison) -> Iterator[BlindSpot]:
    """Yield each of them."""
    a, b = gaps.sides
    for run in a, b:
        notes = (note.text for process in run.processes for note in process.all(Note))
        yield from (BlindSpot(text) for text in notes if text.startswith(UNSIZED))
    fewer, more = sorted((a, b), key=lambda run: run.trace.steps)
    if fewer.trace.steps < more.trace.steps and not fewer.trace.was_cut_short:
        steps = count(fewer.trace.steps, "step")
        yield BlindSpot(f"one side ends after {steps}, and the other goes on")
    if a.trace.steps and not any(gap.stage == "update" for gap in gaps.all):
        yield BlindSpot("no parameter of one side has its like in the other")
    if any(map(_has_other_learners, (a, b))):
        yield BlindSpot("several processes run a model one after another: compare one at a time")
    for gap, words in gaps.other_settings():
        why = f"the optimizer's {words}, but what that does is within the noise"
        yield BlindSpot(why, gap.b and gap.b.site)
    yield from _kept_by_one_side(gaps)
    yield from _unlike_reads(gaps)
    if typical.gap.stage == "prediction" and _has_other_results(gaps, comparison):
        yield BlindSpot(NOTHING)  # no rounding reached what was read, so none explains them
    if written := unmoved_by_noise(gaps, comparison):
        what = "what this line prints" if written.name == PRINTED else f"`{written.name}`"
        why = f"{what} differs, though rounding alone leaves it as it is"
        yield BlindSpot(f"{why}: if that is meant, leave it out with --ignore-output", written.site)
    if typical.noise > _COARSE and not gaps.is_split_otherwise:
        yield from _other_options(a.processes[0], b.processes[0], typical.gap.step)


def why_updates_mislead(gap: Gap, gaps: Gaps) -> str | None:
    """Give a reason not to call this gap real that lies in how the steps are taken, if any."""
    if gap.stage == "initial":
        return None
    seen = [gap.step in run.steps_with_gradients for run in gaps.sides]
    if gap.stage in ("update", "kept") and not all(seen) and (any(seen) or gap.gap < LOUD):
        return "the updates leave the noise, but the gradients that would tell why are out of sight"
    is_early = gap.step == 0 and gap.stage in ("data", "output", "loss", "gradient")
    if is_early and len({_stands_still(run) for run in gaps.sides}) > 1:
        return "one side's optimizer saves up gradients, so the steps do not line up"
    return None


def _stands_still(run: RunSizes) -> bool:
    """Tell whether the first step leaves every parameter as it was."""
    firsts = ((s.first, run.related(s, "parameter").get(0)) for s in run.of_kind("initial"))
    return all(before.sketch.values == after.sketch.values for before, after in firsts if after)


def _has_other_learners(run: RunSizes) -> bool:
    others = (p for p in run.trace.processes if p not in run.processes and p.role != "loader")
    return any(p.steps or any(site.module for site in p.sites if p.outcomes) for p in others)


def _has_other_results(gaps: Gaps, comparison: Comparison) -> bool:
    reads = [point for _, point in gaps.unequal_reads]
    reads += [series.first for side in gaps.unpaired for series in side if series.kind == "read"]
    return any(not point.site.library for point in reads) or bool(differing_outputs(comparison))


def _kept_by_one_side(gaps: Gaps) -> Iterator[BlindSpot]:
    """Find averaged weights and the like that only one side updates."""
    alone = [[series for series in side if series.kind == "kept"] for side in gaps.unpaired]
    # An optimizer that is written out keeps its moments in plain sight.
    one, other = ({step.optimizer for step in run.processes[0].steps} for run in gaps.sides)
    for side, name in enumerate(("first", "second")):
        process = gaps.sides[1 - side].processes[0]
        idle = {process.sites[kept.site].module for kept in process.all(Kept)}
        for series in alone[side] if not alone[1 - side] else ():
            if one == other or series.name in idle:
                yield BlindSpot(f"only the {name} side updates `{series.name}`", series.first.site)


def _unlike_reads(gaps: Gaps) -> Iterator[BlindSpot]:
    a, b = gaps.sides
    is_cut = a.trace.was_cut_short or b.trace.was_cut_short
    last = min(a.trace.steps, b.trace.steps) if is_cut else None
    predicted = {gap.step for gap in gaps.all if gap.stage == "prediction"}
    for step, point in gaps.unequal_reads:
        if step != last and step not in predicted and not gaps.is_split_otherwise:
            yield BlindSpot("one side reads more values here, so none was judged", point.site)
    ours, theirs = (
        [s for s in side if s.kind == "read" and (last is None or s.first.sketch.step < last)]
        for side in gaps.unpaired
    )
    if ours and theirs and not gaps.is_split_otherwise:
        yield BlindSpot(
            "each side reads a result that the other has no like of", theirs[0].first.site
        )


def _other_options(one: Process, other: Process, step: int) -> Iterator[BlindSpot]:
    """Find calls that both sides make on like tensors, but with other numbers or options."""
    ours, theirs = _options_by_call(one, step), _options_by_call(other, step)
    for call, (site, keys) in theirs.items():
        if call in ours and keys.isdisjoint(ours[call][1]):
            why = f"`{short_op(site.op)}` is given other numbers or options, and the noise"
            yield BlindSpot(f"{why} is so large that it could hide what they do", site)


def _options_by_call(process: Process, step: int) -> dict[object, tuple[Site, set[int]]]:
    ends = [0, *(each.end for each in process.steps[: step + 1]), process.row_count]
    found: dict[object, set[int]] = defaultdict(set)
    sites: dict[object, Site] = {}
    for row in range(*ends[step : step + 2]) if process.row_count else ():
        site, form = process.site_of(row), process.form_of(row)
        is_computed = site.kind == "op" and not any(word in site.op for word in _ONLY_MOVE)
        is_computed &= not is_compiled(site.op)  # its options are its whole graph
        if is_computed and "float" in form.dtype and site.phase in ("forward", "optimizer"):
            call = site_key(site), site.library, site.module, tuple(form.shape)
            found[call].add(int(process.rows.key[row]))
            sites[call] = site
    return {call: (sites[call], keys) for call, keys in found.items()}
