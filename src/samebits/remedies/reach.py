"""Reads off a trace whether a line of Python at the program's start could do what a pin does."""

from __future__ import annotations

from collections.abc import Iterator

from samebits.compare.pairing import is_ancestor
from samebits.probe.settings import Modes
from samebits.registry import CAUSES
from samebits.trace.events import Sighting
from samebits.trace.process import Process
from samebits.trace.reader import Trace


def python_can_reach(modes: Modes, run: Trace) -> bool:
    """Tell whether all that the modes must change comes after the first line of one script.

    A call holds in its own process and in the forks of that. A pin holds in every Python, from the
    moment that it starts.
    """
    own = [p for p in run.processes if p.start.is_script or any(site.file for site in p.sites)]
    first = [p for p in own if not any(is_ancestor(other, p) for other in own)]
    if len({process.rank for process in first}) < len(first):
        return False  # several scripts, as in a shell's job
    causes = {pin.cause for pin in modes.pins}
    is_invariant = modes.is_batch_invariant or modes.is_hardware_invariant
    changes_kernels = is_invariant or any(CAUSES[c].is_in_a_kernel for c in causes)
    for process in run.processes:
        seen = [sighting for sighting in process.all(Sighting) if sighting.cause in causes]
        if process in own and any(sighting.is_early for sighting in seen):
            return False
        computes = process.row_count and process.role != "loader"
        is_needed = seen or (changes_kernels and computes)
        if is_needed and not all(launch.startswith("fork") for launch in _launches(process, first)):
            return False
    return True


def _launches(process: Process, scripts: list[Process]) -> Iterator[str]:
    """Yield the launches that lead from a script to this process, such as `fork0` or `spawn1`."""
    for script in scripts:
        if is_ancestor(script, process):
            yield from process.name.removeprefix(f"{script.name}.").split(".")
