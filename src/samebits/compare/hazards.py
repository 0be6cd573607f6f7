"""Gathers a run's GPU hazards, one for each operation and line."""

from __future__ import annotations

from collections import defaultdict

from samebits.report.fields import GpuHazard
from samebits.report.words import short_path
from samebits.trace.events import VARIES, Hazard
from samebits.trace.reader import Trace


def hazards_of(run: Trace, with_cured: bool = False) -> list[GpuHazard]:
    """List a run's GPU hazards, the worst first.

    `with_cured` is for a run that had a pin which the user has yet to add.
    """
    lines: dict[tuple[str, str | None, int | None], list[Hazard]] = defaultdict(list)
    modules: dict[object, dict[str, None]] = defaultdict(dict)
    for process in run.processes:
        for event in process.all(Hazard):
            site = process.sites[event.site]
            if not event.is_cured or (with_cured and event.under_flag != "fixed"):
                lines[line := (site.op, short_path(site.file), site.line)].append(event)
                if site.module and any(_severity(event)):
                    modules[line][site.module] = None
    worst = {line: max(events, key=_severity) for line, events in lines.items()}
    return [
        GpuHazard(
            *line,
            sum(event.calls for event in lines[line]),
            event.varies,
            event.under_flag,
            event.replaced,
            event.when,
            list(modules[line]),
        )
        for line, event in sorted(worst.items(), key=lambda item: -sum(_severity(item[1])))
        if any(_severity(event))
    ]


def _severity(event: Hazard) -> tuple[int, int]:
    return VARIES.index(event.varies), 2 * (event.under_flag == "raises")
