"""A recording of one run."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from samebits.arguments import check_repro_folder
from samebits.diagnose.repro import parse_call
from samebits.errors import SamebitsError
from samebits.probe.settings import Modes, Recording, Settings
from samebits.run import foreground
from samebits.run.destination import make_trace_folder
from samebits.run.launch import resolve
from samebits.run.launchers import share_of
from samebits.run.scripts import deliver

_NO_SUCH_CALL = "this run made no such call on the same inputs"


class Destination(NamedTuple):
    """Where a recording goes."""

    trace: Path
    overwrite: bool
    job: str | None  # under which to join the recordings of other machines
    repro: tuple[str, str] | None  # a folder for a script, and the call to save there


def record(
    command: Sequence[str], modes: Modes, recording: Recording, to: Destination
) -> tuple[int, list[str]]:
    """Run the command and write its trace. Returns its exit status, and messages for the user."""
    resolved = resolve(command)  # before a folder is made for nothing
    with tempfile.TemporaryDirectory(prefix="samebits-") as scratch:
        if to.repro:
            check_repro_folder(to.repro[0])
            recording = recording._replace(capture=parse_call(to.repro[1], scratch))
        share = share_of(command, to.job)
        folder = make_trace_folder(to.trace, to.overwrite, share)
        recording = recording._replace(folder=folder, holds_all_tasks=not share)
        status, warnings = foreground.run(resolved, Settings("", modes, recording))
        messages = [f"warning: {warning}" for warning in warnings]
        if to.repro:
            try:
                messages.append(f"saved {deliver(scratch, to.repro[0], _NO_SUCH_CALL)}")
            except SamebitsError as error:
                messages.append(f"warning: {error}")
    return status, messages
