"""`run` and `record`: the program keeps its streams, its signals and its exit status."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress

from samebits.diagnose import launch, launchers
from samebits.diagnose.destination import SCRATCH
from samebits.diagnose.pins import as_text
from samebits.probe import start
from samebits.probe.settings import FAILED, REACHED, TRACED, WARNED, Settings
from samebits.workspace.home import home


def run(command: list[str], settings: Settings) -> tuple[int, list[str]]:
    """The exit status, negative for a signal, and warnings."""
    shared = _shared_folder(settings) if launchers.may_spread(command) else None
    with tempfile.TemporaryDirectory(None, SCRATCH, shared, ignore_cleanup_errors=True) as scratch:
        control = os.path.join(scratch, "control")
        os.mkdir(control)
        if start.current is not None and settings.trace is None:
            # We are ourselves being checked or recorded: add our pins to that.
            outer = start.current.settings
            settings = outer._replace(
                pins=outer.pins + settings.pins,
                seed=settings.seed,
                rehearses=outer.rehearses or settings.rehearses,
                is_batch_invariant=outer.is_batch_invariant or settings.is_batch_invariant,
            )
            return launch.run_in_foreground(command, settings), []
        settings = settings._replace(control=control)
        commit = _git_commit() if settings.trace is not None else None
        status = launch.run_in_foreground(command, settings)
        warnings = list(_warnings(settings))
        if settings.trace is not None:
            try:
                launch.seal(command, settings, status, (), steering(settings), commit)
            except OSError as error:
                warnings.append(f"the trace could not be finished: {error}")
        return status, warnings


def _shared_folder(settings: Settings) -> str:
    folder = settings.trace or str(home())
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


def steering(settings: Settings) -> list[str]:
    """The options that make another recording compute and digest as this one did."""
    return [
        *["--pin", ",".join(map(as_text, settings.pins))] * bool(settings.pins),
        *["--seed", str(settings.seed)] * bool(settings.seed),
        *["--batch-invariant"] * settings.is_batch_invariant,
        *["--rehearse-cuda"] * settings.rehearses,
        *["--portable"] * settings.is_portable,
    ]


def _warnings(settings: Settings) -> Iterator[str]:
    if not launch.words_from_probe(settings, TRACED):
        yield launch.why_not_loaded(settings)
        return
    for suffix in WARNED, FAILED:
        yield from launch.words_from_probe(settings, suffix).values()
    reached = launch.words_from_probe(settings, REACHED)
    for index, pin in enumerate(settings.pins):
        if pin.place and str(index) not in reached:
            yield f"the pin {as_text(pin)} was never reached: has the line moved?"
