"""Keeps the lines that `--ignore` names from hiding the rest of the program.

Every run holds the sources at those lines. Outcomes that differ because of them all the same can
show nothing else, so what is behind them is found and held too.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from samebits.causes.suspects import Case, sighted
from samebits.compare import Comparison, compare
from samebits.compare.written import is_result, outputs_of
from samebits.diagnose.investigation import investigate
from samebits.diagnose.planner import Plan, Planner
from samebits.probe.places import Hold, Place
from samebits.report.words import at, count
from samebits.run.experiment import RunError

_ROUNDS = 3  # one source can hide the next


def with_ignored_held(
    planner: Planner, plain_runs: Callable[[Planner], Plan[Comparison]]
) -> Plan[Comparison]:
    """Make the plain runs, and again with more held for as long as an ignored line varies."""
    comparison = yield from plain_runs(planner)
    for _ in range(_ROUNDS * bool(planner.options.ignore)):
        if comparison.reason or not (comparison.difference or comparison.ignored):
            break
        ignored = planner.ignored
        if sources := _shared_sources(planner, comparison) - ignored.sources:
            planner.ignored = ignored._replace(sources=ignored.sources | sources)
        elif lines := (yield from _feeding_lines(planner, comparison)):
            planner.ignored = ignored._replace(lines=ignored.lines + lines)
        else:
            break
        comparison = yield from plain_runs(planner)
    if comparison.verdict == "identical" and (reason := why_hidden(comparison)):
        return replace(comparison, reason=reason)
    return comparison


def why_hidden(comparison: Comparison) -> str | None:
    """Say why agreement means nothing, if ignored lines hide the training or every outcome."""
    hidden, run = comparison.ignored.total(), comparison.a
    outcomes = sum(len(process.outcomes) for process in run.processes)
    hides_all = hidden >= (outcomes or sum(map(is_result, outputs_of(run))))
    # A line that reads an ignored value out is expected to show it.
    output = comparison.hidden_output.spot.site if comparison.hidden_output else None
    read_out = {p.sites[o.site][2:4] for p in run.processes for o in p.outcomes} if output else ()
    hides_output = output is not None and output[2:4] not in read_out
    if not hidden or not (
        hides_all or hides_output or comparison.steps < min(run.steps, comparison.b.steps)
    ):
        return None
    lines = " and ".join(at(*place) for place in comparison.ignored)
    return (
        f"what {lines} does could not be held still, so {count(hidden, 'outcome')} could not be "
        "compared, and another fault may hide behind it: make that line repeat while you check, or "
        "give --ignore the line where its chance comes from"
    )


def _shared_sources(planner: Planner, comparison: Comparison) -> frozenset[Hold]:
    """List the sources at the ignored lines that cannot be held without other lines noticing."""
    return frozenset(
        Hold(cause, suspect.unit.source)
        for cause, explainer in planner.testable.items()
        if explainer.is_shared
        for suspect in sighted(cause, comparison.a, comparison.b)
        if planner.ignored.has(*suspect.unit[2:]) and not explainer.is_invasive(suspect.unit.source)
    )


def _feeding_lines(planner: Planner, comparison: Comparison) -> Plan[tuple[Place, ...]]:
    """Find the lines whose sources make a difference only by way of an ignored line."""
    whole = compare(comparison.a, comparison.b, ignored_outputs=comparison.ignored_outputs)
    if planner.options.quick or not comparison.ignored or whole.difference is None:
        return ()
    strict = Planner(planner.options._replace(ignore=()), planner.journal)
    strict.modes, strict.ignored = planner.modes, planner.ignored
    found = yield from investigate(strict, Case(whole, whole.difference, planner.steering))
    suspects = [s for s in found.guilty if s.place and not planner.ignored.has(*s.place)]
    if not (suspects and found.contrast):
        return ()
    (held, freed), lines = found.contrast, []
    why = "a source that matters only through an ignored line is to be held with it"
    try:
        baseline = yield from planner.run("holding every suspect still", why, held)
        for suspect in suspects:
            steering = freed._replace(free=frozenset([suspect.unit]))
            trial = yield from planner.run(f"testing {suspect.unit.cause}", why, steering)
            shown = planner.compare(baseline, trial)
            if suspect.place and shown.ignored and shown.verdict == "identical":
                lines.append(suspect.place)
    except RunError:
        return ()
    return tuple(lines)
