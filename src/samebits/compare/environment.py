"""Lists what differed around two runs: machines, libraries, settings and commands."""

from __future__ import annotations

import os
import re
import shlex
from collections import defaultdict
from typing import NamedTuple

from samebits.compare.pairing import pair_processes
from samebits.trace.events import Fact, Scope
from samebits.trace.process import Process
from samebits.trace.reader import Trace

ARGUMENTS, OPTIONS, COMMIT = "arguments", "samebits options", "git commit"
# Where a job's machines meet is new with each job, and computes nothing.
_RENDEZVOUS = re.compile(
    r" ?--(rdzv.(id|endpoint)|master.(addr|port)|main.process.(ip|port)|(node|machine).rank)[= ]\S+"
)


class Change(NamedTuple):
    """Something that differed around two runs, with its value in each."""

    name: str
    a: str | None
    b: str | None
    scope: Scope


def changes_between(a: Trace, b: Trace) -> list[Change]:
    """List the facts, arguments, options and commit that differ between two runs."""
    changes: dict[str, Change] = {}
    for one, other in pair_processes(a, b):
        first, second = (_facts(process) if process else {} for process in (one, other))
        # A library that one run never imported, or a setting that its version lacks, tells nothing.
        for (name, scope), value in first.items():
            if second.get((name, scope), value) != value:
                changes.setdefault(name, Change(name, value, second[name, scope], scope))
    of_launch = [
        Change(ARGUMENTS, _arguments(a), _arguments(b), "program"),
        Change(OPTIONS, _options(a), _options(b), "setting"),
        Change(COMMIT, a.manifest.commit, b.manifest.commit, "background"),
    ]
    is_known = a.manifest.command and b.manifest.command
    return [*changes.values(), *(c for c in of_launch if is_known and c.a != c.b)]


def _facts(process: Process) -> dict[tuple[str, Scope], str]:
    values = defaultdict(list)
    for name, value, scope in process.all(Fact):
        values[name, scope].append(value)
    return {key: ", then ".join(history) for key, history in values.items()}


def _arguments(trace: Trace) -> str:
    """Return the command without its interpreter and script, which other facts cover better."""
    words = list(trace.manifest.command)
    if words and os.path.basename(words[0]).startswith("python"):
        del words[0]
    if "-m" not in words[:1] and (script := next((w for w in words if w.endswith(".py")), None)):
        words.remove(script)
    return _RENDEZVOUS.sub("", shlex.join(words)).strip() or "none"


def _options(trace: Trace) -> str:
    return shlex.join(trace.manifest.options) or "none"
