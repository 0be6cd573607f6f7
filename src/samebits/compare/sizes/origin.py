"""Finds the operation at which a real gap begins.

The two sides need not run the same operations. So each is walked back on its own, from the value
that left the noise, as far as values that the other side has too, to within rounding.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from samebits.compare.alignment import Alignment, site_key
from samebits.compare.lookup import Lookup
from samebits.compare.sizes.gaps import Gap, between
from samebits.compare.sizes.judgement import Measured
from samebits.compare.sizes.series import Point, RunSizes
from samebits.compare.spot import Spot
from samebits.trace.columns import spans
from samebits.trace.events import Site
from samebits.trace.sketch import Summary

_EXACT = 1e-12
# Operations whose results jump, forward or backward, where their input passes a limit or a tie.
_CHOICES = re.compile(
    r"(threshold|leaky_relu|hardtanh|prelu_kernel|rrelu_with_noise)_backward|.*max_pool.*_backward"
    r"|argmax|argmin|max|min|topk|sort|multinomial|[lg][te]|eq|sign|sgn|round|floor|ceil|trunc"
    r"|\w*Relu6?|MaxPool\w*|Arg(Max|Min)|Max|Min|Maximum|Minimum|Abs|Sign|Greater|Less|TopKV2"
)


class Origin(NamedTuple):
    """The operation, in the side whose code shows the change best."""

    side: int
    site: Site
    is_exact: bool = False  # both sides had a sketch of each operation
    is_drawn: bool = False  # its values are random numbers
    is_a_choice: bool = False  # both sides make it, and a last bit can turn it
    is_unshared: bool = False  # only this side's ranks have a gradient each


def origin_of(
    shown: Measured,
    sides: Sequence[RunSizes],
    closer: Sequence[RunSizes],
    alignment: Alignment,
) -> Origin:
    """Place a gap. `closer` has a run of each side with sketched operations, or else the side."""
    gap = shown.gap
    if unshared := _unshared(gap, sides):
        return unshared
    found = [_Walk(shown, side, sides, closer, alignment).candidate() for side in (1, 0)]
    if ranked := [each for each in found if each]:
        return max(ranked, key=lambda each: each[0])[1]
    side, point = (1, gap.b) if gap.b else (0, gap.a)
    if point:
        return Origin(side, point.site)
    process = sides[1].processes[0]
    steps = process.steps[gap.step : gap.step + 1] or process.outcomes[-1:]
    return Origin(1, process.sites[steps[0].site])


def makes_a_choice(site: Site) -> bool:
    """Tell whether a last bit of an operation's input can change its result by far."""
    return bool(_CHOICES.fullmatch(site.op.rpartition(":")[2].strip("_")))


def _unshared(gap: Gap, sides: Sequence[RunSizes]) -> Origin | None:
    """Return the backward pass of the one side whose ranks disagree on this gradient, if any."""
    apart = [
        (side, point)
        for side, point in enumerate((gap.a, gap.b))
        if point and (point.sketch.name, gap.step) in sides[side].unshared
    ]
    if gap.stage != "gradient" or len(apart) != 1:
        return None
    ((side, point),) = apart
    passes = (site for site in point.process.sites if site.phase == "backward")
    return Origin(side, next(passes, point.site), is_unshared=True)


class _Walk:
    """One side's rows in the step of the gap."""

    def __init__(
        self,
        shown: Measured,
        side: int,
        sides: Sequence[RunSizes],
        closer: Sequence[RunSizes],
        alignment: Alignment,
    ) -> None:
        self._gap, self._side, self._alignment = shown.gap, side, alignment
        self._own, self._other = closer[side], closer[1 - side]
        self._first_runs = sides[side].processes[0], sides[1 - side].processes[0]
        self._process = self._own.processes[0]
        self._limit = math.sqrt(shown.gap.gap * max(shown.noise, 1e-13))

    def candidate(self) -> tuple[tuple[bool, ...], Origin] | None:
        """Return the earliest value on the way that the other side lacks, and how telling it is."""
        process, step = self._process, self._gap.step
        if not (process.row_count and (starts := self._starts())):
            return None
        is_exact = all(run.operations.get(step) for run in (self._own, self._other))
        is_given = self._gap.stage in ("initial", "data")
        rows = sorted(starts if is_given else self._unmatched_behind(starts))
        changed = (row for row in rows if self._is_changed(row))
        row = rows[0] if is_exact else next(changed, rows[0])
        spot = Spot(self._first_runs[0], row, self._as_first_run(process.site_of(row)))
        is_drawn = any(process.site_of(n).kind == "generator" for n in process.rows.inputs(row))
        is_a_choice = is_exact and makes_a_choice(spot.site) and not self._is_changed(row)
        telling = (
            bool(self._own.operations.get(step)),
            self._alignment.is_current(spot),
            site_key(spot.site)[1:] in self._alignment.edited,
            self._is_changed(row),
        )
        return telling, Origin(self._side, spot.site, is_exact, is_drawn, is_a_choice)

    def _starts(self) -> list[int]:
        if self._gap.stage == "loss":
            return self._loss()
        point = (self._gap.a, self._gap.b)[self._side]
        series = point and self._own.series.get(point.key)
        own = series and series.points.get(point.sketch.step) if point else None
        rows = own.sketch.rows if own and own.process is self._process else ()
        return [row for row in rows if 0 <= row < self._process.row_count]

    def _loss(self) -> list[int]:
        process, last = self._process, list[int]()
        for row in range(self._floor(), process.row_count):
            if (site := process.site_of(row)).phase == "backward":
                break
            is_a_number = site.kind == "op" and not process.form_of(row).shape
            last = [row] if is_a_number and site.phase == "forward" else last
        return last

    def _floor(self) -> int:
        before = min(self._gap.step, len(self._process.steps))
        return self._process.steps[before - 1].end if before else 0

    def _unmatched_behind(self, starts: list[int]) -> list[int]:
        process, floor = self._process, self._floor()
        sketched, matched = self._matches()
        first = min(floor, *starts)
        is_shared = Lookup(self._other.processes[0]).has(
            process.rows.digest[first : max(starts) + 1]
        )
        # The earlier phases are within the noise, but each side may have its own way through them.
        skipped = {"gradient": ["forward"], "update": ["forward", "backward"]}.get(
            self._gap.stage, []
        )
        skipped += ["setup", "data"]
        seen, pending, found = set(starts), list(starts), []
        while pending:
            site = process.site_of(row := pending.pop())
            if row not in starts and (
                row in matched or is_shared[row - first] or site.phase in skipped
            ):
                continue
            # A mask or an index is often a side's own way to the same values.
            is_telling = "float" in process.form_of(row).dtype or (
                sketched and makes_a_choice(site)
            )
            is_computed = site.kind == "op" and not site.op.endswith(("::clone", "::_to_copy"))
            if is_computed and is_telling and (row in sketched or not sketched):
                found.append(row)
            new = {earlier for earlier in process.rows.inputs(row) if earlier >= floor} - seen
            seen |= new
            pending += new
        return found or starts

    def _matches(self) -> tuple[set[int], set[int]]:
        """Return the rows of this step that have a sketch, and those that the other side has."""
        theirs = defaultdict(list)
        for _, summary in _values_of(self._other, self._gap.step):
            theirs[summary.elements].append(summary)
        lengths = {n: np.sqrt([each.squares for each in group]) for n, group in theirs.items()}
        matched: set[int] = set()
        for points, ours in _values_of(self._own, self._gap.step):
            length = math.sqrt(ours.squares)
            near = abs(lengths.get(ours.elements, np.empty(0)) - length) <= 3 * self._limit * length
            like = (theirs[ours.elements][n] for n in np.flatnonzero(near))
            limit = self._limit if points[0].sketch.eps else _EXACT
            if any(between(ours, other) <= limit for other in like):
                matched.update(self._rows_of(points))
        return set(self._rows_of(self._own.operations.get(self._gap.step, ()))), matched

    def _rows_of(self, points: Iterable[Point]) -> list[int]:
        return [
            row for point in points if point.process is self._process for row in point.sketch.rows
        ]

    def _as_first_run(self, site: Site) -> Site:
        """Return the side's own site, which knows its like in the other side."""
        return next((own for own in self._first_runs[0].sites if own == site), site)

    def _is_changed(self, row: int) -> bool:
        """Tell whether the other side never makes this call: at this line, with these options."""
        key = site_key(self._as_first_run(self._process.site_of(row)))
        other = self._first_runs[1]
        sites = [n for n, site in enumerate(other.sites) if site_key(site) == key]
        rows, wanted = other.rows, self._process.rows.key[row]
        is_called = not other.row_count or any(
            np.isin(rows.site[span][rows.key[span] == wanted], sites).any()
            for span in spans(other.row_count)
        )
        return key[1:] in self._alignment.edited or not is_called


def _values_of(run: RunSizes, step: int) -> list[tuple[list[Point], Summary]]:
    """List each result of a step, alone and with its like in other micro-batches or ranks."""
    outputs = run.of_kind("data", "output", "prediction")
    operations = run.operations.get(step, [])
    alone = [*operations, *(series.points[step] for series in outputs if step in series.points)]
    by_site = defaultdict(list)
    for point in operations:
        by_site[point.site, tuple(point.sketch.shape)].append(point)
    groups = [[point] for point in alone] + [group for group in by_site.values() if group[1:]]
    return [(group, _sum_of(group)) for group in groups]


def _sum_of(points: list[Point]) -> Summary:
    whole = points[0].sketch.summary
    for point in points[1:]:
        whole = whole.plus(point.sketch.summary)
    return whole
