"""Questions about one process's rows that a walk asks many times."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from samebits.compare.spot import Spot
from samebits.trace.process import Process

COMPUTED = ("op", "view", "allocation")
_NEAR = 10_000  # rows


def contains(ordered: NDArray[np.uint64], wanted: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Return a mask of the wanted values that are in the sorted array."""
    found = np.zeros(len(wanted), np.bool_)
    if len(ordered):
        order = wanted.argsort()  # searching in order is several times as fast
        wanted = wanted[order]
        found[order] = ordered.take(np.searchsorted(ordered, wanted), mode="clip") == wanted
    return found


class Lookup:
    """Searches of one process's rows, with indexes that are built on first use."""

    def __init__(self, process: Process) -> None:
        self._process = process

    def computed(self, spot: Spot) -> bool:
        """Tell whether this process computed that value of the other run's, in the same way."""
        rows = spot.process.rows
        wanted = rows.call[spot.row] ^ rows.digest[spot.row]
        index = np.searchsorted(self._results, wanted)
        return bool(index < len(self._results) and self._results[index] == wanted)

    def holding(self, digest: int) -> Iterator[Spot]:
        """Yield the rows whose value has this digest, the latest first."""
        order, digests = self._by_digest
        wanted = np.uint64(digest)
        found = order[np.searchsorted(digests, wanted) : np.searchsorted(digests, wanted, "right")]
        return (Spot.at(self._process, int(row)) for row in found[::-1])

    def has(self, digests: NDArray[np.uint64]) -> NDArray[np.bool_]:
        """Return a mask of the digests that some row of this process has."""
        return contains(np.sort(self._process.rows.digest), digests)

    def nearest(self, digest: int, row: int) -> int | None:
        """Return the row with this digest that is closest to `row`, or None."""
        found = np.flatnonzero(self._process.rows.digest == np.uint64(digest))
        return int(found[np.abs(found - row).argmin()]) if len(found) else None

    def first_use(self, row: int) -> int:
        """Return the first row that reads this one, or the row itself if none nearby does."""
        process = self._process
        near = range(row + 1, min(row + _NEAR, process.row_count))
        return next((user for user in near if row in process.rows.inputs(user)), row)

    @cached_property
    def draws(self) -> NDArray[np.intp]:
        """The rows of generator states."""
        return np.flatnonzero(self._process.rows_of_kind("generator"))

    def drawing_op(self, nth: int) -> Spot:
        """Return the operation that made the nth draw, which is the next row of its thread."""
        return Spot.at(self._process, self.first_use(int(self.draws[nth])))

    def path(self, step: int) -> Iterator[Spot]:
        """Yield the main thread's operations in a step, and one more to show where it went."""
        process = self._process
        bounds = [0, *(outcome.end for outcome in process.steps), process.row_count]
        if step + 1 >= len(bounds):
            return
        for row in range(bounds[step], process.row_count):
            spot = Spot.at(process, row)
            if spot.site.kind in COMPUTED and spot.site.main_thread and not process.rows.later[row]:
                yield spot
                if row >= bounds[step + 1]:
                    return

    @cached_property
    def _results(self) -> NDArray[np.uint64]:
        return np.sort(self._process.rows.call ^ self._process.rows.digest)

    @cached_property
    def _by_digest(self) -> tuple[NDArray[np.intp], NDArray[np.uint64]]:
        order = np.argsort(self._process.rows.digest, kind="stable")
        return order, self._process.rows.digest[order]
