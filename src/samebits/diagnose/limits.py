"""How far a run goes, as marks that both recording levels count alike."""

from __future__ import annotations

from samebits.compare.difference import Difference
from samebits.probe.settings import Mark, Settings
from samebits.trace.reader import Trace

_MARGIN = 3


def reached_by(first: Trace) -> tuple[tuple[str, Mark], ...]:
    """Where the processes of a run that was cut short had got to."""
    if not first.cut:
        return ()
    busy = [process for process in first.processes if process.outcomes]
    running = [process for process in busy if process.end is None or process.end.cut] or busy[-1:]
    # A pool's worker that halted early could starve the process that matters.
    chosen = [process for process in running if process.role == "main"] or running
    return tuple((p.start.name, Mark(p.outcomes[-1].steps, p.outcomes[-1].reads)) for p in chosen)


def shortened(settings: Settings, until: Difference | None) -> Settings:
    """Stop soon after the difference's outcome; a little later, since the difference may drift."""
    if until is None or until.mismatch.either.process.role != "main":
        return settings
    process, outcome = until.mismatch.either
    if process.steps:
        mark = Mark(outcome.steps + max(_MARGIN, outcome.steps // 4), 0)
    else:
        mark = Mark(0, outcome.reads + max(_MARGIN, outcome.reads // 4))
    last = process.outcomes[-1]
    if mark >= (last.steps, last.reads):
        return settings
    return settings._replace(limits=((process.start.name, mark),))
