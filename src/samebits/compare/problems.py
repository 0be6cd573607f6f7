"""Reasons why a trace cannot vouch for its run."""

from __future__ import annotations

from collections.abc import Iterator

from samebits.trace.events import Failure, Stopped, World
from samebits.trace.reader import Trace

_LISTED = 8


def crash_of(trace: Trace) -> str | None:
    """Say how the program failed, or return None if it succeeded or samebits ended it."""
    status = trace.manifest.status
    if status is not None and status < 0:
        return f"the program was killed by signal {-status}"
    return f"the program exited with status {status}" if status else None


def missing_ranks_of(trace: Trace) -> str | None:
    """Say which ranks the trace lacks and what to do about it, or return None."""
    if not (missing := trace.missing_ranks):
        return None
    listed = ", ".join(map(str, missing[:_LISTED]))
    listed += f" and {len(missing) - _LISTED} more" * (len(missing) > _LISTED)
    subject = f"ranks {listed} are" if missing[1:] else f"rank {listed} is"
    return (
        f"{subject} missing from {trace.folder}: run `samebits record` on every machine of the "
        "job, and bring all that they wrote into one folder"
    )


def problems_of(trace: Trace) -> Iterator[str]:
    """Yield each reason not to trust the trace: damage, crashes, and what went unrecorded."""
    if trace.damage:
        yield trace.damage
    yield from trace.manifest.problems
    if crash := crash_of(trace):
        yield crash
    if missing := missing_ranks_of(trace):
        yield missing
    stopped = {(p.node, event.pid) for p in trace.processes for event in p.all(Stopped)}
    for process in trace.processes:
        yield from (failure.text for failure in process.all(Failure))
        # A data worker's loss shows in its consumer, and other Pythons are none of our business.
        computed = bool(process.row_count or process.outcomes)
        if process.role == "loader" or not (computed or process.start.is_script):
            continue
        name = f"rank {process.rank}" if process.all(World) else "one of the program's processes"
        name += f" (pid {process.start.pid})"
        was_stopped = (process.node, process.start.pid) in stopped
        if process.end is not None and process.end.error and computed:
            yield f"{name} crashed: {process.end.error}"
        elif process.end is None and not trace.cut and not was_stopped:
            yield f"{name} was killed, or was still running when the command ended"


def has_tensors(trace: Trace) -> bool:
    """Tell whether a framework computed anything in the run."""
    return any(process.row_count for process in trace.processes)


def why_no_outcome(trace: Trace) -> str:
    """Say why a run without outcomes left nothing to compare."""
    if not has_tensors(trace):
        return (
            "the program used no tensors, printed and wrote no result, and held no array or table "
            "at its end, so there is nothing to compare"
        )
    advice = "allow it more --seconds" if trace.cut else "print or save a result"
    return f"the program took no optimizer step and no value left the framework: {advice}"


def why_incomparable(a: Trace, b: Trace) -> str | None:
    """Say why two runs' digests cannot be compared, or return None.

    Equal values have unequal digests unless both runs made them in the same way.
    """
    one, other = ({p.start.digest for p in trace.processes if p.outcomes} for trace in (a, b))
    if not (one and other):
        return None
    portable = [any(name.endswith("+portable") for name in names) for names in (one, other)]
    if not all(portable) and (any(portable) or _used_device(a) != _used_device(b)):
        return (
            "the runs digested their tensors in different ways, as a CPU and a GPU do: record "
            "both with --portable"
        )
    if one != other:
        return (
            "the runs were recorded with different hash functions: install samebits for each "
            "run's Python"
        )
    return None


def _used_device(trace: Trace) -> bool:
    return any(f.device not in ("", "cpu", "meta") for p in trace.processes for f in p.forms)
