"""Tells from the gaps and the noise whether two runs differ by more than rounding.

Only what a user would call a result decides: gradients, updates, kept tensors and what is read
out. A module's output may differ where nothing uses it, as at padding, so it mostly gives the
place.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate, groupby
from typing import Literal, NamedTuple

import numpy as np

from samebits.compare.sizes.gaps import Gap, Gaps, Stage

Kind = Literal["rounding", "real", "unclear"]

LOUD = 0.3  # noise under which a bug could hide
NOT_BY_ENOUGH = "the gap is more than rounding gave, but not by enough to be sure"
_BEYOND = 2
_TURNED, _MOST_OF_A_TURN = 1e-4, 0.2  # what one ReLU that switches does to a gradient
_QUIETER = 10
NOTHING = "the difference is in no value whose size was recorded"
_LEAP = "the gap leaps here, but the sides have been apart since a ReLU switched in step {}"
_DECISIVE: tuple[Stage, ...] = "read", "gradient", "rate", "update", "kept"
_GIVEN: tuple[Stage, ...] = "initial", "data"


class _Limits(NamedTuple):
    """How many times the noise a gap must be, to be doubtful and to be real."""

    most: tuple[float, float]  # in a quarter of a stage's tensors
    one: tuple[float, float]


_FINE = _Limits((5, 12), (15, 50))
_OF_HALVES = _Limits((3, 5), (8, 15))  # their noise is that of storing results, and easy to imitate
# One number may be a count of choices, each of which a last bit can turn.
_OF_READS = _Limits((100, 2000), (100, 2000))


class Measured(NamedTuple):
    """A gap, with the noise against which it is judged."""

    gap: Gap
    noise: float
    limits: _Limits

    @property
    def ratio(self) -> float:
        """How many times the noise it is."""
        return self.gap.gap / self.noise if self.noise else np.inf if self.gap.gap else 0.0

    @property
    def level(self) -> int:
        """Whether this gap by itself is within the noise (0), doubtful (1) or beyond it (2)."""
        return _level(self.ratio, self.limits.one)


class Judgement(NamedTuple):
    """The answer, and the gaps that show it."""

    kind: Kind
    shown: Measured | None = None  # where it leaves the noise, or else a typical early gap
    proof: Measured | None = None  # the result that is beyond the noise
    why: str = ""  # it is unclear, or is rounding although it is beyond the noise
    judged_until: int | None = None  # the step from which the noise is loud


def measure(gaps: Iterable[Gap], eps: float) -> list[Measured]:
    """Give each gap that has any its noise, which is never less than is usual around it.

    The noise of a single small tensor may be next to nothing by luck. `eps` is that of the coarser
    side.
    """
    measured: list[Measured] = []
    of_model = 0.0
    slopes: dict[str, tuple[float, float]] = {}  # the largest gap and noise of each gradient so far
    for (_, stage), group in groupby(gaps, lambda gap: (gap.step, gap.stage)):
        every = list(group)
        if not (known := [gap for gap in every if gap.noise is not None]):
            continue
        usual = float(np.median([gap.noise or 0.0 for gap in known]))
        of_model = usual if stage in ("output", "prediction") else of_model
        floor = of_model if stage in ("read", "loss") else 0.0 if stage in _GIVEN else usual
        limits = _OF_READS if stage == "read" else _OF_HALVES if eps > 1e-4 else _FINE
        # What the side with noise does not train has no noise of its own.
        for gap in every if stage in ("gradient", "update") else known:
            noise = max(gap.noise or 0.0, gap.least, floor)
            apart, of_noise = slopes.get(gap.name, (0.0, 0.0))
            if stage == "gradient":
                slopes[gap.name] = max(apart, gap.gap), max(of_noise, noise)
            elif stage == "update" and of_noise > _QUIETER * apart and of_noise > _TURNED:
                # The noise has turned a choice and the sides have not, so it would hide too much.
                noise = min(noise, max(noise * _QUIETER * apart / of_noise, 8 * gap.least))
            measured.append(Measured(gap, noise, limits))
    return measured


def judge(measured: Sequence[Measured]) -> Judgement:
    """Go through the steps, and stop at the first in which a result is beyond the noise."""
    doubt: Judgement | None = None
    loud_from: int | None = None
    first: Measured | None = None
    given: list[Measured] = []
    for step, of_step in groupby(measured, lambda each: each.gap.step):
        stages = {s: list(g) for s, g in groupby(of_step, lambda each: each.gap.stage)}
        given += stages.get("initial", ())
        levels = {stage: _level_of(group) for stage, group in stages.items()}
        if proof := _proof(stages, levels):
            places = [*given, *(each for group in stages.values() for each in group)]
            if proof.gap.stage == "read" and levels.get("prediction") == 0:
                places = stages["read"]  # other weights that predict the same, as fused ones do
            return Judgement("real", _first_beyond(places, proof), proof)
        doubt = doubt or _doubt(stages, levels)
        results = [each for s in _DECISIVE for each in stages.get(s, ()) if each.gap.gap]
        if results:
            typical = _typical([m for m in results if m.gap.stage == _most_telling(results)])
            first = first or typical
            if loud_from is None and typical.noise > LOUD:
                loud_from = step
    if doubt:
        return doubt
    if first is None:  # as when the same tokens are picked from other last bits
        moved = (each for each in measured if each.gap.stage == "prediction" and each.gap.gap)
        first = next(moved, None)
    if first is None:
        return Judgement("unclear", why=NOTHING)
    if loud_from == first.gap.step:
        return Judgement("unclear", first, why="rounding alone moves the results too far to tell")
    return Judgement("rounding", first, judged_until=loud_from)


def looks_like_a_turn(judgement: Judgement, measured: Sequence[Measured]) -> bool:
    """Tell whether a gap is as a ReLU would make it, whose input a last bit took across zero.

    The forward pass is then as ever, and so are the gradients that come before it.
    """
    if not (shown := judgement.shown) or shown.gap.stage != "gradient":
        return False
    of_step = [each for each in measured if each.gap.step == shown.gap.step]
    slopes = [each for each in of_step if each.gap.stage == "gradient"]
    is_quiet = not any(each.level for each in of_step if each.gap.stage in ("output", "loss"))
    is_small = _typical(slopes).gap.gap < _MOST_OF_A_TURN and shown.gap.gap < _MOST_OF_A_TURN
    return is_quiet and is_small and not all(each.level for each in slopes)


def judge_past_a_turn(measured: Sequence[Measured], turned: Measured) -> Judgement:
    """Judge again, going from this gap's step on only by the data and the learning rates."""
    step = turned.gap.step
    fed = {m.gap.step for m in measured if m.gap.stage == "data" and m.gap.gap > LOUD}
    judgement = judge(
        [
            each
            for each in measured
            if each.gap.step < step or each.gap.stage == "rate" or each.gap.step in fed
        ]
    )
    if judgement.kind != "real" and (leap := _leap_after(measured, step)):
        return Judgement("unclear", leap, why=_LEAP.format(step))
    if judgement.shown is None:
        judgement = Judgement("rounding", turned, why="a last bit switches a ReLU or the like")
    return judgement._replace(judged_until=step)


def _leap_after(measured: Sequence[Measured], turned: int) -> Measured | None:
    """Return a later gradient whose gap has grown at once, by more than another switch gives."""
    slopes = (each for each in measured if each.gap.stage == "gradient" and each.gap.step >= turned)
    typical = [_typical(list(group)) for _, group in groupby(slopes, lambda each: each.gap.step)]
    largest = accumulate((each.gap.gap for each in typical), max)
    leaps = zip(largest, typical[1:], strict=False)
    return next((m for before, m in leaps if m.gap.gap > max(10 * before, _MOST_OF_A_TURN)), None)


def without_noise(gaps: Gaps) -> Judgement:
    """Find the first gap. It is real only where the sides were given something else altogether."""
    first = [Measured(gap, gap.least, _FINE) for gap in gaps.unequal()]
    if not (first := [each for each in first if each.gap.step == first[0].gap.step]):
        return Judgement("unclear", why=NOTHING)
    results = [each for each in first if each.gap.stage in _DECISIVE] or first
    typical = _typical([each for each in results if each.gap.stage == _most_telling(results)])
    given = [each for each in first if each.gap.stage in _GIVEN and each.gap.gap > LOUD]
    if given and typical.gap.gap > LOUD:
        return Judgement("real", given[0], typical)
    return Judgement(
        "unclear", typical, why="the noise is measured only for a side that is a command"
    )


def _proof(stages: dict[Stage, list[Measured]], levels: dict[Stage, int]) -> Measured | None:
    """Return a gap that shows this step's results to be beyond the noise, or None."""
    beyond = [stage for stage in _DECISIVE if levels.get(stage) == _BEYOND]
    # Noise reaches the loss and the predictions less than it does the gradients.
    if levels.get("output") == _BEYOND == levels.get("loss"):
        beyond.append("loss")
    if levels.get("prediction") == _BEYOND and any(m.ratio > 3 for m in stages.get("read", ())):
        beyond.append("prediction")
    return max(stages[beyond[0]], key=lambda each: each.ratio) if beyond else None


def _doubt(stages: dict[Stage, list[Measured]], levels: dict[Stage, int]) -> Judgement | None:
    for stage in *_DECISIVE, "prediction":
        if levels.get(stage):
            shown = max(stages[stage], key=lambda each: each.ratio)
            why = NOT_BY_ENOUGH
            if stage == "prediction":
                why = "the model's output is beyond the noise, but nothing that is read from it is"
            return Judgement("unclear", shown, why=why)
    if levels.get("output") == _BEYOND and "gradient" in stages:
        shown = next(each for each in stages["output"] if each.level)
        if shown.gap.gap < _FINE.one[1] * _typical(stages["gradient"]).noise:
            why = "a module's output is beyond the noise, and the gradients are too noisy to tell"
            return Judgement("unclear", shown, why=why + " whether that matters")
    return None


def _first_beyond(places: Sequence[Measured], proof: Measured) -> Measured:
    """Return where the gap begins. In the backward pass, that is at the model's end."""
    # What is far smaller than its effect is more likely an outlier of the noise than the cause.
    least = min(proof.ratio, proof.limits.one[1])
    beyond = [each for each in places if each.level and each.ratio >= least / 2] or [proof]
    first = [each for each in beyond if each.gap.stage == beyond[0].gap.stage]
    return first[-1] if first[0].gap.stage == "gradient" else first[0]


def _most_telling(results: Sequence[Measured]) -> Stage:
    stages = {each.gap.stage for each in results}
    order: tuple[Stage, ...] = "gradient", "update", "kept", "read", "rate"
    return next((stage for stage in order if stage in stages), results[0].gap.stage)


def _typical(group: Sequence[Measured]) -> Measured:
    return sorted(group, key=lambda each: each.gap.gap)[len(group) // 2]


def _level_of(group: Sequence[Measured]) -> int:
    """Judge a stage. Many tensors say more than one, so they need not be as far out."""
    alone = max(each.level for each in group)
    if len(group) < 4:
        return alone
    ordered = sorted(group, key=lambda each: each.ratio)
    quartile = ordered[(3 * len(group) - 1) // 4]
    return max(alone, _level(quartile.ratio, quartile.limits.most))


def _level(ratio: float, limits: tuple[float, float]) -> int:
    return sum(ratio > limit for limit in limits)
