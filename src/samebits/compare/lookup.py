"""Questions about one process's rows that a walk asks many times."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from samebits.compare.difference import Spot
from samebits.trace.reader import Process

COMPUTED = ("op", "view", "allocation")


class Lookup:
    def __init__(self, process: Process) -> None:
        self._process = process

    def computed(self, spot: Spot) -> bool:
        """Whether this process computed that value of the other run's, and in the same way."""
        rows = spot.process.rows
        wanted = rows.call[spot.row] ^ rows.digest[spot.row]
        index = np.searchsorted(self._results, wanted)
        return bool(index < len(self._results) and self._results[index] == wanted)

    def holding(self, digest: int) -> Iterator[Spot]:
        """The rows with these values, latest first."""
        order, digests = self._by_digest
        wanted = np.uint64(digest)
        found = order[np.searchsorted(digests, wanted) : np.searchsorted(digests, wanted, "right")]
        return (Spot.at(self._process, int(row)) for row in found[::-1])

    @cached_property
    def draws(self) -> NDArray[np.intp]:
        """The rows of generator states."""
        return np.flatnonzero(self._process.rows_of_kind("generator"))

    def drawer(self, nth: int) -> Spot:
        """The operation that made the nth draw, which is the next row of its thread."""
        process, state = self._process, int(self.draws[nth])
        users = (r for r in range(state + 1, process.row_count) if state in process.rows.inputs(r))
        return Spot.at(process, next(users, state))

    def path(self, step: int) -> Iterator[Spot]:
        """The main thread's operations in a step, and the one after it to show where it went."""
        process = self._process
        bounds = [0, *(outcome.at for outcome in process.steps), process.row_count]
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
