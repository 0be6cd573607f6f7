"""Puts into words how far apart two runs are, and whether rounding accounts for that."""

from __future__ import annotations

from samebits.compare import Comparison
from samebits.compare.sizes.blind_spots import blind_spots
from samebits.compare.sizes.gaps import Gap, Gaps, Stage
from samebits.compare.sizes.judgement import NOT_BY_ENOUGH, Judgement, Measured, without_noise
from samebits.compare.sizes.origin import Origin, origin_of
from samebits.compare.sizes.series import RunSizes
from samebits.compare.sizes.unsized import differing_outputs
from samebits.compare.written import is_variable
from samebits.report.fields import Magnitude
from samebits.report.words import short_op, short_path, some
from samebits.trace.events import LOSS, PRINTED, Phase, Site

_PHASES: dict[Stage, Phase] = {
    "initial": "setup",
    "data": "data",
    "gradient": "backward",
    "rate": "optimizer",
    "update": "optimizer",
    "kept": "optimizer",
}
_NOT_BY_SITE = "initial", "update", "kept"  # code written by hand for these looks like any other
_NOUNS: dict[Stage, str] = {
    "initial": "the initial values of `{}`",
    "data": "the input of `{}`",
    "output": "the output of `{}`",
    "prediction": "the output of `{}`",
    "loss": "the loss",
    "read": "what is read out",
    "gradient": "the gradient of `{}`",
    "rate": "the learning rate",
    "update": "the update of `{}`",
    "kept": "`{}`",
}
_NO_SIZES = "{} holds no sizes of values, as an older samebits recorded none: record it again"


def described(
    judgement: Judgement, gaps: Gaps, comparison: Comparison, origin: Origin | None
) -> Magnitude:
    """Describe a judgement. `origin` is where closer runs have placed its gap."""
    shown = judgement.shown
    if shown is None:
        return unclear(_why_nothing(gaps) or judgement.why, comparison)
    if judgement.kind == "rounding":
        if blind := next(blind_spots(gaps, shown, comparison), None):
            magnitude = unclear(blind.why, comparison, blind.site)
            magnitude.evidence = f"all that was measured is within the noise: {_sizes(shown)}"
        else:
            magnitude = _at_first_difference("rounding", comparison, None)
            magnitude.summary = judgement.why or "the sides differ by no more than rounding does"
            magnitude.evidence, magnitude.judged_until = _sizes(shown), judgement.judged_until
        magnitude.gap, magnitude.noise = shown.gap.gap, shown.noise
        return magnitude
    if judgement.why == NOT_BY_ENOUGH:  # which is no ground for a place of its own
        magnitude = unclear(judgement.why, comparison)
        magnitude.gap, magnitude.noise = shown.gap.gap, shown.noise
        magnitude.evidence = _sizes(shown)
        return magnitude
    origin = origin or origin_of(shown, gaps.sides, gaps.sides, comparison.alignment)
    gap, site = shown.gap, origin.site
    phase = site.phase if site.kind == "op" and gap.stage not in _NOT_BY_SITE else None
    phase = phase or _PHASES.get(gap.stage, "forward")
    module = site.module if site.kind == "op" and site.module else gap.module
    place = (
        gap.step,
        phase,
        module and module.removeprefix("module."),
        short_path(site.file),
        site.line,
    )
    summary = _summary(gap, origin, gaps) if judgement.kind == "real" else judgement.why
    evidence = _sizes(shown)
    if (proof := judgement.proof) and proof.gap.stage != gap.stage:
        evidence += f"; it moves {_noun(proof.gap)} by {_number(proof.gap.gap)}"
    noise = shown.noise if gaps.noisy else None
    return Magnitude(judgement.kind, *place, gap.gap, noise, summary, evidence)


def unmeasured(comparison: Comparison) -> Magnitude | None:
    """Say how far apart two recordings are, for which no noise can be measured."""
    if comparison.difference is None:
        return None
    if comparison.alignment.origins:
        return unclear("one run was resumed", comparison)
    step = comparison.difference.step
    gaps = Gaps(RunSizes(comparison.a, step), RunSizes(comparison.b, step))
    return described(without_noise(gaps), gaps, comparison, None)


def unclear(why: str, comparison: Comparison, site: Site | None = None) -> Magnitude:
    """Give no answer, at a site or else at the first difference."""
    magnitude = _at_first_difference("unclear", comparison, site)
    magnitude.summary = why
    return magnitude


def notes_on(judgement: Judgement, gaps: Gaps, comparison: Comparison) -> list[str]:
    """Say how far the judgement reaches."""
    notes = []
    for side, name in enumerate(("first", "second")):
        if alone := [f"`{series.name}`" for series in gaps.trained_without_a_partner(side)]:
            notes.append(f"the {name} side trains {some(alone)}, which the other has no like of")
    if (
        (shown := judgement.shown)
        and (since := shown.gap.since) is not None
        and since < shown.gap.step
    ):
        notes.append(f"it may begin from step {since} on: the trace has no sizes in between")
    if judgement.kind != "real" and min(run.eps for run in gaps.sides) > 1e-4:
        notes.append("half precision can hide a small change: float32 tells a thousand times more")
    differing = differing_outputs(comparison) if judgement.kind == "rounding" else []
    if written := [each.either[0] for each in differing if not is_variable(each.either[0])]:
        names = dict.fromkeys("the printed text" if w.name == PRINTED else w.name for w in written)
        notes.append(
            f"different too, but not judged: {some(list(names))}. A mistake that is made after "
            "values have left the framework can hide there"
        )
    if judgement.kind == "rounding" and judgement.judged_until is not None:
        notes.append(
            f"warning: from step {judgement.judged_until} on, rounding alone carries the runs so "
            "far apart that a later change could go unseen, unless in the data or the learning rate"
        )
    return notes


def _at_first_difference(kind: str, comparison: Comparison, site: Site | None) -> Magnitude:
    difference = comparison.closest
    assert difference is not None
    site = site or comparison.alignment.shown(difference.a, difference.b).site
    place = difference.step, site.phase, site.module, short_path(site.file), site.line
    return Magnitude(kind, *place, None, None, "", "")  # type: ignore[arg-type]


def _why_nothing(gaps: Gaps) -> str | None:
    a, b = gaps.sides
    if not (a.series or b.series):
        return "neither side has tensors whose sizes were recorded"
    return next((_NO_SIZES.format(run.trace.folder) for run in (a, b) if not run.series), None)


def _summary(gap: Gap, origin: Origin, gaps: Gaps) -> str:
    if gap.stage == "initial":
        return "the sides begin with other weights"
    if gap.stage == "data":
        return "the sides give their model other data"
    if origin.is_drawn:
        return f"the sides draw other random numbers, in `{short_op(origin.site.op)}`"
    if gap.stage == "rate":
        first, second = (some(list(map("{:g}".format, run.rates[gap.step]))) for run in gaps.sides)
        return f"the learning rate is {first} on the first side and {second} on the second"
    if gap.stage == "update":
        settings = (words for each, words in gaps.other_settings() if each.step == gap.step)
        words = next(settings, None)
        return "the sides make other updates from the same gradients" + f": {words}" * bool(words)
    side = ("first", "second")[origin.side]
    if origin.is_unshared:
        return f"the {side} side's ranks do not average the gradient of `{gap.label}`"
    if gap.stage == "gradient" and not (gap.a and gap.b):
        return f"only the {'first' if gap.a else 'second'} side gives `{gap.label}` a gradient"
    if origin.site.kind != "op" or not origin.is_exact:
        return f"{_noun(gap)} differs by more than rounding"
    return f"the gap leaves the noise at `{short_op(origin.site.op)}`, on the {side} side"


def _sizes(shown: Measured) -> str:
    gap = shown.gap
    said = f"at step {gap.step} the relative gap in {_noun(gap)} is {_number(gap.gap)}"
    if gap.noise is None:
        return said
    return f"{said}, and rounding alone gives {_number(shown.noise)}"


def _noun(gap: Gap) -> str:
    return _NOUNS["loss" if gap.name == LOSS else gap.stage].format(gap.label)


def _number(value: float) -> str:
    return f"{value:.1e}".replace("e-0", "e-") if value < 0.01 else f"{value:.2g}"
