"""Carries out `run` and `record`, where the program keeps its streams, signals and exit status."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress

from samebits.probe import start
from samebits.probe.settings import Settings
from samebits.probe.signals import FAILED, REACHED, TRACED, WARNED
from samebits.remedies.modes import as_options
from samebits.remedies.pins import as_text
from samebits.run import launch, launchers
from samebits.run.destination import SCRATCH
from samebits.workspace.home import home


def run(command: list[str], settings: Settings) -> tuple[int, list[str]]:
    """Run the command to its end. Return its exit status, negative for a signal, and warnings."""
    if settings.modes.is_hardware_invariant:
        from samebits.frameworks.torch.arithmetic import c

        c.find()  # refuse now, rather than warn after a training with other bits
    shared = _shared_folder(settings) if launchers.may_spread(command) else None
    with tempfile.TemporaryDirectory(None, SCRATCH, shared, ignore_cleanup_errors=True) as scratch:
        control = os.path.join(scratch, "control")
        os.mkdir(control)
        if start.current is not None and settings.recording.folder is None:
            # We are ourselves being checked or recorded: add our pins to that.
            outer, own = start.current, settings.modes
            modes = outer.modes.adding(own)._replace(seed=own.seed)
            both = Settings(
                outer.control, modes, outer.recording, outer.steering, outer.supervision
            )
            return launch.run_in_foreground(command, both), []
        settings = settings._replace(control=control)
        commit = _git_commit() if settings.recording.folder is not None else None
        began = time.time()
        status = launch.run_in_foreground(command, settings)
        warnings = list(_warnings(settings))
        if settings.recording.folder is not None:
            # With these, another recording computes and digests as this one did.
            options = as_options(settings.modes) + ["--portable"] * settings.recording.is_portable
            try:
                from samebits.outputs.collect import collect  # which `run` does without

                warnings += (problems := collect(settings, began, is_cut=False))
                launch.seal(command, settings, status, problems, options, commit)
            except OSError as error:
                warnings.append(f"the trace could not be finished: {error}")
        return status, warnings


def _shared_folder(settings: Settings) -> str:
    folder = settings.recording.folder or str(home())
    os.makedirs(folder, exist_ok=True)
    return folder


def _git_commit() -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=5
        )
        return done.stdout.strip() or None
    return None


def _warnings(settings: Settings) -> Iterator[str]:
    if not launch.signals_from(settings, TRACED):
        yield launch.why_not_loaded(settings)
        return
    for suffix in WARNED, FAILED:
        yield from launch.signals_from(settings, suffix).values()
    reached = launch.signals_from(settings, REACHED)
    for index, pin in enumerate(settings.modes.pins):
        if pin.place and str(index) not in reached:
            yield f"the pin {as_text(pin)} was never reached: has the line moved?"
