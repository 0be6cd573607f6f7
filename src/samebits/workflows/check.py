"""A check: the loop that carries out the planner's experiments, for a command or a function."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from samebits.diagnose.evidence import evidence_of
from samebits.diagnose.journal import Journal, Messages
from samebits.diagnose.plan import plan_check
from samebits.diagnose.planner import InputChangedError, Options, Plan, Planner
from samebits.diagnose.repro import capturing_runs
from samebits.diagnose.so_far import report_so_far
from samebits.errors import SamebitsError
from samebits.probe import start
from samebits.probe.settings import Capture
from samebits.report.fields import Repro
from samebits.report.model import Report
from samebits.run.command import CommandRunner, Program
from samebits.run.experiment import RunError, Runner
from samebits.run.function import Applier, FunctionRunner
from samebits.run.scripts import deliver
from samebits.workflows.last_check import KeptCheck, variables
from samebits.workflows.result import Result
from samebits.workspace.home import new_check_folder, remove_traces, warning_of_bulk
from samebits.workspace.lock import alone_in
from samebits.workspace.recovery import recover
from samebits.workspace.runs import Workspace

T = TypeVar("T")


class Request(NamedTuple):
    """A command, and how it is to be checked."""

    program: Program
    options: Options
    repro: str | None = None  # a folder for a script of the guilty call


def follow(plan: Plan[T], runner: Runner) -> T:
    """Carry out each experiment that the plan asks for, and return the plan's result."""
    try:
        experiment = next(plan)
        while True:
            try:
                trace = runner.run(experiment)
            except RunError as error:
                experiment = plan.throw(error)
            else:
                experiment = plan.send(trace)
    except StopIteration as end:
        result: T = end.value
        return result


def check(runner: Runner, options: Options, journal: Journal, repro: str | None = None) -> Result:
    """Check whatever the runner runs. `repro` is a folder for a script of the guilty call."""
    with tempfile.TemporaryDirectory(prefix="samebits-") as scratch:
        capture = None if repro is None else Capture(scratch, ())
        planner = Planner(options._replace(capture=capture), journal)
        try:
            report = follow(plan_check(planner), runner)
        except KeyboardInterrupt:
            if options.command is None:  # it is for the caller's own program to handle
                raise
            report = report_so_far(planner)
            report.runs_launched = len(journal.entries)
            return Result(report, planner.first, journal.entries, is_interrupted=True)
        if repro is not None:
            _save_script(planner, runner, report, scratch, repro)
    report.runs_launched = len(journal.entries)
    return Result(report, planner.deciding, journal.entries, evidence_of(planner, report))


def check_function(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    options: Options,
    apply: Applier,
) -> Report:
    """Check a function in this process."""
    with tempfile.TemporaryDirectory(prefix="samebits-") as folder:
        runner = FunctionRunner(function, args, kwargs, Path(folder), apply)
        return check(runner, options, Journal(clock=time.monotonic)).report


def check_command(
    request: Request, keep: Callable[[KeptCheck | None], object], messages: Messages
) -> AbstractContextManager[Result]:
    """Check a command, and hand what it found to `keep`. Its traces last until the block ends."""

    def work(runner: CommandRunner, journal: Journal) -> Result:
        result = check(runner, request.options, journal, request.repro)
        keep(findings_of(result, runner))
        return result

    return with_protection(request.program, messages, work)


def findings_of(result: Result, runner: CommandRunner) -> KeptCheck | None:
    """Copy out of a check what a patch needs, unless it could not tell or did not end."""
    if result.report.verdict == "inconclusive" or result.is_interrupted:
        return None
    return KeptCheck(deepcopy(result.report), result.evidence, runner.reach, variables())


@contextmanager
def with_protection(
    program: Program, messages: Messages, work: Callable[[CommandRunner, Journal], Result]
) -> Iterator[Result]:
    """Do work that runs a command, with the user's files protected and no other check about."""
    warn, folder = messages.warn, os.path.realpath(".")
    is_nested = start.current is not None and start.current.checking  # and that check has the turn
    waiting = partial(warn, "waiting for another check in this folder to end")
    with nullcontext() if is_nested else alone_in(folder, waiting):
        recover(warn)  # the check that was waited for may have been killed
        if warning := warning_of_bulk():
            warn(warning)
        workspace = Workspace(new_check_folder(), folder, warn, program.is_restarted)
        messages.verbose(f"the output of run N goes to {workspace.check / 'run-N.log'}")
        try:
            try:
                result = work(
                    CommandRunner(program, workspace, messages.progress),
                    Journal(messages, time.monotonic),
                )
            finally:
                workspace.finish()
            result.report.notes += workspace.summary()
            messages.progress("")
            yield result
        except BaseException:  # no report will tell of the files
            messages.progress("")
            for note in workspace.summary():
                warn(note)
            raise
        finally:
            workspace.notes.mark_told()
            remove_traces(workspace.check)  # the logs stay


def _save_script(
    planner: Planner, runner: Runner, report: Report, scratch: str, folder: str
) -> None:
    attempts = capturing_runs(planner, report, scratch)
    for attempt in attempts:
        if not os.listdir(scratch):  # a batch test may have saved one already
            with suppress(RunError, InputChangedError):  # the fault may be that the call raises
                follow(attempt, runner)
    why = "the call did not come again" if attempts else "no single operation is to blame"
    try:
        report.repro = Repro(deliver(scratch, folder, why), None)
    except SamebitsError as error:
        report.notes.append(str(error))
