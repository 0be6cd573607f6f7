"""Describes a comparison as a report that has no findings yet."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection

from samebits.compare import Comparison
from samebits.compare.alignment import site_key
from samebits.compare.counts import Differing, count_operations
from samebits.compare.difference import Difference
from samebits.compare.hazards import hazards_of
from samebits.compare.losses import differing_losses
from samebits.compare.outcomes import ONE_SIDED
from samebits.compare.spot import Spot
from samebits.compare.values import has_equal_forward_pass
from samebits.diagnose import outputs
from samebits.diagnose.notes import notes_on, was_reached
from samebits.probe.places import Place
from samebits.registry import is_compiled
from samebits.report import fields
from samebits.report.model import Report
from samebits.report.words import short_op, short_path
from samebits.trace.events import KEPT, STEP, Simulated
from samebits.trace.reader import Trace

_OF_COMPILED = {
    "kernel": "gave different results from the same arguments and variables",
    "arguments": "was built differently in each run, or was given a different number from Python",
}


def report_of(comparison: Comparison, ignore: Collection[Place] = ()) -> Report:
    """Fill in the verdict, the first difference, what was compared, and the notes."""
    a, b, difference = comparison.a, comparison.b, comparison.difference
    counts = count_operations(a, b)
    has_matched = comparison.verdict == "identical" and not comparison.ignored
    steps = comparison.steps if has_matched else min(a.steps, b.steps)
    alignment = comparison.alignment
    if alignment.origins and difference:
        steps = min(len(process.steps) for process in alignment.origins)
    report = Report(
        verdict=comparison.verdict,
        reason=comparison.reason,
        complete=comparison.reason is None and not (a.was_cut_short or b.was_cut_short),
        simulated=is_simulated(a) or is_simulated(b),
        compared=fields.Compared(
            counts.ops, steps, counts.processes, counts.devices, *outputs.counts_of(comparison)
        ),
        first_difference=_describe(comparison.closest, comparison) if comparison.closest else None,
        cleared=counts.cleared,
        gpu_hazards=hazards_of(a),
        notes=list(dict.fromkeys(notes_on(comparison, ignore))),
        also_differing=_also_differing(counts.suspects, difference),
        resumed_at=alignment.resumed_at,
    )
    report._display = fields.Display(
        outdated=_outdated_lines(comparison),
        has_ranks=len(a.ranks) > 1,
        has_one_sided_reads=ONE_SIDED in comparison.harmless.values(),
        has_ignored_outcomes=bool(comparison.ignored_outputs)
        or any(was_reached(place, comparison) for place in ignore),
    )
    return report


def is_simulated(trace: Trace) -> bool:
    """Tell whether the run was a rehearsal of a GPU on the CPU."""
    return any(process.all(Simulated) for process in trace.processes)


def _outdated_lines(comparison: Comparison) -> set[tuple[str | None, int | None]]:
    if not (outdated := comparison.alignment.outdated):
        return set()
    lines: dict[bool, set[tuple[str | None, int | None]]] = {False: set(), True: set()}
    for process in comparison.a.processes + comparison.b.processes:
        for site in process.sites:
            lines[(process, site.file) in outdated].add((short_path(site.file), site.line))
    return lines[True] - lines[False]


def _also_differing(
    suspects: list[Differing], first: Difference | None
) -> list[fields.DifferingOperation]:
    calls: Counter[tuple[str, str | None, int | None]] = Counter()
    for spot, number in suspects:
        if not (
            first and first.kind == "kernel" and site_key(spot.site) == site_key(first.spot.site)
        ):
            op, file, line = site_key(spot.site)
            calls[op, short_path(file), line] += number
    return [fields.DifferingOperation(*place, number) for place, number in calls.items()]


def _describe(difference: Difference, comparison: Comparison) -> fields.FirstDifference:
    shown = comparison.alignment.shown(difference.a, difference.b)
    site, losses, other = shown.site, differing_losses(comparison), None
    if difference.kind == "paths" and difference.a and difference.b:
        second = (difference.b if shown is difference.a else difference.a).site
        other = fields.OtherRun(second.op, short_path(second.file), second.line)
    is_whole = is_compiled(site.op) and site.kind == "op"
    # JSON has no other numbers.
    is_finite = losses and math.isfinite(losses[-1].a) and math.isfinite(losses[-1].b)
    return fields.FirstDifference(
        op=site.op,
        phase=site.phase,
        step=difference.step,
        rank=difference.rank,
        module=site.module,
        file=short_path(site.file),
        line=site.line,
        inputs_equal=difference.inputs_equal,
        summary=summary_of(difference),
        other_run=other,
        loss_step=losses[0].step if losses else None,
        loss_drift=losses[-1] if is_finite else None,
        compiled_call=short_op(site.op) if is_whole else None,
        location="boundary" if is_whole else "exact",
        forward_matched=has_equal_forward_pass(difference),
        output=difference.output and outputs.field_of(difference.output),
    )


def summary_of(difference: Difference) -> str:
    """Say in one sentence how the runs differ at this point."""
    a, b, op = difference.a, difference.b, f"`{short_op(difference.spot.site.op)}`"
    run = "first" if a else "second"
    if difference.output:
        return outputs.summary_of(difference.output)
    if difference.raised:
        return (
            f"{op} raised {difference.raised.error} in the {run} run only: "
            f"{difference.raised.message}"
        )
    if a is None or b is None:
        return f"the runs part: only the {run} run goes on to {op}"
    if is_compiled(a.site.op) and difference.kind in _OF_COMPILED:
        return f"{op} {_OF_COMPILED[difference.kind]}"
    if difference.kind == "arrival" and a.site.phase == "data" and difference.can_be_zoomed:
        return "the input pipeline handed out different values" + _shapes(a, b)
    other = f"`{short_op(b.site.op)}`"
    other = "one at another line" if other == op else other
    shapes = _shapes(a, b) if difference.kind not in ("paths", "outcome") else ""
    has_operations = bool(a.process.row_count and b.process.row_count)
    outcome = (
        "the parameters differ after this step"
        if a.site.op == STEP
        else f"`{a.site.module}` has different values by this step"
        if a.site.op == KEPT
        else f"{op} hands out different values"
    )
    return {
        "kernel": f"{op} gave different results from identical inputs",
        "draw": f"{op} drew different random numbers",
        "allocation": f"{op} handed out memory that is read before it is written",
        "arguments": f"{op} was given a different number, size or index from Python",
        "arrival": "a tensor made from Python, NumPy or other outside data has different values",
        "choice": f"{op} was given different tensors, out of ones that both runs have",
        "order": f"{op} was given the same tensors in another order",
        "paths": f"the runs part: the first goes on to {op}, the second to {other}",
        "outcome": outcome + ", and no recorded operation accounts for it" * has_operations,
    }[difference.kind] + shapes


def _shapes(a: Spot, b: Spot) -> str:
    if a.form.shape != b.form.shape:
        return f"; its shape is {a.form.shape} in the first run and {b.form.shape} in the second"
    return (
        ""
        if a.form.dtype == b.form.dtype
        else f"; it is {a.form.dtype} in the first run and {b.form.dtype} in the second"
    )
