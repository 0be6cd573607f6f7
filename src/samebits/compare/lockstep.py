"""The fast part of a walk: it skips the rows, maybe millions, that merely pass a difference on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from samebits.compare.alignment import site_key
from samebits.trace.columns import marks, release
from samebits.trace.process import Process

T = TypeVar("T")

_BETWEEN_RELEASES = 4096
_KEPT = 64  # of the differences that begin at one site; a later one is never the first


class Stop(NamedTuple):
    """Two rows that need a closer look."""

    a: int
    b: int
    needed_at: int


class Earliest:
    """A collection of stops that keeps only the first few at each site."""

    def __init__(self) -> None:
        self._by_site: dict[int, list[Stop]] = defaultdict(list)

    def add(self, site: int, stop: Stop) -> None:
        """Add a stop at a site. It may be dropped in favour of earlier ones."""
        stops = self._by_site[site]
        stops.append(stop)
        if len(stops) > 16 * _KEPT:
            stops[:] = sorted(stops)[:_KEPT]

    def __iter__(self) -> Iterator[Stop]:
        return iter(sorted(s for stops in self._by_site.values() for s in sorted(stops)[:_KEPT]))


class Lockstep:
    """A walk back through two processes at once, which meets no row twice."""

    def __init__(self, one: Process, other: Process) -> None:
        self._processes = one, other
        self._visited = marks(one.row_count)
        numbers: dict[object, int] = {}
        self._places = [
            [numbers.setdefault((site_key(site), site.kind), len(numbers)) for site in p.sites]
            for p in (one, other)
        ]
        self._kinds = [site.kind for site in one.sites]

    def stops(self, start: Stop) -> list[Stop]:
        """Follow differing inputs for as long as both runs did the same, and return the ends."""
        site_a, key_a, digest_a, bounds_a, links_a = _columns(self._processes[0])
        site_b, key_b, digest_b, bounds_b, links_b = _columns(self._processes[1])
        (places_a, places_b), kinds, visited = self._places, self._kinds, self._visited
        irregular, beginnings = [], Earliest()
        pending: list[tuple[int, int, int]] = [start]
        for stop in popped(pending):
            x, y, _ = stop
            if visited[x]:
                continue
            visited[x] = True
            site, links = site_a[x], links_a[bounds_a[x] : bounds_a[x + 1]]
            their_links = links_b[bounds_b[y] : bounds_b[y + 1]]
            is_alike = places_a[site] == places_b[site_b[y]] and len(links) == len(their_links)
            if not is_alike or kinds[site] in ("patch", "received"):
                irregular.append(Stop(*stop))
                continue
            is_beginning, before = key_a[x] != key_b[y], len(pending)
            for link, their_link in zip(links, their_links, strict=False):
                i, j = x - link, y - their_link
                if digest_a[i] == digest_b[j]:
                    continue
                if link != their_link or places_a[site_a[i]] != places_b[site_b[j]]:
                    del pending[before:]
                    irregular.append(Stop(*stop))
                    break
                if kinds[site_a[i]] == "generator":
                    is_beginning = True
                else:
                    pending.append((i, j, x))
            else:
                if is_beginning or len(pending) == before:
                    beginnings.add(site, Stop(*stop))
        return [*irregular, *beginnings]


def popped(pending: list[T]) -> Iterator[T]:
    """Empty the stack of a walk, and now and then give back the pages that it has touched."""
    while pending:
        for _ in range(_BETWEEN_RELEASES):
            if not pending:
                return
            yield pending.pop()
        release()


def _columns(process: Process) -> list[memoryview]:
    """Return the columns that a walk reads, as views, which index faster than arrays do."""
    rows = process.rows
    return [column.data for column in (rows.site, rows.key, rows.digest, rows.bounds, rows.links)]
