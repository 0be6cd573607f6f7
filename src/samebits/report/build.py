"""Turns a comparison into a report."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterator

from samebits.compare import Comparison
from samebits.compare.difference import Difference, Spot
from samebits.compare.footing import place_of
from samebits.compare.origin import unshared_errors
from samebits.compare.outcomes import ONE_SIDED
from samebits.compare.pairing import pair_processes
from samebits.compare.soundness import missing_ranks_of
from samebits.compare.tally import Differing, tally
from samebits.compare.values import closest, has_equal_forward_pass
from samebits.probe.settings import Place
from samebits.registry import is_compiled
from samebits.report.hazards import hazards_of
from samebits.report.model import (
    Compared,
    DifferingOperation,
    Display,
    Finding,
    FirstDifference,
    LossDrift,
    OtherRun,
    Report,
)
from samebits.report.words import at, count, short_op, short_path
from samebits.trace.events import STEP, Loss, Note, Simulated
from samebits.trace.process import Process
from samebits.trace.reader import Trace

_OF_COMPILED = {
    "kernel": "gave different results from the same arguments and variables",
    "arguments": "was built differently in each run, or was given a different number from Python",
}


def report_of(comparison: Comparison, ignore: Collection[Place] = ()) -> Report:
    a, b, difference = comparison.a, comparison.b, comparison.difference
    counts = tally(a, b)
    steps = min(
        max((len(process.steps) for process in trace.processes), default=0) for trace in (a, b)
    )
    steps = (
        comparison.steps if comparison.verdict == "identical" and not comparison.ignored else steps
    )
    footing = comparison.footing
    if footing.origins and difference:
        steps = min(len(process.steps) for process in footing.origins)
    report = Report(
        verdict=comparison.verdict,
        reason=comparison.reason,
        complete=comparison.reason is None and not (_was_cut(a) or _was_cut(b)),
        simulated=is_simulated(a) or is_simulated(b),
        compared=Compared(counts.ops, steps, counts.processes, counts.devices),
        first_difference=_describe(difference, comparison) if difference else None,
        cleared=counts.cleared,
        gpu_hazards=hazards_of(a),
        notes=list(dict.fromkeys(_notes(comparison, ignore))),
        also_differing=_also_differing(counts.suspects, difference),
        resumed_at=footing.resumed_at,
    )
    report._display = Display(
        outdated=_outdated_lines(comparison),
        has_ranks=len(a.ranks) > 1,
        has_one_sided_reads=ONE_SIDED in comparison.harmless.values(),
        has_ignored_outcomes=bool(comparison.ignored),
    )
    return report


def finding_at(
    comparison: Comparison, cause: str, summary: str, evidence: str, advice: str
) -> Finding:
    """A cause that no experiment has tested, at the first difference."""
    assert comparison.difference is not None
    site = comparison.footing.shown(comparison.difference.a, comparison.difference.b).site
    place = short_path(site.file), site.line, site.op
    return Finding(cause, *place, "likely", summary, evidence, advice, site.library)


def trainers_of(comparison: Comparison) -> tuple[Process | None, Process | None]:
    """Whose losses to show. Another rank's differ only a step later."""
    difference = comparison.difference
    assert difference is not None
    seen_in = difference.mismatch.processes
    if any(process and process.rank != difference.rank for process in seen_in):
        for one, other in pair_processes(comparison.a, comparison.b):
            if one and other and one.rank == difference.rank and one.steps:
                return one, other
    return seen_in


def differing_losses(comparison: Comparison) -> list[LossDrift]:
    (one, other), footing = trainers_of(comparison), comparison.footing
    if not (one and other) or any(step.thread for step in one.steps):
        return []  # the losses of several threads come in no fixed order
    first = max(footing.origin_of(one), footing.origin_of(other))
    a, b = (
        [loss for loss in process.all(Loss) if loss.step + footing.origin_of(process) >= first]
        for process in (one, other)
    )
    return [
        LossDrift(x.step + footing.origin_of(one), x.value, y.value)
        for x, y in zip(a, b, strict=False)
        if repr(x.value) != repr(y.value)
    ]


def is_simulated(trace: Trace) -> bool:
    return any(process.all(Simulated) for process in trace.processes)


def _was_cut(trace: Trace) -> bool:
    return (
        trace.cut
        or bool(trace.damage)
        or any(process.end and process.end.cut for process in trace.processes)
    )


def _outdated_lines(comparison: Comparison) -> set[tuple[str | None, int | None]]:
    if not (outdated := comparison.footing.outdated):
        return set()
    lines: dict[bool, set[tuple[str | None, int | None]]] = {False: set(), True: set()}
    for process in comparison.a.processes + comparison.b.processes:
        for site in process.sites:
            lines[(process, site.file) in outdated].add((short_path(site.file), site.line))
    return lines[True] - lines[False]


def _also_differing(
    suspects: list[Differing], first: Difference | None
) -> list[DifferingOperation]:
    calls: Counter[tuple[str, str | None, int | None]] = Counter()
    for spot, number in suspects:
        if not (
            first and first.kind == "kernel" and place_of(spot.site) == place_of(first.spot.site)
        ):
            op, file, line = place_of(spot.site)
            calls[op, short_path(file), line] += number
    return [DifferingOperation(*place, number) for place, number in calls.items()]


def _describe(difference: Difference, comparison: Comparison) -> FirstDifference:
    if not (comparison.ignored or comparison.footing.origins):
        difference = closest(difference)
    shown = comparison.footing.shown(difference.a, difference.b)
    site, losses, other = shown.site, differing_losses(comparison), None
    if difference.kind == "paths" and difference.a and difference.b:
        second = (difference.b if shown is difference.a else difference.a).site
        other = OtherRun(second.op, short_path(second.file), second.line)
    is_whole = is_compiled(site.op) and site.kind == "op"
    # JSON has no other numbers.
    is_finite = losses and math.isfinite(losses[-1].a) and math.isfinite(losses[-1].b)
    return FirstDifference(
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
        forward_matched=_forward_matched(difference),
    )


def _forward_matched(difference: Difference) -> bool | None:
    a, b = difference.a, difference.b
    if a and b and a.site.phase == "backward" and a.process.row_count and b.process.row_count:
        return has_equal_forward_pass(difference)
    return None


def summary_of(difference: Difference) -> str:
    a, b, op = difference.a, difference.b, f"`{short_op(difference.spot.site.op)}`"
    run = "first" if a else "second"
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


def _notes(comparison: Comparison, ignore: Collection[Place]) -> Iterator[str]:
    a, b = comparison.a, comparison.b
    if (step := _first_nan(a)) is not None and _first_nan(b) is not None:
        yield (
            f"warning: the loss is NaN in both runs, from step {step} on; NaNs agree whatever led "
            "to them"
        )
    if (step := comparison.footing.resumed_at) is not None:
        run = "first" if any(p in comparison.footing.origins for p in a.processes) else "second"
        yield f"the {run} run was resumed at step {step}, so what came before was not compared"
    if comparison.difference:
        for damage in filter(None, (a.damage, b.damage)):
            yield f"warning: {damage}; the difference lies in the part that is sound"
        for missing in filter(None, map(missing_ranks_of, (a, b))):
            yield f"warning: the difference may have begun elsewhere, since {missing}"
        if len(a.ranks) > 1 and not all(any(p.row_count for p in t.processes) for t in (a, b)):
            yield (
                "this rank may only have received the difference: record with `--level ops` to "
                "find the one where it began"
            )
    for trace in (trace for trace in (a, b) if trace.was_restarted):
        yield f"warning: {trace.folder} was restarted, and only its last attempt was compared"
    if comparison.verdict == "identical":
        for (_, file, line), why in comparison.harmless.items():
            yield f"a value that leaves at {at(file, line)} {why}"
        yield from _errors_without_effect(a, b)
        if comparison.uncompared:
            yield (
                f"{count(comparison.uncompared, 'outcome')} of parallel tasks near the cut could "
                "not be compared"
            )
    for place, outcomes in comparison.ignored.items():
        yield (
            f"ignored: {count(outcomes, 'outcome')} differed because of {at(*place)}, which can "
            "hide other causes"
        )
    for place in ignore:
        if not any(
            place.matches(s.file, s.line) for p in a.processes + b.processes for s in p.sites
        ):
            yield f"--ignore {at(*place)} was never reached: has the line moved?"
    for process in a.processes + b.processes:
        yield from (note.text for note in process.all(Note))


def _first_nan(trace: Trace) -> int | None:
    return min(
        (loss.step for p in trace.processes for loss in p.all(Loss) if math.isnan(loss.value)),
        default=None,
    )


def _errors_without_effect(a: Trace, b: Trace) -> Iterator[str]:
    for one, other in pair_processes(a, b):
        if one and other and one.row_count and other.row_count:
            for process, counterpart in (one, other), (other, one):
                for raised in unshared_errors(process, counterpart):
                    site = process.sites[raised.site]
                    yield (
                        f"`{short_op(site.op)}` at {at(site.file, site.line)} raised "
                        f"{raised.error} in one run only, and changed no outcome"
                    )
