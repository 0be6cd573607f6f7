"""Hands patched files to a run, and makes sure that it used them."""

from __future__ import annotations

import os
from pathlib import Path

from samebits.probe.settings import Settings, copy_of
from samebits.probe.signals import SUBSTITUTED
from samebits.run.launch import signals_from
from samebits.trace.sources import NOTEBOOK


def lay_out(settings: Settings) -> dict[str, str]:
    """Write the copies into the control folder, and return the variables that the run needs."""
    variables: dict[str, str] = {}
    for number, (path, data) in enumerate(settings.steering.substitutes):
        Path(copy := copy_of(number, settings.control)).write_bytes(data)
        variables |= {"SAMEBITS_NOTEBOOK": copy} if path.endswith(NOTEBOOK) else {}
        # numba would take the original's compiled code for the copy's, and the other way round.
        variables["NUMBA_CACHE_DIR"] = os.path.join(settings.control, "numba")
    return variables


def why_unused(settings: Settings) -> str | None:
    """Name a file that the run did not load from its copy, so that it proves nothing."""
    loaded = signals_from(settings, SUBSTITUTED)
    for number, (path, _) in enumerate(settings.steering.substitutes):
        if str(number) not in loaded and not path.endswith(NOTEBOOK):
            return f"the program does not import or run {path} in a way that can be patched"
    return None
