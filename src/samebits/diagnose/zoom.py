"""Looks closer at a difference that lies inside a compiled call, or in a backward pass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samebits.causes.lab import Case, RunError
from samebits.compare.difference import Difference, Spot
from samebits.compare.footing import place_of
from samebits.compare.outcomes import Mismatch, Seen
from samebits.compare.values import by_value, closest, has_equal_forward_pass
from samebits.probe.settings import ZOOMED, Settings, Zoom
from samebits.registry import is_compiled
from samebits.report.build import summary_of
from samebits.report.model import FirstDifference, Gradient
from samebits.report.words import at, short_op, short_path
from samebits.trace.events import ZOOM
from samebits.trace.gap import gap_of
from samebits.trace.reader import Trace

_CHANCES = 2  # for a second run to differ from the first


class _Look(NamedTuple):
    trace: Trace
    end: Seen
    gradients: list[tuple[str, NDArray[Any]]]
    is_exact: bool


def zoom(case: Case, first: FirstDifference, runs: tuple[Settings, Settings] | None) -> Case:
    """Sharpens `first`, and the case. `runs` are conditions that are known to give two results."""
    difference = closest(case.difference)
    if not _can_zoom(difference):
        return case
    case, target = replace(case, difference=difference), _target(difference)
    one, other = runs or (case.settings, case.settings._replace(variant=1))
    if (a := _look(case, one._replace(zoom=target))) is None:
        return case
    for _ in range(1 if runs else _CHANCES):
        if (b := _look(case, other._replace(zoom=target))) is None:
            break
        found = by_value(Mismatch(a.end, b.end, (a.end.process, b.end.process)))
        if found is None or is_compiled(found.spot.site.op):
            case.lab.journal.conclude("it did not differ")
            continue
        site = found.spot.site
        case.lab.journal.conclude(f"{short_op(site.op)} differs, at {at(site.file, site.line)}")
        first.op, first.phase, first.module = site.op, site.phase, site.module
        first.file, first.line = short_path(site.file), site.line
        first.inputs_equal, first.summary = found.inputs_equal, summary_of(found)
        first.forward_matched = has_equal_forward_pass(found) if site.phase == "backward" else None
        first.gradients = list(_differing(a, b))
        first.location = "exact" if a.is_exact and b.is_exact else "approximate"
        return replace(case, difference=replace(found, step=difference.step))
    return case


def _can_zoom(difference: Difference) -> bool:
    site = difference.spot.site
    if not (difference.can_be_zoomed and difference.a and difference.b):
        return False
    return site.phase == "backward" or (is_compiled(site.op) and site.kind == "op")


def _target(difference: Difference) -> Zoom:
    spot: Spot = difference.spot
    process, place = spot.process, place_of(spot.site)
    is_here = np.array([site.kind == "op" and place_of(site) == place for site in process.sites])
    calls = (is_here[process.rows.site] & ~process.rows.later)[: spot.row + 1]
    return Zoom(*place, int(calls.sum()) - (spot.site.kind == "op"))


def _look(case: Case, settings: Settings) -> _Look | None:
    try:
        trace = case.lab.run("zooming in", settings, case.difference)
    except RunError as error:  # a replay may use up a batch that the program then misses
        if error.trace is None:
            return None
        trace = error.trace
    ends = [Seen(p, o) for p in trace.processes for o in p.outcomes if p.sites[o.site].op == ZOOM]
    name = case.difference.spot.process.start.name
    end = next((seen for seen in ends if seen.process.start.name == name), None)
    if end is None or not (path := trace.folder / (name + ZOOMED)).exists():
        return None
    with np.load(path) as saved:
        gradients = [(str(name), saved[f"arr_{n}"]) for n, name in enumerate(saved["names"])]
        return _Look(trace, end, gradients, bool(saved["is_exact"]))


def _differing(a: _Look, b: _Look) -> Iterator[Gradient]:
    """Variables may share a name and come in any order, so equal gradients cancel first."""
    others = _without(b, a)
    for name, gradient in _without(a, b):
        alike = (n for n, (_, other) in enumerate(others) if other.shape == gradient.shape)
        if (nth := min(alike, key=lambda n: others[n][0] != name, default=None)) is not None:
            gap = gap_of(gradient, others.pop(nth)[1])
            yield Gradient(name, gap.differing, gap.elements, gap.largest, gap.ulps)


def _without(look: _Look, other: _Look) -> list[tuple[str, NDArray[Any]]]:
    stock = Counter(hash(gradient.tobytes()) for _, gradient in other.gradients)
    left = []
    for name, gradient in look.gradients:
        stock[key := hash(gradient.tobytes())] -= 1
        if stock[key] < 0:
            left.append((name, gradient))
    return left
