"""Finds a first difference by value, in runs that may do the same things in another order.

Taken position by position, such runs differ at an innocent operation that merely came sooner.
"""

from __future__ import annotations

import numpy as np

from samebits.compare.alignment import site_key
from samebits.compare.difference import Difference, Kind
from samebits.compare.lookup import Lookup
from samebits.compare.outcomes import Mismatch
from samebits.compare.spot import Spot
from samebits.compare.unaligned import frontier
from samebits.registry import is_compiled


def by_value(mismatch: Mismatch) -> Difference | None:
    """Find the first operation that made a value which one run lacks out of values both have."""
    a, b = mismatch.spots
    if not (a and b and a.process.row_count and b.process.row_count):
        return None
    ours, theirs = frontier(a, Lookup(b.process)), frontier(b, Lookup(a.process))
    if not (ours and theirs) or (first := ours[0]).site.kind not in ("op", "arrival"):
        return None
    nearest = sorted(theirs, key=lambda other: abs(other.row - first.row))
    kind, twin = max((_relation(first, other) for other in nearest), key=_closeness)
    return Difference(kind, first, twin, first.step, first.row, mismatch)


def closest(difference: Difference) -> Difference:
    """Return the difference to show: one found by value if branches were reordered, else this.

    Branches that were built in another order first matter where their gradients meet.
    """
    is_movable = difference.kind in ("arguments", "arrival", "choice", "paths")
    if is_movable and difference.can_be_zoomed:
        found = by_value(difference.mismatch)
        if found and (found.spot.site.phase == "backward" or is_compiled(found.spot.site.op)):
            return found
    return difference


def has_equal_forward_pass(difference: Difference) -> bool | None:
    """Tell, of a difference in a backward pass, whether both runs have its whole forward pass."""
    a, b = difference.a, difference.b
    if not (a and b and a.site.phase == "backward" and a.process.row_count and b.process.row_count):
        return None
    process, step = a.process, a.step
    rows = slice(process.steps[step - 1].end if step else 0, a.row)
    is_forward = np.array([s.kind == "op" and s.phase == "forward" for s in process.sites])
    digests = process.rows.digest[rows][is_forward[process.rows.site[rows]]]
    return bool(len(digests) and Lookup(b.process).has(digests).all())


def _relation(a: Spot, b: Spot) -> tuple[Kind, Spot]:
    if site_key(a.site) != site_key(b.site):
        return ("choice" if a.site.op == b.site.op and a.site.kind == "op" else "paths"), b
    if a.site.kind == "arrival":
        return "arrival", b
    ours, theirs = (
        [Spot.at(spot.process, row) for row in spot.process.rows.inputs(spot.row)]
        for spot in (a, b)
    )
    if any(spot.site.kind == "generator" for spot in ours):
        return "draw", b
    inputs, others = ([spot.digest for spot in spots] for spots in (ours, theirs))
    if sorted(inputs) != sorted(others):
        return "choice", b
    if a.process.rows.key[a.row] != b.process.rows.key[b.row]:
        return "arguments", b
    return ("kernel" if inputs == others else "order"), b


def _closeness(relation: tuple[Kind, Spot]) -> int:
    return ("paths", "choice", "arrival", "draw", "arguments", "order", "kernel").index(relation[0])
