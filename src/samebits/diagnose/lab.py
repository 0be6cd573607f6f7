"""Runs the user's command for a check, leaving their files as it found them."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from samebits.causes.explainer import explainers
from samebits.causes.lab import RunError
from samebits.compare.difference import Difference
from samebits.compare.soundness import crash_of, problems_of
from samebits.diagnose import launchers, limits, logs
from samebits.diagnose.supervise import Allowance, supervise
from samebits.probe import start
from samebits.probe.settings import Settings
from samebits.probe.uploads import offline_environment
from samebits.report.journal import Journal
from samebits.trace.reader import Trace
from samebits.workspace.home import new_check_folder, remove_traces, warning_of_bulk
from samebits.workspace.lock import alone_in
from samebits.workspace.recovery import recover
from samebits.workspace.runs import Workspace


@dataclass(frozen=True)
class Extent:
    """How far the first run goes."""

    seconds: float | None = None
    steps: int | None = None


@contextmanager
def opened(
    command: list[str],
    extent: Extent,
    conditions: Settings,
    before: str | None,
    progress: Callable[[str], None],
    warn: Callable[[str], None],
) -> Iterator[CommandLab]:
    is_nested = start.current is not None and start.current.checking  # and that check has the turn
    waiting = partial(warn, "waiting for another check in this folder to end")
    with nullcontext() if is_nested else alone_in(os.path.realpath("."), waiting):
        # The check that was waited for may have been killed.
        recover(warn)
        if warning := warning_of_bulk():
            warn(warning)
        workspace = Workspace(new_check_folder(), os.path.realpath("."), warn)
        workspace.warn_of(command)
        try:
            yield CommandLab(command, extent, conditions, before, progress, workspace)
        except BaseException:  # no report will tell of the files
            progress("")
            for note in workspace.summary():
                warn(note)
            raise
        finally:
            progress("")
            workspace.notes.mark_told()
            remove_traces(workspace.check)  # the logs stay


class CommandLab:
    has_fresh_processes = True

    def __init__(
        self,
        command: list[str],
        extent: Extent,
        conditions: Settings,
        before: str | None,
        progress: Callable[[str], None],
        workspace: Workspace,
    ) -> None:
        self.settings = conditions._replace(checker=os.getpid(), steps=extent.steps)
        self.runs = 0
        self.journal = Journal()
        self.workspace, self.folder = workspace, workspace.check
        self._command, self._before, self._progress = command, before, progress
        self._allowance = Allowance(work=extent.seconds)
        self._has_extent = False  # the first sound run decides how far the others go

    def run(self, purpose: str, settings: Settings, until: Difference | None = None) -> Trace:
        self.runs += 1
        name = f"run-{self.runs}"
        log = self.folder / f"{name}.log"
        trace_folder, control = self.folder / "traces" / name, self.folder / f"control-{self.runs}"
        for folder in trace_folder, control:
            folder.mkdir(parents=True)
        self._reset(log)
        leftovers = self.workspace.leftovers()
        settings = limits.shortened(settings, until)._replace(
            control=str(control), trace=str(trace_folder), leftovers=leftovers
        )
        experiment = self.journal.begin(purpose, settings)
        hidden = {p for e in explainers() for p in e.hidden_files(settings) if p in leftovers}
        environment = offline_environment(str(self.folder)) | {"PYTHONUNBUFFERED": "1"}
        environment |= launchers.block_submitting(settings)
        with self.workspace.protecting(name, hidden) as protection:
            ending = supervise(
                self._command,
                settings._replace(guards=protection.addresses),
                environment,
                protection,
                log,
                self._allowance,
                lambda seconds: self._progress(f"{purpose} ({seconds:.0f} s)"),
            )
        trace = Trace(trace_folder)
        # What samebits itself put a stop to says more than the exit status that followed.
        is_refused = any(launchers.is_refusal(problem) for problem in trace.manifest.problems)
        crash = crash_of(trace) if trace.manifest.sizes and not is_refused else None
        if problem := ending.given_up or crash or next(problems_of(trace), None):
            experiment.result = problem
            during = f", in {purpose}" if self.runs > 1 else ""
            raise RunError(problem + during + logs.end_of(log), trace)
        if not self._has_extent:
            self._has_extent = True
            self.settings = self.settings._replace(limits=limits.reached_by(trace))
            self._allowance = Allowance(wall=5 * ending.seconds + 60)
        return trace

    def _reset(self, log: Path) -> None:
        if self._before is None:
            return
        with log.open("wb") as output:
            done = subprocess.run(
                self._before, shell=True, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        if done.returncode:
            raise RunError(
                f"the --before command exited with status {done.returncode}{logs.end_of(log)}"
            )
