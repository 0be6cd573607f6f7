"""Chooses how much to record of the runs that try a fix."""

from __future__ import annotations

from itertools import pairwise
from math import inf

from samebits.compare import Comparison
from samebits.compare.alignment import SiteKey, site_key
from samebits.compare.kept import has_any_that_need_operations
from samebits.diagnose.planner import Planner
from samebits.trace.events import KEPT, SAVE, Level
from samebits.trace.reader import Trace


def needs_operations(run: Trace) -> bool:
    """Tell whether a run has outcomes or kept tensors that the steps level would not compare."""
    for process in run.processes:
        marks = ((outcome.steps, outcome.reads) for outcome in process.outcomes)
        if any(x == y for x, y in pairwise(marks)) or has_any_that_need_operations(process):
            return True
    return False


def recording_of_fix(planner: Planner) -> tuple[Level, list[SiteKey]]:
    """Choose the level for runs that try a fix, and the reads in which they may differ."""
    harmless = _harmless_reads(planner.first)
    # Only operations show that a value is not learned, or that a saved one is merely cached.
    excused = [key for key, learned in harmless.items() if learned == {False} or key[0] == SAVE]
    return _level(planner, harmless), excused


def _level(planner: Planner, harmless: dict[SiteKey, set[bool]]) -> Level:
    """No dispatch mode, as in the user's own runs, unless the comparison needs operations."""
    # Only they tell what to ignore, or a timer from a result where one line hands out both.
    if planner.options.ignore or {True, False} in harmless.values():
        return "ops"
    # Nor does the steps level see `torch.equal`, which may be a program's only outcome.
    first = planner.first
    if first and not any(o.steps or o.reads for p in first.a.processes for o in p.outcomes):
        return "ops"
    # Nor every tensor that the program keeps.
    if first and first.difference and first.difference.outcome_site.op == KEPT:
        return "ops"
    return "steps"


def _harmless_reads(first: Comparison | None) -> dict[SiteKey, set[bool]]:
    """For each line that made a harmless difference, whether its values were learned."""
    found: dict[SiteKey, set[bool]] = {}
    if first is None or not (first.harmless or first.is_lopsided):
        return found
    compared = first.b.steps if first.is_lopsided else inf
    for process in first.a.processes + first.b.processes:
        keys = [site_key(site) for site in process.sites]
        # Where the second run ended early, nothing is known of the first one's later timers.
        unknown = {o.site for o in process.outcomes if o.steps >= compared and not o.learned}
        for outcome in process.outcomes:
            if outcome.site in unknown or keys[outcome.site] in first.harmless:
                found.setdefault(keys[outcome.site], set()).add(outcome.learned)
    return found
