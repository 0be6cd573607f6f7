"""The relative gap between two runs at each place and step, and what noise gives there."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple, get_args

from samebits.compare.sizes.pairing import pair_series
from samebits.compare.sizes.scales import scales_between
from samebits.compare.sizes.series import Point, RunSizes, Series
from samebits.compare.step_losses import apart, whole_losses
from samebits.trace import sketch
from samebits.trace.events import LOSS
from samebits.trace.sketch import EMPTY, Summary

# In the order in which they come in a step.
Stage = Literal[
    "initial", "data", "output", "loss", "prediction", "read", "gradient", "rate", "update", "kept"
]
STAGES: tuple[Stage, ...] = get_args(Stage)

_OF_SKETCHES = 1e-12  # how far their own sums may be off


class Gap(NamedTuple):
    """How far apart the two sides are at one place in one step, relative to the values there."""

    stage: Stage
    name: str
    step: int
    gap: float
    noise: float | None  # between one side and its run with noise
    least: float  # what storing the values in their dtype can do
    a: Point | None
    b: Point | None
    since: int | None = None  # the first step of an update that spans several

    @property
    def label(self) -> str:
        """The name as the user knows it: without the model's class, where there is more."""
        name = re.sub(r"( \(no grad\))?:\d+$", "", self.name)
        if self.stage == "read":
            return os.path.basename(self.name)
        return name if self.stage == "kept" else name.partition(".")[2] or name

    @property
    def module(self) -> str | None:
        """The module that it belongs to."""
        if self.stage in ("initial", "gradient", "update"):
            return self.label.rpartition(".")[0] or None
        return self.label if self.stage in ("output", "prediction") and self.name != LOSS else None


class Noisy(NamedTuple):
    """A run with noise, and which side it is a run of."""

    side: int
    sizes: RunSizes


class Gaps:
    """The gaps between two runs, in the order of the run."""

    def __init__(self, a: RunSizes, b: RunSizes, noisy: Noisy | None = None) -> None:
        self.sides, self.noisy = (a, b), noisy
        self.pairs = pair_series(a, b)
        self._scales = scales_between(a, b, self.pairs)
        paired = {series for pair in self.pairs for series in pair}
        self.unpaired = [[s for s in run.series.values() if s not in paired] for run in (a, b)]
        self.unequal_reads: list[tuple[int, Point]] = []  # of other numbers of values
        self.is_split_otherwise = any(
            len(losses) != len(b.losses[step])
            for step, losses in list(a.losses.items())[:1]
            if step in b.losses
        )
        found = [gap for pair in self.pairs for gap in self._of_pair(*pair)]
        found += [*self._of_losses(), *self._of_rates()]
        if not self.is_split_otherwise:  # then it is the loss that was scaled
            is_scaled = {step for step, scale in self._scales.items() if scale != 1}
            found = [
                g for g in found if g.stage not in ("output", "loss") or g.step not in is_scaled
            ]
        order = {series.name: n for n, series in enumerate(b.series.values())}
        self.all = sorted(
            found, key=lambda g: (g.step, STAGES.index(g.stage), order.get(g.name, 0))
        )

    def unequal(self) -> Iterator[Gap]:
        """Yield the gaps that are more than the sketches' own rounding."""
        least = _OF_SKETCHES * any(run.eps > _OF_SKETCHES for run in self.sides)
        return (gap for gap in self.all if gap.gap > least)

    def other_settings(self) -> Iterator[tuple[Gap, str]]:
        """Yield each gradient that the optimizers treat with other settings, and words for that."""
        for gap in self.all:
            ours, theirs = ((point and point.sketch.settings) or {} for point in (gap.a, gap.b))
            for name in (name for name in ours if name in theirs):
                if apart(ours[name], theirs[name]) > 1e-6:
                    values = f"{ours[name]:g} on the first side and {theirs[name]:g} on the second"
                    yield gap, f"`{name}` for `{gap.label}` is {values}"

    def trained_without_a_partner(self, side: int) -> list[Series]:
        """List the parameters that one side trains, and that the other has no like of."""
        alone = (series for series in self.unpaired[side] if series.kind == "initial")
        return [series for series in alone if self.sides[side].related(series, "parameter")]

    def _of_pair(self, x: Series, y: Series) -> Iterator[Gap]:
        if x.kind == "initial":
            step = max(x.first.sketch.step, y.first.sketch.step)
            twin = next(iter(self._twin((x, y), "initial").values()), None)
            yield self._gap("initial", y.name, step, x.first, y.first, twin)
            yield from self._of_training(x, y)
            return
        if x.kind == "read" and list(x.shape) == [1] and self.is_split_otherwise:
            return  # such as the loss of a micro-batch
        stage: Stage = "output" if x.kind != y.kind else y.kind  # type: ignore[assignment]
        twins = self._twin((x, y), None)
        for step in x.points.keys() & y.points.keys():
            ours, theirs = x.points[step], y.points[step]
            if ours.sketch.elements == theirs.sketch.elements:
                yield self._gap(stage, y.name, step, ours, theirs, twins.get(step))
            elif stage == "read":
                self.unequal_reads.append((step, theirs))

    def _twin(self, pair: tuple[Series, Series], kind: str | None) -> Mapping[int, Point]:
        if self.noisy is None:
            return {}
        series = pair[self.noisy.side]
        return self.noisy.sizes.related(series, kind or series.kind)  # type: ignore[arg-type]

    def _gap(
        self,
        stage: Stage,
        name: str,
        step: int,
        a: Point | None,
        b: Point | None,
        twin: Point | None,
    ) -> Gap:
        summaries = [point.sketch.summary if point else EMPTY for point in (a, b)]
        squares = max(summary.squares for summary in summaries)
        noise = None
        if self.noisy and twin and twin.sketch.elements == summaries[self.noisy.side].elements:
            noise = between(summaries[self.noisy.side], twin.sketch.summary, squares)
        gap = between(summaries[0], summaries[1])
        least = max(_OF_SKETCHES / 10, *(point.sketch.eps / 2 for point in (a, b) if point))
        return Gap(stage, name, step, gap, noise, least, a, b)

    def _of_training(self, x: Series, y: Series) -> Iterator[Gap]:
        a, b = self.sides
        values = [a.related(x, "parameter"), b.related(y, "parameter")]
        slopes = [a.related(x, "gradient"), b.related(y, "gradient")]
        for side, series in enumerate((x, y)):
            # It is frozen, unless what that side trains is a copy of it.
            if not values[side] and not self.trained_without_a_partner(side):
                taken = (step for step in values[1 - side] if step < self.sides[side].trace.steps)
                values[side] = dict.fromkeys(taken, series.first)
        whole = math.prod(x.shape)
        steps = [
            step
            for step in sorted(values[0].keys() & values[1].keys())
            if all(side[step].sketch.elements == whole for side in values)
        ]
        twins = self._twin((x, y), "gradient")
        for step in steps:
            ours, theirs = slopes[0].get(step), slopes[1].get(step)
            if (ours or theirs) and all(step in run.steps_with_gradients for run in self.sides):
                twin, scale = twins.get(step), self._scales.get(step, 1.0)
                if twin and self.noisy and self.noisy.side == 0:
                    twin = twin.times(scale)
                yield self._gap("gradient", y.name, step, ours and ours.times(scale), theirs, twin)
        yield from self._of_updates((x, y), values, steps)

    def _of_updates(
        self, pair: tuple[Series, Series], values: list[dict[int, Point]], steps: list[int]
    ) -> Iterator[Gap]:
        runs = [{-1: series.first, **points} for series, points in zip(pair, values, strict=True)]
        twins = dict(self._twin(pair, "parameter"))
        twins |= zip([-1], self._twin(pair, "initial").values(), strict=False)
        for before, step in pairwise([-1, *steps]):
            moves = [_move(run[before], run[step]) for run in runs]
            size, noise = max(map(sketch.length, moves)), None
            if self.noisy and before in twins and step in twins:
                noise = relative(moves[self.noisy.side], _move(twins[before], twins[step]), size)
            a, b = runs[0][step], runs[1][step]
            stored = max(a.sketch.eps, b.sketch.eps) * math.sqrt(b.sketch.squares) / 4
            least = stored / size if size else 0.0
            gap = relative(moves[0], moves[1], size)
            yield Gap("update", pair[1].name, step, gap, noise, least, a, b, before + 1)

    def _of_losses(self) -> Iterator[Gap]:
        a, b = self.sides
        twins = self.noisy.sizes.losses if self.noisy else {}
        for step in a.losses.keys() & b.losses.keys():
            totals = whole_losses(
                a.losses[step], b.losses[step], len(a.processes), len(b.processes)
            )
            noise = None
            if self.noisy and step in twins:
                noise = apart(sum(self.sides[self.noisy.side].losses[step]), sum(twins[step]))
            yield Gap("loss", "the loss", step, apart(*totals), noise, 2.0**-24, None, None)

    def _of_rates(self) -> Iterator[Gap]:
        a, b = self.sides
        twins = self.noisy.sizes.rates if self.noisy else {}
        for step in a.rates.keys() & b.rates.keys():
            rates = a.rates[step], b.rates[step]
            if len(rates[0]) == len(rates[1]) and rates[0] != rates[1]:
                gap, noise = max(map(apart, *rates)), None
                if self.noisy and step in twins:  # a schedule may go by the loss
                    noise = max(map(apart, rates[self.noisy.side], twins[step]), default=0.0)
                yield Gap("rate", "the learning rate", step, gap, noise, 2.0**-24, None, None)


def relative(x: Sequence[float], y: Sequence[float], size: float) -> float:
    """Estimate the distance between what has these sketches, as a share of `size`."""
    return sketch.length([p - q for p, q in zip(x, y, strict=True)]) / size if size else 0.0


def between(x: Summary, y: Summary, squares: float = 0.0) -> float:
    """Estimate the relative gap between two arrays. It is at least 1 if one has more NaNs."""
    gap = relative(x.values, y.values, math.sqrt(max(x.squares, y.squares, squares)))
    return max(gap, float(x.unbounded != y.unbounded))


def _move(before: Point, after: Point) -> list[float]:
    return [y - x for x, y in zip(before.sketch.values, after.sketch.values, strict=True)]
