"""Starts the user's exact command with the probe in reach, and seals its trace afterwards."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from samebits.causes.interfaces import Launch, SetAtLaunch, new_explainers
from samebits.errors import SamebitsError
from samebits.probe.settings import BOOT_FOLDER, SETTINGS_VARIABLE, Settings
from samebits.probe.signals import FAILED, UNLOADED
from samebits.run import launchers
from samebits.trace import digest, frames, sources
from samebits.trace.events import Manifest
from samebits.trace.redaction import command_without_secrets
from samebits.trace.writer import Writer

_PROBE_ADVICE = "python -I, -E and -S skip it, and so does a command that replaces PYTHONPATH"
_UNSAID = "the probe failed, and could not write down why: is the disk full?"
_NOTEBOOK_RUNNER = str(Path(__file__).parents[1] / "integrations" / "notebook.py")
_MOST_INPUTS = 200_000  # they have to fit in a frame
_FORWARDED = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")


def resolve(command: Sequence[str]) -> list[str]:
    """Return the command to start, with a Python before a bare script or notebook.

    Raise SamebitsError if it cannot be run.
    """
    if not command:
        raise SamebitsError("no command was given; for example: samebits check -- python train.py")
    launchers.refuse_submitting(command)
    if command[0].endswith(sources.NOTEBOOK):
        return _for_notebook(*command)
    if command[0].endswith(".py"):
        if not os.path.isfile(command[0]):
            raise SamebitsError(f"there is no script {command[0]}")
        return [sys.executable, *command]
    if shutil.which(command[0]) is None:
        exists = os.sep in command[0] and os.path.exists(command[0])
        raise SamebitsError(
            f"{command[0]} is not executable" if exists else f"command not found: {command[0]}"
        )
    return list(command)


def _for_notebook(path: str, *arguments: str) -> list[str]:
    if not os.path.isfile(path):
        raise SamebitsError(f"there is no notebook {path}")
    if arguments:
        raise SamebitsError(f"a notebook takes no arguments: put {arguments[0]} before its name")
    if sources.cells_of(path) is None:
        raise SamebitsError(f"{path} is not a notebook that can be read")
    if find_spec("nbclient") is None:
        raise SamebitsError("running a notebook needs more: pip install nbclient ipykernel")
    path = os.path.realpath(path)
    return [sys.executable, "-E", _NOTEBOOK_RUNNER, path, path + sources.CELL]


def arrangements(settings: Settings) -> list[Launch]:
    """Ask the causes what must be arranged before this run starts."""
    causes = (cause for cause in new_explainers() if isinstance(cause, SetAtLaunch))
    return [cause.launch(settings.modes, settings.steering) for cause in causes]


def start(
    command: list[str], settings: Settings, extra: dict[str, str], **options: Any
) -> subprocess.Popen[bytes]:
    """Start the command with the probe and `extra` in its environment. `options` go to `Popen`."""
    environment = os.environ | extra
    paths = [BOOT_FOLDER, *filter(None, [environment.get("PYTHONPATH")])]
    environment["PYTHONPATH"] = os.pathsep.join(paths)
    environment[SETTINGS_VARIABLE] = settings.save()
    environment[digest.XXHASH_FOLDER] = "".join(digest.xxhash_folders()[:1])
    for launch in arrangements(settings):
        environment |= launch.variables
    try:
        return subprocess.Popen(command, env=environment, **options)
    except OSError as error:
        raise SamebitsError(f"cannot run {command[0]}: {error.strerror}") from error


def run_in_foreground(command: list[str], settings: Settings) -> int:
    """Run the command on our own streams, pass our signals on, and return its exit status."""
    program = start(command, settings, {}, close_fds=False)

    def forward(number: int, frame: object) -> None:
        # A terminal sends its keys to the whole foreground group, the program included.
        if signal.Signals(number).name not in ("SIGINT", "SIGQUIT") or not _owns_terminal():
            program.send_signal(number)

    numbers = [getattr(signal, name) for name in _FORWARDED if hasattr(signal, name)]
    handlers = {number: signal.signal(number, forward) for number in numbers}
    try:
        return program.wait()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _owns_terminal() -> bool:
    with suppress(OSError, AttributeError), open("/dev/tty", "rb") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return os.name != "posix"


def signals_from(settings: Settings, suffix: str) -> dict[str, str]:
    """Return the text of each signal file with this suffix, by the rest of its name."""
    files = sorted(Path(settings.control).glob(f"*{suffix}"))
    return {
        file.name.removesuffix(suffix): file.read_text("utf-8", "replace") or _UNSAID
        for file in files
    }


def why_not_loaded(settings: Settings) -> str:
    """Say that the probe did not load, with the reason if a process left one."""
    why = next(iter(signals_from(settings, UNLOADED).values()), _PROBE_ADVICE)
    return f"the probe did not load in any Python that the command ran ({why})"


def seal(
    command: list[str],
    settings: Settings,
    status: int | None,
    problems: Sequence[str] = (),
    options: Sequence[str] = (),
    commit: str | None = None,
    inputs: Mapping[str, int] | None = None,
) -> None:
    """Write the manifest of a finished run, with the failures that its probe reported."""
    assert settings.recording.folder is not None
    folder = Path(settings.recording.folder)
    files = sorted(folder.glob(f"*{frames.PROCESS_SUFFIX}"))
    found = list(signals_from(settings, FAILED).values())
    if not files:
        found.append(why_not_loaded(settings))
    sizes = {file.name: file.stat().st_size for file in (*files, *folder.glob(frames.OUTPUTS))}
    writer = Writer(str(folder / frames.MANIFEST))
    words, here = command_without_secrets(command), os.path.realpath(".")
    read = list(islice((inputs or {}).items(), _MOST_INPUTS))
    writer.event(Manifest(words, status, sizes, [*found, *problems], here, options, commit, read))
    writer.flush()
