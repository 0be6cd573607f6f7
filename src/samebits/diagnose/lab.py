"""Runs the user's command for a check, leaving their files as it found them."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from samebits.causes.explainer import explainers
from samebits.causes.lab import RunError
from samebits.compare.difference import Difference
from samebits.compare.soundness import crash_of, problems_of
from samebits.diagnose import launchers, limits, logs, restore
from samebits.diagnose.home import new_check_folder, remove_traces, warning_of_bulk
from samebits.diagnose.lock import alone_in
from samebits.diagnose.supervise import Allowance, supervise
from samebits.probe import start
from samebits.probe.paths import is_within
from samebits.probe.settings import Settings
from samebits.probe.uploads import offline_environment
from samebits.report.journal import Journal
from samebits.report.words import short_path
from samebits.trace.reader import Trace

_LISTED = 20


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
        for note in filter(None, [*restore.recover(), warning_of_bulk()]):
            warn(note)
        lab = CommandLab(command, extent, conditions, before, progress)
        try:
            yield lab
        finally:
            progress("")
            lab.close()


class CommandLab:
    has_fresh_processes = True

    def __init__(
        self,
        command: list[str],
        extent: Extent,
        conditions: Settings,
        before: str | None,
        progress: Callable[[str], None],
    ) -> None:
        self.settings = conditions._replace(
            checker=os.getpid(), project=os.path.realpath("."), steps=extent.steps
        )
        self.runs = 0
        self.journal = Journal()
        self.folder = new_check_folder()
        self._command, self._before, self._progress = command, before, progress
        self._allowance = Allowance(work=extent.seconds)
        self._has_extent = False  # the first sound run decides how far the others go
        self._created: list[str] = []
        self._notes: list[str] = []

    def run(self, purpose: str, settings: Settings, until: Difference | None = None) -> Trace:
        self.runs += 1
        name = f"run-{self.runs}"
        log, vault = self.folder / f"{name}.log", self.folder / "vaults" / name
        trace_folder, control = self.folder / "traces" / name, self.folder / f"control-{self.runs}"
        for folder in vault, trace_folder, control:
            folder.mkdir(parents=True)
        self._reset(log)
        leftovers = tuple(path for path in self._created if os.path.lexists(path))
        settings = limits.shortened(settings, until)._replace(
            control=str(control), trace=str(trace_folder), vault=str(vault), leftovers=leftovers
        )
        experiment = self.journal.begin(purpose, settings)
        try:
            restore.hide(
                vault, {p for e in explainers() for p in e.hidden_files(settings) if p in leftovers}
            )
            environment = offline_environment(str(self.folder)) | {"PYTHONUNBUFFERED": "1"}
            environment |= launchers.block_submitting(settings)
            ending = supervise(
                self._command,
                settings,
                environment,
                log,
                self._allowance,
                lambda seconds: self._progress(f"{purpose} ({seconds:.0f} s)"),
            )
        finally:
            self._take_stock(restore.restore(vault))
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

    def notes(self) -> list[str]:
        notes = list(dict.fromkeys(self._notes))
        present = [p for p in self._created if os.path.lexists(p) and not self._is_temporary(p)]
        if names := [f"{short_path(path)}{os.sep * os.path.isdir(path)}" for path in present]:
            listed = ", ".join(names[:_LISTED])
            if len(names) > _LISTED:
                listed += f" and more, all listed in {self.folder / 'created.txt'}"
            notes.append(f"the runs created, and samebits left in place: {listed}")
        return notes

    def close(self) -> None:
        """The logs stay; the traces can be large."""
        remove_traces(self.folder)
        with suppress(OSError):
            (self.folder / "created.txt").write_bytes(
                b"".join(os.fsencode(path) + b"\n" for path in self._created)
            )

    def _is_temporary(self, path: str) -> bool:
        scratch = os.path.realpath(tempfile.gettempdir())
        return is_within(path, scratch) and not is_within(path, self.settings.project)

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

    def _take_stock(self, restored: restore.Restored) -> None:
        self._notes += restored.notes
        for path in restored.created:
            if not any(is_within(path, known) for known in self._created):
                self._created.append(path)
