"""Reasons why a trace cannot vouch for its run."""

from __future__ import annotations

from collections.abc import Iterator

from samebits.trace.events import Failure, Stopped
from samebits.trace.reader import Trace


def crash_of(trace: Trace) -> str | None:
    status = trace.manifest.status
    if status is not None and status < 0:
        return f"the program was killed by signal {-status}"
    return f"the program exited with status {status}" if status else None


def problems_of(trace: Trace) -> Iterator[str]:
    yield from trace.manifest.problems
    if crash := crash_of(trace):
        yield crash
    stopped = {event.pid for process in trace.processes for event in process.all(Stopped)}
    for process in trace.processes:
        yield from (failure.text for failure in process.all(Failure))
        # A data worker's loss shows in its consumer, and other Pythons are none of our business.
        computed = bool(process.row_count or process.outcomes)
        if process.role == "loader" or not (computed or process.start.is_script):
            continue
        name = f"one of the program's processes (pid {process.start.pid})"
        if process.end is not None and process.end.error and computed:
            yield f"{name} crashed: {process.end.error}"
        elif process.end is None and not trace.cut and process.start.pid not in stopped:
            yield f"{name} was killed, or was still running when the command ended"


def why_no_outcome(trace: Trace) -> str:
    if not any(process.row_count for process in trace.processes):
        return "the program used no tensors, so there is nothing to compare"
    advice = "allow it more --seconds" if trace.cut else "print or save a result"
    return f"the program took no optimizer step and no value left the framework: {advice}"
