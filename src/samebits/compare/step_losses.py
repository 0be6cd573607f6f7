"""The loss of a whole step, which may be spread over micro-batches and ranks."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from samebits.compare.alignment import SAME, Alignment
from samebits.trace.events import Loss
from samebits.trace.process import Process


def by_step(processes: Iterable[Process], alignment: Alignment = SAME) -> dict[int, list[float]]:
    """List the losses of each step's backward passes, with steps as a whole run counts them."""
    found = defaultdict(list)
    for process in processes:
        for loss in process.all(Loss):
            found[loss.step + alignment.origin_of(process)].append(loss.value)
    return dict(found)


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
