"""Chooses the call to save as a script: by one more run, or by a command for the user."""

from __future__ import annotations

import os
from contextlib import suppress

from samebits.compare import Comparison
from samebits.compare.spot import Spot
from samebits.diagnose.planner import Plan, Planner, soon_after
from samebits.errors import SamebitsError
from samebits.probe.places import Place
from samebits.probe.settings import Capture
from samebits.registry import CAUSES
from samebits.report.fields import Repro
from samebits.report.model import Report
from samebits.run.experiment import Experiment
from samebits.trace.reader import Trace

_TRIALS = {name: cause.script_trial for name, cause in CAUSES.items() if cause.script_trial}


def parse_call(text: str, scratch: str) -> Capture:
    """Read the `--call` that `capturing_command` wrote."""
    op, _, identity = text.rpartition("@")
    with suppress(ValueError):
        if op:
            return Capture(scratch, ("saved", *_TRIALS.values()), op, int(identity, 16))
    raise SamebitsError(f"{text!r} names no call: copy the --call that `samebits diff` printed")


def capturing_command(comparison: Comparison) -> Repro | None:
    """Write the `samebits record` that saves the call at which two recordings first differ."""
    difference = comparison.difference
    if difference is None or difference.kind != "kernel":
        return None
    spot = comparison.alignment.shown(difference.a, difference.b)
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


def capturing_runs(planner: Planner, report: Report, scratch: str) -> list[Plan[Trace]]:
    """List the runs to try in turn, until one saves the guilty call into the scratch folder."""
    first = planner.deciding and planner.deciding.difference
    first = first if first and first.kind == "kernel" else None
    finding = next((f for f in report.findings if f.op and f.cause in _TRIALS), None)
    if (guilty := finding or (report.first_difference if first else None)) is None:
        return []
    trials = [_TRIALS[finding.cause]] if finding else list(_TRIALS.values())
    place = Place(os.path.realpath(guilty.file), guilty.line or 0) if guilty.file else None
    at_line = Capture(scratch, trials, guilty.op, place=place)
    until = first if first and first.spot.site.op == guilty.op else None
    # The very call that differed; then its line's first, since a race can change its inputs.
    captures = [at_line._replace(call=_identity(until.spot)), at_line] if until else [at_line]
    run = Experiment("saving a script", planner.options.modes, planner.steering)
    return [
        planner.carry_out(
            run._replace(capture=capture, limits=soon_after(until)), "--save-repro asks for it"
        )
        for capture in captures
    ]


def _identity(spot: Spot) -> int:
    """As the probe knows a call: by its first output, or a list's by its last element's."""
    rows, row = spot.process.rows, spot.row
    while row + 1 < len(rows.later) and rows.later[row + 1]:
        row += 1
    while rows.later[row] and rows.inputs(row - 1) == rows.inputs(row):
        row -= 1
    return int(rows.call[row])
