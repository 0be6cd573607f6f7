"""Records what a shell handed to this process, and puts an earlier run's values in its place."""

from __future__ import annotations

import json
import os
import re
import sys
from typing import NamedTuple

from samebits.probe import sites
from samebits.probe.session import Session
from samebits.trace.events import Launched

CAUSE = "environment"

# What Python hands to a child follows from its own run, where it can be watched.
_FROM_A_SHELL = re.compile(r"[^.]*|.*\.(child|(ba|da|z)?sh\d+)-\d+")
# samebits sets these itself, as each run needs.
_OURS = re.compile(
    r"SAMEBITS_.*|PATH|LD_PRELOAD|GLIBC_TUNABLES|PYTHONPATH|PYTHONHASHSEED|\w+_THREAD(S|S_NUM|_LIMIT)"
)


class Given(NamedTuple):
    """An argument or a variable of one process, with the value at which to hold it."""

    process: str
    name: int | str  # a position in `sys.argv`, or a variable
    value: str

    @property
    def source(self) -> str:
        """Its name as a source."""
        return json.dumps(self)


class Inside:
    """Acts once, as the process starts."""

    def __init__(self, session: Session) -> None:
        if not (session.recorder and session.began_with_process and session.checking):
            return
        is_kernel = any("ipykernel" in word for word in sys.orig_argv[1:])  # told its ports
        if is_kernel or not _FROM_A_SHELL.fullmatch(session.name):
            return
        free = {unit.source for unit in session.steering.free}
        held = (s for cause, s in session.steering.held if cause == CAUSE and s not in free)
        for process, name, value in map(json.loads, held):
            if process == session.name and isinstance(name, str):
                os.environ[name] = value
            elif process == session.name and name < len(sys.argv):
                sys.argv[name] = value
        script = sites.owners[sys.argv[0]][1] if sites.runs_users_script() else None
        variables = {name: value for name, value in os.environ.items() if not _OURS.fullmatch(name)}
        session.recorder.with_next(Launched(script, list(sys.argv), variables))
