"""Works out what the page draws of two traces."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from samebits.compare import Comparison
from samebits.compare.lookup import COMPUTED, Lookup
from samebits.compare.losses import paired_losses, trainers_of
from samebits.compare.pairing import pair_processes
from samebits.compare.spot import Spot
from samebits.compare.step_losses import in_steps
from samebits.report.figures import DIFFERENT, EQUAL, Figures, Grid, Operation
from samebits.report.words import at, short_op
from samebits.trace import columns
from samebits.trace.process import Process

_AROUND = 6  # operations on each side of the difference
_COLUMNS, _MODULES = 48, 40


def figures_of(comparison: Comparison) -> Figures:
    """Gather the losses, the operations around the difference, and the grid of modules."""
    pair = _processes_of(comparison)
    losses = _losses_of(comparison, *pair) if pair else ({}, {})
    return Figures(losses, _operations_around(comparison), _grid_of(comparison))


def _processes_of(comparison: Comparison) -> tuple[Process, Process] | None:
    pairs = [trainers_of(comparison)] if comparison.difference else []
    pairs += pair_processes(comparison.a, comparison.b)
    return next(((one, other) for one, other in pairs if one and other), None)


def _losses_of(
    comparison: Comparison, one: Process, other: Process
) -> tuple[dict[int, float], dict[int, float]]:
    """Return each run's first loss of each step, or its whole one where they split it otherwise."""
    a, b = (
        {step: losses[0] for step, losses in in_steps([process], comparison.alignment)}
        for process in (one, other)
    )
    for pair in reversed(list(paired_losses(comparison, one, other))):
        a[pair.step], b[pair.step] = pair.a, pair.b
    return a, b


def _operations_around(comparison: Comparison) -> list[Operation]:
    difference = comparison.difference
    if difference is None or difference.output:
        return []
    if not all(p and p.row_count for p in difference.mismatch.processes):
        return []
    spot = comparison.alignment.shown(difference.a, difference.b)
    process, other_run = spot.process, comparison.b if spot is difference.a else comparison.a
    if spot.row >= process.row_count:
        return []

    def neighbours(rows: range) -> list[int]:
        calls = (
            r for r in rows if process.site_of(r).kind in COMPUTED and not process.rows.later[r]
        )
        return list(islice(calls, _AROUND))

    rows = [*neighbours(range(spot.row - 1, -1, -1))[::-1], spot.row]
    rows += neighbours(range(spot.row + 1, process.row_count))
    is_shared = np.any([Lookup(p).has(process.rows.digest[rows]) for p in other_run.processes], 0)
    return [
        _operation(Spot.at(process, row), bool(shared) and row != spot.row, row == spot.row)
        for row, shared in zip(rows, is_shared, strict=True)
    ]


def _operation(spot: Spot, is_equal: bool, is_first: bool) -> Operation:
    site, form = spot.site, spot.form
    return Operation(
        short_op(site.op),
        at(site.file, site.line),
        site.module or "",
        site.phase,
        f"{form.dtype.removeprefix('torch.')}{form.shape}" if form.dtype else "",
        None if site.kind == "allocation" and not is_first else is_equal,
        is_first,
    )


def _grid_of(comparison: Comparison) -> Grid | None:
    """Mark each module and step by whether it computed anything that the other run never had."""
    pair = _processes_of(comparison)
    if pair is None or not all(process.row_count for process in pair):
        return None
    alignment = comparison.alignment
    one, other = sorted(pair, key=lambda process: -alignment.origin_of(process))
    first = alignment.origin_of(one)
    # Only the steps that both runs finished, or the one stretch of a run without steps.
    count = max(min(len(one.steps), len(other.steps) - first), 1)
    width = -(-count // _COLUMNS)
    spans = [range(first + n, first + min(n + width, count)) for n in range(0, count, width)]
    ends = np.array(
        [one.steps[s.stop - first - 1].end if one.steps else one.row_count for s in spans]
    )
    by_site = np.zeros((len(one.sites), len(spans)), np.int8)
    is_kernel, theirs = one.rows_of_kind("op"), Lookup(other)
    for part in columns.spans(ends[-1]):
        rows = part.start + np.flatnonzero(is_kernel[part] & ~one.rows.later[part])
        marks = np.where(theirs.has(one.rows.digest[rows]), EQUAL, DIFFERENT)
        np.maximum.at(by_site, (one.rows.site[rows], np.searchsorted(ends, rows, "right")), marks)
    modules = dict(_by_module(one, by_site))
    if len(modules) > _MODULES:  # those that differ first are kept
        kept = sorted(modules, key=lambda name: [*modules[name], DIFFERENT].index(DIFFERENT))
        shown = {name: cells for name, cells in modules.items() if name in kept[:_MODULES]}
        return Grid(spans, shown, len(kept) - _MODULES)
    return Grid(spans, modules, 0) if modules else None


def _by_module(process: Process, by_site: NDArray[np.int8]) -> Iterator[tuple[str, list[int]]]:
    groups = defaultdict(list)
    for index, site in enumerate(process.sites):
        if by_site[index].any():
            name = f"{site.module}, {site.phase}" if site.module else f"({site.phase})"
            groups[name].append(index)
    return ((name, by_site[indices].max(0).tolist()) for name, indices in groups.items())
