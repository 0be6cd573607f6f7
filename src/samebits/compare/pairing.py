"""Decides which process of one run corresponds to which of the other."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import zip_longest

from samebits.trace.jobs import ancestors_of
from samebits.trace.process import Process
from samebits.trace.reader import Trace


def pair_processes(a: Trace, b: Trace) -> Iterator[tuple[Process | None, Process | None]]:
    """Pair the processes that have outcomes: by rank, by way of launch, then by start order.

    A process without a partner is paired with None. A pool's workers are left out: which of them
    gets a task is up to the scheduler.
    """
    return _paired(a, b, lambda process: bool(process.outcomes))


def pair_ranks(a: Trace, b: Trace) -> Iterator[tuple[Process, Process]]:
    """Pair the processes that take part in collectives, with outcomes or without, by rank."""
    pairs = _paired(a, b, lambda process: any(site.kind == "sent" for site in process.sites))
    return ((one, other) for one, other in pairs if one and other)


def pool_workers(trace: Trace) -> list[Process]:
    """Return the workers of process pools that have outcomes."""
    return [process for process in trace.processes if process.role == "pool" and process.outcomes]


def is_ancestor(elder: Process, younger: Process) -> bool:
    """Tell whether the first process started the second, directly or through others."""
    return younger.name.startswith(elder.name + ".")


def _paired(
    a: Trace, b: Trace, counts: Callable[[Process], bool]
) -> Iterator[tuple[Process | None, Process | None]]:
    groups_a, groups_b = _grouped(a, counts), _grouped(b, counts)
    unrecorded = {*a.missing_ranks, *b.missing_ranks}  # which is no difference between the runs
    for key in sorted(groups_a | groups_b, key=lambda key: key[0]):
        if key[0] not in unrecorded:
            yield from zip_longest(groups_a[key], groups_b[key])


def _grouped(
    trace: Trace, counts: Callable[[Process], bool]
) -> dict[tuple[int, str], list[Process]]:
    births = {process.name: index for index, process in enumerate(trace.processes)}

    def lineage(process: Process) -> list[int]:
        return [births.get(name, 0) for name in (process.name, *ancestors_of(process.name))][::-1]

    groups = defaultdict(list)
    for process in sorted(trace.processes, key=lineage):
        if process.role == "main" and counts(process):
            groups[process.rank, re.sub(r"\d+", "", process.name)].append(process)
    return groups
