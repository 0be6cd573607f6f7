"""Proves a fix by fresh runs, and writes it into the report."""

from __future__ import annotations

from dataclasses import replace

from samebits.causes.clock import inside as clock
from samebits.compare import Comparison
from samebits.compare.alignment import SiteKey, site_key
from samebits.compare.work import Shortfall, less_work
from samebits.diagnose.ignoring import why_hidden
from samebits.diagnose.planner import Plan, Planner, Proposal
from samebits.remedies.modes import as_options, as_python
from samebits.remedies.pins import DEFAULT_PINS
from samebits.remedies.reach import python_can_reach
from samebits.report.fields import Fix
from samebits.report.model import Report
from samebits.report.phrases import is_in_notebook
from samebits.report.words import at
from samebits.run.experiment import Experiment, RunError
from samebits.trace.events import KEPT, SAVE, BatchTest, Level
from samebits.trace.reader import Trace

MANY_RUNS = 5  # that must agree where scheduling could make two agree by luck
_SLOWER_CLOCKS = 2  # that are tried


def verify(
    planner: Planner, *, against_luck: bool = False, slower_clocks: int = _SLOWER_CLOCKS
) -> Plan[str | None]:
    """Run the program with the proposed fix, and return what is wrong with it, if anything.

    That takes two runs, or `MANY_RUNS` once `against_luck` has been asked of this proposal.
    If a pinned clock trips a time limit too soon, the proposal gets a slower one.
    """
    if against_luck:
        planner.proposal = planner.proposal._replace(runs=MANY_RUNS)
    proposal, (level, excused) = planner.proposal, recording_of_fix(planner)
    modes = proposal.modes
    # Without --pin, the command applies the default ones.
    modes = modes._replace(pins=modes.pins or DEFAULT_PINS, rehearses=planner.modes.rehearses)
    # A function's fix is its line of Python, so that is what is run.
    if statement := None if planner.options.command else as_python(proposal.modes):
        modes = modes._replace(pins=())
    why = "two runs with it must agree" if proposal.runs == 2 else "two runs could agree by luck"
    first = None
    for n in range(proposal.runs):
        purpose = f"verifying the fix, run {n + 1} of {proposal.runs}"
        steering = proposal.steering._replace(variant=n % 2)
        experiment = Experiment(purpose, modes, steering, level)
        try:
            run = yield from planner.carry_out(experiment._replace(statement=statement), why)
        except RunError as error:
            return str(error)
        if less := _less_work(planner, run):
            if not slower_clocks:
                return f"with it, the program does less work: {less.words}"
            planner.journal.conclude(f"it does less work: {less.words}")
            tick = float(f"{(modes.clock_tick or clock.USUAL_TICK) * less.share * 0.9:.2g}")
            planner.proposal = proposal._replace(
                modes=proposal.modes._replace(clock_tick=max(tick, 1e-9))
            )
            return (yield from verify(planner, slower_clocks=slower_clocks - 1))
        if first is None:
            first = run
        elif flaw := _flaw_in(planner.compare(first, run, excused), proposal):
            return flaw
    return None


def _flaw_in(comparison: Comparison, proposal: Proposal) -> str | None:
    if difference := comparison.difference:
        place = (
            f"step {difference.step}, {at(difference.spot.site.file, difference.spot.site.line)}"
        )
        return f"two runs with it still differ, at {place}"
    tests = [test for process in comparison.a.processes for test in process.all(BatchTest)]
    if left := [found for test in tests for found in test.findings]:
        return f"with it, {left[0].summary}"
    if untested := proposal.failed_models - {test.model for test in tests if not test.reason}:
        return f"with it, {min(untested)} could not be tried on other batches"
    return comparison.reason or why_hidden(comparison)


def add_fix(report: Report, planner: Planner, flaw: str | None) -> None:
    """Write the planner's proposal into the report, as a command and as Python."""
    modes, command = planner.proposal.modes, planner.options.command
    words = ["samebits", "run", *as_options(modes), "--", *command] if command else None
    runs = (planner.first.a, planner.first.b) if planner.first and command else ()
    python = as_python(modes) if all(python_can_reach(modes, run) for run in runs) else None
    if python and is_in_notebook(report):
        python = f"import samebits\n{python}"
    report.fix = Fix(words, python, verified=flaw is None)
    report._display = replace(report._display, verifying_runs=planner.proposal.runs)
    report.notes += [f"the fix is not verified: {flaw}"] if flaw else []


def _less_work(planner: Planner, run: Trace) -> Shortfall | None:
    """Under any other pin, the amount of work is the program's own choice, as in early stopping."""
    has_clock = any(pin.cause == clock.CAUSE for pin in planner.proposal.modes.pins)
    return less_work(run, planner.first) if planner.first and has_clock else None


def recording_of_fix(planner: Planner) -> tuple[Level, list[SiteKey]]:
    """Choose the level for runs that try a fix, and the reads in which they may differ."""
    harmless = _harmless_reads(planner.first)
    # Only operations show that a value is not learned, or that a saved one is merely cached.
    excused = [key for key, learned in harmless.items() if learned == {False} or key[0] == SAVE]
    return _level(planner, harmless), excused


def _level(planner: Planner, harmless: dict[SiteKey, set[bool]]) -> Level:
    """No dispatch mode, as in the user's own runs, unless the comparison needs operations."""
    # Only they tell what to ignore, or a timer from a result where one line hands out both.
    if planner.options.ignore or {True, False} in harmless.values():
        return "ops"
    # Nor does the steps level see `torch.equal`, which may be a program's only outcome.
    first = planner.first
    if first and not any(o.steps or o.reads for p in first.a.processes for o in p.outcomes):
        return "ops"
    # Nor every tensor that the program keeps.
    if first and first.difference and first.difference.outcome_site.op == KEPT:
        return "ops"
    return "steps"


def _harmless_reads(first: Comparison | None) -> dict[SiteKey, set[bool]]:
    """For each line that made a harmless difference, whether its values were learned."""
    found: dict[SiteKey, set[bool]] = {}
    if first and first.harmless:
        for process in first.a.processes + first.b.processes:
            for outcome in process.outcomes:
                if (key := site_key(process.sites[outcome.site])) in first.harmless:
                    found.setdefault(key, set()).add(outcome.learned)
    return found
