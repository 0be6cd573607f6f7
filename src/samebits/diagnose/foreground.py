"""`run` and `record`: the program keeps its streams, its signals and its exit status."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from samebits.diagnose import launch
from samebits.diagnose.pins import as_text
from samebits.errors import SamebitsError
from samebits.probe import start
from samebits.probe.settings import FAILED, REACHED, TRACED, WARNED, Settings
from samebits.trace import frames


def run(command: list[str], settings: Settings) -> tuple[int, list[str]]:
    """The exit status, negative for a signal, and warnings."""
    with tempfile.TemporaryDirectory(prefix="samebits-") as scratch:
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
                launch.seal(command, settings, status, (), _steering(settings), commit)
            except OSError as error:
                warnings.append(f"the trace could not be finished: {error}")
        return status, warnings


def make_trace_folder(path: Path, overwrite: bool) -> str:
    try:
        present = list(path.iterdir()) if path.exists() else []
        if not all(map(_is_trace_file, present)):
            raise SamebitsError(f"{path} holds files that are not a trace's: choose another name")
        if present and not overwrite:
            raise SamebitsError(f"{path} already holds a trace: add --force to overwrite it")
        for file in present:
            file.unlink()
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SamebitsError(f"cannot record into {path}: {error.strerror}") from error
    return str(path.resolve())


def _is_trace_file(path: Path) -> bool:
    if not (
        path.is_file() and (path.name == frames.MANIFEST or path.suffix == frames.PROCESS_SUFFIX)
    ):
        return False
    with path.open("rb") as file:
        return frames.MAGIC.startswith(file.read(len(frames.MAGIC)))


def _git_commit() -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=5
        )
        return done.stdout.strip() or None
    return None


def _steering(settings: Settings) -> list[str]:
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
        yield (
            "the probe did not load in any Python that the command ran "
            f"({launch.why_not_loaded(settings)})"
        )
        return
    for suffix in WARNED, FAILED:
        yield from launch.words_from_probe(settings, suffix).values()
    reached = launch.words_from_probe(settings, REACHED)
    for index, pin in enumerate(settings.pins):
        if pin.place and str(index) not in reached:
            yield f"the pin {as_text(pin)} was never reached: has the line moved?"
