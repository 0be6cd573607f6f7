"""What two runs' losses show."""

from __future__ import annotations

import math
from collections.abc import Iterator

from samebits.compare import Comparison
from samebits.compare.pairing import pair_processes
from samebits.compare.step_losses import by_step, whole_losses
from samebits.report.fields import LossDrift
from samebits.trace.events import Loss
from samebits.trace.process import Process
from samebits.trace.reader import Trace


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
    """List the losses that differ between the runs, in order."""
    one, other = trainers_of(comparison)
    if not (one and other) or any(step.thread for step in one.steps):
        return []  # the losses of several threads come in no fixed order
    pairs = paired_losses(comparison, one, other)
    return [pair for pair in pairs if repr(pair.a) != repr(pair.b)]


def paired_losses(comparison: Comparison, one: Process, other: Process) -> Iterator[LossDrift]:
    """Pair two processes' losses. Where a batch is split otherwise, pair those of whole steps."""
    traces = comparison.a, comparison.b
    ranks = [[one], [other]]
    if len(traces[0].ranks) != len(traces[1].ranks):
        ranks = [[p for p in trace.processes if p.steps] for trace in traces]
    a, b = (by_step(processes, comparison.alignment) for processes in ranks)
    last = min(max(a, default=0), max(b, default=0))
    for step in sorted(a.keys() & b.keys()):
        is_cut = step == last and step >= min(len(one.steps), len(other.steps))
        if len(ranks[0]) == len(ranks[1]) and (len(a[step]) == len(b[step]) or is_cut):
            yield from (LossDrift(step, x, y) for x, y in zip(a[step], b[step], strict=False))
        else:
            yield LossDrift(step, *whole_losses(a[step], b[step], *map(len, ranks)))


def first_nan(trace: Trace) -> int | None:
    """Return the first step whose loss is NaN, or None."""
    losses = (loss for process in trace.processes for loss in process.all(Loss))
    return min((loss.step for loss in losses if math.isnan(loss.value)), default=None)
