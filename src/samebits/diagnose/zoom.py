"""Looks closer at a difference that lies inside a compiled call, or in a backward pass."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from samebits.causes.suspects import Case
from samebits.compare.alignment import site_key
from samebits.compare.difference import Difference
from samebits.compare.gradients import differing_gradients
from samebits.compare.outcomes import Mismatch, Seen
from samebits.compare.values import by_value, has_equal_forward_pass
from samebits.diagnose.describe import summary_of
from samebits.diagnose.planner import Plan, Planner
from samebits.probe.settings import Steering, Zoom
from samebits.registry import is_compiled
from samebits.report.fields import FirstDifference
from samebits.report.words import at, short_op, short_path
from samebits.trace.events import ZOOM
from samebits.trace.process import Zoomed

_CHANCES = 2  # for a second run to differ from the first


def zoom(
    planner: Planner, case: Case, first: FirstDifference, runs: tuple[Steering, Steering] | None
) -> Plan[Case]:
    """Sharpen `first` and the case. `runs` are steerings that are known to give two results."""
    difference = case.comparison.closest
    if difference is None or not _can_zoom(difference):
        return case
    case = replace(case, difference=difference)
    one, other = runs or (case.steering, case.steering._replace(variant=1))
    if (look := (yield from _look(planner, difference, one))) is None:
        return case
    end_a, a = look
    for _ in range(1 if runs else _CHANCES):
        if (look := (yield from _look(planner, difference, other))) is None:
            break
        end_b, b = look
        found = by_value(Mismatch(end_a, end_b, (end_a.process, end_b.process)))
        if found is None or is_compiled(found.spot.site.op):
            planner.journal.conclude("it did not differ")
            continue
        site = found.spot.site
        planner.journal.conclude(f"{short_op(site.op)} differs, at {at(site.file, site.line)}")
        first.op, first.phase, first.module = site.op, site.phase, site.module
        first.file, first.line = short_path(site.file), site.line
        first.inputs_equal, first.summary = found.inputs_equal, summary_of(found)
        first.forward_matched = has_equal_forward_pass(found)
        first.gradients = list(differing_gradients(a, b))
        first.location = "exact" if a.is_exact and b.is_exact else "approximate"
        return replace(case, difference=replace(found, step=difference.step))
    return case


def _can_zoom(difference: Difference) -> bool:
    site = difference.spot.site
    if not (difference.can_be_zoomed and difference.a and difference.b):
        return False
    return site.phase == "backward" or (is_compiled(site.op) and site.kind == "op")


def _target(difference: Difference) -> Zoom:
    spot = difference.spot
    process, key = spot.process, site_key(spot.site)
    is_here = np.array([site.kind == "op" and site_key(site) == key for site in process.sites])
    calls = (is_here[process.rows.site] & ~process.rows.later)[: spot.row + 1]
    return Zoom(*key, int(calls.sum()) - (spot.site.kind == "op"))


def _look(
    planner: Planner, difference: Difference, steering: Steering
) -> Plan[tuple[Seen, Zoomed] | None]:
    why = "the difference lies inside a compiled call or a backward pass"
    steering = steering._replace(zoom=_target(difference))
    run = yield from planner.run_replay("zooming in", why, steering, difference)
    for process in run.processes if run else ():
        if process.start.name == difference.spot.process.start.name:
            end = next((o for o in process.outcomes if process.sites[o.site].op == ZOOM), None)
            if end and (zoomed := process.zoomed()):
                return Seen(process, end), zoomed
    return None
