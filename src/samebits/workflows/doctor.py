"""Puts this installation to the test, and gathers what a bug report needs."""

from __future__ import annotations

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from samebits import __version__
from samebits.compare.problems import problems_of
from samebits.errors import SamebitsError
from samebits.probe.settings import Modes, Recording, Settings
from samebits.registry import FRAMEWORKS
from samebits.remedies.pins import DEFAULT_PINS
from samebits.run import launch, logs
from samebits.run.command import CommandRunner, Program
from samebits.run.experiment import Experiment
from samebits.trace.events import Fact
from samebits.trace.process import Process
from samebits.trace.reader import Trace
from samebits.workspace.home import home, new_check_folder, remove_traces
from samebits.workspace.runs import Workspace

_TRIALS = Path(__file__).parents[1] / "examples" / "doctor"
_STORED_HASH = b"d2276ba295120868"
_ABSENT = "not installed"
_DEPENDENCIES = "click", "filelock", "jinja2", "msgspec", "numpy", "psutil", "rich", "xxhash"
_EMPTY_FILES = """import subprocess, sys
open(sys.argv[1], "w").close()
for file in sys.argv[2:]:
    subprocess.run(["sh", "-c", ': > "$0"', file], check=True)
"""
# How a trace shows each thing that a trial says it has done.
_SIGNS: dict[str, Callable[[Process], bool]] = {
    "operations": lambda p: any(site.kind == "op" and site.line for site in p.sites),
    "backward passes": lambda p: any(site.phase == "backward" for site in p.sites),
    "optimizer steps": lambda p: bool(p.steps),
    "values read": lambda p: len(p.outcomes) > len(p.steps),
}


class Line(NamedTuple):
    """One fact, under the heading of its section."""

    section: str
    name: str
    value: str
    is_fault: bool = False


def examine(rehearses: bool = False) -> Iterator[Line]:
    """Yield the versions, how files are protected, which hooks work, and what a GPU does."""
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in _DEPENDENCIES)
    yield Line("samebits", "version", f"{__version__}, in {Path(__file__).parents[1]}")
    yield Line("samebits", "python", f"{platform.python_version()}, at {sys.executable}")
    yield Line("samebits", "`python` in a command", shutil.which("python") or "not on the PATH")
    yield Line("samebits", "system", platform.platform())
    yield Line("samebits", "packages", versions)
    with tempfile.TemporaryDirectory(prefix="samebits-") as scratch:
        yield Line("files", "backups and logs", str(home()))
        try:
            yield from _protection(Path(scratch).resolve())
        except SamebitsError as error:
            yield Line("files", "protection", str(error), is_fault=True)
        # A program often runs on another Python than samebits does.
        pythons = {os.path.dirname(p): p for p in (shutil.which("python"), sys.executable) if p}
        with_torch = []
        for python in pythons.values():
            for name in (name for name in FRAMEWORKS if (_TRIALS / f"{name}_trial.py").exists()):
                lines = list(_hooks(name, python, Path(tempfile.mkdtemp(dir=scratch))))
                yield from lines
                if name == "torch" and lines[0].value != _ABSENT and not lines[0].is_fault:
                    with_torch.append(python)
        if with_torch:
            yield _hardware(with_torch[0], Path(scratch))
            yield from _gpu(with_torch[0], rehearses, Path(scratch))


def _hardware(python: str, folder: Path) -> Line:
    """See whether this processor gives the stored bits under hardware invariance."""
    section, command = "hardware invariance", [python, str(_TRIALS / "hardware_trial.py")]
    settings, pipe = Settings(tempfile.mkdtemp(dir=folder)), subprocess.PIPE
    printed, errors = launch.start(command, settings, {}, stdout=pipe, stderr=pipe).communicate()
    if not printed:
        return Line(section, "unavailable", errors.decode(errors="replace").splitlines()[-1])
    is_right = printed.strip() == _STORED_HASH
    return Line(section, "the stored bits", "matched" if is_right else "NOT matched", not is_right)


def _gpu(python: str, rehearses: bool, folder: Path) -> Iterator[Line]:
    """Try the table of hazards, the kernels and the digest, if PyTorch has a CUDA device."""
    trial = str(shutil.copy(_TRIALS / "gpu_trial.py", folder))
    command = [python, trial, "cpu" if rehearses else "cuda"]
    with (log := folder / "gpu.log").open("wb") as errors:
        settings = Settings(tempfile.mkdtemp(dir=folder))  # so that any Python finds samebits
        with launch.start(command, settings, {}, stdout=subprocess.PIPE, stderr=errors) as program:
            for line in filter(lambda line: line.startswith(b"["), program.stdout or ()):
                yield Line("GPU", *json.loads(line))
    if program.returncode:
        failure = f"ended with status {program.returncode}{logs.last_lines(log)}"
        yield Line("GPU", "the trial", failure, is_fault=True)


def _protection(folder: Path) -> Iterator[Line]:
    workspace = Workspace(new_check_folder(), str(folder), lambda warning: None)
    way = f"a preloaded library, {workspace.library}"
    limit = f"hooks in Python only, since {workspace.why_limited}"
    yield Line("files", "protected by", way if workspace.library else limit)
    files = {"Python": folder / "python.txt"}
    files |= {"a shell": folder / "shell.txt"} if shutil.which("sh") else {}
    for file in files.values():
        file.write_text("precious")
    command = [sys.executable, "-c", _EMPTY_FILES, *map(str, files.values())]
    try:
        CommandRunner(Program(command), workspace, lambda line: None).run(Experiment("a trial"))
    finally:
        workspace.notes.mark_told()
        remove_traces(workspace.check)
    for writer, file in files.items():
        is_back, is_promised = bool(file.read_text()), writer == "Python" or workspace.library
        result = "put back" if is_back else "NOT put back"
        yield Line("files", f"emptied by {writer}", result, bool(is_promised and not is_back))


def _hooks(name: str, python: str, folder: Path) -> Iterator[Line]:
    section = f"{FRAMEWORKS[name].title}, under {python}"
    # A copy, since no line inside samebits counts as the user's.
    command = [python, str(shutil.copy(_TRIALS / f"{name}_trial.py", folder))]
    (trace_folder := folder / "trace").mkdir()
    settings = Settings(str(folder), Modes(pins=DEFAULT_PINS), Recording(str(trace_folder)))
    with (log := folder / "log").open("wb") as errors:
        program = launch.start(command, settings, {}, stdout=subprocess.PIPE, stderr=errors)
        done = program.communicate()[0].decode(errors="replace").splitlines()
    if program.returncode and f"No module named '{name}'" in log.read_text(errors="replace"):
        yield Line(section, "version", _ABSENT)
        return
    launch.seal(command, settings, program.returncode)
    trace = Trace(trace_folder)
    if problem := next(problems_of(trace), None):
        with (plain_log := folder / "plain").open("wb") as output:
            status = subprocess.call(command, stdout=output, stderr=output)
        if status:
            problem = f"it fails without samebits too, with status {status}"
        lines = logs.last_lines(plain_log if status else log)
        yield Line(section, "a tiny training", problem + lines, is_fault=True)
        return
    main = trace.processes[0]
    for fact in main.all(Fact):
        is_idle = fact.value == "unset" or "." in fact.name  # a switch that the trial left alone
        if fact.scope in ("framework", "cpu", "gpu") and not is_idle:
            yield Line(section, fact.name, fact.value)
    yield Line(section, "python", f"{main.start.python}, with {main.start.digest} for digests")
    yield Line(section, "private names", "all there")
    for hook in filter(_SIGNS.__contains__, done):
        is_seen = _SIGNS[hook](main)
        yield Line(section, hook, "recorded" if is_seen else "NOT recorded", not is_seen)
