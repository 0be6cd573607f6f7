"""Counts the operations that were compared, those that were cleared and those that were not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samebits.compare.lookup import contains
from samebits.compare.spot import Spot
from samebits.compare.written import outputs_of
from samebits.trace.columns import in_order, joined, spans
from samebits.trace.process import Process, Rows
from samebits.trace.reader import Trace


class Differing(NamedTuple):
    """A site at which equal inputs gave different outputs."""

    first: Spot
    calls: int


@dataclass
class Counts:
    """How much was compared, and which operations gave equal outputs from equal inputs."""

    ops: int = 0
    processes: int = 0
    devices: list[str] = field(default_factory=list)
    cleared: dict[str, int] = field(default_factory=dict)
    suspects: list[Differing] = field(default_factory=list)


def count_operations(a: Trace, b: Trace) -> Counts:
    """Count the calls of two runs, and sort those that both made by whether they agreed.

    A rank's calls pair by operation and inputs, whatever their thread, process or order.
    """
    busy_a, busy_b = ([p for p in t.processes if p.row_count or p.outcomes] for t in (a, b))
    if not (busy_a or busy_b):
        busy_a, busy_b = ([*{written.process for written in outputs_of(t)}] for t in (a, b))
    ops, passed, failed, suspects = 0, Counter[str](), set[str](), list[Differing]()
    for rank in sorted(a.ranks):  # one at a time, to bound the memory
        ours, theirs = ([p for p in trace.ranks.get(rank, ()) if p.row_count] for trace in (a, b))
        if ours and theirs:
            ops += min(sum(map(_count_calls, processes)) for processes in (ours, theirs))
            suspects += _count_equal(ours, theirs, passed, failed)
    cleared = {op: count for op, count in passed.most_common() if count and op not in failed}
    devices = sorted({form.device for process in busy_a for form in process.forms} - {""})
    return Counts(ops, min(len(busy_a), len(busy_b)), devices, cleared, suspects)


def _count_calls(process: Process) -> int:
    is_call, later = process.rows_of_kind("op", "view", "allocation"), process.rows.later
    return sum(int((is_call[span] & ~later[span]).sum()) for span in spans(process.row_count))


def _count_equal(
    a: list[Process], b: list[Process], passed: Counter[str], failed: set[str]
) -> list[Differing]:
    """Return the sites whose paired calls differ, and add to `passed` and `failed`."""
    kernels = [(process.rows, process.rows_of_kind("op")) for process in b]

    def sorted_by(value: Callable[[Rows, slice], NDArray[np.uint64]]) -> NDArray[np.uint64]:
        pieces = (value(rows, s)[chosen[s]] for rows, chosen in kernels for s in spans(len(chosen)))
        values = joined(pieces, np.uint64)
        return in_order(lambda: (values[span] for span in spans(len(values))), len(values))

    calls = sorted_by(lambda rows, span: rows.call[span])
    results = sorted_by(lambda rows, span: rows.call[span] ^ rows.digest[span])
    return [found for process in a for found in _sort_out(process, calls, results, passed, failed)]


def _sort_out(
    process: Process,
    calls: NDArray[np.uint64],
    results: NDArray[np.uint64],
    passed: Counter[str],
    failed: set[str],
) -> list[Differing]:
    rows, is_kernel = process.rows, process.rows_of_kind("op")
    firsts, unequal_calls = dict[int, int](), Counter[int]()  # by site
    start, counted = 0, -1  # the first rows of the latest call, and of the latest unequal one
    for span in spans(process.row_count):
        sites, later, call = rows.site[span], rows.later[span], rows.call[span]
        equal = is_kernel[span].copy()
        equal[equal] = contains(results, (call ^ rows.digest[span])[equal])
        unequal = is_kernel[span] & ~equal
        unequal[unequal] = contains(calls, call[unequal])
        failed |= {process.sites[site].op for site in np.unique(sites[unequal])}
        counts = np.bincount(sites[equal & ~later], minlength=len(process.sites))
        for site, count in zip(process.sites, counts.tolist(), strict=True):
            passed[site.op] += count
        # A call counts once, however many of its outputs differ.
        starts = np.maximum.accumulate(np.where(later, start, np.arange(span.start, span.stop)))
        for row in np.unique(starts[unequal & (starts > counted)]).tolist():
            firsts.setdefault(number := int(rows.site[row]), counted := row)
            unequal_calls[number] += 1
        start = starts[-1]
    return [Differing(Spot.at(process, row), unequal_calls[site]) for site, row in firsts.items()]
