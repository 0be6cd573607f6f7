"""Questions about one process's rows that a walk asks many times."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from samebits.compare.spot import Spot
from samebits.trace.columns import SPAN, in_order, joined, spans
from samebits.trace.process import Process

COMPUTED = ("op", "view", "allocation")
_NEAR = 10_000  # rows


def contains(ordered: NDArray[np.uint64], wanted: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Return a mask of the wanted values that are in the sorted array."""
    return joined((_contains(ordered, wanted[span]) for span in spans(len(wanted))), np.bool_)


def _contains(ordered: NDArray[np.uint64], wanted: NDArray[np.uint64]) -> NDArray[np.bool_]:
    found, order = np.zeros(len(wanted), np.bool_), wanted.argsort()
    # In order, the search is several times as fast, and each part of it needs few pages.
    for span in spans(
        len(wanted) if len(ordered) else 0, max(len(wanted) * SPAN * 8 // (len(ordered) + 1), 256)
    ):
        some = wanted[order[span]]
        found[order[span]] = ordered.take(np.searchsorted(ordered, some), mode="clip") == some
    return found


class Lookup:
    """Searches of one process's rows, with indexes that are built on first use."""

    def __init__(self, process: Process) -> None:
        self._process = process

    def computed(self, spot: Spot) -> bool:
        """Tell whether this process computed that value of the other run's, in the same way."""
        rows = spot.process.rows
        row = slice(spot.row, spot.row + 1)
        return bool(contains(self._results, rows.call[row] ^ rows.digest[row])[0])

    def holding(self, digest: int) -> Iterator[Spot]:
        """Yield the rows whose value has this digest, the latest first."""
        return (Spot.at(self._process, int(row)) for row in self._rows_with(digest)[::-1])

    def has(self, digests: NDArray[np.uint64]) -> NDArray[np.bool_]:
        """Return a mask of the digests that some row of this process has."""
        return contains(self._digests, digests)

    def nearest(self, digest: int, row: int) -> int | None:
        """Return the row with this digest that is closest to `row`, or None."""
        found = self._rows_with(digest)
        return int(found[np.abs(found - row).argmin()]) if len(found) else None

    def first_use(self, row: int) -> int:
        """Return the first row that reads this one, or the row itself if none nearby does."""
        process = self._process
        near = range(row + 1, min(row + _NEAR, process.row_count))
        return next((user for user in near if row in process.rows.inputs(user)), row)

    @cached_property
    def draws(self) -> NDArray[np.intp]:
        """The rows of generator states."""
        is_state = self._process.rows_of_kind("generator")
        return self._where(lambda span: is_state[span])

    @cached_property
    def states(self) -> NDArray[np.uint64]:
        """The digests of those rows."""
        rows, is_state = self._process.rows, self._process.rows_of_kind("generator")
        return joined((rows.digest[s][is_state[s]] for s in spans(len(is_state))), np.uint64)

    def drawing_op(self, nth: int) -> Spot:
        """Return the operation that made the nth draw, which is the next row of its thread."""
        return Spot.at(self._process, self.first_use(int(self.draws[nth])))

    def path(self, step: int) -> Iterator[Spot]:
        """Yield the main thread's operations in a step, and one more to show where it went."""
        process = self._process
        if step > len(steps := process.steps):
            return
        end = steps[step].end if step < len(steps) else process.row_count
        for row in range(steps[step - 1].end if step else 0, process.row_count):
            spot = Spot.at(process, row)
            if spot.site.kind in COMPUTED and spot.site.main_thread and not process.rows.later[row]:
                yield spot
                if row >= end:
                    return

    def _rows_with(self, digest: int) -> NDArray[np.intp]:
        wanted = np.array([digest], np.uint64)
        if not self.has(wanted)[0]:
            return np.empty(0, np.intp)
        return self._where(lambda span: self._process.rows.digest[span] == wanted)

    def _where(self, mask_of: Callable[[slice], NDArray[np.bool_]]) -> NDArray[np.intp]:
        found = (
            span.start + np.flatnonzero(mask_of(span)) for span in spans(self._process.row_count)
        )
        return joined(found, np.intp)

    @cached_property
    def _results(self) -> NDArray[np.uint64]:
        rows, count = self._process.rows, self._process.row_count
        return in_order(lambda: (rows.call[s] ^ rows.digest[s] for s in spans(count)), count)

    @cached_property
    def _digests(self) -> NDArray[np.uint64]:
        rows, count = self._process.rows, self._process.row_count
        return in_order(lambda: (rows.digest[span] for span in spans(count)), count)
