"""Decides which process of one run corresponds to which of the other."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest

from samebits.trace.reader import Process, Trace


def pair_processes(a: Trace, b: Trace) -> Iterator[tuple[Process | None, Process | None]]:
    """Processes with outcomes, by rank, by the way they were launched, then by start order.

    A pool's workers are left out: which of them gets a task is up to the scheduler.
    """
    groups_a, groups_b = _grouped(a), _grouped(b)
    for key in groups_a | groups_b:
        yield from zip_longest(groups_a[key], groups_b[key])


def pool_workers(trace: Trace) -> list[Process]:
    return [process for process in trace.processes if process.role == "pool" and process.outcomes]


def is_ancestor(elder: Process, younger: Process) -> bool:
    return younger.start.name.startswith(elder.start.name + ".")


def _grouped(trace: Trace) -> dict[tuple[int, str], list[Process]]:
    births = {process.start.name: index for index, process in enumerate(trace.processes)}

    def lineage(process: Process) -> list[int]:
        parts = process.start.name.split(".")
        return [births.get(".".join(parts[: end + 1]), 0) for end in range(len(parts))]

    groups = defaultdict(list)
    for process in sorted(trace.processes, key=lineage):
        if process.role == "main" and process.outcomes:
            groups[process.rank, re.sub(r"\d+", "", process.start.name)].append(process)
    return groups
