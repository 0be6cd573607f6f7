"""The loss of a whole step, which may be spread over micro-batches and ranks."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from itertools import groupby
from operator import itemgetter

from samebits.compare.alignment import SAME, Alignment
from samebits.trace.events import Loss
from samebits.trace.process import Process


def in_steps(
    processes: Iterable[Process], alignment: Alignment = SAME
) -> Iterator[tuple[int, list[float]]]:
    """Yield each step, as a whole run counts them, with the losses of its backward passes."""

    def of(process: Process) -> Iterator[tuple[int, float]]:
        origin = alignment.origin_of(process)
        return ((loss.step + origin, loss.value) for loss in process.all(Loss))

    for step, losses in groupby(merge(*map(of, processes), key=itemgetter(0)), itemgetter(0)):
        yield step, [value for _, value in losses]


def whole_losses(
    a: Sequence[float], b: Sequence[float], ranks_a: int = 1, ranks_b: int = 1
) -> tuple[float, float]:
    """Return each run's loss of a step from those of its backward passes, on all ranks.

    A program may divide by the number of micro-batches or ranks before the backward pass, or after.
    So each sum is divided in the way that brings the two closest.
    """
    ours, theirs = (
        [sum(losses) / parts for parts in (ranks, 1, len(losses))]
        for losses, ranks in ((a, ranks_a), (b, ranks_b))
    )
    if len(a) == len(b) and ranks_a == ranks_b:
        return ours[0], theirs[0]
    return min(((x, y) for x in ours for y in theirs), key=lambda pair: apart(*pair))


def apart(x: float, y: float) -> float:
    """Return the relative gap between two numbers."""
    if not (math.isfinite(x) and math.isfinite(y)):
        return float(repr(x) != repr(y))
    return abs(x - y) / max(abs(x), abs(y)) if x != y else 0.0
