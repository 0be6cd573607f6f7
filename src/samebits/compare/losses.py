"""What two runs' losses show."""

from __future__ import annotations

import math

from samebits.compare import Comparison
from samebits.compare.pairing import pair_processes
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
    (one, other), alignment = trainers_of(comparison), comparison.alignment
    if not (one and other) or any(step.thread for step in one.steps):
        return []  # the losses of several threads come in no fixed order
    first = max(alignment.origin_of(one), alignment.origin_of(other))
    a, b = (
        [loss for loss in process.all(Loss) if loss.step + alignment.origin_of(process) >= first]
        for process in (one, other)
    )
    return [
        LossDrift(x.step + alignment.origin_of(one), x.value, y.value)
        for x, y in zip(a, b, strict=False)
        if repr(x.value) != repr(y.value)
    ]


def first_nan(trace: Trace) -> int | None:
    """Return the first step whose loss is NaN, or None."""
    losses = (loss for process in trace.processes for loss in process.all(Loss))
    return min((loss.step for loss in losses if math.isnan(loss.value)), default=None)
