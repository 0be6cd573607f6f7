"""Proves a fix by fresh runs, and writes it into the report."""

from __future__ import annotations

from dataclasses import replace

from samebits.causes.clock import inside as clock
from samebits.compare import Comparison
from samebits.compare.work import Shortfall, less_work
from samebits.diagnose.ignoring import why_hidden
from samebits.diagnose.levels import recording_of_fix
from samebits.diagnose.planner import Plan, Planner, Proposal
from samebits.probe.settings import Steering
from samebits.remedies.modes import as_options, as_python
from samebits.remedies.pins import DEFAULT_PINS
from samebits.remedies.reach import python_can_reach
from samebits.report.fields import Fix
from samebits.report.model import Report
from samebits.report.phrases import is_in_notebook
from samebits.report.words import at
from samebits.run.experiment import Experiment, RunError
from samebits.trace.events import BatchTest
from samebits.trace.reader import Trace

_SLOWER_CLOCKS = 2  # that are tried


def verify(
    planner: Planner, *, against_luck: bool = False, earlier: Trace | None = None
) -> Plan[str | None]:
    """Run the program with the proposed fix, and return what is wrong with it, if anything.

    That takes two runs, or `MANY_RUNS` once `against_luck` has been asked of this proposal.
    An `earlier` run with the fix counts as the first. Without one, the proposal gets a slower clock
    if its pinned clock trips a time limit too soon.
    """
    planner.expect_luck(against_luck)
    try:
        first = planner.fixed_run = earlier or (yield from _first_run(planner))
        if less := (yield from _less_work(planner, first)):
            return f"with it, the program does less work: {less.words}"
        for number in range(2, planner.proposal.runs + 1):
            if flaw := (yield from flaw_beside(planner, first, *verifying(planner, number))):
                return flaw
    except RunError as error:
        return str(error)
    return None


def with_fix(planner: Planner, purpose: str, steering: Steering) -> Experiment:
    """Describe a run with the proposed fix, in the form in which the report gives it."""
    modes = planner.proposal.modes
    # A function's fix is its line of Python, so that is what is run.
    statement = None if planner.options.command else as_python(modes)
    # Without --pin, the command applies the default ones.
    pins = () if statement else modes.pins or DEFAULT_PINS
    modes = modes._replace(pins=pins, rehearses=planner.modes.rehearses)
    return Experiment(purpose, modes, steering, recording_of_fix(planner)[0], statement=statement)


def flaw_beside(
    planner: Planner, first: Trace, experiment: Experiment, why: str
) -> Plan[str | None]:
    """Make a further run with the fix, and say what is wrong with it beside the first."""
    comparison = yield from planner.run_beside(first, experiment, why, recording_of_fix(planner)[1])
    return _flaw_in(comparison, planner.proposal)


def verifying(planner: Planner, number: int) -> tuple[Experiment, str]:
    """Describe one of the runs that verify the fix, and give the reason for it."""
    runs, steering = planner.proposal.runs, planner.proposal.steering._replace(variant=number % 2)
    why = "two runs with it must agree" if runs == 2 else "two runs could agree by luck"
    return with_fix(planner, f"verifying the fix, run {number} of {runs}", steering), why


def _first_run(planner: Planner) -> Plan[Trace]:
    run = yield from planner.carry_out(*verifying(planner, 1))
    for _ in range(_SLOWER_CLOCKS):
        if not (less := (yield from _less_work(planner, run))):
            break
        planner.journal.conclude(f"it does less work: {less.words}")
        modes = planner.proposal.modes
        tick = float(f"{(modes.clock_tick or clock.USUAL_TICK) * less.share * 0.9:.2g}")
        modes = modes._replace(clock_tick=max(tick, 1e-9))
        planner.proposal = planner.proposal._replace(modes=modes)
        run = yield from planner.carry_out(*verifying(planner, 1))
    return run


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


def _less_work(planner: Planner, run: Trace) -> Plan[Shortfall | None]:
    """Under any other pin, the amount of work is the program's own choice, as in early stopping."""
    has_clock = any(pin.cause == clock.CAUSE for pin in planner.proposal.modes.pins)
    if not (has_clock and planner.whole_runs):
        return None
    a, b = planner.whole_runs
    if a is b and less_work(run, a, b):
        why = "the fix does less work than the first run, and the second one was ended early"
        b = yield from planner.run("measuring a whole run", why, planner.steering)
        planner.whole_runs = a, b
    return less_work(run, a, b)
