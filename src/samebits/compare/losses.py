"""What two runs' losses show."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from itertools import islice

from samebits.compare import Comparison
from samebits.compare.pairing import pair_processes
from samebits.compare.step_losses import in_steps, whole_losses
from samebits.report.fields import LossDrift
from samebits.trace.events import Loss
from samebits.trace.process import Process
from samebits.trace.reader import Trace

_END: tuple[int, list[float]] = 0, []


def trainers_of(comparison: Comparison) -> tuple[Process | None, Process | None]:
    """Return the processes whose losses to show, in the rank in which the difference began.

    Another rank's losses differ only a step later.
    """
    difference = comparison.difference
    assert difference is not None
    seen_in = difference.mismatch.processes
    if any(process and process.rank != difference.rank for process in seen_in):
        for one, other in pair_processes(comparison.a, comparison.b):
            if one and other and one.rank == difference.rank and one.steps:
                return one, other
    return seen_in


def differing_losses(comparison: Comparison) -> list[LossDrift]:
    """List the first and the last of the losses that differ between the runs."""
    one, other = trainers_of(comparison)
    if not (one and other) or any(step.thread for step in one.steps):
        return []  # the losses of several threads come in no fixed order
    pairs = (p for p in paired_losses(comparison, one, other) if repr(p.a) != repr(p.b))
    return [*islice(pairs, 1), *deque(pairs, maxlen=1)]


def paired_losses(comparison: Comparison, one: Process, other: Process) -> Iterator[LossDrift]:
    """Pair two processes' losses. Where a batch is split otherwise, pair those of whole steps."""
    traces = comparison.a, comparison.b
    ranks = [[one], [other]]
    if len(traces[0].ranks) != len(traces[1].ranks):
        ranks = [[p for p in trace.processes if p.steps] for trace in traces]
    ours, theirs = (in_steps(processes, comparison.alignment) for processes in ranks)
    (step, a), (their_step, b) = next(ours, _END), next(theirs, _END)
    while a and b:
        if step < their_step:
            step, a = next(ours, _END)
        elif their_step < step:
            their_step, b = next(theirs, _END)
        else:
            is_cut = step >= min(len(one.steps), len(other.steps))
            following = next(ours, _END), next(theirs, _END)
            if len(ranks[0]) == len(ranks[1]) and (
                len(a) == len(b) or (is_cut and _END in following)
            ):
                yield from (LossDrift(step, x, y) for x, y in zip(a, b, strict=False))
            else:
                yield LossDrift(step, *whole_losses(a, b, *map(len, ranks)))
            (step, a), (their_step, b) = following


def first_nan(trace: Trace) -> int | None:
    """Return the first step whose loss is NaN, or None."""
    losses = (loss for process in trace.processes for loss in process.all(Loss))
    return min((loss.step for loss in losses if math.isnan(loss.value)), default=None)
