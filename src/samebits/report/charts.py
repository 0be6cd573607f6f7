"""The geometry of the HTML report's charts, in percentages so that their text keeps its size."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from itertools import groupby, pairwise
from typing import NamedTuple

from samebits.report.figures import Sizes

_LEAST = 1e-12  # of the gaps on a log scale
_BUCKETS = 400  # a longer curve keeps each bucket's lowest and highest point


class Chart(NamedTuple):
    """One chart, ready to draw: its curves, its ticks and the marked step's position."""

    paths: list[str]  # one a series, in a box of 100 by 100
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    marker: float | None


def loss_charts(
    a: Mapping[int, float], b: Mapping[int, float], marked: int | None
) -> tuple[Chart | None, Chart | None]:
    """Lay out a chart of both runs' losses, and one of their gap on a log scale.

    A chart with nothing to show is None.
    """
    if not (a or b):
        return None, None
    steps = [*a, *b] if marked is None else [*a, *b, marked]
    span = min(steps), max(steps)
    gaps = {step: abs(a[step] - b[step]) for step in a if step in b}
    logs = {step: math.log10(gap) for step, gap in gaps.items() if gap > 0}
    after_equal = {step for before, step in pairwise(gaps) if before not in logs}
    return (
        _chart([a, b], span, marked, _round_ticks),
        _chart([logs], span, marked, _decades, after_equal),
    )


def gap_chart(sizes: Sizes) -> Chart | None:
    """Lay out the gap and the noise of each step, on a log scale."""
    logs: list[Mapping[int, float]] = [
        {step: math.log10(max(value, _LEAST)) for step, value in series.items() if value > 0}
        for series in (sizes.gaps, sizes.noise)
    ]
    steps = [*sizes.gaps, sizes.step]
    return _chart(logs, (min(steps), max(steps)), sizes.step, _decades)


class LogScale:
    """The horizontal scale on which each layer's gap and noise are marked."""

    def __init__(self, sizes: Sizes) -> None:
        values = [max(v, _LEAST) for layer in sizes.layers for v in (layer.gap, layer.noise) if v]
        ticks = _decades(math.log10(min(values, default=1)), math.log10(max(values, default=1)))
        (self._low, self.first), (self._high, self.last) = ticks[0], ticks[-1]

    def across(self, value: float) -> float:
        """Return a value's position, in percent."""
        power = max(math.log10(max(value, _LEAST)), self._low)
        return round(100 * (power - self._low) / (self._high - self._low), 1)


Ticks = Callable[[float, float], list[tuple[float, str]]]


def _chart(
    series: list[Mapping[int, float]],
    span: tuple[int, int],
    marked: int | None,
    ticks_for: Ticks,
    breaks: Collection[int] = (),
) -> Chart | None:
    points = [[(x, y) for x, y in s.items() if abs(y) < 1e300] for s in series]
    if not (values := [y for line in points for _, y in line]):
        return None
    ticks = ticks_for(min(values), max(values))
    (first, last), low, high = span, ticks[0][0], ticks[-1][0]

    def across(step: float) -> float:
        return round(100 * (step - first) / (last - first), 2) if last > first else 50

    def down(value: float) -> float:
        return round(100 * (high - value) / (high - low), 2)

    def stroke(nth: int, step: int, value: float) -> str:
        point = f"{across(step)},{down(value)}"
        # A first stroke has no length, so that a single point shows as a dot.
        return f"L{point}" if nth and step not in breaks else f"M{point}L{point}"

    paths = ["".join(stroke(n, *point) for n, point in enumerate(_thinned(p))) for p in points]
    steps = (x for x, _ in _round_ticks(first, last) if first <= x <= last and x == int(x))
    return Chart(
        paths,
        [(across(step), f"{int(step):,}") for step in steps],
        [(down(value), label) for value, label in ticks],
        None if marked is None else across(marked),
    )


def _thinned(line: list[tuple[int, float]]) -> list[tuple[int, float]]:
    size, kept = len(line) // _BUCKETS + 1, []
    for _, group in groupby(enumerate(line), lambda item: item[0] // size):
        bucket = sorted((point for _, point in group), key=lambda point: point[1])
        kept += sorted({bucket[0], bucket[-1]})
    return kept


def _round_ticks(low: float, high: float) -> list[tuple[float, str]]:
    rough = max(high - low, abs(high) * 1e-5, 1e-30) / 4 if high > low else max(abs(high), 1) / 4
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    counts = range(math.floor(low / step), math.floor(high / step) + 2)
    return [(n * step, f"{n * step:.7g}") for n in counts]


def _decades(low: float, high: float) -> list[tuple[float, str]]:
    first, last = math.floor(low), math.floor(high) + 1
    step = math.ceil((last - first) / 5)
    return [(power, f"1e{power}") for power in range(first, last + step, step)]
