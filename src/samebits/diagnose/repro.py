"""Gets the guilty call saved as a script: by one more run, or by a command for the user."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from samebits.arguments import check_repro_folder
from samebits.causes.explainer import explainers
from samebits.causes.lab import Lab, RunError
from samebits.compare import Comparison
from samebits.compare.difference import Difference, Spot
from samebits.errors import SamebitsError
from samebits.probe.settings import (
    SCRIPT,
    TENSORS,
    UNSAVED,
    Capture,
    Place,
    Settings,
)
from samebits.report.model import Report, Repro

_EVERY_TRIAL = "saved", "repeat", "threads"


def parse_call(text: str, scratch: str) -> Capture:
    op, _, identity = text.rpartition("@")
    with suppress(ValueError):
        if op:
            return Capture(scratch, _EVERY_TRIAL, op, int(identity, 16))
    raise SamebitsError(f"{text!r} names no call: copy the --call that `samebits diff` printed")


def capturing_command(comparison: Comparison) -> Repro | None:
    difference = comparison.difference
    if difference is None or difference.kind != "kernel":
        return None
    spot = comparison.footing.shown(difference.a, difference.b)
    trace = comparison.a if spot is difference.a else comparison.b
    if not trace.manifest.command:
        return None
    options = ["-o", os.path.join("repro", "trace"), "--save-repro", "repro"]
    options += ["--call", f"{spot.site.op}@{_identity(spot):016x}"]
    options += ["--steps", str(spot.step + 1)] * (spot.process.role == "main")
    return Repro(
        None,
        ["samebits", "record", *options, *trace.manifest.options, "--", *trace.manifest.command],
    )


@contextmanager
def capturing(lab: Lab, folder: str | None) -> Iterator[Callable[[Report], None]]:
    """Lets a check's batch tests save what they find. Yields what finishes the job."""
    if folder is None:
        yield lambda report: None
        return
    with tempfile.TemporaryDirectory(prefix="samebits-") as scratch:
        lab.settings = lab.settings._replace(capture=Capture(scratch, ()))
        yield partial(_save_script, lab, lab.settings, folder)


def _save_script(lab: Lab, conditions: Settings, folder: str, report: Report) -> None:
    assert conditions.capture is not None
    scratch = conditions.capture.folder
    first = lab.journal.deciding.difference if lab.journal.deciding else None
    attempts = list(_attempts(report, first, scratch))
    for capture, until in attempts:
        if not os.listdir(scratch):
            settings = conditions._replace(capture=capture, limits=lab.settings.limits)
            with suppress(RunError):  # the fault may be that the call raises
                lab.run("saving a script", settings, until)
    why = "the call did not come again" if attempts else "no single operation is to blame"
    try:
        report.repro = Repro(deliver(scratch, folder, why), None)
    except SamebitsError as error:
        report.notes.append(str(error))


def deliver(scratch: str, folder: str, why_not: str) -> str:
    """Moves what a run saved into the user's folder, and returns the script's path."""
    try:
        if Path(scratch, UNSAVED).exists():
            why_not = Path(scratch, UNSAVED).read_text("utf-8", "replace")
        if Path(scratch, SCRIPT).exists():
            os.makedirs(check_repro_folder(folder), exist_ok=True)
            for name in TENSORS, SCRIPT:
                shutil.move(Path(scratch, name), Path(folder, name))
            return os.path.join(folder, SCRIPT)
    except OSError as error:
        why_not = str(error)
    raise SamebitsError(f"--save-repro saved nothing: {why_not}")


def _attempts(
    report: Report, first: Difference | None, scratch: str
) -> Iterator[tuple[Capture, Difference | None]]:
    """The very call that differed; then its line's first, since a race can change its inputs."""
    trials = {e.cause: [e.repro_trial] for e in explainers() if e.repro_trial}
    first = first if first and first.kind == "kernel" else None
    finding = next((f for f in report.findings if f.op and f.cause in trials), None)
    unexplained = report.first_difference if first else None
    if (guilty := finding or unexplained) is None:
        return
    chosen = trials[finding.cause] if finding else ["repeat", "threads"]
    place = Place(os.path.realpath(guilty.file), guilty.line or 0) if guilty.file else None
    capture = Capture(scratch, chosen, guilty.op, place=place)
    until = first if first and first.spot.site.op == guilty.op else None
    if until:
        yield capture._replace(call=_identity(until.spot)), until
    yield capture, until


def _identity(spot: Spot) -> int:
    """As the probe knows a call: by its first output, or a list's by its last element's."""
    rows, row = spot.process.rows, spot.row
    while row + 1 < len(rows.later) and rows.later[row + 1]:
        row += 1
    while rows.later[row] and rows.inputs(row - 1) == rows.inputs(row):
        row -= 1
    return int(rows.call[row])
