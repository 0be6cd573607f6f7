"""Counts the operations that were compared, and those that were cleared."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from samebits.trace.reader import Process, Trace


@dataclass
class Tally:
    ops: int = 0
    processes: int = 0
    devices: list[str] = field(default_factory=list)
    cleared: dict[str, int] = field(default_factory=dict)


def tally(a: Trace, b: Trace) -> Tally:
    """Calls pair by operation and inputs, whatever their thread, process or order."""
    busy_a, busy_b = ([p for p in t.processes if p.row_count or p.outcomes] for t in (a, b))
    ops = min(
        sum(int(_calls(p, "op", "view", "allocation").sum()) for p in busy)
        for busy in (busy_a, busy_b)
    )
    devices = sorted({form.device for process in busy_a for form in process.forms} - {""})
    return Tally(
        ops, min(len(busy_a), len(busy_b)), devices, _cleared(busy_a, busy_b) if ops else {}
    )


def _calls(process: Process, *kinds: str) -> NDArray[np.bool_]:
    return process.rows_of_kind(*kinds) & ~process.rows.later


def _cleared(a: list[Process], b: list[Process]) -> dict[str, int]:
    kernels = [(process.rows, process.rows_of_kind("op")) for process in b]
    calls = np.sort(np.concatenate([rows.call[chosen] for rows, chosen in kernels]))
    results = np.sort(
        np.concatenate([(rows.call ^ rows.digest)[chosen] for rows, chosen in kernels])
    )
    passed: Counter[str] = Counter()
    failed = set()
    for process in a:
        rows = process.rows
        paired = process.rows_of_kind("op") & _contains(calls, rows.call)
        equal = _contains(results, rows.call ^ rows.digest)
        failed |= {process.sites[site].op for site in np.unique(rows.site[paired & ~equal])}
        counts = np.bincount(rows.site[paired & equal & ~rows.later], minlength=len(process.sites))
        for site, count in zip(process.sites, counts.tolist(), strict=True):
            passed[site.op] += count
    return {op: count for op, count in passed.most_common() if count and op not in failed}


def _contains(ordered: NDArray[np.uint64], wanted: NDArray[np.uint64]) -> NDArray[np.bool_]:
    if not len(ordered):
        return np.zeros(len(wanted), np.bool_)
    found: NDArray[np.bool_] = ordered[np.searchsorted(ordered, wanted) % len(ordered)] == wanted
    return found
