"""Counts the operations that were compared, those that were cleared and those that were not."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from samebits.compare.lookup import contains
from samebits.compare.outputs import outputs_of
from samebits.compare.spot import Spot
from samebits.trace.process import Process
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
    return int((process.rows_of_kind("op", "view", "allocation") & ~process.rows.later).sum())


def _count_equal(
    a: list[Process], b: list[Process], passed: Counter[str], failed: set[str]
) -> list[Differing]:
    """Return the sites whose paired calls differ, and add to `passed` and `failed`."""
    kernels = [(process.rows, process.rows_of_kind("op")) for process in b]
    calls = np.sort(np.concatenate([rows.call[chosen] for rows, chosen in kernels]))
    results = np.sort(
        np.concatenate([(rows.call ^ rows.digest)[chosen] for rows, chosen in kernels])
    )
    suspects = []
    for process in a:
        rows = process.rows
        paired = process.rows_of_kind("op") & contains(calls, rows.call)
        equal = contains(results, rows.call ^ rows.digest)
        failed |= {process.sites[site].op for site in np.unique(rows.site[paired & ~equal])}
        counts = np.bincount(rows.site[paired & equal & ~rows.later], minlength=len(process.sites))
        for site, count in zip(process.sites, counts.tolist(), strict=True):
            passed[site.op] += count
        starts = np.flatnonzero(~rows.later)  # a call counts once, however many outputs differ
        unequal = np.unique(
            starts[starts.searchsorted(np.flatnonzero(paired & ~equal), "right") - 1]
        )
        _, firsts, counts = np.unique(rows.site[unequal], return_index=True, return_counts=True)
        for first, count in sorted(zip(firsts.tolist(), counts.tolist(), strict=True)):
            suspects.append(Differing(Spot.at(process, int(unequal[first])), count))
    return suspects
