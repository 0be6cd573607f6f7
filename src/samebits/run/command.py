"""Runs the user's command for a check, leaving their files as it found them."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from samebits.compare.problems import crash_of, problems_of
from samebits.probe.settings import Limits, Mark, Recording, Settings, Supervision
from samebits.probe.uploads import offline_environment
from samebits.report.words import short_path, some
from samebits.run import launch, launchers, logs, substitutes
from samebits.run.experiment import CommandLine, Experiment, RunError
from samebits.run.supervise import Allowance, supervise
from samebits.trace.reader import Trace
from samebits.workspace.paths import outermost
from samebits.workspace.runs import Workspace

_SLOWER = 20  # times the first run's allowance; noise takes several times as long


class Program(NamedTuple):
    """A command to check, and how far its first run goes."""

    command: list[str]
    before: str | None = None  # a shell command that goes before every run
    seconds: float | None = None
    steps: int | None = None
    is_restarted: bool = False  # so no checkpoint of the check's may be left behind


class Reach(NamedTuple):
    """How far each run goes, and how long it may take."""

    allowance: Allowance
    limits: Limits | None = None  # until a first run has set them


class CommandRunner:
    """Carries out experiments on a command. The first sound run sets how far the others go."""

    def __init__(self, program: Program, workspace: Workspace, progress: Callable[[str], None]):
        self._program, self._workspace, self._progress = program, workspace, progress
        self._runs = 0
        self.reach = Reach(Allowance(work=program.seconds))
        self._of_plain_runs: set[str] | None = None  # what they left behind

    def run(self, experiment: Experiment) -> Trace:
        """Run the command once under the probe, and then put the user's files back."""
        time.sleep(experiment.waits_a_second)
        self._runs += 1
        name, folder = f"run-{self._runs}", self._workspace.check
        log, trace_folder = folder / f"{name}.log", folder / "traces" / name
        control = folder / f"control-{self._runs}"
        for new in trace_folder, control:
            new.mkdir(parents=True)
        if not experiment.resumes:
            self._workspace.take_back()
            self._run_before(log)
        leftovers, created = self._workspace.leftovers(), set(self._workspace.created())
        steps = experiment.steps or self._program.steps
        recording = Recording(str(trace_folder), experiment.level, steps, experiment.is_portable)
        recording = recording._replace(
            capture=experiment.capture,
            keeps_text=True,
            describes=experiment.describes,
            sizing=experiment.sizing,
        )
        settings = Settings(str(control), experiment.modes, recording, experiment.steering)
        hidden = {path for each in launch.arrangements(settings) for path in each.hidden_files}
        if experiment.is_fresh:
            hidden = set(leftovers)
        elif experiment.steering.held:
            # With the clock and chance held still, a folder for the run gets one name each time.
            self._of_plain_runs = created if self._of_plain_runs is None else self._of_plain_runs
            hidden |= created - self._of_plain_runs
        command = experiment.command or CommandLine(tuple(self._program.command))
        self._workspace.warn_of(command.words)
        environment = dict(command.variables) | {"PYTHONUNBUFFERED": "1"}
        environment |= offline_environment(str(folder))
        environment |= launchers.block_submitting(str(control))
        environment |= substitutes.lay_out(settings)
        allowance, limits = self.reach
        if experiment.may_be_slower and limits is not None:
            allowance = Allowance(work=self._program.seconds and _SLOWER * self._program.seconds)
        hidden, kill = set(outermost(hidden & created)), experiment.kill
        with self._workspace.protecting(name, hidden, hands_on=kill is not None) as protection:
            limits = () if experiment.steps else experiment.limits or limits or ()
            supervision = Supervision(os.getpid(), limits, protection.addresses, leftovers)
            supervision = supervision._replace(
                halts_at_reads=kill is None, expected=experiment.expected
            )
            ending = supervise(
                list(command.words),
                settings._replace(supervision=supervision),
                environment,
                protection,
                log,
                allowance.slowed() if experiment.steering.lines else allowance,
                lambda seconds: self._progress(f"{experiment.purpose} ({seconds:.0f} s)"),
                kill,
            )
        trace = Trace(trace_folder)
        if problem := ending.given_up or _problem_of(trace) or substitutes.why_unused(settings):
            during = f", in {experiment.purpose}" if self._runs > 1 else ""
            has_failed_anew = self._runs == 2 and trace.manifest.status
            hint = _about_leftovers(set(leftovers) - hidden) if has_failed_anew else ""
            raise RunError(problem + during + logs.end_of(log) + hint, trace)
        if self.reach.limits is None:
            self.reach = Reach(Allowance(wall=5 * ending.seconds + 60), _reached_by(trace))
        return trace

    def _run_before(self, log: Path) -> None:
        if (command := self._program.before) is None:
            return
        with log.open("wb") as output:
            done = subprocess.run(
                command, shell=True, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        if done.returncode:
            raise RunError(
                f"the --before command exited with status {done.returncode}{logs.end_of(log)}"
            )


def _problem_of(trace: Trace) -> str | None:
    # What samebits itself put a stop to says more than the exit status that followed.
    is_refused = any(launchers.is_refusal(problem) for problem in trace.manifest.problems)
    crash = crash_of(trace) if trace.processes and not is_refused else None
    return crash or next(problems_of(trace), None)


def _about_leftovers(paths: Collection[str]) -> str:
    if not paths:
        return ""
    names = some(sorted(short_path(path) or path for path in paths))
    return f"\nhelp: the first run left {names}; if that is why, have --before remove it"


def _reached_by(first: Trace) -> Limits:
    """Return how far the processes of a run that was cut short had got, as limits for others."""
    if not first.cut:
        return ()
    busy = [process for process in first.processes if process.outcomes]
    running = [process for process in busy if process.end is None or process.end.cut] or busy[-1:]
    # A pool's worker that halted early could starve the process that matters.
    chosen = [process for process in running if process.role == "main"] or running
    return tuple((p.start.name, Mark(p.outcomes[-1].steps, p.outcomes[-1].reads)) for p in chosen)
