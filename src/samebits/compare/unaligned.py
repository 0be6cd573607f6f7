"""Walks through runs whose operations do not go one for one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from samebits.compare.alignment import site_key
from samebits.compare.lockstep import Earliest, Stop, popped
from samebits.compare.lookup import Lookup
from samebits.compare.origin import SURE, Pair, Root, Walker, original
from samebits.compare.spot import Spot
from samebits.trace.columns import joined, marks, spans
from samebits.trace.process import Process


class _Unaligned(Walker):
    def _find_parting(self, one: Process, other: Process, step: int) -> None:
        """Find none, since the first operations that differ may well give the same values."""


class ResumedWalker(_Unaligned):
    """The walk for a resumed run, which loaded what the other computed and so lacks its history."""

    def _follow(self, pair: Pair, given: Pair) -> Root | Pair:
        if given.a.site.kind == given.b.site.kind == "generator":
            return pair.root("draw")
        if site_key(given.a.site) != site_key(given.b.site):
            given = given._replace(a=original(given.a), b=original(given.b))
        return given if site_key(given.a.site) == site_key(given.b.site) else pair.root("choice")


class ValueWalker(_Unaligned):
    """The walk for runs of two versions, or of an edited script.

    Each run is walked on its own, through the values that the other never had, to the operations
    that made such a value out of ones that both had.
    """

    def _beginnings(self, pair: Pair) -> Iterator[Root | Pair]:
        ours = frontier(pair.a, self._lookup(pair.b.process))
        theirs = frontier(pair.b, self._lookup(pair.a.process))
        if not (ours and theirs):
            yield pair
            return
        for key in _call_of, lambda spot: site_key(spot.site):
            twins = defaultdict(list)
            for spot in theirs:
                twins[key(spot)].append(spot)
            for spot in list(ours):
                if twins[key(spot)]:
                    ours.remove(spot)
                    theirs.remove(twin := twins[key(spot)].pop(0))
                    yield Pair(spot, twin, needed_at=self._first_use(spot), sender=pair.sender)
        a, b = next(iter(ours), None), next(iter(theirs), None)
        rows = [a.row] if a else []
        rows += [self._counterpart(b, pair)] if b else []
        if rows:
            is_one_place = a and b and (site_key(a.site)[1:] == site_key(b.site)[1:])
            if not is_one_place and len(set(rows)) == 2:
                a, b = (a, None) if rows[0] < rows[1] else (None, b)
            yield Root(SURE, (min(rows),), "paths", a, b, pair.sender)

    def _first_use(self, spot: Spot) -> int:
        return self._lookup(spot.process).first_use(spot.row) if spot.site.kind == "arrival" else 0

    def _counterpart(self, spot: Spot, ends: Pair) -> int:
        """Find the first run's row that follows the last value which both had before this one."""
        lookup, guess = self._lookup(ends.a.process), spot.row * ends.a.row // max(ends.b.row, 1)
        for row in range(spot.row - 1, max(spot.row - 1000, 0) - 1, -1):
            if (twin := lookup.nearest(int(spot.process.rows.digest[row]), guess)) is not None:
                return min(twin + 1, ends.a.row)
        return guess


def frontier(end: Spot, other: Lookup) -> list[Spot]:
    """Return the first rows, on the way to `end`, with values that the other run lacks."""
    process, rows = end.process, end.process.rows
    is_state, count = process.rows_of_kind("generator"), end.row + 1
    is_new = joined((~other.has(rows.digest[s]) & ~is_state[s] for s in spans(count)), np.bool_)
    new, bounds, links, site = is_new.data, rows.bounds.data, rows.links.data, rows.site.data
    seen, found = marks(count), Earliest()
    pending = [end.row] * new[end.row]
    for row in popped(pending):
        if not seen[row]:
            seen[row], before = True, len(pending)
            for link in links[bounds[row] : bounds[row + 1]]:
                if new[row - link]:
                    pending.append(row - link)
            if len(pending) == before:
                found.add(site[row], Stop(row, row, row))
    return [Spot.at(process, stop.a) for stop in found]


def _call_of(spot: Spot) -> object:
    """Return a key for an operation with its inputs, wherever it stands."""
    call = int(spot.process.rows.call[spot.row])
    return call, None if spot.site.kind == "op" else site_key(spot.site)
